//! Packet sizing, rounding and dust.

use std::{task::Poll, time::Duration};

use ilp_stream_sim::{
    Action, Direction, Reach, Record,
    stream::{Config, CredentialOptions, Error, Order, RateFloor, Ratio, packet::ErrorCode},
};

use crate::story::*;

#[test]
fn packets_shrink_to_a_stated_limit_at_once() {
    for way in WAYS {
        let mut story = Story::new(hop().max_packet(10), takes_anything());
        assert_paid(&way.send(&mut story, Config::new(), 1000), 1000, 1000);
        let first_too_large = story.seen().iter().find(|seen| seen.amount > 10).unwrap().at;
        assert!(story.seen().iter().all(|seen| seen.amount <= 10 || seen.at == first_too_large));
        assert_eq!(story.delivered(), 1000);
    }
}

#[test]
fn packets_find_an_unstated_limit_in_few_rejects() {
    for way in WAYS {
        let mut story = Story::new(hop().unstated_max_packet(10), takes_anything());
        assert_paid(&way.send(&mut story, Config::new(), 1000), 1000, 1000);
        assert!(
            story.network.books(Direction::Forward).rejected_with(ErrorCode::F08_AMOUNT_TOO_LARGE)
                <= 20
        );
        assert_eq!(story.money().iter().map(|seen| seen.amount).max(), Some(10));
    }
}

#[test]
fn a_big_total_over_a_small_limit_keeps_to_the_packets_in_flight() {
    let mut story = Story::new(hop().max_packet(10).delay(millis(500)), takes_anything());
    let payer = story.network.pay(Config::new().max_in_flight(20), Order::send(1_000_000));
    story.network.take_records();
    let report = story.network.finish_payment(payer, 2 * HOUR).unwrap();
    let (mut unanswered, mut most) = (0, 0);
    for record in story.network.take_records().iter().filter(|record| record.end() == payer) {
        unanswered += if let Record::Sent { .. } = record { 1 } else { -1 };
        most = most.max(unanswered);
    }
    assert_paid(&report, 1_000_000, 1_000_000);
    assert_eq!(most, 20);
}

#[test]
fn a_window_that_falls_below_what_is_in_flight_waits_for_room() {
    let mut story = Story::new(hop().max_packet(300), takes_anything());
    let mut count = 0;
    // The first window's replies are mostly T04, and those of the packets behind them are slow.
    story.intercept(move |sighting| {
        count += u64::from(sighting.is_money());
        match count {
            1..=16 if sighting.is_money() => reject(ErrorCode::T04_INSUFFICIENT_LIQUIDITY),
            17..=40 if sighting.is_money() => Action::DelayReply(secs(1)),
            _ => Action::Pass,
        }
    });
    assert_paid(&Way::Stream.send(&mut story, Config::new(), 30_000), 30_000, 30_000);
    let money = story.money();
    let sent_while_out = money
        .iter()
        .filter(|seen| seen.at > money[0].at && seen.at < money[16].at + secs(1))
        .count();
    assert!(sent_while_out < 16, "{sent_while_out} packets left into a window that had shrunk");
}

#[test]
fn two_connections_finish_over_partly_drained_liquidity() {
    let mut story = Story::new(hop().max_packet(100_000), takes_anything());
    story.intercept(|sighting| match sighting.prepare().amount {
        40_001..=100_000 => reject(ErrorCode::T04_INSUFFICIENT_LIQUIDITY),
        _ => Action::Pass,
    });
    let calls = [(); 2].map(|()| {
        let client = story.client(Config::new(), Reach::Addressed);
        (client, story.at(client).pay(STREAM, 200_000).unwrap())
    });
    for (client, call) in calls {
        assert_paid(&story.finish(client, call), 200_000, 200_000);
    }
}

#[test]
fn par_with_no_slippage_is_good_enough() {
    for way in WAYS {
        let config = Config::new().slippage(Ratio::ZERO);
        assert_paid(&way.send(&mut Story::new(hop(), takes_anything()), config, 1000), 1000, 1000);
    }
}

#[test]
fn a_quote_for_too_little_names_the_minimum() {
    for connector in [hop(), hop().max_packet(30)] {
        let mut story = Story::across_assets(connector.rate(ratio("0.05")), takes_anything());
        let order = |amount| {
            Order::send(amount).rate_floor(RateFloor::Price(ratio("0.05"))).slippage(Ratio::ZERO)
        };
        for amount in [2, 19] {
            let credentials = story.network.issue(&CredentialOptions::new()).unwrap();
            let quoter = story.network.quote_with(Config::new(), &credentials, order(amount));
            let report = story.network.finish_payment(quoter, HOUR).unwrap();
            assert!(
                matches!(report.error(), Some(Error::AmountTooSmall { minimum: 20, .. })),
                "{report:?}"
            );
        }
        assert!(story.money().is_empty());
        assert_paid(&story.order(Config::new(), order(20)), 20, 1);
    }
}

#[test]
fn connectors_that_round_to_the_nearest_unit_need_no_more_packets() {
    for order in [Order::send(40_400), Order::deliver(36_900)] {
        let connector = hop().rate(ratio("0.9137")).max_packet(500).round_to_nearest();
        let mut story = Story::across_assets(connector, takes_anything());
        let report =
            story.order(Config::new(), order.rate_floor(RateFloor::Price(ratio("0.9137"))));
        assert!(
            report.error().is_none() && story.money().len() <= 83,
            "{}: {report:?}",
            story.money().len()
        );
    }
}

#[test]
fn a_round_amount_under_a_round_limit_loses_nothing_to_rounding() {
    for (amount, limit) in [(2500, 1000), (2500, 100), (4000, 1500)] {
        let mut story =
            Story::across_assets(hop().rate(ratio("0.92")).max_packet(limit), takes_anything());
        let order = Order::send(amount).rate_floor(RateFloor::Price(ratio("0.92")));
        assert_paid(&story.order(Config::new(), order), amount, amount / 100 * 92);
    }
}

#[test]
fn one_unit_can_be_sent() {
    for way in WAYS {
        assert_paid(&way.send(&mut Story::new(hop(), takes_anything()), Config::new(), 1), 1, 1);
    }
}

#[test]
fn probing_copes_with_any_pair_of_scales() {
    for (rate, sent, delivered) in [
        ("0.000000000000000001", 3_000_000_000_000_000_000, 3),
        ("1000000000000000000", 3, 3_000_000_000_000_000_000),
    ] {
        for way in WAYS {
            let mut story = Story::across_assets(hop().rate(ratio(rate)), takes_anything());
            assert_paid(
                &way.send(&mut story, Config::new().rate_floor(RateFloor::Probed), sent),
                sent,
                delivered,
            );
        }
    }
}

#[test]
fn a_gap_that_no_amount_fills_ends_a_pay_at_once() {
    let mut story = Story::across_assets(hop().rate(10.into()), Config::new().receive_max(105));
    let (client, _) = story.connected(trusts_probes(), Reach::Addressed);
    let report = story.pay(client, 20);
    assert!(matches!(report.error(), Some(Error::ReceiverLimit { room: 5, .. })), "{report:?}");
    assert_eq!((report.totals().delivered, report.totals().unsent), (100, 10));
    assert!(story.network.elapsed() < Duration::from_secs(1));
}

#[test]
fn an_overshoot_lets_a_charge_cross_such_a_gap() {
    let mut story = Story::across_assets(hop().rate(10.into()), Config::new().receive_overshoot(9));
    let (client, server) = story.connected(trusts_probes(), Reach::Addressed);
    story.at(client).pay_up_to(STREAM, 20).unwrap();
    let charge = story.at(server).charge(STREAM, 105).unwrap();
    assert_eq!(story.finish(server, charge).error(), None);
    story.run(secs(5));
    assert_eq!((story.delivered(), story.at(server).outcome()), (110, Poll::Pending));
}
