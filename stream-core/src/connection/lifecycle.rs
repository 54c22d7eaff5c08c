//! How a connection ends, and the timers that do not belong to any packet.

use alloc::boxed::Box;
use core::time::Duration;

use crate::{CloseCode, Error, Instant, config::Settings, time::earliest};

/// How long packets in flight get to land before the goodbye, which could overtake them.
const LANDING_TIME: Duration = Duration::from_secs(1);
/// How long the goodbye is tried for. The peer's idle timeout covers the rest.
const GOODBYE_TIME: Duration = Duration::from_secs(3);
const GOODBYE_ATTEMPTS: u8 = 4;
/// How long a closed server connection stays, to tell a client that has not heard.
const LINGER_TIME: Duration = Duration::from_secs(10);
/// After this much silence, buffers give their memory back.
const TRIM_TIME: Duration = Duration::from_secs(5);
const MAX_POLL_GAP: Duration = Duration::from_secs(2);

pub(super) enum Phase {
    Open,
    /// Its streams are finishing what they have queued.
    Closing,
    Ended(Box<End>),
}

/// Nothing new is sent or taken. Tickets and packets in flight may still change the totals.
pub(super) struct End {
    pub(super) error: Option<Error>,
    /// Whether this end closed it, so that the peer may not know.
    pub(super) is_ours: bool,
    /// Whether a stream was aborted without the peer hearing of it.
    pub(super) has_hidden_abort: bool,
    pub(super) stage: Stage,
    pub(super) goodbye: Goodbye,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Settling,
    LingeringUntil(Instant),
    Finished,
}

impl End {
    /// What to tell the peer. It takes a normal close to mean that its streams are whole.
    pub(super) fn close_reason(&self) -> (CloseCode, &str) {
        match &self.error {
            Some(Error::ClosedByPeer { .. }) => (CloseCode::NO_ERROR, ""),
            Some(error) => error.as_close(),
            None if self.has_hidden_abort => (CloseCode::APPLICATION_ERROR, "a stream was aborted"),
            None => (CloseCode::NO_ERROR, ""),
        }
    }

    pub(super) fn linger(&mut self, now: Instant) {
        self.stage = Stage::LingeringUntil(now + LINGER_TIME);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::Settling => self.goodbye.deadline(),
            Stage::LingeringUntil(until) => Some(until),
            Stage::Finished => None,
        }
    }
}

/// The ConnectionClose packet, which is sent on a best effort.
pub(crate) struct Goodbye {
    since: Instant,
    attempts_left: u8,
    in_flight: bool,
    /// Whether packets in flight have had their time to land.
    waited: bool,
}

impl Goodbye {
    pub(crate) fn new(now: Instant, is_wanted: bool) -> Self {
        Self {
            since: now,
            attempts_left: if is_wanted { GOODBYE_ATTEMPTS } else { 0 },
            in_flight: false,
            waited: false,
        }
    }

    /// Takes an attempt, if one is due.
    pub(crate) fn take_attempt(&mut self, open_flights: usize) -> bool {
        let is_due =
            self.attempts_left > 0 && !self.in_flight && (open_flights == 0 || self.waited);
        self.attempts_left -= u8::from(is_due);
        self.in_flight |= is_due;
        is_due
    }

    pub(crate) fn on_landing(&mut self, is_worth_retrying: bool) {
        self.in_flight = false;
        if !is_worth_retrying {
            self.attempts_left = 0;
        }
    }

    /// Whether only money in flight is still worth waiting for.
    pub(crate) fn is_done(&self, open_flights: usize) -> bool {
        self.attempts_left == 0 && !self.in_flight && (open_flights == 0 || self.waited)
    }

    pub(crate) fn give_up(&mut self) {
        self.waited = true;
        self.on_landing(false);
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        self.waited |= self.since + LANDING_TIME <= now;
        if self.since + GOODBYE_TIME <= now {
            self.give_up();
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let is_trying = self.attempts_left > 0 || self.in_flight;
        if self.waited {
            is_trying.then(|| self.since + GOODBYE_TIME)
        } else {
            Some(self.since + LANDING_TIME)
        }
    }
}

pub(super) struct Timers {
    heard_at: Instant,
    pinged_at: Instant,
    /// When a throttle lets the next packet go.
    pub(super) wake_at: Option<Instant>,
    poll_at: Option<Instant>,
    polls_in_vain: u8,
    trimmed: bool,
}

impl Timers {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            heard_at: now,
            pinged_at: now,
            wake_at: None,
            poll_at: None,
            polls_in_vain: 0,
            trimmed: false,
        }
    }

    #[inline]
    pub(super) fn on_heard(&mut self, now: Instant) {
        (self.heard_at, self.trimmed) = (now, false);
    }

    #[inline]
    pub(super) fn idle_at(&self, config: &Settings) -> Option<Instant> {
        config.idle_timeout.map(|timeout| self.heard_at + timeout)
    }

    #[inline]
    fn ping_at(&self, config: &Settings) -> Option<Instant> {
        config
            .keepalive
            .map(|gap| self.heard_at.max(self.pinged_at) + gap.max(Duration::from_millis(100)))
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
    pub(super) fn arm_poll(&mut self, now: Instant, round_trip_nanos: u64, config: &Settings) {
        let gap = Duration::from_nanos(round_trip_nanos.saturating_mul(1 << self.polls_in_vain));
        let at = now + gap.min(MAX_POLL_GAP).min(config.stall_timeout / 4);
        self.poll_at = Some(self.poll_at.map_or(at, |armed| armed.min(at)));
    }

    #[inline]
    pub(super) fn on_credit(&mut self) {
        self.polls_in_vain = 0;
    }

    pub(super) fn take_poll(&mut self, now: Instant) -> bool {
        let is_due = self.poll_at.take_if(|at| *at <= now).is_some();
        self.polls_in_vain = (self.polls_in_vain + u8::from(is_due)).min(12);
        is_due
    }

    #[inline]
    pub(super) fn deadline(&self, config: &Settings) -> Option<Instant> {
        let trim_at = (!self.trimmed).then(|| self.heard_at + TRIM_TIME);
        earliest([self.wake_at, self.poll_at, trim_at, self.idle_at(config), self.ping_at(config)])
    }
}
