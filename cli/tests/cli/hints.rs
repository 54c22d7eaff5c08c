//! A hint is given only where following it can work.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use ilp_stream_tokio::{
    ErrorCode, Fulfill, Fulfillment, Link, Prepare, Reject, Reply, SharedSecret, condition_of,
    link::{BtpListener, BtpListenerConfig},
    packet::{AmountTooLarge, PacketType},
    rng, runtime,
    sans_io::wire::{Keys, StreamPacket},
    spsp::{Refusal, SpspListener, SpspListenerConfig},
    tls::TlsServerConfig,
};
use rcgen::{CertificateParams, KeyPair, date_time_ymd};

use crate::{
    peer::{Peer, block_on},
    process::{Net, Run, assert_says, ilp_stream, text, totals},
};

#[test]
fn a_path_that_delivers_nothing_is_not_blamed_on_the_floor() {
    for flags in ["--rate 0", "--rate 0 --max-packet 500", "--max-packet 0"] {
        let net = Net::start(flags);
        let bob = Peer::start(&net);
        for command in ["pay", "quote"] {
            let ended =
                net.command(&format!("{command} {} --send 1000 --json", bob.destination())).run();
            assert_says(text(&ended.last("error", 1)["hint"]), &["your connector"]);
            assert!(!ended.printed().contains(&u64::MAX.to_string()), "{ended:?}");
        }
    }
}

#[test]
fn a_receiver_that_never_answers_is_the_first_suspect() {
    let net = Net::start("--drop 1");
    let bob = Peer::start(&net);
    let ended = net.command(&format!("pay {} --send 9 --expiry 1 --json", bob.destination())).run();
    let error = ended.last("error", 1);
    assert_says(text(&error["hint"]), &["check that the receiver is running"]);
    assert!(!text(&error["message"]).contains("clock") && error["retryable"] == true, "{error}");
}

#[test]
fn an_authority_is_not_suggested_for_a_certificate_that_none_could_save() {
    let folder = tempfile::tempdir().unwrap();
    for (name, years, hint) in [
        ("127.0.0.1", [2001, 2002], "renew"),
        ("127.0.0.1", [3001, 3002], "date"),
        ("wallet.example", [2001, 3002], "host name"),
    ] {
        let (mut params, key) =
            (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
        [params.not_before, params.not_after] = years.map(|year| date_time_ymd(year, 1, 1));
        let pem = params.self_signed(&key).unwrap().pem();
        std::fs::write(folder.path().join("ca.pem"), &pem).unwrap();
        let config = SpspListenerConfig::new(([127, 0, 0, 1], 0).into())
            .tls(TlsServerConfig::from_pem(pem, key.serialize_pem()).unwrap());
        let refuse = |_: &_| Err(Refusal::UnknownReceiver);
        let listener =
            block_on(async { SpspListener::bind(runtime(), config, refuse).await.unwrap() });
        let mut pay =
            ilp_stream(&format!("pay {} --send 1 --json --tls-ca ca.pem", listener.url()));
        let ended = pay.current_dir(&folder).run();
        assert_says(text(&ended.last("error", 1)["hint"]), &[hint]);
        assert!(!ended.stderr.contains("--tls-ca"), "{ended:?}");
    }
}

#[test]
fn a_wallet_address_without_spsp_names_open_payments() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/bob", listener.local_addr().unwrap());
    let body = serde_json::json!({
        "id": url, "assetCode": "EUR", "assetScale": 2,
        "authServer": "https://auth.example", "resourceServer": "https://wallet.example",
    });
    thread::spawn(move || {
        let (mut socket, body) = (listener.accept().unwrap().0, body.to_string());
        BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(socket, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    });
    let error = ilp_stream(&format!("pay {url} --send 1 --json")).run().last("error", 1);
    assert_says(text(&error["message"]), &["Open Payments wallet address"]);
    assert_says(text(&error["hint"]), &["incoming payment", "--secret"]);
}

#[test]
fn public_only_leaves_a_loopback_server_unasked() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for command in ["pay --send 1", "quote --send 1", "pipe"] {
        for host in ["127.0.0.1", "localhost"] {
            let ended = ilp_stream(&format!("{command} http://{host}:{port} --public-only")).run();
            assert_says(&ended.exited(1).stderr, &["no public address", "leave out --public-only"]);
        }
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn a_redirect_to_another_private_server_needs_allow_private() {
    let net = Net::start("");
    let config = SpspListenerConfig::new(([127, 0, 0, 1], 0).into());
    let refuse = |_: &_| Err(Refusal::Declined(ilp_stream_tokio::Decline::Paid));
    let inside = block_on(async { SpspListener::bind(runtime(), config, refuse).await }).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, location) =
        (format!("http://{}", listener.local_addr().unwrap()), inside.url().to_owned());
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(socket, "HTTP/1.1 302 X\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n")
                .unwrap();
        }
    });
    for command in ["pay --send 1", "quote --send 1", "pipe"] {
        for (flag, words) in [("", "give --allow-private"), ("--allow-private", "is paid")] {
            let ended = net.command(&format!("{command} {url} {flag}")).run();
            assert_says(&ended.exited(1).stderr, &[words]);
        }
    }
}

/// A connector and a receiver in one, which names no asset and takes 100 a packet. `on_money` gets
/// the Fulfill that is due, and gives the reply. This gives the arguments that reach it.
fn bare_receiver(mut on_money: impl FnMut(Fulfill) -> Reply + Send + 'static) -> String {
    let secret = SharedSecret::new([7; 32]);
    let keys = Keys::derive(&secret);
    let mut answer = move |prepare: Prepare| {
        let sequence = StreamPacket::decode(&keys.open(&prepare.data).unwrap()).unwrap().sequence();
        let data = |kind| {
            keys.seal(&StreamPacket::new(kind, sequence, prepare.amount, &[]).to_vec(), &mut rng())
        };
        let fulfillment = keys.fulfillment(&prepare.data);
        if prepare.amount > 100 {
            Reject::from(AmountTooLarge { received: prepare.amount, maximum: 100 }).into()
        } else if prepare.amount > 0 && condition_of(&fulfillment) == prepare.condition {
            on_money(Fulfill { fulfillment, data: data(PacketType::Fulfill) })
        } else {
            Reject::new(ErrorCode::F99_APPLICATION_ERROR, "")
                .with_data(data(PacketType::Reject))
                .into()
        }
    };
    let config = BtpListenerConfig::new(([127, 0, 0, 1], 0).into()).any_token();
    let address = block_on(async {
        let listener = BtpListener::bind(runtime(), config).await.unwrap();
        let address = listener.local_addr();
        tokio::spawn(async move {
            while let Ok((payer, _)) = listener.accept().await {
                while let Some(incoming) = payer.receive().await {
                    let (prepare, responder) = incoming.into_parts();
                    responder.respond(answer(prepare));
                }
            }
        });
        address
    });
    let secret = secret.to_base64();
    format!("test.bob --secret {secret} --link btp+ws://{address} --address test.al --asset USD:2")
}

#[test]
fn a_price_needs_the_receivers_asset_which_a_flag_can_give() {
    let bob = bare_receiver(Reply::from);
    let run = |command| ilp_stream(&format!("{command} {bob} --price 1 --json")).run();
    let error = run("pay --send 100").last("error", 1);
    assert!(!text(&error["hint"]).contains("--price"), "{error}");
    for ended in [run("pay --send 100"), run("pay --deliver 1EUR"), run("quote --send 100")] {
        assert_says(&ended.stderr, &["--receiver-asset"]);
    }
    let done = run("pay --deliver 1EUR --receiver-asset EUR:2").last("done", 0);
    assert_eq!((totals(&done), text(&done["asset"])), ([100, 100, 0], "EUR"));
}

#[test]
fn nobody_is_told_to_try_later_while_money_is_in_doubt() {
    let mut is_first = true;
    let bob = bare_receiver(move |fulfill| match std::mem::take(&mut is_first) {
        true => Fulfill { fulfillment: Fulfillment::new([0; 32]), ..fulfill }.into(),
        false => Reject::new(ErrorCode::T00_INTERNAL_ERROR, "").into(),
    });
    let pay = || ilp_stream(&format!("pay {bob} --send 200 --any-rate --timeout 1")).run();
    let in_doubt = pay().exited(3);
    assert_says(&in_doubt.stderr, &["lack of progress", "ask the receiver"]);
    assert!(!in_doubt.stderr.contains("try later"), "{in_doubt:?}");
    assert_says(&pay().exited(1).stderr, &["try later"]);
}
