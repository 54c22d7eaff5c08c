//! What a void takes back: from the totals, from receipt counters and from invoices.

use std::collections::{BTreeMap, BTreeSet};

use ilp_stream_tokio::{Asset, Condition, Timestamp};

use super::{Counter, CounterKey, Share, VoidShare};
use crate::{Invoice, Sums};

/// Names a row of the totals. The empty tag stands for none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Account {
    pub(crate) tag: String,
    pub(crate) code: String,
    pub(crate) scale: u8,
}

impl Account {
    pub(crate) fn new(tag: Option<&str>, asset: &Asset) -> Self {
        let tag = tag.unwrap_or_default().into();
        Self { tag, code: asset.code().into(), scale: asset.scale() }
    }
}

/// A packet that has just been marked void.
pub(crate) struct VoidPacket {
    pub(crate) id: i64,
    pub(crate) condition: Condition,
    pub(crate) account: Account,
    pub(crate) amount: u64,
    pub(crate) shares: Vec<(CounterKey, Share)>,
}

/// What changes in one row of the totals.
#[derive(Clone, Copy, Default)]
struct Change {
    void: u128,
    void_packets: u64,
    covered: i128,
}

/// Works out what follows from some voids.
pub(crate) struct Reversal<'a> {
    /// The new void shares of each counter.
    shares: BTreeMap<&'a CounterKey, Vec<(Share, &'a VoidPacket)>>,
    totals: BTreeMap<Account, Change>,
}

impl<'a> Reversal<'a> {
    pub(crate) fn new(packets: &'a [VoidPacket]) -> Self {
        let mut reversal = Self { shares: BTreeMap::new(), totals: BTreeMap::new() };
        for packet in packets {
            let change = reversal.totals.entry(packet.account.clone()).or_default();
            change.void += u128::from(packet.amount);
            change.void_packets += 1;
            for (key, share) in &packet.shares {
                reversal.shares.entry(key).or_default().push((*share, packet));
            }
        }
        reversal
    }

    /// Each counter that is touched, and the lowest serial that has become void in it.
    pub(crate) fn counters(&self) -> Vec<(&'a CounterKey, i64)> {
        let lowest = |shares: &[(Share, _)]| shares.iter().map(|(share, _)| share.serial).min();
        self.shares.iter().filter_map(|(key, shares)| Some((*key, lowest(shares)?))).collect()
    }

    pub(crate) fn tags(&self) -> BTreeSet<&str> {
        self.totals.keys().map(|account| &*account.tag).collect()
    }

    /// Updates a counter, and gives the void shares to insert or update. `earlier` are its void
    /// shares from the start of the last run that begins below the new ones.
    pub(crate) fn revise_counter(
        &mut self,
        key: &CounterKey,
        counter: &mut Counter,
        earlier: Vec<(VoidShare, Account)>,
    ) -> Vec<VoidShare> {
        let new = self.shares.get(key).into_iter().flatten();
        let new =
            new.map(|&(share, packet)| (counter.void(share, packet.id), packet.account.clone()));
        let mut all: Vec<_> = new.map(|it| (it, true)).collect();
        all.extend(earlier.into_iter().map(|it| (it, false)));
        all.sort_by_key(|((void, _), _)| void.share.serial);
        let mut reviewed: Vec<_> = all.iter().map(|((void, _), _)| *void).collect();
        counter.review(&mut reviewed);
        let changed =
            all.into_iter().zip(reviewed).filter_map(|(((before, account), is_new), after)| {
                let sign = i128::from(after.is_covered) - i128::from(before.is_covered);
                (is_new || sign != 0).then(|| {
                    self.totals.entry(account).or_default().covered +=
                        sign * i128::from(after.share.amount);
                    after
                })
            });
        changed.collect()
    }

    /// Each row of the totals that changes, given what it was `before`. The counters come first.
    pub(crate) fn revise_totals(self, before: impl Fn(&Account) -> Sums) -> Vec<(Account, Sums)> {
        let revise = |(account, change): (Account, Change)| {
            let before = before(&account);
            let sums = Sums {
                received: before.received.saturating_sub(change.void),
                packets: before.packets.saturating_sub(change.void_packets),
                void: before.void.saturating_add(change.void),
                void_packets: before.void_packets.saturating_add(change.void_packets),
                covered: before.covered.saturating_add_signed(change.covered),
            };
            (account, sums)
        };
        self.totals.into_iter().map(revise).collect()
    }

    /// Gives an invoice its room back, and says whether its status changed.
    pub(crate) fn revise_invoice(&self, invoice: &mut Invoice, now: Timestamp) -> bool {
        let change = self.totals.get(&Account::new(Some(&invoice.tag), &invoice.asset));
        invoice.received = invoice.received.saturating_sub(change.map_or(0, |change| change.void));
        invoice.review(now)
    }
}
