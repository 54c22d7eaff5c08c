//! Who may send over HTTP: several tokens, JWTs and client certificates.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::future::{Either, join, select};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Link,
    link::{HttpConfig, HttpLink, HttpVersion, LinkErrorKind, SendError},
    tls::{TlsClientConfig, TlsServerConfig},
};

use crate::{
    Rt,
    clock::Clock,
    packets::*,
    pairs::{Identity, TOKEN, any_port},
    raw::{Port, Tcp},
};

on_every_runtime!(
    each_incoming_token_and_secret_gets_in_and_no_other,
    a_jwt_is_renewed_halfway_and_refused_once_it_has_expired,
    a_jwt_names_the_subject_or_else_the_account_in_the_url,
    only_a_certificate_of_the_clients_authority_gets_in,
);

async fn open(runtime: &Rt, config: HttpConfig) -> HttpLink {
    HttpLink::open(runtime.clone(), config).await.unwrap()
}

/// A secret that is just long enough.
fn long(name: &str) -> String {
    format!("{name:-<32}")
}

fn to(scheme: &str, receiver: &HttpLink) -> HttpConfig {
    HttpConfig::new(&format!("{scheme}://{}", receiver.local_addr().unwrap())).unwrap()
}

/// Sends a greeting, and fulfils it if it arrives.
async fn greet(sender: &HttpLink, receiver: &HttpLink) -> Result<(), SendError> {
    match select(Box::pin(sender.send(prepare(0))), Box::pin(fulfil_next(receiver))).await {
        Either::Left((outcome, _)) => Err(outcome.unwrap_err()),
        Either::Right(((), send)) => send.await.map(drop),
    }
}

async fn each_incoming_token_and_secret_gets_in_and_no_other(runtime: Rt) {
    let listen = || HttpConfig::receive_only(any_port());
    let several = listen().token("ours").incoming_token("replaced").incoming_tokens(["a", "b"]);
    for (config, tokens, secrets) in [
        (several.incoming_jwt_secrets(["c", "d"].map(long)), &["a", "b"][..], &["c", "d"][..]),
        (listen().jwt_secret(long("ours")), &[], &["ours"]),
        (listen().jwt_secret(long("ours")).incoming_token("a"), &["a"], &[]),
        (listen().token("ours").incoming_jwt_secrets([long("c")]), &[], &["c"]),
    ] {
        let receiver = open(&runtime, config).await;
        for version in [HttpVersion::Http1, HttpVersion::Http2] {
            let sender = to("http", &receiver).http_version(version);
            for text in ["a", "b", "c", "d", "ours", "replaced"] {
                for (config, gets_in) in [
                    (sender.clone().token(text), tokens.contains(&text)),
                    (sender.clone().token(long(text)), false),
                    (sender.clone().jwt_secret(long(text)), secrets.contains(&text)),
                ] {
                    let outcome = greet(&open(&runtime, config).await, &receiver).await;
                    let refusal =
                        (!gets_in).then_some((Fate::Refused, LinkErrorKind::TokenRefused));
                    assert_eq!(outcome.err().map(|error| fate(&error)), refusal, "{text}");
                }
            }
        }
    }
}

async fn a_jwt_is_renewed_halfway_and_refused_once_it_has_expired(runtime: Rt) {
    let (clock, port) = (Clock::stopped_wall_too(&runtime), Port::bind(&runtime).await);
    let config = HttpConfig::new(&format!("http://{}", port.address())).unwrap();
    let config = config.jwt_secret(long("secret")).listen(any_port());
    let link = open(&clock.runtime(), config).await;
    let mut shown = Vec::new();
    for seconds in [14, 1, 14] {
        let script = async { port.accept().await.answer(401, "Connection: close\r\n", b"").await };
        let request = join(link.send(prepare(1)), script).await.1;
        shown.push(format!("Authorization: {}\r\n", request.header("authorization").unwrap()));
        clock.advance(Duration::from_secs(seconds));
    }
    assert!(shown[0] == shown[1] && shown[1] != shown[2], "{shown:?}");

    let mut client = Tcp::connect(&runtime, link.local_addr().unwrap()).await;
    let packet = prepare(1).to_bytes();
    assert_eq!(join(client.post(&shown[0], &packet), fulfil_next(&link)).await.0.status(), 200);
    clock.advance(Duration::from_secs(1));
    assert_eq!(join(client.post(&shown[2], &packet), fulfil_next(&link)).await.0.status(), 200);
    let refusal = client.post(&shown[0], &packet).await;
    assert_eq!((refusal.status(), &refusal.body[..]), (401, &b"the token has expired"[..]));
}

async fn a_jwt_names_the_subject_or_else_the_account_in_the_url(runtime: Rt) {
    let port = Port::bind(&runtime).await;
    for (path, setting, subject) in [
        ("/accounts/alice/ilp", None, Some("alice")),
        ("/accounts/alice/ilp", Some("a \"b\""), Some("a \"b\"")),
        ("/alice/ilp", None, None),
    ] {
        let config = HttpConfig::new(&format!("http://{}{path}", port.address())).unwrap();
        let config = setting.into_iter().fold(config.jwt_secret(long("")), HttpConfig::jwt_subject);
        let link = open(&runtime, config).await;
        let script = async { port.accept().await.answer(401, "", b"").await };
        let request = join(link.send(prepare(0)), script).await.1;
        let claims = request.header("authorization").unwrap().split('.').nth(1).unwrap();
        let claims: serde_json::Value =
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
        assert_eq!((claims["sub"].as_str(), claims["exp"].is_u64()), (subject, true));
    }
}

async fn only_a_certificate_of_the_clients_authority_gets_in(runtime: Rt) {
    let [server, client, stranger] = ["127.0.0.1", "client", "stranger"].map(Identity::new);
    let tls = TlsServerConfig::from_pem_with_client_ca(&server.chain, &server.key, &client.ca);
    let config = HttpConfig::receive_only(any_port()).token(TOKEN).server_tls(tls.unwrap());
    let receiver = open(&runtime, config).await;
    let trust = TlsClientConfig::from_ca_pem(&server.ca).unwrap();
    let showing = |it: &Identity| trust.clone().with_certificate_pem(&it.chain, &it.key).unwrap();
    for version in [HttpVersion::Http1, HttpVersion::Auto] {
        let config = to("https", &receiver).token(TOKEN).http_version(version);
        greet(&open(&runtime, config.clone().tls(showing(&client))).await, &receiver)
            .await
            .unwrap();
        for tls in [trust.clone(), showing(&stranger)] {
            let sender = open(&runtime, config.clone().tls(tls)).await;
            let error = greet(&sender, &receiver).await.unwrap_err();
            assert_eq!(fate(&error), (Fate::Refused, LinkErrorKind::Protocol), "{error}");
            assert!(error.to_string().contains("TLS handshake"), "{error}");
        }
    }
    assert!(trust.with_certificate_pem(&client.chain, &stranger.key).is_err());
}
