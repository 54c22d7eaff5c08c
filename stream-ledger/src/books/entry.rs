//! What is kept of a ticket.

use ilp_stream_tokio::{Asset, Condition, Order, Ticket, Timestamp, rng, sans_io::rand_core::Rng};

use super::{CounterKey, now};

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
    pub(crate) connection_id: String,
    pub(crate) memo: Option<String>,
    /// The money by receipt counter. Empty without receipts.
    pub(crate) shares: Vec<(CounterKey, u64)>,
}

impl Entry {
    pub(crate) fn of(ticket: &Ticket) -> Self {
        let data = ticket.application_data();
        let memo = &data[..data.len().min(Order::MAX_APPLICATION_DATA_LEN)];
        // Receipts exist only for stream ids that fit in a byte.
        let shares = ticket.shares().iter().filter_map(|share| {
            let (nonce, stream) = (ticket.receipt_nonce()?, share.stream.get().try_into().ok()?);
            Some((CounterKey::new(nonce, stream, ticket.tag()), share.amount))
        });
        Self {
            condition: ticket.condition(),
            packet_id: *ticket.packet_id().as_bytes(),
            amount: ticket.amount(),
            asset: ticket.asset().clone(),
            tag: ticket.tag().map(str::to_owned),
            time: now(),
            receipt_nonce: ticket.receipt_nonce().copied(),
            connection_id: ticket.connection_id().into(),
            memo: (!memo.is_empty()).then(|| String::from_utf8_lossy(memo).into_owned()),
            shares: shares.collect(),
        }
    }

    /// A packet that nobody sent, for a write that is rolled back.
    pub(crate) fn for_rehearsal() -> Self {
        let mut bytes = [0; 32];
        rng().fill_bytes(&mut bytes);
        Self {
            condition: Condition::new(bytes),
            packet_id: bytes,
            amount: 1,
            asset: Asset::new("XXX", 0),
            tag: None,
            time: now(),
            receipt_nonce: None,
            connection_id: "rehearsal".into(),
            memo: None,
            shares: Vec::new(),
        }
    }
}
