//! Which doubts a receiver's total accounts for.
//!
//! A total names no packets. Each that arrived brought at least its minimum and less than the
//! highest quoted rate gives, so a set of them *fits* if the total lies between those two sums.
//! Packets of one size are interchangeable, so a set is a count for each size.

use alloc::{vec, vec::Vec};

use ilpv4_packet::Timestamp;

use super::{Entry, Record};
use crate::{Ratio, Settlement};

/// The most sets that are tried. A payment has few sizes, and beyond this nothing is settled.
const MAX_SETS: u32 = 1 << 20;
/// A packet whose minimum is more than one part in this many below its worth says too little of
/// what it brought. A few such packets would account for a total as well as many.
const LOOSENESS: u128 = 16;

/// The records of one amount and minimum.
struct Size {
    records: Vec<Record>,
    each: Sums,
}

/// What some packets cost, and the least and the most that they can have delivered.
#[derive(Clone, Copy, Default)]
struct Sums {
    amount: u128,
    least: u128,
    most: u128,
}

impl Sums {
    fn of(record: &Record, high_rate: Option<Ratio>) -> Self {
        let least = record.min_delivery.max(1);
        let most =
            high_rate.map_or(u64::MAX, |rate| rate.mul_ceil(record.amount).saturating_sub(1));
        Self { amount: record.amount.into(), least: least.into(), most: most.max(least).into() }
    }

    fn plus(self, count: u128, each: Self) -> Self {
        Self {
            amount: self.amount + count * each.amount,
            least: self.least + count * each.least,
            most: self.most + count * each.most,
        }
    }
}

/// `surplus` is what the total has beyond the packets that are known to have arrived.
pub(super) fn weigh(
    mut records: Vec<Record>,
    surplus: u64,
    high_rate: Option<Ratio>,
    as_of: Timestamp,
) -> Vec<Entry> {
    let surplus = u128::from(surplus);
    let sums_of = |record: &Record| Sums::of(record, high_rate);
    let all = records.iter().fold(Sums::default(), |sums, it| sums.plus(1, sums_of(it)));
    // What an earlier total denied may stand in for another packet, so only all can come back.
    records.retain(|record| record.receiver_says.is_none() || all.least <= surplus);
    let is_final = records.iter().all(|record| record.expires_at <= as_of);
    let is_tight = |it: Sums| it.most - it.least <= it.most.div_ceil(LOOSENESS);
    let takes_dearest = is_final && records.iter().map(sums_of).all(is_tight);
    if all.most <= surplus || takes_dearest && all.least <= surplus {
        return share(&records, surplus, sums_of);
    }
    records.sort_by_key(|record| (record.amount, record.min_delivery));
    let sizes = records.chunk_by(|a, b| (a.amount, a.min_delivery) == (b.amount, b.min_delivery));
    let mut sizes: Vec<_> =
        sizes.map(|it| Size { records: it.to_vec(), each: sums_of(&it[0]) }).collect();
    sizes.sort_by_key(|size| size.records.len());
    let Some(Sets { dearest, fitting }) = search(&sizes, surplus) else { return Vec::new() };
    // Which packets of one size came is unknown, so those that are left open must all be denied.
    let is_whole = |(size, count): (&Size, &usize)| [0, size.records.len()].contains(count);
    let is_certain = fitting == 1 && (is_final || sizes.iter().zip(&dearest).all(is_whole));
    if !takes_dearest && !is_certain {
        return Vec::new();
    }
    let (mut paid, mut denied) = (Vec::new(), Vec::new());
    for (size, count) in sizes.iter().zip(dearest) {
        paid.extend(&size.records[..count]);
        denied
            .extend(size.records[count..].iter().filter(|_| is_final).map(|&it| Entry::Denied(it)));
    }
    [share(&paid, surplus, sums_of), denied].concat()
}

/// Closes `records` as paid, each with its minimum and as much more of `surplus` as it can have brought.
fn share(records: &[Record], surplus: u128, sums_of: impl Fn(&Record) -> Sums) -> Vec<Entry> {
    let mut spare = surplus - records.iter().map(|it| sums_of(it).least).sum::<u128>();
    let close = |record: &Record| {
        let Sums { least, most, .. } = sums_of(record);
        let delivered = most.min(least + spare);
        spare -= delivered - least;
        Entry::Closed(*record, Settlement::Delivered(delivered.try_into().unwrap_or(u64::MAX)))
    };
    records.iter().map(close).collect()
}

struct Sets {
    /// The counts of the set that cost the most, among those whose minimums the total covers. What
    /// really arrived cost no more, so freeing the rest cannot pay twice.
    dearest: Vec<usize>,
    /// How many sets fit.
    fitting: u128,
}

/// Counts through every set like an odometer. The count of the last size follows from the others.
fn search(sizes: &[Size], surplus: u128) -> Option<Sets> {
    let (last, others) = sizes.split_last()?;
    let (mut counts, mut sums) = (vec![0; others.len()], Sums::default());
    let (mut sets, mut highest) = (Sets { dearest: vec![0; sizes.len()], fitting: 0 }, 0);
    for _ in 0..MAX_SETS {
        let most = ((surplus - sums.least) / last.each.least).min(last.records.len() as u128);
        let fewest = surplus.saturating_sub(sums.most).div_ceil(last.each.most);
        sets.fitting += (most + 1).saturating_sub(fewest);
        let amount = sums.plus(most, last.each).amount;
        if amount > highest {
            (highest, sets.dearest) = (amount, [&counts[..], &[most as usize]].concat());
        }
        let advanced = others.iter().zip(&mut counts).any(|(size, count)| {
            let has_room = *count < size.records.len() && sums.least + size.each.least <= surplus;
            if has_room {
                (*count, sums) = (*count + 1, sums.plus(1, size.each));
            } else {
                let taken = Sums::default().plus(core::mem::take(count) as u128, size.each);
                sums = Sums {
                    amount: sums.amount - taken.amount,
                    least: sums.least - taken.least,
                    most: sums.most - taken.most,
                };
            }
            has_room
        });
        if !advanced {
            return Some(sets);
        }
    }
    None
}
