//! What a journal adds to a payment of 1,000 packets over a round trip of 50 ms, with full
//! durability, in each store. Runs with and without a journal take turns.
//!
//! It fails if the medians differ by more than a quarter. Without `--bench` (under `cargo test`) it
//! runs once and checks only the books. `--no-postgres` leaves PostgreSQL out.

mod common;

use std::time::{Duration, Instant};

use common::{has_flag, in_each_store};
use ilp_stream_ledger::{Intent, Ledger};
use ilp_stream_sim::stack::Connector;
use ilp_stream_tokio::{CredentialOptions, Order, runtime};

const PACKETS: u64 = 1000;
const MAX_PACKET: u64 = 1000;
const ONE_WAY: Duration = Duration::from_millis(25);
const RUNS: usize = 15;
const MAX_RATIO: f64 = 1.25;

#[tokio::main]
async fn main() {
    let runs = if has_flag("--bench") { RUNS } else { 1 };
    let is_fast = in_each_store(async |store, ledger| {
        let mut times = [Vec::new(), Vec::new()];
        for run in 0..runs {
            times[0].push(pay(None).await);
            times[1].push(pay(Some((ledger, &run.to_string()))).await);
        }
        let [plain, journalled] = times.map(|mut times| *times.select_nth_unstable(runs / 2).1);
        let ratio = journalled.div_duration_f64(plain);
        println!(
            "{store:<10} {journalled:>7.0?} with a journal, {plain:>7.0?} without: {ratio:.2} x"
        );
        ratio <= MAX_RATIO
    })
    .await;
    assert!(is_fast || runs == 1, "a journal may cost at most {MAX_RATIO} x");
}

/// The time includes opening the journal, and storing the last outcome.
async fn pay(journal: Option<(&Ledger, &str)>) -> Duration {
    let connector =
        Connector::builder().max_packet(MAX_PACKET).delay(ONE_WAY).start(runtime()).unwrap();
    let (alice, bob) =
        (connector.client("alice").await.unwrap(), connector.client("bob").await.unwrap());
    let server = bob.server().stateless().listen().unwrap();
    let credentials = server.credentials(&CredentialOptions::new()).unwrap();
    let (order, started) = (Order::send(PACKETS * MAX_PACKET), Instant::now());
    let payment = match journal {
        Some((ledger, id)) => {
            let intent = Intent::new("bob", order.goal(), alice.asset());
            alice.pay_journalled(&credentials, order, ledger.journal(id, &intent).await.unwrap())
        }
        None => alice.pay(&credentials, order),
    };
    payment.await.unwrap();
    let elapsed = started.elapsed();
    assert_eq!(connector.books().packets, PACKETS);
    elapsed
}
