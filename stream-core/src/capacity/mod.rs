//! What the connections of one server share: a number of places, a memory budget, and the
//! counts of what was refused for lack of either.
//!
//! The caller owns the connections and may drive each on its own thread, so the shared state is a
//! few atomic counters. On one thread they change in call order, and runs stay deterministic.

mod limit;
mod pool;

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

pub use limit::Limit;
pub(crate) use pool::Need;
use pool::Pool;

/// What memory is for. Each purpose has its own part of the budget, so that a peer that exhausts
/// one cannot take the others from everybody else.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// Stream data in either direction, and the data that open tickets hold.
    Buffers,
    /// The conditions that were fulfilled.
    ReplayMemory,
    /// The state of each stream but a connection's first.
    Streams,
}

const PURPOSES: [Purpose; 3] = [Purpose::Buffers, Purpose::ReplayMemory, Purpose::Streams];

pub(crate) struct Capacity {
    /// In the order of [`Purpose`].
    pools: [Pool; 3],
    /// The connections that have not finished, whether or not Prepares are still routed to them.
    connections: AtomicUsize,
    is_closing: AtomicBool,
    /// In the order of [`Limit::ALL`].
    refusals: [AtomicUsize; Limit::ALL.len()],
}

impl Capacity {
    pub(crate) fn new(max_memory: usize) -> Arc<Self> {
        Arc::new(Self {
            pools: [2, 4, 4].map(|part| Pool::new(max_memory / part)),
            connections: AtomicUsize::new(0),
            is_closing: AtomicBool::new(false),
            refusals: Default::default(),
        })
    }

    /// Counts one more connection. The server keeps the [`Activity`] to see what it is doing.
    pub(crate) fn admit(self: &Arc<Self>) -> (Lease, Arc<Activity>) {
        self.connections.fetch_add(1, Relaxed);
        let activity = Arc::<Activity>::default();
        let tenant = Tenant {
            capacity: self.clone(),
            activity: activity.clone(),
            held: [0; 3],
            is_counted: true,
        };
        (Lease(Some(tenant)), activity)
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub(crate) fn memory_used(&self) -> usize {
        self.pools.iter().map(Pool::used).sum()
    }

    pub(crate) fn close(&self) {
        self.is_closing.store(true, Relaxed);
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.is_closing.load(Relaxed)
    }

    pub(crate) fn count_refusal(&self, limit: Limit) {
        self.refusals[limit as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn refusals(&self, limit: Limit) -> u64 {
        self.refusals[limit as usize].load(Relaxed) as u64
    }
}

/// What a server must know of a connection that it does not own.
#[derive(Default)]
pub(crate) struct Activity {
    has_moved_money: AtomicBool,
    has_open_tickets: AtomicBool,
}

impl Activity {
    pub(crate) fn has_moved_money(&self) -> bool {
        self.has_moved_money.load(Relaxed)
    }

    pub(crate) fn has_open_tickets(&self) -> bool {
        self.has_open_tickets.load(Relaxed)
    }
}

/// One connection's part of its server's capacity, which goes back when this is dropped.
/// A client has no server, and its default lease allows everything.
#[derive(Default)]
pub(crate) struct Lease(Option<Tenant>);

struct Tenant {
    capacity: Arc<Capacity>,
    activity: Arc<Activity>,
    /// In bytes, in the order of [`Purpose`].
    held: [usize; 3],
    is_counted: bool,
}

impl Lease {
    /// The bytes that the connection may still take for `purpose`.
    pub(crate) fn room(&self, purpose: Purpose, need: Need) -> usize {
        self.0.as_ref().map_or(usize::MAX, |tenant| {
            tenant.capacity.pools[purpose as usize].room(tenant.held[purpose as usize], need)
        })
    }

    pub(crate) fn held(&self) -> usize {
        self.0.as_ref().map_or(0, |tenant| tenant.held.iter().sum())
    }

    /// Records that something which took `before` bytes now takes `after`. This never fails: the
    /// caller has asked for [`room`](Self::room) first.
    pub(crate) fn resize(&mut self, purpose: Purpose, before: usize, after: usize) {
        if let Some(tenant) = self.0.as_mut().filter(|_| before != after) {
            let held = &mut tenant.held[purpose as usize];
            let now_held = *held - before + after;
            tenant.capacity.pools[purpose as usize].resize(*held, now_held);
            *held = now_held;
        }
    }

    /// From now on the connection is never closed to make way for another.
    pub(crate) fn on_money(&self) {
        if let Some(tenant) = &self.0 {
            tenant.activity.has_moved_money.store(true, Relaxed);
        }
    }

    pub(crate) fn set_open_tickets(&self, count: usize) {
        if let Some(tenant) = &self.0 {
            tenant.activity.has_open_tickets.store(count > 0, Relaxed);
        }
    }

    pub(crate) fn is_server_closing(&self) -> bool {
        self.0.as_ref().is_some_and(|tenant| tenant.capacity.is_closing())
    }

    pub(crate) fn count_refusal(&self, limit: Limit) {
        if let Some(tenant) = &self.0 {
            tenant.capacity.count_refusal(limit);
        }
    }

    /// Gives up the connection's place. Bytes that are still unread go on counting.
    pub(crate) fn on_finished(&mut self) {
        if let Some(tenant) = self.0.as_mut().filter(|tenant| tenant.is_counted) {
            tenant.is_counted = false;
            tenant.capacity.connections.fetch_sub(1, Relaxed);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.on_finished();
        if let Some(held) = self.0.as_ref().map(|tenant| tenant.held) {
            for (purpose, held) in PURPOSES.into_iter().zip(held) {
                self.resize(purpose, held, 0);
            }
        }
    }
}
