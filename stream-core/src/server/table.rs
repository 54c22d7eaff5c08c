//! The connections that Prepares are routed to, and which of them may make way.

use alloc::{collections::BTreeMap, sync::Arc};
use core::time::Duration;

use crate::{Instant, capacity::Activity};

/// How long a connection must have been silent before it makes way. A shorter time would cut off
/// payers between their probes and their money; a longer one would let a burst of empty
/// connections keep payers out for as long.
const MIN_IDLE: Duration = Duration::from_secs(2);

/// Names a connection within its [`Server`](crate::Server). It is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId {
    serial: u64,
    pub(super) token: TokenKey,
}

/// The base64 of a token's random nonce. However the rest of the token is spelt, one set of
/// credentials has one connection and one set of limits.
pub(super) type TokenKey = (u64, u64);

struct Entry {
    serial: u64,
    heard_at: Instant,
    /// Its key in `unpaid`, which lags behind `heard_at` so that a packet costs no reordering.
    listed_at: Instant,
    activity: Arc<Activity>,
}

#[derive(Default)]
pub(super) struct Table {
    entries: BTreeMap<TokenKey, Entry>,
    /// The connections that are not known to have moved money, longest silent first.
    unpaid: BTreeMap<(Instant, u64), TokenKey>,
    next_serial: u64,
}

impl Table {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Finds the connection for a Prepare that has arrived `now`.
    pub(super) fn hear(
        &mut self,
        now: Instant,
        token: TokenKey,
    ) -> Option<(ConnectionId, &Activity)> {
        let entry = self.entries.get_mut(&token)?;
        entry.heard_at = now;
        Some((ConnectionId { serial: entry.serial, token }, &entry.activity))
    }

    pub(super) fn insert(
        &mut self,
        now: Instant,
        token: TokenKey,
        activity: Arc<Activity>,
    ) -> ConnectionId {
        let serial = self.next_serial;
        self.next_serial += 1;
        self.entries.insert(token, Entry { serial, heard_at: now, listed_at: now, activity });
        self.unpaid.insert((now, serial), token);
        ConnectionId { serial, token }
    }

    /// Does nothing if the credentials have a newer connection.
    pub(super) fn remove(&mut self, id: ConnectionId) -> Option<Arc<Activity>> {
        let entry = self.entries.get(&id.token).filter(|entry| entry.serial == id.serial)?;
        self.unpaid.remove(&(entry.listed_at, id.serial));
        self.entries.remove(&id.token).map(|entry| entry.activity)
    }

    /// Removes the connection that has been idle for longest without ever moving money.
    pub(super) fn evict(&mut self, now: Instant) -> Option<ConnectionId> {
        loop {
            let oldest = self.unpaid.first_entry().filter(|it| it.key().0 + MIN_IDLE <= now)?;
            let token = oldest.remove();
            let entry = self.entries.get_mut(&token)?;
            if entry.activity.has_moved_money() {
                continue;
            }
            if entry.heard_at > entry.listed_at {
                entry.listed_at = entry.heard_at;
                self.unpaid.insert((entry.listed_at, entry.serial), token);
                continue;
            }
            let id = ConnectionId { serial: entry.serial, token };
            self.entries.remove(&token);
            return Some(id);
        }
    }
}

#[cfg(test)]
mod tests;
