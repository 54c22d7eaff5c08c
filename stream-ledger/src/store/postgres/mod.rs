//! A ledger in PostgreSQL, which any number of receivers share.

mod read;
mod session;
mod target;
mod write;

use std::{error::Error, time::Duration};

use session::Session;
pub(crate) use target::Target;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    entry::{BatchId, Entry, ReceiptTotals, Record, TagTotal, Void},
    store::{CALL_TIMEOUT, IfMissing, ReadError, Sink, StoreError},
};

/// A call that fails drops its connection, and the next call makes a new one.
pub(super) struct Postgres {
    target: Target,
    tls: MakeRustlsConnect,
    session: Option<Session>,
}

impl Postgres {
    pub(super) async fn open(target: &Target, if_missing: IfMissing) -> Result<Self, StoreError> {
        let tls = target.tls()?;
        let session = within(CALL_TIMEOUT, Session::open(target, tls.clone(), if_missing)).await?;
        Ok(Self { target: target.clone(), tls, session: Some(session) })
    }

    pub(super) async fn book(
        &mut self,
        batch: BatchId,
        entries: &[Entry],
    ) -> Result<Vec<Option<ReceiptTotals>>, StoreError> {
        let mut session = self.take_session().await?;
        let outcomes = write::book(&mut session, batch, entries).await?;
        self.session = Some(session);
        Ok(outcomes)
    }

    pub(super) async fn void(&mut self, voids: &[Void]) -> Result<u64, StoreError> {
        let session = self.take_session().await?;
        let count = within(CALL_TIMEOUT, write::void(&session.client, voids)).await?;
        self.session = Some(session);
        Ok(count)
    }

    pub(super) async fn records(&mut self, sink: Sink<'_, Record>) -> Result<(), ReadError> {
        read::records(&self.take_session().await?.client, sink).await
    }

    pub(super) async fn totals(&mut self, sink: Sink<'_, TagTotal>) -> Result<(), ReadError> {
        read::totals(&self.take_session().await?.client, sink).await
    }

    async fn take_session(&mut self) -> Result<Session, StoreError> {
        match self.session.take().filter(|session| !session.client.is_closed()) {
            Some(session) => Ok(session),
            None => {
                let opening = Session::open(&self.target, self.tls.clone(), IfMissing::Fail);
                within(CALL_TIMEOUT, opening).await
            }
        }
    }
}

async fn within<T, E: Into<StoreError>>(
    limit: Duration,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, StoreError> {
    tokio::time::timeout(limit, call).await.map_err(|_| StoreError::timed_out())?.map_err(E::into)
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        // The SQLSTATE classes of a wrong login, database, schema or privilege.
        let is_lasting = |code: &str| matches!(code.get(..2), Some("28" | "3D" | "3F" | "42"));
        match (error.as_db_error(), error.source()) {
            (Some(why), _) if is_lasting(why.code().code()) => Self::Refused(why.message().into()),
            (Some(why), _) => Self::Failed(why.message().into()),
            (None, Some(cause)) => Self::Failed(format!("{error}: {cause}")),
            (None, None) => Self::Failed(error.to_string()),
        }
    }
}
