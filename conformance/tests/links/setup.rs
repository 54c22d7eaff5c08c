//! Each way in which a link fails to open has its own message.

use std::time::Duration;

use futures_util::future::join;
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Link,
    link::{
        BtpListener, BtpListenerConfig, HttpConfig, HttpLink, HttpVersion, LinkConfig, LinkError,
        LinkErrorKind,
    },
    packet::{
        ErrorCode,
        btp::{Error, Kind, Packet},
    },
    tls::{TlsClientConfig, TlsServerConfig},
};

use crate::{
    Rt,
    clock::Clock,
    packets::*,
    pairs::{TOKEN, any_port, certificates},
    raw::Port,
};

on_every_runtime!(
    wrong_tokens_certificates_and_hosts_are_told_apart,
    a_token_that_the_peer_repeats_stays_out_of_the_error,
    a_silent_server_times_out,
    settings_that_cannot_work_are_refused,
);

/// Why the first Prepare fails. BTP finds out on opening, and HTTP on sending.
async fn failure(runtime: &Rt, config: LinkConfig) -> LinkError {
    match config.open(runtime.clone()).await {
        Err(error) => error,
        Ok(link) => {
            let error = link.send(prepare(1)).await.unwrap_err();
            assert!(!error.is_in_doubt());
            error.get_ref().downcast_ref::<LinkError>().unwrap().clone()
        }
    }
}

#[track_caller]
fn assert_error(error: &LinkError, kind: LinkErrorKind, retryable: bool, words: &str) {
    assert_eq!((error.kind(), error.is_retryable()), (kind, retryable), "{error}");
    assert!(error.to_string().contains(words), "{error}");
    assert!(!format!("{error:?}").contains("hunter2"), "{error}");
}

async fn wrong_tokens_certificates_and_hosts_are_told_apart(runtime: Rt) {
    use LinkErrorKind::*;
    for host in ["127.0.0.1", "other.example"] {
        let (trust, certificate) = certificates(host);
        let btp = BtpListenerConfig::new(any_port()).token(TOKEN).tls(certificate.clone());
        let btp = BtpListener::bind(runtime.clone(), btp).await.unwrap();
        let http = HttpConfig::receive_only(any_port()).token(TOKEN).server_tls(certificate);
        let http = HttpLink::open(runtime.clone(), http).await.unwrap();
        for (scheme, address) in
            [("btp+wss", btp.local_addr()), ("https", http.local_addr().unwrap())]
        {
            let config = LinkConfig::new(&format!("{scheme}://:hunter2@{address}")).unwrap();
            let error = failure(&runtime, config.clone().tls(trust.clone())).await;
            match host {
                "127.0.0.1" => assert_error(&error, TokenRefused, false, "refused the token"),
                _ => assert_error(&error, UntrustedCertificate, false, "not valid for name"),
            }
            let error = failure(&runtime, config.tls(certificates("stranger.example").0)).await;
            assert_error(&error, UntrustedCertificate, false, "is not trusted: UnknownIssuer");
        }
    }

    // Bound, so that nobody else has the port, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(any_port()).unwrap();
    let address = closed.local_addr().unwrap();
    for scheme in ["btp+ws", "http"] {
        let config = LinkConfig::new(&format!("{scheme}://:hunter2@{address}")).unwrap();
        let error = failure(&runtime, config).await;
        assert_error(&error, Unreachable, true, &format!("cannot reach {address}"));
    }
}

async fn a_token_that_the_peer_repeats_stays_out_of_the_error(runtime: Rt) {
    let port = Port::bind(&runtime).await;
    let config = LinkConfig::new(&format!("btp+ws://{}", port.address())).unwrap();
    for (token, said, shown) in [
        ("hunter2", "incorrect token=hunter2\n", r"incorrect token=<token>\n"),
        ("hunter2", "no_accounthunter2s", "no_account<token>s"),
        (
            "t",
            "this account isn't for token 't', t.",
            "this account isn't for token '<token>', <token>.",
        ),
        ("", "no token", "no token"),
    ] {
        let refuse = async {
            let (mut peer, login) = port.accept_btp().await;
            let kind = Kind::Error(Error {
                code: ErrorCode::F00_BAD_REQUEST,
                name: "NotAcceptedError".into(),
                triggered_at: runtime.timestamp(),
                data: said.into(),
            });
            peer.write(Packet { kind, entries: Vec::new(), ..login }).await;
        };
        let (error, ()) = join(failure(&runtime, config.clone().token(token)), refuse).await;
        assert_error(&error, LinkErrorKind::TokenRefused, false, shown);
    }
}

async fn a_silent_server_times_out(runtime: Rt) {
    let (clock, port) = (Clock::stopped(&runtime), Port::bind(&runtime).await);
    for scheme in ["btp+ws", "https"] {
        let config = LinkConfig::new(&format!("{scheme}://{}", port.address())).unwrap();
        let config = config.tls(certificates("127.0.0.1").0);
        let error = clock.run(Duration::from_secs(5), failure(&clock.runtime(), config)).await;
        assert_error(&error, LinkErrorKind::TimedOut, true, "did not answer within 10s");
    }
}

async fn settings_that_cannot_work_are_refused(runtime: Rt) {
    let port = Port::bind(&runtime).await;
    let url = |scheme| format!("{scheme}://{}", port.address());
    let link = |scheme| LinkConfig::new(&url(scheme)).unwrap();
    for (config, words) in [
        (link("btp+ws").listen(any_port()), "takes no listen address"),
        (link("http").listen(any_port()), "needs a token"),
        (link("http").listen(any_port()).token(""), "needs a token"),
        (link("http").listen(any_port()).incoming_tokens(["a", ""]), "needs a token"),
        (link("http").listen(any_port()).token("a").incoming_tokens([""; 0]), "needs a token"),
        (link("http").listen(any_port()).incoming_jwt_secrets([""]), "needs a token"),
        (
            link("http").listen(any_port()).token("a").keep_alive(Duration::ZERO),
            "at least 1 second",
        ),
        (link("http").incoming_jwt_secrets(["hunter2"]), "needs a listen address"),
        (link("http").jwt_secret(""), "at least 32 bytes"),
        (link("http").jwt_secret("s".repeat(31)), "at least 32 bytes"),
        (link("http").listen(any_port()).incoming_jwt_secrets(["hunter2"]), "at least 32 bytes"),
        (link("http").token("a").jwt_subject("alice"), "needs a JWT secret"),
        (link("http").jwt_secret("hunter2").token("hunter2"), "only one"),
        (link("btp+ws").jwt_secret("hunter2"), "not BTP"),
        (link("btp+ws").http_version(HttpVersion::Http2), "not BTP"),
        (link("http").callback_url(&url("http")).unwrap(), "needs a listen address"),
        (link("http").token("hunter2\r\nX: y"), "line break"),
    ] {
        let error = config.open(runtime.clone()).await.unwrap_err();
        assert_error(&error, LinkErrorKind::InvalidConfig, false, words);
    }
    let taken = LinkConfig::receive_only(port.address()).token(TOKEN).open(runtime.clone()).await;
    assert_error(&taken.unwrap_err(), LinkErrorKind::Listen, false, "cannot listen on");
}

#[test]
fn bad_pem_is_refused() {
    let made = rcgen::generate_simple_self_signed(["a.example".to_owned()]).unwrap();
    let other_key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    for (error, words) in [
        (TlsClientConfig::from_ca_pem("hunter2").unwrap_err(), "not in PEM form"),
        (TlsServerConfig::from_pem(made.cert.pem(), "hunter2").unwrap_err(), "not a private key"),
        (TlsServerConfig::from_pem(made.cert.pem(), other_key).unwrap_err(), "cannot be used"),
    ] {
        assert_error(&error, LinkErrorKind::InvalidConfig, false, words);
    }
}

#[test]
fn a_tokio_runtime_serves_threads_that_are_not_its_own() {
    let tokio = tokio::runtime::Runtime::new().unwrap();
    let runtime = ilp_stream_tokio::runtime_on(tokio.handle().clone());
    let (left, right) = smol::block_on(crate::pairs::Form::Btp { tls: false }.pair(&runtime));
    smol::block_on(assert_pays(&left, &right, 1));

    // Its shutdown ends the links, and leaves nobody waiting.
    drop(tokio);
    assert!(smol::block_on(left.receive()).is_none());
    let error = smol::block_on(left.send(prepare(1))).unwrap_err();
    assert_eq!(fate(&error), (Fate::Refused, LinkErrorKind::Closed));
}
