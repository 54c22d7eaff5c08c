//! What arrivals, Fulfills, rejects and silence change about a known path.

use super::{fixtures::*, *};

#[test]
fn only_an_arrival_that_breaks_the_curve_is_a_change_of_rate() {
    let mut path = sampled(&[(100, 100)]);
    let changes = [(50, 50), (100, 90), (100, 90), (100, 80)].map(|(sent, arrived)| {
        arrive(&mut path, sent, arrived);
        path.rate_changes()
    });
    assert_eq!(changes, [0, 1, 1, 2]);
}

#[test]
fn a_packet_above_the_limit_reopens_the_survey_and_is_a_disturbance_if_it_got_an_f08_before() {
    for (sent, is_surveyed, is_trusted) in
        [(50, true, true), (51, false, true), (1000, false, false)]
    {
        let mut path = limited(50);
        arrive(&mut path, sent, sent);
        assert_eq!((path.is_surveyed(), refuses(&mut path)), (is_surveyed, is_trusted), "{sent}");
    }
}

#[test]
fn an_f08_is_a_disturbance_if_it_contradicts_itself_or_a_packet_that_passed() {
    for (amount, maximum, is_trusted) in [
        (1001, None, true),
        (1001, Some(1000), true),
        (1001, Some(1001), false),
        (1000, None, false),
    ] {
        let mut path = sampled(&[(1000, 1000)]);
        too_large(&mut path, amount, maximum);
        assert_eq!(refuses(&mut path), is_trusted, "{amount} over {maximum:?}");
    }
    let mut path = sampled(&[(1000, 1000)]);
    path.on_probe_refused(3000);
    too_large(&mut path, 2000, None);
    assert!(!refuses(&mut path), "a sound F08 undoes no earlier disturbance");
}

#[test]
fn an_f08_reopens_the_survey_unless_it_states_a_limit_above_what_has_passed() {
    for (amount, maximum, is_surveyed) in [
        (5000, Some(1001), true),
        (5000, Some(1000), false),
        (5000, None, false),
        (800, Some(500), false),
    ] {
        let mut path = sampled(&[(1000, 1000)]);
        path.cut_survey_short();
        too_large(&mut path, amount, maximum);
        assert_eq!(path.is_surveyed(), is_surveyed, "{amount} over {maximum:?}");
    }
}

#[test]
fn a_limit_below_what_has_passed_is_put_to_the_test_however_full_the_path() {
    for (passed, probes) in [(1000, vec![501]), (500, vec![])] {
        let mut path = sampled(&[(passed, passed)]);
        too_large(&mut path, 800, Some(500));
        arrive(&mut path, 500, 500);
        path.postpone_limit_check();
        assert_eq!(surveys(&mut path, 1), probes);
        assert!(surveys(&mut path, 1).is_empty());
    }
}

#[test]
fn a_full_path_gives_its_limit_another_twenty_seconds() {
    let mut path = limited(50);
    path.postpone_limit_check();
    let is_tried = [25, 44, 45, 64, 65].map(|seconds| {
        surveys(&mut path, seconds);
        let is_tried = path.check_limit().is_err();
        assert_eq!(burst(&mut path), Vec::from_iter(is_tried.then_some(51)));
        path.stop_probing();
        is_tried
    });
    assert_eq!(is_tried, [false, false, true, false, true]);
}

#[test]
fn a_search_that_was_cut_short_resumes_ever_less_often_while_full_packets_are_paid() {
    // 100 has passed. It takes packets of over half that, and room for over twice that.
    for (refused, amount, resumptions) in
        [(203, 51, vec![32, 64, 128]), (203, 50, vec![]), (202, 100, vec![])]
    {
        let mut path = sampled(&[(100, 100)]);
        too_large(&mut path, refused, None);
        let resumes = |_: &u32| {
            path.cut_survey_short();
            path.on_fulfill(amount);
            !path.is_surveyed()
        };
        assert_eq!((1..=130).filter(resumes).collect::<Vec<_>>(), resumptions);
    }
}

#[test]
fn the_survey_stays_below_the_least_refused_amount_that_has_not_passed() {
    let mut path = sampled(&[(1000, 1000)]);
    [3000, 2000, 1000, 4000].into_iter().for_each(|amount| path.on_probe_refused(amount));
    too_large(&mut path, 5000, None);
    assert_eq!(surveys(&mut path, 0).last(), Some(&1999));
}

#[test]
fn after_silence_a_probe_goes_before_more_money_until_the_path_answers() {
    let answers: [fn(&mut Path); 2] =
        [|path| arrive(path, 1, 1), |path| too_large(path, 51, Some(50))];
    for answer in answers {
        let mut path = limited(50);
        for (vanished, probe) in [(30, 30), (80, 50)] {
            path.on_silence(vanished);
            assert_eq!(surveys(&mut path, 1), [probe]);
        }
        answer(&mut path);
        assert!(surveys(&mut path, 1).is_empty());
    }
}
