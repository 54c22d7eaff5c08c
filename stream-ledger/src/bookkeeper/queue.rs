//! What passes between the calls of a hook and the writer.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicU64},
    },
    time::Instant,
};

use ilp_stream_tokio::Room;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};

use crate::{
    BookingId, Error, ErrorKind,
    books::{Entry, ReceiptTotals},
    records::BatchId,
};

/// The most packets that wait for a commit, for their Fulfill to leave, or for their void.
pub(super) const MAX_OPEN_BOOKINGS: u32 = 16_384;

pub(super) struct Shared {
    /// One for each open booking. A void keeps its permit, which bounds `voids`.
    pub(super) permits: Arc<Semaphore>,
    /// Voids that the writer has yet to store, oldest first.
    voids: Mutex<VecDeque<(BookingId, OwnedSemaphorePermit)>>,
    pub(super) void_added: Notify,
    /// The batch that is being committed, so that a close which gives up can name it.
    committing: Mutex<Vec<BookingId>>,
    /// Whether the last commit of any kind worked, so that a packet is worth trying.
    pub(super) is_reachable: AtomicBool,
    /// Whether the last booking worked, be it real or rehearsed.
    pub(super) is_healthy: AtomicBool,
    pub(super) commits: AtomicU64,
    /// Once it is set, nothing more is booked: a write to other pages would work, and prove nothing.
    pub(super) corruption: OnceLock<Error>,
}

impl Shared {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            permits: Arc::new(Semaphore::new(MAX_OPEN_BOOKINGS as usize)),
            voids: Mutex::default(),
            void_added: Notify::new(),
            committing: Mutex::default(),
            is_reachable: AtomicBool::new(true),
            is_healthy: AtomicBool::new(true),
            commits: AtomicU64::new(0),
            corruption: OnceLock::new(),
        })
    }

    pub(super) fn note_if_corrupt(&self, error: &Error) {
        if error.kind() == ErrorKind::Corrupt {
            self.corruption.set(error.clone()).ok();
        }
    }

    pub(super) fn committing(&self) -> MutexGuard<'_, Vec<BookingId>> {
        self.committing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn voids(&self) -> MutexGuard<'_, VecDeque<(BookingId, OwnedSemaphorePermit)>> {
        self.voids.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Why a packet must not be fulfilled.
#[derive(Clone, Copy)]
pub(super) enum NotBooked {
    Replay,
    Deferred,
    Declined(Room),
    /// Its deadline passed before its commit began.
    Lapsed,
    /// Its deadline passed during its commit, and its void is on its way.
    TooLate,
    Busy,
    Unavailable,
}

pub(super) struct Request {
    pub(super) entry: Entry,
    pub(super) waiter: Waiter,
}

pub(super) struct Waiter {
    pub(super) deadline: Instant,
    pub(super) reply: oneshot::Sender<Result<Booking, NotBooked>>,
    pub(super) permit: OwnedSemaphorePermit,
}

impl Waiter {
    pub(super) fn refuse(self, why: NotBooked) {
        drop(self.reply.send(Err(why)));
    }

    /// Refuses a packet that is booked, or may be.
    pub(super) fn refuse_and_void(self, why: NotBooked, id: BookingId, shared: &Shared) {
        shared.voids().push_back((id, self.permit));
        drop(self.reply.send(Err(why)));
    }

    pub(super) fn confirm(
        self,
        id: BookingId,
        totals: ReceiptTotals,
        room: Option<Room>,
        shared: Arc<Shared>,
        _batch: Arc<BatchId>,
    ) {
        let permit = Some(self.permit);
        drop(self.reply.send(Ok(Booking {
            totals,
            room,
            is_void: true,
            id,
            permit,
            shared,
            _batch,
        })));
    }
}

/// A committed packet.
pub(super) struct Booking {
    pub(super) totals: ReceiptTotals,
    /// What its invoice has left.
    pub(super) room: Option<Room>,
    /// Whether it is marked void when this is dropped. That holds until the packet is accepted, so
    /// a booking that nobody waits for is taken back.
    pub(super) is_void: bool,
    id: BookingId,
    permit: Option<OwnedSemaphorePermit>,
    shared: Arc<Shared>,
    /// While it is held, no doubt query is told that this packet has arrived.
    _batch: Arc<BatchId>,
}

impl Drop for Booking {
    fn drop(&mut self) {
        if let Some(permit) = self.permit.take().filter(|_| self.is_void) {
            self.shared.voids().push_back((self.id, permit));
            self.shared.void_added.notify_one();
        }
    }
}
