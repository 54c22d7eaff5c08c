//! RFC 35's callback mode, against a scripted peer.

use std::time::Duration;

use futures_util::{FutureExt, future::join};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Link,
    link::{Handover, HttpConfig, HttpLink},
};

use crate::{
    Rt,
    clock::Clock,
    http::BEARER,
    packets::*,
    pairs::{TOKEN, any_port},
    raw::{Port, Tcp},
};

on_every_runtime!(
    a_repeated_request_id_is_processed_once,
    a_reply_is_retried_after_5xx_or_429_but_not_400,
    only_the_first_callback_counts_even_without_a_202,
);

const ID: &str = "42ee09c8-a6de-4ae3-8a47-4732b0cbb07b";

pub(crate) fn with_id(id: &str) -> String {
    format!("{BEARER}Request-Id: {id}\r\n")
}

pub(crate) async fn open(runtime: &Rt) -> (HttpLink, Port, Tcp) {
    let port = Port::bind(runtime).await;
    let peer = format!("http://{}", port.address());
    let config = HttpConfig::new(&format!("{peer}/ilp")).unwrap().token(TOKEN).listen(any_port());
    let config = config.callback_url(&format!("{peer}/callback")).unwrap();
    let config = config.own_callback_url("https://us.example/ilp").unwrap();
    let link = HttpLink::open(runtime.clone(), config).await.unwrap();
    let client = Tcp::connect(runtime, link.local_addr().unwrap()).await;
    (link, port, client)
}

async fn a_repeated_request_id_is_processed_once(runtime: Rt) {
    let (link, port, mut client) = open(&runtime).await;
    let packet = prepare(7).to_bytes();
    assert_eq!(client.post(BEARER, &packet).await.status(), 400);
    let headers = format!("{}Callback-Url: http://{}/elsewhere\r\n", with_id(ID), port.address());
    for _ in 0..2 {
        assert_eq!(client.post(&headers, &packet).await.status(), 202);
    }
    fulfil_next(&link).await;
    let callback = port.accept().await.answer(200, "", b"").await;
    assert!(callback.head.starts_with("POST /callback "));
    assert_eq!((callback.header("request-id"), &callback.body), (Some(ID), &fulfill(7).to_bytes()));
    link.flush().await;

    assert_eq!(client.post(&headers, &packet).await.status(), 202);
    assert!(link.receive().now_or_never().is_none());
}

async fn a_reply_is_retried_after_5xx_or_429_but_not_400(runtime: Rt) {
    let clock = Clock::stopped(&runtime);
    let (link, port, mut client) = open(&clock.runtime()).await;
    let scripts = [(&[503, 429, 500, 200][..], Handover::Sent), (&[400], Handover::Unknown)];
    for (id, (statuses, expected)) in ["first", "second"].into_iter().zip(scripts) {
        assert_eq!(client.post(&with_id(id), &prepare(1).to_bytes()).await.status(), 202);
        let (_, responder) = link.receive().await.unwrap().into_parts();
        let handover = responder.respond_confirmed(fulfill(1));
        for &status in statuses {
            let mut server = clock.run(Duration::from_millis(10), port.accept()).await;
            let callback = server.answer(status, "Connection: close\r\n", b"").await;
            assert_eq!(callback.header("request-id"), Some(id));
        }
        assert_eq!(handover.await, expected);
    }

    // A peer that never takes it is given up on.
    assert_eq!(client.post(&with_id(ID), &prepare(1).to_bytes()).await.status(), 202);
    fulfil_next(&link).await;
    clock.run(Duration::from_secs(5), link.flush()).await;
}

async fn only_the_first_callback_counts_even_without_a_202(runtime: Rt) {
    let (link, port, mut client) = open(&runtime).await;
    for status in [202, 502] {
        let script = async {
            let request = port.accept().await.answer(status, "Connection: close\r\n", b"").await;
            assert_eq!(request.header("callback-url"), Some("https://us.example/ilp"));
            let id = request.header("request-id").unwrap();
            assert!(id.len() == 36 && &id[13..15] == "-4" && "89ab".contains(&id[19..20]), "{id}");
            for (id, amount, expected) in [(ID, 1, 400), (id, 2, 200), (id, 3, 400)] {
                let answer = client.post(&with_id(id), &fulfill(amount).to_bytes()).await;
                assert_eq!(answer.status(), expected);
            }
        };
        assert_eq!(join(link.send(prepare(2)), script).await.0.unwrap(), fulfill(2));
    }
}
