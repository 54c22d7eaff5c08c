//! The memory that a listener's packets may take, from a request's head until its reply is written.

use crate::budget::{Budget, Charge};

const MAX_BYTES: usize = 16 << 20;
/// Requests stop short of the whole, which leaves room for the replies that they are owed.
const MAX_FOR_REQUESTS: usize = MAX_BYTES / 4 * 3;
/// Large ones stop sooner, so that money still flows when slow uploads have taken their share.
const MAX_FOR_LARGE_REQUESTS: usize = MAX_BYTES / 2;
const LARGE_LEN: usize = 2048;
/// What a packet takes beyond its encoding: its responder, its place in a queue, or its task.
const ENTRY_COST: usize = 512;

/// Room for a request whose body has at most `len` bytes.
pub(super) fn reserve(budget: &Budget, len: usize) -> Option<Charge> {
    let limit = if len > LARGE_LEN { MAX_FOR_LARGE_REQUESTS } else { MAX_FOR_REQUESTS };
    budget.charge(ENTRY_COST + len, limit)
}

/// Makes it the room for a packet of `len` bytes. Only growing can fail.
pub(super) fn resize(charge: Charge, len: usize) -> Option<Charge> {
    charge.resize(ENTRY_COST + len, MAX_BYTES)
}
