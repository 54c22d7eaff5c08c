//! Receipt totals for a stateless receiver that has no ledger.

use std::sync::{Mutex, PoisonError};

use hashlink::LruCache;
use ilp_stream_tokio::{StreamId, Ticket};

/// The least recently used makes way. It then starts again from zero, so its receipts understate.
const REMEMBERED_TOTALS: usize = 50_000;

/// Anyone can ask for credentials with a nonce that they have seen. Without the tag, money paid to
/// one account could raise the receipts of another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CounterKey {
    nonce: [u8; 16],
    stream: StreamId,
    tag: Option<Box<str>>,
}

#[derive(Default)]
struct Counter {
    /// The sum of the shares that are not void.
    booked: u128,
    /// The highest total in a receipt that has left.
    signed: u64,
}

/// The ticket's money by counter. There is none without receipts.
pub(super) fn shares_of(ticket: &Ticket) -> Vec<(CounterKey, u64)> {
    let Some(&nonce) = ticket.receipt_nonce() else { return Vec::new() };
    let key = |stream| CounterKey { nonce, stream, tag: ticket.tag().map(Box::from) };
    ticket.shares().iter().map(|share| (key(share.stream), share.amount)).collect()
}

pub(super) struct MemoryTotals(Mutex<LruCache<CounterKey, Counter>>);

impl MemoryTotals {
    pub(super) fn new() -> Self {
        Self(LruCache::new(REMEMBERED_TOTALS).into())
    }

    /// Counts a packet's shares, and gives the totals for its receipts.
    pub(super) fn add(&self, shares: &[(CounterKey, u64)]) -> Vec<(StreamId, u64)> {
        let totals = shares.iter().map(|(key, amount)| {
            let total = self.with(key, |counter| {
                counter.booked += u128::from(*amount);
                counter.signed.max(counter.booked.try_into().unwrap_or(u64::MAX))
            });
            (key.stream, total)
        });
        totals.collect()
    }

    /// Records what became of the Fulfill that carried `totals`.
    pub(super) fn settle(
        &self,
        shares: &[(CounterKey, u64)],
        totals: &[(StreamId, u64)],
        is_void: bool,
    ) {
        for ((key, amount), (_, total)) in shares.iter().zip(totals) {
            self.with(key, |counter| match is_void {
                true => counter.booked = counter.booked.saturating_sub((*amount).into()),
                false => counter.signed = counter.signed.max(*total),
            });
        }
    }

    fn with<T>(&self, key: &CounterKey, change: impl FnOnce(&mut Counter) -> T) -> T {
        let mut counters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut counter = counters.remove(key).unwrap_or_default();
        let result = change(&mut counter);
        counters.insert(key.clone(), counter);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(nonce: [u8; 16], tag: &str) -> CounterKey {
        CounterKey { nonce, stream: StreamId::new(1), tag: Some(tag.into()) }
    }

    fn pay(totals: &MemoryTotals, nonce: usize, amount: u64, is_void: bool) -> u64 {
        let shares = [(key((nonce as u128).to_be_bytes(), ""), amount)];
        let added = totals.add(&shares);
        totals.settle(&shares, &added, is_void);
        added[0].1
    }

    #[test]
    fn void_money_leaves_the_total() {
        let totals = MemoryTotals::new();
        assert_eq!([false, true, false].map(|void| pay(&totals, 0, 10, void)), [10, 20, 20]);
    }

    #[test]
    fn memory_is_bounded_and_a_total_in_use_is_kept() {
        let totals = MemoryTotals::new();
        for round in 1..=3 {
            assert_eq!(pay(&totals, 0, 1, false), round as u64);
            for other in 1..REMEMBERED_TOTALS {
                totals.with(&key([round; 16], &other.to_string()), |_| ());
            }
        }
        assert_eq!(totals.0.lock().unwrap().len(), REMEMBERED_TOTALS);
    }
}
