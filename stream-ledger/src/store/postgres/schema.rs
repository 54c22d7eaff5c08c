//! Finds out what a database holds, and creates or migrates the tables.

use std::sync::Once;

use super::{Session, read::VERSION_1_TOTALS, within};
use crate::{
    Error,
    store::{Access, CALL_TIMEOUT, SCAN_TIMEOUT, Schema, announce_migration},
};

/// What both a new ledger and a migrated one get.
const NEW_TABLES: &str =
    concat!(include_str!("schema.sql"), include_str!("../../journal/postgres.sql"));

/// Those who would change the tables take turns, and one may take as long as a migration does.
/// Release 0.1 takes the same lock to connect.
const LOCK_SCHEMA: &str = "
    BEGIN; SET LOCAL statement_timeout = 0; SET LOCAL enable_seqscan = on;
    SELECT pg_advisory_xact_lock(1229738067, 0)";

/// In the order in which release 0.1 uses them. A reader that keeps them makes the migration fail
/// in time, since every receiver waits behind it.
const LOCK_OLD_TABLES: &str = "
    SET LOCAL lock_timeout = '6s';
    LOCK receipt_counters, packets, receipts IN ACCESS EXCLUSIVE MODE";

const SURVEY: &str = "
    SELECT count(*) FILTER (WHERE relname = 'ilp_stream_ledger') > 0, count(*) = 0,
        current_setting('server_encoding'), current_setting('fsync') = 'on'
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = current_schema() AND relkind IN ('r', 'p')";

enum Contents {
    Ledger(Schema),
    Nothing { encoding: String },
}

pub(super) async fn check(session: &Session, access: Access) -> Result<Schema, Error> {
    match (within(CALL_TIMEOUT, survey(session)).await?, access) {
        (Contents::Ledger(schema @ Schema::Current), _)
        | (Contents::Ledger(schema), Access::Read) => Ok(schema),
        (Contents::Nothing { .. }, Access::Read | Access::Write) => Err(Error::missing()),
        _ => within(SCAN_TIMEOUT, upgrade(session)).await.map(|()| Schema::Current),
    }
}

/// One transaction, so a kill leaves the database as it was, or wholly changed.
async fn upgrade(session: &Session) -> Result<(), Error> {
    let client = &session.client;
    client.batch_execute(LOCK_SCHEMA).await?;
    let steps = match survey(session).await? {
        Contents::Ledger(Schema::Current) => String::new(),
        Contents::Ledger(Schema::Version1) => {
            announce_migration();
            let changes = include_str!("from_version_1.sql");
            format!(
                "{LOCK_OLD_TABLES}; {NEW_TABLES}; INSERT INTO totals {VERSION_1_TOTALS}; {changes}"
            )
        }
        Contents::Nothing { encoding } if matches!(&*encoding, "UTF8" | "SQL_ASCII") => {
            [include_str!("packets.sql"), NEW_TABLES].concat()
        }
        // One tag that it cannot encode would fail a whole batch.
        Contents::Nothing { encoding } => {
            return Err(Error::refused(format_args!(
                "its encoding is {encoding}, and tags need UTF8"
            )));
        }
    };
    client.batch_execute(&steps).await?;
    session.commit().await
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
        Schema::of(row.try_get(0)?).map(Contents::Ledger)
    } else if is_empty {
        Ok(Contents::Nothing { encoding: survey.try_get(2)? })
    } else {
        Err(Error::foreign())
    }
}
