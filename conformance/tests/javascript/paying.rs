//! We pay both JavaScript receivers.

use ilp_stream_tokio::{
    Condition, Order, RateFloor, StreamError,
    journal::{Entry, History, Record},
};
use serde_json::{Value, json};

use crate::{
    Rt,
    network::{MICRO, NANO, Network, TRANSPORTS},
};

with_node!(
    we_pay_both_receivers_over_btp_and_http,
    ordinary_payments_follow_each_other_on_one_secret_with_few_prepares,
    our_data_and_their_refusal_get_across,
    both_receivers_pass_over_a_doubt_query_and_are_paid_afterwards,
);

async fn we_pay_both_receivers_over_btp_and_http(runtime: Rt) {
    let network = Network::start(runtime);
    for transport in TRANSPORTS {
        for receiver in ["streamServer", "statelessReceiver"] {
            pay_every_way(&network, transport, receiver, (NANO, MICRO)).await;
        }
    }
    pay_every_way(&network, "btp", "streamServer", (MICRO, NANO)).await;
}

/// Each way moves about 0.25 USD, which takes 25 packets or more.
async fn pay_every_way(network: &Network, transport: &str, receiver: &str, scales: (u8, u8)) {
    let (client, ours) = network.client(transport, scales.0).await;
    let theirs = network.account(transport, scales.1).await;
    let receiver = network.call(receiver, json!({ "account": theirs })).await;
    let [send, deliver] = [scales.0, scales.1].map(|scale| 10_u64.pow(scale.into()) / 4 + 7);
    let (mut sent, mut delivered) = (0, 0);
    for way in ["send", "deliver", "stream"] {
        let (credentials, receipts) = network.query(&receiver, way).await;
        let report = match way {
            "send" => client.pay(&credentials, Order::send(send)).await.unwrap(),
            "deliver" => {
                let quote = client.quote(&credentials, Order::deliver(deliver)).await.unwrap();
                assert_eq!(network.balance(&ours).await, sent, "a quote moves no money");
                let report = client.pay(&credentials, quote.clone()).await.unwrap();
                assert!(report.totals().sent <= quote.max_send());
                report
            }
            _ => {
                let connection = client.open_connection(&credentials).await.unwrap();
                let report = connection.open_stream().await.unwrap().pay(send).await.unwrap();
                connection.close().await.unwrap();
                report
            }
        };
        let totals = report.totals();
        if way == "deliver" {
            let one_unit = 10_u64.pow(scales.1.saturating_sub(scales.0).into());
            assert!((deliver..deliver + one_unit).contains(&totals.delivered), "{totals:?}");
        } else {
            assert_eq!(totals.sent, send);
            assert!(totals.delivered >= deliver / 100 * 99, "{totals:?}");
        }
        assert_eq!(network.received(&receiver, way).await, totals.delivered);
        assert_eq!(receipts.verify(report.receipt().unwrap()), Ok(totals.delivered));
        sent += i128::from(totals.sent);
        delivered += i128::from(totals.delivered);
        let books = (network.balance(&ours).await, network.balance(&theirs).await);
        assert_eq!(books, (sent, -delivered));
    }
    assert!(network.packets(&receiver).await.len() >= 75);
}

async fn ordinary_payments_follow_each_other_on_one_secret_with_few_prepares(runtime: Rt) {
    let network = Network::start(runtime);
    for transport in TRANSPORTS {
        for kind in ["streamServer", "statelessReceiver"] {
            let (client, ours) = network.client(transport, MICRO).await;
            let theirs = network.account(transport, MICRO).await;
            let receiver = network.call(kind, json!({ "account": theirs })).await;
            let (credentials, _) = network.query(&receiver, "shop").await;
            let unprobed = Order::send(1000).rate_floor(RateFloor::Any).no_probe();
            let mut sent = 0;
            for (order, before_goodbye) in
                [(unprobed.clone(), 1), (Order::send(1000), 3), (unprobed, 1)]
            {
                let payment = client.pay(&credentials, order);
                sent += payment.finished().await.unwrap().totals().sent;
                let prepares = payment.stats().prepares();
                assert!(prepares <= before_goodbye + 1, "{prepares} to {kind} over {transport}");
            }
            assert_eq!((sent, network.balance(&ours).await), (3000, 3000));
        }
    }
}

async fn our_data_and_their_refusal_get_across(runtime: Rt) {
    let network = Network::start(runtime);
    let (client, ours) = network.client("http", NANO).await;
    let pay = async |refusal: Value| {
        let params = json!({ "account": network.account("http", MICRO).await, "refusal": refusal });
        let receiver = network.call("statelessReceiver", params).await;
        let order = Order::send(50_000_000).application_data("invoice №7");
        let ending = client.pay(&network.query(&receiver, "shop").await.0, order).await;
        (ending, network.packets(&receiver).await)
    };

    let (ending, packets) = pay(json!("the invoice has expired")).await;
    let error = ending.unwrap_err();
    let Some(StreamError::ClosedByPeer { reason, .. }) = error.stream_error() else {
        panic!("{error}");
    };
    assert_eq!(&**reason, "the invoice has expired");
    assert_eq!((error.totals().unwrap().sent, packets.len(), error.is_retryable()), (0, 0, false));
    assert_eq!(network.balance(&ours).await, 0);

    let (ending, packets) = pay(Value::Null).await;
    assert_eq!(ending.unwrap().totals().sent, 50_000_000);
    assert_eq!(packets[0]["data"], "invoice №7");
    assert!(packets[1..].iter().all(|packet| packet["data"].is_null()));
}

async fn both_receivers_pass_over_a_doubt_query_and_are_paid_afterwards(runtime: Rt) {
    let network = Network::start(runtime.clone());
    let (mut history, doubts) = (History::default(), 3);
    for byte in 0..doubts {
        let record = Record::new(Condition::new([byte; 32]), 1000, 990, runtime.timestamp());
        history.apply(&Entry::Opened(record)).unwrap();
    }
    let in_doubt = history.spent();
    for (kind, refusal) in [("streamServer", "F99"), ("statelessReceiver", "F05")] {
        let (client, ours) = network.client("btp", MICRO).await;
        let theirs = network.account("btp", MICRO).await;
        let queries = async || network.call("queries", json!({ "account": theirs })).await;
        assert_eq!(queries().await, json!([]));
        let receiver = network.call(kind, json!({ "account": theirs })).await;
        let (credentials, _) = network.query(&receiver, "shop").await;
        for rest in [0, 25_000] {
            let order = Order::send(in_doubt + rest).resume_from(history.clone());
            let error = client.pay(&credentials, order).await.unwrap_err();
            assert_eq!(error.stream_error(), Some(&StreamError::InDoubt), "{kind}");
            let report = error.report().unwrap();
            assert_eq!((report.totals().sent, report.totals().in_doubt), (rest, in_doubt));
            assert!(report.doubts().iter().all(|doubt| doubt.receiver_says.is_none()));
            assert_eq!(network.received(&receiver, "shop").await, report.totals().delivered);
        }
        assert_eq!(network.balance(&ours).await, 25_000);
        // A packet that they could not read would have got F06 or F00.
        let codes: Vec<String> = serde_json::from_value(queries().await).unwrap();
        assert!(codes.len() >= 2 && codes.iter().all(|code| code == refusal), "{kind}: {codes:?}");
    }
}
