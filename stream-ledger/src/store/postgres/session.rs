//! One connection, with its settings made.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use futures_util::future::join;
use tokio::{task::JoinHandle, time::timeout};
use tokio_postgres::{
    AsyncMessage, Client,
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Target, book::Statements, connect::connect, parse_all, within};
use crate::{
    Error,
    store::{CALL_TIMEOUT, rows::Columns},
};

/// The server gives up before the client does, and frees the locks of a receiver that has gone
/// silent. `synchronous_commit` is only ever raised, and is pinned so that no reload lowers it.
/// Every query has an index, and a plan that was made while a table was small must use it too.
const SETTINGS: &str = "
    SET statement_timeout = '6s';
    SET idle_in_transaction_session_timeout = '4s';
    SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning;
    SET enable_seqscan = off;
    SET jit = off;
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
        WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)";

/// The server's source file that warns of a commit which the standby never confirmed. The
/// warning has no code of its own, and its text is translated.
const REPLICATION_SOURCE: &str = "syncrep.c";

pub(crate) struct Session {
    pub(crate) client: Client,
    /// Prepared by the first booking.
    pub(super) statements: Option<Statements>,
    was_unreplicated: Arc<AtomicBool>,
    driver: JoinHandle<()>,
}

impl Session {
    pub(super) async fn open(target: &Target, tls: &MakeRustlsConnect) -> Result<Self, Error> {
        let (client, mut connection) = connect(target, tls).await?;
        let was_unreplicated = Arc::new(AtomicBool::new(false));
        let flag = was_unreplicated.clone();
        // A notice is handed over before the reply that follows it is.
        let driver = tokio::spawn(async move {
            while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
                match message.map_err(Error::from) {
                    Ok(AsyncMessage::Notice(notice)) => {
                        flag.fetch_or(notice.file() == Some(REPLICATION_SOURCE), SeqCst);
                        tracing::debug!("PostgreSQL warns: {}", notice.message());
                    }
                    Ok(_) => {}
                    Err(error) => return tracing::debug!("lost PostgreSQL: {error}"),
                }
            }
        });
        let session = Self { client, statements: None, was_unreplicated, driver };
        session.run(SETTINGS).await.map(|()| session)
    }

    /// Runs statements that have no parameters.
    pub(crate) async fn run(&self, sql: &str) -> Result<(), Error> {
        within(CALL_TIMEOUT, self.client.batch_execute(sql)).await
    }

    /// Runs one statement in one round trip.
    pub(crate) async fn query<T>(
        &self,
        sql: &str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
        parse: impl FnMut(&mut Columns<'_>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        parse_all(&within(CALL_TIMEOUT, self.client.query_typed(sql, parameters)).await?, parse)
    }

    /// Sends a transaction's last statements and its `COMMIT` in one round trip. `last` must send
    /// them all when it is first polled, as a join of the client's calls does.
    ///
    /// A commit that no standby confirmed counts as in doubt, since a failover would lose it.
    pub(crate) async fn commit_after<T>(
        &self,
        last: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Error> {
        match timeout(CALL_TIMEOUT, join(last, self.client.batch_execute("COMMIT"))).await {
            // The server has refused a statement, which turns the COMMIT into a rollback.
            Ok((Err(error), _)) if error.as_db_error().is_some() => Err(error.into()),
            Ok((Err(error), _) | (_, Err(error))) => Err(Error::from(error).in_doubt()),
            Ok(_) if self.was_unreplicated.swap(false, SeqCst) => {
                Err(Error::failed("the wait for the synchronous standby was cancelled").in_doubt())
            }
            Ok((Ok(result), Ok(()))) => Ok(result),
            Err(_) => Err(Error::timed_out().in_doubt()),
        }
    }

    pub(crate) async fn commit(&self) -> Result<(), Error> {
        self.commit_after(async { Ok(()) }).await
    }
}

/// The driver would otherwise wait for the replies of a server that may never send them.
impl Drop for Session {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
