//! The packets of an exact delivery, and the probes that find them.

use alloc::vec;

use super::{last_packet::least_delivering, *};
use crate::send::{plan::fixtures::*, spread};

fn target(missing: u64) -> Target {
    Target { missing, budget: u64::MAX, rounding: Rounding::LastPacket }
}

/// Searches with probes that teach nothing.
fn search(mut path: Path, floor: &str, target: Target) -> (Result<Exact, Obstacle>, Vec<Vec<u64>>) {
    let terms = terms(&path, floor);
    let mut search = ExactSearch::new(&path, terms, target.missing);
    in_vain(&mut path, |path| search.advance(path, terms, target).map(Option::unwrap))
}

fn first_choice(path: &Path, floor: &str, missing: u64) -> Result<Exact, Vec<u64>> {
    let terms = terms(path, floor);
    ExactSearch::new(path, terms, missing)
        .judge_first_choice(path, terms, target(missing))
        .outcome()
}

fn least(samples: &[(u64, u64)], floor: &str, wanted: u64) -> Result<(u64, u64), Vec<u64>> {
    let path = sampled(samples);
    let finding = least_delivering(&path, terms(&path, floor), wanted, u64::MAX);
    finding.outcome().map(|it| (it.sent, it.arrived))
}

/// Liquidity prefers packets of 50, which deliver `arrived`. Packets of 100 deliver 90.
fn poor_at_the_preferred_size(arrived: u64) -> Path {
    let mut path = limited(&[(46, arrived), (50, arrived), (100, 90)], 100);
    drain_to(&mut path, 50);
    path
}

#[test]
fn packets_are_full_but_the_last_two_share_if_the_last_would_be_under_half() {
    let path = limited(&[(1, 1), (100, 100)], 100);
    for (missing, expected) in [
        (40, &[(40, 1)][..]),
        (100, &[(100, 1)]),
        (101, &[(50, 1), (51, 1)]),
        (349, &[(100, 2), (74, 1), (75, 1)]),
        (350, &[(100, 3), (50, 1)]),
        (400, &[(100, 4)]),
    ] {
        let exact = first_choice(&path, "1", missing).unwrap();
        assert_eq!((&runs(&exact.split)[..], exact.total), (expected, missing));
    }
}

#[test]
fn a_plan_knows_what_each_of_its_sizes_delivers() {
    let exact = first_choice(&limited(&[(1, 3), (100, 300)], 100), "2", 751).unwrap();
    let arrivals = Vec::from_iter(exact.arrivals.iter().map(|it| (it.sent, it.arrived)));
    assert_eq!((arrivals, exact.total), (vec![(100, 300), (51, 153)], 753));
}

#[test]
fn the_last_packet_demands_all_that_is_missing_and_may_round_down() {
    let path = limited(&[(1, 1), (100, 100)], 100);
    for (floor, rounds_down) in [("0.5", false), ("1.05", true)] {
        let last = first_choice(&path, floor, 10).unwrap().split.next();
        assert_eq!(last, Some(Portion { amount: 10, minimum: 10, rounds_down }));
    }
}

#[test]
fn the_main_size_and_the_last_packet_are_probed_in_one_round() {
    let mut path = sampled(&[(1000, 900)]);
    drain_to(&mut path, 100);
    assert_eq!(first_choice(&path, "0.85", 90 + 70).err(), Some(vec![77, 78, 100]));
}

#[test]
fn a_first_choice_gets_twenty_rounds_and_then_one_lead_at_a_time_gets_twenty_more() {
    let (result, rounds) = search(limited(&[(70, 63), (100, 90)], 100), "0.85", target(160));
    assert_eq!(rounds[..20], vec![[77, 78, 100]; 20]);
    // 77 may complete one packet of 100, and 37 two of 70.
    assert_eq!([77, 37].map(|it| rounds[20].contains(&it)), [true, false]);
    assert!(rounds[20].len() > 3 && rounds.len() == 40);
    let nearest = Some(90 + 63);
    assert_eq!(refusal(result), Error::PacketLimitTooLow { max_packet: 100, nearest });
}

#[test]
fn no_last_packet_is_looked_for_where_the_most_that_could_arrive_is_below_the_floor() {
    let path = sampled(&[(100, 70), (110, 80), (1000, 900)]);
    let last = |floor| in_one_packet(&path, terms(&path, floor), target(75), u64::MAX);
    assert!(matches!(last("0.9"), Finding::Fails));
    // An arrival of 80 pays for 103 at the most.
    assert_eq!(last("0.78").outcome().err().unwrap().into_iter().max(), Some(103));
}

#[test]
fn a_lead_that_a_sample_would_complete_is_probed_beside_the_first() {
    // After 1000 no sample is within the budget. After 600 another 600 is, and 594 may be enough.
    let path = limited(&[(580, 510), (600, 540), (1000, 900)], 1000);
    let (_, rounds) = search(path, "0.9", Target { budget: 1200, ..target(1075) });
    let has_any = |range: core::ops::Range<u64>| rounds[20].iter().any(|it| range.contains(it));
    assert!(has_any(195..196) && has_any(594..595), "{:?}", rounds[20]);
}

#[test]
fn larger_packets_than_liquidity_prefers_wait_ten_rounds_unless_nothing_is_left_to_try() {
    for (arrived, count, expected) in [(20, 10, 10), (20, 1, 10), (0, 10, 0)] {
        let target = Target { budget: count * 100, ..target(count * 90) };
        let (exact, rounds) = search(poor_at_the_preferred_size(arrived), "0.9", target);
        assert_eq!((runs(&exact.unwrap().split), rounds.len()), (vec![(100, count)], expected));
    }
}

#[test]
fn a_search_that_is_out_of_time_takes_larger_packets_that_are_known() {
    let mut path = poor_at_the_preferred_size(20);
    let terms = Terms { patience: core::time::Duration::ZERO, ..terms(&path, "0.9") };
    let exact = ExactSearch::new(&path, terms, 900).advance(&mut path, terms, target(900));
    assert_eq!(runs(&exact.unwrap().unwrap().split), [(100, 10)]);
}

#[test]
fn later_rounds_try_ever_more_equal_parts_four_counts_at_a_time() {
    let (_, rounds) = search(poor_at_the_preferred_size(20), "0.9", target(900));
    for (round, counts) in [(1, 20..24), (2, 24..28), (3, 28..32)] {
        let costs = counts.map(|count| (900u64.div_ceil(count) * 10).div_ceil(9));
        // What 46 to 50 deliver is known, and 46 is the amount that each round repeats.
        let expected = in_order(costs.filter(|&it| it < 46).chain([46]).collect());
        // Exploring stays within what an arrival of 20 pays for.
        assert_eq!(Vec::from_iter(rounds[round].iter().copied().filter(|&it| it > 23)), expected);
    }
}

#[test]
fn a_delivery_that_the_whole_budget_cannot_make_gets_eight_rounds_for_its_nearest() {
    let (result, rounds) =
        search(sampled(&[(100, 90)]), "0.9", Target { budget: 100, ..target(91) });
    assert_eq!(refusal(result), Error::LostToRounding { amount: 91, nearest: Some(90) });
    assert_eq!(rounds.len(), 8);
}

#[test]
fn tiny_packets_are_settled_for_once_probes_have_cost_as_many_or_the_rounds_run_out() {
    for (missing, expected) in [(25 * 16, 25), (1000, 40)] {
        let (exact, rounds) = search(sampled(&[(1, 1)]), "1", target(missing));
        assert_eq!((runs(&exact.unwrap().split), rounds.len()), (vec![(1, missing)], expected));
    }
}

#[test]
fn a_rate_that_falls_twice_running_is_chased_only_while_it_meets_the_floor() {
    let third_round = |floor| {
        let path = &mut sampled(&[(1000, 900)]);
        let mut search = ExactSearch::new(path, terms(path, floor), 100);
        for arrived in [890, 880] {
            asked(search.advance(path, terms(path, floor), target(100)), path);
            learn(path, 1000, arrived);
        }
        search.advance(path, terms(path, floor), target(100)).map(|it| it?.split.next())
    };
    // The cost has just gone from 113 to 114.
    let chased = Portion { amount: 115, minimum: 100, rounds_down: false };
    assert_eq!(third_round("0.8").unwrap(), Some(chased));
    assert!(matches!(third_round("0.95"), Err(Obstacle::Probing)));
}

#[test]
fn a_round_repeats_a_sample_within_a_factor_of_two_that_liquidity_allows() {
    for (below, above, size, expected) in [
        (60, 201, 1000, &[100, 201][..]),
        (51, 202, 1000, &[51, 100]),
        (50, 202, 1000, &[100]),
        (60, 150, 150, &[100, 150]),
        (60, 150, 149, &[60, 100]),
    ] {
        let path = &mut sampled(&[(below, below), (above, above)]);
        drain_to(path, size);
        ExactSearch::new(path, terms(path, "1"), 100).probe(path, vec![100]);
        assert_eq!(probes(path), expected);
    }
}

#[test]
fn a_round_that_makes_up_for_another_repeats_nothing() {
    let path = &mut sampled(&[(150, 150)]);
    let mut search = ExactSearch::new(path, terms(path, "1"), 100);
    search.probe(path, vec![100]);
    search.probe(path, vec![100]);
    assert_eq!(probes(path), [100]);
}

#[test]
fn a_lead_has_as_many_main_packets_as_leave_something_for_the_last_or_one_fewer() {
    let path = sampled(&[(10, 9)]);
    let leads = leads(&path, terms(&path, "0.9"), 3 * 9, 10);
    let counts = Vec::from_iter(leads.iter().map(|lead| lead.map(|(_, count)| count)));
    assert_eq!(counts, [[2, 0], [1, 0], [1, 1], [0, 1], [0, 2]]);
}

#[test]
fn a_last_packet_overshoots_only_if_one_unit_less_is_known_to_fall_short() {
    for (wanted, expected) in [(298, (100, 300)), (300, (100, 300)), (301, (101, 303))] {
        assert_eq!(least(&[(1, 3), (1000, 3000)], "2", wanted), Ok(expected));
    }
    // 9 delivers at most what 10 does, less what 1 does.
    assert_eq!(least(&[(1, 2), (10, 30)], "2", 29), Ok((10, 30)));
    assert_eq!(least(&[(1, 1), (10, 30)], "2", 29), Err(Vec::from_iter(2..=9)));
}

#[test]
fn a_sample_that_delivers_exactly_will_do_if_it_passes_and_wastes_at_most_a_thousandth() {
    for (sent, floor, will_do) in
        [(10_010, "0.9", true), (10_011, "0.9", false), (10_010, "1", false)]
    {
        let found = least(&[(sent, 10_000), (30_000, 30_000)], floor, 10_000);
        assert_eq!(found.ok(), will_do.then_some((sent, 10_000)), "{sent} at {floor}");
    }
}

#[test]
fn a_rise_of_over_eight_times_the_rate_is_one_step_with_nothing_between() {
    let found = [81, 80]
        .map(|rise| least(&[(19_990, 20_000 - rise), (20_000, 20_000)], "0.9", 19_950).ok());
    assert_eq!(found, [Some((20_000, 20_000)), None]);
}

#[test]
fn the_last_packet_is_looked_for_at_the_rate_and_as_far_around_as_rounding_has_reached() {
    assert_eq!(least(&[(1000, 500)], "0.4", 5), Err(vec![9, 10]));
    assert_eq!(least(&[(9, 4), (1000, 500)], "0.4", 5), Err(vec![10]));
    // A sample has lost 5 units, so the search goes twice 6 either way.
    let around = in_order([vec![499, 500], spread(488, 512)].concat());
    assert_eq!(least(&[(10, 5), (1000, 1000)], "0.4", 500), Err(around));
}

#[test]
fn a_probed_packet_is_thrifty_if_it_delivers_exactly_and_a_unit_is_worth_next_to_nothing() {
    for (sample, wanted, expected) in [
        ((10, 10), 10, Some(10)),
        ((10, 11), 10, None),
        ((11, 10), 10, None),
        ((2000, 999), 999, None),
        ((2000, 1000), 1000, Some(2000)),
    ] {
        assert_eq!(thrifty_packet(&sampled(&[sample]), wanted), expected, "{sample:?}");
    }
}

#[test]
fn the_nearest_delivery_may_lie_on_either_side_but_not_above_its_ceiling() {
    let path = sampled(&[(10, 9)]);
    for (missing, ceiling, expected) in [(103, 200, 11 * 9), (104, 200, 12 * 9), (104, 107, 11 * 9)]
    {
        assert_eq!(nearest(&path, terms(&path, "0.9"), target(missing), ceiling), Some(expected));
    }
}
