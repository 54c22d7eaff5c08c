//! Memory stays flat on a long connection. It is measured in a process of its own.

use std::{
    alloc::System,
    pin::pin,
    sync::Arc,
    task::{Context, Wake, Waker},
};

use ilp_stream_tokio::Stream;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

use crate::{
    ends::Ends,
    environment::{is_child, run_in_child},
};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn bytes_in_use() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

struct Task;

impl Wake for Task {
    fn wake(self: Arc<Self>) {}
}

/// Polls `wait` once with a waker of its own, drops it, and checks that the waker is let go.
fn abandon(wait: impl Future) {
    let task = Arc::new(Task);
    {
        let waker = Waker::from(task.clone());
        assert!(pin!(wait).poll(&mut Context::from_waker(&waker)).is_pending());
    }
    assert_eq!(Arc::strong_count(&task), 1);
}

/// Five at a time, so that they share packets.
async fn open_and_finish(alice: &Stream, bob: &Stream, streams: usize) {
    for _ in 0..streams / 5 {
        let mut opened = Vec::new();
        for _ in 0..5 {
            let stream = alice.connection().open_stream().await.unwrap();
            abandon(stream.read(&mut [0]));
            opened.push(stream);
        }
        abandon(alice.connection().closed());
        for _ in 0..5 {
            drop(bob.connection().accept_stream().await.unwrap());
        }
    }
}

#[test]
fn a_hundred_thousand_streams_with_abandoned_waits_leave_nothing() {
    if !is_child() {
        let test = "memory::a_hundred_thousand_streams_with_abandoned_waits_leave_nothing";
        return ilp_stream_conformance::on_smol(async |_| run_in_child(test, &[]).await);
    }
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    tokio.block_on(async {
        let (alice, bob, _server) = Ends::new(&ilp_stream_tokio::runtime()).await.streams().await;
        // Bounded tables reach their full size in about half of these.
        open_and_finish(&alice, &bob, 30_000).await;
        let before = bytes_in_use();
        open_and_finish(&alice, &bob, 70_000).await;
        let after = bytes_in_use();
        assert!(after < before + 10_000, "{before} bytes grew to {after}");
    });
}
