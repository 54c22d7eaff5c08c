//! A BTP client whose socket goes quiet, sticks or breaks.

use std::{pin::pin, time::Duration};

use async_tungstenite::tungstenite::Message;
use futures_util::{
    FutureExt, SinkExt, StreamExt,
    future::{join, join3},
    stream::FuturesUnordered,
};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Link,
    link::{BtpConfig, BtpLink, Handover, LinkErrorKind},
    packet::btp::{Kind, Packet},
};

use crate::{
    Rt,
    clock::Clock,
    packets::*,
    pairs::TOKEN,
    raw::{Btp, Port},
};

on_every_runtime!(
    pings_keep_an_idle_link_up_and_a_cut_one_comes_back,
    a_silent_socket_is_given_up,
    nothing_of_an_old_socket_crosses_to_the_new,
    a_stuck_socket_tells_written_from_queued,
    closing_waits_for_the_peer_but_not_for_ever,
);

const SECOND: Duration = Duration::from_secs(1);
const SMALL_STEP: Duration = Duration::from_millis(10);

pub(crate) async fn connected(runtime: &Rt) -> (Clock, Port, Btp, BtpLink) {
    let (clock, port) = (Clock::stopped(runtime), Port::bind(runtime).await);
    let config = BtpConfig::new(&format!("btp+ws://{}", port.address())).unwrap().token(TOKEN);
    let (link, mut peer) =
        join(BtpLink::connect(clock.runtime(), config), port.let_in(TOKEN)).await;
    peer.sync().await;
    (clock, port, peer, link.unwrap())
}

pub(crate) async fn reconnected(clock: &Clock, port: &Port) -> Btp {
    let mut peer = clock.run(SMALL_STEP, port.let_in(TOKEN)).await;
    peer.sync().await;
    peer
}

async fn pings_keep_an_idle_link_up_and_a_cut_one_comes_back(runtime: Rt) {
    let (clock, port, mut peer, link) = connected(&runtime).await;
    for _ in 0..30 {
        clock.advance(10 * SECOND);
        assert!(peer.next().await.is_ping());
        peer.0.flush().await.unwrap();
    }

    let cut = async move { peer.read_ilp().await };
    let error = join(link.send(prepare(100)), cut).await.0.unwrap_err();
    assert_eq!(fate(&error), (Fate::Lost, LinkErrorKind::Disconnected));
    link.ready().now_or_never().unwrap();
    let error = link.send(prepare(1)).now_or_never().unwrap().unwrap_err();
    assert_eq!(fate(&error), (Fate::NotSent, LinkErrorKind::Disconnected));

    // The first attempt fails too. The Prepare of 100 is never sent again.
    drop(clock.run(SMALL_STEP, port.accept()).await);
    let mut peer = reconnected(&clock, &port).await;
    let answer = async {
        let (id, packet) = peer.read_ilp().await;
        assert_eq!(packet, prepare(2).to_bytes());
        peer.write(Packet::ilp(id, Kind::Response, fulfill(2).to_bytes())).await;
    };
    assert_eq!(join(link.send(prepare(2)), answer).await.0.unwrap(), fulfill(2));
}

async fn a_silent_socket_is_given_up(runtime: Rt) {
    let (clock, _port, mut peer, link) = connected(&runtime).await;
    let mut send = pin!(link.send(prepare(100)));
    assert!(send.as_mut().now_or_never().is_none());
    peer.read_ilp().await;
    let error = clock.run(5 * SECOND, send).await.unwrap_err();
    assert_eq!(fate(&error), (Fate::Lost, LinkErrorKind::Disconnected));
    assert!(error.to_string().contains("stopped answering pings"), "{error}");
}

async fn nothing_of_an_old_socket_crosses_to_the_new(runtime: Rt) {
    let (clock, port, mut peer, link) = connected(&runtime).await;
    peer.request(1, &prepare(10)).await;
    peer.request(2, &prepare(20)).await;
    let (_, stale) = link.receive().await.unwrap().into_parts();
    peer.sync().await;
    drop(peer);

    let mut peer = reconnected(&clock, &port).await;
    peer.request(1, &prepare(30)).await;
    assert_eq!(stale.respond_confirmed(fulfill(10)).await, Handover::NotSent);
    // The Prepare of 20 is not offered either: nobody could be told that it was taken.
    fulfil_next(&link).await;
    assert_eq!(peer.read_ilp().await, (1, fulfill(30).to_bytes()));
}

async fn a_stuck_socket_tells_written_from_queued(runtime: Rt) {
    let (clock, _port, mut peer, link) = connected(&runtime).await;
    peer.request(1, &prepare(1)).await;
    let (_, responder) = link.receive().await.unwrap().into_parts();

    // The peer reads one of these 34 MB and no more, which is far more than the kernel buffers.
    let mut sends: FuturesUnordered<_> = (0..1000).map(|_| link.send(largest().0)).collect();
    while sends.next().now_or_never().is_some() {}
    let outcomes = sends.map(|outcome| fate(&outcome.unwrap_err()).0).collect::<Vec<_>>();
    let script = async {
        peer.read_ilp().await;
        // It still talks, so only the stuck write shows that it is broken.
        while peer.0.send(Message::Pong("".into())).await.is_ok() {
            runtime.sleep(Duration::from_millis(5)).await;
            clock.advance(SECOND);
        }
    };
    let (outcomes, ()) = join(outcomes, script).await;
    assert!(outcomes.contains(&Fate::Lost) && outcomes.contains(&Fate::NotSent));
    assert!(!outcomes.contains(&Fate::Refused));
    assert_eq!(responder.respond_confirmed(fulfill(1)).await, Handover::NotSent);
    join(link.flush(), link.ready()).now_or_never().unwrap();
}

async fn closing_waits_for_the_peer_but_not_for_ever(runtime: Rt) {
    // A reply that crosses our close frame still counts.
    let (_clock, _port, mut peer, link) = connected(&runtime).await;
    let mut send = pin!(link.send(prepare(5)));
    assert!(send.as_mut().now_or_never().is_none());
    let (id, _) = peer.read_ilp().await;
    let mut close = pin!(link.close());
    assert!(close.as_mut().now_or_never().is_none());
    let script = async {
        peer.write(Packet::ilp(id, Kind::Response, fulfill(5).to_bytes())).await;
        assert!(peer.next().await.is_close());
        peer.0.flush().await.unwrap();
    };
    assert_eq!(join3(send, close, script).await.0.unwrap(), fulfill(5));

    let (clock, _port, mut mute, link) = connected(&runtime).await;
    let mut send = pin!(link.send(prepare(6)));
    assert!(send.as_mut().now_or_never().is_none());
    mute.read_ilp().await;
    clock.run(SECOND, link.close()).await;
    assert_eq!(fate(&send.await.unwrap_err()), (Fate::Lost, LinkErrorKind::Closed));
}
