//! The running totals that receipts state.
//!
//! A counter numbers its shares from 1. A share that stands is kept only in its packet's row, so
//! receipts cost a commit one more row for each counter, and none for each packet. A share that
//! becomes void gets a row of its own. Every serial that has no such row therefore stands.

use std::fmt::Write;

use ilp_stream_tokio::StreamId;

use crate::Error;

/// The totals to sign receipts for, by stream.
pub(crate) type ReceiptTotals = Vec<(StreamId, u64)>;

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

    pub(crate) fn stream(&self) -> u8 {
        self.0[16]
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The state of one running total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counter {
    /// How many shares it has ever had.
    pub(crate) serial: i64,
    /// The sum of those that stand.
    pub(crate) booked: u128,
    /// The total of the latest one that stands, which a sender may hold a receipt for.
    pub(crate) signed: u64,
}

/// One stream's part of a packet with receipts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Share {
    pub(crate) stream: u8,
    pub(crate) serial: i64,
    pub(crate) amount: u64,
    /// The total of the share before it. That is needed only while that one stands.
    pub(crate) total_before: u64,
}

/// A share of a void packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct VoidShare {
    pub(crate) share: Share,
    /// The id of its packet.
    pub(crate) packet: i64,
    /// The counter's serial when it became void. The totals up to that one included it.
    pub(crate) voided_after: i64,
    /// Whether one of those totals belongs to a share that stands.
    pub(crate) is_covered: bool,
}

impl Counter {
    /// Counts a share, and leaves its receipt's total in `signed`. After a void that a receipt
    /// covered, the total stands still until real money has caught up with it.
    pub(crate) fn add(&mut self, stream: u8, amount: u64) -> Share {
        let total_before = self.signed;
        self.serial = self.serial.saturating_add(1);
        self.booked = self.booked.saturating_add(amount.into());
        self.signed = total_before.max(self.booked.try_into().unwrap_or(u64::MAX));
        Share { stream, serial: self.serial, amount, total_before }
    }

    /// Takes a share out. [`review`](Self::review) must follow.
    pub(crate) fn void(&mut self, share: Share, packet: i64) -> VoidShare {
        self.booked = self.booked.saturating_sub(share.amount.into());
        VoidShare { share, packet, voided_after: self.serial, is_covered: false }
    }

    /// Finds which void shares are covered, and the total that is still signed. `voids` are in
    /// order, and are all of them from some serial on whose predecessor stands.
    pub(crate) fn review(&mut self, voids: &mut [VoidShare]) {
        for run in voids.chunk_by_mut(|a, b| b.share.serial.abs_diff(a.share.serial) == 1) {
            let last = run[run.len() - 1].share.serial;
            if last == self.serial {
                self.signed = run[0].share.total_before;
            }
            run.iter_mut().for_each(|void| void.is_covered = last < void.voided_after);
        }
    }
}

impl Share {
    /// The `shares` column: each share's four numbers with spaces, and commas between shares.
    pub(crate) fn append_to(self, column: &mut String) {
        let Self { stream, serial, amount, total_before } = self;
        let comma = if column.is_empty() { "" } else { "," };
        write!(column, "{comma}{stream} {serial} {amount} {total_before}").ok();
    }

    pub(crate) fn parse_all(column: &str) -> Result<Vec<Self>, Error> {
        let parse = |text: &str| {
            let mut numbers = text.split(' ');
            Some(Self {
                stream: numbers.next()?.parse().ok()?,
                serial: numbers.next()?.parse().ok()?,
                amount: numbers.next()?.parse().ok()?,
                total_before: numbers.next()?.parse().ok()?,
            })
        };
        let shares = column.split_terminator(',').map(parse);
        shares.collect::<Option<_>>().ok_or_else(|| Error::damaged("share"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A share as a ledger that keeps every total would know it.
    struct Known {
        share: Share,
        total: u64,
        voided_after: Option<usize>,
    }

    proptest! {
        #[test]
        fn void_shares_alone_say_what_a_list_of_every_share_would(
            steps in prop::collection::vec((1..50u64, any::<Option<prop::sample::Index>>()), 1..60)
        ) {
            let (mut counter, mut all, mut voids) = (Counter::default(), Vec::new(), Vec::new());
            for (amount, to_void) in steps {
                let count = all.len();
                match to_void.filter(|_| count > 0).map(|index| index.get_mut(&mut all)) {
                    Some(Known { share, voided_after: after @ None, .. }) => {
                        *after = Some(count);
                        voids.push(counter.void(*share, 0));
                        voids.sort_by_key(|void| void.share.serial);
                        counter.review(&mut voids);
                    }
                    _ => {
                        let mut column = String::new();
                        counter.add(1, amount).append_to(&mut column);
                        let share = Share::parse_all(&column).unwrap()[0];
                        all.push(Known { share, total: counter.signed, voided_after: None });
                    }
                }
                let standing = || all.iter().filter(|it| it.voided_after.is_none());
                prop_assert_eq!(counter.signed, standing().map(|it| it.total).max().unwrap_or(0));
                prop_assert_eq!(counter.booked, standing().map(|it| u128::from(it.share.amount)).sum());
                for void in &voids {
                    let at = void.share.serial as usize - 1;
                    let later = &all[at..all[at].voided_after.unwrap()];
                    prop_assert_eq!(void.is_covered, later.iter().any(|it| it.voided_after.is_none()));
                }
            }
        }
    }
}
