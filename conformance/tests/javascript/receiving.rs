//! All three JavaScript senders pay both of our receivers.

use ilp_stream_tokio::{Client, Server, ServerBuilder, ServerSecret};
use serde_json::{Value, json};

use crate::{
    Rt,
    network::{Ledger, MICRO, NANO, Network, TRANSPORTS},
    node::{amount, text},
};

with_node!(
    every_sender_pays_our_server_over_btp_and_http,
    every_sender_pays_our_stateless_receiver_over_btp_and_http,
    credentials_issued_by_stream_receiver_are_honoured,
    their_data_and_our_refusal_get_across,
);

/// Nine packets or more. `@interledger/pay` fails if the last one would be dust.
const SEND: u64 = 85_000_007;
const DELIVER: u64 = 80_007;

fn builder(client: &Client, stateless: bool) -> ServerBuilder {
    if stateless { client.server().stateless() } else { client.server() }
}

fn listen(builder: ServerBuilder) -> (Server, Ledger) {
    let ledger = Ledger::default();
    let books = ledger.clone();
    (builder.should_fulfill(move |ticket| books.book(ticket)).listen().unwrap(), ledger)
}

async fn every_sender_pays_our_server_over_btp_and_http(runtime: Rt) {
    every_sender_pays(&Network::start(runtime), false).await;
}

async fn every_sender_pays_our_stateless_receiver_over_btp_and_http(runtime: Rt) {
    every_sender_pays(&Network::start(runtime), true).await;
}

async fn every_sender_pays(network: &Network, stateless: bool) {
    for transport in TRANSPORTS {
        let (client, ours) = network.client(transport, MICRO).await;
        let (server, ledger) = listen(builder(&client, stateless));
        let spsp = network.serve_spsp(&server).await;
        let mut total = 0;
        for sender in ["stream", "spsp", "send", "deliver"] {
            let account = network.account(transport, NANO).await;
            let result = pay(network, sender, &account, &format!("{}/{sender}", spsp.url())).await;
            let received = ledger.received(sender);
            assert_eq!(result["error"], Value::Null);
            if sender == "deliver" {
                assert_eq!(received, DELIVER);
            } else {
                assert_eq!(amount(&result["sent"]), SEND);
            }
            // ilp-protocol-spsp reports only what it sent.
            if sender != "spsp" {
                assert_eq!(amount(&result["delivered"]), received);
                assert_eq!(amount(&result["receiptTotal"]), received);
            }
            total += received;
            assert_eq!(network.balance(&account).await, amount(&result["sent"]).into());
            assert_eq!(network.balance(&ours).await, -i128::from(total));
        }
        assert_eq!(server.close().await.received, total.into());
    }
}

async fn pay(network: &Network, sender: &str, account: &Value, spsp: &str) -> Value {
    let mut params = json!({ "account": account, "spsp": spsp, "receipts": true });
    match sender {
        "deliver" => params["deliver"] = DELIVER.to_string().into(),
        _ => params["send"] = SEND.to_string().into(),
    }
    match sender {
        "stream" => {
            let connection = json!({ "connection": network.call("connect", params).await });
            let mut stream = connection.clone();
            stream["stream"] = network.call("openStream", connection.clone()).await;
            stream["amount"] = SEND.to_string().into();
            network.call("send", stream.clone()).await;
            network.call("endConnection", connection.clone()).await;
            let mut result = network.call("connectionClosed", connection).await;
            result["receiptTotal"] = network.call("receiptTotal", stream).await;
            result
        }
        "spsp" => network.call("spspPay", params).await,
        _ => network.call("pay", params).await,
    }
}

async fn credentials_issued_by_stream_receiver_are_honoured(runtime: Rt) {
    let network = Network::start(runtime);
    let secret = ServerSecret::generate(&mut ilp_stream_tokio::rng());
    for stateless in [false, true] {
        let (client, ours) = network.client("http", MICRO).await;
        let (_server, ledger) = listen(builder(&client, stateless).secret(secret.clone()));
        let issuer = json!({
            "secret": secret.to_base64(),
            "address": client.address().as_str(),
            "asset": { "code": "USD", "scale": MICRO },
        });
        let spsp = format!("{}/migrated", text(&network.call("statelessIssuer", issuer).await));
        let result = pay(&network, "deliver", &network.account("http", NANO).await, &spsp).await;
        assert_eq!(result["error"], Value::Null);
        assert_eq!(
            (ledger.received("migrated"), amount(&result["receiptTotal"])),
            (DELIVER, DELIVER)
        );
        assert_eq!(network.balance(&ours).await, -i128::from(DELIVER));
    }
}

async fn their_data_and_our_refusal_get_across(runtime: Rt) {
    let network = Network::start(runtime);
    for stateless in [false, true] {
        let (client, ours) = network.client("btp", MICRO).await;
        let ledger = Ledger::default();
        let books = ledger.clone();
        let server = builder(&client, stateless).should_fulfill(move |ticket| {
            let books = books.clone();
            async move {
                match ticket.tag() {
                    Some("open") => books.book(ticket).await,
                    _ => ticket.refuse("the invoice has expired"),
                }
            }
        });
        let spsp = network.serve_spsp(&server.listen().unwrap()).await;
        let params = async |tag: &str| {
            json!({
                "account": network.account("btp", NANO).await,
                "spsp": format!("{}/{tag}", spsp.url()),
                "send": SEND.to_string(),
                "applicationData": "invoice №7",
            })
        };

        let refused = network.call("pay", params("expired").await).await;
        assert_eq!(refused["applicationData"], "the invoice has expired", "{refused}");
        assert!(refused["error"].is_string() && refused["sent"] == "0", "{refused}");

        // ilp-protocol-stream resends for ever unless the refusal closes its connection.
        let connection =
            json!({ "connection": network.call("connect", params("expired").await).await });
        let stream = network.call("openStream", connection.clone()).await;
        let send = json!({ "stream": stream, "amount": SEND.to_string() });
        network.try_call("send", send).await.unwrap_err();
        let closed = network.call("connectionClosed", connection).await;
        assert!(text(&closed["error"]).contains("the invoice has expired"), "{closed}");
        assert_eq!(network.balance(&ours).await, 0);

        let paid = network.call("pay", params("open").await).await;
        assert_eq!((amount(&paid["sent"]), &paid["error"]), (SEND, &Value::Null));
        assert_eq!(ledger.tickets()[0].application_data(), "invoice №7".as_bytes());
    }
}
