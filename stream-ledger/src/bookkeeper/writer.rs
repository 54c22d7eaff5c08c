//! The one task that writes. Whatever arrives during a commit goes into the next one, so a
//! lone packet never waits and a busy receiver syncs once for many.
//!
//! ```text
//! healthy ──a write fails──> unreachable ──a commit works──> reachable
//!    ^─────────────────────── a booking works ───────────────────┘
//! ```
//!
//! A ledger that gets no packets is tested with a rehearsal: a booking that is rolled back, in a
//! transaction that commits another write. Real packets are tried as soon as that commit works,
//! since an operator's own constraints may refuse nothing but the rehearsal.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use ilp_stream_tokio::sans_io::rand_core::Rng;
use tokio::{
    sync::mpsc,
    time::{sleep, sleep_until},
};

use super::queue::{NotBooked, Request, Shared, Waiter};
use crate::{
    BookingId, Error, ErrorKind,
    books::{Admission, Batch, Decision, Entry},
    records::BatchId,
    store::{Rehearsal, Store},
};

/// How often an idle ledger is tested, so that the health check is fresh.
const TEST_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// How often invoices whose time is up are announced in the feed.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two log lines about faults, however often they come and go.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const MAX_VOIDS_PER_COMMIT: usize = 1024;

pub(super) struct Writer {
    store: Store,
    shared: Arc<Shared>,
    inbox: mpsc::Receiver<Request>,
    max_batch: usize,
    admission: Admission,
    next_test: Instant,
    next_expiry: Instant,
    /// The packets of the batch that failed, until a booking works again.
    failed_batch: usize,
    last_logged: Option<Instant>,
    /// Whether the log's last word is a fault.
    is_fault_logged: bool,
}

impl Writer {
    pub(super) fn new(
        store: Store,
        shared: Arc<Shared>,
        inbox: mpsc::Receiver<Request>,
        max_batch: usize,
        admission: Admission,
    ) -> Self {
        let now = Instant::now();
        Self {
            store,
            shared,
            inbox,
            max_batch,
            admission,
            next_test: now + TEST_INTERVAL,
            next_expiry: now + EXPIRY_INTERVAL,
            failed_batch: 0,
            last_logged: None,
            is_fault_logged: false,
        }
    }

    pub(super) async fn run(mut self) {
        while !(self.inbox.is_closed() && self.shared.voids().is_empty()) {
            if let Err(error) = self.step().await {
                self.endure(&error).await;
            }
        }
    }

    /// Voids go first, so that as few receipts as possible include void money, and so that a
    /// commit in doubt has ended before the next begins.
    async fn step(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        if !self.shared.voids().is_empty() {
            return self.store_voids().await;
        }
        if self.next_test <= now && self.inbox.is_empty() {
            return self.rehearse().await;
        }
        if self.next_expiry <= now {
            let expired = self.store.expire_invoices().await;
            self.next_expiry = Instant::now() + EXPIRY_INTERVAL;
            return expired;
        }
        let mut requests = Vec::new();
        tokio::select! {
            _ = self.inbox.recv_many(&mut requests, self.max_batch) => {}
            () = self.shared.void_added.notified() => {}
            () = sleep_until(self.next_test.min(self.next_expiry).into()) => {}
        }
        self.book(requests).await
    }

    async fn store_voids(&mut self) -> Result<(), Error> {
        let voids: Vec<_> =
            self.shared.voids().iter().take(MAX_VOIDS_PER_COMMIT).map(|(id, _)| *id).collect();
        let stored = voids.len();
        let marked = self.store.void(voids).await?.len();
        self.shared.voids().drain(..stored);
        if marked > 0 {
            tracing::warn!("marked {marked} bookings void, since their Fulfills never left");
        }
        Ok(())
    }

    async fn rehearse(&mut self) -> Result<(), Error> {
        let rehearsal = self.store.rehearse(self.failed_batch).await?;
        self.shared.is_reachable.store(true, Relaxed);
        match rehearsal {
            Rehearsal::Passed => self.on_booking_worked(),
            Rehearsal::Refused(error) => self.on_fault(&error),
        }
        Ok(())
    }

    async fn book(&mut self, requests: Vec<Request>) -> Result<(), Error> {
        let (entries, waiters) = screen(requests);
        if entries.is_empty() {
            return Ok(());
        }
        let id = BatchId((ilp_stream_tokio::rng().next_u64() >> 1).cast_signed());
        let ids = entries.iter().map(|it| BookingId { condition: it.condition, batch: Some(id) });
        *self.shared.committing() = ids.collect();
        let booked = self.store.book(Batch { id, entries, admission: self.admission }).await;
        let ids = std::mem::take(&mut *self.shared.committing());
        let decisions = match booked {
            Ok(decisions) => decisions,
            Err(error) => {
                self.failed_batch = ids.len();
                // First, so that whoever sees the Reject also sees the fault.
                self.on_fault(&error);
                for (waiter, id) in waiters.into_iter().zip(ids) {
                    match error.kind() {
                        ErrorKind::InDoubt => {
                            waiter.refuse_and_void(NotBooked::Unavailable, id, &self.shared)
                        }
                        _ => waiter.refuse(NotBooked::Unavailable),
                    }
                }
                return Err(error);
            }
        };
        self.shared.commits.fetch_add(1, Relaxed);
        if decisions.iter().any(|decision| matches!(decision, Decision::Booked(..))) {
            self.on_booking_worked();
        }
        let now = Instant::now();
        for ((waiter, id), decision) in waiters.into_iter().zip(ids).zip(decisions) {
            match decision {
                // Its sender may be trying again already, and must not find the invoice paid by it.
                Decision::Booked(..) if waiter.deadline <= now => {
                    waiter.refuse_and_void(NotBooked::TooLate, id, &self.shared);
                }
                Decision::Booked(totals, room) => {
                    waiter.confirm(id, totals, room, self.shared.clone());
                }
                Decision::Replay => waiter.refuse(NotBooked::Replay),
                Decision::Declined(room) => waiter.refuse(NotBooked::Declined(room)),
            }
        }
        Ok(())
    }

    async fn endure(&mut self, error: &Error) {
        self.shared.is_reachable.store(false, Relaxed);
        self.on_fault(error);
        while let Ok(request) = self.inbox.try_recv() {
            request.waiter.refuse(NotBooked::Unavailable);
        }
        sleep(RETRY_INTERVAL).await;
    }

    fn on_fault(&mut self, error: &Error) {
        self.shared.is_healthy.store(false, Relaxed);
        self.next_test = Instant::now() + RETRY_INTERVAL;
        if self.last_logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            (self.last_logged, self.is_fault_logged) = (Some(Instant::now()), true);
            tracing::error!("the ledger cannot be written, so packets get T99 for now: {error}");
        }
    }

    fn on_booking_worked(&mut self) {
        self.shared.is_reachable.store(true, Relaxed);
        self.shared.is_healthy.store(true, Relaxed);
        (self.next_test, self.failed_batch) = (Instant::now() + TEST_INTERVAL, 0);
        if std::mem::take(&mut self.is_fault_logged) {
            tracing::warn!("the ledger can be written again");
        }
    }
}

/// Turns away what has lapsed, and what repeats a condition within the batch.
fn screen(requests: Vec<Request>) -> (Vec<Entry>, Vec<Waiter>) {
    let (now, len) = (Instant::now(), requests.len());
    let mut conditions = HashSet::with_capacity(len);
    let (mut entries, mut waiters) = (Vec::with_capacity(len), Vec::with_capacity(len));
    for request in requests {
        if request.waiter.deadline <= now {
            request.waiter.refuse(NotBooked::Lapsed);
        } else if !conditions.insert(request.entry.condition) {
            request.waiter.refuse(NotBooked::Replay);
        } else {
            entries.push(request.entry);
            waiters.push(request.waiter);
        }
    }
    (entries, waiters)
}
