//! One connection, with its settings made and its schema checked.

use tokio::task::JoinHandle;
use tokio_postgres::Client;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Target, write::Statements};
use crate::ledger::store::{IfMissing, StoreError};

/// The server gives up before the client does, and frees the locks of a receiver that has gone
/// silent. `synchronous_commit` is only ever raised, so a stricter setting stays.
const SETTINGS: &str = "
    SET statement_timeout = '6s';
    SET idle_in_transaction_session_timeout = '4s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'";

/// Receivers that start together take turns. Two-part keys never collide with batch ids.
const LOCK_SCHEMA: &str = "BEGIN; SELECT pg_advisory_xact_lock(1229738067, 0)";

const SURVEY: &str = "
    SELECT count(*) FILTER (WHERE relname = 'ilp_stream_ledger') > 0, count(*) = 0,
        current_setting('server_encoding'), current_setting('fsync') = 'on'
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = current_schema() AND relkind IN ('r', 'p')";

pub(super) struct Session {
    pub(super) client: Client,
    /// Prepared by the first booking.
    pub(super) statements: Option<Statements>,
    driver: JoinHandle<()>,
}

impl Session {
    pub(super) async fn open(
        target: &Target,
        tls: MakeRustlsConnect,
        if_missing: IfMissing,
    ) -> Result<Self, StoreError> {
        let (client, connection) = target.config.connect(tls).await?;
        let driver = tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::warn!("lost the connection to PostgreSQL: {}", StoreError::from(error));
            }
        });
        let session = Self { client, statements: None, driver };
        session.client.batch_execute(SETTINGS).await?;
        session.client.batch_execute(LOCK_SCHEMA).await?;
        check_schema(&session.client, if_missing).await?;
        session.client.batch_execute("COMMIT").await?;
        Ok(session)
    }
}

/// The driver would otherwise wait for the replies of a server that may never send them.
impl Drop for Session {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

async fn check_schema(client: &Client, if_missing: IfMissing) -> Result<(), StoreError> {
    let survey = client.query_typed_one(SURVEY, &[]).await?;
    let (is_ledger, is_empty): (bool, bool) = (survey.try_get(0)?, survey.try_get(1)?);
    if !survey.try_get::<_, bool>(3)? {
        tracing::warn!("PostgreSQL runs with fsync off, so a power cut can lose bookings");
    }
    if is_ledger {
        let row = client.query_typed_one("SELECT max(version) FROM ilp_stream_ledger", &[]).await?;
        return StoreError::check_version(row.try_get::<_, Option<i32>>(0)?.unwrap_or(0));
    }
    match (if_missing, survey.try_get(2)?) {
        _ if !is_empty => Err(StoreError::foreign()),
        (IfMissing::Fail, _) => Err(StoreError::missing()),
        (IfMissing::Create, "UTF8" | "SQL_ASCII") => {
            Ok(client.batch_execute(include_str!("schema.sql")).await?)
        }
        // One tag that it cannot encode would fail a whole batch.
        (IfMissing::Create, other) => {
            Err(StoreError::Refused(format!("its encoding is {other}, and tags need UTF8")))
        }
    }
}
