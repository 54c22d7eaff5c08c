//! Peers that can only send or only receive, and the handshake.

use ilp_stream_sim::{
    Action, Direction, Event, Reach, Record,
    stream::{
        self, Config, Handling, ReplyToken, StreamId,
        packet::{Asset, ErrorCode, Reply},
    },
};

use crate::story::*;

#[test]
fn a_receiver_with_no_credit_never_probes() {
    let mut story = Story::new(hop(), Config::new());
    story.intercept(|sighting| match (sighting.direction(), sighting.prepare().amount) {
        (Direction::Backward, 1..) => reject(ErrorCode::T04_INSUFFICIENT_LIQUIDITY),
        _ => Action::Pass,
    });
    let (client, server) = story.connected(Config::new(), Reach::Addressed);
    story.at(server).charge(STREAM, 500).unwrap();
    assert_paid(&story.pay(client, 500), 500, 500);
    assert!(
        story.seen().iter().all(|seen| seen.direction == Direction::Forward || seen.amount == 0)
    );
}

#[test]
fn limits_and_assets_reach_an_unreachable_client_in_replies() {
    for reach in [Reach::SendOnly, Reach::Addressed] {
        let mut story = Story::new(hop(), Config::new());
        story.intercept(|sighting| {
            if sighting.direction() == Direction::Backward {
                reject(ErrorCode::F02_UNREACHABLE)
            } else {
                Action::Pass
            }
        });
        let (client, server) = story.connected(Config::new(), reach);
        let call = story.at(client).pay(STREAM, 500).unwrap();
        story.run(secs(3));
        story.at(server).charge(STREAM, 500).unwrap();
        assert_paid(&story.finish(client, call), 500, 500);
        assert_eq!(story.at(client).peer_asset(), Some(&Asset::new("USD", 2)));
    }
}

#[test]
fn money_queued_on_accept_is_sent_with_no_further_call() {
    let mut story = Story::new(hop(), Config::new());
    let client = story.network.connect(Config::new().receive_max(100));
    let arrived = story.network.run_until(secs(1), |network, event| match event {
        Event::Accepted(server) => {
            assert!(network.connection(server).open_stream().is_ready());
            network.connection(server).pay(StreamId::new(2), 100).unwrap();
            None
        }
        Event::Connection(end, stream::Event::MoneyReceived(_, amount)) => Some((end, amount)),
        _ => None,
    });
    assert_eq!(arrived.unwrap(), (client, 100));
}

#[test]
fn an_ends_own_packets_are_not_taken_for_its_peers() {
    let mut story = Story::new(hop(), Config::new());
    let (client, server) = story.connected(Config::new(), Reach::Addressed);
    story.is_reading = false;
    story.network.take_records();
    story.write(client, STREAM, b"from the client");
    story.write(server, STREAM, b"from the server");
    story.run(secs(1));
    let now = story.network.now();
    let mut turned_back = 0;
    for record in story.network.take_records() {
        let Record::Sent { end, prepare, .. } = record else { continue };
        assert_eq!(story.at(end).handle_prepare(now, ReplyToken(0), &prepare), Handling::Taken);
        let Some((_, Reply::Reject(reject))) = story.at(end).poll_reply() else {
            panic!("it was taken")
        };
        assert_eq!(reject.code(), ErrorCode::F06_UNEXPECTED_PAYMENT);
        turned_back += 1;
    }
    assert!(turned_back >= 2);
}

#[test]
fn a_client_with_no_address_fails_at_once_where_it_would_wait_for_ever() {
    let mut story = Story::new(hop(), takes_anything());
    let (client, _) = story.connected(Config::new(), Reach::SendOnly);
    assert_eq!(story.at(client).charge(STREAM, 5), Err(stream::Error::CannotReceive));
    assert_eq!(story.read_all(client, STREAM), Err(stream::Error::CannotReceive).into());
    assert_paid(&story.pay(client, 10), 10, 10);
}
