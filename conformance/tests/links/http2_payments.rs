//! Whole payments over an HTTP/2 connection that misbehaves, in virtual time.

use std::{future::pending, time::Duration};

use futures_util::future::{join, join_all};
use ilp_stream_conformance::on_simulator;
use ilp_stream_tokio::{
    Client, Link,
    link::{HttpConfig, HttpLink, HttpVersion},
    packet::{Asset, ildcp::Account},
};

use crate::{
    Rt,
    fates::{FarEnd, until_served},
    packets::*,
    pairs::{TOKEN, any_port},
    raw::Port,
    raw_http2::*,
};

async fn sender(runtime: &Rt, max_connections: usize) -> (HttpLink, Port) {
    let port = Port::bind(runtime).await;
    let config = HttpConfig::new(&format!("http://{}", port.address())).unwrap();
    let config = config.http_version(HttpVersion::Http2).max_connections(max_connections);
    (HttpLink::open(runtime.clone(), config).await.unwrap(), port)
}

#[test]
fn a_packet_that_was_forwarded_and_then_refused_is_not_paid_again() {
    on_simulator(async |runtime| {
        let ((link, port), far) = (sender(&runtime, 128).await, FarEnd::new(&runtime));
        let serve = async {
            let mut server = Http2::accept(&port, &[]).await;
            // The greeting has no money, so it is sent again.
            let (greeting, _) = server.body().await;
            server.reset(greeting, REFUSED_STREAM).await;
            loop {
                let (stream, body) = server.body().await;
                match far.answer(body.into()) {
                    Some(reply) => server.answer(stream, 200, &reply.to_bytes()).await,
                    None => server.reset(stream, REFUSED_STREAM).await,
                }
            }
        };
        far.assert_one_packet_in_doubt(&far.pay(link.clone(), serve).await);
    });
}

#[test]
fn an_ildcp_query_that_is_refused_is_asked_again() {
    on_simulator(async |runtime| {
        let (link, port) = sender(&runtime, 128).await;
        let account = Account::new("test.alice".parse().unwrap(), Asset::new("USD", 2));
        let serve = async {
            let mut server = Http2::accept(&port, &[]).await;
            let (first, _) = server.body().await;
            server.reset(first, REFUSED_STREAM).await;
            let (second, _) = server.body().await;
            server.answer(second, 200, &account.to_fulfill().to_bytes()).await;
            pending::<()>().await;
        };
        let client = until_served(Client::builder(runtime.clone()).open(link), serve).await;
        assert_eq!(client.unwrap().address(), account.address());
    });
}

#[test]
fn the_rest_of_a_payment_takes_a_new_connection_when_one_goes_dead() {
    // With few requests allowed, the dead connection has them all.
    for max_connections in [128, 2, 1] {
        on_simulator(async |runtime| {
            let (link, port) = sender(&runtime, max_connections).await;
            let far = FarEnd::new(&runtime);
            let serve = async {
                // It dies with the third packet's reply, and stays open.
                let mut dead = Http2::accept(&port, &[]).await;
                loop {
                    let (stream, body) = dead.body().await;
                    let Some(reply) = far.answer(body.into()) else { break };
                    dead.answer(stream, 200, &reply.to_bytes()).await;
                }
                let answer_all = async |_| {
                    let mut server = Http2::accept(&port, &[]).await;
                    while let Some((stream, body)) = server.try_body().await {
                        let reply = far.answer(body.into()).unwrap();
                        server.answer(stream, 200, &reply.to_bytes()).await;
                    }
                };
                join_all((0..8).map(answer_all)).await;
            };
            let totals = far.send(20_000, link.clone(), serve).await.totals().unwrap();
            assert_eq!(totals.sent + totals.in_doubt, 20_000, "{max_connections}: {totals:?}");
            assert!(totals.sent > totals.in_doubt, "{max_connections}: {totals:?}");
            assert_eq!(*far.received.lock().unwrap(), totals.sent + 100);
        });
    }
}

#[test]
fn a_reply_still_counts_after_a_long_silence() {
    on_simulator(async |runtime| {
        let (link, port) = sender(&runtime, 1).await;
        let serve = async {
            let mut server = Http2::accept(&port, &[]).await;
            let (stream, _) = server.body().await;
            runtime.sleep(Duration::from_secs(25)).await;
            server.answer(stream, 200, &fulfill(1).to_bytes()).await;
            server
        };
        assert_eq!(join(link.send(prepare(1)), serve).await.0.unwrap(), fulfill(1));
    });
}

#[test]
fn our_own_listener_leaves_no_doubt_when_it_is_overloaded() {
    const PREPARES: u64 = 4500;
    on_simulator(async |runtime| {
        let config = HttpConfig::receive_only(any_port()).token(TOKEN);
        let receiver = HttpLink::open(runtime.clone(), config).await.unwrap();
        let config = HttpConfig::new(&format!("http://{}", receiver.local_addr().unwrap()));
        let config = config.unwrap().token(TOKEN).http_version(HttpVersion::Http2);
        let link = HttpLink::open(runtime.clone(), config.max_connections(8192)).await.unwrap();
        let receive_late = async {
            runtime.sleep(Duration::from_secs(20)).await;
            loop {
                fulfil_next(&receiver).await;
            }
        };
        let sends = join_all((1..=PREPARES).map(|amount| link.send(prepare(amount))));
        let outcomes = until_served(sends, receive_late).await;
        assert!(outcomes.iter().all(|it| !it.as_ref().is_err_and(|error| error.is_in_doubt())));
        assert!(outcomes.iter().flatten().any(is_t99));
    });
}
