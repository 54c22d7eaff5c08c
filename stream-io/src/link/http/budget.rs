//! The memory that a listener's packets may take, from a request's head until its reply is written.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

const MAX_BYTES: usize = 16 << 20;
/// Requests stop short of the whole, which leaves room for the replies that they are owed.
const MAX_FOR_REQUESTS: usize = MAX_BYTES / 4 * 3;
/// Large ones stop sooner, so that money still flows when slow uploads have taken their share.
const MAX_FOR_LARGE_REQUESTS: usize = MAX_BYTES / 2;
const LARGE_LEN: usize = 2048;
/// What a packet takes beyond its encoding: its responder, its place in a queue, or its task.
const ENTRY_COST: usize = 512;

#[derive(Clone, Default)]
pub(super) struct Budget(Arc<AtomicUsize>);

/// A part of a [`Budget`], which is given back on drop.
pub(super) struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    /// Room for a request whose body has at most `len` bytes.
    pub(super) fn charge(&self, len: usize) -> Option<Charge> {
        let limit = if len > LARGE_LEN { MAX_FOR_LARGE_REQUESTS } else { MAX_FOR_REQUESTS };
        Charge { budget: self.clone(), bytes: 0 }.resize_within(len, limit)
    }
}

impl Charge {
    /// Makes it the room for a packet of `len` bytes. Only growing can fail.
    pub(super) fn resize(self, len: usize) -> Option<Self> {
        self.resize_within(len, MAX_BYTES)
    }

    fn resize_within(mut self, len: usize, limit: usize) -> Option<Self> {
        let bytes = ENTRY_COST + len;
        let resized = |used| Some(used - self.bytes + bytes).filter(|&new| new <= limit);
        self.budget.0.fetch_update(Relaxed, Relaxed, resized).ok()?;
        self.bytes = bytes;
        Some(self)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes, Relaxed);
    }
}
