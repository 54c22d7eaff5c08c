//! What a server holds outside the core is bounded in bytes, and refusals are counted and logged.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::FutureExt;
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Config, Limit, Prepare, Server, ServerBuilder, StreamError, StreamId, link::MemoryLink,
    sans_io::wire::Frame,
};

use crate::{
    Rt,
    clock::Clock,
    ends::{Desk, Ends, cause, client, credentials, forge, money, send},
    spans::log,
};

on_every_runtime!(
    packets_that_wait_on_a_stateless_hook_are_bounded_in_bytes,
    calls_that_outlive_their_packets_are_bounded_in_bytes,
    unread_bytes_that_nobody_accepts_go_back_to_the_budget,
    an_evicted_connection_ends_at_once,
);

const MIB: usize = 1 << 20;
const STREAM: StreamId = StreamId::new(1);

/// Bob's clock moves only when the test says so.
async fn with_clock(runtime: &Rt, config: Config) -> (Ends, ServerBuilder, Clock) {
    let (clock, (near, far)) = (Clock::stopped(runtime), MemoryLink::pair());
    let alice = client(runtime, "test.alice", near).await;
    let ends = Ends { alice, bob: client(&clock.runtime(), "test.bob", far).await };
    let server = ends.server().config(config.receive_max(u64::MAX));
    (ends, server, clock)
}

fn money_with_data(runtime: &Rt, server: &Server) -> Prepare {
    let frames = [
        Frame::StreamMoney { stream: STREAM, shares: 1 },
        Frame::StreamData { stream: STREAM, offset: 0, data: &[0; 16_000] },
    ];
    forge(runtime, &credentials(server), 1, 1, &frames)
}

async fn until(runtime: &Rt, mut is_reached: impl FnMut() -> bool) {
    while !is_reached() {
        runtime.sleep(Duration::from_millis(1)).await;
    }
}

async fn packets_that_wait_on_a_stateless_hook_are_bounded_in_bytes(runtime: Rt) {
    let (ends, server, _clock) = with_clock(&runtime, Config::new().max_memory(MIB)).await;
    let (server, mut desk) = Desk::listen(server.stateless());
    let mut tickets = Vec::new();
    let mut fill = async |packet: &dyn Fn() -> Prepare| {
        let before = tickets.len();
        loop {
            assert!(tickets.len() < 1000, "nothing was refused");
            tokio::select! {
                ticket = desk.next() => tickets.push(ticket),
                code = send(&runtime, &ends.alice, packet()) => break assert_eq!(code, "T99"),
            }
        }
        tickets.len() - before
    };
    assert!((10..=16).contains(&fill(&|| money_with_data(&runtime, &server)).await));
    assert!(fill(&|| money(&runtime, &credentials(&server), 1, 1)).await >= 128);
    assert!((MIB - 5000..=MIB).contains(&server.memory_used()));
    assert_eq!(server.refusals(Limit::Memory), 2);
    drop(tickets);
    until(&runtime, || server.memory_used() == 0).await;
}

async fn calls_that_outlive_their_packets_are_bounded_in_bytes(runtime: Rt) {
    let (ends, server, clock) = with_clock(&runtime, Config::new().max_memory(MIB)).await;
    let calls = Arc::new(AtomicU64::new(0));
    let counted = calls.clone();
    let stuck = server.should_fulfill(move |ticket| {
        counted.fetch_add(1, Ordering::SeqCst);
        async move {
            let _held = ticket;
            std::future::pending().await
        }
    });
    let server = stuck.listen().unwrap();
    for earlier in 0..30 {
        let lapse = send(&runtime, &ends.alice, money_with_data(&runtime, &server));
        // A ticket that lapsed before its call began would hold nothing.
        let taken = || calls.load(Ordering::SeqCst) + server.refusals(Limit::Memory);
        until(&runtime, || taken() > earlier).await;
        assert_eq!(clock.run(Duration::from_secs(30), lapse).await, "T99");
    }
    assert!((MIB / 5..=MIB / 4).contains(&server.memory_used()), "{}", server.memory_used());
    assert!(server.refusals(Limit::Memory) >= 15);
}

async fn unread_bytes_that_nobody_accepts_go_back_to_the_budget(runtime: Rt) {
    let (ends, server, clock) = with_clock(&runtime, Config::new().max_memory(4 * MIB)).await;
    let server = server.listen().unwrap();
    for len in [0].into_iter().chain([30_000; 40]) {
        let stream = ends.connect(&server).await;
        stream.write_all(&vec![0; len]).await.unwrap();
        stream.connection().close().await.unwrap();
    }
    until(&runtime, || server.connection_count() == 0 && server.memory_used() <= MIB / 4).await;
    assert!(server.memory_used() > MIB / 8);

    clock.advance(Duration::from_secs(61));
    let _next = ends.connect(&server).await;
    until(&runtime, || server.memory_used() == 0).await;
    // The first held nothing, and so is still there.
    assert_eq!(std::iter::from_fn(|| server.accept().now_or_never()).count(), 2);
}

async fn an_evicted_connection_ends_at_once(runtime: Rt) {
    let (ends, server, clock) = with_clock(&runtime, Config::new().max_connections(1)).await;
    let server = server.listen().unwrap();
    let knock = || send(&runtime, &ends.alice, forge(&runtime, &credentials(&server), 1, 0, &[]));
    assert_eq!([knock().await, knock().await], ["fulfilled", "T99"]);
    for _ in 0..3 {
        let idle = server.accept().await.unwrap();
        clock.advance(Duration::from_secs(3));
        assert_eq!(knock().await, "fulfilled");
        assert_eq!(cause(idle.closed().await), StreamError::IdleTimeout);
    }
    assert_eq!([Limit::Connections, Limit::IdleConnections].map(|it| server.refusals(it)), [1, 3]);
}

/// It runs on one runtime, and no other test meets this limit, since they all share one log.
#[test]
fn refusals_are_logged_at_once_and_then_summed_by_the_runtimes_clock() {
    let logged = || -> Vec<u64> {
        let count = |line: &str| line.split_once(r#"limit="fragments" count="#)?.1.parse().ok();
        log().lines().filter_map(count).collect()
    };
    assert!(logged().is_empty());
    ilp_stream_conformance::on_smol(async |runtime| {
        let (ends, server, clock) = with_clock(&runtime, Config::new().max_fragments(1)).await;
        let server = server.listen().unwrap();
        let frames =
            [0, 2, 4].map(|offset| Frame::StreamData { stream: STREAM, offset, data: b"x" });
        let gaps = forge(&runtime, &credentials(&server), 1, 0, &frames);
        for _ in 0..50 {
            assert_eq!(send(&runtime, &ends.alice, gaps.clone()).await, "T99");
            until(&runtime, || !logged().is_empty()).await;
        }
        assert_eq!(logged(), [1]);
        clock.run(Duration::from_secs(1), until(&runtime, || logged().len() > 1)).await;
        assert_eq!((logged(), server.refusals(Limit::Fragments)), (vec![1, 49], 50));
    });
}
