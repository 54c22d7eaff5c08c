//! How the path numbers, times and judges its rounds of probes.

use super::{fixtures::*, *};

#[test]
fn only_the_latest_round_is_current_and_only_while_it_runs() {
    let mut path = Path::default();
    for number in [1, 2] {
        path.probe(vec![7]);
        assert_eq!(path.next_probe(at(0), Duration::ZERO), Some((7, number)));
    }
    assert_eq!([1, 2, 3].map(|number| path.is_current_round(number)), [false, true, false]);
    path.stop_probing();
    assert!(!path.is_probing() && !path.is_current_round(2));
}

#[test]
fn only_the_first_round_of_a_payment_is_an_opening() {
    let (mut payment, mut unprobed, mut stream) = (aimed(10), aimed(10), Path::default());
    unprobed.on_too_large(10, None, 1);
    let openings = [&mut payment, &mut unprobed, &mut stream].map(|path| {
        [1, 2].map(|number| {
            assert!(matches!(path.survey(at(0)), Err(Obstacle::Probing)));
            path.stop_probing();
            path.is_opening(number)
        })
    });
    assert_eq!(openings, [[true, false], [false; 2], [false; 2]]);
}

#[test]
fn a_round_is_given_up_at_its_deadline_and_leaves_the_path_in_doubt() {
    let (_, mut path) = surveyed();
    path.probe(vec![7]);
    assert!(path.deadline().is_none() && path.end_overdue_round(at(9)).is_none());
    path.next_probe(at(10), Duration::ZERO);
    assert_eq!(path.deadline(), Some(at(13)));
    assert!(path.end_overdue_round(at(13).minus_nanos(1)).is_none() && path.is_probing());
    assert!(path.end_overdue_round(at(13)).is_some() && !path.is_probing());
    assert!(!refuses(&mut path));
}

#[test]
fn a_payment_ties_up_at_most_96_times_its_amount_unless_it_would_arrive_as_nothing() {
    for (arrived, reach, out) in [(1, 320, 3), (0, u64::MAX, 4)] {
        let mut path = aimed(10);
        arrive(&mut path, 10, arrived);
        path.probe(vec![317, 318, 319, 320]);
        assert_eq!((path.reach(), burst(&mut path).len()), (reach, out));
    }
}

#[test]
fn a_slower_pace_outlasts_a_fresh_look_and_ends_with_a_fulfill() {
    let (_, mut path) = surveyed();
    end_round_with(&mut path, (0..4).map(|_| ProbeResult::Busy).collect());
    assert!(!refuses(&mut path));
    assert_eq!(burst(&mut path), [1, 1000]);
    path.on_fulfill(1);
    path.probe(vec![1, 2, 3]);
    assert_eq!(burst(&mut path), [1, 2, 3]);
}

#[test]
fn the_search_time_counts_lessons_after_the_first_survey_until_money_is_paid() {
    let mut path = sampled(&[(1000, 1000)]);
    let seconds_after = |path: &mut Path, seconds, result| {
        spend(path, seconds, result);
        path.search_time().as_secs()
    };
    assert_eq!(seconds_after(&mut path, 1, ProbeResult::Arrived), 0);
    path.cut_survey_short();
    assert_eq!(seconds_after(&mut path, 2, ProbeResult::Arrived), 2);
    assert_eq!(seconds_after(&mut path, 4, ProbeResult::MayPassLater), 2);
    too_large(&mut path, 2000, None);
    assert!(!path.is_surveyed());
    assert_eq!(seconds_after(&mut path, 8, ProbeResult::MayPassLater), 10);
    path.on_fulfill(1);
    assert_eq!(path.search_time(), Duration::ZERO);
}

#[test]
fn a_final_reject_is_not_conclusive_where_smaller_amounts_may_pass() {
    let check = |path: &mut Path| {
        let round = spend(path, 0, ProbeResult::Refused(Error::Closed));
        path.check_round(round)
    };
    assert_eq!(check(&mut Path::default()), Err(Error::Closed));
    assert_eq!(check(&mut limited(50)), Err(Error::Closed));
    assert_eq!(check(&mut sampled(&[(1, 1)])), Ok(()));
    let mut payment = aimed(10);
    assert!(matches!(payment.survey(at(0)), Err(Obstacle::Probing)));
    let (amount, _) = payment.next_probe(at(0), Duration::ZERO).unwrap();
    let refused = ProbeResult::Refused(Error::Closed);
    let opening = payment.on_probe_result(at(0), amount, refused, Duration::ZERO).unwrap();
    assert_eq!([payment.check_round(*opening), check(&mut payment)], [Ok(()), Err(Error::Closed)]);
}
