//! The empty packet that opens a session. It draws the peer's asset and limits, and proves that
//! the peer is at the address that we have for it (RFC 29 §4.3).
//!
//! ```text
//! Due ──────sent──────> Awaited ──answered──> Done
//!  ^                       │                   │
//!  ├── failed, or overdue ─┘                   │
//!  └────────────── the peer has moved ─────────┘
//! ```

use super::path::PATIENCE;
use crate::Instant;

/// What it takes for a greeting to be done with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum GreetingPolicy {
    /// The peer's own reply. Nothing but a goodbye goes to an address before that, so that a peer
    /// cannot aim a connection's packets at somebody else.
    MustBeAnswered,
    /// Any ending that a repeat would not change. A payment's probes reach the receiver by
    /// themselves, and interledger-rs cannot parse a greeting with an empty address.
    BestEffort,
}

/// What `@interledger/pay` names as its address when a receiver cannot read an empty one.
pub(crate) const PLACEHOLDER_ADDRESS: &str = "private.SEND_ONLY_CLIENT";

/// The address that a greeting gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReturnAddress {
    /// The owner has one.
    Own,
    /// It only sends. The frame is still worth sending, since no other draws the peer's asset.
    Empty,
    /// The peer could not read the empty one, as Dassie cannot. This is never the first choice,
    /// since `ilp-protocol-stream` drops a client whose address it cannot reach.
    Placeholder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Greeting {
    Due,
    AwaitedUntil(Instant),
    Done,
}

impl Greeting {
    pub(super) fn on_sent(&mut self, now: Instant) {
        *self = Self::AwaitedUntil(now + PATIENCE);
    }

    /// Asks for another greeting, unless one has succeeded meanwhile.
    pub(super) fn on_failed(&mut self) {
        if *self != Self::Done {
            *self = Self::Due;
        }
    }

    pub(super) fn deadline(self) -> Option<Instant> {
        if let Self::AwaitedUntil(deadline) = self { Some(deadline) } else { None }
    }
}
