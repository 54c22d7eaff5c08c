//! The connections that wait for `accept`.
//!
//! An application need never accept any, so those that have finished are bounded in number and in
//! bytes. Their bytes still count in the server's budget, so they are bounded in time too.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use ilp_stream_core::{ConnectionId, Instant};

use crate::connection::Shared;

/// The most connections that are kept after they have finished.
const MAX_FINISHED: usize = 1024;
/// Those may hold one part in this many of the server's budget.
const MEMORY_DIVISOR: usize = 16;
/// How long one is kept if it holds any of the budget.
const HOLDING_TIME: Duration = Duration::from_secs(60);

/// Connections that were let go. Dropping one can drop the application's hook, so the caller does
/// that outside its lock.
pub(super) type Dropped = Vec<Arc<Shared>>;

pub(super) struct Unaccepted {
    /// Ids sort by age.
    connections: BTreeMap<ConnectionId, Arc<Shared>>,
    /// Oldest first, as is `holders`. Both may still name connections that have been accepted.
    finished: VecDeque<ConnectionId>,
    holders: VecDeque<Holder>,
    /// The sum over `holders`.
    held: usize,
    max_held: usize,
}

/// A finished connection with unread bytes or further streams.
struct Holder {
    id: ConnectionId,
    memory: usize,
    expires_at: Instant,
}

impl Unaccepted {
    pub(super) fn new(max_memory: usize) -> Self {
        Self {
            connections: BTreeMap::new(),
            finished: VecDeque::new(),
            holders: VecDeque::new(),
            held: 0,
            max_held: max_memory / MEMORY_DIVISOR,
        }
    }

    pub(super) fn insert(&mut self, id: ConnectionId, connection: Arc<Shared>) {
        self.connections.insert(id, connection);
    }

    pub(super) fn take_oldest(&mut self) -> Option<Arc<Shared>> {
        self.connections.pop_first().map(|(_, connection)| connection)
    }

    pub(super) fn take_all(&mut self) -> Dropped {
        std::mem::take(&mut self.connections).into_values().collect()
    }

    pub(super) fn on_finished(&mut self, now: Instant, id: ConnectionId, memory: usize) {
        if !self.connections.contains_key(&id) {
            return;
        }
        self.finished.push_back(id);
        if memory > 0 {
            self.holders.push_back(Holder { id, memory, expires_at: now + HOLDING_TIME });
            self.held += memory;
        }
    }

    /// Takes out the finished connections that are past a limit.
    pub(super) fn prune(&mut self, now: Instant) -> Dropped {
        let mut dropped = Dropped::new();
        while self.finished.len() > MAX_FINISHED
            && let Some(oldest) = self.finished.pop_front()
        {
            dropped.extend(self.connections.remove(&oldest));
        }
        while let Some(oldest) = self.holders.front()
            && (oldest.expires_at <= now
                || self.held > self.max_held
                || !self.connections.contains_key(&oldest.id))
        {
            self.held -= oldest.memory;
            dropped.extend(self.connections.remove(&oldest.id));
            self.holders.pop_front();
        }
        dropped
    }
}
