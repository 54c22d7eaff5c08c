//! The handle of a ledger, and the connections that its short calls share.

use std::{
    ffi::OsStr,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use ilp_stream_tokio::Condition;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use crate::{
    BookingId, Error, Invoice, Location, Terms,
    books::now,
    journal::writer::Writer,
    store::{CALL_TIMEOUT, Opening, Origin, Store},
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
    origin: Origin,
    idle: Mutex<Vec<Store>>,
    turns: Semaphore,
    writer: Writer,
}

/// Lets a task use a ledger without keeping it open.
pub(crate) struct WeakLedger(Weak<Inner>);

impl WeakLedger {
    pub(crate) fn upgrade(&self) -> Option<Ledger> {
        self.0.upgrade().map(Ledger)
    }
}

/// A shared connection. It is closed unless it is released, so that a call which failed or was
/// cancelled leaves nothing behind for the next one.
pub(crate) struct Lease<'a> {
    pub(crate) store: Store,
    ledger: &'a Ledger,
    _turn: SemaphorePermit<'a>,
}

impl Lease<'_> {
    pub(crate) fn release(self) {
        self.ledger.idle().push(self.store);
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

    /// Limits what `tag` receives, and gives the invoice as it stands. A second call with the same
    /// terms changes nothing.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the tag has an invoice on other terms, is empty or
    /// is longer than 256 bytes, or if the amount is zero.
    pub async fn create_invoice(&self, tag: &str, terms: &Terms) -> Result<Invoice, Error> {
        let wanted = Invoice::new(tag, terms, now())?;
        let mut lease = self.lease().await?;
        let mut invoice = lease.store.create_invoice(wanted).await?;
        lease.release();
        invoice.review(now());
        invoice.check_terms(terms).map(|()| invoice)
    }

    /// The invoice of `tag` as it stands, if it has one.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn invoice(&self, tag: &str) -> Result<Option<Invoice>, Error> {
        Ok(self.tag_state(tag).await?.invoice)
    }

    /// Marks bookings void, once you know that they were never paid. Gives the conditions of those
    /// that it marked: the others are not in this ledger, or were void already.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be written.
    pub async fn void(&self, bookings: &[BookingId]) -> Result<Vec<Condition>, Error> {
        let mut lease = self.lease().await?;
        let marked = lease.store.void(bookings.to_vec()).await?;
        lease.release();
        Ok(marked)
    }

    pub(crate) fn writer(&self) -> &Writer {
        &self.0.writer
    }

    pub(crate) fn downgrade(&self) -> WeakLedger {
        WeakLedger(Arc::downgrade(&self.0))
    }

    /// An idle connection or a new one, which is the caller's from now on.
    pub(crate) async fn connect(&self) -> Result<Store, Error> {
        let idle = self.idle().pop();
        match idle.filter(Store::is_connected) {
            Some(store) => Ok(store),
            None => self.0.origin.connect().await,
        }
    }

    pub(crate) async fn lease(&self) -> Result<Lease<'_>, Error> {
        let turn = timeout(CALL_TIMEOUT, self.0.turns.acquire()).await;
        let turn = turn.ok().and_then(Result::ok).ok_or_else(Error::timed_out)?;
        Ok(Lease { store: self.connect().await?, ledger: self, _turn: turn })
    }

    /// SQLite folds its log into the file when the last connection closes.
    pub(crate) fn close_idle_connections(&self) {
        let idle = std::mem::take(&mut *self.idle());
        drop(idle);
    }

    async fn open_as(location: &OsStr, opening: Opening) -> Result<Self, Error> {
        let location = Location::parse(location)?;
        let store = Store::open(&location, opening).await?;
        let (origin, turns) = (store.origin(), Semaphore::new(MAX_SHARED_CONNECTIONS));
        let (idle, writer) = (Mutex::new(vec![store]), Writer::new());
        Ok(Self(Arc::new(Inner { location, origin, idle, turns, writer })))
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
