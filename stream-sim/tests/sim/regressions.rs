//! Faults of the core that seeds have found, each cut down to a directed test.

use std::{cell::RefCell, rc::Rc, task::Poll};

use ilp_stream_sim::{
    Action, Connector, Direction, EndId, Event, Network, Reach, Record, Sighting,
    stream::{
        self, Config, CredentialOptions, Error, Order, RateFloor, Ratio, Report, StreamId,
        packet::{ErrorCode, Prepare, Reject, Reply},
    },
};

use crate::{MILLI, MINUTE, connect, path};

fn rate(numerator: u64, denominator: u64) -> Connector {
    Connector::new().rate(Ratio::new(numerator, denominator).unwrap())
}

fn floor(numerator: u64, denominator: u64) -> Config {
    Config::new().rate_floor(RateFloor::Exact(Ratio::new(numerator, denominator).unwrap()))
}

fn reject(code: ErrorCode) -> Action {
    Action::Reject(Reject::new(code, ""))
}

fn pay(network: &mut Network, config: Config, order: Order) -> Report {
    let payer = network.pay(config, order);
    network.finish_payment(payer, 10 * MINUTE).unwrap()
}

fn outcome_of(network: &mut Network, end: EndId, stream: StreamId) -> Poll<Result<(), Error>> {
    network.run_for(MINUTE / 2, |_, _| {}).unwrap();
    network.connection(end).stream_outcome(stream)
}

#[test]
fn closing_the_connection_does_not_overtake_an_abort() {
    let mut network = path([Connector::new()]).build();
    let (client, server, stream) = connect(&mut network, Config::new());
    let now = network.now();
    network.connection(client).abort_stream(stream, "no");
    network.connection(client).close(now);
    assert!(matches!(
        outcome_of(&mut network, server, stream),
        Poll::Ready(Err(Error::ClosedByPeer { .. }))
    ));
}

#[test]
fn an_end_whose_path_failed_does_not_tell_its_peer_that_all_is_well() {
    let mut network = path([Connector::new()]).build();
    let (client, server, stream) = connect(&mut network, Config::new());
    network.intercept(|seen| {
        if seen.direction() == Direction::Forward { Action::Refused } else { Action::Pass }
    });
    assert!(network.connection(client).write(stream, b"lost").is_ready());
    network.connection(server).close_stream(stream);
    assert!(matches!(
        outcome_of(&mut network, server, stream),
        Poll::Ready(Err(Error::ClosedByPeer { .. }))
    ));
}

#[test]
fn an_abort_that_cannot_be_told_makes_the_close_an_error() {
    let mut network = path([Connector::new()]).build();
    let credentials = network.issue(&CredentialOptions::new()).unwrap();
    let client = network.connect_with(Config::new(), &credentials, Reach::SendOnly);
    let Poll::Ready(Ok(stream)) = network.connection(client).open_stream() else { panic!() };
    network.run_for(100 * MILLI, |_, _| {}).unwrap();
    let (server, now) = (network.peer(client).unwrap(), network.now());
    assert!(network.connection(server).write(stream, b"never sent").is_ready());
    network.connection(server).abort_stream(stream, "no");
    network.connection(server).close(now);
    network.connection(client).charge_up_to(stream, 1).unwrap();
    assert!(matches!(outcome_of(&mut network, client, stream), Poll::Ready(Err(_))));
}

#[test]
fn neither_end_reads_its_own_prepare_as_its_peers() {
    for writer in 0..2 {
        let mut network = path([Connector::new()]).build();
        let (client, server, stream) = connect(&mut network, Config::new());
        let (writer, peer) = [(client, server), (server, client)][writer];
        network.take_records();
        assert!(network.connection(writer).write(stream, b"mine").is_ready());
        network.run_for(100 * MILLI, |_, _| {}).unwrap();

        let destination = network.connection(peer).peer_address().unwrap().clone();
        let direction = if writer == client { Direction::Backward } else { Direction::Forward };
        for record in network.take_records() {
            if let Record::Sent { end, prepare, .. } = record
                && end == writer
            {
                network
                    .send_raw(direction, Prepare { destination: destination.clone(), ..prepare });
            }
        }
        network.run_for(100 * MILLI, |_, _| {}).unwrap();
        assert_eq!(network.connection(peer).read(stream, &mut [0; 9]), Poll::Ready(Ok(4)));
        assert_eq!(network.connection(writer).read(stream, &mut [0; 9]), Poll::Pending);
    }
}

#[test]
fn a_server_does_not_take_its_own_reply_for_the_clients() {
    let (usd, eur) = (stream::packet::Asset::new("USD", 2), stream::packet::Asset::new("EUR", 2));
    let mut network = path([Connector::new()]).assets(usd, eur).build();
    // The server's answer to the greeting names its asset, which the client's is not.
    let greeted = Rc::new(RefCell::new(None::<Reply>));
    network.intercept(move |seen: &Sighting<'_>| {
        let (greeted, is_clients) = (greeted.clone(), seen.direction() == Direction::Forward);
        Action::alter_reply(move |reply| {
            match (greeted.borrow_mut().get_or_insert(reply.clone()), reply) {
                (first, Reply::Fulfill(fulfill)) if !is_clients => {
                    stream::packet::Fulfill { data: first.data().clone(), ..fulfill }.into()
                }
                (_, reply) => reply,
            }
        })
    });
    let (_, server, stream) = connect(&mut network, Config::new());
    assert!(network.connection(server).write(stream, b"hello").is_ready());
    network.run_for(100 * MILLI, |_, _| {}).unwrap();
    assert_eq!(network.connection(server).outcome(), Poll::Pending);
}

#[test]
fn a_delivery_larger_than_the_liquidity_is_split() {
    let mut network = path([rate(1000, 1).max_in_flight(4_000_000)]).build();
    let report = pay(&mut network, floor(990, 1), Order::deliver(9_000_000_000));
    assert_eq!((report.totals().delivered, report.error()), (9_000_000_000, None));
}

#[test]
fn the_search_for_the_last_packet_outlasts_a_packet_rate_limit() {
    let mut network = path([rate(15, 1_000_000), rate(7, 1).packet_rate(4, 30)]).build();
    let report = pay(&mut network, floor(1, 10_000), Order::deliver(3_700_003));
    assert_eq!((report.totals().delivered, report.error()), (3_700_004, None));
}

#[test]
fn an_allowance_that_two_connectors_round_away_waits_for_more() {
    let mut network = path([rate(9, 5), rate(1000, 1)]).build();
    let (client, _, stream) = connect(&mut network, floor(1782, 1));
    for (amount, sent) in [(1, 0), (999, 1000)] {
        network.connection(client).pay_up_to(stream, amount).unwrap();
        let ran = network.run_for(MINUTE / 6, |_, event| {
            assert!(
                !matches!(event, Event::Connection(_, stream::Event::AllowanceFailed(..))),
                "{event:?}"
            );
        });
        ran.unwrap();
        assert_eq!(network.connection(client).totals().sent, sent);
    }
}

#[test]
fn the_last_packet_is_not_left_small_enough_for_two_connectors_to_round() {
    let mut network = path([rate(1, 41).max_packet(300_000), rate(26_000, 1)]).build();
    let report = pay(&mut network, floor(628, 1), Order::send(300_020));
    assert_eq!((report.totals().sent, report.error()), (300_020, None));
}

#[test]
fn a_rate_is_not_refused_on_the_word_of_one_small_probe() {
    let mut network = path([rate(1, 300).max_in_flight(900_000), rate(300_000, 1)]).build();
    let report = pay(&mut network, floor(990, 1), Order::send(2_000_000));
    assert_eq!((report.totals().sent, report.error()), (2_000_000, None));
}

#[test]
fn a_shortage_during_the_survey_does_not_keep_packets_small_for_good() {
    let mut network = path([Connector::new().unstated_max_packet(1_000_000)]).build();
    network.intercept(|seen| match seen.prepare().amount {
        1_001..=1_000_000 if seen.elapsed() < 500 * MILLI => {
            reject(ErrorCode::T04_INSUFFICIENT_LIQUIDITY)
        }
        _ => Action::Pass,
    });
    let report = pay(&mut network, Config::new().max_in_flight(4), Order::send(50_000_000));
    assert_eq!(report.error(), None);
    assert!(network.books(Direction::Forward).fulfills < 1000);
}

#[test]
fn a_skimmed_packet_does_not_turn_a_delivery_into_thousands() {
    for skimmed in 0..30 {
        let mut network = path([rate(9108, 10_000).max_packet(2_431_175)]).build();
        network.intercept(move |seen| match seen.prepare() {
            prepare if seen.number() == skimmed => {
                Action::Replace(Prepare { amount: prepare.amount / 2, ..prepare.clone() })
            }
            _ => Action::Pass,
        });
        let config = floor(892_584, 1_000_000).max_in_flight(4);
        pay(&mut network, config, Order::deliver(3_068_229));
        let fulfills = network.books(Direction::Forward).fulfills;
        assert!(fulfills < 100, "{fulfills} packets after packet {skimmed} was skimmed");
    }
}
