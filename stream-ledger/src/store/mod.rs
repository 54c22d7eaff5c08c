//! The two databases behind one set of calls.

use std::{
    fmt, io,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    entry::{BatchId, Entry, ReceiptTotals, Record, TagTotal, Void},
    postgres::{self, Postgres},
    sqlite::Sqlite,
};

/// The schema that this release writes, and the newest that it reads.
pub(super) const SCHEMA_VERSION: i32 = 1;

/// The longest wait for a connection or for one step of a write.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(8);

/// Why a ledger could not be opened, read or written. It never holds a password.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StoreError {
    /// The call had no effect, and may work later.
    #[error("{0}")]
    Failed(String),
    /// The call may have committed, or may yet.
    #[error("{0} (during a commit, whose outcome is unknown)")]
    InDoubt(String),
    /// The call had no effect, and will not work until someone changes the set-up.
    #[error("{0}")]
    Refused(String),
}

impl StoreError {
    pub(super) fn timed_out() -> Self {
        Self::Failed("the database did not answer in time".into())
    }

    pub(super) fn foreign() -> Self {
        Self::Refused("it holds something other than a ledger, and was left untouched".into())
    }

    pub(super) fn missing() -> Self {
        Self::Refused("there is no ledger there; `ilp-stream receive --ledger` makes one".into())
    }

    pub(super) fn damaged(what: &str) -> Self {
        Self::Failed(format!("the ledger holds a malformed {what}"))
    }

    pub(super) fn check_version(version: i32) -> Result<(), Self> {
        match version {
            SCHEMA_VERSION => Ok(()),
            ..SCHEMA_VERSION => Err(Self::foreign()),
            _ => Err(Self::Refused(format!(
                "it has schema version {version}, and this release knows up to {SCHEMA_VERSION}; \
                 it was left untouched, so use a newer ilp-stream"
            ))),
        }
    }

    pub(super) fn in_doubt(self) -> Self {
        Self::InDoubt(self.to_string())
    }
}

/// Why a report stopped.
#[derive(Debug)]
pub(super) enum ReadError {
    Store(StoreError),
    Output(io::Error),
}

impl<E: Into<StoreError>> From<E> for ReadError {
    fn from(error: E) -> Self {
        Self::Store(error.into())
    }
}

/// Takes a report row by row, so that none has to fit in memory.
pub(super) type Sink<'a, T> = &'a mut dyn FnMut(T) -> io::Result<()>;

/// Where a ledger is. It displays without credentials.
#[derive(Clone)]
pub(crate) enum Location {
    File(PathBuf),
    Postgres(Box<postgres::Target>),
}

impl Location {
    /// Errors never repeat `text`, which may hold a password.
    pub(crate) fn parse(text: &Path) -> Result<Self, String> {
        let lossy = text.to_string_lossy();
        match lossy.trim().split_once("://") {
            Some((scheme, rest))
                if matches!(&*scheme.to_lowercase(), "postgres" | "postgresql") =>
            {
                Ok(Self::Postgres(Box::new(postgres::Target::parse(rest)?)))
            }
            None if !["host=", "dbname=", "password="].iter().any(|key| lossy.contains(key)) => {
                // SQLite gives some relative names, such as `:memory:`, a meaning of their own.
                std::path::absolute(text).map(Self::File).map_err(|error| error.to_string())
            }
            _ => Err("it must be a file path or a postgres:// URL".into()),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Postgres(target) => target.fmt(f),
        }
    }
}

/// What opening does where there is no ledger yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum IfMissing {
    Create,
    Fail,
}

pub(super) enum Store {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

impl Store {
    pub(super) async fn open(at: &Location, if_missing: IfMissing) -> Result<Self, StoreError> {
        Ok(match at {
            Location::File(path) => Self::Sqlite(Sqlite::open(path, if_missing).await?),
            Location::Postgres(target) => {
                Self::Postgres(Box::new(Postgres::open(target, if_missing).await?))
            }
        })
    }

    /// Books entries with distinct conditions in one durable commit. `None` marks a replay.
    pub(super) async fn book(
        &mut self,
        batch: BatchId,
        entries: Vec<Entry>,
    ) -> Result<Vec<Option<ReceiptTotals>>, StoreError> {
        match self {
            Self::Sqlite(store) => store.book(batch, entries).await,
            Self::Postgres(store) => store.book(batch, &entries).await,
        }
    }

    /// Makes sure that the batches can no longer commit, marks what they did book, and counts it.
    /// It can be repeated. With no voids, it tests that the ledger can be written.
    pub(super) async fn void(&mut self, voids: Vec<Void>) -> Result<u64, StoreError> {
        match self {
            Self::Sqlite(store) => store.void(voids).await,
            Self::Postgres(store) => store.void(&voids).await,
        }
    }

    /// Gives every packet of one snapshot, in the order of booking.
    pub(super) async fn records(&mut self, sink: Sink<'_, Record>) -> Result<(), ReadError> {
        match self {
            Self::Sqlite(store) => store.records(sink).await,
            Self::Postgres(store) => store.records(sink).await,
        }
    }

    /// Gives the totals of one snapshot, in the order of tags.
    pub(super) async fn totals(&mut self, sink: Sink<'_, TagTotal>) -> Result<(), ReadError> {
        match self {
            Self::Sqlite(store) => store.totals(sink).await,
            Self::Postgres(store) => store.totals(sink).await,
        }
    }
}

/// Reads a number that is stored or sent as decimal text, since SQL's integers are too small.
pub(super) fn amount<T: std::str::FromStr>(text: &str) -> Result<T, StoreError> {
    text.parse().map_err(|_| StoreError::damaged("amount"))
}
