//! How the planner keeps a split, fits it into a room, and cuts single packets.

use alloc::vec;

use crate::send::plan::{fixtures::*, *};

fn demand(amount: u64) -> Demand {
    Demand { amount, rounding: Rounding::LastPacket, is_awaiting_replies: false }
}

/// The amount of one packet of `demand`, after probes that teach nothing.
fn part(mut path: Path, floor: &str, demand: Demand) -> (Result<u64, Obstacle>, Vec<Vec<u64>>) {
    let (mut planner, terms) = (Planner::default(), terms(&path, floor));
    in_vain(&mut path, |path| planner.part(path, terms, demand).map(|it| it.amount))
}

#[test]
fn a_split_is_kept_until_it_is_forgotten_and_takes_back_what_was_not_paid() {
    let (mut planner, path) = (Planner::default(), &mut limited(&[(100, 100)], 100));
    let packet = Portion { amount: 100, minimum: 90, rounds_down: false };
    planner.split(path, terms(path, "0.9"), demand(100)).unwrap();
    assert_eq!((planner.has_split(), planner.next()), (true, Some(packet)));
    planner.on_sent(packet);
    assert_eq!(planner.next(), None);
    planner.on_unpaid(packet);
    assert_eq!(planner.next(), Some(packet));
    planner.forget_split();
    assert_eq!((planner.has_split(), planner.next()), (false, None));
}

#[test]
fn a_search_goes_on_across_calls_until_its_amount_changes() {
    let (mut planner, path) = (Planner::default(), &mut limited(&[(100, 90)], 100));
    let terms = terms(path, "0.85");
    asked(planner.split(path, terms, demand(150)), path);
    let (result, rounds) = in_vain(path, |path| planner.split(path, terms, demand(237)).map(drop));
    assert_eq!(refusal(result), Error::PacketLimitTooLow { max_packet: 100, nearest: Some(200) });
    assert_eq!(rounds.len(), 20);
}

#[test]
fn money_that_was_paid_earns_a_new_look_at_the_path_before_a_refusal() {
    let is_refused = |planner: &mut Planner| {
        let path = &mut limited(&[(1, 1)], 1);
        path.on_used();
        matches!(planner.split(path, terms(path, "2"), demand(5)), Err(Obstacle::Impossible(_)))
    };
    for was_paid in [false, true] {
        let mut planner = Planner::default();
        assert!(!is_refused(&mut planner));
        if was_paid {
            planner.on_paid();
        }
        assert_eq!(is_refused(&mut planner), !was_paid);
    }
}

#[test]
fn a_split_that_may_not_fit_its_room_is_probed_and_then_judged_by_the_rate() {
    // 105 delivers from 100 to 220, and 115 at the best rate.
    let (itself, just_below) = (vec![105], vec![1, 53, 79, 92, 99, 102, 104]);
    for (room, fits, rounds_for_itself, rounds_below) in [
        (220, true, 0, 0),
        (219, true, 3, 0),
        (115, true, 3, 0),
        (114, false, 3, 1),
        (100, false, 3, 1),
        (99, false, 0, 4),
        (0, false, 0, 0),
    ] {
        let (mut planner, path) = (Planner::default(), &mut sampled(&[(100, 100), (200, 220)]));
        let terms = terms(path, "0.9");
        let (result, rounds) =
            in_vain(path, |path| planner.check_room(path, terms, demand(105), room));
        let expected = [vec![&itself; rounds_for_itself], vec![&just_below; rounds_below]].concat();
        assert_eq!(Vec::from_iter(&rounds), expected, "{room}");
        match result {
            Err(Obstacle::Impossible(Error::ReceiverLimit { room: named, .. })) => {
                assert_eq!((fits, named), (false, room));
            }
            other => assert!(fits && other.is_ok(), "{room}: {other:?}"),
        }
    }
}

#[test]
fn a_part_never_rounds_down() {
    let path = || sampled(&[(9, 0), (10, 1), (1000, 100)]);
    let (amount, rounds) = part(path(), "0.099", demand(25));
    assert_eq!((amount.unwrap(), rounds.len()), (20, 0));
    let (dust, _) = part(path(), "0.099", demand(9));
    assert_eq!(refusal(dust), Error::AmountTooSmall { amount: 9, minimum: 10 });
}

#[test]
fn the_models_part_leaves_unprobed_only_while_one_rate_explains_the_path() {
    let (amount, rounds) = part(sampled(&[(1000, 900)]), "0.85", demand(500));
    assert_eq!((amount.unwrap(), rounds.len()), (500, 0));
    let (_, rounds) = part(sampled(&[(100, 80), (1000, 900)]), "0.85", demand(437));
    assert!(rounds[0].contains(&437));
}

#[test]
fn a_known_part_of_half_the_size_or_less_waits_for_replies_and_three_rounds_of_probes() {
    let path = || sampled(&[(10, 5), (100, 90)]);
    for (amount, expected) in [(199, 0), (200, 3)] {
        let (found, rounds) = part(path(), "0.9", demand(amount));
        assert_eq!((found.unwrap(), rounds.len()), (100, expected));
        let (found, _) =
            part(path(), "0.9", Demand { is_awaiting_replies: true, ..demand(amount) });
        assert_eq!(matches!(found, Err(Obstacle::AwaitingReplies)), expected > 0);
    }
}

#[test]
fn with_no_part_known_twenty_rounds_try_amounts_that_fit_or_are_larger_than_any_yet() {
    let (result, rounds) = part(sampled(&[(10, 5), (100, 80)]), "0.9", demand(30));
    assert_eq!(refusal(result), Error::LostToRounding { amount: 30, nearest: None });
    assert_eq!(rounds.len(), 20);
    let is_tried = [1..=30, 31..=100, 101..=u64::MAX]
        .map(|range| rounds[0].iter().any(|amount| range.contains(amount)));
    assert_eq!(is_tried, [true, false, true]);
}

#[test]
fn a_part_does_not_probe_our_own_cap_on_a_packet_once_more_has_passed() {
    let mut path = Path::new(100);
    learn(&mut path, 1000, 800);
    let (_, rounds) = part(path, "0.9", demand(30));
    assert!(rounds[0].iter().all(|&amount| amount <= 30), "{rounds:?}");
}

#[test]
fn a_known_part_has_the_best_rate_of_those_above_half_of_the_largest() {
    for (samples, expected) in
        [(&[(51, 51), (101, 100)][..], 51), (&[(50, 50), (60, 59), (101, 100)], 101)]
    {
        let path = sampled(samples);
        let found = thriftiest_known(&path, terms(&path, "0.9"), 1000);
        assert_eq!(found.map(|it| it.amount), Some(expected));
    }
}
