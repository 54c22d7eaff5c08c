//! What came back for a Prepare, and what that means for its money.

use alloc::{boxed::Box, string::String};

use ilpv4_packet::{ErrorClass, PacketType, Reject, Reply};

use super::packet::{PacketKind, SentPacket, Standing};
use crate::{
    Error, Settlement,
    error::clip,
    refusal::Refusal,
    totals::{Fate, Movement},
    wire::{Frame, Keys, Scratch, StreamPacket},
};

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
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}

/// How a Prepare ended, once its fulfillment has been checked.
#[derive(Clone, Copy, Debug)]
pub(super) enum Disposition<'a> {
    Fulfilled,
    Rejected(&'a Reject),
    WrongFulfillment,
    NotSent(&'a str),
    Refused(&'a str),
    Lost(&'a str),
    /// Its expiry passed in silence.
    TimedOut,
    /// It waited for the journal, and was never given to the link.
    Withheld,
}

/// Who says how much arrived.
enum Witness<'a> {
    Nobody,
    /// The peer, in its own reply to this very Prepare (RFC 29 §5.2).
    Peer(StreamPacket<'a>),
    /// The application or the receiver's books, which have settled a doubt and may know the amount.
    Application(Option<u64>),
}

/// An [`Outcome`] that has been checked against its Prepare and decrypted.
pub(crate) struct Response<'a> {
    pub(super) disposition: Disposition<'a>,
    witness: Witness<'a>,
}

/// A Prepare that has ended, for its owner to book.
pub(crate) struct Resolved<'a, P> {
    pub(crate) sequence: u64,
    pub(crate) kind: PacketKind,
    pub(crate) payload: P,
    pub(crate) response: Response<'a>,
    /// What became of its money, if it had any and the receiver is not still being asked.
    pub(crate) movement: Option<Movement>,
    /// Why its lane can send no more, if it failed for good.
    pub(crate) failure: Option<Box<Error>>,
    /// Why no more money may leave, if it was paid and did not deliver (money rule 9).
    pub(crate) breach: Option<Box<Error>>,
}

impl<'a> Response<'a> {
    pub(super) fn without_reply(disposition: Disposition<'a>) -> Self {
        Self { disposition, witness: Witness::Nobody }
    }

    pub(super) fn from_settlement(settlement: Settlement) -> Self {
        let (disposition, arrived) = match settlement {
            Settlement::Paid => (Disposition::Fulfilled, None),
            Settlement::Delivered(arrived) => (Disposition::Fulfilled, Some(arrived)),
            Settlement::Unpaid => (Disposition::NotSent(""), None),
        };
        Self { disposition, witness: Witness::Application(arrived) }
    }

    #[inline(always)]
    pub(super) fn read<P>(
        keys: &Keys,
        sent: &SentPacket<P>,
        outcome: &'a Outcome,
        scratch: &'a mut Scratch,
    ) -> Self {
        let (disposition, packet_type, data) = match outcome {
            Outcome::Reply(Reply::Fulfill(fulfill)) => {
                let is_unfulfillable = sent.kind.is_probe() || sent.kind == PacketKind::Query;
                if fulfill.fulfillment != sent.fulfillment || is_unfulfillable {
                    return Self::without_reply(Disposition::WrongFulfillment);
                }
                (Disposition::Fulfilled, PacketType::Fulfill, &fulfill.data)
            }
            // Something on the way sent the Prepare twice, and the other copy may have been paid.
            Outcome::Reply(Reply::Reject(reject))
                if matches!(sent.kind, PacketKind::Money(_)) && Refusal::REPLAYED.is(reject) =>
            {
                return Self::without_reply(Disposition::Lost(
                    "the packet reached the receiver twice",
                ));
            }
            // Some receivers put STREAM data under F04 and F05, so any code is tried.
            Outcome::Reply(Reply::Reject(reject)) => {
                (Disposition::Rejected(reject), PacketType::Reject, reject.data())
            }
            Outcome::NotSent(why) => return Self::without_reply(Disposition::NotSent(why)),
            Outcome::Refused(why) => return Self::without_reply(Disposition::Refused(why)),
            Outcome::Lost(why) => return Self::without_reply(Disposition::Lost(why)),
        };
        // A connector can attach any earlier reply, so the type and the sequence must match too.
        let witness = match keys.cipher.open(data, scratch).map(StreamPacket::decode) {
            Some(Ok(it)) if it.packet_type() == packet_type && it.sequence() == sent.sequence => {
                Witness::Peer(it)
            }
            _ => Witness::Nobody,
        };
        Self { disposition, witness }
    }

    /// What becomes of the packet's money, if it has any (money rules 2, 3 and 9).
    #[inline(always)]
    pub(super) fn movement<P>(&self, sent: &SentPacket<P>) -> Option<Movement> {
        let PacketKind::Money(portion) = sent.kind else { return None };
        let fate = match self.disposition {
            Disposition::Fulfilled => {
                let stated = match self.witness {
                    Witness::Application(arrived) => arrived,
                    _ => self.arrived(),
                };
                let delivered = stated.unwrap_or(portion.minimum);
                Fate::Paid { delivered, is_assumed: stated.is_none() }
            }
            Disposition::Rejected(_)
            | Disposition::NotSent(_)
            | Disposition::Refused(_)
            | Disposition::Withheld => Fate::Unpaid,
            // A wrong fulfillment is a sign of crossed replies, so ours may still be paid.
            Disposition::Lost(_) | Disposition::TimedOut | Disposition::WrongFulfillment => {
                Fate::InDoubt
            }
        };
        let (amount, rounds_down) = (portion.amount, portion.rounds_down);
        Some(Movement {
            amount,
            minimum: portion.minimum,
            was_in_doubt: matches!(sent.standing, Standing::InDoubt(_)),
            rounds_down,
            fate,
        })
    }

    pub(crate) fn is_fulfilled(&self) -> bool {
        matches!(self.disposition, Disposition::Fulfilled)
    }

    /// Whether it carries the peer's own reply.
    pub(crate) fn is_authentic(&self) -> bool {
        matches!(self.witness, Witness::Peer(_))
    }

    pub(super) fn is_settlement(&self) -> bool {
        matches!(self.witness, Witness::Application(_))
    }

    /// Whether the packet did not reach the peer, and a copy of its frames might.
    pub(super) fn may_pass_later(&self) -> bool {
        match self.disposition {
            _ if self.is_authentic() => false,
            Disposition::Rejected(reject) => reject.code().class() != ErrorClass::Final,
            Disposition::Fulfilled | Disposition::WrongFulfillment | Disposition::Refused(_) => {
                false
            }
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
    pub(crate) fn arrived(&self) -> Option<u64> {
        if let Witness::Peer(packet) = &self.witness { Some(packet.amount()) } else { None }
    }

    /// The frames of the peer's own reply.
    pub(crate) fn frames(&self) -> &[Frame<'a>] {
        if let Witness::Peer(packet) = &self.witness { packet.frames() } else { &[] }
    }
}

#[cfg(test)]
mod tests;
