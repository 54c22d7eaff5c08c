//! What a test can do to a Prepare and its reply.

use std::{fmt, time::Duration};

use ilp_stream_core::{
    Outcome,
    packet::{Prepare, Reject, Reply},
    wire::{Keys, condition_of},
};

use crate::{Direction, EndId};

/// A Prepare that is leaving its sender.
#[derive(Clone, Copy, Debug)]
pub struct Sighting<'a> {
    pub(crate) number: u64,
    pub(crate) elapsed: Duration,
    pub(crate) direction: Direction,
    pub(crate) sender: EndId,
    pub(crate) prepare: &'a Prepare,
    pub(crate) keys: &'a Keys,
}

impl<'a> Sighting<'a> {
    /// How many Prepares the ends have sent before it, in both directions.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The virtual time since the network was built.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Which way it is going.
    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// The end that sent it.
    pub fn sender(&self) -> EndId {
        self.sender
    }

    /// The packet.
    pub fn prepare(&self) -> &'a Prepare {
        self.prepare
    }

    /// The keys of its connection, to read its frames or to forge a reply.
    pub fn keys(&self) -> &'a Keys {
        self.keys
    }

    /// Whether nobody can fulfil it.
    pub fn is_probe(&self) -> bool {
        condition_of(&self.keys.fulfillment(&self.prepare.data)) != self.prepare.condition
    }

    /// Whether it has an amount and can be fulfilled.
    pub fn is_money(&self) -> bool {
        self.prepare.amount > 0 && !self.is_probe()
    }
}

/// What becomes of a Prepare. All of it happens on the sender's own link, except where stated.
#[non_exhaustive]
pub enum Action {
    /// It goes its way.
    Pass,
    /// It gets this Reject, after the path's round trip.
    Reject(Reject),
    /// It gets this reply, likewise. The receiver never sees it.
    Reply(Reply),
    /// Only this much arrives, at a receiver that fulfils it whatever its minimum and states the
    /// amount truthfully. The network's own receiver never sees it.
    FulfillShort(u64),
    /// It vanishes, and the sender hears nothing.
    Lose,
    /// It vanishes beyond the last connector, so the sender gets R00 when it expires.
    Expire,
    /// It arrives, and the sender hears nothing.
    LoseReply,
    /// It arrives, and the link reports [`Outcome::Lost`] in place of the reply.
    BreakLink,
    /// It never leaves, and the link reports [`Outcome::NotSent`].
    NotSent,
    /// It never leaves, and the link reports [`Outcome::Refused`].
    Refused,
    /// This Prepare travels in its place.
    Replace(Prepare),
    /// The sender gets what this makes of the reply.
    AlterReply(Box<dyn FnOnce(Reply) -> Reply>),
    /// It is held up this long, beyond the last connector. It may expire meanwhile.
    Delay(Duration),
    /// Its reply is held up this long, and so can come after the sender has given up on it.
    DelayReply(Duration),
    /// A copy follows this much later. The copy's reply goes to nobody.
    Duplicate(Duration),
    /// The sender gets the reply again this much later.
    DuplicateReply(Duration),
    /// Each of these, in order.
    All(Vec<Action>),
}

impl Action {
    /// [`AlterReply`](Self::AlterReply), without the box.
    pub fn alter_reply(alter: impl FnOnce(Reply) -> Reply + 'static) -> Self {
        Self::AlterReply(Box::new(alter))
    }
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pass => f.write_str("Pass"),
            Self::Reject(reject) => write!(f, "Reject({})", reject.code()),
            Self::Reply(_) => f.write_str("Reply"),
            Self::FulfillShort(arrived) => write!(f, "FulfillShort({arrived})"),
            Self::Lose => f.write_str("Lose"),
            Self::Expire => f.write_str("Expire"),
            Self::LoseReply => f.write_str("LoseReply"),
            Self::BreakLink => f.write_str("BreakLink"),
            Self::NotSent => f.write_str("NotSent"),
            Self::Refused => f.write_str("Refused"),
            Self::Replace(prepare) => write!(f, "Replace(amount {})", prepare.amount),
            Self::AlterReply(_) => f.write_str("AlterReply"),
            Self::Delay(time) => write!(f, "Delay({time:?})"),
            Self::DelayReply(time) => write!(f, "DelayReply({time:?})"),
            Self::Duplicate(time) => write!(f, "Duplicate({time:?})"),
            Self::DuplicateReply(time) => write!(f, "DuplicateReply({time:?})"),
            Self::All(actions) => actions.fmt(f),
        }
    }
}

/// How far a Prepare gets.
#[derive(Default)]
pub(crate) enum Fate {
    #[default]
    Arrives,
    Expires,
    Vanishes,
    Answered(Reply),
    /// It becomes `Answered` once the sender's keys are at hand.
    FulfilledShort(u64),
    Fails(Outcome),
}

/// What the sender's link makes of a reply.
#[derive(Clone, Copy, Default)]
pub(crate) enum Return {
    #[default]
    Delivered,
    Silence,
    BrokenLink,
}

/// The sum of some actions.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) fate: Fate,
    pub(crate) replacement: Option<Prepare>,
    pub(crate) delay: Duration,
    pub(crate) copies: Vec<Duration>,
    pub(crate) way_back: Return,
    pub(crate) alterations: Vec<Box<dyn FnOnce(Reply) -> Reply>>,
    pub(crate) reply_delay: Duration,
    pub(crate) reply_copies: Vec<Duration>,
}

impl Plan {
    pub(crate) fn add(&mut self, action: Action) {
        match action {
            Action::Pass => {}
            Action::Reject(reject) => self.fate = Fate::Answered(reject.into()),
            Action::Reply(reply) => self.fate = Fate::Answered(reply),
            Action::FulfillShort(arrived) => self.fate = Fate::FulfilledShort(arrived),
            Action::Lose => self.fate = Fate::Vanishes,
            Action::Expire => self.fate = Fate::Expires,
            Action::LoseReply => self.way_back = Return::Silence,
            Action::BreakLink => self.way_back = Return::BrokenLink,
            Action::NotSent => self.fate = Fate::Fails(Outcome::NotSent("the link is down".into())),
            Action::Refused => self.fate = Fate::Fails(Outcome::Refused("no such account".into())),
            Action::Replace(prepare) => self.replacement = Some(prepare),
            Action::AlterReply(alter) => self.alterations.push(alter),
            Action::Delay(time) => self.delay = self.delay.saturating_add(time),
            Action::DelayReply(time) => self.reply_delay = self.reply_delay.saturating_add(time),
            Action::Duplicate(time) => self.copies.push(time),
            Action::DuplicateReply(time) => self.reply_copies.push(time),
            Action::All(actions) => actions.into_iter().for_each(|action| self.add(action)),
        }
    }
}
