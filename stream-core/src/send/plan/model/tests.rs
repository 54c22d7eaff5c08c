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

fn next_amount(rate: Ratio, floor: Ratio, remaining: u64, limit: u64) -> Option<u64> {
    Model::new(rate, floor).next(remaining, limit, Rounding::LastPacket).map(|it| it.amount)
}

#[test]
fn a_model_serves_only_its_own_rate_and_floor() {
    let (one, half) = (Ratio::ONE, Ratio::of(1, 2));
    let serves = [(one, half), (one, one), (half, half)]
        .map(|(rate, floor)| Model::new(one, half).is_for(rate, floor));
    assert_eq!(serves, [true, false, false]);
}

#[test]
fn the_last_packet_is_left_at_least_half_of_the_limit() {
    let amounts =
        [10_100, 14_999, 15_000].map(|it| next_amount(Ratio::ONE, Ratio::ONE, it, 10_000));
    assert_eq!(amounts, [5100, 9999, 10_000].map(Some));
}

#[test]
fn a_packet_carries_more_than_its_step_needs_only_where_the_last_could_not() {
    // Every amount from 10 to 15 delivers one unit.
    let amounts = [25, 26, 29].map(|it| next_amount(Ratio::of(1, 10), Ratio::ZERO, it, 15));
    assert_eq!(amounts, [10, 11, 14].map(Some));
}

#[test]
fn packets_of_one_amount_make_one_run() {
    let runs = Model::new(Ratio::ONE, Ratio::ONE).runs(1_000_100, 1000, Rounding::Never);
    assert_eq!(runs.unwrap(), [Run { amount: 1000, count: 999 }, Run { amount: 550, count: 2 }]);
}

#[test]
fn a_smaller_packet_is_preferred_only_if_it_saves_more_than_a_thousandth() {
    // Multiples of three lose nothing. These limits lose one part in 994, 1000 and 1006.
    let mut model = Model::new(Ratio::of(2, 3), Ratio::ZERO);
    let amounts = [497, 500, 503].map(|limit| model.part(limit).map(|it| it.amount));
    assert_eq!(amounts, [495, 500, 503].map(Some));
}

#[test]
fn with_no_slippage_an_amount_that_converts_exactly_is_found_far_below_the_limit() {
    let rate = Ratio::of(9999, 10_000);
    let part = |floor, limit| Model::new(rate, floor).part(limit).map(|it| it.amount);
    assert_eq!(part(rate, 19_999), Some(10_000));
    assert_eq!(part(rate, 9999), None);
    assert_eq!(part(Ratio::of(10_000, 10_001), 19_999), None);
}

#[test]
fn the_least_demanding_amount_needs_no_higher_a_rate_than_any_other() {
    for (numerator, denominator) in [(0, 1), (1, 7), (5, 13), (99, 100), (22, 7)] {
        let needs =
            |amount: u64| Ratio::of((amount * numerator).div_ceil(denominator).max(1), amount);
        for limit in 0..30 {
            let found = least_demanding(Ratio::of(numerator, denominator), limit);
            assert_eq!(found.map(|(_, rate)| rate), (1..=limit).map(needs).min());
            assert!(found.is_none_or(|(amount, rate)| amount <= limit && needs(amount) == rate));
        }
    }
    let floor = Ratio::of(1, 10_000);
    assert_eq!(least_demanding(floor, 25_000), Some((20_000, floor)));
}
