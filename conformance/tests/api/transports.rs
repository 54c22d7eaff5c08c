//! Money and data over every form of link, and between runtimes.

use futures_util::{AsyncReadExt, future::join};
use ilp_stream_conformance::{
    on_async_std, on_every_adapter, on_every_runtime, on_smol, on_tokio, pattern,
};
use ilp_stream_tokio::{
    Error, Link, Order, Prepare, Reply,
    link::{BtpConfig, BtpLink, BtpListener, BtpListenerConfig, MemoryLink, SendError, SharedLink},
};

use crate::{
    Rt,
    ends::{Ends, client, credentials},
    pairs::{FORMS, any_port},
};

on_every_runtime!(
    a_stream_works_over_every_link,
    a_payment_works_over_every_link,
    a_send_only_link_pays_and_writes,
);
// Simulated sockets reach no real one.
on_every_adapter!(it_talks_to_every_other_runtime);

/// A client on the runtime `near`, and its listener's end on `far`.
pub(crate) async fn btp(near: &Rt, far: &Rt) -> (SharedLink, SharedLink) {
    let listener = BtpListener::bind(far.clone(), BtpListenerConfig::new(any_port()).any_token())
        .await
        .unwrap();
    let config = BtpConfig::new(&format!("btp+ws://{}", listener.local_addr())).unwrap();
    let link = BtpLink::connect(near.clone(), config).await.unwrap();
    (SharedLink::new(link), SharedLink::new(listener.accept().await.unwrap().0))
}

async fn exchange(ends: Ends) {
    let (mut alice, mut bob, server) = ends.streams().await;
    let (paid, charged) = join(alice.pay(1000), bob.charge(1000)).await;
    assert_eq!((paid.unwrap().totals().sent, charged.unwrap().totals().received), (1000, 1000));
    bob.pay_up_to(300).unwrap();
    alice.charge(300).await.unwrap();

    let (up, down) = (pattern(1, 100_000), pattern(2, 100_000));
    alice.write_all(&up).await.unwrap();
    bob.write_all(&down).await.unwrap();
    let (mut at_alice, mut at_bob) = (vec![0; down.len()], Vec::new());
    let alice_reads = async {
        alice.read_exact(&mut at_alice).await.unwrap();
        alice.close().await.unwrap()
    };
    let (totals, read) = join(alice_reads, bob.read_to_end(&mut at_bob)).await;
    read.unwrap();
    assert!(at_bob == up && at_alice == down);
    assert_eq!((totals.sent, totals.received, bob.balance()), (1000, 300, 700));
    alice.connection().close().await.unwrap();
    assert_eq!(server.close().await.received, 1000);
}

async fn a_stream_works_over_every_link(runtime: Rt) {
    for form in FORMS {
        exchange(Ends::over(&runtime, form.pair(&runtime).await).await).await;
    }
}

async fn a_payment_works_over_every_link(runtime: Rt) {
    for form in FORMS {
        let ends = Ends::over(&runtime, form.pair(&runtime).await).await;
        let server = ends.open_server().should_fulfill(async |ticket| {
            ticket.accept().await.unwrap();
        });
        let server = server.listen().unwrap();
        let report = ends.alice.pay(&credentials(&server), Order::deliver(1250)).await.unwrap();
        assert_eq!((report.totals().sent, report.totals().delivered), (1250, 1250));
        assert_eq!(server.close().await.received, 1250);
    }
}

async fn it_talks_to_every_other_runtime(near: Rt) {
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let tokio = tokio.unwrap();
    let on_tokio = ilp_stream_tokio::runtime_on(tokio.handle().clone());
    for far in [on_tokio, ilp_stream_smol::runtime(), ilp_stream_async_std::runtime()] {
        let links = btp(&near, &far).await;
        let alice = client(&near, "test.alice", links.0).await;
        let bob = client(&far, "test.bob", links.1).await;
        exchange(Ends { alice, bob }).await;
    }
    tokio.shutdown_background();
}

async fn a_send_only_link_pays_and_writes(runtime: Rt) {
    struct SendOnly(MemoryLink);
    impl Link for SendOnly {
        async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
            self.0.send(prepare).await
        }
    }
    let (near, far) = MemoryLink::pair();
    let ends = Ends::over(&runtime, (SendOnly(near), far)).await;
    assert!(matches!(ends.alice.server().listen(), Err(Error::Listen(_))));
    let (alice, mut bob, _server) = ends.streams().await;
    assert_eq!(bob.connection().peer_address(), None);
    for error in [alice.read(&mut [0]).await.unwrap_err(), alice.charge(1).await.unwrap_err()] {
        assert_eq!(error.stream_error(), Some(&ilp_stream_tokio::StreamError::CannotReceive));
    }

    // Bob cannot call, so Alice learns of his limits only by asking.
    let (paid, bytes, mut read) = (alice.pay(500), pattern(3, 100_000), Vec::new());
    alice.write_all(&bytes).await.unwrap();
    bob.charge(500).await.unwrap();
    let (closed, _) = join(alice.close(), bob.read_to_end(&mut read)).await;
    assert_eq!((paid.await.unwrap().totals().sent, closed.unwrap().delivered), (500, 500));
    assert!(read == bytes);
}

/// Whether a hook's task is on a tokio runtime, over each form of link. Timers and sockets of
/// tokio's would panic in a task that is not.
async fn tasks_are_on_tokio(runtime: Rt) -> Vec<bool> {
    let mut answers = Vec::new();
    for form in FORMS {
        let ends = Ends::over(&runtime, form.pair(&runtime).await).await;
        let server = ends.open_server().should_fulfill(async |ticket| {
            match tokio::runtime::Handle::try_current() {
                Ok(_) => ticket.refuse("on tokio"),
                Err(_) => ticket.accept().await.unwrap(),
            }
        });
        let server = server.listen().unwrap();
        answers.push(ends.alice.pay(&credentials(&server), Order::send(100)).await.is_err());
    }
    answers
}

#[test]
fn only_the_tokio_adapter_runs_on_tokio() {
    on_tokio(async |runtime| assert_eq!(tasks_are_on_tokio(runtime).await, [true; FORMS.len()]));
    on_smol(async |runtime| assert_eq!(tasks_are_on_tokio(runtime).await, [false; FORMS.len()]));
    on_async_std(async |runtime| {
        assert_eq!(tasks_are_on_tokio(runtime).await, [false; FORMS.len()])
    });
}
