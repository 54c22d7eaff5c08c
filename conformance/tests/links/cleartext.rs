//! Where a token may go without TLS. These run in the simulator, so nothing is dialled.

use ilp_stream_conformance::on_simulator;
use ilp_stream_tokio::{
    Link,
    link::{LinkConfig, LinkErrorKind},
};

use crate::{
    Rt,
    packets::*,
    pairs::{TOKEN, any_port},
    public_only::Recorder,
};

/// Opens a link whose host resolves to `addresses`, and sends on it. Nobody answers, so this gives
/// the failure, and the addresses that were tried.
async fn attempt(
    runtime: &Rt,
    config: LinkConfig,
    addresses: [&'static str; 2],
) -> (LinkErrorKind, String) {
    let recorder = Recorder::new(runtime, &addresses);
    let kind = match config.open(recorder.clone()).await {
        Ok(link) => {
            let (fate, kind) = fate(&link.send(prepare(1)).await.unwrap_err());
            assert_ne!(fate, Fate::Lost);
            kind
        }
        Err(error) => error.kind(),
    };
    let asked = recorder.asked();
    let dialled: Vec<_> = asked.iter().filter_map(|call| call.strip_prefix("connect ")).collect();
    (kind, dialled.join(" "))
}

fn link(url: &str) -> LinkConfig {
    LinkConfig::new(url).unwrap()
}

fn with_tokens(host: &str) -> [LinkConfig; 4] {
    let (btp, http) = (link(&format!("btp+ws://{host}")), link(&format!("http://{host}")));
    // A random BTP token opens an account as any other does.
    [btp.clone().token(TOKEN), btp, http.clone().token(TOKEN), http.jwt_secret("s".repeat(32))]
}

#[test]
fn no_token_goes_in_clear_to_a_public_address_unless_that_is_allowed() {
    const OUTSIDE: &str = "11.0.0.2 2001:200::1 ::ffff:11.0.0.2 2002:b00:2:: 192.88.99.2";
    on_simulator(async |runtime| {
        for host in ["peer.example", "peer", "localhost", "11.0.0.2"] {
            for config in with_tokens(host) {
                let refused = attempt(&runtime, config.clone(), [OUTSIDE; 2]).await;
                assert_eq!(refused, (LinkErrorKind::AddressNotAllowed, String::new()));
                let allowed = attempt(&runtime, config.allow_cleartext(), [OUTSIDE; 2]).await;
                assert_eq!(allowed, (LinkErrorKind::Unreachable, host.into()));
            }
        }
    });
}

#[test]
fn only_the_private_addresses_of_a_name_are_dialled() {
    const INSIDE: &str = "127.0.0.1 ::1 10.0.0.9 172.16.0.1 192.168.0.1 100.64.0.1 fd00::1";
    on_simulator(async |runtime| {
        let mixed = &*format!("11.0.0.2 {INSIDE}").leak();
        for config in with_tokens("peer.example") {
            let outcome = attempt(&runtime, config, [mixed; 2]).await;
            assert_eq!(outcome, (LinkErrorKind::Unreachable, INSIDE.into()));
        }
    });
}

#[test]
fn a_name_that_turns_public_after_the_link_was_opened_is_refused() {
    on_simulator(async |runtime| {
        let config = link("http://peer.example").token(TOKEN);
        let outcome = attempt(&runtime, config, ["10.0.0.9", "11.0.0.2"]).await;
        assert_eq!(outcome, (LinkErrorKind::AddressNotAllowed, String::new()));
    });
}

#[test]
fn a_callback_url_is_judged_before_any_money_is_taken() {
    on_simulator(async |runtime| {
        let config = LinkConfig::receive_only(any_port()).token(TOKEN);
        let config = config.callback_url("http://11.0.0.2").unwrap();
        let error = config.clone().open(runtime.clone()).await.unwrap_err();
        assert!(error.to_string().contains("allow_cleartext"), "{error}");
        config.allow_cleartext().open(runtime).await.unwrap();
    });
}

#[test]
fn tls_and_links_with_no_token_go_anywhere() {
    on_simulator(async |runtime| {
        for url in ["https://:t@peer.example", "btp+wss://:t@peer.example", "http://peer.example"] {
            let outcome = attempt(&runtime, link(url), ["11.0.0.2"; 2]).await;
            assert_eq!(outcome, (LinkErrorKind::Unreachable, "peer.example".into()));
        }
    });
}
