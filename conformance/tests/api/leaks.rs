//! What a connection holds is let go.

use std::{sync::Mutex, time::Duration};

use futures_channel::oneshot;
use futures_util::future::pending;
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{Config, Link, link::MemoryLink};

use crate::{
    Rt,
    clock::Clock,
    ends::{Ends, accept, client},
    faults::tap,
};

on_every_runtime!(
    a_quiet_connection_drops_a_send_that_is_never_answered,
    a_hook_that_holds_its_own_stream_is_dropped_at_the_end,
    connections_that_nobody_accepts_keep_a_bounded_number_of_bytes,
);

/// Until then the link keeps what it holds for that Prepare, such as one of its few sockets.
async fn a_quiet_connection_drops_a_send_that_is_never_answered(runtime: Rt) {
    let (clock, (near, far)) = (Clock::stopped(&runtime), MemoryLink::pair());
    let (tell, swallowed) = oneshot::channel();
    let tell = Mutex::new(Some(tell));
    let near = tap(near, move |prepare, link| {
        let tell = tell.lock().unwrap().take_if(|_| prepare.amount == 77);
        async move {
            let Some(tell) = tell else { return link.send(prepare).await };
            let (_socket, released) = oneshot::channel::<()>();
            tell.send(released).unwrap();
            pending().await
        }
    });
    let alice = client(&clock.runtime(), "test.alice", near).await;
    let alice = alice.with_config(Config::new().idle_timeout(None));
    let ends = Ends { alice, bob: client(&runtime, "test.bob", far).await };
    let server = ends.open_server().listen().unwrap();
    let stream = ends.connect(&server).await;
    stream.pay(1000).await.unwrap();

    let (_pay, released) = (stream.pay(77), swallowed.await.unwrap());
    clock.run(Duration::from_secs(10), released).await.unwrap_err();
    assert_eq!(stream.totals().in_doubt, 77);
    assert_eq!(stream.pay(5).await.unwrap().totals().sent, 5);
}

async fn a_hook_that_holds_its_own_stream_is_dropped_at_the_end(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let server = ends.server().listen().unwrap();
    let (alice, bob) = (ends.connect(&server).await, accept(&server).await);
    // The second hook comes after the end.
    for _ in 0..2 {
        let (held, dropped) = oneshot::channel::<()>();
        let captured = (bob.clone(), held);
        bob.connection().should_fulfill(move |_| {
            let _ = &captured;
            async {}
        });
        alice.connection().close().await.unwrap();
        dropped.await.unwrap_err();
    }
}

async fn connections_that_nobody_accepts_keep_a_bounded_number_of_bytes(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let server = ends.server().listen().unwrap();
    for _ in 0..320 {
        let stream = ends.connect(&server).await;
        stream.write_all(&[0; 60_000]).await.unwrap();
        stream.connection().close().await.unwrap();
    }
    server.close().await;
    let (memory, mut kept) = (server.memory_used(), 0);
    while server.accept().await.is_some() {
        kept += 1;
    }
    // The last one may still be on its way out.
    let each = memory / kept;
    assert!((60_000..62_000).contains(&each), "{kept} connections hold {memory} bytes");
    assert!(memory.abs_diff(16 << 20) <= each, "{kept} connections hold {memory} bytes");
}
