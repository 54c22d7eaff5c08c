//! Closing and idling.

use std::task::Poll;

use ilp_stream_sim::{
    Action, Direction, Reach, Record,
    stream::{
        CloseCode, Config, Error, Order, StreamId,
        packet::{ErrorCode, Reply},
        wire::Frame,
    },
};

use crate::story::*;

#[test]
fn closing_towards_a_send_only_client_sends_nothing_and_is_prompt() {
    let mut story = Story::new(hop(), takes_anything());
    let (client, server) = story.connected(Config::new(), Reach::SendOnly);
    assert_paid(&story.pay(client, 100), 100, 100);
    let now = story.network.now();
    story.at(server).close(now);
    assert_eq!(story.at(server).outcome(), Poll::Ready(Ok(())));
    assert!(matches!(story.pay(client, 1).error(), Some(Error::ClosedByPeer { .. })));
    assert_eq!((story.network.books(Direction::Backward).prepares, story.delivered()), (0, 100));
}

/// The rule for a client that returns: its money is served, on a new connection.
#[test]
fn idle_connections_are_freed_while_active_and_returning_clients_are_served() {
    let mut story = Story::new(hop(), takes_anything());
    for _ in 0..10_000 {
        let client = story.client(Config::new(), Reach::SendOnly);
        story.at(client).pay(STREAM, 1).unwrap();
    }
    let (active, active_at_server) = story.connected(Config::new(), Reach::Addressed);
    let (returning, _) = story.connected(Config::new().idle_timeout(None), Reach::Addressed);
    assert_eq!(
        (story.network.server().unwrap().connection_count(), story.delivered()),
        (10_002, 10_000)
    );
    for _ in 0..10 {
        story.run(secs(30));
        assert_paid(&story.pay(active, 1), 1, 1);
    }
    assert_eq!(story.network.server().unwrap().connection_count(), 1);
    assert_eq!(
        [active, active_at_server].map(|end| story.at(end).outcome()),
        [Poll::Pending, Poll::Pending]
    );
    assert_paid(&story.pay(returning, 5), 5, 5);
}

/// The rule for its data: a stream cannot go on where the server has forgotten it.
#[test]
fn a_returning_clients_data_is_clearly_refused() {
    let mut story = Story::new(hop(), takes_anything());
    let (client, _) = story.connected(Config::new().idle_timeout(None), Reach::Addressed);
    story.write(client, STREAM, b"before");
    story.run(secs(300));
    story.write(client, STREAM, b"after");
    story.run(secs(5));
    let flushed = story.at(client).flush(STREAM);
    assert!(
        matches!(
            flushed,
            Poll::Ready(Err(Error::ClosedByPeer { code: CloseCode::STREAM_STATE_ERROR, .. }))
        ),
        "{flushed:?}"
    );
}

#[test]
fn an_abort_is_never_a_normal_end() {
    for is_whole_connection in [false, true] {
        let mut story = Story::new(hop(), takes_anything());
        let (client, server) = story.connected(Config::new(), Reach::Addressed);
        story.write(client, STREAM, &pattern(5000, 0));
        story.run(secs(1));
        let now = story.network.now();
        if is_whole_connection {
            story.at(client).abort(now, "")
        } else {
            story.at(client).abort_stream(STREAM, "")
        }
        story.run(secs(1));
        let ending = story.read_all(server, STREAM);
        assert!(
            matches!(
                ending,
                Poll::Ready(Err(Error::ClosedByPeer { code: CloseCode::APPLICATION_ERROR, .. }))
            ),
            "{ending:?}"
        );
        assert_eq!(story.read[&STREAM], pattern(5000, 0));
    }
}

#[test]
fn a_close_sends_what_is_queued_and_is_resent() {
    let mut story = Story::new(hop(), takes_anything());
    let mut closes = 0;
    story.intercept(move |sighting| {
        let is_close = carries(sighting, |frame| matches!(frame, Frame::StreamClose { .. }));
        closes += u32::from(is_close);
        if is_close && closes == 1 { reject(ErrorCode::T00_INTERNAL_ERROR) } else { Action::Pass }
    });
    let (client, server) = story.connected(Config::new(), Reach::Addressed);
    let call = story.at(client).pay(STREAM, 1000).unwrap();
    story.write(client, STREAM, &pattern(30_000, 0));
    story.at(client).close_stream(STREAM);
    assert_paid(&story.finish(client, call), 1000, 1000);
    story.run(secs(1));
    assert_eq!(
        (story.read_all(server, STREAM), &story.read[&STREAM]),
        (Poll::Ready(Ok(0)), &pattern(30_000, 0))
    );
    assert_eq!(
        story.network.books(Direction::Forward).rejected_with(ErrorCode::T00_INTERNAL_ERROR),
        1
    );
}

#[test]
fn a_close_that_the_peer_has_no_room_for_ends_with_what_is_unsent() {
    let mut story = Story::new(hop(), Config::new().receive_max(400));
    let (client, _) = story.connected(Config::new(), Reach::Addressed);
    let call = story.at(client).pay(STREAM, 1000).unwrap();
    story.at(client).close_stream(STREAM);
    let report = story.finish(client, call);
    assert!(matches!(report.error(), Some(Error::ReceiverLimit { room: 0, .. })), "{report:?}");
    assert_eq!((report.totals().sent, report.totals().unsent), (400, 600));
    story.run(secs(1));
    assert!(
        story.at(client).stream_outcome(STREAM).is_ready() && story.network.elapsed() < secs(35)
    );
    story.at(client).release_stream(STREAM);
    assert_eq!(story.at(client).open_stream(), Poll::Ready(Ok(StreamId::new(3))));
}

#[test]
fn a_rejected_goodbye_does_not_spoil_a_payment() {
    for code in [ErrorCode::F02_UNREACHABLE, ErrorCode::F99_APPLICATION_ERROR] {
        let mut story = Story::new(hop(), takes_anything());
        story.intercept(move |sighting| {
            if carries(sighting, |frame| matches!(frame, Frame::ConnectionClose { .. })) {
                reject(code)
            } else {
                Action::Pass
            }
        });
        assert_paid(&story.order(Config::new(), Order::deliver(100)), 100, 100);
    }
}

#[test]
fn our_receiver_takes_a_goodbye_and_names_itself_in_every_reject() {
    let mut story = Story::new(hop(), takes_anything());
    story.network.take_records();
    assert_paid(&story.order(Config::new(), Order::deliver(100)), 100, 100);
    assert_eq!(story.network.server().unwrap().connection_count(), 0);
    let origins = story.network.take_records().into_iter().filter_map(|record| match record {
        Record::Answered { reply: Reply::Reject(reject), .. } => {
            Some(reject.triggered_by().cloned())
        }
        _ => None,
    });
    let origins: Vec<_> = origins.collect();
    let ours = story.network.server().unwrap().issuer().account().address();
    assert!(!origins.is_empty() && origins.iter().all(|origin| origin.as_ref() == Some(ours)));
}
