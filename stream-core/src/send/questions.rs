//! The doubts that the receiver is being asked about.
//!
//! ```text
//! unasked ──a query leaves──> asked ──its answer, or none can come──> answered
//!    ^── no answer in time ─────┘
//! ```
//!
//! A question is harmless to repeat, so all that are open share two timers, and no query is tracked.

use alloc::{
    collections::{BTreeMap, VecDeque},
    vec::Vec,
};
use core::time::Duration;

use ilpv4_packet::Condition;

use super::response::Response;
use crate::{
    Instant, PrepareId, Settlement,
    config::Settings,
    doubt::Answer,
    journal::Record,
    time::earliest,
    wire::{Draft, Frame, MAX_QUESTIONS},
};

/// The wait before open questions are asked again. It doubles each time, for slow paths and books.
const FIRST_PAUSE: Duration = Duration::from_millis(500);

/// What follows from the receiver's answer (money rule 3).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ruling {
    Settled(Settlement),
    /// The receiver says that it never came, and is not trusted.
    Denied,
    Unknown,
}

/// Whose doubt a question is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    ThisSession,
    Journal,
}

pub(super) struct Asked {
    pub(super) id: PrepareId,
    pub(super) record: Record,
    pub(super) origin: Origin,
}

pub(super) struct Questions {
    open: BTreeMap<Condition, Asked>,
    unasked: Vec<Condition>,
    /// Those of this session, and those of the journal.
    answered: [VecDeque<(Asked, Ruling)>; 2],
    repeat_at: Option<Instant>,
    pause: Duration,
    gives_up_at: Option<Instant>,
    /// It is shorter than the stall timeout, so that a sender ends in doubt and not in a stall.
    patience: Duration,
    trusts_receiver: bool,
}

impl Questions {
    pub(super) fn new(config: &Settings) -> Self {
        Self {
            open: BTreeMap::new(),
            unasked: Vec::new(),
            answered: Default::default(),
            repeat_at: None,
            pause: FIRST_PAUSE,
            gives_up_at: None,
            patience: config.stall_timeout / 2,
            trusts_receiver: config.trust_receiver,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty() && self.answered.iter().all(VecDeque::is_empty)
    }

    pub(super) fn add(&mut self, now: Instant, asked: Asked) {
        let Record { condition, receiver_says, .. } = asked.record;
        self.open.insert(condition, asked);
        self.unasked.push(condition);
        self.gives_up_at.get_or_insert(now + self.patience);
        // That word is final. If it came from a total, this packet may stand in for one that was
        // counted as paid, so that asking about it would count one arrival twice.
        if receiver_says.is_some() {
            self.answer(condition, Answer::Barred);
        }
    }

    /// The doubt has been settled in another way.
    pub(super) fn forget(&mut self, condition: Condition) {
        self.open.remove(&condition);
        self.answered
            .iter_mut()
            .for_each(|it| it.retain(|(it, _)| it.record.condition != condition));
    }

    pub(super) fn has_unasked(&mut self) -> bool {
        while self.unasked.pop_if(|condition| !self.open.contains_key(condition)).is_some() {}
        !self.unasked.is_empty()
    }

    pub(super) fn fill(&mut self, now: Instant, draft: &mut Draft) {
        let batch = self.unasked.drain(self.unasked.len().saturating_sub(MAX_QUESTIONS)..);
        for Asked { record, .. } in batch.filter_map(|condition| self.open.get(&condition)) {
            let Record { ref condition, books, expires_at, .. } = *record;
            draft.push(Frame::DoubtQuestion { condition: condition.as_bytes(), books, expires_at });
        }
        self.repeat_at.get_or_insert(now + self.pause);
    }

    /// Takes in what came back for a query.
    pub(super) fn on_response(&mut self, now: Instant, response: &Response<'_>) {
        let mut has_answers = false;
        for frame in response.frames() {
            if let Frame::DoubtAnswer { condition, answer } = *frame {
                has_answers = true;
                self.answer(Condition::new(*condition), answer);
            }
        }
        if has_answers {
            self.gives_up_at = Some(now + self.patience);
        } else if !response.may_pass_later() {
            self.give_up();
        }
    }

    /// No more answers are waited for.
    pub(super) fn give_up(&mut self) {
        while let Some((&condition, _)) = self.open.first_key_value() {
            self.answer(condition, Answer::Unknown);
        }
    }

    fn answer(&mut self, condition: Condition, answer: Answer) {
        let ruling = match answer {
            Answer::Arrived(amount) => Ruling::Settled(Settlement::Delivered(amount)),
            Answer::Barred if self.trusts_receiver => Ruling::Settled(Settlement::Unpaid),
            Answer::Barred => Ruling::Denied,
            Answer::Unknown => Ruling::Unknown,
        };
        if let Some(asked) = self.open.remove(&condition) {
            self.answered[asked.origin as usize].push_back((asked, ruling));
        }
    }

    pub(super) fn poll_answered(&mut self, origin: Origin) -> Option<(Asked, Ruling)> {
        self.answered[origin as usize].pop_front()
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        if self.gives_up_at.take_if(|at| *at <= now).is_some() {
            self.give_up();
        }
        if self.repeat_at.take_if(|at| *at <= now).is_some() {
            (self.unasked, self.pause) = (self.open.keys().copied().collect(), self.pause * 2);
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        earliest([self.repeat_at, self.gives_up_at])
    }
}
