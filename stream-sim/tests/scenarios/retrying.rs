//! Retry policy, rate handling, clocks and timers.

use std::{task::Poll, time::Duration};

use ilp_stream_sim::{
    Action, Reach, Site,
    stream::{Config, Error, Now, Order, RateFloor, packet::ErrorCode},
};

use crate::story::*;

#[test]
fn slow_progress_is_still_progress() {
    for way in WAYS {
        let mut story = Story::new(hop().max_packet(10), takes_anything());
        let mut next_pass = Duration::ZERO;
        story.intercept(move |sighting| match sighting.is_money() {
            true if sighting.elapsed() < next_pass => reject(ErrorCode::T00_INTERNAL_ERROR),
            is_money => {
                next_pass += secs(20) * u32::from(is_money);
                Action::Pass
            }
        });
        assert_paid(&way.send(&mut story, Config::new(), 160), 160, 160);
        assert!(story.network.elapsed() >= secs(300));
    }
}

#[test]
fn a_path_that_fails_for_good_is_given_up_with_growing_gaps() {
    for way in WAYS {
        let mut story = Story::new(hop().max_packet(100), takes_anything());
        let mut passes = 3;
        story.intercept(move |sighting| {
            passes -= i32::from(sighting.is_money());
            if passes < 0 { reject(ErrorCode::T00_INTERNAL_ERROR) } else { Action::Pass }
        });
        let report = way.send(&mut story, Config::new(), 1000);
        assert!(
            matches!(report.error(), Some(error @ Error::Stalled(_)) if error.is_retryable()),
            "{report:?}"
        );
        assert_eq!((report.totals().sent, report.totals().unsent), (300, 700));
        assert_eq!(report.error().unwrap().reject().unwrap().code(), ErrorCode::T00_INTERNAL_ERROR);
        assert!((secs(30)..secs(31)).contains(&story.network.elapsed()));
        let gaps: Vec<_> = story
            .money()
            .windows(2)
            .map(|pair| pair[1].at - pair[0].at)
            .filter(|gap| !gap.is_zero())
            .collect();
        assert!(
            gaps[gaps.len() - 12..].is_sorted() && gaps.len() < 20 && gaps.last() > Some(&secs(2)),
            "{gaps:?}"
        );
    }
}

#[test]
fn nothing_is_retried_after_its_owner_has_closed_it() {
    for way in WAYS {
        let mut story = Story::new(hop(), takes_anything());
        story.intercept(|sighting| {
            if sighting.is_money() { reject(ErrorCode::T00_INTERNAL_ERROR) } else { Action::Pass }
        });
        let end = match way {
            Way::OneShot => story.network.pay(Config::new(), Order::send(100)),
            Way::Stream => story.client(Config::new(), Reach::Addressed),
        };
        if let Way::Stream = way {
            story.at(end).pay(STREAM, 100).unwrap();
        }
        story.run(secs(4));
        let (attempts, now) = (story.money().len(), story.network.now());
        match way {
            Way::OneShot => story.network.payment(end).cancel(now),
            Way::Stream => story.at(end).abort(now, "closed"),
        }
        story.run(secs(600));
        assert_eq!(story.money().len(), attempts);
        assert!(attempts > 1 && story.network.is_idle());
        assert_eq!(story.network.server().unwrap().connection_count(), 0);
    }
}

#[test]
fn a_link_error_during_a_probe_is_retried_or_reported_at_once() {
    for way in WAYS {
        let mut story = Story::new(hop(), takes_anything());
        story.intercept(
            |sighting| if sighting.number() < 2 { Action::BreakLink } else { Action::Pass },
        );
        assert_paid(&way.send(&mut story, Config::new(), 100), 100, 100);
        assert!(story.network.elapsed() < millis(500));

        let mut story = Story::new(hop(), takes_anything());
        story.intercept(|_| Action::Refused);
        let report = way.send(&mut story, Config::new(), 100);
        assert!(
            matches!(report.error(), Some(Error::LinkRefused(why)) if &**why == "no such account"),
            "{report:?}"
        );
        assert!(story.network.elapsed() < millis(500));
    }
}

#[test]
fn the_floor_stays_tied_to_the_first_rate() {
    let mut story = Story::across_assets(hop().rate(ratio("0.5")), takes_anything());
    let (client, _) = story.connected(trusts_probes(), Reach::Addressed);
    let mut pay_at = |rate: &str| {
        story.network.change_connector(0, |connector| connector.rate(ratio(rate)));
        story.pay(client, 100_000)
    };
    assert_paid(&pay_at("0.5"), 100_000, 50_000);
    assert_paid(&pay_at("0.498"), 100_000, 49_800);
    // The first is within 1% of the latest rate, but not of the first one.
    for rate in ["0.494", "0.48"] {
        let report = pay_at(rate);
        assert!(
            matches!(report.error(), Some(Error::RateTooLow { .. })) && report.totals().sent == 0,
            "{report:?}"
        );
    }
    assert_paid(&pay_at("0.496"), 100_000, 49_600);
    assert_eq!(story.at(client).rate_floor(), Some(ratio("0.495")));
}

#[test]
fn a_one_shot_payment_across_assets_needs_a_floor() {
    let mut story = Story::across_assets(hop().rate(ratio("0.5")), takes_anything());
    assert!(matches!(
        story.order(Config::new(), Order::send(100)).error(),
        Some(Error::FloorNeeded { .. })
    ));
    assert!(story.money().is_empty());
    assert_paid(&story.order(Config::new(), Order::send(100).rate_floor(RateFloor::Any)), 100, 50);
}

#[test]
fn an_unreachable_receiver_is_reported_with_the_reject() {
    for way in WAYS {
        let mut story = Story::new(hop(), takes_anything());
        story.intercept(|_| reject(ErrorCode::F02_UNREACHABLE));
        let error = way.send(&mut story, Config::new(), 100).error().unwrap().clone();
        assert_eq!(
            error.to_string(),
            "a packet was rejected with F02 (Unreachable) from test.conn: no"
        );
        assert!(!error.is_retryable());
    }
}

#[test]
fn a_slow_clock_gives_a_clear_error_and_a_longer_expiry_cures_it() {
    for way in WAYS {
        let mut story = Story::new(hop(), takes_anything());
        story.network.set_clock_offset(Site::Clients, -300_000);
        let report = way.send(&mut story, Config::new(), 100);
        assert!(
            matches!(report.error(), Some(error @ Error::Expired(_)) if error.to_string().contains("clock")),
            "{report:?}"
        );
        assert_paid(&way.send(&mut story, Config::new().packet_expiry(secs(330)), 100), 100, 100);
    }
}

#[test]
fn timers_ignore_a_step_of_the_wall_clock() {
    let times = |step: i64| {
        let mut story = Story::new(hop(), takes_anything());
        story.intercept(|sighting| {
            if sighting.is_money() && sighting.elapsed() < secs(5) {
                reject(ErrorCode::T00_INTERNAL_ERROR)
            } else {
                Action::Pass
            }
        });
        let client = story.client(Config::new(), Reach::Addressed);
        let call = story.at(client).pay(STREAM, 100).unwrap();
        story.run(secs(1));
        story.network.set_clock_offset(Site::Clients, step);
        assert_paid(&story.finish(client, call), 100, 100);
        story.run(secs(59));
        assert_eq!(story.at(client).outcome(), Poll::Pending);
        story.run(secs(2));
        assert_eq!(story.at(client).outcome(), Poll::Ready(Err(Error::IdleTimeout)));
        story.seen().iter().map(|seen| seen.at).collect::<Vec<_>>()
    };
    assert_eq!(times(86_400_000), times(0));
}

#[test]
fn an_unanswered_packet_ends_once_in_doubt_and_the_connection_goes_on() {
    let mut story = Story::new(hop(), takes_anything());
    story.intercept(|sighting| {
        if sighting.is_money() && sighting.prepare().amount == 100 {
            Action::Lose
        } else {
            Action::Pass
        }
    });
    let (client, _) = story.connected(Config::new().packet_expiry(secs(1)), Reach::Addressed);
    let report = story.pay(client, 100);
    assert_eq!((report.error(), report.totals().in_doubt), (Some(&Error::InDoubt), 100));
    assert!(story.network.elapsed() < secs(3));
    let [doubt] = report.doubts() else { panic!("{report:?}") };
    assert_eq!((doubt.amount, doubt.min_delivery), (100, 99));
    assert_paid(&story.pay(client, 7), 7, 7);
    assert_eq!((story.money().len(), story.at(client).doubts().count()), (2, 1));
}

#[test]
fn an_early_wake_changes_nothing_and_a_late_one_fires() {
    let mut story = Story::new(hop(), takes_anything());
    story.intercept(|sighting| {
        if sighting.is_money() { reject(ErrorCode::T00_INTERNAL_ERROR) } else { Action::Pass }
    });
    let client = story.client(Config::new(), Reach::Addressed);
    story.at(client).pay(STREAM, 100).unwrap();
    story.run(secs(1));
    let (now, connection) = (story.network.now(), story.at(client));
    let due = connection.next_deadline().unwrap();
    let at = |offset: Duration| Now::new(now.instant() + offset, now.wall());
    let wait = due.saturating_duration_since(now.instant());

    connection.handle_timeout(at(wait - millis(1)));
    assert!(connection.poll_prepare(at(wait - millis(1))).is_none());
    assert_eq!(connection.next_deadline(), Some(due));
    connection.handle_timeout(at(wait + secs(1)));
    assert_eq!(connection.poll_prepare(at(wait + secs(1))).unwrap().1.amount, 100);
}

#[test]
fn a_call_that_stalls_may_be_repeated_only_if_it_has_moved_nothing() {
    for (way, passing) in WAYS.into_iter().flat_map(|way| [(way, 0), (way, 3)]) {
        let mut story = Story::new(hop().max_packet(100), takes_anything());
        let mut money = 0;
        story.intercept(move |seen| {
            money += u32::from(seen.is_money());
            if money > passing { reject(ErrorCode::T00_INTERNAL_ERROR) } else { Action::Pass }
        });
        let report = way.send(&mut story, Config::new(), 1000);
        assert!(report.error().is_some_and(Error::is_retryable), "{report:?}");
        assert_eq!(report.is_retryable(), passing == 0, "{way:?}");
    }
}
