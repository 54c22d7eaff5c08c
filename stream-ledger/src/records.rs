//! What a ledger says of the money that it has booked.

use std::{fmt, ops::AddAssign, str::FromStr};

use ilp_stream_tokio::{Asset, Condition, Timestamp};

use crate::Error;

/// A booked packet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packet {
    /// The tag of its credentials.
    pub tag: Option<String>,
    /// The asset of the link that it arrived on.
    pub asset: Asset,
    /// Its money, in base units.
    pub amount: u64,
    /// Whether its Fulfill is known not to have left, so that nobody paid it.
    pub is_void: bool,
    /// The part of a void amount that a later packet's receipt included.
    pub covered: u64,
    /// When it was booked.
    pub time: Timestamp,
    /// Its condition, which no other packet in the ledger has.
    pub condition: Condition,
    /// The id that `ilp-protocol-stream` gives it. That repeats when credentials are reused.
    pub packet_id: [u8; 32],
    /// The nonce of its receipts, if its credentials ask for them.
    pub receipt_nonce: Option<[u8; 16]>,
    /// Names its credentials, and so tells two payments to one tag apart. Packets that were booked
    /// under schema 1 have none.
    pub connection_id: Option<String>,
    /// Up to 2,048 bytes of its application data, with U+FFFD for what is not UTF-8. The sender
    /// chose this text.
    pub memo: Option<String>,
}

/// The sums of some packets in one asset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sums {
    /// The money that stands, in base units.
    pub received: u128,
    /// The packets that stand.
    pub packets: u64,
    /// The money that is void.
    pub void: u128,
    /// The packets that are void.
    pub void_packets: u64,
    /// The part of the void money that receipts included, so that a verifier may have credited it.
    pub covered: u128,
}

impl From<&Packet> for Sums {
    fn from(packet: &Packet) -> Self {
        let (amount, covered) = (packet.amount.into(), packet.covered.into());
        if packet.is_void {
            Self { void: amount, void_packets: 1, covered, ..Self::default() }
        } else {
            Self { received: amount, packets: 1, ..Self::default() }
        }
    }
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.received = self.received.saturating_add(other.received);
        self.packets = self.packets.saturating_add(other.packets);
        self.void = self.void.saturating_add(other.void);
        self.void_packets = self.void_packets.saturating_add(other.void_packets);
        self.covered = self.covered.saturating_add(other.covered);
    }
}

/// All that one tag has received in one asset.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Total {
    /// The tag.
    pub tag: Option<String>,
    /// The asset.
    pub asset: Asset,
    /// Its packets, added up.
    pub sums: Sums,
}

/// Names one commit, so that a void never touches another commit's booking of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BatchId(pub(crate) i64);

/// Names a booking: by its condition, and perhaps by the commit that made it.
///
/// As text it is the condition in hex, and then `@` and a number if it names a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BookingId {
    pub(crate) condition: Condition,
    /// `None` matches any commit.
    pub(crate) batch: Option<BatchId>,
}

impl BookingId {
    /// The condition of its packet.
    pub fn condition(&self) -> Condition {
        self.condition
    }
}

impl From<Condition> for BookingId {
    fn from(condition: Condition) -> Self {
        Self { condition, batch: None }
    }
}

impl fmt::Display for BookingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.condition.as_bytes()))?;
        self.batch.map_or(Ok(()), |batch| write!(f, "@{}", batch.0))
    }
}

impl FromStr for BookingId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let malformed = || Error::invalid("expected a condition of 64 hex digits");
        let (condition, batch) = text.split_once('@').unzip();
        let condition = hex::FromHex::from_hex(condition.unwrap_or(text));
        Ok(Self {
            condition: Condition::new(condition.map_err(|_| malformed())?),
            batch: batch.map(|id| id.parse().map(BatchId)).transpose().map_err(|_| malformed())?,
        })
    }
}
