//! The code of `docs/wallets.md`, against a mock wallet that is reached over HTTP.

mod incoming_payment;
mod peering;

use ilp_stream_conformance::on_tokio;
use ilp_stream_sim::stack::Connector;
use ilp_stream_tokio::{Asset, CredentialOptions, Ratio, link::HttpConfig};
use serde_json::{Value, json};

use self::{incoming_payment::pay_incoming_payment, peering::open_peering};
use crate::pairs::any_port;

#[test]
fn the_page_shows_the_code_that_is_tested() {
    let page = include_str!("../../../../docs/wallets.md");
    for code in [include_str!("peering.rs"), include_str!("incoming_payment.rs")] {
        assert!(page.contains(&code.replace("pub(crate) ", "")), "{code}");
    }
}

#[test]
fn an_incoming_payment_gets_what_it_lacks_and_only_in_its_own_asset() {
    on_tokio(async |runtime| {
        let price = Ratio::percent(92);
        let wallet = Connector::builder().asset(Asset::new("USD", 2));
        let wallet = wallet.account("bob", Asset::new("EUR", 2), price).start(runtime).unwrap();
        let port = wallet.peer_http("shop", HttpConfig::receive_only(any_port())).await.unwrap();
        let bob = wallet.client("bob").await.unwrap().server().stateless().listen().unwrap();
        let client = open_peering(&format!("http://{}", port.unwrap()), "shop").await.unwrap();

        let credentials = bob.credentials(&CredentialOptions::new()).unwrap();
        let secret = credentials.secret().to_base64();
        let secret = secret.replace('+', "-").replace('/', "_").replace('=', "");
        let euros =
            |value, scale| json!({ "value": value, "assetCode": "EUR", "assetScale": scale });
        let open = json!({
            "id": "https://wallet.example/incoming-payments/17",
            "walletAddress": "https://wallet.example/bob",
            "completed": false,
            "incomingAmount": euros("2500", 2),
            "receivedAmount": euros("200", 2),
            "createdAt": "2026-01-01T00:00:00Z",
            "methods": [
                { "type": "ilp", "ilpAddress": credentials.address().as_str(), "sharedSecret": secret },
            ],
        });

        for (field, value, cause) in [
            ("methods", json!([]), "no ILP payment"),
            ("completed", Value::Bool(true), "complete"),
            ("receivedAmount", euros("2501", 2), "complete"),
            ("incomingAmount", euros("2500", 3), "expected the asset"),
        ] {
            let mut payment = open.clone();
            payment[field] = value;
            let error = pay_incoming_payment(&client, &payment, price).await.unwrap_err();
            assert!(error.to_string().contains(cause), "{field}: {error}");
        }
        assert_eq!(wallet.books().delivered, 0);

        let totals = pay_incoming_payment(&client, &open, price).await.unwrap().totals();
        assert_eq!((totals.sent, totals.delivered, bob.totals().received), (2500, 2300, 2300));
    });
}
