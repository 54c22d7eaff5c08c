//! Signals at random moments of a payment.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use ilp_stream_tokio::{
    Order,
    sans_io::rand_core::{Rng, SeedableRng},
};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::harness::{Books, Connector, Payer, Receiver};

/// Pays a new receiver, signals it with packets both fulfilled and in flight, and checks its
/// books. Gives the number of packets that are booked and were not seen fulfilled.
async fn interrupt(seed: u64, signal: Signal) -> usize {
    let mut random = chacha20::ChaCha12Rng::seed_from_u64(seed);
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("books.db");
    let books = Books(path.to_str().unwrap()).init();
    let modes: [&[&str]; 2] = [&[], &["--stateless"]];
    let mut receiver =
        Receiver::start(&[&["--ledger", books.0], modes[seed as usize % 2]].concat()).await;
    let connector = Connector::new(&[receiver.link.clone()], false);
    let client = connector.client().await;
    let payment = client.pay(&Payer::tagged("alice").credentials, Order::send(1 << 40));

    let fulfilled = 1 + random.next_u32() as usize % 300;
    connector.when(|seen| seen.fulfilled.len() >= fulfilled, || ()).await;
    // Moves the signal off the moment of a reply, to anywhere in the next commits.
    tokio::time::sleep(Duration::from_millis(random.next_u64() % 8)).await;
    connector.when(|seen| seen.in_flight > 0, || receiver.signal(signal)).await;
    let (code, last) = receiver.exit().await;
    payment.cancel();
    connector.when(|seen| seen.in_flight == 0, || ()).await;

    let (mut booked, seen) = (books.standing(), connector.seen.borrow());
    for (condition, amount) in &seen.fulfilled {
        assert_eq!(booked.remove(condition), Some(*amount), "seed {seed}: a Fulfill is unbooked");
    }
    assert!(
        booked.keys().all(|extra| seen.lost.contains(extra)),
        "seed {seed}: unpaid money stands"
    );
    if signal == Signal::KILL {
        assert_eq!(code, None);
    } else {
        let paid = seen.fulfilled.values().sum::<u64>().to_string();
        assert_eq!((code, last["received"].as_str()), (Some(0), Some(&*paid)), "seed {seed}");
    }
    booked.len()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn fifty_kills_lose_no_fulfilled_packet() {
    let rounds = stream::iter(0..50).map(|seed| tokio::spawn(interrupt(seed, Signal::KILL)));
    let extras: Vec<_> = rounds.buffered(2).map(Result::unwrap).collect().await;
    println!("booked while in flight, at each kill: {extras:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_sigterm_or_sigint_both_ends_agree_exactly() {
    for (seed, signal) in (0..).zip([Signal::TERM, Signal::TERM, Signal::INT].repeat(2)) {
        assert_eq!(interrupt(seed, signal).await, 0, "seed {seed}");
    }
}
