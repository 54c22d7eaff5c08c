//! One-shot payments, and the stateless server.

use ilp_stream_conformance::{on_every_adapter, on_every_runtime};
use ilp_stream_tokio::{
    CredentialOptions, Fulfill, Link, Order, ReceiptKey, Reject, Reply, ServerSecret, Settlement,
    StreamError, StreamId,
    link::{MemoryLink, SendError},
    rng,
    sans_io::wire::{Frame, Keys, StreamPacket},
};

use crate::{
    Rt,
    ends::{Desk, Ends, cause, credentials, peer_reason, usd},
    faults::{capped, tap},
};

on_every_runtime!(
    a_quote_moves_nothing_and_is_paid_later,
    a_payment_is_watched_cancelled_and_resumed,
    a_lost_reply_is_in_doubt_until_it_is_settled,
    any_stateless_server_with_the_secret_takes_the_money,
    a_stateless_hook_sees_the_data_and_gives_its_reason,
    a_receive_limit_of_two_to_the_64_reads_as_the_largest,
);
// A task that panics fails a simulation.
on_every_adapter!(a_link_that_panics_ends_the_payment_in_doubt);

async fn a_quote_moves_nothing_and_is_paid_later(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let ends = Ends::over(&runtime, (capped(near, 100), far)).await;
    let server = ends.open_server().listen().unwrap();
    let to = credentials(&server);
    let quote = ends.alice.quote(&to, Order::deliver(5000)).await.unwrap();
    assert_eq!((quote.max_packet(), quote.min_delivery()), (Some(100), 5000));
    assert_eq!(server.totals().received, 0);
    assert_eq!(ends.alice.pay(&to, quote).await.unwrap().totals().delivered, 5000);
    assert_eq!((server.totals().received, server.totals().packets), (5000, 50));
}

async fn a_payment_is_watched_cancelled_and_resumed(runtime: Rt) {
    let ends = Ends::in_hundreds(&runtime).await;
    let (server, mut desk) = Desk::listen(ends.open_server());
    let payment = ends.alice.pay(&credentials(&server), Order::send(1000));
    desk.accept(3).await;
    let fourth = desk.next().await;
    assert_eq!(payment.progress().await.map(|totals| totals.sent), Some(300));
    assert_eq!((payment.totals().in_flight, payment.packets_in_flight()), (100, 1));
    assert_eq!(
        (payment.quote().unwrap().max_send(), payment.receiver_asset()),
        (1000, Some(usd()))
    );

    payment.cancel();
    fourth.accept().await.unwrap();
    let error = payment.finished().await.unwrap_err();
    assert_eq!(error.stream_error(), Some(&StreamError::Cancelled));
    let earlier = error.totals().unwrap();
    assert_eq!((earlier.sent, earlier.unsent), (400, 600));
    while payment.progress().await.is_some() {}

    let rest = ends.alice.pay(&credentials(&server), Order::send(1000).resume(earlier));
    desk.accept(6).await;
    assert_eq!((rest.await.unwrap().totals().sent, server.totals().received), (1000, 1000));
}

async fn a_lost_reply_is_in_doubt_until_it_is_settled(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let lossy =
        tap(near, async |prepare, link| match (prepare.amount, link.send(prepare).await?) {
            (1.., Reply::Fulfill(_)) => Err(SendError::lost("the cable was cut")),
            (_, reply) => Ok(reply),
        });
    let ends = Ends::over(&runtime, (lossy, far)).await;
    let server = ends.server().stateless().listen().unwrap();
    let payment = ends.alice.pay(&credentials(&server), Order::send(100));
    assert!(payment.finished().await.unwrap_err().is_in_doubt());
    assert_eq!((payment.totals().in_doubt, server.totals().received), (100, 100));
    payment.settle(payment.doubts()[0].id, Settlement::Paid).unwrap();
    assert_eq!((payment.totals().sent, payment.doubts().len()), (100, 0));
}

async fn a_link_that_panics_ends_the_payment_in_doubt(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let broken = tap(near, async |prepare, link| {
        let (amount, reply) = (prepare.amount, link.send(prepare).await?);
        assert!(amount == 0 || matches!(reply, Reply::Reject(_)), "a bug in the user's link");
        Ok(reply)
    });
    let ends = Ends::over(&runtime, (broken, far)).await;
    let server = ends.open_server().listen().unwrap();
    let paid = ends.alice.pay(&credentials(&server), Order::send(100)).await;
    assert_eq!(paid.unwrap_err().totals().unwrap().in_doubt, 100);
    let paid = ends.connect(&server).await.pay(100).await;
    assert_eq!(paid.unwrap_err().totals().unwrap().in_doubt, 100);
}

async fn any_stateless_server_with_the_secret_takes_the_money(runtime: Rt) {
    let [old, new] = [(); 2].map(|()| ServerSecret::generate(&mut rng()));
    let issuing = Ends::new(&runtime).await;
    let to = credentials(&issuing.server().stateless().secret(old.clone()).listen().unwrap());

    let ends = Ends::new(&runtime).await;
    let server =
        ends.server().stateless().secret(new.clone()).retired_secret(old).listen().unwrap();
    ends.alice.pay(&to, Order::send(900)).await.unwrap();
    assert_eq!((server.connection_count(), server.close().await.received), (0, 900));
    assert!(server.accept().await.is_none());

    let ends = Ends::new(&runtime).await;
    let _server = ends.server().stateless().secret(new).listen().unwrap();
    let paid = ends.alice.pay(&to, Order::send(900)).await;
    assert!(matches!(cause(paid), StreamError::WrongSecret(_)));
}

async fn a_stateless_hook_sees_the_data_and_gives_its_reason(runtime: Rt) {
    let ends = Ends::in_hundreds(&runtime).await;
    let (server, mut desk) = Desk::listen(ends.server().stateless());
    let key = ReceiptKey::generate(&mut rng());
    let to = server.credentials(&CredentialOptions::new().tag("order-7").receipts(key.clone()));
    let payment = ends.alice.pay(&to.unwrap(), Order::send(300).application_data("two teas"));

    let first = desk.next().await;
    assert_eq!((first.tag(), first.application_data()), (Some("order-7"), &b"two teas"[..]));
    first.accept_with_totals(vec![(StreamId::new(1), 4100)]).await.unwrap();
    desk.next().await.refuse("sold out");

    let ending = payment.await;
    let Err(ilp_stream_tokio::Error::Incomplete(report)) = &ending else { panic!("{ending:?}") };
    assert_eq!((report.totals().sent, key.verify(report.receipt().unwrap())), (100, Ok(4100)));
    assert_eq!(peer_reason(ending), "sold out");
}

async fn a_receive_limit_of_two_to_the_64_reads_as_the_largest(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let ends = Ends::over(&runtime, (MemoryLink::pair().0, far)).await;
    let server = ends.server().stateless().listen().unwrap();
    let to = credentials(&server);
    let secret = to.secret().clone();
    let boundless = tap(near, move |prepare, link| {
        let keys = Keys::derive(&secret);
        async move {
            Ok(match link.send(prepare).await? {
                Reply::Fulfill(fulfill) => {
                    Fulfill { data: advertise(&keys, &fulfill.data).into(), ..fulfill }.into()
                }
                Reply::Reject(reject) => {
                    let data = advertise(&keys, reject.data()).into();
                    Reject::with_data(reject, data).into()
                }
            })
        }
    });
    let alice = crate::ends::client(&runtime, "test.alice", capped(boundless, 100)).await;
    assert_eq!(alice.pay(&to, Order::send(1000)).await.unwrap().totals().delivered, 1000);
}

/// Seals a reply again, with its asset and a receive limit of 2^64 as its only frames.
fn advertise(keys: &Keys, envelope: &[u8]) -> Vec<u8> {
    let plaintext = keys.open(envelope).unwrap();
    let reply = StreamPacket::decode(&plaintext).unwrap();
    let asset = Frame::ConnectionAssetDetails { code: "USD", scale: 2 };
    let filler = Frame::ConnectionMaxData { max_offset: 0 };
    let frames = [asset, filler];
    let mut bytes =
        StreamPacket::new(reply.packet_type(), reply.sequence(), reply.amount(), &frames).to_vec();
    // Our encoder cannot write nine bytes, so this StreamMaxMoney replaces the filler's four.
    bytes.truncate(bytes.len() - 4);
    bytes.extend([0x12, 14, 1, 1, 9, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0]);
    keys.seal(&bytes, &mut rng()).to_vec()
}
