//! What a peer can make a link hold is bounded in bytes.

use std::time::Duration;

use futures_util::{FutureExt, future::join};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Link,
    link::Handover,
    packet::{MAX_INCOMING_PACKET_LEN, Reply},
};

use crate::{
    Rt,
    btp::logged_in,
    btp_faults::connected,
    clock::Clock,
    http::{BEARER, receiver},
    http_callback::{self, with_id},
    packets::*,
    raw::Tcp,
};

on_every_runtime!(
    a_btp_inbox_is_bounded_in_bytes,
    a_slow_btp_receiver_pauses_the_socket_and_loses_nothing,
    unread_btp_replies_are_bounded_in_bytes,
    slow_uploads_get_429_and_leave_room_for_money,
    open_callbacks_are_bounded_in_bytes,
);

const MIB: usize = 1 << 20;

async fn a_btp_inbox_is_bounded_in_bytes(runtime: Rt) {
    let (mut peer, _link) = logged_in(&runtime).await;
    let large = largest().0;
    let fitting = (12 * MIB / large.encoded_len()) as u32;
    for id in 0..=fitting {
        peer.request(id, &large).await;
    }
    let (id, reply) = peer.read_ilp().await;
    assert!(id == fitting && is_t99(&Reply::decode(reply).unwrap()));
}

async fn a_slow_btp_receiver_pauses_the_socket_and_loses_nothing(runtime: Rt) {
    const COUNT: u32 = 600;
    let (_clock, _port, mut peer, link) = connected(&runtime).await;
    let send = async {
        for id in 0..COUNT {
            peer.request(id, &largest().0).await;
        }
    };
    let receive = async {
        for _ in 0..COUNT {
            runtime.sleep(Duration::from_millis(2)).await;
            fulfil_next(&link).await;
        }
    };
    join(send, receive).await;
    for id in 0..COUNT {
        assert_eq!(peer.read_ilp().await, (id, fulfill(1).to_bytes()));
    }
}

async fn unread_btp_replies_are_bounded_in_bytes(runtime: Rt) {
    let (_clock, _port, mut peer, link) = connected(&runtime).await;
    let (reply, mut responders) = (largest().1, Vec::new());
    // This is more than the limit and the kernel's buffers together.
    for id in 0..(56 * MIB / reply.encoded_len()) as u32 {
        peer.request(id, &prepare(1)).await;
        responders.push(link.receive().await.unwrap().into_parts().1);
    }
    let mut handovers = responders.into_iter().map(|it| it.respond_confirmed(reply.clone()));
    assert!(handovers.any(|handover| handover.now_or_never() == Some(Handover::NotSent)));
}

async fn slow_uploads_get_429_and_leave_room_for_money(runtime: Rt) {
    let stopped = Clock::stopped(&runtime).runtime();
    let (link, connect) = receiver(&stopped).await;
    let start_upload = async || {
        let mut client = connect().await;
        let length = format!("Content-Length: {MAX_INCOMING_PACKET_LEN}\r\n");
        client
            .write(format!("POST / HTTP/1.1\r\n{BEARER}Expect: 100-continue\r\n{length}\r\n"))
            .await;
        (client.read_http().await.status(), client)
    };
    let mut slow = Vec::new();
    loop {
        match start_upload().await {
            (100, client) => slow.push(client),
            (status, _) => break assert_eq!(status, 429),
        }
        assert!(slow.len() * MAX_INCOMING_PACKET_LEN <= 8 * MIB);
    }
    let mut payer = connect().await;
    let (answer, ()) = join(payer.post(BEARER, &prepare(4).to_bytes()), fulfil_next(&link)).await;
    assert_eq!(answer.body, fulfill(4).to_bytes());

    // The room comes back when they leave.
    let count = std::mem::take(&mut slow).len();
    while slow.len() < count {
        slow.extend(Some(start_upload().await).filter(|(status, _)| *status == 100).map(|it| it.1));
    }
}

async fn open_callbacks_are_bounded_in_bytes(runtime: Rt) {
    let (link, _port, mut client) = http_callback::open(&Clock::stopped(&runtime).runtime()).await;
    let large = largest().0.to_bytes();
    let mut accepted = 0;
    loop {
        assert!(accepted * large.len() <= 8 * MIB);
        match client.post(&with_id(&accepted.to_string()), &large).await.status() {
            202 => accepted += 1,
            status => break assert_eq!((status, accepted > 100), (429, true)),
        }
    }
    // That would be false of a Prepare that was accepted before.
    let mut client = Tcp::connect(&runtime, link.local_addr().unwrap()).await;
    assert_eq!(client.post(&with_id("0"), &large).await.status(), 202);
}
