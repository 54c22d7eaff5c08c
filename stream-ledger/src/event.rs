//! What the feed says, and the place in it.

use std::{fmt, str::FromStr};

use crate::{Error, Invoice, Packet};

/// Something that happened in a ledger. Each shows its subject as it was at that moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A packet was booked.
    Packet(Packet),
    /// A packet of an earlier event became void. Its `covered` is today's.
    Void(Packet),
    /// An invoice was created, or its status changed. The packets that did that come before.
    Invoice(Invoice),
}

impl Event {
    /// The tag of its packet or invoice.
    pub fn tag(&self) -> Option<&str> {
        match self {
            Self::Packet(packet) | Self::Void(packet) => packet.tag.as_deref(),
            Self::Invoice(invoice) => Some(&invoice.tag),
        }
    }
}

/// The place of an [`Event`] in one ledger's feed. Store it as text, whose form means nothing.
/// Later events have greater cursors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    /// A row of the `events` table, which stands for all the packets of a commit.
    pub(crate) position: i64,
    /// The id of one of those packets, or zero.
    pub(crate) packet: i64,
    /// The time of that row. With it, a cursor of another ledger is told from one of this.
    pub(crate) stamp: i64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "e{}-{}-{}", self.position, self.packet, self.stamp)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let mut numbers = text.strip_prefix(['e', 'E'])?.splitn(3, '-').map(str::parse);
            let mut next = || numbers.next()?.ok();
            Some(Self { position: next()?, packet: next()?, stamp: next()? })
        };
        parse().ok_or_else(|| Error::invalid("expected the whole cursor of an event"))
    }
}
