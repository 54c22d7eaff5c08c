//! The timers that belong to no packet: idling, keepalive, polling for credit, and trimming.

use core::time::Duration;

use crate::{Instant, config::Settings, time::earliest};

/// After this much silence, buffers give their memory back.
const TRIM_TIME: Duration = Duration::from_secs(5);
/// A blocked sender asks at least this often. Longer gaps would leave new credit unused.
const MAX_POLL_GAP: Duration = Duration::from_secs(2);
/// A stream that waits for its peer is looked at this often within a stall timeout, at least.
const POLLS_PER_STALL: u32 = 4;
/// This many doublings take the shortest round trip beyond [`MAX_POLL_GAP`].
const MAX_POLL_DOUBLINGS: u8 = 12;
/// A shorter keepalive would only flood the path.
const MIN_KEEPALIVE: Duration = Duration::from_millis(100);

pub(super) struct Timers {
    heard_at: Instant,
    pinged_at: Instant,
    /// Our Prepares in flight that the application waits for. Waiting for one is not being idle.
    awaited: u16,
    poll_at: Option<Instant>,
    polls_in_vain: u8,
    trimmed: bool,
}

impl Timers {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            heard_at: now,
            pinged_at: now,
            awaited: 0,
            poll_at: None,
            polls_in_vain: 0,
            trimmed: false,
        }
    }

    pub(super) fn on_heard(&mut self, now: Instant) {
        (self.heard_at, self.trimmed) = (now, false);
    }

    pub(super) fn on_payload_sent(&mut self) {
        self.awaited += 1;
    }

    /// However it ended, the stall timeout and not the idle timeout bounds its retries.
    pub(super) fn on_payload_resolved(&mut self, now: Instant) {
        self.awaited -= 1;
        self.heard_at = now;
    }

    pub(super) fn idle_at(&self, config: &Settings) -> Option<Instant> {
        config.idle_timeout.filter(|_| self.awaited == 0).map(|timeout| self.heard_at + timeout)
    }

    fn ping_at(&self, config: &Settings) -> Option<Instant> {
        config.keepalive.map(|gap| self.heard_at.max(self.pinged_at) + gap.max(MIN_KEEPALIVE))
    }

    pub(super) fn take_ping(&mut self, now: Instant, config: &Settings) -> bool {
        let is_due = self.ping_at(config).is_some_and(|at| at <= now);
        if is_due {
            self.pinged_at = now;
        }
        is_due
    }

    pub(super) fn take_trim(&mut self, now: Instant) -> bool {
        let is_due = !self.trimmed && self.heard_at + TRIM_TIME <= now;
        self.trimmed |= is_due;
        is_due
    }

    /// Credit can be lost in a reply, and a client without an address gets it no other way, so
    /// a blocked sender asks: after a round trip at first, and then ever less often.
    pub(super) fn arm_poll(&mut self, now: Instant, round_trip: Duration, config: &Settings) {
        let gap = round_trip.saturating_mul(1 << self.polls_in_vain);
        let at = now + gap.min(MAX_POLL_GAP).min(config.stall_timeout / POLLS_PER_STALL);
        self.poll_at = Some(self.poll_at.map_or(at, |armed| armed.min(at)));
    }

    pub(super) fn on_credit(&mut self) {
        self.polls_in_vain = 0;
    }

    pub(super) fn take_poll(&mut self, now: Instant) -> bool {
        let is_due = self.poll_at.take_if(|at| *at <= now).is_some();
        self.polls_in_vain = (self.polls_in_vain + u8::from(is_due)).min(MAX_POLL_DOUBLINGS);
        is_due
    }

    pub(super) fn deadline(&self, config: &Settings) -> Option<Instant> {
        let trim_at = (!self.trimmed).then(|| self.heard_at + TRIM_TIME);
        earliest([self.poll_at, trim_at, self.idle_at(config), self.ping_at(config)])
    }
}

#[cfg(test)]
mod tests;
