//! Each way of failing has its own message, fields and exit code.

use std::net::Ipv4Addr;

use ilp_stream_tokio::{
    link::{BtpListener, BtpListenerConfig},
    runtime,
};

use crate::{
    peer::{Peer, block_on},
    process::{Net, Run, assert_says, ilp_stream, text, totals},
};

const SECRET: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

fn pay_nobody() -> String {
    format!("pay test.net.nobody --secret {SECRET} --send 100 --json")
}

#[test]
fn an_unreachable_link() {
    // Bound but not listening, so the port stays ours and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let ended = ilp_stream(&format!("{} --link btp+ws://:hunter2@{address}", pay_nobody())).run();
    let error = ended.last("error", 1);
    assert_eq!((totals(&error), error["retryable"].as_bool()), ([0, 0, 0], Some(true)));
    assert_says(&ended.stderr, &[&format!("cannot reach {address}"), "a retry could help"]);
    assert!(!ended.printed().contains("hunter2"));
}

#[test]
fn a_wrong_token() {
    let config = BtpListenerConfig::new((Ipv4Addr::LOCALHOST, 0).into()).token("right");
    let listener = block_on(async { BtpListener::bind(runtime(), config).await.unwrap() });
    let link = format!("--link btp+ws://{} --token -hunter2", listener.local_addr());
    let ended = ilp_stream(&format!("{} {link}", pay_nobody())).run();
    assert_eq!(ended.last("error", 1)["retryable"], false);
    assert_says(&ended.stderr, &["refused the token", "check --token"]);
    assert!(!ended.printed().contains("hunter2"));
}

#[test]
fn a_wrong_secret() {
    let net = Net::start("");
    let bob = Peer::start(&net);
    let ended =
        net.command(&format!("pay {} --secret {SECRET} --send 100 --json", bob.address)).run();
    let error = ended.last("error", 1);
    assert_eq!((text(&error["code"]), error["retryable"].as_bool()), ("F06", Some(false)));
    assert!(bob.address.starts_with(text(&error["triggered_by"])), "{error}");
    assert_says(&ended.stderr, &["shared secret", "check --secret", "a retry will not help"]);
}

#[test]
fn a_final_reject() {
    let ended = Net::start("").command(&pay_nobody()).run();
    let error = ended.last("error", 1);
    assert_eq!([text(&error["code"]), text(&error["triggered_by"])], ["F02", "test.net"]);
    assert_eq!((totals(&error), error["retryable"].as_bool()), ([0, 0, 0], Some(false)));
    assert_says(&ended.stderr, &["F02 (Unreachable) from test.net", "a retry will not help"]);
    assert_says(&ended.stderr, &["this run sent no money"]);
}

#[test]
fn temporary_rejects_until_the_timeout() {
    let ended = Net::start("--reject 1").command(&format!("{} --timeout 1", pay_nobody())).run();
    let error = ended.last("error", 1);
    assert_eq!((text(&error["code"]), error["retryable"].as_bool()), ("T00", Some(true)));
    assert_says(&ended.stderr, &["lack of progress", "--timeout"]);
}

#[test]
fn a_lost_fulfill_leaves_money_in_doubt() {
    let net = Net::start("--lose 1");
    let bob = Peer::start(&net);
    let ended =
        net.command(&format!("pay {} --send 100 --expiry 3 --json", bob.destination())).run();
    let error = ended.last("error", 3);
    assert_eq!((totals(&error), bob.received()), ([0, 0, 100], 100));
    assert_eq!(error["retryable"], false);
    assert_says(&ended.stderr, &["ask the receiver"]);
}

#[test]
fn a_refusal_cannot_control_the_terminal() {
    let net = Net::start("");
    let bob = Peer::start_with(&net, |server| {
        server.should_fulfill(async |ticket| ticket.refuse("sold\x1b[2J\u{9b}\r\u{202e}out"))
    });
    for form in ["", "--json"] {
        let ended = net.command(&format!("pay {} --send 100 {form}", bob.destination())).run();
        let printed = ended.exited(1).printed();
        assert_says(&printed, &["sold", "out"]);
        assert!(!printed.contains(['\x1b', '\u{9b}', '\r', '\u{202e}']), "{printed:?}");
    }
}

#[test]
fn a_bad_amount_is_refused_before_any_money_moves() {
    let net = Net::start("--asset USD:2");
    let bob = Peer::start(&net);
    for (amount, cause) in [
        ("12.50", "asset code"),
        ("1,250", "thousands separator"),
        ("12,50USD", "decimal comma"),
        ("12.50EUR", "code is wrong"),
        ("12.505USD", "too many decimals"),
        ("18446744073709551616", "too large"),
        ("-5", "negative"),
        ("-5USD", "negative"),
        ("0.00USD", "more than zero"),
    ] {
        let ended = net.command(&format!("pay {} --json --send {amount}", bob.destination())).run();
        let error = ended.last("error", 2);
        assert_says(text(&error["message"]), &[cause]);
    }
    assert_eq!(bob.received(), 0);
}

#[test]
fn wrong_usage_names_the_cause_and_repeats_no_secret() {
    for (arguments, cause) in [
        ("pay test.a --send 1", "needs its shared secret"),
        ("pay test.a --send 1 --secret hunter2!", "not base64"),
        ("pay .example/bob --send 1", "single quotes"),
        ("pay $wallet.example:80/bob --send 1", "malformed payment pointer"),
        ("pay test.a --send 1 --deliver 1", "cannot be used with"),
        ("pay test.a --send 1 --price 1 --any-rate", "cannot be used with"),
        ("pay test.a --send 1 --slippage 5", "from 0 to 1"),
        ("pay test.a --send 1 --timeout 0", "at least"),
        ("pay test.a --send 1 --expiry inf", "expected seconds"),
        ("pay test.a --send 1 --asset USD:2", "--address"),
        (&format!("{} --receipts", pay_nobody()), "needs a payment pointer"),
        (&format!("{} --link ws://:hunter2@localhost", pay_nobody()), "btp+ws"),
        ("pay test.a --send \x1b[2J", "expected base units"),
        ("net --listen 0 --account bob=EUR:2@0", "more than zero"),
        ("sim", "--seed"),
    ] {
        let printed = ilp_stream(arguments).run().exited(2).printed();
        assert_says(&printed, &[cause]);
        assert!(!printed.contains("hunter2") && !printed.contains('\x1b'), "{printed:?}");
    }
}
