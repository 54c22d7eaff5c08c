//! `net` as a connector, packet by packet.

use std::time::Duration;

use ilp_stream_tokio::{
    Address, Bytes, Condition, ErrorCode, Fulfill, Fulfillment, Link, Prepare, Reply, condition_of,
    link::{BtpConfig, BtpLink},
    packet::ildcp,
    runtime,
};

use crate::{
    peer::block_on,
    process::{Net, Run, assert_says, ilp_stream},
};

const PREIMAGE: Fulfillment = Fulfillment::new([7; 32]);

async fn join(net: &Net, token: &str) -> (BtpLink, Address) {
    let config = BtpConfig::new(&net.url).unwrap().token(token);
    let link = BtpLink::connect(runtime(), config).await.unwrap();
    let request = ildcp::request(runtime().timestamp().saturating_add(Duration::from_secs(60)));
    let Ok(Reply::Fulfill(fulfill)) = link.send(request).await else { panic!("no ILDCP") };
    (link, ildcp::Account::from_fulfill(&fulfill).unwrap().address().clone())
}

fn prepare(to: &Address, amount: u64, lifetime: Duration) -> Prepare {
    Prepare {
        destination: to.with_suffix("any.suffix").unwrap(),
        amount,
        condition: condition_of(&PREIMAGE),
        expires_at: runtime().timestamp().saturating_add(lifetime),
        data: Bytes::new(),
    }
}

async fn refusal(link: &BtpLink, prepare: Prepare) -> ErrorCode {
    match link.send(prepare).await.unwrap() {
        Reply::Reject(reject) => reject.code(),
        Reply::Fulfill(_) => panic!("it was fulfilled"),
    }
}

#[test]
fn a_token_always_gets_its_address_and_each_of_its_sockets_gets_every_prepare() {
    let (net, restarted) = (Net::start(""), Net::start(""));
    block_on(async {
        let (first, second) = (join(&net, "hunter2").await, join(&net, "hunter2").await);
        let other = join(&net, "other").await;
        assert!(first.1 == second.1 && first.1 != other.1);
        assert!(first.1.as_str().starts_with("test.net.") && !first.1.as_str().contains("hunter2"));
        assert_eq!(join(&restarted, "hunter2").await.1, first.1);

        // The first answer counts, and a socket that leaves without one does not speak for the rest.
        let answer = async {
            let (unanswered, copy) = tokio::join!(first.0.receive(), second.0.receive());
            first.0.close().await;
            drop(unanswered);
            let fulfill = Fulfill { fulfillment: PREIMAGE, data: Bytes::new() };
            copy.unwrap().into_parts().1.respond(fulfill.into());
        };
        let sent = prepare(&first.1, 1, Duration::from_secs(60));
        assert!(matches!(tokio::join!(other.0.send(sent), answer).0, Ok(Reply::Fulfill(_))));
    });
}

#[test]
fn it_converts_shortens_the_expiry_and_checks_the_fulfillment() {
    let mut net = Net::start("--rate 1/3 --max-packet 100 --delay 1ms");
    block_on(async {
        let ((alice, _), (bob, address)) = (join(&net, "alice").await, join(&net, "bob").await);
        let good = prepare(&address, 100, Duration::from_secs(60));
        let fulfil = async || {
            let (arrived, responder) = bob.receive().await.unwrap().into_parts();
            assert!(arrived.amount == 33 && arrived.expires_at < good.expires_at);
            responder.respond(Fulfill { fulfillment: PREIMAGE, data: Bytes::new() }.into());
        };
        let (reply, ()) = tokio::join!(alice.send(good.clone()), fulfil());
        assert!(matches!(reply, Ok(Reply::Fulfill(_))));

        let unfulfillable = Prepare { condition: Condition::new([0; 32]), ..good.clone() };
        let (code, ()) = tokio::join!(refusal(&alice, unfulfillable), fulfil());
        assert_eq!(code, ErrorCode::F05_WRONG_CONDITION);
        let large = Prepare { amount: 101, ..good.clone() };
        assert_eq!(refusal(&alice, large).await, ErrorCode::F08_AMOUNT_TOO_LARGE);
        let expired = prepare(&address, 1, Duration::ZERO);
        assert_eq!(refusal(&alice, expired).await, ErrorCode::R02_INSUFFICIENT_TIMEOUT);
        let unanswered = prepare(&address, 1, Duration::from_secs(2));
        assert_eq!(refusal(&alice, unanswered).await, ErrorCode::R00_TRANSFER_TIMED_OUT);
    });
    let books = net.process.stop();
    assert_eq!((books["delivered"].as_str(), books["rejected"].as_u64()), (Some("33"), Some(4)));
}

#[test]
fn a_receiver_that_left_is_only_temporarily_unreachable() {
    let net = Net::start("-v");
    let address = block_on(async { join(&net, "bob").await.1 });
    net.process.wait_for_stderr("a client left");
    block_on(async {
        let late = prepare(&address, 1, Duration::from_secs(60));
        let code = refusal(&join(&net, "alice").await.0, late).await;
        assert_eq!(code, ErrorCode::T01_PEER_UNREACHABLE);
    });
}

#[test]
fn a_dropped_packet_expires() {
    let net = Net::start("--drop 1");
    block_on(async {
        // Forwarding it would give F02.
        let lost = prepare(&"test.nowhere".parse().unwrap(), 1, Duration::from_millis(100));
        let code = refusal(&join(&net, "alice").await.0, lost).await;
        assert_eq!(code, ErrorCode::R00_TRANSFER_TIMED_OUT);
    });
}

#[test]
fn one_client_cannot_fill_it_up() {
    let net = Net::start("--drop 1 --max-packet 1");
    block_on(async {
        let (alice, address) = join(&net, "alice").await;
        let mut sends = tokio::task::JoinSet::new();
        for _ in 0..=1024 {
            let (alice, held) = (alice.clone(), prepare(&address, 1, Duration::from_secs(100)));
            sends.spawn(async move { refusal(&alice, held).await });
        }
        assert_eq!(sends.join_next().await.unwrap().unwrap(), ErrorCode::T03_CONNECTOR_BUSY);
        let brief = prepare(&address, 1, Duration::ZERO);
        let code = refusal(&join(&net, "bob").await.0, brief).await;
        assert_eq!(code, ErrorCode::R00_TRANSFER_TIMED_OUT);
    });
}

#[test]
fn a_port_in_use_is_explained() {
    let net = Net::start("");
    let ended = ilp_stream(&format!("net --listen {}", net.url.replace("btp+ws://", ""))).run();
    assert_says(&ended.exited(1).stderr, &["cannot listen", "another port"]);
}
