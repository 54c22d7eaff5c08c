//! When money is refused on what is known, and when the path is looked at afresh.

use super::{fixtures::*, *};

const LIFETIME: Duration = Duration::from_secs(5);

fn disturb(path: &mut Path) {
    spend(path, 0, ProbeResult::MayPassLater);
}

/// The rate moves after money has been planned on it.
fn contradict(path: &mut Path) {
    arrive(path, 50, 50);
    path.on_used();
    arrive(path, 50, 40);
}

/// Has been searched for eight seconds since its survey.
fn searched() -> Path {
    let mut path = limited(50);
    spend(&mut path, 8, ProbeResult::Arrived);
    path
}

#[test]
fn the_same_money_gets_three_fresh_looks_and_the_next_its_own() {
    let mut resurveys = Resurveys::default();
    for spoil in [disturb, contradict, disturb] {
        let is_refused = [(); 4].map(|()| {
            let mut path = limited(50);
            spoil(&mut path);
            is_refusal(path.refuse(Error::Overflow, Duration::MAX, &mut resurveys))
        });
        assert_eq!(is_refused, [false, false, false, true]);
    }
}

#[test]
fn a_fresh_look_keeps_the_search_time_but_for_half_if_stale_knowledge_first_took_it() {
    type Spoil = fn(&mut Path);
    let cases: [(Spoil, _, _); 6] = [
        (Path::on_used, 0, Some(4)),
        (contradict, 0, Some(4)),
        (disturb, 0, Some(8)),
        (contradict, 1, Some(8)),
        (disturb, 1, Some(8)),
        // Another stream's use of the path does not age it for money that has had its look.
        (Path::on_used, 1, None),
    ];
    for (spoil, resurveys, seconds) in cases {
        let mut path = searched();
        spoil(&mut path);
        let obstacle = path.refuse(Error::Overflow, Duration::MAX, &mut Resurveys(resurveys));
        assert_eq!((!is_refusal(obstacle)).then(|| path.search_time().as_secs()), seconds);
    }
}

#[test]
fn a_disturbed_search_starts_over_only_while_it_has_patience_left() {
    let is_refused = [8, 9].map(|patience| {
        let mut path = searched();
        disturb(&mut path);
        let patience = Duration::from_secs(patience);
        is_refusal(path.refuse(Error::Overflow, patience, &mut Resurveys::default()))
    });
    assert_eq!(is_refused, [true, false]);
}

#[test]
fn a_surprise_spoils_only_knowledge_that_has_been_used() {
    let surprises: [fn(&mut Path); 2] =
        [|path| arrive(path, 50, 40), |path| too_large(path, 50, Some(40))];
    for (surprise, was_used) in surprises.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut path = limited(50);
        if was_used {
            path.on_used();
        }
        surprise(&mut path);
        assert_eq!(is_refusal(path.refuse_within(Error::Overflow, LIFETIME)), !was_used);
    }
}

#[test]
fn a_refusal_stands_through_disturbances_until_the_path_is_used_or_new_money_comes() {
    type Event = fn(&mut Path);
    let cases: [(Event, _, _); 3] =
        [(disturb, true, 8), (Path::on_used, false, 4), (Path::on_new_money, false, 0)];
    for (event, stands, seconds) in cases {
        let mut path = searched();
        path.on_new_money();
        assert!(refuses(&mut path));
        event(&mut path);
        assert_eq!((refuses(&mut path), path.search_time().as_secs()), (stands, seconds));
    }
}

#[test]
fn knowledge_ages_from_its_first_use() {
    let mut path = searched();
    let is_refused = [10, 14, 15].map(|seconds| {
        surveys(&mut path, seconds);
        path.on_used();
        is_refusal(path.refuse_within(Error::Overflow, LIFETIME))
    });
    assert_eq!((is_refused, path.search_time().as_secs()), ([true, true, false], 4));
}

#[test]
fn a_fresh_look_forgets_the_path_but_not_the_sender_or_its_counts() {
    let mut path = Path::new(70);
    path.aim_at(Aim::new(10, false));
    contradict(&mut path);
    too_large(&mut path, 61, Some(60));
    disturb(&mut path);
    assert!(!refuses(&mut path) && path.samples().all().is_empty());
    assert_eq!((path.passed(), path.stated_limit()), (0, 70));
    assert_eq!((path.clean_rounds(), path.rate_changes()), (1, 1));
    assert!(path.is_current_round(2));
    assert_eq!(burst(&mut path), [1, 10, 320]);
}

#[test]
fn a_fresh_look_keeps_the_time() {
    let mut path = limited(50);
    surveys(&mut path, 100);
    disturb(&mut path);
    assert!(!refuses(&mut path));
    path.on_used();
    path.survey(at(104)).unwrap_err();
    assert!(is_refusal(path.refuse_within(Error::Overflow, LIFETIME)));
}
