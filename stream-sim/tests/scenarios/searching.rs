//! A search for packets that pass always ends, and passing faults do not change what it finds.

use std::task::Poll;

use ilp_stream_sim::{
    Action, Connector, Network, Reach, Receiver,
    stream::{
        Config, Error, Order, RateFloor,
        packet::{Asset, ErrorCode},
    },
};

use crate::story::*;

fn chain(rates: &[&str], adjust: impl Fn(Connector) -> Connector) -> Story {
    let builder = Network::builder(1).assets(Asset::new("USD", 6), Asset::new("EUR", 6));
    let builder = builder.receiver(Receiver::server(takes_anything()));
    let hops = rates.iter().map(|rate| Connector::new().delay(millis(2)).rate(ratio(rate)));
    let hops = hops.enumerate().map(|(at, hop)| if at == 0 { adjust(hop) } else { hop });
    Story::on(hops.fold(builder, |builder, hop| builder.connector(hop)).build())
}

fn floor(rate: &str) -> Config {
    Config::new().rate_floor(RateFloor::Exact(ratio(rate)))
}

#[test]
fn a_delivery_is_exact_behind_a_rate_limit_that_cuts_every_round_of_probes_short() {
    for (rates, burst, amount) in
        [(["20/3", "1/32"], 2, 833_375), (["1/37", "10/13000000"], 4, 6_479_796)]
    {
        let mut story = chain(&rates, |hop| hop.packet_rate(burst, 30));
        let report =
            story.order(Config::new(), Order::deliver(amount).rate_floor(RateFloor::Probed));
        assert_eq!((report.error(), story.delivered()), (None, amount.into()));
    }
}

#[test]
fn probes_slow_down_to_what_a_rate_limit_lets_through() {
    let mut story = chain(&["7/20", "49/39"], |hop| hop.packet_rate(2, 20));
    let client = story.client(floor("0.435"), Reach::Addressed);
    let report = story.pay(client, 16);
    assert!(report.error().is_none_or(|error| !matches!(error, Error::Stalled(_))), "{report:?}");
    let mut story = chain(&["1/32", "36000000/21"], |hop| hop.packet_rate(2, 20));
    let report = story.order(floor("53571"), Order::send(1000));
    assert!(matches!(report.error(), Some(Error::LostToRounding { .. })), "{report:?}");
}

#[test]
fn a_pay_asks_before_it_fills_a_room_that_would_leave_it_dust() {
    for is_raised in [true, false] {
        let builder = Network::builder(1).receiver(Receiver::server(Config::new()));
        let hops = ["6/7", "11"].map(|rate| hop().rate(ratio(rate)));
        let mut story =
            Story::on(hops.into_iter().fold(builder, |it, hop| it.connector(hop)).build());
        let (client, server) = story.connected(floor("9.3343"), Reach::SendOnly);
        story.at(server).charge_up_to(STREAM, 1_380_578).unwrap();
        let call = story.at(client).pay(STREAM, 146_447).unwrap();
        // The sender has heard of the first limit by then, but the next has yet to be asked for.
        while story.money().is_empty() {
            story.run(millis(1));
        }
        story.run(millis(30));
        story.at(server).charge_up_to(STREAM, if is_raised { 1000 } else { 0 }).unwrap();
        let report = story.finish(client, call);
        assert_eq!(report.totals().unsent, if is_raised { 0 } else { 22 }, "{report:?}");
    }
}

#[test]
fn dust_that_the_model_took_for_enough_waits_and_does_not_fail_the_allowance() {
    let mut story = chain(&["7/20", "49/39"], |hop| hop.max_packet(29_185));
    let client = story.client(floor("33957/78000"), Reach::Addressed);
    story.at(client).pay_up_to(STREAM, 16).unwrap();
    story.run(secs(10));
    assert_eq!(story.at(client).stream_totals(STREAM).unwrap().unsent, 16);
    assert!(story.money().len() <= 1, "{:?}", story.money());
}

#[test]
fn the_last_packet_that_would_complete_a_known_size_is_tried() {
    let rates = ["999/10000000000", "199/200", "10000"];
    let mut story = chain(&rates, |hop| hop.max_packet(1_341_341_341));
    let report = story.order(floor("0.0009702"), Order::send(1_519_684_401));
    assert_eq!((report.error(), report.totals().sent), (None, 1_519_684_401));
}

#[test]
fn a_delivery_just_above_a_coarse_step_finds_the_next_one() {
    let mut story = chain(&["0.999", "0.0000998", "9950"], |hop| hop);
    let report = story.order(floor("0.99"), Order::deliver(153_011_110));
    assert_eq!((report.error(), story.delivered()), (None, 153_021_050));
}

#[test]
fn no_single_lost_or_falsely_refused_probe_makes_a_delivery_impossible() {
    let rates = ["2613263/5000000", "10000/5237", "5231763/6713000", "136863/119"];
    let faults: [fn() -> Action; 2] =
        [|| Action::LoseReply, || reject(ErrorCode::F08_AMOUNT_TOO_LARGE)];
    for (first, second) in
        (1..16).flat_map(|first| (first + 1..18).map(move |second| (first, second)))
    {
        let mut story = chain(&rates, |hop| hop.max_packet(1783));
        story.intercept(move |seen| match seen.number() {
            _ if !seen.is_probe() => Action::Pass,
            number if number == first => faults[1](),
            number if number == second => faults[0](),
            _ => Action::Pass,
        });
        let report = story.order(floor("884.16"), Order::deliver(111_817));
        assert_eq!(report.error(), None, "{first}, {second}");
    }
}

#[test]
fn a_pay_that_cannot_be_split_ends_although_each_fresh_survey_misses_the_limit() {
    let mut story = chain(&["1/1000000", "14"], |hop| hop.max_packet(1_534_123_067_016));
    let config = Config::new().rate_floor(RateFloor::Probed).slippage(ratio("0"));
    let client = story.client(config, Reach::Addressed);
    let report = story.pay(client, 12_922_367_308_206);
    assert!(story.network.elapsed() < secs(10), "{report:?}");
}

#[test]
fn two_streams_that_are_both_refused_do_not_keep_each_other_probing() {
    let mut story = chain(&["26/250", "5/6"], |hop| hop.max_packet(124_842));
    let (client, _) = story.connected(floor("13/150"), Reach::Addressed);
    let Poll::Ready(Ok(other)) = story.at(client).open_stream() else { panic!("no stream") };
    let calls =
        [(STREAM, 124), (other, 77)].map(|(id, amount)| story.at(client).pay(id, amount).unwrap());
    story.at(client).pay_up_to(other, 5).unwrap();
    for call in calls {
        story.finish(client, call);
    }
    assert!(story.network.elapsed() < secs(10));
}

#[test]
fn a_delivery_is_never_quoted_without_a_floor_however_the_path_lies() {
    for period in 2..8 {
        let mut story = chain(&["0.024"], |hop| hop);
        story.intercept(move |seen| match seen.prepare().amount {
            0 => Action::Pass,
            _ if seen.number() % period == 0 => Action::Pass,
            _ => reject(ErrorCode::R01_INSUFFICIENT_SOURCE_AMOUNT),
        });
        let payer =
            story.network.pay(Config::new(), Order::deliver(5000).rate_floor(RateFloor::Probed));
        story.network.finish_payment(payer, HOUR).unwrap();
        let quote = story.network.payment(payer).quote();
        assert!(quote.is_none_or(|quote| quote.max_send() < u64::MAX), "{quote:?}");
    }
}

#[test]
fn a_pay_finishes_where_rounding_to_the_nearest_unit_hides_behind_samples_at_par() {
    for amount in 21..=60 {
        let mut story = chain(&["7/10", "10/7"], |it| it.round_to_nearest().max_packet(20));
        let (client, _) = story.connected(floor("0.99").round_down(false), Reach::Addressed);
        let report = story.pay(client, amount);
        assert_eq!((report.error(), report.totals().sent), (None, amount));
    }
}
