//! No wait hangs, and a dropped one loses nothing.

use std::time::Duration;

use futures_channel::oneshot;
use futures_util::{
    AsyncReadExt, FutureExt,
    future::{BoxFuture, join_all},
};
use ilp_stream_conformance::{on_every_runtime, pattern};
use ilp_stream_tokio::{Config, Link, Order, Stream, link::MemoryLink};

use crate::{
    Rt,
    ends::{Desk, Ends, accept, credentials, spawn},
    faults::tap,
};

on_every_runtime!(
    every_wait_ends_when_the_connection_is_lost,
    dropped_reads_accepts_and_opens_lose_nothing,
    a_dropped_pay_books_what_is_in_flight_and_withdraws_the_rest,
    a_dropped_payment_sends_no_more,
    a_dropped_charge_leaves_its_room_to_the_next,
);

/// Every wait there is. Each gives whether it reported the loss.
fn waits(stream: &Stream) -> Vec<BoxFuture<'static, bool>> {
    fn wait<F>(stream: &Stream, call: impl FnOnce(Stream) -> F) -> BoxFuture<'static, bool>
    where
        F: Future<Output = bool> + Send + 'static,
    {
        call(stream.clone()).boxed()
    }
    vec![
        wait(stream, async |it| it.read(&mut [0]).await.is_err()),
        wait(stream, async |it| it.write_all(&[0; 100_000]).await.is_err()),
        wait(stream, async |it| it.flush().await.is_err()),
        wait(stream, async |it| it.pay(5).await.is_err()),
        wait(stream, async |it| it.charge(5).await.is_err()),
        wait(stream, async |it| it.next_money().await.is_none()),
        wait(stream, async |it| it.closed().await.is_err()),
        wait(stream, async |it| it.connection().open_stream().await.is_err()),
        wait(stream, async |it| it.connection().accept_stream().await.is_none()),
        wait(stream, async |it| it.connection().closed().await.is_err()),
    ]
}

async fn every_wait_ends_when_the_connection_is_lost(runtime: Rt) {
    for loss in ["peer aborts", "we abort", "link breaks", "client closes"] {
        println!("{loss}");
        let (near, far) = MemoryLink::pair();
        let far = tap(far, async |prepare, link| link.send(prepare).await);
        let mut ends = Ends::over(&runtime, (near, far.clone())).await;
        ends.alice = ends.alice.with_config(Config::new().send_buffer(30_000));
        let server = ends.server().config(Config::new().stream_window(16_384)).listen().unwrap();
        let (alice, bob) = (ends.connect(&server).await, accept(&server).await);

        // One stream has bytes that nobody has read, and the others use up the stream ids.
        let mut unread = alice.connection().open_stream().await.unwrap();
        let writer = bob.connection().accept_stream().await.unwrap();
        writer.write_all(b"kept").await.unwrap();
        writer.flush().await.unwrap();
        writer.charge_up_to(40).unwrap();
        unread.pay(40).await.unwrap();
        let _others = open_all(&alice);
        alice.write_all(&[0; 20_000]).await.unwrap();

        let mut parked = Vec::new();
        for mut wait in waits(&alice) {
            let (tell, is_parked) = oneshot::channel();
            parked.push(spawn(&runtime, async move {
                tell.send((&mut wait).now_or_never().is_none()).unwrap();
                wait.await
            }));
            assert!(is_parked.await.unwrap(), "wait {} ended at once", parked.len());
        }
        match loss {
            "peer aborts" => bob.connection().abort("gone"),
            "we abort" => alice.connection().abort("gone"),
            "link breaks" => far.close().await,
            _ => ends.alice.close().await,
        }
        assert_eq!(join_all(parked).await, [true; 10]);
        assert_eq!(join_all(waits(&alice)).await, [true; 10]);

        let mut bytes = Vec::new();
        unread.read_to_end(&mut bytes).await.unwrap_err();
        assert_eq!((&bytes[..], unread.totals().sent), (&b"kept"[..], 40));
        assert_eq!(alice.connection().totals().sent, 40);
    }
}

/// Opens streams until the peer allows no more.
fn open_all(stream: &Stream) -> Vec<Stream> {
    std::iter::from_fn(|| stream.connection().open_stream().now_or_never()?.ok()).collect()
}

async fn dropped_reads_accepts_and_opens_lose_nothing(runtime: Rt) {
    let (alice, bob, server) = Ends::new(&runtime).await.streams().await;
    let (bytes, mut read, mut buffer) = (pattern(8, 1000), Vec::new(), [0; 7]);
    let mut opened = open_all(&alice);
    let mut accepted = Vec::new();
    for byte in &bytes {
        alice.write_all(&[*byte]).await.unwrap();
        let len = bob.read(&mut buffer).now_or_never().map_or(0, Result::unwrap);
        read.extend(&buffer[..len]);
        accepted.extend(bob.connection().accept_stream().now_or_never().flatten());
        assert!(alice.connection().open_stream().now_or_never().is_none());
        assert!(server.accept().now_or_never().is_none());
    }
    alice.close().await.unwrap();
    bob.clone().read_to_end(&mut read).await.unwrap();
    assert_eq!(read, bytes);

    let far = bob.connection().clone();
    drop(bob);
    opened.push(alice.connection().open_stream().await.unwrap());
    while accepted.len() < opened.len() {
        accepted.push(far.accept_stream().await.unwrap());
    }
    let ids = |streams: &[Stream]| streams.iter().map(|it| it.id().get()).collect::<Vec<_>>();
    let mut accepted = ids(&accepted);
    accepted.sort_unstable();
    assert_eq!((ids(&opened), &accepted), ((3..=21).step_by(2).collect(), &ids(&opened)));
}

async fn a_dropped_pay_books_what_is_in_flight_and_withdraws_the_rest(runtime: Rt) {
    let ends = Ends::in_hundreds(&runtime).await;
    let (server, mut desk) = Desk::listen(ends.open_server());
    let alice = ends.connect(&server).await;
    let pay = alice.pay(1000);
    desk.accept(3).await;
    let in_flight = desk.next().await;
    assert_eq!((alice.totals().sent, alice.totals().in_flight), (300, 100));
    drop(pay);
    in_flight.accept().await.unwrap();
    let totals = alice.close().await.unwrap();
    assert_eq!((totals.sent, totals.in_flight, totals.unsent), (400, 0, 0));
    assert_eq!(server.close().await.received, 400);
}

async fn a_dropped_payment_sends_no_more(runtime: Rt) {
    let ends = Ends::in_hundreds(&runtime).await;
    let (server, mut desk) = Desk::listen(ends.open_server());
    let payment = ends.alice.pay(&credentials(&server), Order::send(1000));
    desk.accept(3).await;
    let in_flight = desk.next().await;
    drop(payment);
    in_flight.accept().await.unwrap();
    // The sender says goodbye, cleanly or not, once it has nothing more to send.
    let bob = server.accept().await.unwrap();
    let _ = bob.closed().await;
    assert!(desk.is_empty() && bob.totals().received == 400);
}

async fn a_dropped_charge_leaves_its_room_to_the_next(runtime: Rt) {
    let (alice, bob, _server) = Ends::new(&runtime).await.streams().await;
    bob.charge(100).timeout(Duration::ZERO).await.unwrap_err();
    drop(bob.charge(100));
    let charge = bob.charge(100);
    alice.pay_up_to(1000).unwrap();
    charge.await.unwrap();
    assert_eq!(alice.close().await.unwrap().sent, 100);
}
