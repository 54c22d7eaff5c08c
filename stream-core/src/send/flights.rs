//! Prepares that have left, and what their replies say.

use alloc::{
    collections::{BTreeMap, VecDeque},
    string::String,
};

use ilpv4_packet::{Condition, ErrorClass, Fulfillment, PacketType, Reject, Reply};

use crate::{
    Error, Instant,
    error::clip,
    totals::{Fate, Movement},
    wire::{Frame, Keys, Scratch, StreamPacket, condition_of},
};

/// The most Prepares with money that may be in doubt, or in flight and so able to become so.
pub(super) const MAX_UNSETTLED: usize = 8192;

/// Names an outgoing Prepare. It is the packet's STREAM sequence number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PrepareId(pub(crate) u64);

impl PrepareId {
    /// The sequence number.
    pub fn sequence(self) -> u64 {
        self.0
    }
}

/// What became of a Prepare. A link that is unsure must say [`Lost`](Self::Lost).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was answered.
    Reply(Reply),
    /// It never left, for this reason. Its money is sent again.
    NotSent(String),
    /// It was not taken, for this reason, and no later one will be.
    Refused(String),
    /// It may have left, and the link expects no reply. Its money is in doubt.
    Lost(String),
}

impl From<Reply> for Outcome {
    #[inline]
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}

/// A Prepare with money that got no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Doubt {
    /// What to settle it by.
    pub id: PrepareId,
    /// Its money.
    pub amount: u64,
    /// The least that arrived if it was paid, in the receiver's units.
    pub min_delivery: u64,
    /// What to look it up by in the connector's or the receiver's books.
    pub condition: Condition,
}

/// What the application has found out about a [`Doubt`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settlement {
    /// The money left. The packet's minimum counts as delivered, and as assumed.
    Paid,
    /// The money left, and this much arrived, in the receiver's units. Prefer it for a fixed
    /// delivery, which would otherwise pay again what lay above the minimum.
    Delivered(u64),
    /// The money stayed. A pay or a payment that is still running sends it again; one that has
    /// ended does not start anew.
    Unpaid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Load {
    /// Unfulfillable, to learn about the path.
    Probe {
        amount: u64,
    },
    Money {
        amount: u64,
        minimum: u64,
    },
    /// Data and control frames, with no money.
    Frames,
}

/// `C` is what the owner must know to credit or resend the packet's contents.
pub(crate) struct Flight<C> {
    pub(crate) sequence: u64,
    pub(crate) sent_at: Instant,
    pub(crate) load: Load,
    pub(super) fulfillment: Fulfillment,
    pub(super) in_doubt: bool,
    pub(crate) cargo: C,
}

impl<C> Flight<C> {
    /// `None` unless the packet carried money.
    #[inline]
    pub(crate) fn movement(&self, answer: &Answer<'_>) -> Option<Movement> {
        let Load::Money { amount, minimum } = self.load else { return None };
        let fate = match answer.verdict {
            Heard::Fulfilled => {
                let stated = answer.arrived().or(answer.vouched);
                Fate::Paid { delivered: stated.unwrap_or(minimum), is_assumed: stated.is_none() }
            }
            // A wrong fulfillment is a sign of crossed replies, so ours may still be paid.
            Heard::Lost(_) | Heard::Silence | Heard::WrongFulfillment => Fate::InDoubt,
            _ => Fate::Unpaid,
        };
        Some(Movement { amount, was_in_doubt: self.in_doubt, fate })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Heard<'a> {
    Fulfilled,
    Rejected(&'a Reject),
    WrongFulfillment,
    NotSent(&'a str),
    Refused(&'a str),
    Lost(&'a str),
    /// Its expiry passed.
    Silence,
}

/// An [`Outcome`], checked against its flight.
pub(crate) struct Answer<'a> {
    pub(crate) verdict: Heard<'a>,
    /// Only if it is the peer's own answer to this very Prepare (RFC 29 §5.2).
    pub(crate) packet: Option<StreamPacket<'a>>,
    /// What the application says arrived, where there is no packet to say it.
    vouched: Option<u64>,
    /// Whether it is the application's word, and not a reply.
    pub(super) is_settlement: bool,
}

impl<'a> Answer<'a> {
    pub(crate) fn bare(verdict: Heard<'a>) -> Self {
        Self { verdict, packet: None, vouched: None, is_settlement: false }
    }

    pub(crate) fn settled(settlement: Settlement) -> Self {
        let (verdict, vouched) = match settlement {
            Settlement::Paid => (Heard::Fulfilled, None),
            Settlement::Delivered(arrived) => (Heard::Fulfilled, Some(arrived)),
            Settlement::Unpaid => (Heard::NotSent(""), None),
        };
        Self { verdict, packet: None, vouched, is_settlement: true }
    }

    #[inline]
    pub(crate) fn read<C>(
        keys: &Keys,
        flight: &Flight<C>,
        outcome: &'a Outcome,
        scratch: &'a mut Scratch,
    ) -> Self {
        let (verdict, packet_type, data) = match outcome {
            Outcome::Reply(Reply::Fulfill(fulfill)) => {
                if fulfill.fulfillment != flight.fulfillment
                    || matches!(flight.load, Load::Probe { .. })
                {
                    return Self::bare(Heard::WrongFulfillment);
                }
                (Heard::Fulfilled, PacketType::Fulfill, &fulfill.data)
            }
            // Some receivers put STREAM data under F04 and F05, so any code is tried.
            Outcome::Reply(Reply::Reject(reject)) => {
                (Heard::Rejected(reject), PacketType::Reject, reject.data())
            }
            Outcome::NotSent(why) => return Self::bare(Heard::NotSent(why)),
            Outcome::Refused(why) => return Self::bare(Heard::Refused(why)),
            Outcome::Lost(why) => return Self::bare(Heard::Lost(why)),
        };
        let packet = keys
            .cipher
            .open(data, scratch)
            .and_then(|plaintext| StreamPacket::decode(plaintext).ok());
        let packet = packet.filter(|packet| {
            packet.packet_type() == packet_type && packet.sequence() == flight.sequence
        });
        Self { verdict, packet, vouched: None, is_settlement: false }
    }

    #[inline]
    pub(crate) fn is_fulfilled(&self) -> bool {
        matches!(self.verdict, Heard::Fulfilled)
    }

    /// Whether a packet that the peer has not answered is worth sending again.
    pub(crate) fn may_pass_later(&self) -> bool {
        match self.verdict {
            _ if self.packet.is_some() => false,
            Heard::Rejected(reject) => reject.code().class() != ErrorClass::Final,
            Heard::Fulfilled | Heard::Refused(_) => false,
            _ => true,
        }
    }

    /// The receiver's reason, if it closed the connection over a packet's money.
    /// `@interledger/stream-receiver` declines with a normal close and its reason as stream data.
    pub(crate) fn decline(&self) -> Option<Error> {
        let (code, message) = self.frames().iter().find_map(|frame| match *frame {
            Frame::ConnectionClose { code, message } => Some((code, message)),
            _ => None,
        })?;
        let data = self.frames().iter().find_map(|frame| match *frame {
            Frame::StreamData { data, .. } if message.is_empty() => {
                Some(String::from_utf8_lossy(data))
            }
            _ => None,
        });
        let is_over_money = !self.is_fulfilled() && self.arrived() > Some(0);
        is_over_money.then(|| Error::ClosedByPeer {
            code,
            reason: clip(data.as_deref().unwrap_or(message)).into(),
        })
    }

    /// The amount that the receiver says reached it.
    #[inline]
    pub(crate) fn arrived(&self) -> Option<u64> {
        self.packet.as_ref().map(StreamPacket::amount)
    }

    #[inline]
    pub(crate) fn frames(&self) -> &[Frame<'a>] {
        self.packet.as_ref().map_or(&[], StreamPacket::frames)
    }
}

pub(crate) struct Flights<C> {
    /// In order of sequence, and so of expiry.
    open: VecDeque<Flight<C>>,
    in_doubt: BTreeMap<u64, Flight<C>>,
}

impl<C> Flights<C> {
    pub(super) fn new() -> Self {
        Self { open: VecDeque::new(), in_doubt: BTreeMap::new() }
    }

    #[inline]
    pub(crate) fn open_count(&self) -> usize {
        self.open.len()
    }

    #[inline]
    pub(super) fn doubt_count(&self) -> usize {
        self.in_doubt.len()
    }

    #[inline]
    pub(super) fn oldest(&self) -> Option<Instant> {
        self.open.front().map(|flight| flight.sent_at)
    }

    #[inline]
    pub(super) fn push(&mut self, flight: Flight<C>) {
        self.open.push_back(flight);
    }

    #[inline]
    pub(crate) fn take(&mut self, id: PrepareId) -> Option<Flight<C>> {
        if self.open.front().is_some_and(|flight| flight.sequence == id.0) {
            return self.open.pop_front();
        }
        match self.open.binary_search_by_key(&id.0, |flight| flight.sequence) {
            Ok(index) => self.open.remove(index),
            Err(_) => self.take_doubt(id),
        }
    }

    pub(crate) fn take_oldest(&mut self) -> Option<Flight<C>> {
        self.open.pop_front()
    }

    pub(crate) fn take_doubt(&mut self, id: PrepareId) -> Option<Flight<C>> {
        self.in_doubt.remove(&id.0)
    }

    /// Keeps a flight whose money is in doubt, for a late reply or a settlement.
    #[inline]
    pub(crate) fn retire(&mut self, mut flight: Flight<C>, movement: Option<Movement>) {
        if movement.is_some_and(|movement| movement.fate == Fate::InDoubt) {
            flight.in_doubt = true;
            self.in_doubt.insert(flight.sequence, flight);
        }
    }

    pub(crate) fn doubts(&self) -> impl Iterator<Item = Doubt> {
        self.doubts_with(|_| true)
    }

    pub(crate) fn doubts_with(
        &self,
        is_wanted: impl Fn(&C) -> bool,
    ) -> impl Iterator<Item = Doubt> {
        self.in_doubt.values().filter_map(move |flight| match flight.load {
            Load::Money { amount, minimum } if is_wanted(&flight.cargo) => Some(Doubt {
                id: PrepareId(flight.sequence),
                amount,
                min_delivery: minimum,
                condition: condition_of(&flight.fulfillment),
            }),
            _ => None,
        })
    }

    pub(crate) fn trim(&mut self) {
        self.open.shrink_to_fit();
    }
}
