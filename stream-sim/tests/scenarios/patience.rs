//! No fault that passes ends a payment, and nothing that was learnt of a path holds for ever.

use std::task::Poll;

use ilp_stream_sim::{
    Action, Builder, Connector, Network, Reach, Receiver, Sighting,
    stream::{
        Config, Error, Order, RateFloor,
        packet::{AmountTooLarge, ErrorCode},
    },
};

use crate::story::*;

/// Strikes the first `count` packets with money.
fn first_money(mut count: u32, action: fn() -> Action) -> impl FnMut(&Sighting<'_>) -> Action {
    move |sighting| match sighting.is_money() && count > 0 {
        true => {
            count -= 1;
            action()
        }
        false => Action::Pass,
    }
}

fn too_large(received: u64, maximum: u64) -> Action {
    Action::Reject(AmountTooLarge { received, maximum }.into())
}

#[test]
fn an_expired_packet_is_sent_again_whatever_the_expiry_and_the_timeout() {
    for (way, expiries) in WAYS.into_iter().flat_map(|way| [(way, 1), (way, 3)]) {
        for (expiry, stall) in [(30, 30), (60, 30), (300, 1), (2, 30)] {
            let mut story = Story::new(hop(), takes_anything());
            story.intercept(first_money(expiries, || Action::Expire));
            let config = Config::new().packet_expiry(secs(expiry)).stall_timeout(secs(stall));
            assert_paid(&way.send(&mut story, config, 100), 100, 100);
        }
    }
}

#[test]
fn packets_that_expire_without_end_do_stall() {
    for way in WAYS {
        let mut story = Story::new(hop(), takes_anything());
        story.intercept(first_money(u32::MAX, || Action::Expire));
        let report = way.send(&mut story, Config::new(), 100);
        assert!(matches!(report.error(), Some(Error::Stalled(_))), "{report:?}");
        assert_eq!((story.money().len(), report.totals().in_doubt), (4, 0));
    }
}

#[test]
fn a_path_that_answers_probes_and_loses_every_fulfill_is_given_up() {
    for way in WAYS {
        let mut story = Story::new(hop().max_packet(10), takes_anything());
        story.intercept(|it| if it.is_money() { Action::LoseReply } else { Action::Pass });
        let config = Config::new().packet_expiry(secs(1)).stall_timeout(secs(2));
        let report = way.send(&mut story, config, 100_000);
        assert!(matches!(report.error(), Some(Error::Stalled(_))), "{report:?}");
        assert!(
            report.totals().in_doubt < 1000 && story.network.elapsed() < secs(15),
            "{report:?}"
        );
    }
}

#[test]
fn a_round_trip_longer_than_the_stall_timeout_is_no_stall() {
    for way in WAYS {
        // The limit is at the slow connector, or at a quick one in front of it.
        let slow = || Connector::new().delay(secs(4));
        for hops in [[Connector::new(), slow().max_packet(50)], [hop().max_packet(50), slow()]] {
            let builder = Network::builder(1).receiver(Receiver::server(takes_anything()));
            let mut story = Story::on(hops.into_iter().fold(builder, Builder::connector).build());
            let config = Config::new().stall_timeout(secs(2));
            assert_paid(&way.send(&mut story, config, 100), 100, 100);
        }
    }
}

#[test]
fn a_lost_greeting_does_not_stall_money_that_flows() {
    for way in WAYS {
        let mut story =
            Story::new(Connector::new().delay(millis(500)).max_packet(10), takes_anything());
        story.intercept(|it| if it.number() == 0 { Action::Lose } else { Action::Pass });
        assert_paid(&way.send(&mut story, Config::new(), 300_000), 300_000, 300_000);
        assert!(story.network.elapsed() > secs(100));
    }
}

#[test]
fn bytes_that_keep_failing_do_not_end_a_connection_whose_money_flows() {
    let mut story =
        Story::new(Connector::new().delay(millis(500)).max_packet(10), takes_anything());
    story.intercept(|it| match it.prepare().data.len() > 1000 && it.elapsed() < secs(100) {
        true => reject(ErrorCode::T00_INTERNAL_ERROR),
        false => Action::Pass,
    });
    let client = story.client(Config::new(), Reach::Addressed);
    story.write(client, STREAM, &[7; 2000]);
    assert_paid(&story.pay(client, 300_000), 300_000, 300_000);
    assert_eq!(story.at(client).flush(STREAM), Poll::Ready(Ok(())));
}

#[test]
fn after_a_whole_window_vanishes_the_rest_is_sent() {
    for way in WAYS {
        let mut story = Story::new(hop().max_packet(10), takes_anything());
        story.intercept(first_money(16, || Action::Lose));
        let report = way.send(&mut story, Config::new(), 1000);
        assert_eq!(
            (report.error(), report.totals().sent, report.totals().in_doubt),
            (Some(&Error::InDoubt), 840, 160)
        );
    }
}

#[test]
fn a_path_that_stays_silent_puts_only_one_window_in_doubt() {
    for way in WAYS {
        let mut story = Story::new(hop().max_packet(10), takes_anything());
        let mut is_dead = false;
        story.intercept(move |it| {
            is_dead |= it.is_money();
            if is_dead { Action::Lose } else { Action::Pass }
        });
        let report = way.send(&mut story, Config::new().idle_timeout(None), 1000);
        assert!(matches!(report.error(), Some(Error::Stalled(_))), "{report:?}");
        assert_eq!((report.totals().in_doubt, report.totals().unsent), (160, 840));
    }
}

#[test]
fn a_limit_that_has_gone_no_longer_refuses_a_pay() {
    let mut story = Story::across_assets(hop().rate(ratio("0.01")), takes_anything());
    let (client, _) = story.connected(trusts_probes(), Reach::Addressed);
    assert_paid(&story.pay(client, 1000), 1000, 10);
    story.network.change_connector(0, |connector| connector.max_packet(50));
    let report = story.pay(client, 1000);
    assert!(
        matches!(report.error(), Some(Error::PacketLimitTooLow { max_packet: 50, .. })),
        "{report:?}"
    );
    story.network.change_connector(0, |connector| connector.max_packet(u64::MAX));
    story.run(secs(30));
    assert_paid(&story.pay(client, 1000), 1000, 10);
}

#[test]
fn a_limit_that_has_gone_no_longer_holds_packets_down() {
    let mut story = Story::new(hop().max_packet(50), takes_anything());
    let (client, _) = story.connected(Config::new(), Reach::Addressed);
    assert_paid(&story.pay(client, 1000), 1000, 1000);
    story.network.change_connector(0, |connector| connector.max_packet(u64::MAX));
    story.run(secs(30));
    assert_paid(&story.pay(client, 100_000), 100_000, 100_000);
    assert_eq!(story.money().len(), 20 + 1);
}

#[test]
fn an_f08_that_contradicts_itself_is_not_believed() {
    for way in WAYS {
        let mut story = Story::new(hop().max_packet(10), takes_anything());
        story.intercept(|it| match it.prepare().amount {
            amount @ (0 | 1) if it.number() < 4 => too_large(amount, 1),
            _ => Action::Pass,
        });
        assert_paid(&way.send(&mut story, Config::new(), 100), 100, 100);
        assert_eq!(story.money().len(), 10);
    }
}

#[test]
fn an_f08_that_contradicts_packets_which_passed_is_put_to_the_test() {
    for way in WAYS {
        let mut story = Story::new(hop().max_packet(100), takes_anything());
        story.intercept(first_money(1, || too_large(100, 1)));
        assert_paid(&way.send(&mut story, Config::new().max_in_flight(1), 1000), 1000, 1000);
        assert_eq!(story.money().len(), 1 + 10);
    }
}

#[test]
fn too_small_an_amount_is_tried_again_at_the_new_rate() {
    let mut story = Story::across_assets(hop().rate(ratio("0.009")), takes_anything());
    let (client, _) = story.connected(trusts_probes(), Reach::Addressed);
    let report = story.pay(client, 100);
    assert!(
        matches!(report.error(), Some(Error::AmountTooSmall { minimum: 112, .. })),
        "{report:?}"
    );
    story.network.change_connector(0, |connector| connector.rate(ratio("0.01")));
    story.run(secs(30));
    assert_paid(&story.pay(client, 100), 100, 1);
}

#[test]
fn an_allowance_that_grows_in_small_steps_does_not_probe_at_each() {
    let mut story = Story::across_assets(hop().rate(ratio("0.001")), takes_anything());
    let (client, _) = story.connected(trusts_probes(), Reach::Addressed);
    for _ in 0..200 {
        story.at(client).pay_up_to(STREAM, 70).unwrap();
        story.run(millis(100));
    }
    assert_eq!(story.delivered(), 14);
    assert!(story.at(client).stats().probes() < 50, "{:?}", story.at(client).stats());
}

#[test]
fn statistics_explain_a_slow_payment() {
    let mut story = Story::new(hop().max_packet(10), takes_anything());
    let mut faults = [
        reject(ErrorCode::T00_INTERNAL_ERROR),
        reject(ErrorCode::T00_INTERNAL_ERROR),
        Action::NotSent,
    ]
    .into_iter();
    story.intercept(move |it| {
        it.is_money().then(|| faults.next()).flatten().unwrap_or(Action::Pass)
    });
    let payer = story.network.pay(Config::new(), Order::send(100).rate_floor(RateFloor::Par));
    story.network.finish_payment(payer, HOUR).unwrap();
    let stats = story.network.payment(payer).stats();
    assert_eq!(
        (stats.round_trip(), stats.packet_size(), stats.window()),
        (Some(millis(20)), Some(10), 24)
    );
    let rejects: Vec<_> =
        stats.rejects().filter(|(code, _)| *code != ErrorCode::F99_APPLICATION_ERROR).collect();
    assert_eq!(rejects, [(ErrorCode::F08_AMOUNT_TOO_LARGE, 1), (ErrorCode::T00_INTERNAL_ERROR, 2)]);
    assert_eq!(
        (stats.prepares(), stats.probes(), stats.fulfills(), stats.unanswered()),
        (18, 3, 12, 1)
    );
}

#[test]
fn a_close_behind_a_stalled_pay_ends_soon_after_it() {
    for is_dry_only in [false, true] {
        let mut story = Story::new(hop(), takes_anything());
        let (client, _) = story.connected(Config::new(), Reach::Addressed);
        story.intercept(move |it| match it.prepare().amount {
            0 if is_dry_only => Action::Pass,
            _ => reject(ErrorCode::T99_APPLICATION_ERROR),
        });
        story.at(client).pay(STREAM, 100).unwrap();
        story.at(client).close_stream(STREAM);
        story.run(secs(34));
        assert!(story.at(client).stream_outcome(STREAM).is_ready());
        assert_eq!(story.at(client).outcome().is_pending(), is_dry_only);
    }
}

#[test]
fn bytes_that_never_pass_stall_although_empty_packets_do() {
    let mut story = Story::new(hop(), takes_anything());
    let (client, _) = story.connected(Config::new(), Reach::Addressed);
    story.intercept(|it| match it.prepare().data.len() {
        1000.. => reject(ErrorCode::T00_INTERNAL_ERROR),
        _ => Action::Pass,
    });
    // More than the window, so that the writer keeps asking for credit.
    story.write(client, STREAM, &pattern(200_000, 0));
    story.run(secs(40));
    assert!(matches!(story.at(client).flush(STREAM), Poll::Ready(Err(Error::Stalled(_)))));
}
