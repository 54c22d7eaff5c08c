//! Backoff after failures, and the limit on time without progress.

use alloc::{boxed::Box, sync::Arc};
use core::time::Duration;

use crate::{Error, Instant};

const FIRST_DELAY: Duration = Duration::from_millis(20);
const MAX_DELAY: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(super) struct Retry {
    trouble: Option<Box<Trouble>>,
}

struct Trouble {
    since: Instant,
    cause: Error,
    /// Rounds that failed in a row. Packets that were in flight together count as one.
    rounds: u32,
    next_round_from: u64,
    paused_until: Instant,
}

impl Retry {
    #[inline]
    pub(super) fn paused_until(&self) -> Instant {
        self.trouble.as_ref().map_or(Instant::START, |trouble| trouble.paused_until)
    }

    pub(super) fn rounds(&self) -> u32 {
        self.trouble.as_ref().map_or(0, |trouble| trouble.rounds)
    }

    /// While in trouble, one packet a delay tests the path.
    #[inline]
    pub(super) fn on_send(&mut self, now: Instant) {
        if let Some(trouble) = &mut self.trouble {
            trouble.pause(now);
        }
    }

    /// Starts the stall clock, if it is not running, without slowing anything.
    pub(super) fn note(&mut self, now: Instant, cause: Error) {
        match &mut self.trouble {
            Some(trouble) => trouble.cause = cause,
            None => {
                self.trouble = Some(Box::new(Trouble {
                    since: now,
                    cause,
                    rounds: 0,
                    next_round_from: 0,
                    paused_until: Instant::START,
                }))
            }
        }
    }

    /// The packet numbered `sequence` failed, and the next one will be `next_sequence`.
    pub(super) fn back_off(
        &mut self,
        now: Instant,
        cause: Error,
        sequence: u64,
        next_sequence: u64,
    ) {
        self.note(now, cause);
        if let Some(trouble) =
            self.trouble.as_mut().filter(|trouble| sequence >= trouble.next_round_from)
        {
            trouble.rounds = trouble.rounds.saturating_add(1);
            trouble.next_round_from = next_sequence;
            trouble.pause(now);
        }
    }

    /// Some packets are getting through, so the delay stops growing. The stall clock runs on.
    pub(super) fn ease(&mut self) {
        if let Some(trouble) = &mut self.trouble {
            trouble.rounds = trouble.rounds.min(2);
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.trouble = None;
    }

    #[inline]
    pub(super) fn stalls_at(&self, limit: Duration) -> Option<Instant> {
        self.trouble.as_ref().map(|trouble| trouble.since + limit)
    }

    pub(super) fn take_stall(&mut self, now: Instant, limit: Duration) -> Option<Error> {
        let trouble = self.trouble.take_if(|trouble| trouble.since + limit <= now)?;
        Some(Error::Stalled(Arc::new(trouble.cause)))
    }
}

impl Trouble {
    /// A single failure costs no time: on a lossy path the next packet usually passes.
    fn pause(&mut self, now: Instant) {
        if let Some(doublings) = self.rounds.checked_sub(2) {
            self.paused_until = now + (FIRST_DELAY * (1 << doublings.min(10))).min(MAX_DELAY);
        }
    }
}
