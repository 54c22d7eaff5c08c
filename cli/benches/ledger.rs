//! Packets a second through `ilp-stream receive --stateless` over BTP on loopback, with 256 in
//! flight and full durability, and how soon reports start as a ledger grows.
//!
//! It fails unless group commit reaches 10 times one commit per packet or half of no ledger,
//! receipts and invoices keep 70% of the plain rate, and reports on 2,000,000 rows start within 10
//! times their time on 2,000. Without `--bench` (under `cargo test`), or with `--quick`, it runs
//! briefly on small ledgers and checks only the books. `--no-postgres` leaves PostgreSQL out.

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
    use std::{
        io::Read,
        process::Stdio,
        time::{Duration, Instant},
    };

    use futures_util::{StreamExt, stream};
    use ilp_stream_ledger::{Ledger, Terms};
    use ilp_stream_tokio::{Asset, CredentialOptions, Link, ReceiptKey, Reply};

    use crate::harness::{Books, Cluster, Payer, Receiver, command, old};

    const IN_FLIGHT: usize = 256;
    /// Each has its own tag, and so its own total, receipt counter or invoice.
    const PAYERS: u8 = 16;

    struct Plan {
        rows: [u32; 2],
        rounds: u32,
        time: Duration,
    }

    pub(crate) async fn main() {
        let has = |flag: &str| std::env::args().any(|argument| argument == flag);
        let is_quick = has("--quick") || !has("--bench");
        let plan = match is_quick {
            true => Plan { rows: [200, 2_000], rounds: 1, time: Duration::from_millis(50) },
            false => Plan { rows: [2_000, 2_000_000], rounds: 4, time: Duration::from_secs(2) },
        };
        let unbooked = measure(None, &[], &payers("plain"), plan.time).await;
        println!("no ledger: {unbooked:.0} packets/s");

        // Beside the build, since the system's temporary folder may be in memory.
        let folder = tempfile::TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let file = async |rows| {
            let path = folder.path().join(format!("{rows}.db")).display().to_string();
            old::sqlite(&path, rows);
            path
        };
        let mut is_fast = judge("SQLite", file, &plan, unbooked).await;
        if !has("--no-postgres") {
            let cluster = Cluster::start();
            let schema = async |rows| old::postgres(&cluster, &format!("rows_{rows}"), rows).await;
            is_fast &= judge("PostgreSQL", schema, &plan, unbooked).await;
        }
        assert!(is_quick || is_fast, "a store missed a target");
    }

    /// `fill` makes a ledger of schema 1 with so many rows.
    async fn judge(
        store: &str,
        fill: impl AsyncFn(u32) -> String,
        plan: &Plan,
        unbooked: f64,
    ) -> bool {
        let (mut is_fast, mut starts) = (true, Vec::new());
        for rows in plan.rows {
            let (location, began) = (fill(rows).await, Instant::now());
            let ledger = Ledger::open(&location).await.unwrap();
            println!("{store}, {rows} rows: migrated in {:.2?}", began.elapsed());

            let mut feed = ledger.feed();
            for _ in 0..rows * 3 / 4 {
                feed.next().await.map(drop).unwrap();
            }
            let cursor = feed.next().await.unwrap().0.to_string();
            let flags: [&[&str]; 2] = [&[], &["--follow", "--after", &cursor]];
            let [totals, resumed] = flags.map(|flags| time_to_start(&location, flags));
            println!("  totals start in {totals:.1?}, and a resumed feed in {resumed:.1?}");
            starts.push([totals, resumed]);

            let [plain, receipts, invoices] = rates(&ledger, &location, plan).await;
            let [with_receipts, with_invoices] = [receipts, invoices].map(|rate| rate / plain);
            println!("  plain     {plain:>7.0} packets/s");
            println!("  receipts  {receipts:>7.0} packets/s: {with_receipts:.2} of that");
            println!("  invoices  {invoices:>7.0} packets/s: {with_invoices:.2} of that");
            is_fast &= with_receipts.min(with_invoices) >= 0.7;
            if rows == plan.rows[0] {
                let alone = ["--max-batch", "1"];
                let single = measure(Some(&location), &alone, &payers("plain"), plan.time).await;
                println!(
                    "  one commit per packet {single:.0} packets/s: 1 in {:.1}",
                    plain / single
                );
                is_fast &= plain / single >= 10.0 || plain / unbooked >= 0.5;
            }
        }
        is_fast && starts[0].iter().zip(starts[1]).all(|(&small, large)| large <= 10 * small)
    }

    /// The three kinds take turns, so that each meets the same size of ledger and the same noise.
    async fn rates(ledger: &Ledger, location: &str, plan: &Plan) -> [f64; 3] {
        let terms = Terms::new(1 << 50, Asset::new("USD", 2));
        for payer in 0..PAYERS {
            ledger.create_invoice(&format!("invoice-{payer}"), &terms).await.unwrap();
        }
        let (kinds, mut rates) = (["plain", "receipts", "invoice"].map(payers), [0.0; 3]);
        for turn in 0..plan.rounds as usize * kinds.len() {
            // Each round starts with another kind.
            let kind = (turn + turn / kinds.len()) % kinds.len();
            let rate = measure(Some(location), &[], &kinds[kind], plan.time).await;
            rates[kind] += rate / f64::from(plan.rounds);
        }
        rates
    }

    fn payers(kind: &str) -> Vec<Payer> {
        let payer = |number| {
            let options = CredentialOptions::new().tag(&format!("{kind}-{number}"));
            let key = (kind == "receipts").then(|| ReceiptKey::new([number; 16], [2; 32]));
            Payer::new(&key.into_iter().fold(options, CredentialOptions::receipts))
        };
        (0..PAYERS).map(payer).collect()
    }

    /// From the start of `ilp-stream ledger --json` to its first byte: the median of 15.
    fn time_to_start(ledger: &str, flags: &[&str]) -> Duration {
        let mut times = [(); 15].map(|()| {
            let (mut command, began) = (command(), Instant::now());
            command.args(["ledger", "--json", "--ledger", ledger]).args(flags);
            let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
            process.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            let time = began.elapsed();
            process.kill().and_then(|()| process.wait()).map(|_| time).unwrap()
        });
        times.sort();
        times[7]
    }

    /// Every packet must be fulfilled, and be in the books afterwards.
    async fn measure(
        ledger: Option<&str>,
        flags: &[&str],
        payers: &[Payer],
        time: Duration,
    ) -> f64 {
        let mut flags = [flags, &["--stateless"]].concat();
        flags.extend(ledger.iter().flat_map(|ledger| ["--ledger", ledger]));
        let mut receiver = Receiver::start(&flags).await;
        let booked = || ledger.map(|ledger| Books(ledger).totals()["packets"].as_u64().unwrap());
        let (before, began) = (booked(), Instant::now());
        let packets = payers
            .iter()
            .cycle()
            .map(|payer| payer.packet(1))
            .take_while(|_| began.elapsed() < time);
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
