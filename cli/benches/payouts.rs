//! One-packet payouts over a round trip of 50 ms, with a journal and without, in each store. Runs of
//! the two kinds take turns, and the medians count.
//!
//! It fails if a journal leaves less than 70% of the rate, or if threads or descriptors grow with
//! the payouts. Without `--bench` (under `cargo test`) it makes one small run of each kind, and does
//! not judge the rates. `--no-postgres` leaves PostgreSQL out. `--million` instead pays 1,000,000
//! payouts from SQLite, and shows the memory that this takes.

mod common;

use std::{
    fs,
    time::{Duration, Instant},
};

use common::{has_flag, in_each_store};
use futures_util::{StreamExt, stream};
use ilp_stream_ledger::{
    Ledger,
    payouts::{Payout, Payouts},
};
use ilp_stream_tokio::{
    Asset, Client, CredentialOptions, Credentials, Link, Order, Prepare, Reply, Server,
    link::{MemoryLink, SendError},
    runtime,
};
use tokio::time::sleep;

const AMOUNT: u64 = 1000;
const ROUND_TRIP: Duration = Duration::from_millis(50);
const JOBS: [usize; 2] = [50, 1000];
/// How many payouts each slot takes in a run.
const ROUNDS: usize = 15;
const RUNS: usize = 5;
const MIN_SHARE: f64 = 0.7;
/// The threads and descriptors that the journals may have together.
const MAX_GROWTH: usize = 16;

/// A path with no limit on packets in flight, which would slow the runs without a journal the most.
struct Distant(MemoryLink);

impl Link for Distant {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        sleep(ROUND_TRIP).await;
        self.0.send(prepare).await
    }
}

struct Network {
    wallet: Client,
    bank: Server,
}

#[tokio::main]
async fn main() {
    let (runs, rounds) = if has_flag("--bench") { (RUNS, ROUNDS) } else { (1, 1) };
    let is_fast = in_each_store(async |store, ledger| {
        if has_flag("--million") {
            million(ledger).await;
            return true;
        }
        let mut is_fast = true;
        for jobs in JOBS {
            let (mut rates, before, mut peak) = ([Vec::new(), Vec::new()], resources(), None);
            for run in 0..runs {
                let name = format!("{jobs}-{run}");
                rates[0].push(rate(None, jobs, rounds, &mut None).await);
                rates[1].push(rate(Some((ledger, &name)), jobs, rounds, &mut peak).await);
            }
            let [plain, journalled] = rates.map(|mut rates| {
                rates.sort_by(f64::total_cmp);
                rates[runs / 2]
            });
            let share = journalled / plain;
            print!(
                "{store:<10} {jobs:>4} at a time: {journalled:>5.0} a second with a journal, \
                 {plain:>5.0} without: {:.0}%; ",
                share * 100.0
            );
            is_fast &= share >= MIN_SHARE;
            let Some((before, peak)) = before.zip(peak) else {
                println!("this system does not count threads and descriptors");
                continue;
            };
            println!("at most {} threads and {} descriptors", peak[0], peak[1]);
            assert!((0..2).all(|at| peak[at] <= before[at] + MAX_GROWTH), "up from {before:?}");
        }
        is_fast
    })
    .await;
    assert!(is_fast || runs == 1, "a journal must leave {MIN_SHARE} of the rate");
}

impl Network {
    async fn start() -> Self {
        let (near, far) = MemoryLink::pair();
        let builder = |address: &str| {
            Client::builder(runtime()).account(address.parse().unwrap(), Asset::new("USD", 2))
        };
        let wallet = builder("test.wallet").open(Distant(near)).await.unwrap();
        let bank = builder("test.bank").open(far).await.unwrap().server().stateless();
        Self { wallet, bank: bank.listen().unwrap() }
    }

    fn assert_received(&self, payouts: u64) {
        let totals = self.bank.totals();
        assert_eq!((totals.packets, totals.received), (payouts, (payouts * AMOUNT).into()));
    }

    fn payee(&self) -> Credentials {
        self.bank.credentials(&CredentialOptions::new()).unwrap()
    }

    /// `each` is called now and then while they are paid.
    async fn pay_out(
        &self,
        (ledger, name): (&Ledger, &str),
        jobs: usize,
        payees: impl Iterator<Item = Credentials>,
        mut each: impl FnMut(),
    ) {
        let payout = |(at, payee)| Payout::new(format!("{name}-{at}"), payee, Order::send(AMOUNT));
        let mut run =
            Payouts::new(ledger, &self.wallet).jobs(jobs).run(payees.enumerate().map(payout));
        while let Some(outcome) = run.next().await {
            assert!(outcome.is_complete(), "{outcome}");
            if run.progress().complete % jobs as u64 == 1 {
                each();
            }
        }
    }
}

/// Payouts a second. With a journal that includes opening each, and storing its outcome.
async fn rate(
    journal: Option<(&Ledger, &str)>,
    jobs: usize,
    rounds: usize,
    peak: &mut Option<[usize; 2]>,
) -> f64 {
    let (network, count) = (Network::start().await, jobs * rounds);
    let payees: Vec<_> = (0..count).map(|_| network.payee()).collect();
    let started = Instant::now();
    if let Some(journal) = journal {
        let sample = || {
            let highest = peak.unwrap_or_default();
            *peak = resources().map(|now| [0, 1].map(|at| now[at].max(highest[at])));
        };
        network.pay_out(journal, jobs, payees.into_iter(), sample).await;
    } else {
        let pay = |payee| network.wallet.pay(&payee, Order::send(AMOUNT)).into_future();
        let payments = stream::iter(payees).map(pay).buffer_unordered(jobs);
        payments.for_each(async |report| drop(report.unwrap())).await;
    }
    let elapsed = started.elapsed();
    network.assert_received(count as u64);
    count as f64 / elapsed.as_secs_f64()
}

/// The threads and the descriptors of this process, on Linux.
fn resources() -> Option<[usize; 2]> {
    let count = |folder| fs::read_dir(folder).ok().map(Iterator::count);
    Some([count("/proc/self/task")?, count("/proc/self/fd")?])
}

async fn million(ledger: &Ledger) {
    const COUNT: u64 = 1_000_000;
    let network = Network::start().await;
    for run in ["paid", "skipped as complete"] {
        let (payees, started) = ((0..COUNT).map(|_| network.payee()), Instant::now());
        let payout = |(at, payee): (usize, Credentials)| {
            Payout::new(at.to_string(), payee, Order::send(AMOUNT)).named("bank")
        };
        let payouts = Payouts::new(ledger, &network.wallet).jobs(1000);
        let mut outcomes = payouts.run(payees.enumerate().map(payout));
        while outcomes.next().await.is_some() {}
        assert_eq!(outcomes.progress().complete, COUNT);
        network.assert_received(COUNT);
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let memory = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let memory = memory.map_or("an unknown amount", str::trim);
        println!("{COUNT} {run} in {:.0?}, with {memory} of memory at the most", started.elapsed());
    }
}
