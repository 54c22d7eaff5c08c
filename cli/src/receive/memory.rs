//! Receipt totals for a stateless receiver that has no ledger.

use std::{
    collections::HashMap,
    mem,
    sync::{Mutex, PoisonError},
};

use ilp_stream_tokio::StreamId;

use crate::ledger::{Counter, CounterKey, ReceiptTotals};

/// A total is kept until at least this many others have been used after it. Twice as many are
/// held at most. A forgotten total starts again from zero, so its receipts understate.
const REMEMBERED_TOTALS: usize = 50_000;

#[derive(Default)]
pub(super) struct MemoryTotals(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: HashMap<CounterKey, Counter>,
    old: HashMap<CounterKey, Counter>,
}

impl Generations {
    fn counter(&mut self, key: &CounterKey) -> &mut Counter {
        let counter = self.young.remove(key).or_else(|| self.old.remove(key)).unwrap_or_default();
        if self.young.len() >= REMEMBERED_TOTALS {
            self.old = mem::take(&mut self.young);
        }
        self.young.entry(key.clone()).or_insert(counter)
    }
}

impl MemoryTotals {
    /// Counts a packet's shares, and gives the totals for its receipts.
    pub(super) fn add(&self, shares: &[(CounterKey, u64)]) -> ReceiptTotals {
        let totals = shares.iter().map(|(key, amount)| {
            // A total counts as signed only once its receipt has left.
            let total = self.with(key, |counter| {
                let signed = counter.signed;
                counter.add(*amount);
                mem::replace(&mut counter.signed, signed)
            });
            (key.stream(), total)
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
        change(self.0.lock().unwrap_or_else(PoisonError::into_inner).counter(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pay(totals: &MemoryTotals, nonce: usize, amount: u64, is_void: bool) -> u64 {
        let shares = [(CounterKey::new(&(nonce as u128).to_be_bytes(), 1, None), amount)];
        let added = totals.add(&shares);
        totals.settle(&shares, &added, is_void);
        added[0].1
    }

    #[test]
    fn void_money_leaves_the_total() {
        let totals = MemoryTotals::default();
        assert_eq!([false, true, false].map(|void| pay(&totals, 0, 10, void)), [10, 20, 20]);
    }

    #[test]
    fn memory_is_bounded_and_a_total_in_use_is_kept() {
        let totals = MemoryTotals::default();
        for round in 1..=3 {
            assert_eq!(pay(&totals, 0, 1, false), round as u64);
            for other in 1..REMEMBERED_TOTALS {
                totals.with(&CounterKey::new(&[round; 16], 1, Some(&other.to_string())), |_| ());
            }
        }
        let held = totals.0.lock().unwrap();
        assert!(held.young.len() + held.old.len() <= 2 * REMEMBERED_TOTALS);
    }
}
