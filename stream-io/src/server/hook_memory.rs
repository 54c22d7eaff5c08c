//! The memory of the packets that wait on a server's hooks.
//!
//! The core's budget cannot cover it: a stateless server has no connections to charge, and a call
//! that is stuck keeps its ticket long after the core has let the packet go.

use ilp_stream_core::Ticket;

use crate::budget::{Budget, Charge};

/// What a call counts for, with its task and its ticket.
const CALL_COST: usize = 2048;
/// The bytes that a call's own cost covers. A packet of plain money has fewer.
const PLAIN_LEN: usize = 256;

pub(super) struct HookMemory {
    limit: usize,
    call_cost: usize,
    pub(super) budget: Budget,
}

impl HookMemory {
    /// A stateless server has nothing else to spend its budget on, and each of its tasks also
    /// holds its packet's keys.
    pub(super) fn new(max_memory: usize, is_stateless: bool) -> Self {
        let (limit, call_cost) =
            if is_stateless { (max_memory, 2 * CALL_COST) } else { (max_memory / 2, CALL_COST) };
        Self { limit, call_cost, budget: Budget::default() }
    }

    /// Makes room for a call that keeps `len` bytes of its packet.
    pub(super) fn reserve(&self, len: usize) -> Option<Charge> {
        self.resize(self.budget.charge(0, self.limit)?, len)
    }

    /// Makes it the room for a call that keeps `len` bytes instead. Calls with data stop at half of
    /// the limit, so that plain money flows however many of them wait.
    pub(super) fn resize(&self, charge: Charge, len: usize) -> Option<Charge> {
        let limit = if len > PLAIN_LEN { self.limit / 2 } else { self.limit };
        charge.resize(self.call_cost + len.saturating_sub(PLAIN_LEN), limit)
    }
}

/// The bytes of a ticket whose number its sender chooses.
pub(super) fn len_of(ticket: &Ticket) -> usize {
    ticket.application_data().len() + size_of_val(ticket.shares())
}
