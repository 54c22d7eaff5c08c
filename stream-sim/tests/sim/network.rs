//! Each part of the simulated network does what it says.

use std::time::Duration;

use ilp_stream_sim::{
    Action, Connector, Direction, Event, Network, Receiver, Site,
    stream::{
        Config, CredentialOptions, Error, Order, PaymentEvent, RateFloor, Ratio, ReceiptKey,
        Report, Verdict,
        packet::{Condition, ErrorCode, Prepare, Reply},
    },
};

use crate::{MILLI, MINUTE, connect, path};

/// Sends unreadable Prepares all at once, and gives each one's reject code and round trip.
fn bounce(network: &mut Network, amounts: &[u64]) -> Vec<(String, Duration)> {
    let (start, mut replies) = (network.elapsed(), Vec::new());
    let destination = network.issue(&CredentialOptions::new()).unwrap().address().clone();
    for &amount in amounts {
        let expires_at = network.now().wall().saturating_add(Duration::from_secs(1));
        let (destination, condition) = (destination.clone(), Condition::new([0; 32]));
        let prepare =
            Prepare { destination, amount, condition, expires_at, data: Default::default() };
        network.send_raw(Direction::Forward, prepare);
    }
    let all_back = network.run_until(MINUTE, |network, event| {
        if let Event::RawReply(packet, Reply::Reject(reject)) = event {
            replies.push((packet, reject.code().to_string(), network.elapsed() - start));
        }
        (replies.len() == amounts.len()).then_some(())
    });
    all_back.unwrap();
    replies.sort();
    replies.into_iter().map(|(_, code, time)| (code, time)).collect()
}

fn codes(network: &mut Network, amounts: &[u64]) -> Vec<String> {
    bounce(network, amounts).into_iter().map(|(code, _)| code).collect()
}

/// Pays 100 in one packet, which meets `action`.
fn pay_despite(action: Action) -> (Report, u128) {
    let mut network = path([Connector::new()]).build();
    let mut action = Some(action);
    network.intercept(move |seen| action.take_if(|_| seen.is_money()).unwrap_or(Action::Pass));
    let payer = network.pay(Config::new().stall_timeout(MINUTE), Order::send(100));
    let report = network.finish_payment(payer, 2 * MINUTE).unwrap();
    (report, network.books(Direction::Forward).delivered)
}

#[test]
fn connectors_enforce_their_limits() {
    let mut network = path([Connector::new().max_packet(100).max_in_flight(150)]).build();
    assert_eq!(codes(&mut network, &[101, 100, 51, 50]), ["F08", "F06", "T04", "F06"]);
    assert_eq!(
        network
            .connector_books(0, Direction::Forward)
            .rejected_with(ErrorCode::T04_INSUFFICIENT_LIQUIDITY),
        1
    );

    let mut network = path([Connector::new().packet_rate(2, 100)]).build();
    assert_eq!(codes(&mut network, &[1, 1, 1]), ["F06", "F06", "T05"]);
    assert_eq!(codes(&mut network, &[1, 1]), ["F06", "T05"], "10 ms refill one packet");
}

#[test]
fn delays_add_up_and_a_slow_packet_expires() {
    let mut network = path([Connector::new(), Connector::new()]).build();
    assert_eq!(bounce(&mut network, &[1]), [("F06".into(), 20 * MILLI)]);
    network.change_connector(1, |connector| connector.delay(MINUTE));
    assert_eq!(bounce(&mut network, &[1]), [("R00".into(), 1000 * MILLI)]);
}

#[test]
fn a_bucket_of_liquidity_paces_a_payment_and_each_connector_keeps_books() {
    let halves = Connector::new().rate(Ratio::percent(50));
    let mut network =
        path([Connector::new().max_packet(1000).liquidity(2000, 1000), halves]).build();
    let payer = network.pay(Config::new(), Order::send(12_000).rate_floor(RateFloor::Probed));
    let totals = network.finish_payment(payer, MINUTE).unwrap().totals();
    assert!(network.elapsed() >= Duration::from_secs(10));
    let books = network.connector_books(1, Direction::Forward);
    assert_eq!((books.paid, books.delivered), (12_000, totals.delivered.into()));
    assert_eq!(network.books(Direction::Forward).paid, 12_000);
}

#[test]
fn each_action_has_its_effect_on_the_money() {
    let outcome = |action| {
        let (report, delivered) = pay_despite(action);
        (report.totals().sent, report.totals().in_doubt, delivered)
    };
    assert_eq!(outcome(Action::NotSent), (100, 0, 100));
    assert_eq!(outcome(Action::Expire), (100, 0, 100));
    assert_eq!(outcome(Action::Duplicate(MILLI)), (100, 0, 100));
    assert_eq!(outcome(Action::Lose), (0, 100, 0));
    assert_eq!(outcome(Action::LoseReply), (0, 100, 100));
    assert_eq!(outcome(Action::BreakLink), (0, 100, 100));
    assert_eq!(outcome(Action::Refused), (0, 0, 0));
    let reject = ilp_stream_sim::stream::packet::Reject::new(ErrorCode::T00_INTERNAL_ERROR, "");
    assert_eq!(outcome(Action::alter_reply(|_| reject.into())), (100, 0, 200));
}

#[test]
fn a_slow_wall_clock_makes_packets_expire() {
    let mut network = path([Connector::new()]).build();
    network.set_clock_offset(Site::Clients, -300_000);
    let payer = network.pay(Config::new(), Order::send(100));
    assert!(matches!(
        network.finish_payment(payer, MINUTE).unwrap().error(),
        Some(Error::Expired(_))
    ));
}

#[test]
fn the_stateless_receiver_asks_and_signs_receipts() {
    let receiver = Receiver::stateless_with_approval(Config::new());
    let mut network = path([Connector::new().max_packet(40)]).receiver(receiver).build();
    let key = ReceiptKey::new([1; 16], [2; 32]);
    let credentials = network.issue(&CredentialOptions::new().receipts(key.clone())).unwrap();
    network.pay_with(Config::new(), &credentials, Order::send(100));
    let mut verdicts = [Verdict::Replayed, Verdict::Defer].into_iter();
    let report = network.run_until(MINUTE, |network, event| match event {
        Event::Money(money, _) => {
            let verdict = verdicts.next().unwrap_or(Verdict::Accept);
            assert_eq!(network.decide_money(money, &verdict), verdict.is_accept());
            None
        }
        Event::Payment(_, PaymentEvent::Ended(report)) => Some(report),
        _ => None,
    });
    // The packet that was called a replay is in doubt, and the deferred one is sent again.
    let report = report.unwrap();
    assert!(report.totals().in_doubt > 0);
    assert_eq!(key.verify(report.receipt().unwrap()), Ok(100 - report.totals().in_doubt));
}

#[test]
fn a_partition_ends_in_a_failure_with_its_seed_and_trace() {
    let mut network = path([Connector::new()]).build();
    let (client, _, stream) = connect(&mut network, Config::new());
    network.set_partitioned(true);
    network.connection(client).pay(stream, 5).unwrap();
    network.set_timer(MINUTE, 7);
    let timer =
        |_: &mut Network, event| if let Event::Timer(label) = event { Some(label) } else { None };
    let failure = network.run_until(MINUTE / 2, timer).unwrap_err().to_string();
    assert!(
        failure.starts_with("seed 1 failed: the goal") && failure.contains("meets Lose"),
        "{failure}"
    );
    assert_eq!(network.run_until(MINUTE, timer).unwrap(), 7);
    assert_eq!(network.elapsed(), MINUTE + 200 * MILLI);
}
