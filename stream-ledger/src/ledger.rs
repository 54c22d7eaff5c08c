//! The handle of a ledger, and the connections that its short calls share.

use std::{
    ffi::OsStr,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use ilp_stream_tokio::Condition;
use tokio::{sync::Semaphore, time::timeout};

use crate::{
    BookingId, Error, Location,
    journal::writer::Writer,
    lookups::Lookups,
    store::{CALL_TIMEOUT, Opening, Store},
};

/// The most connections for short calls. Bookkeepers and reports each have one more, and so have
/// all journals together.
const MAX_SHARED_CONNECTIONS: usize = 4;

/// A ledger in a SQLite file or a PostgreSQL database. Clones share its connections.
///
/// Any number of handles and processes may use one ledger at once.
#[derive(Clone)]
pub struct Ledger(Arc<Inner>);

struct Inner {
    location: Location,
    idle: Mutex<Vec<Store>>,
    turns: Semaphore,
    writer: Writer,
    lookups: Lookups,
}

/// Lets a task use a ledger without keeping it open.
pub(crate) struct WeakLedger(Weak<Inner>);

impl WeakLedger {
    pub(crate) fn upgrade(&self) -> Option<Ledger> {
        self.0.upgrade().map(Ledger)
    }
}

impl Ledger {
    /// Makes a new ledger at a file path, or in the empty schema of a `postgres://` URL. Only its
    /// owner can read the file.
    ///
    /// This is a step of setting up, and nothing else makes a ledger. A payer that made one
    /// whenever it found none would take a wrong path for a first run, and pay everything again.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for a malformed location, or if there is a ledger
    /// already. [`Refused`](crate::ErrorKind::Refused) if it holds anything else.
    pub async fn create(location: impl AsRef<OsStr>) -> Result<Self, Error> {
        Self::open_as(location.as_ref(), Opening::New).await
    }

    /// Opens the ledger at a file path or a `postgres://` URL. One of an older schema is migrated,
    /// which takes the right to write, and after which older releases refuse it.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for a malformed location,
    /// [`Missing`](crate::ErrorKind::Missing) if no ledger was [created](Self::create) there, and
    /// [`Refused`](crate::ErrorKind::Refused) if it holds anything else, or a newer ledger.
    pub async fn open(location: impl AsRef<OsStr>) -> Result<Self, Error> {
        Self::open_as(location.as_ref(), Opening::Existing).await
    }

    /// As [`open`](Self::open), but it migrates nothing. So a report cannot lock the receivers of an
    /// older release out of their ledger.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open), and [`Refused`](crate::ErrorKind::Refused) for a ledger of an
    /// older schema.
    pub async fn open_existing(location: impl AsRef<OsStr>) -> Result<Self, Error> {
        Self::open_as(location.as_ref(), Opening::Current).await
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// Marks bookings void, once you know that they were never paid. Gives the conditions of those
    /// that it marked: the others are not in this ledger, or were void already.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be written.
    pub async fn void(&self, bookings: &[BookingId]) -> Result<Vec<Condition>, Error> {
        self.with_store(async |store| store.void(bookings.to_vec()).await).await
    }

    pub(crate) fn writer(&self) -> &Writer {
        &self.0.writer
    }

    pub(crate) fn lookups(&self) -> &Lookups {
        &self.0.lookups
    }

    pub(crate) fn downgrade(&self) -> WeakLedger {
        WeakLedger(Arc::downgrade(&self.0))
    }

    /// An idle connection or a new one, which is the caller's from now on.
    pub(crate) async fn connect(&self) -> Result<Store, Error> {
        let idle = self.idle().pop();
        match idle.filter(Store::is_connected) {
            Some(store) => Ok(store),
            None => Store::open(&self.0.location, Opening::Existing).await,
        }
    }

    /// Makes a short call on a shared connection. That is closed unless the call works, so one which
    /// fails or is cancelled leaves nothing behind for the next.
    pub(crate) async fn with_store<T>(
        &self,
        call: impl AsyncFnOnce(&mut Store) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let turn = timeout(CALL_TIMEOUT, self.0.turns.acquire()).await;
        let _turn = turn.map_err(|_| Error::timed_out())?;
        let mut store = self.connect().await?;
        call(&mut store).await.inspect(|_| self.idle().push(store))
    }

    /// SQLite folds its log into the file when the last connection closes.
    pub(crate) fn close_idle_connections(&self) {
        let idle = std::mem::take(&mut *self.idle());
        drop(idle);
    }

    async fn open_as(location: &OsStr, opening: Opening) -> Result<Self, Error> {
        let location = Location::parse(location)?;
        let store = Store::open(&location, opening).await?;
        let turns = Semaphore::new(MAX_SHARED_CONNECTIONS);
        let (idle, writer) = (Mutex::new(vec![store]), Writer::new());
        Ok(Self(Arc::new(Inner { location, idle, turns, writer, lookups: Lookups::default() })))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Store>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ledger").field(&self.0.location).finish()
    }
}
