//! ILP over HTTP with the reply in the response: bad clients and bad servers.

use std::{pin::pin, time::Duration};

use futures_util::{
    AsyncWriteExt, FutureExt,
    future::{join, join_all, join3},
};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Link,
    link::{Handover, HttpConfig, HttpLink, LinkErrorKind},
    packet::{MAX_INCOMING_PACKET_LEN, Reply},
};

use crate::{
    Rt,
    clock::Clock,
    packets::*,
    pairs::{TOKEN, any_port},
    raw::{Port, Tcp},
};

on_every_runtime!(
    either_content_type_and_a_bare_token_are_accepted,
    bad_requests_get_their_status_and_reach_nobody,
    an_oversized_body_gets_413_unread,
    slow_clients_block_nobody_and_are_cut_off,
    a_reply_for_a_client_that_left_is_not_sent,
    closing_answers_what_was_never_received,
    connections_are_reused_and_stale_ones_cost_nothing,
    the_pool_is_bounded,
);

pub(crate) const BEARER: &str = "Authorization: Bearer open-sesame\r\n";

pub(crate) async fn receiver(runtime: &Rt) -> (HttpLink, impl AsyncFn() -> Tcp) {
    let config = HttpConfig::receive_only(any_port()).incoming_token(TOKEN);
    let link = HttpLink::open(runtime.clone(), config).await.unwrap();
    let address = link.local_addr().unwrap();
    (link, async move || Tcp::connect(runtime, address).await)
}

pub(crate) async fn sender(runtime: &Rt, max_connections: usize) -> (HttpLink, Port) {
    let port = Port::bind(runtime).await;
    let config = HttpConfig::new(&format!("http://:{TOKEN}@{}/ilp?x=1", port.address())).unwrap();
    (HttpLink::open(runtime.clone(), config.max_connections(max_connections)).await.unwrap(), port)
}

async fn either_content_type_and_a_bare_token_are_accepted(runtime: Rt) {
    let (link, connect) = receiver(&runtime).await;
    let mut client = connect().await;
    for headers in [
        format!("{BEARER}Content-Type: application/octet-stream\r\n"),
        format!("{BEARER}Content-Type: application/ilp+octet-stream\r\n"),
        format!("authorization: bearer {TOKEN}\r\n"),
        format!("Authorization: {TOKEN}\r\n"),
    ] {
        let (answer, ()) =
            join(client.post(&headers, &prepare(4).to_bytes()), fulfil_next(&link)).await;
        assert_eq!((answer.status(), &answer.body), (200, &fulfill(4).to_bytes()));
        assert_eq!(answer.header("content-type"), Some("application/octet-stream"));
    }
    let error = link.send(prepare(1)).await.unwrap_err();
    assert_eq!(fate(&error), (Fate::Refused, LinkErrorKind::Unsupported));
}

async fn bad_requests_get_their_status_and_reach_nobody(runtime: Rt) {
    let (link, connect) = receiver(&runtime).await;
    let (good, reply) = (prepare(1).to_bytes(), fulfill(1).to_bytes());
    for (headers, body, status) in [
        ("", &good[..], 401),
        ("Authorization: Bearer \r\n", &good, 401),
        ("Authorization: Bearer open-sesame2\r\n", &good, 401),
        ("Authorization: Basics open-sesame\r\n", &good, 401),
        (BEARER, &good[..30], 400),
        (BEARER, &[], 400),
        (BEARER, &reply, 400),
        (&format!("X: {}\r\n", "x".repeat(70_000)), &good, 431),
    ] {
        assert_eq!(connect().await.post(headers, body).await.status(), status, "{headers:.50}");
    }
    for (request, status) in
        [(format!("GET / HTTP/1.1\r\n{BEARER}\r\n"), 405), ("?\r\n".into(), 400)]
    {
        let mut client = connect().await;
        client.write(request).await;
        assert_eq!(client.read_http().await.status(), status);
    }
    assert!(link.receive().now_or_never().is_none());
}

async fn an_oversized_body_gets_413_unread(runtime: Rt) {
    let (_link, connect) = receiver(&runtime).await;
    let too_long = MAX_INCOMING_PACKET_LEN + 1;
    let mut client = connect().await;
    client.write(format!("POST / HTTP/1.1\r\n{BEARER}Content-Length: {too_long}\r\n\r\n")).await;
    assert_eq!(client.read_http().await.status(), 413);
    client.ended().await;

    // A client that sends it all before reading still sees the answer.
    assert_eq!(connect().await.post(BEARER, &vec![0; 500_000]).await.status(), 413);

    let mut client = connect().await;
    let head = format!("POST / HTTP/1.1\r\n{BEARER}Transfer-Encoding: chunked\r\n\r\n");
    client.write(format!("{head}{too_long:x}\r\n{}\r\n", "x".repeat(too_long))).await;
    assert_eq!(client.read_http().await.status(), 413);
}

async fn slow_clients_block_nobody_and_are_cut_off(runtime: Rt) {
    let clock = Clock::stopped(&runtime);
    let stopped = clock.runtime();
    let (link, connect) = receiver(&stopped).await;
    let mut slow = Vec::new();
    let half_a_body = format!("POST / HTTP/1.1\r\n{BEARER}Content-Length: 9\r\n\r\n123");
    for start in ["", "POST / HTTP/1.1\r\nHo", &half_a_body] {
        slow.push(connect().await);
        slow.last_mut().unwrap().write(start).await;
    }
    let mut patient = connect().await;
    patient.start_post(BEARER, &prepare(1).to_bytes()).await;
    let held = link.receive().await.unwrap();

    // The time that the application takes is not held against the client.
    clock.run(Duration::from_secs(5), join_all(slow.iter_mut().map(Tcp::ended))).await;
    fulfil(held);
    assert_eq!(patient.read_http().await.body, fulfill(1).to_bytes());
    clock.run(Duration::from_secs(10), patient.ended()).await;
}

async fn a_reply_for_a_client_that_left_is_not_sent(runtime: Rt) {
    let (link, connect) = receiver(&runtime).await;
    let mut client = connect().await;
    client.start_post(BEARER, &prepare(1).to_bytes()).await;
    let (_, responder) = link.receive().await.unwrap().into_parts();
    client.0.close().await.unwrap();
    client.ended().await;
    assert_eq!(responder.respond_confirmed(fulfill(1)).await, Handover::NotSent);
    link.flush().await;
}

async fn closing_answers_what_was_never_received(runtime: Rt) {
    let (link, connect) = receiver(&runtime).await;
    let mut client = connect().await;
    let head = format!("POST / HTTP/1.1\r\n{BEARER}Expect: 100-continue\r\n");
    let body = prepare(1).to_bytes();
    client.write(format!("{head}Content-Length: {}\r\n\r\n", body.len())).await;
    assert_eq!(client.read_http().await.status(), 100);
    client.write(body).await;
    let ((), answer) = join(link.close(), client.read_http()).await;
    assert!(is_t99(&Reply::decode(answer.body).unwrap()));
    drop(runtime.listen(link.local_addr().unwrap()).await.expect("the port is free again"));
}

async fn connections_are_reused_and_stale_ones_cost_nothing(runtime: Rt) {
    let clock = Clock::stopped(&runtime);
    let (link, port) = sender(&clock.runtime(), 8).await;
    let reply = fulfill(1).to_bytes();
    let on_a_new_connection = async || {
        let serve = async {
            let mut server = port.accept().await;
            (server.answer(200, "", &reply).await, server)
        };
        let (outcome, served) = join(link.send(prepare(1)), serve).await;
        assert_eq!(outcome.unwrap(), fulfill(1));
        served
    };
    let (request, mut server) = on_a_new_connection().await;
    assert!(request.head.starts_with("POST /ilp?x=1 HTTP/1.1\r\n"));
    assert_eq!(request.header("content-type"), Some("application/octet-stream"));
    assert_eq!(request.header("authorization"), Some("Bearer open-sesame"));
    assert_eq!(request.header("host"), Some(&*port.address().to_string()));
    join(link.send(prepare(1)), server.answer(200, "", &reply)).await.0.unwrap();

    // Once a later close has been seen on another socket, the reactor has seen this one.
    drop(server);
    let (mut witness, other_end) =
        join(Tcp::connect(&runtime, port.address()), port.accept()).await;
    join(witness.ended(), async { drop(other_end) }).await;
    let (_, mut server) = on_a_new_connection().await;

    // One that has idled too long is dropped before the server's close can cross a request.
    clock.advance(Duration::from_secs(5));
    join(on_a_new_connection(), server.ended()).await;
}

async fn the_pool_is_bounded(runtime: Rt) {
    let (link, port) = sender(&runtime, 1).await;
    assert!(!link.can_receive() && link.receive().await.is_none());
    let mut first = pin!(link.send(prepare(1)));
    assert!(first.as_mut().now_or_never().is_none());
    assert!(link.ready().now_or_never().is_none());
    let script = async {
        let mut server = port.accept().await;
        server.read_http().await;
        link.close().await;
        server
    };
    let (first, second, _server) = join3(first, link.send(prepare(2)), script).await;
    assert_eq!(fate(&first.unwrap_err()), (Fate::Lost, LinkErrorKind::Closed));
    assert_eq!(fate(&second.unwrap_err()), (Fate::Refused, LinkErrorKind::Closed));
}
