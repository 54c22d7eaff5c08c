//! A number of bytes that many connections draw on.
//!
//! Half of a pool is for speed, and is divided evenly among the connections that use much of it.
//! The other half is a reserve for the least that lets a connection make progress. Peers that
//! hoard can therefore slow the others down, but not stop them.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A connection that holds more than this counts when the shares are worked out. Counting the
/// many that hold next to nothing would leave most of the pool unused.
const HEAVY_USE: usize = 16 * 1024;
/// The end of the reserve is never promised, since threads can be granted the same room at once
/// and a buffer grows by a little more than it was asked to.
const HEADROOM_DIVISOR: usize = 16;

/// How badly memory is needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// Nothing can move without it.
    Essential,
    /// It only makes things faster, or safer beyond the minimum.
    Optional,
}

pub(super) struct Pool {
    limit: usize,
    used: AtomicUsize,
    heavy_users: AtomicUsize,
}

impl Pool {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0), heavy_users: AtomicUsize::new(0) }
    }

    pub(super) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// What a connection that has `held` bytes may add to them.
    pub(super) fn room(&self, held: usize, need: Need) -> usize {
        if need == Need::Essential {
            return (self.limit - self.limit / HEADROOM_DIVISOR).saturating_sub(self.used());
        }
        let shared = self.limit / 2;
        let users = self.heavy_users.load(Relaxed) + usize::from(held <= HEAVY_USE);
        let fair_share = shared / users.max(1);
        fair_share.saturating_sub(held).min(shared.saturating_sub(self.used()))
    }

    /// A connection's holding has changed from `before` to `after`.
    pub(super) fn resize(&self, before: usize, after: usize) {
        // Both additions wrap, and so subtract where the holding has shrunk.
        self.used.fetch_add(after.wrapping_sub(before), Relaxed);
        let [was_heavy, is_heavy] = [before, after].map(|held| usize::from(held > HEAVY_USE));
        self.heavy_users.fetch_add(is_heavy.wrapping_sub(was_heavy), Relaxed);
    }
}
