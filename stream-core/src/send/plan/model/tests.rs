use alloc::{vec, vec::Vec};

use proptest::prelude::*;

use super::*;
use crate::seeded;

fn split(rate: Ratio, floor: Ratio, mut remaining: u64, limit: u64) -> Option<Vec<Portion>> {
    let mut splitter = Model::new(rate, floor);
    let mut portions = Vec::new();
    while remaining > 0 {
        portions.push(splitter.next(remaining, limit, Rounding::LastPacket)?);
        remaining -= portions.last()?.amount;
    }
    Some(portions)
}

/// Tries every split.
fn has_valid_split(rate: Ratio, floor: Ratio, total: usize, limit: usize) -> bool {
    let meets = |amount: usize, minimum: u64| rate.mul_floor(amount as u64) >= minimum.max(1);
    let mut possible = vec![false; total + 1];
    for left in 1..=total {
        possible[left] = (left <= limit && meets(left, floor.mul_floor(left as u64)))
            || (1..=limit.min(left))
                .any(|first| possible[left - first] && meets(first, floor.mul_ceil(first as u64)));
    }
    possible[total]
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn leaves_no_dust_wherever_a_valid_split_exists(
        (numerator, denominator) in (1..40u64, 1..120u64),
        kept in prop::sample::select(vec![100, 99, 95, 80, 0]),
        total in 1..400u64,
        limit in 1..90u64,
    ) {
        let rate = Ratio::of(numerator, denominator);
        let floor = rate.times(Ratio::percent(kept)).unwrap();
        let exists = has_valid_split(rate, floor, total as usize, limit as usize);
        prop_assert_eq!(split(rate, floor, total, limit).is_some(), exists);
        let runs = Model::new(rate, floor).runs(total, limit, Rounding::LastPacket);
        let sum = runs.map(|runs| runs.iter().map(|run| run.amount * run.count).sum::<u64>());
        prop_assert_eq!(sum, exists.then_some(total));
    }

    #[test]
    fn every_portion_meets_the_floor_over_all_of_u64(
        shifts in [0..64u32, 0..64, 0..64, 0..64],
        values in any::<[u64; 4]>(),
        kept in 0..=100u64,
    ) {
        let [numerator, denominator, remaining, limit] = core::array::from_fn(|at| (values[at] >> shifts[at]).max(1));
        let rate = Ratio::of(numerator, denominator);
        let floor = rate.times(Ratio::percent(kept)).unwrap();
        if let Some(portion) = Model::new(rate, floor).next(remaining, limit, Rounding::LastPacket) {
            prop_assert!((1..=remaining.min(limit)).contains(&portion.amount));
            prop_assert!((1..=rate.mul_floor(portion.amount)).contains(&portion.minimum));
            let due = if portion.rounds_down { floor.mul_floor(remaining) } else { floor.mul_ceil(portion.amount) };
            prop_assert_eq!(portion.minimum, due.max(1));
            prop_assert!(!portion.rounds_down || portion.amount == remaining);
        }
    }
}

#[test]
fn prefers_the_size_that_wastes_nothing() {
    let portions = split(Ratio::of(3, 4), Ratio::ZERO, 4000, 10).unwrap();
    assert_eq!(portions[0].amount, 8);
}

#[test]
fn only_money_with_no_end_sends_a_part_of_what_does_not_convert_whole() {
    let mut model = Model::new(Ratio::of(1, 10), Ratio::of(1, 8));
    assert_eq!(model.next(25, 100, Rounding::LastPacket), None);
    let mut model = Model::new(Ratio::of(1, 10), Ratio::of(99, 1000));
    assert_eq!(model.next(25, 100, Rounding::Never).map(|portion| portion.amount), Some(20));
}
