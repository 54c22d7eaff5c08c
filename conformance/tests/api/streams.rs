//! The calls on streams and connections.

use std::{io, time::Duration};

use futures_util::{FutureExt, future::join};
use ilp_stream_conformance::{on_every_runtime, pattern};
use ilp_stream_tokio::{
    Config, CredentialOptions, Credentials, Error, Link, MoneyEvent, Ratio, ReceiptKey, Settlement,
    SharedSecret, StreamError,
    link::{MemoryLink, SendError},
    rng,
};

use crate::{
    Rt,
    ends::{Ends, accept, cause, credentials, peer_reason, usd},
    faults::tap,
};

on_every_runtime!(
    a_connection_describes_itself_and_keeps_its_secret,
    money_events_follow_the_totals,
    an_allowance_that_cannot_leave_is_reported,
    a_call_that_times_out_has_its_totals,
    totals_beyond_64_bits_are_errors,
    an_overshoot_lets_a_sender_round_up,
    either_end_opens_streams_within_the_limit,
    flush_waits_for_the_peer,
    the_futures_io_traits_work,
    the_tokio_traits_work,
    an_abort_is_an_error_and_never_an_end_of_stream,
    dropping_the_handles_delivers_and_closes,
    a_wrong_secret_or_address_is_named,
    money_in_doubt_waits_to_be_settled,
    a_close_that_fails_has_the_totals,
);

async fn a_connection_describes_itself_and_keeps_its_secret(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    assert_eq!((ends.alice.address().as_str(), ends.alice.asset()), ("test.alice", &usd()));
    let (server, key) = (ends.open_server().listen().unwrap(), ReceiptKey::generate(&mut rng()));
    let to = server.credentials(&CredentialOptions::new().tag("order-7").receipts(key.clone()));
    let to = to.unwrap();
    let alice = ends.alice.connect(to.address().clone(), to.secret().clone()).await.unwrap();
    alice.pay(250).await.unwrap();
    let bob = accept(&server).await;
    let (near, far) = (alice.connection(), bob.connection());

    assert_eq!((alice.id().get(), bob.id().get()), (1, 1));
    assert_eq!((near.tag(), far.tag().as_deref()), (None, Some("order-7")));
    assert_eq!(server.issuer().tag(to.address()).as_deref(), Some("order-7"));
    assert_eq!((near.peer_asset(), far.peer_asset()), (Some(usd()), Some(usd())));
    assert_eq!(near.peer_address().as_ref(), Some(to.address()));
    assert!(far.peer_address().unwrap().as_str().starts_with("test.alice."));
    assert_eq!(near.rate_floor(), Some(Ratio::percent(99)));
    assert_eq!((near.totals().sent, far.totals().received), (250, 250));
    assert_eq!(key.verify(&alice.receipt().unwrap()), Ok(250));
    assert_eq!((server.totals().received, server.connection_count()), (250, 1));

    let shown = format!("{:?} {server:?} {alice:?} {near:?} {to:?} {:?}", ends.alice, alice.pay(1));
    let bytes = to.secret().expose_bytes();
    let spellings = [to.secret().to_base64(), hex::encode(bytes), format!("{bytes:?}")];
    assert!(!spellings.iter().any(|secret| shown.contains(secret)), "{shown}");
}

async fn money_events_follow_the_totals(runtime: Rt) {
    let (alice, bob, _server) = Ends::new(&runtime).await.streams().await;
    bob.charge_up_to(70).unwrap();
    alice.pay_up_to(70).unwrap();
    assert_eq!(bob.next_money().await, Some(MoneyEvent::Received(70)));
    assert_eq!(alice.next_money().await, Some(MoneyEvent::Sent(70)));
    assert_eq!((alice.totals().delivered, bob.totals().received), (70, 70));
    alice.close().await.unwrap();
    assert_eq!((alice.next_money().await, bob.next_money().await), (None, None));
}

async fn an_allowance_that_cannot_leave_is_reported(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let halving = tap(near, async |mut prepare, link| {
        prepare.amount /= 2;
        link.send(prepare).await
    });
    let (alice, bob, _server) = Ends::over(&runtime, (halving, far)).await.streams().await;
    bob.charge_up_to(1000).unwrap();
    alice.pay_up_to(1000).unwrap();
    let event = alice.next_money().await;
    assert!(matches!(event, Some(MoneyEvent::AllowanceFailed(StreamError::RateTooLow { .. }))));
    assert_eq!((alice.totals().sent, bob.totals().received), (0, 0));
}

async fn a_call_that_times_out_has_its_totals(runtime: Rt) {
    let (alice, bob, _server) = Ends::new(&runtime).await.streams().await;
    let pay = alice.pay(1000);
    bob.charge(400).await.unwrap();
    let error = pay.timeout(Duration::from_millis(10)).await.unwrap_err();
    assert_eq!(error.stream_error(), Some(&StreamError::TimedOut));
    assert_eq!(error.to_string(), "the call timed out (base units: 400 sent)");
    assert_eq!(error.totals().map(|totals| (totals.sent, totals.unsent)), Some((400, 600)));

    // The 600 were withdrawn, so only the next pay arrives.
    let mut charge = bob.charge(1000);
    alice.pay(50).await.unwrap();
    charge.cancel();
    assert_eq!(charge.await.unwrap_err().totals().unwrap().received, 50);
    assert_eq!(alice.close().await.unwrap().sent, 450);
}

async fn totals_beyond_64_bits_are_errors(runtime: Rt) {
    let (alice, _bob, _server) = Ends::new(&runtime).await.streams().await;
    let _everything = alice.pay(u64::MAX);
    assert_eq!(cause(alice.pay(1).await), StreamError::Overflow);
}

async fn an_overshoot_lets_a_sender_round_up(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let tenfold = tap(near, async |mut prepare, link| {
        prepare.amount = prepare.amount.saturating_mul(10);
        link.send(prepare).await
    });
    let (alice, bob, _server) = Ends::over(&runtime, (tenfold, far)).await.streams().await;
    bob.set_receive_overshoot(9).unwrap();
    alice.pay_up_to(100).unwrap();
    bob.charge(105).await.unwrap();
    assert_eq!((alice.close().await.unwrap().sent, bob.totals().received), (11, 110));
}

async fn either_end_opens_streams_within_the_limit(runtime: Rt) {
    let (alice, bob, _server) = Ends::new(&runtime).await.streams().await;
    let (near, far) = (alice.connection(), bob.connection());
    for id in (2..=60).step_by(2) {
        let opened = far.open_stream().await.unwrap();
        opened.write_all(&[id]).await.unwrap();
        let (accepted, mut byte) = (near.accept_stream().await.unwrap(), [0]);
        accepted.read(&mut byte).await.unwrap();
        assert_eq!((accepted.id().get(), byte), (id.into(), [id]));
    }
    near.close().await.unwrap();
    far.closed().await.unwrap();
    assert!(far.accept_stream().await.is_none());
    assert_eq!(cause(near.open_stream().await), StreamError::Closed);
}

async fn flush_waits_for_the_peer(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let server = ends.server().config(Config::new().stream_window(16_384)).listen().unwrap();
    let (alice, mut bob) = (ends.connect(&server).await, accept(&server).await);
    let (bytes, mut read) = (pattern(4, 100_000), vec![0; 100_000]);
    alice.write_all(&bytes).await.unwrap();
    futures_util::AsyncReadExt::read_exact(&mut bob, &mut read[..50_000]).await.unwrap();
    assert!(alice.flush().now_or_never().is_none());
    let rest = futures_util::AsyncReadExt::read_exact(&mut bob, &mut read[50_000..]);
    let (flushed, rest) = join(alice.flush(), rest).await;
    assert!(flushed.is_ok() && rest.is_ok() && read == bytes);
}

async fn the_futures_io_traits_work(runtime: Rt) {
    use futures_util::{AsyncReadExt, AsyncWriteExt, io::copy};
    let mut ends = Ends::new(&runtime).await;
    ends.alice = ends.alice.with_config(Config::new().send_buffer(10_000));
    let (mut alice, mut bob, _server) = ends.streams().await;
    let (bytes, mut read) = (pattern(5, 300_000), Vec::new());
    let write = async {
        copy(&bytes[..], &mut alice).await?;
        AsyncWriteExt::close(&mut alice).await
    };
    let (written, len) = join(write, bob.read_to_end(&mut read)).await;
    assert!(written.is_ok() && len.is_ok() && read == bytes);
    let error = AsyncWriteExt::write(&mut alice, b"late").await.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::BrokenPipe);
}

async fn the_tokio_traits_work(runtime: Rt) {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
    let (mut alice, mut bob, _server) = Ends::new(&runtime).await.streams().await;
    let (bytes, mut read) = (pattern(6, 300_000), Vec::new());
    let write = async {
        copy(&mut &bytes[..], &mut alice).await?;
        alice.shutdown().await
    };
    let (written, len) = join(write, bob.read_to_end(&mut read)).await;
    assert!(written.is_ok() && len.is_ok() && read == bytes);
}

async fn an_abort_is_an_error_and_never_an_end_of_stream(runtime: Rt) {
    let (alice, mut bob, _server) = Ends::new(&runtime).await.streams().await;
    alice.write_all(b"half").await.unwrap();
    alice.flush().await.unwrap();
    alice.abort("the disk failed");
    let mut read = Vec::new();
    let error = futures_util::AsyncReadExt::read_to_end(&mut bob, &mut read).await.unwrap_err();
    assert_eq!((error.kind(), &read[..]), (io::ErrorKind::ConnectionReset, &b"half"[..]));
    assert_eq!(peer_reason(Err::<(), _>(error.downcast::<Error>().unwrap())), "the disk failed");

    bob.connection().abort("closing time");
    assert_eq!(peer_reason(alice.connection().closed().await), "closing time");
}

async fn a_close_that_fails_has_the_totals(runtime: Rt) {
    let (alice, bob, _server) = Ends::new(&runtime).await.streams().await;
    bob.charge_up_to(600).unwrap();
    alice.pay(600).await.unwrap();
    bob.connection().abort("closing time");
    for closed in [alice.closed().await, alice.connection().close().await] {
        let error = closed.unwrap_err();
        assert_eq!(error.totals().map(|totals| totals.sent), Some(600));
        assert!(error.to_string().contains("600 sent"), "{error}");
    }
}

async fn dropping_the_handles_delivers_and_closes(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let (alice, mut bob, _server) = ends.streams().await;
    let (bytes, mut read) = (pattern(7, 100_000), Vec::new());
    alice.write_all(&bytes).await.unwrap();
    drop((alice, ends));
    futures_util::AsyncReadExt::read_to_end(&mut bob, &mut read).await.unwrap();
    assert!(read == bytes);
    bob.connection().closed().await.unwrap();
}

async fn a_wrong_secret_or_address_is_named(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let secret = SharedSecret::generate(&mut rng());
    let nobody = Credentials::new("test.carol.nobody".parse().unwrap(), secret.clone());
    let error = ends.alice.open_connection(&nobody).await.unwrap_err();
    assert!(error.to_string().contains("F02") && error.to_string().contains("test.bob"), "{error}");
    assert!(!error.is_retryable());

    let server = ends.server().listen().unwrap();
    let connected = ends.alice.connect(credentials(&server).address().clone(), secret).await;
    assert!(matches!(cause(connected), StreamError::WrongSecret(_)));
    assert_eq!(server.connection_count(), 0);
}

async fn money_in_doubt_waits_to_be_settled(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let lossy =
        tap(near, async |prepare, link| match (prepare.amount, link.send(prepare).await?) {
            (77, ilp_stream_tokio::Reply::Fulfill(_)) => Err(SendError::lost("the cable was cut")),
            (_, reply) => Ok(reply),
        });
    let (alice, bob, _server) = Ends::over(&runtime, (lossy, far)).await.streams().await;
    bob.charge_up_to(1000).unwrap();
    let error = alice.pay(77).await.unwrap_err();
    assert!(error.is_in_doubt() && !error.is_retryable(), "{error}");
    assert_eq!((alice.totals().sent, alice.totals().in_doubt, bob.totals().received), (0, 77, 77));

    let [doubt] = alice.connection().doubts()[..] else { panic!("one packet is in doubt") };
    alice.connection().settle(doubt.id, Settlement::Paid).unwrap();
    assert_eq!((alice.totals().sent, alice.totals().in_doubt), (77, 0));
    let again = alice.connection().settle(doubt.id, Settlement::Unpaid);
    assert_eq!(cause(again), StreamError::NotInDoubt);
}
