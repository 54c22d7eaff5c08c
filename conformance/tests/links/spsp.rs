//! Payment pointers, and both ends of SPSP.

use std::time::Duration;

use futures_util::future::join;
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_core::{CredentialOptions, Credentials, Decline, ReceiptKey, SharedSecret};
use ilp_stream_tokio::{
    spsp::{
        self, CredentialRequest, PaymentPointer, Query, Refusal, Resolved, SpspError,
        SpspErrorKind, SpspListener, SpspListenerConfig, http::Request,
    },
    tls::TlsClientConfig,
};

use crate::{
    Rt,
    clock::Clock,
    pairs::{any_port, certificates},
    raw::{Port, Tcp, self_signed},
};

on_every_runtime!(
    the_listener_serves_tags_receipts_and_refusals,
    an_issuer_can_wait_decline_and_offer_receipts_of_its_own,
    redirects_are_followed_within_limits,
    a_redirect_never_leaves_https,
    any_base64_is_read_and_other_replies_are_named,
    a_silent_server_times_out,
    a_refusal_shows_its_reason_as_bounded_text,
    a_path_outside_ascii_reaches_its_tag,
    loopback_is_asked_only_as_far_as_it_is_allowed,
);

/// Thirty-two bytes of 0xfb, in which the two alphabets differ.
const SECRET: &str = "+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/s=";

fn reply(address: &str, secret: &str) -> String {
    format!(r#"{{"destination_account":"{address}","shared_secret":"{secret}","more":[1]}}"#)
}

/// The address shows the tag, and the secret shows the receipt key.
fn issue(request: &CredentialRequest) -> Result<Credentials, Refusal> {
    let secret = request.receipt_key().map_or([0xfb; 32], |key| *key.expose_secret());
    match request.tag().unwrap_or("untagged") {
        "nobody" => Err(Refusal::UnknownReceiver),
        "busy" => Err(Refusal::Unavailable),
        tag => {
            Ok(Credentials::new(format!("test.{tag}").parse().unwrap(), SharedSecret::new(secret)))
        }
    }
}

#[track_caller]
fn assert_error(
    outcome: Result<Resolved, SpspError>,
    kind: SpspErrorKind,
    words: &str,
) -> SpspError {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    assert!(!error.to_string().contains(&SECRET[..8]));
    error
}

fn local(url: &str) -> Query {
    Query::new(url.parse().unwrap()).allow_loopback()
}

/// Queries a server that gives each of `script`'s answers in turn.
async fn scripted(runtime: &Rt, script: &[(u16, &str, &str)]) -> Result<Resolved, SpspError> {
    let port = Port::bind(runtime).await;
    let query = local(&format!("http://{}/start", port.address()));
    let serve = async {
        for (status, headers, body) in script {
            let request = port.accept().await.answer(*status, headers, body.as_bytes()).await;
            assert!(request.header("accept").unwrap().starts_with("application/spsp4+json"));
        }
    };
    join(query.send(runtime.clone()), serve).await.0
}

async fn the_listener_serves_tags_receipts_and_refusals(runtime: Rt) {
    let (trust, certificate) = certificates("127.0.0.1");
    let plain = SpspListenerConfig::new(any_port());
    for config in [plain.clone().tls(certificate), plain] {
        let listener = SpspListener::bind(runtime.clone(), config, issue).await.unwrap();
        let query = |path: &str| local(&format!("{}{path}", listener.url())).tls(trust.clone());
        for (path, address) in [("/.well-known/pay", "test.untagged"), ("/b%6fb/?x", "test.bob")] {
            let resolved = query(path).send(runtime.clone()).await.unwrap();
            assert_eq!(resolved.credentials().address().as_str(), address);
            assert_eq!(resolved.credentials().secret().expose_bytes(), &[0xfb; 32]);
            assert!(!resolved.receipts_enabled());
        }
        let with_key = query("").receipts(ReceiptKey::new([1; 16], [0xff; 32]));
        let resolved = with_key.send(runtime.clone()).await.unwrap();
        assert!(resolved.receipts_enabled());
        assert_eq!(resolved.credentials().secret().expose_bytes(), &[0xff; 32]);

        let missing = query("/nobody").send(runtime.clone()).await;
        assert!(!assert_error(missing, SpspErrorKind::Status(404), "no such").is_retryable());
        let busy = query("/busy").send(runtime.clone()).await;
        assert!(assert_error(busy, SpspErrorKind::Status(503), "503").is_retryable());
        if listener.url().starts_with("https") {
            let wary =
                query("").tls(certificates("stranger.example").0).send(runtime.clone()).await;
            assert_error(wary, SpspErrorKind::UntrustedCertificate, "is not trusted");
        }
        listener.close().await;
    }
}

async fn an_issuer_can_wait_decline_and_offer_receipts_of_its_own(runtime: Rt) {
    let [ours, theirs] = [1, 2].map(|byte| ReceiptKey::new([byte; 16], [byte; 32]));
    let (clock, key) = (runtime.clone(), ours);
    let issuer = move |request: CredentialRequest| {
        let (pause, key) = (clock.sleep(Duration::from_millis(5)), key.clone());
        async move {
            pause.await;
            if request.tag() == Some("paid") {
                return Err(Decline::Paid.into());
            }
            let signing = request.receipt_key().unwrap_or(&key).clone();
            assert_eq!(
                request.options_with_receipts(key),
                CredentialOptions::new().receipts(signing)
            );
            issue(&request)
        }
    };
    let config = SpspListenerConfig::new(any_port());
    let listener = SpspListener::bind_async(runtime.clone(), config, issuer).await.unwrap();
    let query = |path: &str| local(&format!("{}{path}", listener.url()));
    for query in [query(""), query("").receipts(theirs)] {
        assert!(query.send(runtime.clone()).await.unwrap().receipts_enabled());
    }
    let paid = query("/paid").send(runtime.clone()).await;
    let error = assert_error(paid, SpspErrorKind::Status(404), "the invoice is paid");
    assert_eq!(error.decline(), Some(Decline::Paid));
}

async fn redirects_are_followed_within_limits(runtime: Rt) {
    let (hop, body) = ((302, "Location: ../next\r\n", ""), reply("test.a", SECRET));
    let resolved = scripted(&runtime, &[hop, hop, (200, "", &body)]).await.unwrap();
    assert!(resolved.endpoint().url().ends_with("/next"));
    assert_error(scripted(&runtime, &[hop; 6]).await, SpspErrorKind::InvalidReply, "redirect");
    assert_error(
        scripted(&runtime, &[(301, "", "")]).await,
        SpspErrorKind::InvalidReply,
        "Location",
    );
    let away = scripted(&runtime, &[(307, "Location: data:,x\r\n", "")]).await;
    assert_error(away, SpspErrorKind::Insecure, "not https");
}

async fn a_redirect_never_leaves_https(runtime: Rt) {
    let (acceptor, pem) = self_signed("127.0.0.1");
    let config = SpspListenerConfig::new(any_port());
    let plain = SpspListener::bind(runtime.clone(), config, issue).await.unwrap();
    let port = Port::bind(&runtime).await;
    let redirect = async {
        let mut socket = Tcp(Box::new(acceptor.accept(port.accept().await.0).await.unwrap()));
        socket.answer(302, &format!("Location: {}\r\n", plain.url()), b"").await;
        socket
    };
    let query = local(&format!("https://{}", port.address())).allow_private();
    let query = query.tls(TlsClientConfig::from_ca_pem(pem).unwrap());
    let (outcome, _socket) = join(query.send(runtime.clone()), redirect).await;
    assert_error(outcome, SpspErrorKind::Insecure, "redirects to a URL that is not https");
}

async fn any_base64_is_read_and_other_replies_are_named(runtime: Rt) {
    let url_safe = SECRET.replace('+', "-").replace('/', "_");
    for secret in [SECRET, &url_safe, url_safe.trim_end_matches('=')] {
        let body = format!("\u{feff}{}", reply("test.a", secret));
        let resolved = scripted(&runtime, &[(200, "", &body)]).await.unwrap();
        assert_eq!(resolved.credentials().secret().expose_bytes(), &[0xfb; 32]);
    }
    for (body, words) in [
        ("<html>".to_owned(), "not JSON (content type: text/html)"),
        (r#"{"assetCode":"USD","authServer":"https://a.example"}"#.to_owned(), "Open Payments"),
        ("[]".to_owned(), "it has no destination_account"),
        (r#"{"destination_account":"test.a"}"#.to_owned(), "it has no shared_secret"),
        (reply("not an address", SECRET), "is not an ILP address"),
        (reply("test.a", &SECRET[..40]), "not 32 bytes"),
        (" ".repeat(64 * 1024 + 1), "longer than 65536 bytes"),
    ] {
        let outcome = scripted(&runtime, &[(200, "Content-Type: text/html\r\n", &body)]).await;
        let error = assert_error(outcome, SpspErrorKind::InvalidReply, words);
        assert!(!error.is_retryable());
        assert_eq!(error.is_open_payments(), words.contains("Open Payments"));
    }
}

async fn a_refusal_shows_its_reason_as_bounded_text(runtime: Rt) {
    let long = format!(r#"{{"message":"{}"}}"#, "é".repeat(5000));
    for (body, words) in [
        (r#"{"id":"Closed","message":"Compte fermé"}"#, "(HTTP status 403): Compte fermé"),
        (r#"{"error":{"description":"over its limit"}}"#, ": over its limit"),
        (r#"{"error":"a\u001b[2J\nb"}"#, "[2J"),
        (&long, "ééé"),
        (&reply("test.a", SECRET), "(HTTP status 403)"),
    ] {
        let outcome = scripted(&runtime, &[(403, "", body)]).await;
        let message = assert_error(outcome, SpspErrorKind::Status(403), words).to_string();
        assert!(message.len() < 500 && !message.contains(char::is_control), "{message}");
    }
}

async fn a_path_outside_ascii_reaches_its_tag(runtime: Rt) {
    let config = SpspListenerConfig::new(any_port());
    let listener = SpspListener::bind(runtime.clone(), config, |request| match request.tag() {
        Some("café-7") => Err(Refusal::Declined(Decline::Paid)),
        _ => Err(Refusal::UnknownReceiver),
    });
    let listener = listener.await.unwrap();
    let error = local(&format!("{}/café-7", listener.url())).send(runtime).await.unwrap_err();
    assert_eq!(error.decline(), Some(Decline::Paid));
}

async fn loopback_is_asked_only_as_far_as_it_is_allowed(runtime: Rt) {
    let config = SpspListenerConfig::new(any_port());
    let inside = SpspListener::bind(runtime.clone(), config, issue).await.unwrap();
    let direct = spsp::query(runtime.clone(), &inside.url().parse().unwrap()).await;
    assert_error(direct, SpspErrorKind::NotPublic, "allow_private");

    let location = format!("Location: {}\r\n", inside.url());
    let redirected = scripted(&runtime, &[(302, &location, "")]).await;
    assert_error(redirected, SpspErrorKind::NotPublic, "no public address");

    let port = Port::bind(&runtime).await;
    let query = local(&format!("http://{}", port.address())).allow_private();
    let redirect = async { port.accept().await.answer(302, &location, b"").await };
    join(query.send(runtime.clone()), redirect).await.0.unwrap();
}

async fn a_silent_server_times_out(runtime: Rt) {
    let (clock, port) = (Clock::stopped(&runtime), Port::bind(&runtime).await);
    let query = local(&format!("http://{}", port.address()));
    let outcome = clock.run(Duration::from_secs(5), query.send(clock.runtime())).await;
    assert!(assert_error(outcome, SpspErrorKind::TimedOut, "within 10s").is_retryable());
}

#[test]
fn pointers_resolve_and_print_back() {
    for (text, url) in [
        ("$example.com", "https://example.com/.well-known/pay"),
        ("$example.com/", "https://example.com/.well-known/pay"),
        ("\u{feff} $Bob.EXAMPLE.com/Bob/\r\n", "https://bob.example.com/Bob"),
        ("$[::1]/a:b@c", "https://[::1]/a:b@c"),
        ("HTTPS://Example.com:8443/a/?b", "https://example.com:8443/a/?b"),
        ("http://localhost:1/a", "http://localhost:1/a"),
        ("$example.com/café-7", "https://example.com/caf%C3%A9-7"),
        ("https://%EF%BC%91%EF%BC%91.0.0.%F0%9D%9F%99/", "https://11.0.0.1/"),
        ("http://[::1]:1", "http://[::1]:1/"),
    ] {
        let pointer: PaymentPointer = text.parse().unwrap();
        assert_eq!(pointer.url(), url);
        assert_eq!(pointer.to_string().parse(), Ok(pointer));
    }
}

#[test]
fn a_malformed_pointer_names_its_fault() {
    for (text, words) in [
        ("", "neither $ nor https://"),
        ("example.com/bob", "neither $ nor https://"),
        ("$", "no host"),
        ("$/example.com", "no host"),
        ("$https://example.com", "both a $ and a scheme"),
        ("$example.com:443/bob", "port"),
        ("$bank.example@example.com", "login"),
        ("https://bank.example@example.com", "login"),
        ("$example.com/bob?x", "query"),
        ("https://example.com/no#12", "%23"),
        ("$example.com/.", "segment"),
        ("https://example.com/a/%2E./b", "segment"),
        ("$example.com/b ob", "contains ' '"),
        ("$example.com\\bob", "contains"),
        ("$ex\u{430}mple.com", r"contains '\u{430}'"),
        ("https://ex%D0%B0mple.com", r"contains '\u{430}'"),
        ("$example.com/b\u{200b}ob", r"contains '\u{200b}'"),
        ("http://example.com", "needs https"),
        ("http://localhost.example.com", "needs https"),
        (&format!("$example.com/{}", "a".repeat(3000)), "longer than"),
    ] {
        let error = text.parse::<PaymentPointer>().unwrap_err();
        assert!(error.to_string().contains(words), "{text}: {error}");
    }
}

#[test]
fn respond_is_a_plain_function() {
    let response = spsp::respond(&Request::get("/bob").body(()).unwrap(), issue);
    assert!(response.body().contains(&format!(r#""shared_secret":"{SECRET}""#)));
    assert_eq!(response.headers()["content-type"], "application/spsp4+json");
    assert_eq!(response.headers()["cache-control"], "no-cache, no-store");

    let with_nonce = |nonce| Request::get("/").header("Receipt-Nonce", nonce);
    for (request, status) in [
        (Request::options("/bob"), 204),
        (Request::post("/bob"), 405),
        (Request::get("/%ff"), 404),
        (Request::get("/a%0Ab"), 404),
        (Request::get(format!("/{}", "a".repeat(257))), 404),
        (with_nonce("AAAAAAAAAAAAAAAAAAAAAA=="), 400),
        (with_nonce("AAAA").header("Receipt-Secret", SECRET), 400),
    ] {
        let response = spsp::respond(&request.body(()).unwrap(), |_| panic!("nothing is issued"));
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["access-control-allow-origin"], "*");
    }
}
