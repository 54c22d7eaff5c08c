//! One connection, and the transactions that everything on it runs in.
//!
//! A pooler may give each transaction to another of the server's sessions. So nothing here outlives
//! its transaction: every one makes its own settings, and no statement is prepared under a name.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use futures_util::future::join;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinHandle,
    time::timeout,
};
use tokio_postgres::{AsyncMessage, Client, Connection};

use super::within;
use crate::{Error, store::CALL_TIMEOUT};

const START: &str = "START TRANSACTION ISOLATION LEVEL read committed";

/// The server gives up before the client does, and frees the locks of a receiver that has gone
/// silent. `synchronous_commit` is only ever raised. Every query has an index, and must use it even
/// if the statistics are from when its table was small.
const SETTINGS: &str = "
    SELECT set_config('statement_timeout', '6s', true),
        set_config('idle_in_transaction_session_timeout', '4s', true),
        set_config('client_min_messages', 'warning', true),
        set_config('enable_seqscan', 'off', true),
        set_config('jit', 'off', true),
        set_config('synchronous_commit', CASE current_setting('synchronous_commit')
            WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true)";

/// The transaction that a held session waits in. It has no snapshot and no lock on a table.
const WAIT: &str = "SET LOCAL idle_in_transaction_session_timeout = 0";

/// The server's source file that warns of a commit which the standby never confirmed. The
/// warning has no code of its own, and its text is translated.
const REPLICATION_SOURCE: &str = "syncrep.c";

pub(crate) struct Session {
    pub(super) client: Client,
    is_held: bool,
    was_unreplicated: Arc<AtomicBool>,
    driver: JoinHandle<()>,
}

impl Session {
    pub(super) fn new<S, T>(client: Client, mut connection: Connection<S, T>) -> Self
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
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
        Self { client, is_held: false, was_unreplicated, driver }
    }

    /// Keeps one session of the server for this connection alone, so that it can hold a lock from
    /// one commit to the next. From now on it is never seen outside a transaction, so a pooler
    /// cannot lend that session out, and has to close it when this connection ends.
    ///
    /// The statement `lock` is run the first time.
    pub(super) async fn hold(&mut self, lock: impl FnOnce() -> String) -> Result<(), Error> {
        if !std::mem::replace(&mut self.is_held, true) {
            self.run(&format!("{START}; {WAIT}; {}", lock())).await?;
        }
        Ok(())
    }

    /// Begins a transaction.
    pub(super) async fn start(&self) -> Result<(), tokio_postgres::Error> {
        match self.is_held {
            true => self.client.batch_execute(SETTINGS).await,
            false => self.client.batch_execute(&format!("{START}; {SETTINGS}")).await,
        }
    }

    pub(super) async fn end(&self) -> Result<(), tokio_postgres::Error> {
        match self.is_held {
            true => self.client.batch_execute(&format!("COMMIT; {START}; {WAIT}")).await,
            false => self.client.batch_execute("COMMIT").await,
        }
    }

    /// Runs statements that have no parameters.
    pub(super) async fn run(&self, sql: &str) -> Result<(), Error> {
        within(CALL_TIMEOUT, self.client.batch_execute(sql)).await
    }

    /// Sends a transaction's last statements and its `COMMIT` in one round trip. `last` must send
    /// them all when it is first polled, as a join of the client's calls does.
    ///
    /// A commit that no standby confirmed counts as in doubt, since a failover would lose it.
    pub(super) async fn commit_after<T>(
        &self,
        last: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Error> {
        match timeout(CALL_TIMEOUT, join(last, self.end())).await {
            // The server has refused a statement, and then ended the transaction by a rollback.
            Ok((Err(error), Ok(()))) if is_from_server(&error) => Err(refusal(error)),
            Ok((Err(error), _) | (_, Err(error))) => Err(Error::from(error).in_doubt()),
            Ok(_) if self.was_unreplicated.swap(false, SeqCst) => {
                Err(Error::failed("the wait for the synchronous standby was cancelled").in_doubt())
            }
            Ok((Ok(result), Ok(()))) => Ok(result),
            Err(_) => Err(Error::timed_out().in_doubt()),
        }
    }
}

/// A deadlock, a lock that was not had in time and a server that is shutting down all pass.
pub(super) fn refusal(error: tokio_postgres::Error) -> Error {
    let code = error.code().map_or("", |code| code.code());
    let may_pass = matches!(code.get(..2), Some("40" | "57")) || code == "55P03";
    if may_pass { Error::from(error).busy() } else { error.into() }
}

/// A pooler that loses the server answers with an error of its own, whatever became of the commit.
/// PgBouncer's has only a severity, a code and a message, while the server names its source file.
fn is_from_server(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|error| error.file().is_some())
}

/// The driver would otherwise wait for the replies of a server that may never send them.
impl Drop for Session {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
