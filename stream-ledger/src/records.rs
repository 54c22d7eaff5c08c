//! What goes into a ledger, and what comes back out.

use std::{fmt, str::FromStr};

use ilp_stream_tokio::{Asset, StreamId, Ticket, Timestamp};

use super::receipts::CounterKey;

/// A packet's condition, which names its booking.
pub(crate) type Condition = [u8; 32];

/// The totals to sign receipts for, by stream.
pub(crate) type ReceiptTotals = Vec<(StreamId, u64)>;

/// One packet to book.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) condition: Condition,
    pub(crate) packet_id: [u8; 32],
    pub(crate) amount: u64,
    pub(crate) asset: Asset,
    pub(crate) tag: Option<String>,
    pub(crate) time: Timestamp,
    pub(crate) receipt_nonce: Option<[u8; 16]>,
    /// The money by receipt counter. Empty without receipts.
    pub(crate) shares: Vec<(CounterKey, u64)>,
}

impl Entry {
    pub(crate) fn new(ticket: &Ticket, time: Timestamp) -> Self {
        Self {
            condition: *ticket.condition().as_bytes(),
            packet_id: *ticket.packet_id().as_bytes(),
            amount: ticket.amount(),
            asset: ticket.asset().clone(),
            tag: ticket.tag().map(str::to_owned),
            time,
            receipt_nonce: ticket.receipt_nonce().copied(),
            shares: CounterKey::shares_of(ticket),
        }
    }
}

/// Names one commit, so that a void never touches another commit's booking of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BatchId(pub(crate) i64);

/// A booking to mark void, if it exists.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Void {
    pub(crate) condition: Condition,
    /// `None` matches any commit.
    pub(crate) batch: Option<BatchId>,
}

/// The condition in hex, and then `@` and the batch if there is one.
impl fmt::Display for Void {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.condition))?;
        self.batch.map_or(Ok(()), |batch| write!(f, "@{}", batch.0))
    }
}

impl FromStr for Void {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a condition of 64 hex digits, as --csv prints it";
        let text = crate::input::trim(text);
        let (condition, batch) = text.split_once('@').unzip();
        Ok(Self {
            condition: hex::FromHex::from_hex(condition.unwrap_or(text)).map_err(|_| EXPECTED)?,
            batch: batch.map(|id| id.parse().map(BatchId)).transpose().map_err(|_| EXPECTED)?,
        })
    }
}

/// A booked packet.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub(crate) tag: Option<String>,
    pub(crate) asset: Asset,
    pub(crate) amount: u64,
    pub(crate) is_void: bool,
    /// The part of a void amount that a later packet's receipt included.
    pub(crate) covered: u64,
    pub(crate) time: Timestamp,
    pub(crate) condition: Vec<u8>,
    pub(crate) packet_id: Vec<u8>,
    pub(crate) receipt_nonce: Option<Vec<u8>>,
}

/// The sums of some records in one asset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sums {
    pub(crate) received: u128,
    pub(crate) packets: u64,
    pub(crate) void: u128,
    pub(crate) void_packets: u64,
    pub(crate) covered: u128,
}

impl Sums {
    pub(crate) fn of(record: &Record) -> Self {
        let (amount, covered) = (record.amount.into(), record.covered.into());
        if record.is_void {
            Self { void: amount, void_packets: 1, covered, ..Self::default() }
        } else {
            Self { received: amount, packets: 1, ..Self::default() }
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.received += other.received;
        self.packets += other.packets;
        self.void += other.void;
        self.void_packets += other.void_packets;
        self.covered += other.covered;
    }
}

/// All that one tag has received in one asset.
#[derive(Clone, Debug)]
pub(crate) struct TagTotal {
    pub(crate) tag: Option<String>,
    pub(crate) asset: Asset,
    pub(crate) sums: Sums,
}
