//! The ConnectionClose packet that ends a session, on a best effort.
//!
//! ```text
//! draining ──> due ──sent──> in flight ──> done
//!               ^                │          ^
//!               └─ lost, and attempts left  └── time is up, or the peer needs no telling
//! ```
//!
//! Draining lets the packets in flight be answered first, since the goodbye could overtake them.

use core::time::Duration;

use crate::Instant;

/// The longest that draining takes. Money is awaited beyond it, but no longer holds up the goodbye.
const DRAIN_TIME: Duration = Duration::from_secs(1);
/// How long the goodbye is tried for. The peer's idle timeout covers the rest.
const GOODBYE_TIME: Duration = Duration::from_secs(3);
pub(super) const GOODBYE_ATTEMPTS: u8 = 4;

pub(super) struct Goodbye {
    since: Instant,
    attempts_left: u8,
    is_in_flight: bool,
    is_drain_over: bool,
}

impl Goodbye {
    /// With no need to tell the peer, it only drains.
    pub(super) fn new(now: Instant, tells_peer: bool) -> Self {
        let attempts_left = if tells_peer { GOODBYE_ATTEMPTS } else { 0 };
        Self { since: now, attempts_left, is_in_flight: false, is_drain_over: false }
    }

    /// Takes an attempt, if one is due while `awaited` other packets are in flight.
    pub(super) fn take_attempt(&mut self, awaited: usize) -> bool {
        let is_due = self.attempts_left > 0 && self.is_idle(awaited);
        self.attempts_left -= u8::from(is_due);
        self.is_in_flight |= is_due;
        is_due
    }

    pub(super) fn on_lost(&mut self) {
        self.is_in_flight = false;
    }

    /// The peer knows that the session is over, or cannot be told.
    pub(super) fn cancel(&mut self) {
        (self.is_in_flight, self.attempts_left) = (false, 0);
    }

    /// As [`cancel`](Self::cancel), and draining ends too.
    pub(super) fn give_up(&mut self) {
        self.is_drain_over = true;
        self.cancel();
    }

    pub(super) fn is_done(&self, awaited: usize) -> bool {
        self.attempts_left == 0 && self.is_idle(awaited)
    }

    fn is_idle(&self, awaited: usize) -> bool {
        !self.is_in_flight && (awaited == 0 || self.is_drain_over)
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        self.is_drain_over |= self.since + DRAIN_TIME <= now;
        if self.since + GOODBYE_TIME <= now {
            self.give_up();
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        if !self.is_drain_over {
            return Some(self.since + DRAIN_TIME);
        }
        (self.attempts_left > 0 || self.is_in_flight).then(|| self.since + GOODBYE_TIME)
    }
}
