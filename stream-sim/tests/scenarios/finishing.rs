//! On a steady path a payment completes, or is refused before money moves (money rule 10).

use ilp_stream_sim::{
    Action, Connector, Direction, Event, Network, Reach, Receiver,
    stream::{
        self, Config, CredentialOptions, Error, Order, RateFloor, Report, Totals,
        packet::{Asset, ErrorCode},
    },
};

use crate::story::*;

fn chain(
    connectors: impl IntoIterator<Item = Connector>,
    scales: [u8; 2],
    server: Config,
) -> Story {
    let [ours, theirs] = scales.map(|scale| Asset::new("USD", scale));
    let builder = Network::builder(1).assets(ours, theirs).receiver(Receiver::server(server));
    Story::on(connectors.into_iter().fold(builder, |builder, it| builder.connector(it)).build())
}

/// Scale 4 to scale 6, by way of cents.
fn through_cents(max_packet: u64) -> Story {
    let first = hop().rate(ratio("0.00998")).max_packet(max_packet);
    chain([first, hop().rate(ratio("10000"))], [4, 6], takes_anything())
}

fn quote(story: &mut Story, order: Order) -> Report {
    let credentials = story.network.issue(&CredentialOptions::new()).unwrap();
    let end = story.network.quote_with(Config::new(), &credentials, order);
    story.network.finish_payment(end, HOUR).unwrap()
}

/// Gives the error, which `quote` and `pay` must agree on.
#[track_caller]
fn refusal(mut story: Story, order: Order) -> Error {
    let (quoted, paid) = (quote(&mut story, order.clone()), story.order(Config::new(), order));
    assert_eq!(quoted.error(), paid.error());
    assert!(story.money().is_empty() && story.network.elapsed() < secs(3), "{paid:?}");
    paid.error().expect("it was not refused").clone()
}

fn amounts(story: &Story) -> Vec<u64> {
    story.money().iter().map(|seen| seen.amount).collect()
}

#[test]
fn an_amount_just_over_the_limit_is_halved_behind_two_roundings() {
    for way in WAYS {
        let mut story = through_cents(9218);
        assert_paid(
            &way.send(&mut story, Config::new().slippage(ratio("0.02")), 9300),
            9300,
            920_000,
        );
        assert_eq!(amounts(&story), [4650, 4650]);
    }
}

#[test]
fn every_amount_through_cents_is_paid_whole_or_not_at_all() {
    for way in WAYS {
        let mut completed = 0;
        for amount in (50..30_000).step_by(365) {
            let mut story = through_cents(9218);
            let report = way.send(&mut story, Config::new().slippage(ratio("0.02")), amount);
            assert_eq!(report.totals().sent, if report.error().is_none() { amount } else { 0 });
            // From here on the slippage covers a whole cent, so that some split must work.
            assert!(report.error().is_none() || amount < 5600, "{amount}: {report:?}");
            completed += u64::from(report.error().is_none());
        }
        assert!((72..83).contains(&completed), "{completed}");
    }
}

#[test]
fn an_amount_between_two_steps_is_refused_with_the_nearest_that_works() {
    for (order, nearest) in [(Order::send(250), 202), (Order::send(290), 301)] {
        let error = refusal(through_cents(9218), order);
        assert!(
            matches!(error, Error::LostToRounding { .. }) && !error.is_retryable(),
            "{error:?}"
        );
        assert_eq!(error.nearest_amount(), Some(nearest));
        assert!(
            error.to_string().ends_with(&format!("the nearest amount that works is {nearest}"))
        );
        assert_eq!(through_cents(9218).order(Config::new(), Order::send(nearest)).error(), None);
    }
    let error = refusal(through_cents(9218), Order::deliver(24_000));
    assert!(
        matches!(error, Error::LostToRounding { amount: 24_000, nearest: Some(20_000), .. }),
        "{error:?}"
    );
}

#[test]
fn too_small_an_amount_names_the_least_that_works() {
    let error = refusal(through_cents(9218), Order::send(60));
    assert!(matches!(error, Error::AmountTooSmall { amount: 60, minimum: 101, .. }), "{error:?}");
    assert_eq!(error.nearest_amount(), Some(101));
}

#[test]
fn a_limit_that_allows_no_split_is_named_as_the_cause() {
    let error = refusal(through_cents(250), Order::send(460));
    assert!(
        matches!(error, Error::PacketLimitTooLow { max_packet: 250, nearest: Some(503), .. }),
        "{error:?}"
    );
}

#[test]
fn a_rate_below_the_floor_is_named_as_the_cause_behind_any_rounding() {
    for max_packet in [9218, u64::MAX] {
        for order in [Order::send(50_000), Order::deliver(5_000_000)] {
            let error = refusal(
                through_cents(max_packet),
                order.rate_floor(RateFloor::Exact(ratio("110"))),
            );
            assert!(matches!(error, Error::RateTooLow { .. }) && error.is_retryable(), "{error:?}");
        }
    }
}

#[test]
fn a_delivery_whose_last_packet_would_be_too_small_is_split_evenly() {
    let lossy = || hop().rate(ratio("0.999"));
    let mut story = chain([lossy().max_packet(100), lossy()], [2, 2], takes_anything());
    let report = story.order(Config::new(), Order::deliver(402).rate_floor(RateFloor::Probed));
    assert_paid(&report, 412, 402);
}

#[test]
fn a_delivery_ends_over_by_less_than_its_last_unit_brought() {
    let hops =
        [hop().rate(ratio("1.1450776936")), hop().rate(ratio("9427.29201037")).max_packet(212)];
    let arrives = |amount| hops.iter().fold(amount, |it, hop| hop.convert(Direction::Forward, it));
    let mut story = chain(hops.clone(), [2, 6], takes_anything());
    let report =
        story.order(Config::new(), Order::deliver(40_759_821).rate_floor(RateFloor::Probed));
    let (over, last) = (report.totals().delivered - 40_759_821, *amounts(&story).last().unwrap());
    assert!(over < arrives(last) - arrives(last - 1), "{over} over, with {last}");
}

#[test]
fn a_send_that_the_receiver_has_no_room_for_is_refused_first() {
    let story = || Story::new(hop().max_packet(10), Config::new().receive_max(995));
    let error = refusal(story(), Order::send(1000));
    assert!(
        matches!(error, Error::ReceiverLimit { room: 995, nearest: Some(995), .. }),
        "{error:?}"
    );
    assert_paid(&story().order(Config::new(), Order::send(995)), 995, 995);
}

#[test]
fn the_room_is_checked_against_what_the_packets_really_deliver() {
    let story = |room| {
        chain(
            [hop().rate(ratio("0.00998")).max_packet(9218), hop().rate(ratio("10000"))],
            [4, 6],
            Config::new().receive_max(room),
        )
    };
    let order = || Order::send(9300).slippage(ratio("0.02"));
    assert_paid(&story(920_000).order(Config::new(), order()), 9300, 920_000);
    assert!(matches!(refusal(story(919_999), order()), Error::ReceiverLimit { room: 919_999, .. }));
}

#[test]
fn a_delivery_that_the_rate_forces_over_the_limit_is_refused_at_once() {
    let story =
        || Story::across_assets(hop().rate(ratio("4.9637")), Config::new().receive_max(10_000));
    let order = |amount| Order::deliver(amount).rate_floor(RateFloor::Probed);
    let error = refusal(story(), order(10_000));
    assert!(
        matches!(error, Error::ReceiverLimit { room: 10_000, nearest: Some(9996), .. }),
        "{error:?}"
    );
    assert_paid(&story().order(Config::new(), order(9996)), 2014, 9996);
}

#[test]
fn a_receiver_that_takes_nothing_fails_the_quote_too() {
    for order in [Order::deliver(500), Order::send(500)] {
        let error = refusal(Story::new(hop(), Config::new()), order);
        assert!(matches!(error, Error::ReceiverLimit { room: 0, nearest: None, .. }), "{error:?}");
        assert!(error.is_retryable());
    }
}

#[test]
fn a_receiver_has_a_moment_to_set_the_limit_of_a_new_stream() {
    let mut network = Story::new(hop(), Config::new()).network;
    network.pay(Config::new(), Order::send(500));
    let mut server = None;
    let report = network.run_until(HOUR, |network, event| {
        match event {
            Event::Connection(end, stream::Event::StreamOpened(_)) => {
                server = Some(end);
                network.set_timer(millis(500), 0);
            }
            Event::Timer(_) => network.connection(server?).set_receive_max(STREAM, 500).unwrap(),
            Event::Payment(_, stream::PaymentEvent::Ended(report)) => return Some(report),
            _ => {}
        }
        None
    });
    assert_paid(&report.unwrap(), 500, 500);
}

/// Delivers 200,000 while the rate moves by `step` millionths in each round trip.
fn deliver_under_drift(max_packet: u64, step: i64) -> Report {
    let mut network = Story::new(hop().max_packet(max_packet), takes_anything()).network;
    network.pay(Config::new().slippage(ratio("0.05")), Order::deliver(200_000));
    network.set_timer(millis(15), 1);
    let report = network.run_until(HOUR, |network, event| {
        match event {
            Event::Timer(round) => {
                let rate = ratio(&format!("{}/1000000", 1_000_000 + step * round as i64));
                network.change_connector(0, |connector| connector.rate(rate));
                network.set_timer(millis(20), round + 1);
            }
            Event::Payment(_, stream::PaymentEvent::Ended(report)) => return Some(report),
            _ => {}
        }
        None
    });
    *report.unwrap()
}

#[test]
fn a_drifting_rate_delivers_at_most_one_round_trips_drift_too_much() {
    for max_packet in [u64::MAX, 150_000, 30_000, 2000] {
        for step in [1000, -1000] {
            let report = deliver_under_drift(max_packet, step);
            assert_eq!(report.error(), None, "{max_packet}, {step}");
            assert!(
                (200_000..=200_201).contains(&report.totals().delivered),
                "{max_packet}, {step}: {report:?}"
            );
        }
    }
}

#[test]
fn a_rate_that_rises_by_a_tenth_under_packets_in_flight_does_not_overshoot() {
    for passing in [0, 3, 20] {
        let mut story = Story::new(hop().max_packet(1000), takes_anything());
        let payer = story.network.pay(Config::new(), Order::deliver(15_000 + 1500 * passing));
        while story.money().len() as u64 <= passing {
            let limit = story.network.now().instant() + HOUR;
            assert!(!matches!(story.network.step(limit).unwrap(), std::task::Poll::Ready(None)));
        }
        story.network.change_connector(0, |connector| connector.rate(ratio("1.1")));
        let report = story.network.finish_payment(payer, HOUR).unwrap();
        assert_eq!(report.error(), None);
        assert!(report.totals().delivered - (15_000 + 1500 * passing) <= 1, "{report:?}");
    }
}

#[test]
fn rounding_down_can_be_forbidden() {
    let pay_100_times = |config: Config| {
        let mut story = chain([hop().rate(ratio("0.000999"))], [9, 6], takes_anything());
        let (client, _) = story.connected(config, Reach::Addressed);
        let reports: Vec<_> = (0..100).map(|_| story.pay(client, 2000)).collect();
        (story.delivered(), reports[99].error().cloned())
    };
    assert_eq!(pay_100_times(Config::new()), (100, None));
    let (delivered, error) = pay_100_times(Config::new().round_down(false));
    assert_eq!((delivered, error.and_then(|it| it.nearest_amount())), (0, Some(2003)));

    let mut story = chain([hop().rate(ratio("0.000999"))], [9, 6], takes_anything());
    assert!(story.order(Config::new().round_down(false), Order::send(2000)).error().is_some());
    let (client, _) = story.connected(Config::new(), Reach::Addressed);
    for _ in 0..100 {
        story.at(client).pay_up_to(STREAM, 2000).unwrap();
        story.run(millis(100));
    }
    assert!((198..=199).contains(&story.delivered()), "{}", story.delivered());
}

#[test]
fn a_last_packet_that_was_rejected_may_round_down_again() {
    for way in WAYS {
        let mut story = chain([hop().rate(ratio("0.000999"))], [9, 6], takes_anything());
        let mut is_first = true;
        story.intercept(move |it| match it.is_money() && std::mem::take(&mut is_first) {
            true => reject(ErrorCode::T00_INTERNAL_ERROR),
            false => Action::Pass,
        });
        assert_paid(&way.send(&mut story, Config::new(), 2000), 2000, 1);
    }
}

#[test]
fn with_no_floor_no_last_unit_is_left_that_arrives_as_nothing() {
    // One unit is worth more than two at the end, and nothing after the first connector.
    let hops = |limit| [hop().rate(ratio("5/7")).max_packet(limit), hop().rate(ratio("13/4"))];
    let config = || Config::new().rate_floor(RateFloor::Any);
    for (way, amount) in
        WAYS.into_iter().flat_map(|way| [77_991, 155_981, 833_821].map(|it| (way, it)))
    {
        let report = way.send(&mut chain(hops(77_990), [6, 6], takes_anything()), config(), amount);
        assert_eq!((report.error(), report.totals().sent), (None, amount));
    }
}

#[test]
fn an_allowance_whose_remainder_arrives_as_nothing_waits_for_more() {
    let mut story =
        chain([hop().rate(ratio("3/32")), hop().rate(ratio("13"))], [6, 6], takes_anything());
    let (client, _) = story.connected(Config::new().rate_floor(RateFloor::Any), Reach::Addressed);
    for (more, unsent) in [(32_000, 0), (10, 10), (1, 0)] {
        story.at(client).pay_up_to(STREAM, more).unwrap();
        story.run(secs(5));
        assert_eq!(story.at(client).stream_totals(STREAM).unwrap().unsent, unsent);
    }
    assert_eq!(story.delivered(), 39_013);
}

#[test]
fn a_resumed_payment_does_not_round_down_a_second_time() {
    for (delivered, may_round) in [(2, true), (1, false)] {
        let mut story = chain([hop().rate(ratio("0.000999"))], [9, 6], takes_anything());
        let report =
            story.order(Config::new(), Order::send(4010).resume(Totals::new(2010, delivered, 0)));
        assert_eq!(report.error().is_none(), may_round, "{report:?}");
    }
}

#[test]
fn probes_that_need_the_same_liquidity_do_not_starve_each_other() {
    for amount in (3000..8000).step_by(250) {
        let mut story =
            chain([hop().rate(ratio("0.001")).max_in_flight(8_008_000)], [6, 3], takes_anything());
        assert_paid(&story.order(Config::new(), Order::deliver(amount)), amount * 1000, amount);
    }
}

#[test]
fn a_search_ends_within_the_stall_timeout_however_slowly_it_may_probe() {
    let slow = Connector::new().delay(millis(200)).rate(ratio("0.00998")).max_packet(950);
    let mut story = chain([slow, hop().rate(ratio("10000"))], [4, 6], takes_anything());
    let client =
        story.client(Config::new().max_in_flight(1).stall_timeout(secs(10)), Reach::Addressed);
    let calls =
        [1050, 1150, 1250, 1350, 1450].map(|amount| story.at(client).pay(STREAM, amount).unwrap());
    assert!(calls.into_iter().all(|call| story.finish(client, call).error().is_some()));
    assert!(
        story.network.elapsed() < secs(35) && story.money().is_empty(),
        "{:?}",
        story.network.elapsed()
    );
}
