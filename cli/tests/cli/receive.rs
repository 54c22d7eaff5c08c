//! `pay`, `quote` and `pipe` against `receive`.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::process::{Net, Process, Run, amount, assert_says, ilp_stream, text, totals};

pub(crate) fn receive(net: &Net, flags: &str) -> (Process, Value) {
    let mut process = net.command(&format!("receive --json {flags}")).start();
    let ready = process.ready();
    (process, ready)
}

pub(crate) fn destination(ready: &Value) -> String {
    format!("{} --secret {}", text(&ready["address"]), text(&ready["secret"]))
}

#[test]
fn both_kinds_of_receiver_are_quoted_and_paid_over_spsp_with_receipts() {
    let net = Net::start("--asset USD:4 --max-packet 0.10USD");
    for kind in ["", "--stateless"] {
        let (mut receiver, ready) = receive(&net, &format!("--spsp 127.0.0.1:0 {kind}"));
        let terms = format!("{}/bob --json --deliver 1.25USD --receipts", text(&ready["spsp"]));
        let quote = net.command(&format!("quote {terms}")).run().last("done", 0);
        assert_eq!(amount(&quote["min_delivery"]), 12_500);
        let done = net.command(&format!("pay {terms}")).run().last("done", 0);
        assert_eq!((totals(&done), amount(&done["receipt_total"])), ([12_500, 12_500, 0], 12_500));
        assert_eq!(STANDARD.decode(text(&done["receipt"])).unwrap().len(), 58);
        let stopped = receiver.stop();
        assert_eq!((amount(&stopped["received"]), stopped["packets"].as_u64()), (12_500, Some(13)));
    }
}

#[test]
fn one_address_is_paid_again_and_again_with_one_token_for_both_ends() {
    let net = Net::start("");
    let (mut receiver, ready) = receive(&net, "--token shared");
    for _ in 0..3 {
        let pay = format!("pay {} --token shared --send 1000 --json", destination(&ready));
        assert_eq!(totals(&net.command(&pay).run().last("done", 0)), [1000, 1000, 0]);
    }
    assert_eq!(amount(&receiver.stop()["received"]), 3000);
}

#[test]
fn a_receive_limit_is_named_and_kept() {
    let net = Net::start("");
    let (mut receiver, ready) = receive(&net, "--receive-max 700");
    let ended = net.command(&format!("pay {} --send 1000 --json", destination(&ready))).run();
    let [_, delivered, in_doubt] = totals(&ended.last("error", 1));
    assert_says(&ended.stderr, &["receiver's limit", " USD more"]);
    assert!(delivered <= 700 && in_doubt == 0, "{ended:?}");
    assert_eq!(amount(&receiver.stop()["received"]), delivered);
}

#[test]
fn an_echo_returns_every_byte_through_a_small_window() {
    let net = Net::start("");
    let (mut receiver, ready) = receive(&net, "--echo --window 16384");
    let data: Vec<u8> = (0..400_000_u32).flat_map(u32::to_le_bytes).collect();
    let pipe = |flags| net.command(&format!("pipe {} --linger 2 {flags}", destination(&ready)));
    assert!(pipe("").run_with(&data).exited(0).bytes == data);
    let ended = pipe("--json").run_with(b"hello");
    assert_eq!(ended.last("done", 0)["bytes_received"], 5);
    assert_eq!(ended.events()[0]["base64"], STANDARD.encode("hello"));
    assert_eq!(receiver.stop()["bytes"], data.len() + 5);
}

#[test]
fn an_http_link_carries_money_and_data_and_checks_the_token() {
    let flags = "--listen 127.0.0.1:0 --incoming-token right --address test.bob --asset USD:2";
    // With --listen and no link, the link only receives.
    let mut receiver =
        ilp_stream(&format!("receive --json {flags}")).env_remove("ILP_STREAM_LINK").start();
    let ready = receiver.ready();
    let link =
        format!("--link http://{}/ilp --address test.alice --asset USD:2", text(&ready["listen"]));
    let command = |command| ilp_stream(&format!("{command} {} {link} --json", destination(&ready)));

    let done = command("pay --send 12.50USD --token right").run().last("done", 0);
    assert_eq!(totals(&done), [1250, 1250, 0]);
    command("pipe --linger 0 --token right").run_with(&[7; 100_000]).last("done", 0);
    let refused = command("pay --send 1 --token wrong").run();
    assert_eq!(totals(&refused.last("error", 1)), [0, 0, 0]);
    assert_says(&refused.stderr, &["401", "--token"]);

    let stopped = receiver.stop();
    assert_eq!((amount(&stopped["received"]), stopped["bytes"].as_u64()), (1250, Some(100_000)));
}

#[test]
fn a_pasted_pointer_is_queried_over_tls_that_is_verified() {
    let folder = tempfile::tempdir().unwrap();
    let issued = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    std::fs::write(folder.path().join("cert.pem"), issued.cert.pem()).unwrap();
    std::fs::write(folder.path().join("key.pem"), issued.signing_key.serialize_pem()).unwrap();
    let other = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    std::fs::write(folder.path().join("other.pem"), other.cert.pem()).unwrap();

    let net = Net::start("");
    let mut receive = net.command("receive --json --spsp 0 --tls-cert cert.pem --tls-key key.pem");
    let mut receiver = receive.current_dir(&folder).start();
    let url = text(&receiver.ready()["spsp"]).replace("127.0.0.1", "LocalHost");
    let pay = |authority| {
        let mut pay = net.command(&format!("pay --json --send 5 --tls-ca {authority}"));
        pay.arg(format!("\u{feff} {url}/bob/\r\n")).current_dir(&folder).run()
    };
    assert_says(&pay("other.pem").exited(1).stderr, &["not trusted", "--tls-ca"]);
    assert_eq!(totals(&pay("cert.pem").last("done", 0)), [5, 5, 0]);
    assert_eq!(amount(&receiver.stop()["received"]), 5);
}
