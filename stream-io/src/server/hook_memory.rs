//! The memory of the packets that wait on a server's hooks.
//!
//! The core's budget cannot cover it: a stateless server has no connections to charge, and a call
//! that is stuck keeps its ticket long after the core has let the packet go.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use ilp_stream_core::Ticket;

/// What a call counts for, with its task and its ticket.
const CALL_COST: usize = 2048;
/// The bytes that a call's own cost covers. A packet of plain money has fewer.
const PLAIN_LEN: usize = 256;

pub(super) struct HookMemory {
    limit: usize,
    call_cost: usize,
    used: AtomicUsize,
}

/// One call's part, which goes back when this is dropped.
pub(super) struct Reservation {
    memory: Arc<HookMemory>,
    bytes: usize,
}

impl HookMemory {
    pub(super) fn beside_connections(max_memory: usize) -> Arc<Self> {
        Self::new(max_memory / 2, CALL_COST)
    }

    /// There is nothing else to spend the budget on, and each task also holds its packet's keys.
    pub(super) fn stateless(max_memory: usize) -> Arc<Self> {
        Self::new(max_memory, 2 * CALL_COST)
    }

    fn new(limit: usize, call_cost: usize) -> Arc<Self> {
        Arc::new(Self { limit, call_cost, used: AtomicUsize::new(0) })
    }

    pub(super) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Makes room for a call that keeps `len` bytes of its packet.
    pub(super) fn reserve(self: &Arc<Self>, len: usize) -> Option<Reservation> {
        let mut reservation = Reservation { memory: self.clone(), bytes: 0 };
        reservation.try_resize(len).then_some(reservation)
    }
}

impl Reservation {
    /// Whether the call may keep `len` bytes instead. Calls with data stop at half of the limit,
    /// so that plain money flows however many of them wait.
    pub(super) fn try_resize(&mut self, len: usize) -> bool {
        let HookMemory { limit, call_cost, used } = &*self.memory;
        let limit = if len > PLAIN_LEN { limit / 2 } else { *limit };
        let bytes = call_cost + len.saturating_sub(PLAIN_LEN);
        let resized = used.fetch_update(Relaxed, Relaxed, |used| {
            Some(used - self.bytes + bytes).filter(|&used| bytes <= self.bytes || used <= limit)
        });
        resized.map(|_| self.bytes = bytes).is_ok()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// The bytes of a ticket whose number its sender chooses.
pub(super) fn len_of(ticket: &Ticket) -> usize {
    ticket.application_data().len() + size_of_val(ticket.shares())
}
