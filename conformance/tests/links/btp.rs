//! The BTP listener, and what a link makes of odd messages.

use std::time::Duration;

use async_tungstenite::tungstenite::{
    Message,
    protocol::frame::{
        Frame,
        coding::{Data, OpCode},
    },
};
use futures_util::{FutureExt, future::join};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Link,
    link::{BtpConfig, BtpLink, BtpListener, BtpListenerConfig, LinkErrorKind},
    packet::{
        Asset, Prepare, Reply,
        btp::{Kind, Packet},
        ildcp,
    },
};

use crate::{
    Rt,
    clock::Clock,
    packets::*,
    pairs::{TOKEN, any_port},
    raw::{Btp, Tcp},
};

on_every_runtime!(
    a_ping_before_the_login_is_answered_and_ildcp_follows,
    a_listener_must_be_told_whom_to_let_in,
    any_token_gets_its_own_link,
    a_login_may_come_in_fragments_but_not_without_end,
    bad_logins_get_an_error_and_leave_others_alone,
    silent_clients_block_nobody_and_are_cut_off,
    swapped_btp_types_are_understood,
    odd_messages_leave_the_socket_up,
    an_oversized_message_ends_the_socket,
    a_full_inbox_answers_t99_and_stalls_no_reply,
);

async fn listen(runtime: &Rt) -> BtpListener {
    let config = BtpListenerConfig::new(any_port()).token(TOKEN).max_pending_logins(3);
    BtpListener::bind(runtime.clone(), config).await.unwrap()
}

async fn log_in(listener: &BtpListener, mut peer: Btp) -> (Btp, BtpLink) {
    peer.write(Packet::auth(1, "", TOKEN)).await;
    assert_eq!(peer.read().await, Packet { request_id: 1, kind: Kind::Response, entries: vec![] });
    (peer, listener.accept().await.unwrap().0)
}

pub(crate) async fn logged_in(runtime: &Rt) -> (Btp, BtpLink) {
    let listener = listen(runtime).await;
    log_in(&listener, Btp::connect(runtime, listener.local_addr()).await).await
}

async fn a_ping_before_the_login_is_answered_and_ildcp_follows(runtime: Rt) {
    let listener = listen(&runtime).await;
    let mut peer = Btp::connect(&runtime, listener.local_addr()).await;
    peer.0.send(Message::Ping("early".into())).await.unwrap();
    assert_eq!(peer.next().await, Message::Pong("early".into()));
    let (mut peer, link) = log_in(&listener, peer).await;

    peer.request(2, &ildcp::request(runtime.timestamp())).await;
    let (request, responder) = link.receive().await.unwrap().into_parts();
    assert!(ildcp::is_request(&request));
    let account = ildcp::Account::new("test.child".parse().unwrap(), Asset::new("USD", 9));
    responder.respond(account.to_fulfill().into());
    assert_eq!(peer.read_ilp().await, (2, account.to_fulfill().to_bytes()));
}

async fn a_listener_must_be_told_whom_to_let_in(runtime: Rt) {
    let error = BtpListener::bind(runtime, BtpListenerConfig::new(any_port())).await.unwrap_err();
    assert_eq!(error.kind(), LinkErrorKind::InvalidConfig);
    assert!(error.to_string().contains("any_token"), "{error}");
}

async fn a_login_may_come_in_fragments_but_not_without_end(runtime: Rt) {
    let fragment =
        |data, kind, is_final| Message::Frame(Frame::message(data, OpCode::Data(kind), is_final));
    let (listener, login) = (listen(&runtime).await, Packet::auth(1, "", TOKEN).to_bytes());
    let mut peer = Btp::connect(&runtime, listener.local_addr()).await;
    peer.0.send(fragment(login.slice(..9), Data::Binary, false)).await.unwrap();
    peer.0.send(fragment(login.slice(9..), Data::Continue, true)).await.unwrap();
    assert_eq!(peer.read().await.kind, Kind::Response);

    let listener = listen(&Clock::stopped(&runtime).runtime()).await;
    let mut peer = Btp::connect(&runtime, listener.local_addr()).await;
    for kind in [Data::Binary, Data::Continue] {
        // The listener may have hung up already.
        let _ = peer.0.send(fragment(vec![0; 40_000].into(), kind, false)).await;
    }
    peer.ended().await;
}

async fn any_token_gets_its_own_link(runtime: Rt) {
    let config = BtpListenerConfig::new(any_port()).any_token();
    let listener = BtpListener::bind(runtime.clone(), config).await.unwrap();
    let address = listener.local_addr();
    let connect = |login: &str| {
        let config = BtpConfig::new(&format!("btp+ws://{login}{address}/any/path")).unwrap();
        BtpLink::connect(runtime.clone(), config)
    };
    let named = connect("al%20ice:p%40ss@").await.unwrap();
    let (first, login) = listener.accept().await.unwrap();
    assert_eq!((login.username(), login.expose_token()), ("al ice", "p@ss"));
    assert!(!format!("{login:?}").contains("p@ss"));

    let unnamed = connect("").await.unwrap();
    let (second, login) = listener.accept().await.unwrap();
    assert_eq!((login.username(), login.expose_token().len()), ("", 32));

    // RFC 23 allows an empty token, but not a login without one.
    let (mut peer, mut login) = (Btp::connect(&runtime, address).await, Packet::auth(1, "", ""));
    peer.write(login.clone()).await;
    assert_eq!(peer.read().await.kind, Kind::Response);
    assert_eq!(listener.accept().await.unwrap().1.expose_token(), "");
    login.entries.retain(|entry| entry.name != "auth_token");
    let mut peer = Btp::connect(&runtime, address).await;
    peer.write(login).await;
    assert!(matches!(peer.read().await.kind, Kind::Error(_)));
    drop(listener);
    assert_pays(&named, &first, 1).await;
    assert_pays(&second, &unnamed, 2).await;
}

async fn bad_logins_get_an_error_and_leave_others_alone(runtime: Rt) {
    let listener = listen(&runtime).await;
    let address = listener.local_addr();
    let (mut good, _link) = log_in(&listener, Btp::connect(&runtime, address).await).await;
    for first in [
        Packet::auth(7, "", "open-sesam"),
        Packet::auth(7, "", ""),
        Packet { kind: Kind::Response, ..Packet::auth(7, "", TOKEN) },
        Packet::ilp(7, Kind::Message, prepare(1).to_bytes()),
    ] {
        let mut peer = Btp::connect(&runtime, address).await;
        peer.write(first).await;
        assert!(matches!(peer.read().await, Packet { request_id: 7, kind: Kind::Error(_), .. }));
        peer.ended().await;
    }
    assert!(listener.accept().now_or_never().is_none());
    good.sync().await;
}

async fn silent_clients_block_nobody_and_are_cut_off(runtime: Rt) {
    let clock = Clock::stopped(&runtime);
    let listener = listen(&clock.runtime()).await;
    let address = listener.local_addr();
    let mut oldest = Tcp::connect(&runtime, address).await;
    let mut halfway = Tcp::connect(&runtime, address).await;
    halfway.write("GET / HTTP/1.1\r\n").await;
    let mut upgraded = Btp::connect(&runtime, address).await;

    // The limit is three, so the fourth takes the place of the oldest while time stands still.
    let (mut good, _link) = log_in(&listener, Btp::connect(&runtime, address).await).await;
    oldest.ended().await;
    clock.advance(Duration::from_secs(10));
    join(halfway.ended(), upgraded.ended()).await;
    good.sync().await;
}

async fn swapped_btp_types_are_understood(runtime: Rt) {
    let (mut peer, link) = logged_in(&runtime).await;
    peer.write(Packet::ilp(5, Kind::Response, prepare(1).to_bytes())).await;
    fulfil_next(&link).await;
    assert_eq!(peer.read_ilp().await, (5, fulfill(1).to_bytes()));

    let answer = async {
        let (id, _) = peer.read_ilp().await;
        peer.write(Packet::ilp(id, Kind::Message, fulfill(2).to_bytes())).await;
    };
    assert_eq!(join(link.send(prepare(2)), answer).await.0.unwrap(), fulfill(2));
}

async fn odd_messages_leave_the_socket_up(runtime: Rt) {
    let (mut peer, link) = logged_in(&runtime).await;
    peer.0.send(Message::binary(&b"\xffnot BTP"[..])).await.unwrap();
    peer.0.send(Message::text("nor this")).await.unwrap();
    peer.write(Packet::ilp(99, Kind::Response, fulfill(1).to_bytes())).await;
    peer.sync().await;

    peer.write(Packet { request_id: 3, kind: Kind::Transfer(5), entries: vec![] }).await;
    assert!(matches!(peer.read().await, Packet { request_id: 3, kind: Kind::Error(_), .. }));

    peer.write(Packet::ilp(4, Kind::Message, prepare(1).to_bytes().slice(..20))).await;
    assert_eq!(code(&Reply::decode(peer.read_ilp().await.1).unwrap()), "Invalid Packet");

    let too_large = Prepare { data: vec![0; 100_000].into(), ..prepare(1) };
    let error = link.send(too_large).await.unwrap_err();
    assert_eq!(fate(&error), (Fate::Refused, LinkErrorKind::Unsupported));
    peer.sync().await;
    assert!(link.receive().now_or_never().is_none());
}

async fn an_oversized_message_ends_the_socket(runtime: Rt) {
    let (mut peer, link) = logged_in(&runtime).await;
    // The link may hang up before the write is over.
    let _ = peer.0.send(Message::binary(vec![0; 64 * 1024 + 1])).await;
    assert!(link.receive().await.is_none());
    let error = link.send(prepare(1)).await.unwrap_err();
    assert_eq!(fate(&error), (Fate::Refused, LinkErrorKind::Closed));
    assert!(error.to_string().contains("too long"), "{error}");
}

async fn a_full_inbox_answers_t99_and_stalls_no_reply(runtime: Rt) {
    const INBOX: u32 = 8192;
    let (mut peer, link) = logged_in(&runtime).await;
    let script = async {
        let (ours, _) = peer.read_ilp().await;
        for id in 0..=INBOX {
            peer.request(id, &prepare(1)).await;
        }
        peer.write(Packet::ilp(ours, Kind::Response, fulfill(2).to_bytes())).await;
        peer.read_ilp().await
    };
    let (reply, (id, refusal)) = join(link.send(prepare(2)), script).await;
    assert_eq!(reply.unwrap(), fulfill(2));
    assert!(id == INBOX && is_t99(&Reply::decode(refusal).unwrap()));

    // Closing answers all that were never received.
    let drain = async {
        for expected in 0..INBOX {
            let (id, reply) = peer.read_ilp().await;
            assert!(id == expected && is_t99(&Reply::decode(reply).unwrap()));
        }
        peer.ended().await;
    };
    join(link.close(), drain).await;
}
