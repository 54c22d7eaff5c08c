//! When a round's probes leave, when it is given up, and how it slows the next one.

use super::super::{ProbeResult::*, *};

const ROUND_TRIP: Duration = Duration::from_millis(100);

fn at(millis: u64) -> Instant {
    Instant::START + Duration::from_millis(millis)
}

fn of_eight(pace: Pace) -> Round {
    Round::new((1..=8).collect(), pace, None)
}

/// Sends what may leave at `now`.
fn send(round: &mut Round, now: Instant) -> Vec<u64> {
    let next = || {
        round.ready_at().filter(|&at| at <= now).and_then(|_| round.next_amount(now, ROUND_TRIP))
    };
    core::iter::from_fn(next).take(9).collect()
}

/// The pace after a round whose first `count` results are `result`.
fn pace_after(pace: Pace, count: u64, result: fn() -> ProbeResult) -> Pace {
    let mut round = of_eight(pace);
    for amount in 1..=count {
        send(&mut round, at(amount * 1000));
        round.on_result(at(amount * 1000), amount, result(), ROUND_TRIP);
    }
    round.next_pace()
}

/// How many probes leave at once, and how many milliseconds later the next may follow a reply.
fn burst_and_gap(pace: Pace) -> (usize, u128) {
    let mut round = Round::new((1..=20).collect(), pace, None);
    let burst = send(&mut round, at(0)).len();
    round.on_result(at(0), 1, TooLarge, ROUND_TRIP);
    (burst, round.ready_at().unwrap().since_start().as_millis())
}

#[test]
fn each_amount_leaves_once_and_the_round_is_complete_when_all_are_answered() {
    let mut round = Round::new(vec![5, 9, 1, 5], Pace::default(), None);
    assert!(!round.is_under_way() && !round.is_complete());
    assert_eq!(send(&mut round, at(0)), [1, 5, 9]);
    assert!(round.is_under_way() && round.ready_at().is_none());
    let is_complete = [9, 1, 5].map(|amount| {
        round.on_result(at(0), amount, Arrived, ROUND_TRIP);
        round.is_complete()
    });
    assert_eq!(is_complete, [false, false, true]);
}

#[test]
fn probes_wait_until_replies_have_freed_enough_of_the_allowance() {
    let mut round = Round::new(vec![10, 20, 30, 31], Pace::default(), Some(60));
    assert_eq!(send(&mut round, at(0)), [10, 20, 30]);
    for (answered, next) in [(30, vec![]), (10, vec![31])] {
        round.on_result(at(0), answered, Arrived, ROUND_TRIP);
        assert_eq!(send(&mut round, at(0)), next);
    }
}

#[test]
fn a_round_waits_three_seconds_for_an_arrival_and_then_a_quarter_for_the_rest() {
    // Each wait is longer by two round trips.
    for (result, answered_at, deadline) in
        [(TooLarge, 1100, 4200), (Arrived, 1100, 1550), (Arrived, 4000, 4200)]
    {
        let mut round = of_eight(Pace::default());
        assert_eq!(round.deadline(), None);
        send(&mut round, at(1000));
        round.on_result(at(answered_at), 1, result, ROUND_TRIP);
        assert_eq!(round.deadline(), Some(at(deadline)));
    }
}

#[test]
fn the_gap_before_a_probe_is_no_part_of_the_wait() {
    let mut round = of_eight(Pace { gap: Duration::from_millis(500), ..Pace::default() });
    send(&mut round, at(1000));
    assert_eq!((round.ready_at(), round.deadline()), (Some(at(1500)), Some(at(4700))));
    send(&mut round, at(1500));
    assert_eq!((round.began_at(), round.deadline()), (Some(at(1000)), Some(at(5200))));
}

#[test]
fn a_round_is_clean_if_a_probe_arrived_and_none_may_pass_later() {
    for (results, was_answered, had_setback, is_clean) in [
        ([Arrived, TooLarge], true, false, true),
        ([Arrived, Refused(Error::Closed)], true, false, true),
        ([TooLarge, TooLarge], false, false, false),
        ([Arrived, Busy], true, true, false),
        ([Arrived, NoLiquidity], true, true, false),
        ([MayPassLater, TooLarge], false, true, false),
    ] {
        let mut round = of_eight(Pace::default());
        send(&mut round, at(7));
        results.into_iter().for_each(|result| round.on_result(at(9), 1, result, ROUND_TRIP));
        assert_eq!((round.was_answered(), round.had_setback()), (was_answered, had_setback));
        assert_eq!(round.clean_since(), is_clean.then_some(at(7)));
    }
}

#[test]
fn more_than_two_rejects_halve_the_next_burst_even_if_they_span_rounds() {
    let two = pace_after(Pace::default(), 2, || Busy);
    assert_eq!(two.burst, None);
    assert_eq!(pace_after(two, 1, || MayPassLater).burst, None);
    assert_eq!(burst_and_gap(pace_after(two, 1, || NoLiquidity)), (4, 0));
}

#[test]
fn a_busy_path_gets_single_probes_and_then_gaps_that_double_up_to_half_a_second() {
    let paces = |result| {
        let mut pace = Pace::default();
        [(); 6].map(|()| {
            pace = pace_after(pace, 3, result);
            burst_and_gap(pace)
        })
    };
    assert_eq!(paces(|| Busy), [(4, 0), (2, 0), (1, 0), (1, 200), (1, 400), (1, 500)]);
    assert_eq!(paces(|| NoLiquidity), [(4, 0), (2, 0), (1, 0), (1, 0), (1, 0), (1, 0)]);
}
