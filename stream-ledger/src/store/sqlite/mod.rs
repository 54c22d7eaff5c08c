//! A ledger in one file: SQLite in WAL mode, with a sync at every commit.

mod backup;
mod book;
mod database;
mod file;
mod header;
mod journal;
mod log;
mod migrate;
mod open;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use backup::{back_up, restore};
pub(super) use file::LedgerFile;
use file::Opened;
use rusqlite::{ErrorCode, ffi};
use tokio::{runtime::Handle, sync::Mutex, task::spawn_blocking, time::timeout};

use super::{CALL_TIMEOUT, MIGRATION_TIMEOUT, Opening, SCHEMA_VERSION};
use crate::Error;

/// How long opening waits for other processes. One that closes the file, or recovers its log, keeps
/// even readers out.
const OPEN_PATIENCE: Duration = Duration::from_secs(60);

/// One connection, whose calls run on tokio's blocking threads.
pub(crate) struct Sqlite(Arc<Mutex<Opened>>);

impl Sqlite {
    pub(super) async fn open(file: &Arc<LedgerFile>, opening: Opening) -> Result<Self, Error> {
        let (deadline, file) = (Instant::now() + OPEN_PATIENCE, file.clone());
        let may_wait = || opening != Opening::New && Instant::now() < deadline;
        let open = move || file.open(opening);
        let (opened, schema) = loop {
            match blocking(CALL_TIMEOUT, open.clone()).await.ok_or_else(Error::timed_out)? {
                Err(error) if error.is_busy() && may_wait() => {}
                opened => break opened?,
            }
        };
        let store = Self(Arc::new(opened.into()));
        if schema < SCHEMA_VERSION {
            let migrated = store.run(MIGRATION_TIMEOUT, migrate::migrate).await;
            migrated.map_err(|it| Error::unmigrated(schema, it))?.ok_or_else(Error::timed_out)?;
        }
        Ok(store)
    }

    /// Runs `work`, which changes nothing.
    pub(super) async fn read<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T, Error> {
        self.run(CALL_TIMEOUT, work).await?.ok_or_else(Error::timed_out)
    }

    /// Runs `work`, which begins and commits one transaction.
    pub(super) async fn write<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T, Error> {
        self.run(CALL_TIMEOUT, work).await?.ok_or_else(|| Error::timed_out().in_doubt())
    }

    /// Gives `None` if `work` began and did not end within `limit`. A call on a stuck disk cannot
    /// be cancelled. It keeps the lock, so the void that resolves it can only run after it.
    async fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl Work<T>,
    ) -> Result<Option<T>, Error> {
        let locked = timeout(CALL_TIMEOUT, self.0.clone().lock_owned()).await;
        let opened = locked.map_err(|_| Error::timed_out())?;
        let checked = move || {
            let _rollback = Rollback(&opened);
            opened.file.check().and_then(|()| work(&opened))
        };
        blocking(limit, checked).await.transpose()
    }
}

pub(super) trait Work<T>: FnOnce(&Opened) -> Result<T, Error> + Send + 'static {}

impl<T, F: FnOnce(&Opened) -> Result<T, Error> + Send + 'static> Work<T> for F {}

/// Ends a transaction that a call has left open.
struct Rollback<'a>(&'a Opened);

impl Drop for Rollback<'_> {
    fn drop(&mut self) {
        if !self.0.connection.is_autocommit() {
            self.0.connection.execute_batch("ROLLBACK").ok();
        }
    }
}

async fn blocking<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Option<Result<T, Error>> {
    timeout(limit, spawn_blocking(work)).await.ok()?.ok()
}

/// Runs a call on its blocking thread, where a file's futures have nothing to wait for.
pub(super) fn finish<T>(call: impl Future<Output = T>) -> T {
    Handle::current().block_on(call)
}

fn is_failed_write(error: &rusqlite::Error) -> bool {
    error.sqlite_error() == Some(&ffi::Error::new(ffi::SQLITE_IOERR_WRITE))
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            _ if is_failed_write(&error) => {
                Self::failed(format_args!("{error} while writing: is the disk or a quota full?"))
            }
            Some(ErrorCode::NotADatabase) => Self::foreign(),
            Some(ErrorCode::DatabaseCorrupt) => Self::corrupt(&error),
            Some(ErrorCode::ReadOnly) => Self::refused(&error),
            Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => {
                Self::failed(&error).busy()
            }
            _ => Self::failed(&error),
        }
        .because(error)
    }
}
