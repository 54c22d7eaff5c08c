//! The flags of an HTTP link: versions, tokens, JWTs, client certificates and keep-alive.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    process::Command,
};

use serde_json::Value;

use crate::{
    process::{Process, Run, amount, assert_says, ilp_stream, text, totals},
    receive::destination,
};

/// `receive` on a link that only listens.
fn receiver(flags: &str) -> Command {
    let link = "--listen 127.0.0.1:0 --address test.bob --asset USD:2";
    let mut command = ilp_stream(&format!("receive --json {link} {flags}"));
    command.env_remove("ILP_STREAM_LINK");
    command
}

fn start(command: &mut Command) -> (Process, Value) {
    let mut process = command.start();
    let ready = process.ready();
    (process, ready)
}

fn pay(ready: &Value, scheme: &str, to: &str, flags: &str) -> Command {
    let link = format!("--link {scheme}://{} --address test.alice", text(&ready["listen"]));
    ilp_stream(&format!("pay {to} --json --send 5 {link} --asset USD:2 {flags}"))
}

#[test]
fn several_tokens_and_jwt_secrets_get_in_with_either_version() {
    let mut command = receiver("--incoming-token old --incoming-token new,er");
    let [one, two, other] = ["1", "2", "3"].map(|digit| digit.repeat(32));
    command.env("ILP_STREAM_INCOMING_JWT_SECRET", format!("{one}\n{two}\n"));
    let (mut receiver, ready) = start(&mut command);
    let pay = |flags: &str| pay(&ready, "http", &destination(&ready), flags).run();
    for flags in [
        "--token old",
        "--token new,er --http-version 2",
        &format!("--jwt-secret {one} --http-version 1.1 --jwt-subject alice"),
        &format!("--jwt-secret {two} --http-version 2 --allow-cleartext"),
    ] {
        assert_eq!(totals(&pay(flags).last("done", 0)), [5, 5, 0]);
    }
    for flags in [
        "--token new",
        &format!("--token {one}"),
        &format!("--jwt-secret {other} --http-version 2"),
    ] {
        assert_says(&pay(flags).exited(1).stderr, &["401", "--jwt-secret"]);
    }
    assert_says(&pay("--jwt-secret x").exited(2).stderr, &["32 bytes", "openssl rand"]);
    assert_says(&pay("--http-version 3").exited(2).stderr, &["auto, 1.1 or 2"]);
    assert_eq!(amount(&receiver.stop()["received"]), 20);
}

#[test]
fn a_listener_can_be_kept_to_http1() {
    let (_receiver, ready) = start(&mut receiver("--token right --http-version 1.1"));
    let ended =
        pay(&ready, "http", &destination(&ready), "--token right --http-version 2 --timeout 2")
            .run();
    assert_eq!(totals(&ended.last("error", 1)), [0, 0, 0]);
}

#[test]
fn the_link_asks_for_a_client_certificate_and_spsp_does_not() {
    let folder = tempfile::tempdir().unwrap();
    for (name, host) in [("server", "127.0.0.1"), ("client", "alice"), ("other", "mallory")] {
        let made = rcgen::generate_simple_self_signed([host.into()]).unwrap();
        let path = folder.path().join(name);
        std::fs::write(path.with_extension("pem"), made.cert.pem()).unwrap();
        std::fs::write(path.with_extension("key"), made.signing_key.serialize_pem()).unwrap();
    }
    let tls = "--tls-cert server.pem --tls-key server.key --tls-client-ca client.pem";
    let (mut receiver, ready) =
        start(receiver(&format!("--token right --spsp 0 {tls}")).current_dir(&folder));
    let pay = |flags: &str| {
        let flags = format!("--token right --tls-ca server.pem {flags}");
        pay(&ready, "https", text(&ready["spsp"]), &flags).current_dir(&folder).run()
    };
    let done = pay("--tls-client-cert client.pem --tls-client-key client.key").last("done", 0);
    assert_eq!(totals(&done), [5, 5, 0]);
    let refusal = format!("the TLS handshake with {} failed", text(&ready["listen"]));
    for flags in ["", "--tls-client-cert other.pem --tls-client-key other.key"] {
        assert_says(&pay(flags).exited(1).stderr, &[&refusal, "--tls-client-cert"]);
    }
    assert_eq!(amount(&receiver.stop()["received"]), 5);
}

#[test]
fn keep_alive_is_announced_by_both_listeners() {
    let (_receiver, ready) = start(&mut receiver("--token right --spsp 0 --keep-alive 620"));
    for host in [&ready["listen"], &ready["spsp"]] {
        let mut socket = TcpStream::connect(text(host).trim_start_matches("http://")).unwrap();
        socket.write_all(b"POST / HTTP/1.1\r\nAuthorization: right\r\n\r\n").unwrap();
        let lines = BufReader::new(socket).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        assert!(head.contains(&"keep-alive: timeout=620".into()), "{head:?}");
    }
}
