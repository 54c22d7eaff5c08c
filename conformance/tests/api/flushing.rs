//! A wait after which the program may exit ends only when every reply is written.

use std::sync::{Arc, Barrier};

use futures_util::{AsyncWriteExt, FutureExt};
use ilp_stream_conformance::{on_every_adapter, on_every_runtime};
use ilp_stream_tokio::{
    Link, Prepare,
    link::{Handover, Incoming, MemoryLink},
};
use smol::lock::Mutex;

use crate::{
    Rt,
    ends::{Desk, Ends, accept, credentials, money, send},
    faults::Sent,
};

on_every_runtime!(closing_through_the_io_traits_waits_for_the_link);
// Virtual time does not wait for another thread.
on_every_adapter!(a_charge_waits_for_a_fulfill_that_another_thread_still_holds);

struct Slow {
    link: MemoryLink,
    /// The thread that hands over the reply to a packet of 60 stops here twice.
    barrier: Arc<Barrier>,
    /// `flush` waits for this.
    writing: Arc<Mutex<()>>,
}

impl Link for Slow {
    async fn send(&self, prepare: Prepare) -> Sent {
        self.link.send(prepare).await
    }

    fn can_receive(&self) -> bool {
        true
    }

    async fn receive(&self) -> Option<Incoming> {
        let (prepare, responder) = self.link.receive().await?.into_parts();
        let barrier = (prepare.amount == 60).then(|| self.barrier.clone());
        Some(Incoming::new(prepare, move |reply, confirmation| {
            if let Some(barrier) = barrier {
                barrier.wait();
                barrier.wait();
            }
            responder.respond(reply);
            confirmation.report(Handover::Sent);
        }))
    }

    async fn flush(&self) {
        self.writing.lock().await;
    }
}

async fn slow_ends(runtime: &Rt) -> (Ends, Arc<Barrier>, Arc<Mutex<()>>) {
    let ((near, link), barrier, writing) =
        (MemoryLink::pair(), Arc::new(Barrier::new(2)), Arc::default());
    let far = Slow { link, barrier: barrier.clone(), writing: Arc::clone(&writing) };
    (Ends::over(runtime, (near, far)).await, barrier, writing)
}

async fn a_charge_waits_for_a_fulfill_that_another_thread_still_holds(runtime: Rt) {
    let (ends, barrier, _) = slow_ends(&runtime).await;
    let (server, mut desk) = Desk::listen(ends.server());
    let to = credentials(&server);
    send(&runtime, &ends.alice, money(&runtime, &to, 1, 0)).await;
    let bob = accept(&server).await;
    let mut charge = bob.charge(100);
    let first_reply = send(&runtime, &ends.alice, money(&runtime, &to, 2, 60));
    let first = desk.next().await;
    let preempted = std::thread::spawn(move || drop(first.accept()));
    barrier.wait();

    let _second_reply = send(&runtime, &ends.alice, money(&runtime, &to, 3, 40));
    desk.accept(1).await;
    let ended_early = (&mut charge).now_or_never().is_some();
    barrier.wait();
    assert!(!ended_early);
    assert_eq!((charge.await.unwrap().totals().received, &*first_reply.await), (100, "fulfilled"));
    preempted.join().unwrap();
}

async fn closing_through_the_io_traits_waits_for_the_link(runtime: Rt) {
    let (ends, _, writing) = slow_ends(&runtime).await;
    let (alice, mut bob, _server) = ends.streams().await;
    let unwritten = writing.lock().await;
    alice.close().await.unwrap();
    assert_eq!(bob.next_money().await, None);
    assert!(AsyncWriteExt::close(&mut bob).now_or_never().is_none());
    drop(unwritten);
    AsyncWriteExt::close(&mut bob).await.unwrap();
}
