//! A receiver that stops loses no Fulfill.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_channel::{mpsc, oneshot};
use futures_util::{FutureExt, StreamExt, future::pending, stream};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    AcceptError, Config, Error, ErrorCode, Link, Order, Reply, ServerBuilder, ServerSecret, Ticket,
    link::{HttpConfig, HttpLink, MemoryLink, SharedLink},
    rng,
};

use crate::{
    Rt,
    ends::{Desk, Ends, accept, client, credentials, money, send},
    faults::{Faulty, capped, tap},
    pairs::{Form, TOKEN, any_port},
    transports::btp,
};

on_every_runtime!(
    a_receiver_may_exit_as_soon_as_it_is_paid,
    open_tickets_finish_and_then_connections_and_the_link_close,
    a_client_without_an_address_is_sent_nothing,
    neither_a_stuck_hook_nor_a_silent_client_holds_it_up,
    a_dropped_server_makes_way_for_the_next,
    a_payment_waits_for_a_receiver_that_does_not_listen_yet,
    two_hundred_closes_under_load_lose_nothing,
    two_hundred_closes_without_linger_lose_nothing,
);

async fn a_payment_waits_for_a_receiver_that_does_not_listen_yet(runtime: Rt) {
    let secret = ServerSecret::generate(&mut rng());
    let listen = |ends: &Ends| ends.server().stateless().secret(secret.clone()).listen().unwrap();
    let to = credentials(&listen(&Ends::new(&runtime).await));

    let (near, far) = MemoryLink::pair();
    let (rejected, mut rejects) = mpsc::unbounded();
    let watched = tap(near, move |prepare, link| {
        let rejected = rejected.clone();
        async move {
            let reply = link.send(prepare).await;
            let _ = rejected.unbounded_send(());
            reply
        }
    });
    let restarted = Ends::over(&runtime, (watched, far)).await;
    let payment = restarted.alice.pay(&to, Order::send(100));
    rejects.next().await;
    let _server = listen(&restarted);
    assert_eq!(payment.await.unwrap().totals().delivered, 100);
}

async fn a_receiver_may_exit_as_soon_as_it_is_paid(runtime: Rt) {
    for _ in 0..10 {
        let process = Faulty::new(&runtime);
        let (near, far) = btp(&runtime, &process.runtime()).await;
        let bob = client(&process.runtime(), "test.bob", far).await;
        let ends = Ends { alice: client(&runtime, "test.alice", near).await, bob };
        let (alice, bob, _server) = ends.streams().await;
        let pay = alice.pay(100);
        bob.charge(100).await.unwrap();
        process.quirks().has_exited = true;
        assert_eq!(pay.await.unwrap().totals().delivered, 100);
    }
}

async fn open_tickets_finish_and_then_connections_and_the_link_close(runtime: Rt) {
    let (near, far) = Form::Btp { tls: false }.pair(&runtime).await;
    let ends = Ends::over(&runtime, (near, far.clone())).await;
    let (server, mut desk) = Desk::listen(ends.open_server());
    let alice = ends.connect(&server).await;
    let pay = alice.pay(50);
    let ticket = desk.next().await;

    let mut closed = server.close().boxed();
    let another = money(&runtime, &credentials(&server), 1, 50);
    assert_eq!(send(&runtime, &ends.alice, another.clone()).await, "T99");
    assert!((&mut closed).now_or_never().is_none());
    ticket.accept().await.unwrap();
    assert_eq!((pay.await.unwrap().totals().delivered, closed.await.received), (50, 50));
    // A normal close shows that it came before the link's.
    assert_eq!(alice.connection().closed().await.unwrap().sent, 50);
    assert!(!far.send(another).await.unwrap_err().is_retryable());
}

async fn a_client_without_an_address_is_sent_nothing(runtime: Rt) {
    let ((near, far), sent) = (MemoryLink::pair(), Arc::new(AtomicU64::new(0)));
    let counter = sent.clone();
    let far = tap(far, move |_, _| {
        counter.fetch_add(1, SeqCst);
        pending()
    });
    let ends = Ends::over(&runtime, (near, far)).await;
    let server = ends.open_server().close_timeout(Duration::from_secs(3600)).listen().unwrap();
    let prepare = money(&runtime, &credentials(&server), 1, 100);
    assert_eq!(send(&runtime, &ends.alice, prepare).await, "fulfilled");
    let bob = accept(&server).await;
    assert_eq!(server.close().await.received, 100);
    // Had the server waited until it gave up, this would be an error.
    assert_eq!(bob.connection().closed().await.unwrap().received, 100);
    assert_eq!(sent.load(SeqCst), 0);
}

async fn neither_a_stuck_hook_nor_a_silent_client_holds_it_up(runtime: Rt) {
    for stateless in [false, true] {
        let (near, far) = MemoryLink::pair();
        let ends = Ends::over(&runtime, (near, tap(far, |_, _| pending()))).await;
        let builder = ends.open_server().close_timeout(Duration::from_millis(200));
        let (server, mut desk) =
            Desk::listen(if stateless { builder.stateless() } else { builder });
        let _silent = ends.connect(&server).await;
        let reply = send(&runtime, &ends.alice, money(&runtime, &credentials(&server), 1, 100));
        let stuck = desk.next().await;
        assert_eq!(server.close().await.received, 0);
        assert!(!stuck.time_left().is_zero(), "the close waited for the ticket to lapse");
        assert_eq!((&*reply.await, stuck.accept().await), ("T99", Err(AcceptError::TooLate)));
    }
}

async fn a_dropped_server_makes_way_for_the_next(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let (alice, _bob, first) = ends.streams().await;
    assert!(matches!(ends.server().listen(), Err(Error::Listen(_))));
    drop(first);
    let second = ends.open_server().listen().unwrap();
    alice.connection().closed().await.unwrap();
    ends.alice.pay(&credentials(&second), Order::send(100)).await.unwrap();
}

async fn two_hundred_closes_under_load_lose_nothing(runtime: Rt) {
    close_many_times(&runtime, |builder| builder).await;
}

async fn two_hundred_closes_without_linger_lose_nothing(runtime: Rt) {
    close_many_times(&runtime, |builder| builder.linger(Duration::ZERO)).await;
}

async fn close_many_times(runtime: &Rt, set_up: fn(ServerBuilder) -> ServerBuilder) {
    let runs = stream::iter(0..200);
    runs.for_each_concurrent(20, |run| close_under_load(runtime, run, set_up)).await;
}

/// The runs take turns at BTP and HTTP, and at a stream, a payment and a stateless server.
async fn close_under_load(runtime: &Rt, run: usize, set_up: fn(ServerBuilder) -> ServerBuilder) {
    let (near, far) = match run % 2 {
        0 => btp(runtime, runtime).await,
        _ => http(runtime).await,
    };
    let (t99, mut t99s) = mpsc::unbounded();
    let near = tap(capped(near, 10), move |prepare, link| {
        let t99 = t99.clone();
        async move {
            let reply = link.send(prepare).await?;
            if matches!(&reply, Reply::Reject(it) if it.code() == ErrorCode::T99_APPLICATION_ERROR)
            {
                let _ = t99.unbounded_send(());
            }
            Ok(reply)
        }
    });
    let ends = Ends::over(runtime, (near, far)).await;
    let (books, held) = Books::holding_ticket(3 + run as u64 % 7);
    let builder = ends.bob.server().config(Config::new().receive_max(u64::MAX));
    let builder = set_up(if run % 3 == 2 { builder.stateless() } else { builder });
    let hook = books.clone();
    let server = builder.should_fulfill(move |ticket| hook.clone().book(ticket)).listen().unwrap();

    let close = async {
        let release = held.await.unwrap();
        assert!(books.accepted.load(SeqCst) > 0);
        let closed = server.close();
        t99s.next().await.unwrap();
        release.send(()).unwrap();
        closed.await.received
    };
    let (received, ending) = if run.is_multiple_of(3) {
        let stream = ends.connect(&server).await;
        let mut pay = stream.pay(1_000_000_000);
        let received = close.await;
        pay.cancel();
        (received, pay.await)
    } else {
        let payment = ends.alice.pay(&credentials(&server), Order::send(1_000_000_000));
        let received = close.await;
        payment.cancel();
        (received, payment.await)
    };
    let delivered = ending.unwrap_err().totals().unwrap().delivered;
    assert_eq!((delivered, received), (books.accepted.load(SeqCst), delivered.into()), "run {run}");
    assert_eq!(books.unconfirmed.load(SeqCst), 0, "run {run}");
}

async fn http(runtime: &Rt) -> (SharedLink, SharedLink) {
    let far = HttpConfig::receive_only(any_port()).token(TOKEN);
    let far = HttpLink::open(runtime.clone(), far).await.unwrap();
    let near = HttpConfig::new(&format!("http://{}", far.local_addr().unwrap())).unwrap();
    let near = HttpLink::open(runtime.clone(), near.token(TOKEN).max_connections(8)).await.unwrap();
    (SharedLink::new(near), SharedLink::new(far))
}

/// A hook that accepts everything, and keeps one ticket open until it is released.
struct Books {
    accepted: AtomicU64,
    unconfirmed: AtomicU64,
    hold_after: u64,
    holder: Mutex<Option<oneshot::Sender<oneshot::Sender<()>>>>,
}

impl Books {
    fn holding_ticket(packets: u64) -> (Arc<Self>, oneshot::Receiver<oneshot::Sender<()>>) {
        let (holder, held) = oneshot::channel();
        let [accepted, unconfirmed] = [0, 0].map(AtomicU64::new);
        let holder = Mutex::new(Some(holder));
        (Arc::new(Self { accepted, unconfirmed, hold_after: packets * 10, holder }), held)
    }

    async fn book(self: Arc<Self>, ticket: Ticket) {
        let is_due = self.accepted.load(SeqCst) >= self.hold_after;
        let holder = self.holder.lock().unwrap().take_if(|_| is_due);
        if let Some(holder) = holder {
            let (release, released) = oneshot::channel();
            holder.send(release).unwrap();
            released.await.unwrap();
        }
        self.accepted.fetch_add(ticket.amount(), SeqCst);
        self.unconfirmed.fetch_add(1, SeqCst);
        if ticket.accept().await.is_ok() {
            self.unconfirmed.fetch_sub(1, SeqCst);
        }
    }
}
