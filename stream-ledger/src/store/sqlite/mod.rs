//! A ledger in one file: SQLite in WAL mode, with a sync at every commit.

mod open;
mod read;
mod write;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rusqlite::Connection;
use tokio::{sync::Mutex, task::spawn_blocking, time::timeout};

use super::{
    entry::{BatchId, Entry, ReceiptTotals, Record, TagTotal, Void},
    store::{CALL_TIMEOUT, IfMissing, ReadError, Sink, StoreError},
};

pub(super) struct Sqlite(Arc<Mutex<OpenFile>>);

struct OpenFile {
    connection: Connection,
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

impl OpenFile {
    fn open(path: PathBuf, if_missing: IfMissing) -> Result<Self, StoreError> {
        Ok(Self { connection: open::open(&path, if_missing)?, identity: identity(&path), path })
    }

    /// SQLite would go on committing to a file that nobody can open again.
    fn for_writing(&mut self) -> Result<&mut Connection, StoreError> {
        if identity(&self.path) != self.identity {
            return Err(StoreError::Failed("its file was moved, replaced or deleted".into()));
        }
        Ok(&mut self.connection)
    }
}

#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Elsewhere an open database cannot be moved.
#[cfg(not(unix))]
fn identity(_: &Path) -> Option<(u64, u64)> {
    None
}

impl Sqlite {
    pub(super) async fn open(path: &Path, if_missing: IfMissing) -> Result<Self, StoreError> {
        let path = path.to_owned();
        match timeout(CALL_TIMEOUT, spawn_blocking(move || OpenFile::open(path, if_missing))).await
        {
            Ok(Ok(opened)) => Ok(Self(Arc::new(Mutex::new(opened?)))),
            _ => Err(StoreError::timed_out()),
        }
    }

    pub(super) async fn book(
        &self,
        batch: BatchId,
        entries: Vec<Entry>,
    ) -> Result<Vec<Option<ReceiptTotals>>, StoreError> {
        self.call(move |connection| write::book(connection, batch, &entries)).await
    }

    pub(super) async fn void(&self, voids: Vec<Void>) -> Result<u64, StoreError> {
        self.call(move |connection| write::void(connection, &voids)).await
    }

    pub(super) async fn records(&self, sink: Sink<'_, Record>) -> Result<(), ReadError> {
        read::records(&self.0.lock().await.connection, sink)
    }

    pub(super) async fn totals(&self, sink: Sink<'_, TagTotal>) -> Result<(), ReadError> {
        read::totals(&self.0.lock().await.connection, sink)
    }

    /// A call on a stuck disk cannot be cancelled. It keeps the lock, so the void that resolves
    /// it can only run after it.
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let locked = timeout(CALL_TIMEOUT, self.0.clone().lock_owned()).await;
        let mut file = locked.map_err(|_| StoreError::timed_out())?;
        match timeout(CALL_TIMEOUT, spawn_blocking(move || work(file.for_writing()?))).await {
            Ok(Ok(result)) => result,
            _ => Err(StoreError::timed_out().in_doubt()),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error().map(|error| error.extended_code.get()) {
            Some(rusqlite::ffi::SQLITE_NOTADB) => Self::foreign(),
            Some(rusqlite::ffi::SQLITE_IOERR_WRITE) => {
                Self::Failed(format!("{error} while writing: is the disk or a quota full?"))
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}
