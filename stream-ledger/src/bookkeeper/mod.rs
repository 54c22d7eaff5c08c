//! The books: every packet is durably committed here before it is fulfilled.

pub(crate) mod command;
mod entry;
mod postgres;
mod receipts;
mod report;
mod sqlite;
mod store;
mod text;
mod writer;

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use entry::Void;
pub(crate) use entry::{Entry, ReceiptTotals};
pub(crate) use receipts::{Counter, CounterKey};
use store::{IfMissing, Store};
pub(crate) use store::{Location, StoreError};
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    task::JoinHandle,
};
use writer::{Request, Waiter, Writer};

/// The most packets that wait for a commit, for their Fulfill to leave, or for their void.
pub(crate) const MAX_OPEN_BOOKINGS: u32 = 16_384;

/// Why a packet must not be fulfilled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NotBooked {
    /// Its condition is in the books already.
    Replay,
    /// Its deadline passed while it waited.
    Lapsed,
    /// Too many packets are waiting.
    Busy,
    /// The ledger cannot be written just now.
    Unavailable,
}

/// A handle for booking. Clones share one writer.
#[derive(Clone)]
pub(crate) struct Ledger(Arc<Shared>);

/// Keeps a [`Ledger`]'s writer running.
pub(crate) struct LedgerTask {
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

struct Shared {
    requests: mpsc::Sender<Request>,
    /// One for each open booking. A void keeps its permit, which bounds `voids`.
    permits: Arc<Semaphore>,
    /// Voids that the writer has yet to store, oldest first.
    voids: Mutex<VecDeque<(Void, OwnedSemaphorePermit)>>,
    void_added: Notify,
    /// The batch that is being committed, so that a close which gives up can name it.
    committing: Mutex<Vec<Void>>,
    is_healthy: AtomicBool,
    commits: AtomicU64,
}

impl Shared {
    fn committing(&self) -> MutexGuard<'_, Vec<Void>> {
        self.committing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn voids(&self) -> MutexGuard<'_, VecDeque<(Void, OwnedSemaphorePermit)>> {
        self.voids.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ledger {
    /// Opens the ledger at `location`, or makes a new one there.
    pub(crate) async fn open(
        location: &Location,
        max_batch: usize,
    ) -> Result<(Self, LedgerTask), StoreError> {
        let store = Store::open(location, IfMissing::Create).await?;
        let (requests, inbox) = mpsc::channel(MAX_OPEN_BOOKINGS as usize);
        let shared = Arc::new(Shared {
            requests,
            permits: Arc::new(Semaphore::new(MAX_OPEN_BOOKINGS as usize)),
            voids: Mutex::default(),
            void_added: Notify::new(),
            committing: Mutex::default(),
            is_healthy: AtomicBool::new(true),
            commits: AtomicU64::new(0),
        });
        let task = tokio::spawn(Writer::new(store, shared.clone(), inbox, max_batch).run());
        Ok((Self(shared.clone()), LedgerTask { shared, task }))
    }

    /// Commits `entry` durably, unless `deadline` passes before its turn.
    /// Not cancel safe: the entry may be booked all the same.
    pub(crate) async fn book(&self, entry: Entry, deadline: Instant) -> Result<Booking, NotBooked> {
        if !self.is_healthy() {
            return Err(NotBooked::Unavailable);
        }
        let permit = self.0.permits.clone().try_acquire_owned().map_err(|_| NotBooked::Busy)?;
        let (reply, outcome) = oneshot::channel();
        let request = Request { entry, deadline, waiter: Waiter { reply, permit } };
        self.0.requests.try_send(request).map_err(|_| NotBooked::Unavailable)?;
        outcome.await.unwrap_or(Err(NotBooked::Unavailable))
    }

    /// Whether the last write worked.
    pub(crate) fn is_healthy(&self) -> bool {
        self.0.is_healthy.load(Relaxed)
    }

    /// The batches that it has committed.
    pub(crate) fn commits(&self) -> u64 {
        self.0.commits.load(Relaxed)
    }

    pub(crate) fn open_bookings(&self) -> usize {
        MAX_OPEN_BOOKINGS as usize - self.0.permits.available_permits()
    }

    pub(crate) fn pending_voids(&self) -> usize {
        self.0.voids().len()
    }
}

/// The rejected packets that may stand in the books, because their voids were never stored.
#[derive(Debug)]
pub(crate) struct Unsettled(Vec<Void>);

impl Unsettled {
    /// Each in the form that `ilp-stream ledger --void` takes.
    pub(crate) fn names(&self) -> Vec<String> {
        self.0.iter().map(Void::to_string).collect()
    }
}

impl LedgerTask {
    /// Keeps writing until every booking is settled and every void stored, or until `give_up`.
    pub(crate) async fn close(self, give_up: impl Future<Output = ()>) -> Result<(), Unsettled> {
        let Self { shared, task } = self;
        let settled = tokio::select! {
            biased;
            _ = shared.permits.acquire_many(MAX_OPEN_BOOKINGS) => true,
            () = give_up => false,
        };
        task.abort();
        // The writer closes its store as it is dropped.
        task.await.ok();
        if settled {
            return Ok(());
        }
        let mut voids = std::mem::take(&mut *shared.committing());
        voids.extend(shared.voids().iter().map(|(void, _)| void));
        Err(Unsettled(voids))
    }
}

/// A committed packet. It stands unless [`void`](Self::void) is called before it is dropped.
pub(crate) struct Booking {
    pub(crate) totals: ReceiptTotals,
    void: Void,
    permit: OwnedSemaphorePermit,
    shared: Arc<Shared>,
}

impl Booking {
    /// Records that the Fulfill never left. The writer tries until that is stored.
    pub(crate) fn void(self) {
        self.shared.voids().push_back((self.void, self.permit));
        self.shared.void_added.notify_one();
    }
}
