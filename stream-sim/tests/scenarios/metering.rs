//! Charges and debits complete across a spread, and say so when they cannot.

use ilp_stream_sim::{
    Connector, EndId, Reach,
    stream::{Config, Error, Totals},
};

use crate::story::*;

/// A client with an allowance, and the server's end.
fn customer(connector: Connector, config: Config, allowance: u64) -> (Story, EndId, EndId) {
    let mut story = Story::new(connector, Config::new());
    let (client, server) = story.connected(config, Reach::Addressed);
    story.at(client).pay_up_to(STREAM, allowance).unwrap();
    story.run(secs(1));
    (story, client, server)
}

#[test]
fn a_charge_completes_across_a_spread() {
    for cap in [10_000, 3000, 170, u64::MAX] {
        let (mut story, _, server) =
            customer(hop().rate(ratio("0.995")).max_packet(cap), Config::new(), 1 << 30);
        for amount in [10_000, 9951, 20_001, 199, 1_000_000] {
            let charge = story.at(server).charge(STREAM, amount).unwrap();
            let report = story.finish(server, charge);
            assert_eq!((report.error(), report.totals().received), (None, amount), "under {cap}");
        }
    }
}

#[test]
fn a_room_that_nothing_fills_is_reported_at_both_ends_and_the_allowance_stays() {
    let (mut story, client, server) = customer(hop().rate(10.into()), trusts_probes(), 1000);
    let charge = story.at(server).charge(STREAM, 105).unwrap();
    let report = story.finish(server, charge);
    assert!(matches!(report.error(), Some(Error::Unfillable { room: 5, .. })), "{report:?}");
    assert_eq!((report.totals().received, &story.unfillable[..]), (100, &[(client, 5)][..]));

    let charge = story.at(server).charge(STREAM, 20).unwrap();
    assert_eq!(story.finish(server, charge).error(), None);
}

#[test]
fn a_debit_takes_all_or_nothing_so_no_money_is_stranded() {
    let (mut story, client, server) = customer(hop(), Config::new(), 1500);
    let served = story.at(server).debit(STREAM, 1000).unwrap();
    assert_eq!(story.finish(server, served).totals().received, 1000);

    let short = story.at(server).debit(STREAM, 1000).unwrap();
    story.run(secs(5));
    story.at(server).cancel(short);
    let report = story.finish(server, short);
    assert_eq!((report.error(), report.totals()), (Some(&Error::Cancelled), Totals::default()));
    assert_eq!(story.at(server).prepaid(STREAM), Ok(500));

    story.at(client).pay_up_to(STREAM, 500).unwrap();
    let served = story.at(server).debit(STREAM, 1000).unwrap();
    assert_eq!(story.finish(server, served).error(), None);
    assert_eq!((story.at(server).prepaid(STREAM), story.delivered()), (Ok(0), 2000));
}

#[test]
fn debits_after_the_first_need_no_round_trip_and_at_most_two_are_paid_ahead() {
    for rate in ["1", "0.995", "148.7"] {
        let (mut story, _, server) = customer(hop().rate(ratio(rate)), trusts_probes(), 1 << 30);
        for request in 1..=20 {
            let (began, debit) =
                (story.network.elapsed(), story.at(server).debit(STREAM, 1000).unwrap());
            assert_eq!(story.finish(server, debit).error(), None);
            assert!(request == 1 || story.network.elapsed() == began, "{request} at {rate}");
            story.run(secs(1));
            assert!(story.delivered() <= (request + 2) * 1000);
        }
    }
}

#[test]
fn money_that_came_earlier_counts_towards_a_debit_but_that_of_a_charge_does_not() {
    let (mut story, _, server) = customer(hop(), Config::new(), 1000);
    let charge = story.at(server).charge(STREAM, 300).unwrap();
    story.at(server).charge_up_to(STREAM, 700).unwrap();
    story.finish(server, charge);
    story.run(secs(1));
    let [large, small] = [800, 700].map(|amount| story.at(server).debit(STREAM, amount).unwrap());
    story.at(server).cancel(large);
    assert_eq!(story.finish(server, small).totals().received, 700);
}

#[test]
fn a_price_too_small_to_cross_a_spread_is_paid_for_in_larger_packets() {
    for (rate, price) in [("0.995", 1), ("0.995", 5), ("0.995", 25), ("0.992", 3)] {
        let (mut story, _, server) = customer(hop().rate(ratio(rate)), Config::new(), 1 << 30);
        for request in 1..=300 {
            let debit = story.at(server).debit(STREAM, price).unwrap();
            assert_eq!(story.finish(server, debit).error(), None, "{request} of {price} at {rate}");
            // A packet of 100 or 125 is the least that keeps within the slippage.
            assert!(story.at(server).prepaid(STREAM).unwrap() <= 2 * 125);
        }
        assert!(story.network.elapsed() < secs(10), "{:?}", story.network.elapsed());
    }
}
