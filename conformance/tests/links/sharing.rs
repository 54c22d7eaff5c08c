//! A process whose BTP token others may have too.

use std::{collections::BTreeSet, pin::pin, time::Duration};

use futures_util::{FutureExt, future::join};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Asset, Client, Link,
    link::{BtpConfig, BtpLink, connector::copy_replies},
    packet::{
        ErrorCode, Prepare, Reply, Timestamp,
        btp::{Kind, Packet},
    },
};

use crate::{
    Rt,
    btp::logged_in,
    btp_faults::connected,
    clock::Clock,
    packets::*,
    pairs::TOKEN,
    raw::{Btp, Port},
};

on_every_runtime!(
    no_request_id_follows_from_another,
    a_login_passes_over_the_answers_to_others,
    a_bystander_rejects_late_and_leaves_in_silence,
    a_link_with_a_random_token_rejects_at_once,
    a_closing_receiver_sends_its_t99_late,
    rejects_past_the_limit_are_dropped_and_never_sent_early,
    a_closing_link_leaves_unreceived_prepares_unanswered,
    a_listeners_link_can_copy_its_replies_to_another,
);

const SECOND: Duration = Duration::from_secs(1);

pub(crate) async fn bob(clock: &Clock, link: impl Link) -> Client {
    let builder = Client::builder(clock.runtime());
    builder.account("test.bob".parse().unwrap(), Asset::new("USD", 2)).open(link).await.unwrap()
}

/// Checks that the client has handled every Prepare so far and answered none. An expired Prepare is
/// rejected at once, so its answer comes first only if the others wait.
pub(crate) async fn assert_nothing_answered(peer: &mut Btp) {
    peer.request(u32::MAX, &Prepare { expires_at: Timestamp::default(), ..prepare(1) }).await;
    assert_eq!(peer.read_ilp().await.0, u32::MAX);
}

pub(crate) async fn next_reject(peer: &mut Btp) -> (u32, ErrorCode) {
    let (id, reply) = peer.read_ilp().await;
    let Ok(Reply::Reject(reject)) = Reply::decode(reply) else { panic!("it is no Reject") };
    (id, reject.code())
}

pub(crate) async fn assert_closes_unanswered(peer: &mut Btp, close: impl Future) {
    let script = async {
        assert!(peer.next().await.is_close());
        peer.ended().await;
    };
    join(close, script).await;
}

async fn no_request_id_follows_from_another(runtime: Rt) {
    let (_clock, _port, mut peer, link) = connected(&runtime).await;
    let mut ids = Vec::new();
    for _ in 0..100 {
        let answer = async {
            let (id, _) = peer.read_ilp().await;
            // The replies to a process that counts its requests.
            for other in (0..5).chain([id.wrapping_sub(1)]).filter(|&other| other != id) {
                peer.write(Packet::ilp(other, Kind::Response, fulfill(2).to_bytes())).await;
            }
            peer.write(Packet::ilp(id, Kind::Response, fulfill(1).to_bytes())).await;
            ids.push(id);
        };
        assert_eq!(join(link.send(prepare(1)), answer).await.0.unwrap(), fulfill(1));
    }
    let steps: BTreeSet<_> = ids.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect();
    assert!(steps.len() > 90, "{ids:?}");
}

async fn a_login_passes_over_the_answers_to_others(runtime: Rt) {
    let port = Port::bind(&runtime).await;
    let config = BtpConfig::new(&format!("btp+ws://{}", port.address())).unwrap().token(TOKEN);
    let mut ids = BTreeSet::new();
    for _ in 0..3 {
        let script = async {
            let (mut peer, login) = port.accept_btp().await;
            ids.insert(login.request_id);
            peer.write(btp_error(!login.request_id, ErrorCode::F00_BAD_REQUEST)).await;
            peer.write(Packet { kind: Kind::Response, entries: Vec::new(), ..login }).await;
            peer
        };
        join(BtpLink::connect(runtime.clone(), config.clone()), script).await.0.unwrap();
    }
    assert!(ids.len() > 1);
}

async fn a_bystander_rejects_late_and_leaves_in_silence(runtime: Rt) {
    let (clock, _port, mut peer, link) = connected(&runtime).await;
    let client = bob(&clock, link).await;
    let expires_at = runtime.timestamp().saturating_add(600 * SECOND);
    peer.request(1, &Prepare { expires_at, ..prepare(100) }).await;
    peer.request(2, &prepare(0)).await;
    assert_nothing_answered(&mut peer).await;
    clock.advance(2 * SECOND);
    assert_eq!(next_reject(&mut peer).await, (2, ErrorCode::F02_UNREACHABLE));
    clock.advance(57 * SECOND);
    assert_nothing_answered(&mut peer).await;
    clock.advance(SECOND);
    assert_eq!(next_reject(&mut peer).await, (1, ErrorCode::F02_UNREACHABLE));

    // The clock stands still, so a close that waited would never end.
    peer.request(3, &prepare(100)).await;
    peer.request(4, &prepare(0)).await;
    assert_nothing_answered(&mut peer).await;
    assert_closes_unanswered(&mut peer, client.close()).await;

    let (clock, _port, mut peer, link) = connected(&runtime).await;
    let client = bob(&clock, link).await;
    peer.request(1, &prepare(100)).await;
    assert_nothing_answered(&mut peer).await;
    assert_closes_unanswered(&mut peer, async { drop(client) }).await;
    drop(peer);
    clock.all_tasks_ended().await;
}

async fn a_link_with_a_random_token_rejects_at_once(runtime: Rt) {
    let (clock, port) = (Clock::stopped(&runtime), Port::bind(&runtime).await);
    let config = BtpConfig::new(&format!("btp+ws://{}", port.address())).unwrap();
    let let_in = async {
        let (mut peer, login) = port.accept_btp().await;
        peer.write(Packet { kind: Kind::Response, entries: Vec::new(), ..login }).await;
        peer
    };
    let (link, mut peer) = join(BtpLink::connect(clock.runtime(), config), let_in).await;
    let _client = bob(&clock, link.unwrap()).await;
    peer.request(1, &prepare(100)).await;
    assert_eq!(next_reject(&mut peer).await, (1, ErrorCode::F02_UNREACHABLE));
}

async fn a_closing_receiver_sends_its_t99_late(runtime: Rt) {
    let (clock, _port, mut peer, link) = connected(&runtime).await;
    let server = bob(&clock, link).await.server().stateless().linger(SECOND).listen().unwrap();
    let close = server.close();
    peer.request(1, &prepare(100)).await;
    assert_nothing_answered(&mut peer).await;
    let began = clock.runtime().now();
    let script = async {
        assert_eq!(next_reject(&mut peer).await, (1, ErrorCode::T99_APPLICATION_ERROR));
        assert!(clock.runtime().now() >= began + 2 * SECOND);
        assert_closes_unanswered(&mut peer, async {}).await;
    };
    clock.run(SECOND / 20, join(close, script)).await;
}

async fn rejects_past_the_limit_are_dropped_and_never_sent_early(runtime: Rt) {
    const FLOOD: u32 = 10_000;
    let (clock, _port, mut peer, link) = connected(&runtime).await;
    let _client = bob(&clock, link).await;
    for id in 0..FLOOD {
        peer.request(id, &prepare(0)).await;
    }
    assert_nothing_answered(&mut peer).await;
    clock.advance(2 * SECOND);
    let (oldest_kept, _) = next_reject(&mut peer).await;
    assert!((1000..FLOOD / 2).contains(&oldest_kept), "{oldest_kept}");
}

async fn a_closing_link_leaves_unreceived_prepares_unanswered(runtime: Rt) {
    let (_clock, _port, mut peer, link) = connected(&runtime).await;
    peer.request(1, &prepare(100)).await;
    peer.sync().await;
    let mut close = pin!(link.close());
    assert!(close.as_mut().now_or_never().is_none());
    assert_closes_unanswered(&mut peer, close).await;
}

async fn a_listeners_link_can_copy_its_replies_to_another(runtime: Rt) {
    let ((mut asker, link), (mut twin, twin_link)) =
        join(logged_in(&runtime), logged_in(&runtime)).await;
    copy_replies(&link, &twin_link);
    asker.request(7, &prepare(1)).await;
    fulfil_next(&link).await;
    for peer in [&mut asker, &mut twin] {
        assert_eq!(peer.read_ilp().await, (7, fulfill(1).to_bytes()));
    }
}
