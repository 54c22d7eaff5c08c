//! The sender believes the receiver, and what it tells its caller is true and on time.

use ilp_stream_sim::{
    Action, Direction, Event, Reach,
    stream::{
        self, Config, CredentialOptions, Error, Order, PaymentEvent, Ratio, Settlement, Verdict,
        packet::{Bytes, ErrorCode, Fulfill, Fulfillment, Reply},
    },
};

use crate::story::*;

/// A connector keeps the money, and a receiver that does not enforce minimums says so.
fn kept() -> Action {
    Action::FulfillShort(0)
}

fn ruined() -> Action {
    Action::alter_reply(|reply| match reply {
        Reply::Fulfill(fulfill) => Fulfill { data: Bytes::new(), ..fulfill }.into(),
        reject => reject,
    })
}

/// `act` is given the number of each packet with money, from 0.
fn story_with(cap: u64, mut act: impl FnMut(u64) -> Action + 'static) -> Story {
    let (mut story, mut count) = (Story::new(hop().max_packet(cap), takes_anything()), 0);
    story.intercept(move |sighting| {
        count += u64::from(sighting.is_money());
        if sighting.is_money() { act(count - 1) } else { Action::Pass }
    });
    story
}

#[test]
fn a_short_delivery_is_booked_as_stated_and_stops_the_sending_at_once() {
    for way in WAYS {
        let mut story = story_with(1000, |_| kept());
        let report = way.send(&mut story, Config::new(), 100_000);
        let error = report.error().unwrap();
        assert!(
            matches!(error, Error::Underdelivered { delivered: 0, minimum: 990, .. }),
            "{error}"
        );
        assert!(!error.is_retryable());
        let money = story.money();
        assert!(money.iter().all(|seen| seen.at == money[0].at), "money left after the reply");
        let totals = report.totals();
        assert_eq!((totals.sent, totals.delivered), (1000 * money.len() as u64, 0));
    }
}

#[test]
fn a_short_last_packet_fails_a_payment_that_has_nothing_left_to_send() {
    for way in WAYS {
        let mut story =
            story_with(100, |nth| if nth == 2 { Action::FulfillShort(98) } else { Action::Pass });
        let report = way.send(&mut story, Config::new(), 300);
        assert!(matches!(report.error(), Some(Error::Underdelivered { delivered: 98, .. })));
        assert_eq!((report.totals().sent, report.totals().delivered), (300, 298));
    }
}

#[test]
fn a_short_delivery_outranks_an_error_that_invites_a_retry() {
    for way in WAYS {
        let mut story = story_with(100, |nth| match nth {
            0 => Action::All(vec![kept(), Action::DelayReply(secs(10))]),
            _ => reject(ErrorCode::T00_INTERNAL_ERROR),
        });
        let report = way.send(&mut story, Config::new().stall_timeout(secs(2)), 300);
        assert!(matches!(report.error(), Some(Error::Underdelivered { .. })), "{report:?}");
    }
}

#[test]
fn a_connection_sends_no_more_money_after_a_short_delivery_and_says_so() {
    let mut story = story_with(100, |_| kept());
    let (client, _) = story.connected(Config::new(), Reach::Addressed);
    for _ in 0..2 {
        story.at(client).pay_up_to(STREAM, 100).unwrap();
        let failure = story.network.run_until(secs(1), |_, event| match event {
            Event::Connection(_, stream::Event::AllowanceFailed(_, error)) => Some(*error),
            _ => None,
        });
        assert!(matches!(failure.unwrap(), Error::Underdelivered { .. }));
    }
    assert!(matches!(story.pay(client, 100).error(), Some(Error::Underdelivered { .. })));
    story.write(client, STREAM, b"data still flows");
    story.run(secs(1));
    assert_eq!((story.money().len(), story.read[&STREAM].len()), (1, 16));
}

#[test]
fn unreadable_replies_stop_the_sending_and_the_report_says_what_was_assumed() {
    let mut story = Story::new(hop().max_packet(20).rate(ratio("0.99")), takes_anything());
    story.intercept(|_| ruined());
    let report = story.order(Config::new(), Order::deliver(20_000).slippage(Ratio::percent(10)));
    assert_eq!(report.error(), Some(&Error::UnreadableReplies));
    let totals = report.totals();
    assert!(story.money().len() <= 32 && totals.delivered > 0, "{totals:?}");
    assert_eq!(totals.assumed, totals.delivered);
}

#[test]
fn letting_some_replies_through_does_not_hide_the_rest_and_a_rare_loss_is_borne() {
    for way in WAYS {
        let every =
            |gap| story_with(100, move |nth| if nth % gap == 0 { ruined() } else { Action::Pass });
        let report = way.send(&mut every(2), Config::new(), 100_000);
        assert_eq!(report.error(), Some(&Error::UnreadableReplies));
        assert!(report.totals().sent < 10_000);

        let report = way.send(&mut every(10), Config::new(), 100_000);
        assert_paid(&report, 100_000, 99_900);
        assert_eq!(report.totals().assumed, 9900);
    }
}

#[test]
fn a_wrong_fulfillment_leaves_its_money_in_doubt() {
    for way in WAYS {
        let crossed =
            |_| Fulfill { fulfillment: Fulfillment::new([7; 32]), data: Bytes::new() }.into();
        let mut story =
            story_with(
                100,
                move |nth| if nth == 3 { Action::alter_reply(crossed) } else { Action::Pass },
            );
        let report = way.send(&mut story, Config::new(), 1000);
        let totals = report.totals();
        assert_eq!(
            (report.error(), totals.sent, totals.in_doubt),
            (Some(&Error::InDoubt), 900, 100)
        );
        assert_eq!(story.delivered(), 1000);
    }
}

#[test]
fn a_settlement_is_booked_as_stated_or_else_as_assumed() {
    for (settlement, delivered, assumed) in
        [(Settlement::Paid, 99, 99), (Settlement::Delivered(5), 5, 0)]
    {
        let mut story = story_with(100, |_| Action::BreakLink);
        let (client, _) = story.connected(Config::new(), Reach::Addressed);
        let (doubt, now) = (story.pay(client, 100).doubts()[0], story.network.now());
        story.at(client).settle(now, doubt.id, settlement).unwrap();
        let totals = story.at(client).totals();
        assert_eq!((totals.sent, totals.delivered, totals.assumed), (100, delivered, assumed));
    }
}

#[test]
fn progress_is_told_when_money_leaves() {
    let mut story = Story::new(hop().delay(millis(200)), takes_anything());
    story.network.pay(Config::new(), Order::deliver(5000));
    let first = story.network.run_until(HOUR, |_, event| match event {
        Event::Payment(_, PaymentEvent::Progress(totals)) => Some(totals),
        _ => None,
    });
    assert_eq!(first.map(|totals| (totals.in_flight, totals.sent)).unwrap(), (5000, 0));
}

#[test]
fn a_quote_keeps_its_orders_application_data_and_earlier_totals() {
    let mut story = Story::new(hop(), takes_anything().approval(true));
    let credentials = story.network.issue(&CredentialOptions::new()).unwrap();
    let mut earlier = stream::Totals::default();
    (earlier.sent, earlier.delivered) = (30, 30);
    let order = Order::send(70).application_data("memo").resume(earlier);
    let quoting = story.network.quote_with(Config::new(), &credentials, order);
    story.network.finish_payment(quoting, HOUR).unwrap();
    let quote = story.network.payment(quoting).quote().unwrap().clone();

    story.network.pay_with(Config::new(), &credentials, quote.into());
    let ticket = story.network.run_until(HOUR, |network, event| match event {
        Event::Connection(end, stream::Event::Ticket(_, ticket)) => {
            let now = network.now();
            network.connection(end).decide(now, ticket.id(), &Verdict::Accept).unwrap();
            Some(ticket)
        }
        _ => None,
    });
    let ticket = ticket.unwrap();
    assert_eq!((ticket.amount(), ticket.application_data()), (40, &b"memo"[..]));
}

#[test]
fn an_allowance_added_beside_a_doubt_is_sent_in_full_however_the_doubt_ends() {
    for is_lowered in [false, true] {
        for (settlement, total) in [(Settlement::Paid, 200), (Settlement::Unpaid, 100)] {
            // The second allowance has a packet rejected too, which must come back to it.
            let mut story = story_with(100, move |nth| match nth {
                0 => Action::BreakLink,
                1 if !is_lowered => reject(ErrorCode::F02_UNREACHABLE),
                2 => reject(ErrorCode::T00_INTERNAL_ERROR),
                _ => Action::Pass,
            });
            let (client, _) = story.connected(Config::new(), Reach::Addressed);
            story.at(client).pay_up_to(STREAM, if is_lowered { 100 } else { 200 }).unwrap();
            story.run(secs(1));
            if is_lowered {
                story.at(client).set_send_max(STREAM, 0).unwrap();
            }
            story.at(client).pay_up_to(STREAM, 100).unwrap();
            story.run(secs(1));
            let doubt = story.at(client).doubts().next().unwrap();
            let now = story.network.now();
            story.at(client).settle(now, doubt.id, settlement).unwrap();
            story.run(secs(1));
            let totals = story.at(client).stream_totals(STREAM).unwrap();
            assert_eq!((totals.sent, totals.unsent), (total, 0), "{is_lowered} {settlement:?}");
        }
    }
}

/// The manual's account of how the two combine.
#[test]
fn a_pay_counts_towards_a_later_send_max_and_adds_to_an_earlier_one() {
    for (is_limit_first, total) in [(true, 200), (false, 100)] {
        let mut story = Story::new(hop(), takes_anything());
        let (client, _) = story.connected(Config::new(), Reach::Addressed);
        for sets_limit in [is_limit_first, !is_limit_first] {
            match sets_limit {
                true => story.at(client).set_send_max(STREAM, 100).unwrap(),
                false => drop(story.at(client).pay(STREAM, 100).unwrap()),
            }
        }
        story.run(secs(1));
        assert_eq!(story.network.books(Direction::Forward).paid, total);
    }
}
