//! A ledger in PostgreSQL, which any number of receivers share.
//!
//! Every transaction takes its locks in this order, so none can deadlock:
//!
//! | Lock | Why |
//! |---|---|
//! | Its batch | A void waits for it, and so knows that a commit in doubt has ended |
//! | The gate | Bookings share it. A void, a new invoice or a doubt query has it alone, and so meets no booking |
//! | Invoices, then receipt counters, each in order | What is decided from them stays true |
//! | Packets, then totals, each in order | |
//! | The feed | Held from drawing a position until the commit, so positions appear in order |

mod book;
mod connect;
mod database;
mod journal;
mod schema;
mod session;
mod socket;
mod target;

use std::{error::Error as _, sync::Arc, time::Duration};

use futures_util::future::{try_join, try_join3};
use ilp_stream_tokio::doubt_query::BooksId;
use session::Session;
pub(super) use target::Target;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Opening, sql::Database};
use crate::{Error, records::BatchId};

/// The advisory locks of one ledger. Keys of two parts never collide with batch ids.
const SHARE_GATE: &str = "SELECT pg_advisory_xact_lock_shared('events'::regclass::int4, 1)";
const CLOSE_GATE: &str = "SELECT pg_advisory_xact_lock('events'::regclass::int4, 1)";
const LOCK_FEED: &str = "pg_advisory_xact_lock('events'::regclass::int4, 2)";

/// A call that fails or is cancelled drops its session, which rolls back whatever it had begun, and
/// the next call makes a new one.
pub(crate) struct Postgres {
    target: Arc<Target>,
    tls: MakeRustlsConnect,
    session: Option<Session>,
}

impl Postgres {
    pub(super) async fn open(target: &Arc<Target>, opening: Opening) -> Result<Self, Error> {
        let tls = connect::tls(target)?;
        let session = connect::connect(target, &tls, opening).await?;
        schema::prepare(&session, target, opening).await?;
        Ok(Self { target: target.clone(), tls, session: Some(session) })
    }

    pub(super) async fn take_session(&mut self) -> Result<Session, Error> {
        if let Some(session) = self.session.take().filter(|session| !session.client.is_closed()) {
            return Ok(session);
        }
        let session = connect::connect(&self.target, &self.tls, Opening::Existing).await?;
        schema::prepare(&session, &self.target, Opening::Existing).await.map(|()| session)
    }

    pub(super) fn put_back(&mut self, session: Session) {
        self.session = Some(session);
    }

    pub(super) fn is_connected(&self) -> bool {
        self.session.as_ref().is_some_and(|session| !session.client.is_closed())
    }

    pub(super) async fn books_id(&mut self) -> Result<BooksId, Error> {
        let session = self.take_session().await?;
        let (_, id, _) =
            try_join3(session.begin(), session.books_id(), session.run("COMMIT")).await?;
        self.put_back(session);
        Ok(id)
    }

    /// It waits for no disk, since a row that a crash brings back runs out by itself.
    pub(super) async fn confirm(&mut self, BatchId(batch): BatchId) -> Result<(), Error> {
        let session = self.take_session().await?;
        let delete = format!(
            "SET LOCAL synchronous_commit = off; DELETE FROM unconfirmed WHERE batch = {batch}"
        );
        session
            .commit_after(try_join(session.start(), session.client.batch_execute(&delete)))
            .await?;
        self.put_back(session);
        Ok(())
    }
}

async fn within<T, E: Into<Error>>(
    limit: Duration,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, call).await.map_err(|_| Error::timed_out())?.map_err(E::into)
}

/// One field of many rows, to be sent as an array.
fn column<R, T>(rows: impl IntoIterator<Item = R>, field: impl FnMut(R) -> T) -> Vec<T> {
    rows.into_iter().map(field).collect()
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        // The SQLSTATE classes of a wrong login, database, schema or privilege.
        let is_lasting = |code: &str| matches!(code.get(..2), Some("28" | "3D" | "3F" | "42"));
        match (error.as_db_error(), error.source()) {
            (Some(why), _) if is_lasting(why.code().code()) => Self::refused(why.message()),
            (Some(why), _) if matches!(why.code().code(), "XX001" | "XX002") => {
                Self::corrupt(why.message())
            }
            (Some(why), _) => Self::failed(why.message()),
            (None, Some(cause)) => Self::failed(format_args!("{error}: {cause}")),
            (None, None) => Self::failed(&error),
        }
        .because(error)
    }
}
