//! One lane's streak of failures: the pauses between retries, and the stall clock.
//!
//! ```text
//! clear ──failure──> failing ──stall timeout──> stalled, which the owner reports
//!   ^                   │
//!   └── a Fulfill, or nothing left to send
//! ```
//!
//! The clock leaves out the time that the first few failures took to show, and the time spent on
//! probes that were all answered. A packet that takes its whole expiry to fail is thus tried
//! again, however the expiry compares with the stall timeout.

use alloc::{boxed::Box, sync::Arc};
use core::time::Duration;

use crate::{Error, Instant};

/// A single failure costs no time, since on a lossy path the next packet usually passes. Pauses
/// begin with this round.
const FIRST_PAUSED_ROUND: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Pauses double up to this. A longer one would notice late that the path is back.
const MAX_PAUSE: Duration = Duration::from_secs(4);
/// After this many failed rounds in a row, a suspicious cause is no longer bad luck.
const PERSISTENT_ROUNDS: u32 = 5;
/// The rounds whose waiting is not held against the path. More would keep a dead one busy for
/// another expiry each.
const EXCUSED_ROUNDS: u32 = 3;

/// Whether a cause would explain every later failure too, if it went on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Severity {
    Passing,
    Suspicious,
}

/// A packet that has failed.
#[derive(Clone, Copy)]
pub(super) struct Failed {
    pub(super) sequence: u64,
    pub(super) sent_at: Instant,
    /// The sequence of the next packet to leave.
    pub(super) next_sequence: u64,
    pub(super) is_probe: bool,
}

#[derive(Default)]
pub(super) struct Backoff {
    /// Boxed, because most senders never have one.
    streak: Option<Box<Streak>>,
    suspicious_rounds: u32,
}

struct Streak {
    /// Where the stall clock counts from.
    since: Instant,
    /// The latest cause.
    cause: Error,
    /// Rounds that failed in a row. Packets that were in flight together count as one round.
    rounds: u32,
    /// Those of them that were no probes. Probes that get through do not make up for these.
    real_rounds: u32,
    /// The first sequence whose failure starts another round.
    next_round_from: u64,
    paused_until: Instant,
}

impl Backoff {
    pub(super) fn paused_until(&self) -> Instant {
        self.streak.as_ref().map_or(Instant::START, |streak| streak.paused_until)
    }

    pub(super) fn rounds(&self) -> u32 {
        self.streak.as_ref().map_or(0, |streak| streak.rounds)
    }

    /// During a streak, one packet for each pause tests the path.
    pub(super) fn on_sent(&mut self, now: Instant) {
        if let Some(streak) = &mut self.streak {
            streak.pause(now);
        }
    }

    /// Starts the stall clock if it is not running, and slows nothing down.
    pub(super) fn note(&mut self, now: Instant, cause: Error) {
        match &mut self.streak {
            Some(streak) => streak.cause = cause,
            None => {
                let (next_round_from, paused_until) = (0, Instant::START);
                let streak = Streak {
                    since: now,
                    cause,
                    rounds: 0,
                    real_rounds: 0,
                    next_round_from,
                    paused_until,
                };
                self.streak = Some(Box::new(streak));
            }
        }
    }

    /// Gives `cause` back once it has been suspicious for too many rounds.
    pub(super) fn on_failure(
        &mut self,
        now: Instant,
        cause: Error,
        severity: Severity,
        failed: Failed,
    ) -> Result<(), Error> {
        self.note(now, cause.clone());
        if let Some(streak) =
            self.streak.as_mut().filter(|it| failed.sequence >= it.next_round_from)
        {
            streak.rounds = streak.rounds.saturating_add(1);
            streak.real_rounds = streak.real_rounds.saturating_add((!failed.is_probe).into());
            streak.next_round_from = failed.next_sequence;
            streak.pause(now);
            self.suspicious_rounds = match severity {
                Severity::Suspicious => self.suspicious_rounds + 1,
                Severity::Passing => 0,
            };
        }
        let is_early = |it: &&mut Box<Streak>| it.rounds.max(it.real_rounds) <= EXCUSED_ROUNDS;
        if let Some(streak) = self.streak.as_mut().filter(is_early) {
            streak.excuse(failed.sent_at, now);
        }
        if self.suspicious_rounds >= PERSISTENT_ROUNDS { Err(cause) } else { Ok(()) }
    }

    /// Some packets are getting through, so the pauses start over. The stall clock runs on.
    pub(super) fn ease(&mut self) {
        if let Some(streak) = &mut self.streak {
            streak.rounds = streak.rounds.min(FIRST_PAUSED_ROUND);
        }
    }

    /// The time from `from` until `now` was well spent.
    pub(super) fn excuse(&mut self, from: Instant, now: Instant) {
        self.streak.iter_mut().for_each(|streak| streak.excuse(from, now));
    }

    pub(super) fn since(&self) -> Option<Instant> {
        self.streak.as_ref().map(|streak| streak.since)
    }

    pub(super) fn clear(&mut self) {
        *self = Self::default();
    }

    pub(super) fn take_stall(&mut self) -> Option<Error> {
        let streak = core::mem::take(self).streak?;
        Some(Error::Stalled(Arc::new(streak.cause)))
    }
}

impl Streak {
    fn excuse(&mut self, from: Instant, now: Instant) {
        self.since = self.since + now.saturating_duration_since(from.max(self.since));
    }

    fn pause(&mut self, now: Instant) {
        if let Some(doublings) = self.rounds.checked_sub(FIRST_PAUSED_ROUND) {
            let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(doublings));
            self.paused_until = now + pause.min(MAX_PAUSE);
        }
    }
}

#[cfg(test)]
mod tests;
