//! The one task that writes. Whatever arrives during a commit goes into the next one, so a
//! lone packet never waits and a busy receiver syncs once for many.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use ilp_stream_tokio::sans_io::rand_core::Rng;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::sleep,
};

use super::{
    Booking, NotBooked, Shared,
    entry::{BatchId, Entry, Void},
    store::{Store, StoreError},
};

/// How often an idle ledger is tested, so that the health check is fresh.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// How often a fault that lasts is logged again.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const MAX_VOIDS_PER_COMMIT: usize = 1024;

pub(super) struct Request {
    pub(super) entry: Entry,
    pub(super) deadline: Instant,
    pub(super) waiter: Waiter,
}

pub(super) struct Waiter {
    pub(super) reply: oneshot::Sender<Result<Booking, NotBooked>>,
    pub(super) permit: OwnedSemaphorePermit,
}

impl Waiter {
    fn refuse(self, why: NotBooked) {
        drop(self.reply.send(Err(why)));
    }
}

pub(super) struct Writer {
    store: Store,
    shared: Arc<Shared>,
    inbox: mpsc::Receiver<Request>,
    max_batch: usize,
    /// When the present fault was last logged.
    fault_logged: Option<Instant>,
}

impl Writer {
    pub(super) fn new(
        store: Store,
        shared: Arc<Shared>,
        inbox: mpsc::Receiver<Request>,
        max_batch: usize,
    ) -> Self {
        Self { store, shared, inbox, max_batch, fault_logged: None }
    }

    /// Voids go first, so that as few receipts as possible include void money. Storing none
    /// tests the ledger.
    pub(super) async fn run(mut self) {
        loop {
            let mut requests = Vec::new();
            if self.fault_logged.is_none() && self.shared.voids().is_empty() {
                tokio::select! {
                    _ = self.inbox.recv_many(&mut requests, self.max_batch) => {}
                    () = self.shared.void_added.notified() => continue,
                    () = sleep(PROBE_INTERVAL) => {}
                }
            }
            let result = if requests.is_empty() {
                self.store_voids().await
            } else {
                self.book(requests).await
            };
            match result {
                Ok(()) => self.recover(),
                Err(error) => self.endure(&error).await,
            }
        }
    }

    async fn store_voids(&mut self) -> Result<(), StoreError> {
        let voids: Vec<_> =
            self.shared.voids().iter().take(MAX_VOIDS_PER_COMMIT).map(|(void, _)| *void).collect();
        let stored = voids.len();
        let marked = self.store.void(voids).await?;
        self.shared.voids().drain(..stored);
        if marked > 0 {
            tracing::warn!("marked {marked} bookings void, since their Fulfills never left");
        }
        Ok(())
    }

    async fn book(&mut self, requests: Vec<Request>) -> Result<(), StoreError> {
        let (entries, waiters) = screen(requests);
        if entries.is_empty() {
            return Ok(());
        }
        let batch = BatchId((ilp_stream_tokio::rng().next_u64() >> 1).cast_signed());
        let voids =
            entries.iter().map(|entry| Void { condition: entry.condition, batch: Some(batch) });
        *self.shared.committing() = voids.collect();
        let booked = self.store.book(batch, entries).await;
        let voids = std::mem::take(&mut *self.shared.committing());
        let outcomes = match booked {
            Ok(outcomes) => outcomes,
            Err(error) => {
                for (Waiter { reply, permit }, void) in waiters.into_iter().zip(voids) {
                    if matches!(error, StoreError::InDoubt(_)) {
                        self.shared.voids().push_back((void, permit));
                    }
                    drop(reply.send(Err(NotBooked::Unavailable)));
                }
                return Err(error);
            }
        };
        self.shared.commits.fetch_add(1, Relaxed);
        for ((waiter, void), outcome) in waiters.into_iter().zip(voids).zip(outcomes) {
            let Some(totals) = outcome else {
                waiter.refuse(NotBooked::Replay);
                continue;
            };
            let booking =
                Booking { totals, void, permit: waiter.permit, shared: self.shared.clone() };
            drop(waiter.reply.send(Ok(booking)));
        }
        Ok(())
    }

    async fn endure(&mut self, error: &StoreError) {
        self.shared.is_healthy.store(false, Relaxed);
        if self.fault_logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            self.fault_logged = Some(Instant::now());
            tracing::error!("the ledger cannot be written, so packets get T99 for now: {error}");
        }
        while let Ok(request) = self.inbox.try_recv() {
            request.waiter.refuse(NotBooked::Unavailable);
        }
        sleep(RETRY_INTERVAL).await;
    }

    fn recover(&mut self) {
        if self.fault_logged.take().is_some() {
            self.shared.is_healthy.store(true, Relaxed);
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
        if request.deadline <= now {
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
