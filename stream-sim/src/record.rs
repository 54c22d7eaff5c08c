//! What passes between the ends and the path.

use std::fmt::{self, Write};

use ilp_stream_core::{
    Outcome, PrepareId,
    packet::{Prepare, Reject, Reply},
    wire::{Frame, Keys, StreamPacket},
};

/// Names a client, a payment or a connection that the server accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EndId(pub(crate) usize);

impl EndId {
    /// The receiver itself, in a [`Record`] of a Prepare that reached no connection.
    pub const RECEIVER: Self = Self(usize::MAX);
}

impl fmt::Display for EndId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::RECEIVER { f.write_str("receiver") } else { write!(f, "end {}", self.0) }
    }
}

/// Names one Prepare's trip through a [`Network`](crate::Network). A copy has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PacketNumber(pub(crate) u64);

impl fmt::Display for PacketNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// A packet entering or leaving an end, exactly as that end saw it.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants describe their fields")]
pub enum Record {
    /// `end` sent a Prepare, which it calls `id`.
    #[non_exhaustive]
    Sent { end: EndId, packet: PacketNumber, id: PrepareId, prepare: Prepare },
    /// `end` took a Prepare, and owes one reply.
    #[non_exhaustive]
    Arrived { end: EndId, packet: PacketNumber, prepare: Prepare },
    /// `end` gave that reply.
    #[non_exhaustive]
    Answered { end: EndId, packet: PacketNumber, reply: Reply },
    /// `end` heard what became of a Prepare that it sent.
    #[non_exhaustive]
    Heard { end: EndId, packet: PacketNumber, id: PrepareId, outcome: Outcome },
}

impl Record {
    /// The end that saw it.
    pub fn end(&self) -> EndId {
        match *self {
            Self::Sent { end, .. }
            | Self::Arrived { end, .. }
            | Self::Answered { end, .. }
            | Self::Heard { end, .. } => end,
        }
    }

    pub(crate) fn describe(&self, keys: Option<&Keys>) -> String {
        match self {
            Self::Sent { end, packet, prepare, .. } => {
                format!("{end} sends {packet} of {}{}", prepare.amount, frames(&prepare.data, keys))
            }
            Self::Arrived { end, packet, prepare } => {
                format!("{end} takes {packet} of {}", prepare.amount)
            }
            Self::Answered { end, packet, reply } => {
                format!("{end} answers {packet}: {}{}", verdict(reply), frames(reply.data(), keys))
            }
            Self::Heard { end, packet, outcome: Outcome::Reply(reply), .. } => {
                format!("{end} hears of {packet}: {}", verdict(reply))
            }
            Self::Heard { end, packet, outcome, .. } => {
                format!("{end} hears of {packet}: {outcome:?}")
            }
        }
    }
}

fn verdict(reply: &Reply) -> String {
    match reply {
        Reply::Fulfill(_) => "Fulfill".into(),
        Reply::Reject(reject) => format!("{} {:?}", reject.code(), reject.message()),
    }
}

fn frames(envelope: &[u8], keys: Option<&Keys>) -> String {
    let plaintext = keys.and_then(|keys| keys.open(envelope)).unwrap_or_default();
    let Ok(packet) = StreamPacket::decode(&plaintext) else { return String::new() };
    let mut text = format!(" [sequence {}, amount {}]", packet.sequence(), packet.amount());
    for frame in packet.frames() {
        // Writing to a `String` cannot fail.
        let _ = match frame {
            Frame::StreamData { stream, offset, data } => {
                write!(text, " StreamData({stream}, {offset}+{})", data.len())
            }
            Frame::StreamReceipt { stream, .. } => write!(text, " StreamReceipt({stream})"),
            other => write!(text, " {other:?}"),
        };
    }
    text
}

/// Whether `reject` is a receiver's word that it has had the packet before, which proves nothing
/// about its money.
pub(crate) fn is_replay(reject: &Reject) -> bool {
    reject.message() == "the packet was fulfilled before"
}
