//! Listening with HTTP/2: bad streams cost only themselves, and a connection's end is announced.

use std::{pin::pin, time::Duration};

use futures_util::{FutureExt, future::join};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Link,
    link::{Handover, HttpLink},
    packet::MAX_INCOMING_PACKET_LEN,
};

use crate::{Rt, clock::Clock, http::receiver, packets::*, pairs::TOKEN, raw_http2::*};

on_every_runtime!(
    a_bad_or_slow_request_costs_only_its_stream,
    a_stranger_is_sent_away_after_one_answer,
    streams_past_the_limit_are_refused_and_reach_nobody,
    a_reply_counts_as_sent_only_once_flow_control_has_let_it_out,
    a_reply_for_a_stream_that_was_reset_is_not_sent,
    an_idle_connection_is_told_which_streams_were_taken,
    closing_finishes_the_streams_that_were_taken,
);

const SECOND: Duration = Duration::from_secs(1);

async fn connected(runtime: &Rt, settings: &[(u16, u32)]) -> (Clock, HttpLink, Http2) {
    let clock = Clock::stopped(runtime);
    let link = receiver(&clock.runtime()).await.0;
    let client = Http2::connect(runtime, link.local_addr().unwrap(), settings).await;
    (clock, link, client)
}

async fn assert_is_paid(link: &HttpLink, client: &mut Http2, stream: u32) {
    client.post(stream, TOKEN, &prepare(4).to_bytes()).await;
    fulfil_next(link).await;
    assert_eq!(client.body().await, (stream, fulfill(4).to_bytes().into()));
}

async fn text(client: &mut Http2) -> String {
    String::from_utf8(client.body().await.1).unwrap()
}

async fn a_bad_or_slow_request_costs_only_its_stream(runtime: Rt) {
    let (clock, link, mut client) = connected(&runtime, &[]).await;
    client.post(1, TOKEN, &prepare(1).to_bytes()).await;
    let held = link.receive().await.unwrap();
    for (stream, token, body, words) in [
        (3, "wrong", &prepare(1).to_bytes()[..], "the token is wrong"),
        (5, TOKEN, b"?", "not an ILP packet"),
        (7, TOKEN, &[0; MAX_INCOMING_PACKET_LEN + 1], "is longer than"),
    ] {
        client.post(stream, token, body).await;
        assert!(text(&mut client).await.contains(words), "{words}");
    }
    client.start_post(9, TOKEN).await;
    assert_eq!(clock.run(5 * SECOND, text(&mut client)).await, "the body is late");

    // The time that the application takes is not held against the connection.
    clock.advance(1000 * SECOND);
    assert_is_paid(&link, &mut client, 11).await;
    fulfil(held);
    assert_eq!(client.body().await, (1, fulfill(1).to_bytes().into()));
}

async fn a_stranger_is_sent_away_after_one_answer(runtime: Rt) {
    let (clock, link, mut client) = connected(&runtime, &[]).await;
    client.post(1, "wrong", &prepare(1).to_bytes()).await;
    assert!(text(&mut client).await.contains("the token is wrong"));
    while client.read().await.is_some() {}
    assert!(link.receive().now_or_never().is_none());

    let mut silent = Http2::connect(&runtime, link.local_addr().unwrap(), &[]).await;
    clock.run(SECOND, silent.0.ended()).await;
}

async fn streams_past_the_limit_are_refused_and_reach_nobody(runtime: Rt) {
    let (_clock, link, mut client) = connected(&runtime, &[]).await;
    for number in 0..=256 {
        client.post(2 * number + 1, TOKEN, &prepare(1).to_bytes()).await;
    }
    let refusal = client.next(RST_STREAM).await;
    assert_eq!((refusal.stream, refusal.number()), (513, REFUSED_STREAM));
    for _ in 0..256 {
        fulfil_next(&link).await;
        assert_eq!(client.body().await.1, fulfill(1).to_bytes());
    }
    assert_is_paid(&link, &mut client, 515).await;
    assert!(link.receive().now_or_never().is_none());
}

async fn a_reply_counts_as_sent_only_once_flow_control_has_let_it_out(runtime: Rt) {
    let (clock, link, mut client) = connected(&runtime, &[(INITIAL_WINDOW_SIZE, 0)]).await;
    for (stream, window, expected) in
        [(1, 1000_u32, Handover::Sent), (3, 10, Handover::Unknown), (5, 0, Handover::NotSent)]
    {
        client.post(stream, TOKEN, &prepare(1).to_bytes()).await;
        let (_, responder) = link.receive().await.unwrap().into_parts();
        let mut handover = pin!(responder.respond_confirmed(fulfill(1)));
        assert_eq!(client.next(HEADERS).await.stream, stream);
        client.sync().await;
        assert!(handover.as_mut().now_or_never().is_none());
        if window > 0 {
            client.write(WINDOW_UPDATE, 0, stream, &window.to_be_bytes()).await;
            client.next(DATA).await;
        }
        if expected != Handover::Sent {
            clock.advance(75 * SECOND);
            // Any other code could be read as proof that the Prepare was not taken.
            assert_eq!(client.next(RST_STREAM).await.number(), CANCEL);
        }
        assert_eq!(handover.await, expected);
    }
    link.flush().await;
}

async fn a_reply_for_a_stream_that_was_reset_is_not_sent(runtime: Rt) {
    let (_clock, link, mut client) = connected(&runtime, &[]).await;
    // A reset gives its place back, so these are more than a connection may have open.
    for number in 0..300 {
        client.post(2 * number + 1, TOKEN, &prepare(1).to_bytes()).await;
        let (_, responder) = link.receive().await.unwrap().into_parts();
        client.reset(2 * number + 1, CANCEL).await;
        client.sync().await;
        assert_eq!(responder.respond_confirmed(fulfill(1)).await, Handover::NotSent);
    }
    assert_is_paid(&link, &mut client, 601).await;
}

async fn an_idle_connection_is_told_which_streams_were_taken(runtime: Rt) {
    let (clock, link, mut client) = connected(&runtime, &[]).await;
    for stream in [1, 3] {
        assert_is_paid(&link, &mut client, stream).await;
        // Two round trips outlast the turn in which the listener notes that it is idle.
        client.sync().await;
        client.sync().await;
        clock.advance(74 * SECOND);
    }
    clock.advance(SECOND);
    assert_eq!(client.next(GOAWAY).await.number(), i32::MAX as u32);

    // This one crosses the first GOAWAY, and has all the time that it needs.
    client.post(5, TOKEN, &prepare(1).to_bytes()).await;
    assert_eq!(client.next(GOAWAY).await.number(), 5);
    let held = link.receive().await.unwrap();
    client.post(7, TOKEN, &prepare(2).to_bytes()).await;
    client.sync().await;
    clock.advance(20 * SECOND);
    fulfil(held);
    assert_eq!(client.body().await, (5, fulfill(1).to_bytes().into()));
    client.0.ended().await;
    assert!(link.receive().now_or_never().is_none());
}

async fn closing_finishes_the_streams_that_were_taken(runtime: Rt) {
    let (_clock, link, mut client) = connected(&runtime, &[]).await;
    client.post(1, TOKEN, &prepare(1).to_bytes()).await;
    let held = link.receive().await.unwrap();
    let script = async {
        client.next(GOAWAY).await;
        assert_eq!(client.next(GOAWAY).await.number(), 1);
        fulfil(held);
        assert_eq!(client.body().await, (1, fulfill(1).to_bytes().into()));
    };
    join(link.close(), script).await;
}

#[test]
fn later_connections_get_fewer_streams_until_earlier_ones_leave() {
    ilp_stream_conformance::on_simulator(async |runtime| {
        let link = receiver(&runtime).await.0;
        let connect = async || {
            let mut client = Http2::connect(&runtime, link.local_addr().unwrap(), &[]).await;
            let settings = client.next(SETTINGS).await.payload;
            let id = MAX_CONCURRENT_STREAMS.to_be_bytes();
            let limit = settings.chunks(6).find_map(|it| it.strip_prefix(&id)).unwrap();
            (client, u32::from_be_bytes(limit.try_into().unwrap()))
        };
        let mut clients = Vec::new();
        for _ in 0..100 {
            clients.push(connect().await);
        }
        assert_eq!([8, 9, 99].map(|at| clients[at].1), [256, 224, 2]);
        drop(clients);
        runtime.sleep(SECOND).await;
        assert_eq!(connect().await.1, 256);
    });
}
