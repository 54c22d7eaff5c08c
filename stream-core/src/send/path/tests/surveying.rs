//! What the survey asks for next, and when it is over.

use super::{fixtures::*, *};

/// Has carried 1, and then had `rounds` of the survey vanish.
fn unanswered(mut path: Path, rounds: u32) -> Path {
    arrive(&mut path, 1, 1);
    (0..rounds).for_each(|_| drop(spend(&mut path, 0, ProbeResult::MayPassLater)));
    path
}

#[test]
fn a_payment_opens_with_its_amount_and_tries_that_again_until_anything_has_arrived() {
    let mut path = aimed(100);
    assert_eq!(surveys(&mut path, 0), [100]);
    assert_eq!(surveys(&mut path, 0), [1, 100, 1000, 3200]);
    arrive(&mut path, 1, 1);
    assert_eq!(surveys(&mut path, 0), [1000, 3200]);
}

#[test]
fn a_payment_that_knows_a_limit_has_no_opening_and_tries_its_amount_only_if_that_fits() {
    for (maximum, probes) in [(99, vec![1, 99]), (200, vec![1, 100, 200])] {
        let mut path = aimed(100);
        too_large(&mut path, 5000, Some(maximum));
        assert_eq!(surveys(&mut path, 0), probes);
    }
}

#[test]
fn a_round_that_is_under_way_holds_up_even_a_surveyed_path() {
    let mut path = limited(50);
    path.probe(vec![7]);
    assert_eq!(surveys(&mut path, 0), [7]);
}

#[test]
fn where_figures_proved_wrong_the_amount_that_they_came_with_is_tried_again() {
    for (passed, is_tried) in [(50, false), (51, true)] {
        let mut path = Path::default();
        too_large(&mut path, 900, Some(50));
        arrive(&mut path, passed, passed);
        assert_eq!(surveys(&mut path, 0).contains(&900), is_tried);
    }
}

#[test]
fn a_survey_makes_do_after_twelve_rounds_of_its_own() {
    for (rounds, is_over) in [(11, false), (12, true)] {
        let mut looked_afresh = unanswered(Path::default(), 5);
        assert!(!refuses(&mut looked_afresh));
        for path in [Path::default(), looked_afresh] {
            assert_eq!(unanswered(path, rounds).survey(at(0)).is_ok(), is_over, "{rounds}");
        }
    }
}

#[test]
fn a_survey_never_makes_do_with_no_amount_that_is_known_to_pass() {
    let mut path = unanswered(Path::default(), 12);
    arrive(&mut path, 1000, 1000);
    too_large(&mut path, 800, Some(500));
    assert_eq!(surveys(&mut path, 0), [1, 500]);
}
