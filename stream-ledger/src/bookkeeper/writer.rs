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
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use ilp_stream_tokio::sans_io::rand_core::Rng;
use tokio::{
    sync::mpsc,
    time::{sleep, sleep_until},
};

use super::{
    queries::Queries,
    queue::{NotBooked, Request, Shared, Waiter},
};
use crate::{
    BookingId, Error, ErrorKind,
    books::{Admission, Batch, Decision, Entry},
    records::BatchId,
    store::Store,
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
    queries: Queries,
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
        queries: Queries,
        max_batch: usize,
        admission: Admission,
    ) -> Self {
        let now = Instant::now();
        Self {
            store,
            shared,
            inbox,
            queries,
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
        if let Some(error) = self.shared.corruption.get() {
            return Err(error.clone());
        }
        if self.next_test <= now && self.inbox.is_empty() {
            return self.rehearse().await;
        }
        if self.next_expiry <= now {
            let has_more = self.store.expire_invoices().await;
            // Packets still get a turn between two pages.
            let pause = if matches!(has_more, Ok(true)) { Duration::ZERO } else { EXPIRY_INTERVAL };
            self.next_expiry = Instant::now() + pause;
            has_more?;
        }
        let (mut requests, mut queries) = (Vec::new(), Vec::new());
        tokio::select! {
            _ = self.inbox.recv_many(&mut requests, self.max_batch) => {}
            () = self.queries.next(&mut queries) => {}
            () = self.shared.void_added.notified() => {}
            () = sleep_until(self.next_test.min(self.next_expiry).into()) => {}
        }
        self.queries.answer(queries, &mut self.store, &self.shared).await?;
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
            Ok(()) => self.on_booking_worked(),
            Err(error) => self.on_fault(&error),
        }
        Ok(())
    }

    async fn book(&mut self, requests: Vec<Request>) -> Result<(), Error> {
        let Screened { entries, waiters, copies } = screen(requests);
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
                copies.into_iter().for_each(|(_, copy)| copy.refuse(NotBooked::Unavailable));
                return Err(error);
            }
        };
        self.shared.commits.fetch_add(1, Relaxed);
        if decisions.iter().any(|decision| matches!(decision, Decision::Booked(..))) {
            self.on_booking_worked();
        }
        // A batch with a late packet is left unconfirmed, until its void sees to that.
        let now = Instant::now();
        if waiters.iter().all(|waiter| now < waiter.deadline)
            && decisions.iter().any(|decision| matches!(decision, Decision::Booked(_, Some(_))))
            && let Err(error) = self.store.confirm(id).await
        {
            tracing::debug!(%error, "a batch stays unconfirmed until that runs out");
        }
        self.hand_out(id, waiters.into_iter().zip(ids).zip(decisions), copies);
        Ok(())
    }

    /// Tells each packet its fate. A copy is a replay only of a packet that stands.
    fn hand_out(
        &mut self,
        batch: BatchId,
        decided: impl ExactSizeIterator<Item = ((Waiter, BookingId), Decision)>,
        copies: Vec<(usize, Waiter)>,
    ) {
        let (now, batch) = (Instant::now(), self.queries.watch(batch));
        let mut for_copies = Vec::with_capacity(decided.len());
        for ((waiter, id), decision) in decided {
            let why = match decision {
                // Its sender may be trying again already, and must not find the invoice paid by it.
                Decision::Booked(..) if waiter.deadline <= now => {
                    waiter.refuse_and_void(NotBooked::TooLate, id, &self.shared);
                    for_copies.push(NotBooked::Deferred);
                    continue;
                }
                Decision::Booked(totals, room) => {
                    waiter.confirm(id, totals, room, self.shared.clone(), batch.clone());
                    for_copies.push(NotBooked::Replay);
                    continue;
                }
                Decision::Replay => NotBooked::Replay,
                Decision::Deferred => NotBooked::Deferred,
                Decision::Declined(room) => NotBooked::Declined(room),
            };
            waiter.refuse(why);
            for_copies.push(why);
        }
        copies.into_iter().for_each(|(original, copy)| copy.refuse(for_copies[original]));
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
        self.shared.note_if_corrupt(error);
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

struct Screened {
    entries: Vec<Entry>,
    waiters: Vec<Waiter>,
    /// Those that repeat a condition within the batch, each with the place of its original.
    copies: Vec<(usize, Waiter)>,
}

/// Turns away what has lapsed, and sets copies aside.
fn screen(requests: Vec<Request>) -> Screened {
    let (now, len) = (Instant::now(), requests.len());
    let (mut places, mut copies) = (HashMap::with_capacity(len), Vec::new());
    let (mut entries, mut waiters) = (Vec::with_capacity(len), Vec::with_capacity(len));
    for Request { entry, waiter } in requests {
        if waiter.deadline <= now {
            waiter.refuse(NotBooked::Lapsed);
            continue;
        }
        let place = *places.entry(entry.condition).or_insert(entries.len());
        if place < entries.len() {
            copies.push((place, waiter));
        } else {
            entries.push(entry);
            waiters.push(waiter);
        }
    }
    Screened { entries, waiters, copies }
}
