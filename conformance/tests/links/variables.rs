//! The variables that choose a link, which a program and the command line read alike.

use std::time::Duration;

use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::link::{LinkConfig, LinkErrorKind, LinkVariables};

use crate::{Rt, packets::*, raw::Tcp};

on_every_runtime!(pasted_values_are_read_and_several_tokens_take_a_line_each);

fn variables(flags: &[(&str, &str)]) -> LinkVariables {
    LinkVariables::from_flags(flags.iter().map(|&(flag, value)| (flag, value.into())))
}

async fn pasted_values_are_read_and_several_tokens_take_a_line_each(runtime: Rt) {
    let tokens = "\u{feff}hunter 1,2\r\n\n hunter3\n";
    let receiver = variables(&[("--link", " "), ("--listen", "0\n"), ("--incoming-token", tokens)]);
    assert!(!format!("{receiver:?} {:?}", receiver.link()).contains("hunter"));
    let receiver = receiver.link().unwrap().open(runtime.clone()).await.unwrap();
    let address = receiver.local_addr().unwrap();
    assert!(address.ip().is_loopback());
    for (login, token) in [(":hunter%201,2@", ""), (":wrong@", "hunter3\r\n")] {
        let url = format!("HTTP://{login}{address}/hunter4?hunter5");
        let sender = variables(&[("--link", &url), ("--token", token)]).link().unwrap();
        assert!(!format!("{sender:?}").contains("hunter"));
        assert_pays(&sender.open(runtime.clone()).await.unwrap(), &receiver, 1).await;
    }
    let answer = Tcp::connect(&runtime, address).await.post("", &prepare(1).to_bytes()).await;
    assert_eq!(answer.status(), 401);
}

/// These configurations are compared, and never opened.
#[test]
fn the_default_is_moneyd_and_cleartext_is_allowed_only_by_a_yes() {
    let moneyd = LinkConfig::new("btp+ws://localhost:7768").unwrap();
    let allowed = moneyd.clone().allow_cleartext();
    assert_ne!(format!("{moneyd:?}"), format!("{allowed:?}"));
    for (value, expected) in [("", &moneyd), ("0", &moneyd), ("False", &moneyd), ("1", &allowed)] {
        let link = variables(&[("--allow-cleartext", value)]).link().unwrap();
        assert_eq!(format!("{link:?}"), format!("{expected:?}"), "{value}");
    }
}

#[test]
fn a_time_is_in_seconds_unless_it_has_a_unit() {
    for text in ["90", "90.0", "90s", "1.5m", "1m 30s", "90000ms"] {
        let time = variables(&[("--keep-alive", text)]).keep_alive().unwrap();
        assert_eq!(time, Some(Duration::from_secs(90)), "{text}");
    }
}

#[test]
fn an_error_names_the_setting_and_not_its_value() {
    for (flag, value) in [
        ("--link", "ws://:hunter2@host"),
        ("--link", "btp+ws://:hunter2@"),
        ("--callback-url", "btp+ws://:hunter2@host"),
    ]
    .into_iter()
    .chain(
        "--link --listen --tls-ca --tls-key --tls-client-key --tls-client-ca --http-version \
         --keep-alive --allow-cleartext --address --asset"
            .split_whitespace()
            .map(|flag| (flag, "hunter2")),
    ) {
        let variables = variables(&[(flag, value)]);
        let error = variables.account().and(variables.link()).unwrap_err();
        assert_eq!(error.kind(), LinkErrorKind::InvalidConfig);
        assert!(
            error.to_string().contains(flag) && !format!("{error:?}").contains("hunter"),
            "{error}"
        );
    }
}
