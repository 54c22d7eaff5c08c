//! Which amounts exploring tries, when it stops, and what it then blames.

use alloc::vec;

use super::*;
use crate::send::{Aim, plan::fixtures::*};

/// `count` samples at a rate of one half, whose arrivals are `rise` apart.
fn halving(count: u64, rise: u64) -> Path {
    sampled(&Vec::from_iter((1..=count).map(|it| (2 * it * rise, it * rise))))
}

fn explored(path: &Path, floor: &str, total: u64, size: u64) -> Vec<u64> {
    explore(path, terms(path, floor), total, size)
}

fn gap(below: (u64, u64), above: (u64, u64), terms: Terms, reach: u64) -> Option<Gap> {
    let [below, above] = [below, above].map(|(sent, arrived)| Sample { sent, arrived });
    Gap::between(below, above, terms, reach)
}

#[test]
fn a_round_counts_once_and_only_when_it_has_taught_something() {
    let (mut rounds, path) = (Rounds::default(), &mut halving(1, 1));
    assert!(!rounds.was_cut_short(path));
    for taken in 0..3 {
        rounds.probe(path, vec![1]);
        assert_eq!((rounds.taken(path), rounds.was_cut_short(path)), (taken, true));
        probes(path);
        assert_eq!((rounds.taken(path), rounds.was_cut_short(path)), (taken + 1, false));
    }
    assert_eq!(rounds.taken(path), 3);
}

#[test]
fn a_search_settles_for_four_times_the_fewest_packets_or_as_many_as_it_has_spent_probes() {
    let (mut rounds, path) = (Rounds::default(), &mut halving(1, 1));
    assert_eq!([43, 44].map(|packets| rounds.settles_for(packets, 10)), [true, false]);
    for _ in 0..3 {
        rounds.probe(path, vec![1]);
        probes(path);
        rounds.taken(path);
    }
    assert_eq!([63, 64].map(|packets| rounds.settles_for(packets, 10)), [true, false]);
}

#[test]
fn a_rate_is_hopeless_once_enough_samples_put_it_below_the_floor() {
    for (samples, floor, is_hopeless) in [
        (6, "1000", false),
        (7, "1000", true),
        // 96 has delivered 48, and may have lost two steps of one unit and four hidden units.
        (48, "54/96", true),
        (48, "539/960", false),
        // The path has proved to round once, so 98 is worth less than 50 and a quarter.
        (49, "5025/9800", true),
        (49, "5024/9800", false),
    ] {
        let path = halving(samples, 1);
        assert_eq!(must_stop(&path, terms(&path, floor)), is_hopeless, "{samples}, {floor}");
    }
}

#[test]
fn the_limit_is_questioned_only_for_money_that_exceeds_what_has_passed() {
    let mut path = sampled(&[(100, 100)]);
    state_limit(&mut path, 100);
    let is_tried = [99, 100, 101].map(|total| explored(&path, "1", total, 100).contains(&101));
    assert_eq!(is_tried, [false, false, true]);
}

#[test]
fn while_nothing_passes_larger_amounts_are_tried_if_they_can_be_over_twice_as_large() {
    let path = sampled(&[(100, 0)]);
    let largest = [201, 202, u64::MAX].map(|size| explored(&path, "1", 1, size).into_iter().max());
    assert_eq!(largest, [None, Some(202), Some(100 * 256)]);
}

#[test]
fn amounts_out_of_proportion_wait_until_smaller_ones_are_used_up_or_have_shown_the_rounding() {
    for (samples, floor, is_tried) in [(6, "1", false), (7, "1", true), (1, "1000", true)] {
        let mut path = halving(samples, 50);
        path.aim_at(Aim::new(1, false));
        let amounts = explored(&path, floor, 1, u64::MAX);
        assert_eq!(amounts.iter().any(|&it| it > path.passed()), is_tried, "{samples}, {floor}");
    }
}

#[test]
fn gaps_share_a_round_evenly_and_the_widest_comes_first() {
    let path = sampled(&[(1000, 1000), (1100, 1100), (1600, 1600)]);
    let sample_above = |&amount: &u64| path.curve().at_or_above(amount).unwrap().sent;
    let gaps = Vec::from_iter(explored(&path, "1", 1600, 1600).iter().map(sample_above));
    assert_eq!(gaps, [[1000; 5], [1600; 5], [1100; 5]].concat());
}

#[test]
fn the_amount_that_needs_the_lowest_rate_is_tried_first() {
    assert_eq!(explored(&sampled(&[(1000, 900)]), "0.9", 777, 1000)[0], 770);
}

#[test]
fn a_gap_holds_the_unsampled_amounts_that_only_the_arrival_above_would_pay_for() {
    let terms = terms(&halving(1, 1), "1/10");
    for (above, reach, expected) in [
        ((200, 15), 1000, Some((100, 159))),
        ((200, 15), 130, Some((100, 130))),
        ((200, 30), 1000, Some((100, 199))),
        ((200, 10), 1000, None),
    ] {
        let found = gap((90, 10), above, terms, reach).map(|gap| (gap.known, gap.top));
        assert_eq!(found, expected, "{above:?} within {reach}");
    }
}

#[test]
fn a_gap_is_probed_at_the_ends_of_the_step_above_and_then_throughout() {
    // 81 units cost 162 at the best rate, and pay for 180 at the floor.
    let terms = terms(&halving(1, 1), "0.45");
    let probes = |below| gap(below, (200, 81), terms, 180).unwrap().probes(terms);
    assert_eq!(probes((100, 45)), [162, 180, 140, 161, 170, 160, 150, 130, 120, 110]);
    assert_eq!(probes((161, 72)).into_iter().min(), Some(162));
}

#[test]
fn a_refusal_blames_the_limit_only_for_an_amount_above_it_and_smallness_only_below_any_that_pass() {
    let path = limited(&[(100, 100)], 100);
    for (amount, nearest, expected) in [
        (101, None, Error::PacketLimitTooLow { max_packet: 100, nearest: None }),
        (100, None, Error::LostToRounding { amount: 100, nearest: None }),
        (50, Some(100), Error::AmountTooSmall { amount: 50, minimum: 100 }),
        (50, Some(50), Error::LostToRounding { amount: 50, nearest: Some(50) }),
    ] {
        assert_eq!(explain(&path, terms(&path, "0.9"), (amount, amount), nearest), expected);
    }
}

#[test]
fn a_low_rate_is_blamed_unless_larger_packets_than_the_limit_allows_might_meet_the_floor() {
    // The rate is at least 1 and below 2.
    let path = limited(&[(1, 1)], 1);
    let blame = |floor, amount| explain(&path, terms(&path, floor), (amount, amount), None);
    let too_low = |floor| Error::RateTooLow { rate: Ratio::ONE, floor: ratio(floor) };
    assert_eq!(blame("1.9", 1), too_low("1.9"));
    assert_eq!(blame("1.9", 5), Error::PacketLimitTooLow { max_packet: 1, nearest: None });
    assert_eq!(blame("2", 5), too_low("2"));
}
