//! Asks the receiver for its limit, when the greeting's reply has shown none to rely on.
//!
//! A stateful receiver's application sets the limit of a new stream a moment after it opens, so
//! the first reply states none, or zero. A quote must know which it will be.
//!
//! ```text
//! Due ──sent──> Awaited ──a limit above zero, no answer, or no attempt left──> Done
//!  ^── still zero ──┘
//! ```

use core::time::Duration;

use crate::Instant;

/// The pause before each attempt. The last one is all the time that an application has.
const PAUSES: [Duration; 4] = [
    Duration::ZERO,
    Duration::from_millis(50),
    Duration::from_millis(300),
    Duration::from_millis(700),
];
/// An inquiry that gets no answer in this time is done without.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default)]
pub(super) struct Inquiry {
    attempts: usize,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    DueAt(Instant),
    Due,
    AwaitedUntil(Instant),
    #[default]
    Done,
}

impl Inquiry {
    /// The greeting or an inquiry has ended. `is_limit_open` says that the receiver keeps limits
    /// and has stated none above zero.
    pub(super) fn on_resolved(&mut self, now: Instant, is_limit_open: bool) {
        self.state = match PAUSES.get(self.attempts).filter(|_| is_limit_open) {
            Some(pause) if pause.is_zero() => State::Due,
            Some(&pause) => State::DueAt(now + pause),
            None => State::Done,
        };
    }

    pub(super) fn is_due(self) -> bool {
        self.state == State::Due
    }

    pub(super) fn is_done(self) -> bool {
        self.state == State::Done
    }

    pub(super) fn on_sent(&mut self, now: Instant) {
        (self.attempts, self.state) = (self.attempts + 1, State::AwaitedUntil(now + PATIENCE));
    }

    pub(super) fn deadline(self) -> Option<Instant> {
        if let State::DueAt(at) | State::AwaitedUntil(at) = self.state { Some(at) } else { None }
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        match self.state {
            State::DueAt(at) if at <= now => self.state = State::Due,
            State::AwaitedUntil(at) if at <= now => self.state = State::Done,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests;
