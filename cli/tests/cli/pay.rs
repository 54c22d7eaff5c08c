//! `pay` and `quote` that succeed, and the terms that they keep.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{
    peer::Peer,
    process::{Net, Run, amount, assert_says, text, totals},
};

const TWO_ASSETS: &str = "--asset USD:6 --account bob=EUR:4@0.8 --max-packet 0.10USD";

#[test]
fn sender_connector_and_receiver_agree() {
    let mut net = Net::start("--asset USD:6 --rate 0.995 --max-packet 0.10USD");
    let bob = Peer::start(&net);
    let mut pay = net.command(&format!("pay {} --json", bob.destination()));
    let done = pay.args(["--send", "12.50 usd"]).run().last("done", 0);
    assert_eq!(totals(&done), [12_500_000, 12_437_500, 0]);
    assert_eq!((text(&done["asset"]), done["scale"].as_u64()), ("USD", Some(6)));
    assert!(done["ms"].is_u64());
    assert_eq!(bob.received(), 12_437_500);
    let books = net.process.stop();
    assert_eq!([amount(&books["sent"]), amount(&books["delivered"])], [12_500_000, 12_437_500]);
    assert_eq!(books["packets"], 125);
}

#[test]
fn a_delivery_is_read_in_the_receivers_asset_and_summed_up_in_plain_lines() {
    let net = Net::start(TWO_ASSETS);
    let bob = Peer::start(&net);
    let pay = |terms| net.command(&format!("pay {} {terms}", bob.destination())).run();
    let ended = pay("--deliver 2eur --price 0.8").exited(0);
    assert_says(
        &ended.stdout,
        &["sent       2.50 USD\n", "delivered  2.00 EUR\n", "0.8 EUR per USD"],
    );
    assert!(!ended.printed().contains(['\x1b', '\r']), "{ended:?}");
    assert_says(&pay("--deliver 2USD --price 0.8").exited(2).stderr, &["wrong", "EUR"]);
    assert_eq!(bob.received(), 20_000);
}

#[test]
fn no_probe_needs_a_floor_without_an_answer_and_probes_only_when_the_path_refuses() {
    let net = Net::start(TWO_ASSETS);
    let bob = Peer::start(&net);
    let pay =
        |terms| net.command(&format!("pay {} --json --no-probe {terms}", bob.destination())).run();
    assert_says(&pay("--send 1000 --price 0.8").exited(2).printed(), &["--min-rate"]);
    pay("--deliver 8 --any-rate").exited(2);
    let done = pay("--send 1000 --price 0.8 --receiver-asset EUR:4").last("done", 0);
    assert_eq!(totals(&done), [1000, 8, 0]);
    let done = pay("--send 1USD --min-rate 0.0079").last("done", 0);
    assert_eq!(totals(&done), [1_000_000, 8000, 0]);
    assert_eq!(totals(&pay("--send 1000 --min-rate 0.02").last("error", 1)), [0, 0, 0]);
    assert_eq!(bob.received(), 8008);
}

#[test]
fn another_asset_needs_a_floor_and_keeps_it() {
    let net = Net::start(TWO_ASSETS);
    let bob = Peer::start(&net);
    let pay =
        |terms| net.command(&format!("pay {} --json --send 1USD {terms}", bob.destination())).run();
    for (terms, cause) in [
        ("", "--any-rate"),
        ("--price 0.81", "0.8 EUR per USD is below the floor of 0.8019 EUR per USD"),
        ("--min-rate 0.0081", "below the floor"),
    ] {
        let ended = pay(terms);
        assert_eq!(totals(&ended.last("error", 1)), [0, 0, 0]);
        assert_says(&ended.stderr, &[cause]);
    }
    assert_eq!(bob.received(), 0);
    for terms in ["--price 0.81 --slippage 2%", "--min-rate 0.008", "--any-rate"] {
        assert_eq!(totals(&pay(terms).last("done", 0)), [1_000_000, 8000, 0], "{terms}");
    }
}

#[test]
fn a_receiver_with_another_asset_than_the_expected_one_gets_nothing() {
    let net = Net::start(TWO_ASSETS);
    let bob = Peer::start(&net);
    let run = |command: &str, asset| {
        let terms = format!("--any-rate --json --receiver-asset {asset}");
        net.command(&format!("{command} {} {terms}", bob.destination())).run()
    };
    for command in
        ["pay --send 1USD", "pay --send 1000 --no-probe", "pay --deliver 100", "quote --send 1USD"]
    {
        for asset in ["EUR:2", "GBP:4"] {
            assert_says(
                text(&run(command, asset).last("error", 1)["message"]),
                &["expected the asset"],
            );
        }
    }
    assert_eq!(bob.received(), 0);
    assert_eq!(totals(&run("pay --deliver 2EUR", "EUR:4").last("done", 0))[1], 20_000);
}

#[test]
fn a_quote_moves_no_money_and_needs_no_floor() {
    let net = Net::start(TWO_ASSETS);
    let bob = Peer::start(&net);
    let quote = |terms| net.command(&format!("quote {} {terms}", bob.destination())).run();
    let done = quote("--json --send 10USD --price 0.8").last("done", 0);
    assert_eq!([amount(&done["max_send"]), amount(&done["min_delivery"])], [10_000_000, 79_200]);
    assert_eq!((amount(&done["max_packet"]), text(&done["asset"])), (100_000, "EUR"));
    let ended = quote("--deliver 7.92EUR").exited(0);
    assert_says(&ended.printed(), &["at most 10.00 USD", "7.92 EUR", "`pay` needs --price"]);
    assert_eq!(bob.received(), 0);
}

#[test]
fn faults_that_can_be_retried_cost_nothing() {
    let mut net = Net::start("--max-packet 1000 --reject 10% --seed 3");
    let bob = Peer::start(&net);
    let ended = net.command(&format!("pay {} --json --send 30000", bob.destination())).run();
    assert_eq!(totals(&ended.last("done", 0)), [30_000, 30_000, 0]);
    assert_eq!((bob.received(), amount(&net.process.stop()["sent"])), (30_000, 30_000));
}

#[test]
fn a_payment_that_stalls_is_retryable_only_if_it_has_paid_nothing() {
    let net = Net::start("--max-packet 1000");
    for paid in [0, 1000] {
        let left = AtomicU64::new(paid);
        let bob = Peer::start_with(&net, |server| {
            server.should_fulfill(move |ticket| {
                let is_taken = left.swap(0, Relaxed) > 0;
                async move {
                    // A ticket that is dropped is rejected with a temporary code.
                    if is_taken {
                        ticket.accept().await.unwrap();
                    }
                }
            })
        });
        let pay = format!("pay {} --json --send 2000 --timeout 1.5", bob.destination());
        let ended = net.command(&pay).run();
        let error = ended.last("error", 1);
        assert_eq!((totals(&error), &error["retryable"]), ([paid, paid, 0], &(paid == 0).into()));
        for invitation in ["a retry could help", "try later"] {
            assert_eq!(ended.printed().contains(invitation), paid == 0, "{ended:?}");
        }
    }
}

#[test]
fn pasted_credentials_work_and_no_secret_is_logged() {
    let net = Net::start("");
    let bob = Peer::start(&net);
    let secret = bob.secret.replace('+', "-").replace('/', "_").replace('=', "");
    let ended = (net.command("pay -vvv --send 7").arg(format!(" {}\r\n", bob.address)))
        .env("ILP_STREAM_SECRET", format!("\u{feff}{secret}\r\n"))
        .envs([("ILP_STREAM_TOKEN", "hunter2"), ("ILP_STREAM_LISTEN", "")])
        .env("ILP_STREAM_LOG", "trace,tungstenite=trace,log=trace")
        .run()
        .exited(0);
    assert_eq!(bob.received(), 7);
    for hidden in ["hunter2", &hex::encode("hunter2"), "tungstenite", &secret, &bob.secret] {
        assert!(!ended.printed().contains(hidden), "{hidden} is in {ended:?}");
    }
}
