//! A ledger in one file: SQLite in WAL mode, with a sync at every commit.

mod backup;
mod book;
mod doubts;
mod file;
mod header;
mod invoices;
mod log;
mod migrate;
mod open;
mod read;
mod tables;
mod void;

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

pub(crate) use backup::{back_up, restore};
use file::Opened;
pub(crate) use file::{LedgerFile, WriterLock};
use ilp_stream_tokio::Condition;
use rusqlite::{Connection, Params, Transaction, TransactionBehavior, ffi};
use tokio::{sync::Mutex, task::spawn_blocking, time::timeout};

use super::{
    CALL_TIMEOUT, MIGRATION_TIMEOUT, Opening, SCHEMA_VERSION, known_schema,
    rows::{Columns, Row},
};
use crate::{
    BookingId, Error, Packet, Total,
    books::{Batch, Decision},
};

/// How long opening waits for other processes. One that closes the file, or recovers its log, keeps
/// even readers out.
const OPEN_PATIENCE: Duration = Duration::from_secs(60);

/// One connection, whose calls run on tokio's blocking threads.
pub(crate) struct Sqlite {
    opened: Arc<Mutex<Opened>>,
    file: LedgerFile,
    /// It has one once journals have been written through it.
    pub(crate) writer_lock: Arc<OnceLock<WriterLock>>,
}

impl Sqlite {
    pub(super) async fn open(path: &Path, opening: Opening) -> Result<Self, Error> {
        let path = path.to_owned();
        Self::start(opening, move || Ok((open::open(&path, opening)?, LedgerFile::at(&path)))).await
    }

    pub(super) async fn reopen(file: &LedgerFile) -> Result<Self, Error> {
        let file = file.clone();
        Self::start(Opening::Existing, move || {
            file.check()?;
            Ok((open::open(file.path(), Opening::Existing)?, file))
        })
        .await
    }

    async fn start(
        opening: Opening,
        open: impl FnOnce() -> Result<((Connection, i32), LedgerFile), Error> + Clone + Send + 'static,
    ) -> Result<Self, Error> {
        let deadline = Instant::now() + OPEN_PATIENCE;
        let may_wait = || opening != Opening::New && Instant::now() < deadline;
        let ((connection, schema), file) = loop {
            match blocking(CALL_TIMEOUT, open.clone()).await.ok_or_else(Error::timed_out)? {
                Err(error) if error.is_busy() && may_wait() => {}
                opened => break opened?,
            }
        };
        let opened = Opened { connection, file: file.clone() };
        let store = Self { opened: Arc::new(opened.into()), file, writer_lock: Arc::default() };
        if schema < SCHEMA_VERSION {
            let migrated = store.run(MIGRATION_TIMEOUT, migrate::migrate).await;
            migrated.map_err(|it| Error::unmigrated(schema, &it))?.ok_or_else(Error::timed_out)?;
        }
        Ok(store)
    }

    pub(crate) fn file(&self) -> &LedgerFile {
        &self.file
    }

    pub(super) fn is_connected(&self) -> bool {
        true
    }

    pub(super) async fn book(&self, batch: Batch) -> Result<Vec<Decision>, Error> {
        self.write(move |connection| book::book(connection, &batch)).await
    }

    pub(super) async fn void(&self, voids: Vec<BookingId>) -> Result<Vec<Condition>, Error> {
        self.write(move |connection| void::void(connection, &voids)).await
    }

    pub(super) async fn last_packet(&self) -> Result<i64, Error> {
        self.read(|connection| read::last_packet(connection)).await
    }

    pub(super) async fn packets(&self, after: i64, last: i64) -> Result<Vec<(i64, Packet)>, Error> {
        self.read(move |connection| read::packets(connection, after, last)).await
    }

    pub(super) async fn totals(&self, after: (String, String, i16)) -> Result<Vec<Total>, Error> {
        self.read(move |connection| read::totals(connection, after)).await
    }

    /// Runs `work`, which changes nothing.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.run(CALL_TIMEOUT, work).await?.ok_or_else(Error::timed_out)
    }

    /// Runs `work`, which should [`begin`] and [`commit`] one transaction.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.run(CALL_TIMEOUT, work).await?.ok_or_else(|| Error::timed_out().in_doubt())
    }

    /// Gives `None` if `work` began and did not end within `limit`. A call on a stuck disk cannot
    /// be cancelled. It keeps the lock, so the void that resolves it can only run after it.
    async fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce(&mut Connection) -> Result<T, Error> + Send + 'static,
    ) -> Result<Option<T>, Error> {
        let locked = timeout(CALL_TIMEOUT, self.opened.clone().lock_owned()).await;
        let mut opened = locked.map_err(|_| Error::timed_out())?;
        let checked = move || opened.file.check().and_then(|()| work(&mut opened.connection));
        blocking(limit, checked).await.transpose()
    }
}

async fn blocking<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Option<Result<T, Error>> {
    timeout(limit, spawn_blocking(work)).await.ok()?.ok()
}

/// Takes the file's one write lock at once, so that nothing that is read can change.
pub(crate) fn begin(connection: &mut Connection) -> Result<Transaction<'_>, Error> {
    log::before_write(connection)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // A newer release may have migrated the file since it was opened.
    known_schema(open::version(&transaction)?)?;
    Ok(transaction)
}

/// The commit record is the last thing written, so a failed write leaves none. A failed sync may.
pub(crate) fn commit(transaction: Transaction<'_>) -> Result<(), Error> {
    transaction.commit().map_err(|error| {
        match error.sqlite_error().map(|e| e.extended_code.get()) {
            Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE | ffi::SQLITE_BUSY) => error.into(),
            _ => Error::from(error).in_doubt(),
        }
    })
}

pub(crate) fn execute(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
) -> Result<usize, Error> {
    Ok(connection.prepare_cached(sql)?.execute(parameters)?)
}

pub(crate) fn query<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    mut parse: impl FnMut(&mut Columns<'_>) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let mut statement = connection.prepare_cached(sql)?;
    statement.query_and_then(parameters, |row| parse(&mut Columns::of(row)))?.collect()
}

impl Row for rusqlite::Row<'_> {
    fn integer(&self, column: usize) -> Result<Option<i64>, Error> {
        self.get_ref(column)?.as_i64_or_null().map_err(|_| Error::damaged("number"))
    }

    fn text(&self, column: usize) -> Result<Option<&str>, Error> {
        self.get_ref(column)?.as_str_or_null().map_err(|_| Error::damaged("text"))
    }

    fn bytes(&self, column: usize) -> Result<Option<&[u8]>, Error> {
        self.get_ref(column)?.as_blob_or_null().map_err(|_| Error::damaged("id"))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error().map(|error| error.extended_code.get()) {
            Some(ffi::SQLITE_NOTADB) => Self::foreign(),
            Some(ffi::SQLITE_IOERR_WRITE) => {
                Self::failed(format_args!("{error} while writing: is the disk or a quota full?"))
            }
            Some(code) if code & 0xff == ffi::SQLITE_CORRUPT => Self::corrupt(error),
            Some(code) if code & 0xff == ffi::SQLITE_READONLY => Self::refused(error),
            Some(code) if matches!(code & 0xff, ffi::SQLITE_BUSY | ffi::SQLITE_PROTOCOL) => {
                Self::failed(error).busy()
            }
            _ => Self::failed(error),
        }
    }
}
