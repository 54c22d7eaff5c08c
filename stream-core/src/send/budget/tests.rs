//! Which packet a budget gives next, and when it would rather wait.

use core::time::Duration;

use super::*;
use crate::{
    Instant, Ratio,
    send::{Chain, path::Sample},
};

fn budget(unsent: u64, rounding: Rounding) -> Budget {
    Budget::of_payment(Totals { unsent, ..Totals::default() }, rounding)
}

/// A path that has carried `samples` and takes at most `limit`, and its terms at `floor`.
fn known(samples: &[(u64, u64)], limit: u64, floor: &str) -> (Path, Terms) {
    let mut path = Path::new(limit);
    samples.iter().for_each(|&(sent, arrived)| path.on_arrival(Sample { sent, arrived }, 1, false));
    let rate = path.samples().rate().unwrap();
    (path, Terms { rate, floor: floor.parse().unwrap(), patience: Duration::MAX })
}

fn only(room: u64) -> Option<Room> {
    Some(Room { due: room, most: room })
}

fn pay(budget: &mut Budget, Portion { amount, minimum, rounds_down }: Portion) {
    let fate = Fate::Paid { delivered: minimum, is_assumed: false };
    budget.on_resolved(Movement { amount, minimum, rounds_down, was_in_doubt: false, fate });
}

#[test]
fn the_packet_that_rounds_down_waits_until_all_others_are_paid() {
    let (mut path, terms) = known(&[(1, 0), (2, 1), (98, 49), (100, 50), (1000, 500)], 100, "1/2");
    let mut budget = budget(199, Rounding::LastPacket);
    let first = budget.next_portion(&mut path, terms, u64::MAX, None).unwrap();
    assert_eq!(first, Portion { amount: 100, minimum: 50, rounds_down: false });
    budget.on_sent(first);
    let early = budget.next_portion(&mut path, terms, u64::MAX, None);
    assert!(matches!(early, Err(Obstacle::AwaitingReplies)), "{early:?}");
    pay(&mut budget, first);
    let last = budget.next_portion(&mut path, terms, u64::MAX, None).unwrap();
    assert_eq!(last, Portion { amount: 99, minimum: 49, rounds_down: true });
}

#[test]
fn a_split_gives_way_to_a_small_room_only_when_nothing_is_in_flight() {
    let (mut path, terms) = known(&[(1, 1), (100, 100)], 100, "1");
    let mut budget = budget(1000, Rounding::Never);
    let first = budget.next_portion(&mut path, terms, u64::MAX, None).unwrap();
    budget.on_sent(first);
    let early = budget.next_portion(&mut path, terms, u64::MAX, only(50));
    assert!(matches!(early, Err(Obstacle::AwaitingReplies)), "{early:?}");
    pay(&mut budget, first);
    assert_eq!(budget.next_portion(&mut path, terms, u64::MAX, only(50)).unwrap().amount, 50);
}

#[test]
fn room_that_comes_a_little_at_a_time_is_filled_without_waiting_for_replies() {
    let (mut path, terms) = known(&[(1, 1), (100, 100)], 100, "1");
    let mut budget = budget(1000, Rounding::Never);
    for room in [30, 20, 99] {
        let portion = budget.next_portion(&mut path, terms, u64::MAX, only(room)).unwrap();
        assert_eq!(portion.amount, room);
        budget.on_sent(portion);
    }
}

#[test]
fn only_money_above_an_old_limit_has_it_probed_again() {
    for (amount, probes) in [(100, false), (101, true)] {
        let (mut path, patience) = (Path::default(), Duration::MAX);
        Chain::new(&["1"], 100).run(&mut path, Instant::START, |it, _| it.check_limit()).unwrap();
        let rate = path.survey(Instant::START + Duration::from_secs(60)).unwrap();
        let terms = Terms { rate, floor: Ratio::ONE, patience };
        let next = budget(amount, Rounding::Never).next_portion(&mut path, terms, u64::MAX, None);
        assert_eq!((next.is_err(), path.is_probing()), (probes, probes));
    }
}

#[test]
fn a_packet_may_strand_a_rest_that_fits_in_one_packet_and_misses_the_floor() {
    let (path, terms) = known(&[(10, 1), (95, 9)], 95, "1/10");
    let portion = Portion::strict(10, terms.floor);
    for (rest, strands) in [(0, false), (5, true), (90, false), (95, true), (96, false)] {
        let budget = budget(10 + rest, Rounding::Never);
        assert_eq!(budget.may_strand(&path, terms, portion), strands, "{rest}");
    }
}

#[test]
fn money_that_fits_in_one_packet_needs_no_probe_on_a_path_with_one_rate() {
    let (mut path, terms) = known(&[(1000, 500)], 300, "1/2");
    for (amount, minimum, rounds_down) in [(298, 149, false), (299, 149, true), (300, 150, false)] {
        let next =
            budget(amount, Rounding::LastPacket).next_portion(&mut path, terms, u64::MAX, None);
        assert_eq!(next.unwrap(), Portion { amount, minimum, rounds_down });
    }
    // While a packet is out and may come back, the rest is not the whole.
    let mut budget = budget(400, Rounding::LastPacket);
    budget.on_sent(Portion::strict(100, terms.floor));
    let rest = budget.next_portion(&mut path, terms, u64::MAX, None);
    assert!(matches!(rest, Err(Obstacle::AwaitingReplies)), "{rest:?}");
}

#[test]
fn behind_a_coarse_connector_one_packet_is_sure_only_if_samples_prove_it() {
    let (path, terms) = known(&[(100, 100), (199, 100), (1000, 1000)], 1000, "9/10");
    let sure = [100, 199, 250].map(|it| {
        Problem::new(&path, terms, budget(it, Rounding::Never).job(Goal::Send, u64::MAX)).guess()
    });
    assert_eq!(sure, [Some(Portion::strict(100, terms.floor)), None, None]);
}

#[test]
fn one_packet_does_not_round_down_where_the_rate_says_that_it_need_not() {
    // The samples prove only that 11 deliver 5, but at their rate it is 6.
    let (mut path, terms) = known(&[(9, 5), (1000, 600)], 1000, "1/2");
    let next = budget(11, Rounding::LastPacket).next_portion(&mut path, terms, u64::MAX, None);
    assert_eq!(next.unwrap(), Portion { amount: 11, minimum: 6, rounds_down: false });
}

#[test]
fn a_room_below_what_one_unit_delivers_is_none_whatever_is_in_flight() {
    let (mut path, terms) = known(&[(1000, 10_000)], 1000, "10");
    let mut budget = budget(500, Rounding::Never);
    budget.on_sent(Portion::strict(100, terms.floor));
    let [none, one] = [9, 10].map(|it| budget.part(&mut path, terms, u64::MAX, it));
    assert!(matches!(none, Err(Obstacle::NoRoom)) && !path.is_probing(), "{none:?}");
    assert_eq!(one.unwrap(), Portion::strict(1, terms.floor));
}

#[test]
fn a_part_that_is_too_small_is_put_down_to_the_tighter_of_the_room_and_the_totals() {
    // Only multiples of 20 meet the floor, and they do not fit in a room of 1.
    for (most, is_overflow) in [(19, true), (20, false)] {
        let (mut budget, floor) = (budget(1000, Rounding::Never), Ratio::percent(15));
        let part =
            Chain::new(&["0.15"], 100).run(&mut Path::default(), Instant::START, |path, rate| {
                budget.next_portion(
                    path,
                    Terms { rate, floor, patience: Duration::MAX },
                    most,
                    only(1),
                )
            });
        match part {
            Err(Obstacle::Impossible(Error::Overflow)) => assert!(is_overflow),
            Err(Obstacle::NoRoom) => assert!(!is_overflow),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn an_earlier_attempts_unpaid_packet_does_not_allow_rounding_that_is_turned_off() {
    for rounding in [Rounding::Never, Rounding::LastPacket] {
        let mut budget = Budget::of_payment(Totals { in_doubt: 99, ..Totals::default() }, rounding);
        budget.forbid_rounding();
        let (amount, minimum, fate) = (99, 49, Fate::Unpaid);
        budget.on_resolved(Movement {
            amount,
            minimum,
            rounds_down: true,
            was_in_doubt: true,
            fate,
        });
        assert_eq!(budget.rounding(), rounding);
    }
}

#[test]
fn a_packet_that_is_cut_to_the_room_soon_fits_however_coarsely_the_path_rounds() {
    for (rates, room) in [(&["1/1000000"][..], 11_066), (&["1/1000000", "10000"], 110_669_998)] {
        let (mut chain, probed) = (Chain::new(rates, u64::MAX), 41_474_748_327);
        let (mut path, terms) = known(&[(probed, chain.convert(probed))], u64::MAX, "1/2000000");
        let mut budget = budget(1 << 40, Rounding::Never);
        path.cut_survey_short();
        let fitting = (0..8).find_map(|_| {
            let cut = chain.run(&mut path, Instant::START, |path, rate| {
                budget.part(path, Terms { rate, ..terms }, u64::MAX, room)
            });
            let portion @ Portion { amount, minimum, rounds_down } = cut.unwrap();
            let (arrived, fate) = (chain.convert(amount), Fate::Unpaid);
            budget.on_sent(portion);
            path.on_arrival(Sample { sent: amount, arrived }, 2, false);
            budget.on_resolved(Movement {
                amount,
                minimum,
                rounds_down,
                was_in_doubt: false,
                fate,
            });
            (arrived <= room).then_some(arrived)
        });
        assert!(fitting.is_some_and(|it| it > room / 2), "{fitting:?} of {room}");
    }
}
