//! A whole payout job, killed at random moments and simply run again.
//!
//! `ILP_TEST_PAYOUTS=10000` gives the full size, with 20 kills.

use std::{
    collections::HashMap,
    fmt::Write,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use ilp_stream_sim::stack::Fault;
use ilp_stream_tokio::{
    Goal, Ratio, rng,
    sans_io::rand_core::{Rng, SeedableRng},
};
use serde_json::Value;
use tokio::time::sleep;

use super::{
    gate::Answers,
    town::{EXPIRY, MAX_PACKET, Running, Town},
    wallet::Wallet,
};
use crate::{
    harness::{Books, until},
    process::text,
};

const FULL_KILLS: usize = 20;
const PATH_DELAY: Duration = Duration::from_millis(50);

struct Job {
    town: Town,
    /// Row `n` has the id `n`.
    goals: Vec<Goal>,
    /// The row of each address of a wallet. Our receiver has the row as each packet's tag.
    addresses: HashMap<String, usize>,
    kills: usize,
    random: chacha20::ChaCha12Rng,
    /// It lives as long as the job.
    wallet: Option<Wallet>,
}

impl Job {
    /// Half are deliveries, and a quarter take several packets.
    async fn new(answers: Answers) -> Self {
        let full_size =
            std::env::var("ILP_TEST_PAYOUTS").ok().map(|it| (it.parse().unwrap(), FULL_KILLS));
        let ((payouts, kills), seed) = (full_size.unwrap_or((200, 3)), rng().next_u64());
        println!("seed {seed}");
        let mut random = chacha20::ChaCha12Rng::seed_from_u64(seed);
        let goal = |row: usize| {
            let most = if row % 8 < 2 { 12 * MAX_PACKET } else { 600 };
            [Goal::Send, Goal::Deliver][row % 2](300 + random.next_u64() % most)
        };
        let goals = (0..payouts).map(goal).collect();
        let town = Town::build([None; 2], PATH_DELAY, answers).await;
        Self { town, goals, addresses: HashMap::new(), kills, random, wallet: None }
    }

    async fn to_our_receiver(answers: Answers) -> Self {
        let job = Self::new(answers).await;
        let spsp = job.town.pointer.trim_end_matches("bob");
        job.write(|row| format!("{spsp}{row},,"));
        job
    }

    /// A delivery's incoming payment asks for its amount, and so closes when that has arrived.
    async fn to_a_wallet(lies: bool) -> Self {
        let mut job = Self::new(Answers::Truly).await;
        let asked = |goal: &Goal| if let Goal::Deliver(it) = *goal { Some(it) } else { None };
        let asked: Vec<_> = job.goals.iter().map(asked).collect();
        let payments = job.wallet.insert(Wallet::start(&job.town, lies)).ask_for(&asked, 0);
        job.write(|row| {
            let payment = &payments[row];
            format!("{},{},{}", payment.address, payment.secret, payment.url)
        });
        job.addresses = payments.into_iter().map(|it| it.address).zip(0..).collect();
        job
    }

    fn write(&self, payee: impl Fn(usize) -> String) {
        let mut file = String::from("id,to,secret,incoming_payment,send,deliver\n");
        for (row, goal) in self.goals.iter().enumerate() {
            let amounts = match *goal {
                Goal::Send(cents) => format!("{}.{:02} USD,", cents / 100, cents % 100),
                Goal::Deliver(cents) => format!(",{}.{:02} EUR", cents / 100, cents % 100),
            };
            writeln!(file, "{row},{},{amounts}", payee(row)).unwrap();
        }
        std::fs::write(self.town.folder.path().join("payouts.csv"), file).unwrap();
    }

    fn command(&self, flags: &str) -> Command {
        let expiry = EXPIRY.as_secs();
        self.town.batch("payouts.csv", &format!("--price 0.92 --expiry {expiry} {flags}"))
    }

    fn start(&self) -> Running {
        Running(self.command("").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Runs it to its end, and gives the number of payouts that are not complete.
    async fn run(&self, flags: &str) -> u64 {
        let mut command = self.command(flags);
        let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
        let events = String::from_utf8(output.stdout).unwrap();
        let last: Value = events.lines().last().unwrap().parse().unwrap();
        assert_eq!(last["payments"], self.goals.len(), "{last}");
        let left = self.goals.len() as u64 - last["complete"].as_u64().unwrap();
        let expected = if left == 0 { 0 } else { 3 };
        let failure = events.lines().find(|it| it.contains(r#""state":"incomplete""#));
        assert_eq!((output.status.code(), failure), (Some(expected), None), "{last}");
        left
    }

    /// Gives the packets that were in doubt after each kill, added up.
    async fn kill_at_random(&mut self) -> usize {
        let amounts = self.goals.iter().map(|&(Goal::Send(it) | Goal::Deliver(it))| it);
        // The last tenth is spared, so that each kill meets a running process.
        let most = amounts.sum::<u64>() / 10 * 9;
        let mut moments: Vec<_> = (0..self.kills).map(|_| self.random.next_u64() % most).collect();
        moments.sort_unstable();
        let (mut doubts, is_short) = (0, self.kills < FULL_KILLS);
        if is_short {
            // On a busy machine a few kills could all miss, so this one cannot.
            self.town.connector.set_fault(Fault::LoseFulfill, Ratio::ONE);
            let payer = self.start();
            until("replies are lost", async || self.town.connector.books().packets >= 30).await;
            drop(payer);
            self.town.connector.set_fault(Fault::LoseFulfill, Ratio::ZERO);
            doubts += self.doubts().len();
        }
        for moment in moments {
            let mut payer = self.start();
            // Moments that lie close together strike the start of a run, and its doubt queries.
            until("the job pays", async || self.town.books()[0] >= moment || payer.has_ended())
                .await;
            sleep(Duration::from_micros(self.random.next_u64() % 20_000)).await;
            payer.0.kill().unwrap();
            let was_killed = payer.0.wait().unwrap().signal().is_some();
            assert!(was_killed || is_short, "the job ended before its kill");
            doubts += self.doubts().len();
        }
        assert!(doubts > 0, "no kill met a packet in flight");
        doubts
    }

    /// Kills it, and then runs it as it stands until nothing more settles. Gives what is left.
    async fn survive(&mut self, is_hurried: bool) -> u64 {
        let started = Instant::now();
        let doubts = self.kill_at_random().await;
        if is_hurried {
            // A run would wait a margin longer before it takes a short total as final.
            sleep(EXPIRY).await;
            self.town.skip_clock_margin().await;
        }
        let at_once = self.run("").await;
        let (mut before, mut left) = (u64::MAX, at_once);
        while (1..before).contains(&left) {
            (before, left) = (left, self.run("").await);
        }
        println!(
            "{} payouts, {} kills, {doubts} doubts seen after the kills; the next run left \
             {at_once} payouts, and further runs left {left}, after {:.0?}",
            self.goals.len(),
            self.kills,
            started.elapsed(),
        );
        assert_eq!(self.rows_that(|paid, ordered| paid > ordered), [0; 0], "paid too much");
        left
    }

    fn doubts(&self) -> Vec<Value> {
        Books(self.town.ledger()).events(&["--doubts"]).0
    }

    /// The rows for which the connector's books and the order are in this relation.
    fn rows_that(&self, holds: impl Fn(u64, u64) -> bool) -> Vec<usize> {
        let transfers = self.town.connector.transfers();
        let packets = Books(self.town.receivers_ledger()).events(&["--csv"]).0;
        let tags: HashMap<_, usize> = packets
            .iter()
            .map(|it| (text(&it["condition"]), text(&it["tag"]).parse().unwrap()))
            .collect();
        let mut paid = vec![0; self.goals.len()];
        for transfer in transfers {
            let row = self.addresses.get(transfer.destination.as_str());
            let row = *row.unwrap_or_else(|| &tags[&*transfer.condition.to_string()]);
            paid[row] += match self.goals[row] {
                Goal::Send(_) => transfer.sent,
                Goal::Deliver(_) => transfer.delivered,
            };
        }
        let holds = |&row: &usize| {
            let (Goal::Send(ordered) | Goal::Deliver(ordered)) = self.goals[row];
            holds(paid[row], ordered)
        };
        (0..paid.len()).filter(holds).collect()
    }

    async fn ends_exactly(mut self) {
        let left = self.survive(self.kills < FULL_KILLS && self.wallet.is_some()).await;
        // Only what never arrived may be left, so each of those payees is short.
        assert_eq!(self.rows_that(|paid, ordered| paid < ordered).len() as u64, left);
        let for_a_person = self.run("--trust-receiver").await;
        println!(
            "--trust-receiver finished {}, and {for_a_person} need a person",
            left - for_a_person
        );
        assert_eq!(self.rows_that(|paid, ordered| paid != ordered), [0; 0], "not paid exactly");
        assert_eq!(for_a_person, 0);

        let books = self.town.connector.books();
        assert_eq!((self.run("").await, self.town.connector.books()), (0, books));
    }

    async fn withstands_the_lie(mut self) {
        assert!(self.survive(self.wallet.is_some()).await > 0);
        assert!(self.doubts().iter().any(|it| it["receiver_says"] == "unpaid"));
        // This shows that the lie would have worked.
        self.command("--trust-receiver").output().unwrap();
        let fooled = self.rows_that(|paid, ordered| paid > ordered).len();
        println!("--trust-receiver then paid {fooled} too much");
        assert!(fooled > 0);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes seconds"]
async fn a_killed_job_pays_our_receiver_exactly() {
    Job::to_our_receiver(Answers::Truly).await.ends_exactly().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Node, and `npm ci` in conformance/js"]
async fn a_killed_job_pays_a_wallet_exactly() {
    Job::to_a_wallet(false).await.ends_exactly().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes seconds"]
async fn a_receiver_that_denies_its_packets_gets_no_more_than_was_ordered() {
    Job::to_our_receiver(Answers::Falsely).await.withstands_the_lie().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Node, and `npm ci` in conformance/js"]
async fn a_wallet_that_shows_too_low_a_total_gets_no_more_than_was_ordered() {
    Job::to_a_wallet(true).await.withstands_the_lie().await;
}
