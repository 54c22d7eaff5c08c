//! Receive limits, packets that are turned down, and a client that only sends.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use futures_util::{AsyncReadExt, future::join3};
use ilp_stream_conformance::pattern;
use ilp_stream_tokio::{Client, Order, StreamError, link::LinkConfig};
use serde_json::json;

use crate::{
    Rt,
    network::{MICRO, NANO, Network},
    node::{amount, text},
};

with_node!(
    we_keep_to_their_limit_and_outlast_their_hook,
    a_limit_that_they_set_late_is_waited_for_or_worth_a_retry,
    they_keep_to_our_charges_and_outlast_our_hook,
    a_client_that_only_sends_pays_and_writes,
);

async fn we_keep_to_their_limit_and_outlast_their_hook(runtime: Rt) {
    let network = Network::start(runtime);
    let (client, ours) = network.client("btp", NANO).await;
    let account = network.account("btp", MICRO).await;
    let params = json!({ "account": account, "receiveMax": "50000", "declineEvery": 4 });
    let receiver = network.call("streamServer", params).await;

    let (credentials, _) = network.query(&receiver, "limited").await;
    let stream = client.open_connection(&credentials).await.unwrap().open_stream().await.unwrap();
    stream.pay_up_to(1_000_000_000).unwrap();
    let connection = network.call("acceptConnection", receiver.clone()).await;
    let theirs = network.call("acceptStream", json!({ "connection": connection })).await;
    for limit in [50_000, 80_000] {
        network
            .call("setLimits", json!({ "stream": theirs, "receiveMax": limit.to_string() }))
            .await;
        while stream.totals().delivered < limit {
            stream.next_money().await.unwrap();
        }
    }
    let totals = stream.connection().close().await.unwrap();
    assert_eq!((totals.delivered, network.received(&receiver, "limited").await), (80_000, 80_000));
    assert_eq!(network.balance(&ours).await, totals.sent.into());

    let (credentials, _) = network.query(&receiver, "too-much").await;
    let error = client.pay(&credentials, Order::deliver(200_000)).await.unwrap_err();
    assert!(matches!(error.stream_error(), Some(StreamError::ReceiverLimit { .. })), "{error}");
    assert_eq!(network.received(&receiver, "too-much").await, error.totals().unwrap().delivered);
}

async fn a_limit_that_they_set_late_is_waited_for_or_worth_a_retry(runtime: Rt) {
    let network = Network::start(runtime.clone());
    let (client, _) = network.client("btp", NANO).await;
    let params = json!({ "account": network.account("btp", NANO).await, "receiveMax": "0" });
    let receiver = network.call("streamServer", params).await;
    let (credentials, _) = network.query(&receiver, "late").await;

    let payment = client.pay(&credentials, Order::send(5000));
    let connection = network.call("acceptConnection", receiver.clone()).await;
    let theirs = network.call("acceptStream", json!({ "connection": connection })).await;
    runtime.sleep(Duration::from_millis(500)).await;
    // A slow machine may set it after the payment has given up and closed the stream.
    let limit = json!({ "stream": theirs, "receiveMax": "5000" });
    drop(network.try_call("setLimits", limit).await);
    let delivered = match payment.await {
        Ok(report) => report.totals().delivered,
        Err(error) if error.is_retryable() => 0,
        Err(error) => panic!("{error}"),
    };
    assert_eq!(network.received(&receiver, "late").await, delivered);
}

async fn they_keep_to_our_charges_and_outlast_our_hook(runtime: Rt) {
    let network = Network::start(runtime);
    let (client, ours) = network.client("btp", MICRO).await;
    let calls = AtomicUsize::new(0);
    let server = client.server().config(Default::default()).should_fulfill(move |ticket| {
        let is_busy = calls.fetch_add(1, SeqCst) % 4 == 1;
        async move { if is_busy { ticket.defer() } else { ticket.accept().await.unwrap() } }
    });
    let server = server.listen().unwrap();
    let spsp = network.serve_spsp(&server).await;
    let params = json!({ "account": network.account("btp", NANO).await, "spsp": spsp.url() });
    let connection = json!({ "connection": network.call("connect", params).await });
    let theirs = network.call("openStream", connection.clone()).await;
    network.call("setLimits", json!({ "stream": theirs, "sendMax": "1000000000" })).await;

    // Their bytes share packets with money, so those that are turned down must not count twice.
    let write = json!({ "stream": theirs, "amount": "0", "seed": 1, "length": 200_000 });
    let stream = server.accept().await.unwrap().accept_stream().await.unwrap();
    let charges = async {
        for _ in 0..2 {
            assert_eq!(stream.charge(25_000).await.unwrap().totals().received, 25_000);
        }
    };
    let (mut reader, mut bytes) = (stream.clone(), vec![0; 200_000]);
    join3(charges, network.call("send", write), reader.read_exact(&mut bytes)).await.2.unwrap();
    assert!(bytes == pattern(1, 200_000));

    assert_eq!(stream.connection().close().await.unwrap().received, 50_000);
    let closed = network.call("connectionClosed", connection).await;
    assert_eq!((amount(&closed["delivered"]), network.balance(&ours).await), (50_000, -50_000));
}

async fn a_client_that_only_sends_pays_and_writes(runtime: Rt) {
    let network = Network::start(runtime.clone());
    let ours = network.call("account", json!({ "transport": "http", "scale": NANO })).await;
    let link = LinkConfig::new(&format!("http://127.0.0.1:{}/ilp", ours["port"])).unwrap();
    let link = link.token(text(&ours["token"])).open(runtime.clone()).await.unwrap();
    let client = Client::builder(runtime).open(link).await.unwrap();
    let account = network.account("http", MICRO).await;
    let receiver = network.call("streamServer", json!({ "account": account })).await;

    let (credentials, _) = network.query(&receiver, "one-way").await;
    let stream = client.open_connection(&credentials).await.unwrap().open_stream().await.unwrap();
    let delivered = stream.pay(35_000_000).await.unwrap().totals().delivered;
    stream.write_all(&pattern(2, 200_000)).await.unwrap();
    stream.connection().close().await.unwrap();

    let connection = network.call("acceptConnection", receiver.clone()).await;
    let theirs = network.call("acceptStream", json!({ "connection": connection })).await;
    network.call("receive", json!({ "stream": theirs, "seed": 2, "length": 200_000 })).await;
    assert_eq!(network.received(&receiver, "one-way").await, delivered);
    assert_eq!(network.balance(&ours["account"]).await, 35_000_000);
}
