//! A link that wraps one of ours, and passes on as little as it can.

use std::{pin::pin, time::Duration};

use futures_util::{FutureExt, future::join};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Client, Link,
    link::{Incoming, SendError, SharedLink},
    packet::{ErrorCode, Prepare, Reply},
};

use crate::{
    Rt,
    btp_faults::connected,
    http_callback::{self, with_id},
    logins::{STEP, account, assign},
    packets::*,
    pairs::TOKEN,
    sharing::{assert_closes_unanswered, assert_nothing_answered, bob, next_reject},
};

on_every_runtime!(
    rejects_still_wait_on_a_shared_link,
    a_flush_still_waits_for_the_replies,
    a_new_account_still_closes_the_link,
);

struct Forgetful<L>(L);

impl<L: Link> Link for Forgetful<L> {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        self.0.send(prepare).await
    }

    fn can_receive(&self) -> bool {
        true
    }

    async fn receive(&self) -> Option<Incoming> {
        Some(self.0.receive().await?.map_reply(|reply| reply))
    }
}

async fn rejects_still_wait_on_a_shared_link(runtime: Rt) {
    let (clock, _port, mut peer, link) = connected(&runtime).await;
    let client = bob(&clock, Forgetful(link)).await;
    peer.request(1, &prepare(100)).await;
    peer.request(2, &prepare(0)).await;
    assert_nothing_answered(&mut peer).await;
    clock.advance(Duration::from_secs(2));
    assert_eq!(next_reject(&mut peer).await, (2, ErrorCode::F02_UNREACHABLE));
    assert_closes_unanswered(&mut peer, async move { client.close().await }).await;
}

async fn a_flush_still_waits_for_the_replies(runtime: Rt) {
    let (link, port, mut client) = http_callback::open(&runtime).await;
    let link = SharedLink::new(Forgetful(link));
    client.post(&with_id("1"), &prepare(1).to_bytes()).await;
    fulfil_next(&link).await;
    let mut flush = pin!(link.flush());
    assert!(flush.as_mut().now_or_never().is_none());
    let mut peer = port.accept().await;
    assert_eq!(join(flush, peer.answer(200, "", b"")).await.1.body, fulfill(1).to_bytes());
}

async fn a_new_account_still_closes_the_link(runtime: Rt) {
    let (clock, port, mut peer, link) = connected(&runtime).await;
    let (open, ours) =
        (Client::builder(clock.runtime()).open(Forgetful(link)), account("test.bob", "USD"));
    let client = join(open, assign(&mut peer, &ours)).await.0.unwrap();
    let server = client.server().listen().unwrap();
    for account in [ours, account("test.bob", "EUR")] {
        peer.sync().await;
        drop(peer);
        peer = clock.run(STEP, port.let_in(TOKEN)).await;
        assign(&mut peer, &account).await;
    }
    assert!(peer.next().await.is_close());
    assert!(server.accept().await.is_none());
}
