//! Finds out what a database holds, and creates or migrates the tables.

use std::sync::Once;

use super::{Session, Target, within};
use crate::{
    Error,
    store::{
        CALL_TIMEOUT, MIGRATION_TIMEOUT, Opening, SCHEMA_VERSION, announce_migration, known_schema,
        sql::Database,
    },
};

/// Each leads to the next schema, from schema 1 on.
const STEPS: [&[&str]; SCHEMA_VERSION as usize - 1] = [
    &[LOCK_VERSION_1_TABLES, VERSION_2_TABLES, include_str!("to_version_2.sql")],
    &[include_str!("to_version_3.sql")],
];

const VERSION_2_TABLES: &str = include_str!("schema.sql");

/// Those who would change the tables take turns, and one may take as long as a migration does.
/// Release 0.1 takes the same lock to connect.
const LOCK_SCHEMA: &str = "
    SET LOCAL statement_timeout = 0; SET LOCAL enable_seqscan = on;
    SELECT pg_advisory_xact_lock(1229738067, 0)";

/// A reader that keeps a table makes the migration fail in time, since everybody waits behind it.
const LIMIT_WAITS: &str = "SET LOCAL lock_timeout = '6s'";

/// In the order in which the receivers of schema 1 use them.
const LOCK_VERSION_1_TABLES: &str =
    "LOCK receipt_counters, packets, receipts IN ACCESS EXCLUSIVE MODE";

const SURVEY: &str = "
    SELECT count(*) FILTER (WHERE relname = 'ilp_stream_ledger') > 0, count(*) = 0,
        current_setting('server_encoding'), current_setting('fsync') = 'on'
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = current_schema() AND relkind IN ('r', 'p')";

enum Contents {
    Ledger { schema: i32 },
    Nothing { encoding: String },
}

/// Leaves a ledger of the current schema in the database, or fails.
pub(super) async fn prepare(
    session: &Session,
    target: &Target,
    opening: Opening,
) -> Result<(), Error> {
    let changing = within(MIGRATION_TIMEOUT, change(session, target, opening));
    match (within(CALL_TIMEOUT, survey(session)).await?, opening) {
        (_, Opening::New) => changing.await,
        (Contents::Ledger { schema: SCHEMA_VERSION }, _) => Ok(()),
        (Contents::Ledger { schema }, _) => {
            opening.accept(schema)?;
            changing.await.map_err(|error| Error::unmigrated(schema, error))
        }
        (Contents::Nothing { .. }, _) => Err(Error::missing(target)),
    }
}

/// One transaction, so a kill leaves the database as it was, or wholly changed.
async fn change(session: &Session, target: &Target, opening: Opening) -> Result<(), Error> {
    let client = &session.client;
    session.start().await?;
    client.batch_execute(LOCK_SCHEMA).await?;
    let (first, schema): (&[&str], _) = match (survey(session).await?, opening) {
        (Contents::Ledger { .. }, Opening::New) => return Err(Error::exists(target)),
        (Contents::Nothing { .. }, Opening::Existing) => return Err(Error::missing(target)),
        (Contents::Ledger { schema: SCHEMA_VERSION }, _) => return session.commit(&[], &[]).await,
        (Contents::Ledger { schema }, _) => {
            announce_migration();
            (&[LIMIT_WAITS], schema)
        }
        (Contents::Nothing { encoding }, _) if matches!(&*encoding, "UTF8" | "SQL_ASCII") => {
            (&[include_str!("packets.sql"), VERSION_2_TABLES], 2)
        }
        // One tag that it cannot encode would fail a whole batch.
        (Contents::Nothing { encoding }, _) => {
            return Err(Error::refused(format_args!(
                "its encoding is {encoding}, and tags need UTF8"
            )));
        }
    };
    let last = format!("UPDATE ilp_stream_ledger SET version = {SCHEMA_VERSION}");
    let steps = [first, &STEPS[schema as usize - 1..].concat(), &[&last]].concat();
    client.batch_execute(&steps.join(";\n")).await?;
    session.commit(&[], &[]).await
}

async fn survey(session: &Session) -> Result<Contents, Error> {
    static WARNING: Once = Once::new();
    let survey = session.client.query_typed_one(SURVEY, &[]).await?;
    let (is_ledger, is_empty): (bool, bool) = (survey.try_get(0)?, survey.try_get(1)?);
    if !survey.try_get::<_, bool>(3)? {
        WARNING.call_once(|| {
            tracing::warn!("PostgreSQL runs with fsync off, so a power cut can lose bookings");
        });
    }
    if is_ledger {
        let version = "SELECT coalesce(max(version), 0) FROM ilp_stream_ledger";
        let row = session.client.query_typed_one(version, &[]).await?;
        known_schema(row.try_get(0)?).map(|schema| Contents::Ledger { schema })
    } else if is_empty {
        Ok(Contents::Nothing { encoding: survey.try_get(2)? })
    } else {
        Err(Error::foreign())
    }
}
