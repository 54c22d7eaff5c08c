//! Packets a second through `ilp-stream receive --stateless` over BTP on loopback, with 256 in
//! flight and full durability: no ledger, and each store with group commit and without.
//!
//! It fails unless group commit reaches 10 times one commit per packet, or half of no ledger.
//! Without `--bench` (under `cargo test`), or with `--quick`, it runs briefly and checks only
//! the books. `--no-postgres` leaves PostgreSQL out.

#[cfg(unix)]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/ledger/harness/mod.rs"]
mod harness;

#[cfg(not(unix))]
fn main() {
    panic!("this benchmark needs Unix signals");
}

#[cfg(unix)]
#[tokio::main(flavor = "current_thread")]
async fn main() {
    unix::main().await;
}

#[cfg(unix)]
mod unix {
    use std::time::{Duration, Instant};

    use futures_util::{StreamExt, stream};
    use ilp_stream_tokio::{CredentialOptions, Link, ReceiptKey, Reply};

    use crate::harness::{Books, Cluster, Payer, Receiver};

    const IN_FLIGHT: usize = 256;

    pub(crate) async fn main() {
        let has = |flag: &str| std::env::args().any(|argument| argument == flag);
        let is_quick = has("--quick") || !has("--bench");
        let time = Duration::from_millis(if is_quick { 100 } else { 4000 });
        let plain = Payer::tagged("alice");
        let receipted =
            Payer::new(&CredentialOptions::new().receipts(ReceiptKey::new([1; 16], [2; 32])));

        let unbooked = measure(None, &[], &plain, time).await;
        println!("no ledger                        {unbooked:>8.0} packets/s");
        // Beside the build, since the system's temporary folder may be in memory.
        let folder = tempfile::TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let cluster = (!has("--no-postgres")).then(Cluster::start);
        let file = ("SQLite", folder.path().join("books.db").display().to_string());
        let mut is_fast = true;
        for (store, ledger) in
            [file].into_iter().chain(cluster.iter().map(|c| ("PostgreSQL", c.url())))
        {
            let single = measure(Some(&ledger), &["--max-batch", "1"], &plain, time).await;
            println!("{store:<10} one commit per packet {single:>8.0} packets/s");
            let grouped = measure(Some(&ledger), &[], &plain, time).await;
            let (gain, share) = (grouped / single, grouped / unbooked);
            println!(
                "{store:<10} group commit          {grouped:>8.0} packets/s: \
                 {gain:.1} times that, and {share:.2} of no ledger"
            );
            is_fast &= gain >= 10.0 || share >= 0.5;
            let with_receipts = measure(Some(&ledger), &[], &receipted, time).await;
            println!("{store:<10} group commit, receipts{with_receipts:>8.0} packets/s");
        }
        assert!(is_quick || is_fast, "a store missed its target");
    }

    /// Every packet must be fulfilled, and be in the books afterwards.
    async fn measure(ledger: Option<&str>, flags: &[&str], payer: &Payer, time: Duration) -> f64 {
        let mut flags = [flags, &["--stateless"]].concat();
        flags.extend(ledger.iter().flat_map(|ledger| ["--ledger", ledger]));
        let mut receiver = Receiver::start(&flags).await;
        let booked = || ledger.map(|ledger| Books(ledger).totals()["packets"].as_u64().unwrap());
        let (before, began) = (booked(), Instant::now());
        let packets =
            std::iter::repeat_with(|| payer.packet(1)).take_while(|_| began.elapsed() < time);
        let replies = stream::iter(packets).map(|packet| receiver.link.send(packet));
        let counting = replies.buffer_unordered(IN_FLIGHT).fold(0, async |count, reply| {
            assert!(matches!(reply, Ok(Reply::Fulfill(_))), "{reply:?}");
            count + 1
        });
        let count: u64 = counting.await;
        let rate = count as f64 / began.elapsed().as_secs_f64();
        assert_eq!(receiver.stop().await["packets"], count);
        assert_eq!(booked(), before.map(|before| before + count));
        rate
    }
}
