//! The running totals that receipts state. Both stores keep them by these rules.

use std::collections::{BTreeMap, BTreeSet};

use ilp_stream_tokio::{StreamId, Ticket};

use super::entry::{Entry, ReceiptTotals};

/// Names a running total: the receipt nonce, one byte of stream id, and the tag.
///
/// Anyone can ask for credentials with a nonce that they have seen. Without the tag, money paid
/// to one account could raise the receipts of another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CounterKey(Vec<u8>);

impl CounterKey {
    pub(crate) fn new(nonce: &[u8; 16], stream: u8, tag: Option<&str>) -> Self {
        Self([nonce, &[stream][..], tag.unwrap_or_default().as_bytes()].concat())
    }

    /// The ticket's money by counter. Receipts exist only for stream ids that fit in a byte.
    pub(crate) fn shares_of(ticket: &Ticket) -> Vec<(Self, u64)> {
        let Some(nonce) = ticket.receipt_nonce() else { return Vec::new() };
        let shares = ticket.shares().iter().filter_map(|share| {
            let stream = share.stream.get().try_into().ok()?;
            Some((Self::new(nonce, stream, ticket.tag()), share.amount))
        });
        shares.collect()
    }

    pub(crate) fn stream(&self) -> StreamId {
        StreamId::new(self.0[16].into())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The state of one running total.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counter {
    /// How many shares it has ever had.
    pub(crate) serial: i64,
    /// The sum of those that are not void.
    pub(crate) booked: u128,
    /// The highest total among those that are not void, which a sender may hold a receipt for.
    pub(crate) signed: u64,
}

impl Counter {
    /// Gives the total for the new share's receipt. After a void that a receipt covered, the
    /// total stands still until real money has caught up with it.
    pub(crate) fn add(&mut self, amount: u64) -> u64 {
        self.serial += 1;
        self.booked += u128::from(amount);
        self.signed = self.signed.max(self.booked.try_into().unwrap_or(u64::MAX));
        self.signed
    }
}

/// One row of the `receipts` table.
pub(crate) struct Line<'a> {
    pub(crate) key: &'a CounterKey,
    pub(crate) serial: i64,
    pub(crate) condition: &'a [u8],
    pub(crate) amount: u64,
    pub(crate) total: u64,
}

/// The counters that a batch touches, and the rows that it adds.
pub(crate) struct Tally<'a> {
    pub(crate) counters: BTreeMap<&'a CounterKey, Counter>,
    pub(crate) lines: Vec<Line<'a>>,
}

impl<'a> Tally<'a> {
    /// The counters to load, in the order in which every receiver locks them.
    pub(crate) fn keys(entries: &'a [Entry]) -> BTreeSet<&'a CounterKey> {
        entries.iter().flat_map(|entry| &entry.shares).map(|(key, _)| key).collect()
    }

    pub(crate) fn new(counters: BTreeMap<&'a CounterKey, Counter>) -> Self {
        Self { counters, lines: Vec::new() }
    }

    pub(crate) fn add(&mut self, entry: &'a Entry) -> ReceiptTotals {
        let totals = entry.shares.iter().map(|&(ref key, amount)| {
            let counter = self.counters.entry(key).or_default();
            let total = counter.add(amount);
            let (serial, condition) = (counter.serial, &entry.condition);
            self.lines.push(Line { key, serial, condition, amount, total });
            (key.stream(), total)
        });
        totals.collect()
    }
}
