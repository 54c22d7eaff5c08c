//! Most payments fit in one packet, and cost no more round trips, Prepares or liquidity than they must.

use std::{cell::Cell, rc::Rc, task::Poll, time::Duration};

use ilp_stream_sim::{
    Action, Connector, Direction, Network, Reach, Receiver,
    stream::{
        Config, CredentialOptions, Error, Order, Quote, RateFloor, Report,
        packet::{Asset, ErrorCode},
        wire::Frame,
    },
};

use crate::story::*;

const ROUND_TRIP: Duration = Duration::from_millis(20);

/// The report, the round trips until it was final, and all Prepares with the goodbye.
fn measure(story: &mut Story, order: Order) -> (Report, u128, usize) {
    let (began, earlier) = (story.network.elapsed(), story.seen().len());
    let payer = story.network.pay(Config::new(), order);
    let limit = story.network.now().instant() + HOUR;
    while !story.network.view_payment(payer).unwrap().is_final() {
        assert!(!matches!(story.network.step(limit).unwrap(), Poll::Ready(None)));
    }
    let time = story.network.elapsed() - began;
    let report = story.network.view_payment(payer).unwrap().report();
    story.run(secs(10));
    assert_eq!(story.network.view_payment(payer).unwrap().report().totals(), report.totals());
    (report, time.as_millis().div_ceil(ROUND_TRIP.as_millis()), story.seen().len() - earlier)
}

fn quote(story: &mut Story, order: Order) -> Result<Quote, Error> {
    let credentials = story.network.issue(&CredentialOptions::new()).unwrap();
    let quoter = story.network.quote_with(Config::new(), &credentials, order);
    let report = story.network.finish_payment(quoter, HOUR).unwrap();
    let quote = story.network.view_payment(quoter).unwrap().quote().cloned();
    quote.ok_or_else(|| report.error().unwrap().clone())
}

fn at_par(amount: u64) -> Order {
    Order::send(amount).rate_floor(RateFloor::Exact(ratio("0.99")))
}

#[test]
fn a_fixed_send_takes_two_round_trips_and_four_prepares() {
    for (rate, limit, delivered) in [("1", u64::MAX, 1250), ("0.998", 1250, 1247)] {
        let mut story = Story::new(hop().rate(ratio(rate)).max_packet(limit), takes_anything());
        let (report, round_trips, prepares) = measure(&mut story, Order::send(1250));
        assert_paid(&report, 1250, delivered);
        assert_eq!((round_trips, prepares), (2, 4));
    }
}

#[test]
fn a_fixed_delivery_in_one_asset_takes_two_round_trips_and_five_prepares() {
    for (amount, limit) in [(1, u64::MAX), (1250, u64::MAX), (1250, 1250), (1 << 40, u64::MAX)] {
        let mut story = Story::new(hop().max_packet(limit), takes_anything());
        let (report, round_trips, prepares) = measure(&mut story, Order::deliver(amount));
        assert_paid(&report, amount, amount);
        assert_eq!((round_trips, prepares), (2, 5), "{amount} under {limit}");
    }
}

#[test]
fn payments_across_currencies_take_few_round_trips() {
    // The last two figures are without the receiver's asset, and with it. Only its scale says what a
    // delivery costs, so the first round must otherwise ask for that.
    for (order, rate, cap, most) in [
        (Order::send(1250), "0.9137", u64::MAX, [2, 2]),
        (Order::deliver(1250), "0.9137", u64::MAX, [3, 2]),
        (Order::send(1250), "0.9137", 500, [3, 3]),
        (Order::deliver(1250), "0.9137", 500, [5, 4]),
        (Order::deliver(1_000_000), "148.7", 1000, [5, 4]),
        (Order::deliver(100_000), "0.9137", 1000, [8, 7]),
    ] {
        let order = order.rate_floor(RateFloor::Price(ratio(rate)));
        let named = order.clone().receiver_asset(Asset::new("EUR", 2));
        let round_trips = [order.clone(), named].map(|order| {
            // The limit is at the far end, so that an F08 takes a whole round trip.
            let far = Connector::new().rate(ratio(rate)).max_packet(cap);
            let builder = Network::builder(1).assets(Asset::new("USD", 2), Asset::new("EUR", 2));
            let builder = builder.connector(hop()).connector(far);
            let mut story = Story::on(builder.receiver(Receiver::server(takes_anything())).build());
            let (report, round_trips, _) = measure(&mut story, order);
            assert_eq!(report.error(), None);
            round_trips
        });
        assert!(
            round_trips[0] <= most[0] && round_trips[1] <= most[1],
            "{round_trips:?}: {order:?}"
        );
    }
}

#[test]
fn without_probes_it_takes_one_round_trip_and_two_prepares() {
    let mut story = Story::new(hop().rate(ratio("0.995")), takes_anything());
    // Only the quote knows that this amount has to round down.
    let quoted = Order::from(quote(&mut story, Order::send(99)).unwrap());
    let any = Order::send(1000).rate_floor(RateFloor::Any);
    for order in [quoted, any, at_par(1000)] {
        let (report, round_trips, prepares) = measure(&mut story, order.no_probe());
        assert_eq!((report.error(), round_trips, prepares), (None, 1, 2));
    }
}

#[test]
fn no_money_leaves_unprobed_on_a_floor_that_needs_an_answer() {
    let probed = Order::send(1000).rate_floor(RateFloor::Probed);
    let delivery = Order::deliver(1000).rate_floor(RateFloor::Exact(ratio("0.99")));
    let unchecked = at_par(1000).receiver_asset(Asset::new("USD", 2));
    for order in [Order::send(1000), probed, delivery, unchecked] {
        let mut story = Story::new(hop(), takes_anything());
        assert_paid(&story.order(Config::new(), order.no_probe()), 1000, 1000);
        assert!(story.money()[0].at >= ROUND_TRIP);
    }
}

#[test]
fn an_unprobed_packet_that_is_refused_leaves_the_payment_all_or_nothing() {
    let mut story = Story::new(hop().max_packet(100), takes_anything());
    assert_paid(&story.order(Config::new(), at_par(1000).no_probe()), 1000, 1000);

    let mut story = Story::new(hop().max_packet(100), Config::new().receive_max(995));
    let report = story.order(Config::new(), at_par(1000).no_probe());
    assert!(matches!(report.error(), Some(Error::ReceiverLimit { room: 995, .. })), "{report:?}");
    assert_eq!(story.delivered(), 0);

    let mut story = Story::new(hop().rate(ratio("0.9")), takes_anything());
    let report = story.order(Config::new(), at_par(1000).no_probe());
    assert!(matches!(report.error(), Some(Error::RateTooLow { .. })), "{report:?}");
    assert_eq!(story.delivered(), 0);
}

#[test]
fn a_floor_whose_minimum_would_not_fit_in_64_bits_is_not_cut_down() {
    let order = Order::send(u64::MAX).rate_floor(RateFloor::Exact(ratio("2")));
    for order in [order.clone(), order.no_probe()] {
        let mut story = Story::new(hop(), takes_anything());
        assert!(story.order(Config::new(), order).error().is_some());
        assert_eq!(story.delivered(), 0);
    }
}

#[test]
fn an_unprobed_packet_that_gets_no_reply_is_in_doubt_and_never_sent_again() {
    let mut story = Story::new(hop(), takes_anything());
    story.intercept(|_| Action::LoseReply);
    let report = story.order(Config::new(), at_par(1000).no_probe());
    assert_eq!((report.error(), report.totals().in_doubt), (Some(&Error::InDoubt), 1000));
    assert_eq!((story.money().len(), story.delivered()), (1, 1000));
}

#[test]
fn a_final_reject_of_the_first_large_packets_is_not_taken_for_the_whole_path() {
    for order in [at_par(5000), at_par(5000).no_probe()] {
        let mut story = Story::new(hop(), takes_anything());
        story.intercept(|sighting| match sighting.prepare().amount {
            2000.. if sighting.elapsed() < ROUND_TRIP * 3 / 2 => {
                reject(ErrorCode::F03_INVALID_AMOUNT)
            }
            _ => Action::Pass,
        });
        assert_paid(&story.order(Config::new(), order), 5000, 5000);
    }
}

#[test]
fn a_quote_ties_up_at_most_a_hundred_times_its_payment() {
    let price = |rate| RateFloor::Price(ratio(rate));
    let cases = [
        ("1", Order::send(1).rate_floor(price("1")), 1),
        ("0.92", Order::send(1250).rate_floor(price("0.92")), 1250),
        ("0.92", Order::send(1250).rate_floor(RateFloor::Probed), 1250),
        ("0.5", Order::send(1250).rate_floor(price("0.92")), 1250),
        ("4.9637", Order::deliver(10_000).rate_floor(price("4.96")), 2015),
        ("0.0001", Order::deliver(7).rate_floor(RateFloor::Probed), 70_000),
    ];
    for (rate, order, cost) in cases {
        for limit in [u64::MAX, 20 * cost, 3 * cost] {
            let connector = hop().rate(ratio(rate)).unstated_max_packet(limit);
            let mut story =
                Story::across_assets(connector.max_in_flight(100 * cost), takes_anything());
            let quoted = quote(&mut story, order.clone());
            let is_too_low = matches!(quoted, Err(Error::RateTooLow { .. }));
            assert!(if rate == "0.5" { is_too_low } else { quoted.is_ok() }, "{quoted:?}");
            let rejects = &story.network.connector_books(0, Direction::Forward).rejects;
            assert!(!rejects.contains_key(&ErrorCode::T04_INSUFFICIENT_LIQUIDITY), "{order:?}");
            assert!(story.seen().iter().all(|seen| seen.amount <= 100 * cost), "{order:?}");
        }
    }
}

#[test]
fn an_amount_of_which_nothing_would_arrive_is_told_how_much_it_takes() {
    let builder = Network::builder(1).assets(Asset::new("USD", 9), Asset::new("USD", 2));
    let builder = builder.connector(hop().rate(ratio("1/10000000")));
    let mut story = Story::on(builder.receiver(Receiver::server(takes_anything())).build());
    let refusal = quote(&mut story, Order::send(5));
    assert!(
        matches!(refusal, Err(Error::AmountTooSmall { minimum: 10_000_000, .. })),
        "{refusal:?}"
    );
}

/// A story whose receiver cannot read an empty address, as Dassie cannot, and a count of the
/// placeholders that it was given.
fn picky_receiver(is_picky: bool) -> (Story, Rc<Cell<usize>>) {
    let mut story = Story::new(hop(), takes_anything());
    let placeholders = Rc::new(Cell::new(0));
    let count = placeholders.clone();
    story.intercept(move |sighting| {
        let names = |name: &str| {
            carries(sighting, |frame| {
                matches!(frame, Frame::ConnectionNewAddress { address } if *address == name)
            })
        };
        count.set(count.get() + usize::from(names("private.SEND_ONLY_CLIENT")));
        if is_picky && names("") { reject(ErrorCode::F06_UNEXPECTED_PAYMENT) } else { Action::Pass }
    });
    (story, placeholders)
}

#[test]
fn only_a_receiver_that_refuses_an_empty_address_is_greeted_with_a_placeholder() {
    for is_picky in [true, false] {
        let (mut story, placeholders) = picky_receiver(is_picky);
        assert_paid(&story.order(Config::new(), Order::send(1000)), 1000, 1000);
        let client = story.client(Config::new(), Reach::SendOnly);
        assert_paid(&story.pay(client, 1000), 1000, 1000);
        assert_eq!(placeholders.get(), if is_picky { 2 } else { 0 });
        // Our own receiver knows that nobody is at that address.
        assert!(story.seen().iter().all(|seen| seen.direction == Direction::Forward));
    }
}

#[test]
fn a_late_refusal_of_an_earlier_empty_address_does_not_undo_the_placeholder() {
    for way in WAYS {
        let mut story = Story::new(hop().delay(secs(2)), takes_anything());
        story.intercept(|it| {
            match carries(it, |frame| matches!(frame, Frame::ConnectionNewAddress { address: "" }))
            {
                true => reject(ErrorCode::F06_UNEXPECTED_PAYMENT),
                false => Action::Pass,
            }
        });
        let report = match way {
            Way::OneShot => story.order(Config::new(), Order::send(1000)),
            Way::Stream => {
                let client = story.client(Config::new(), Reach::SendOnly);
                story.pay(client, 1000)
            }
        };
        assert_paid(&report, 1000, 1000);
    }
}
