//! A journalled payment behind real proxies and a real pooler, which fail under it.
//!
//! Whatever they do, no more is paid than was ordered, and the payer's journal, the connector's
//! books and the receiver's ledger agree. `ILP_TEST_REPEATS` sets the number of rounds.

mod daemon;
mod wire;

use std::{
    collections::BTreeMap,
    iter::Sum,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use ilp_stream_tokio::{link::HttpConfig, rng, sans_io::rand_core::Rng};
use rustix::process::Signal;
use tokio::time::sleep;

use self::{
    daemon::{Daemon, Program},
    wire::Wire,
};
use super::town::{MAX_PACKET, Town, amount, totals};
use crate::harness::{Books, Cluster, PATIENCE, repeats, until};

const ORDER: u64 = 400 * MAX_PACKET;
const MAX_IN_FLIGHT: u64 = 8 * MAX_PACKET;
const ROUNDS_AT_ONCE: usize = 4;
const TOKEN: &str = "the-token-of-the-payer";
/// The writes with which PgBouncer logs in. After a login that fails it waits for 15 s.
const LOGIN_LEN: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Strike {
    /// The proxy loses its server, once that has acted on a request.
    Cut,
    Reload,
    Restart(Signal),
}

const STRIKES: [Strike; 6] = [
    Strike::Cut,
    Strike::Reload,
    Strike::Cut,
    Strike::Restart(Signal::KILL),
    Strike::Cut,
    Strike::Restart(Signal::TERM),
];

/// What the strikes came to.
#[derive(Debug, Default)]
struct Tally {
    payments: u64,
    /// Those that came while money was left to send.
    strikes: u64,
    /// Those of them that ended every connection of a payer that was running.
    restarts: u64,
    runs: u64,
    paid_doubts: u64,
    unpaid_doubts: u64,
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |all, it| Self {
            payments: all.payments + it.payments,
            strikes: all.strikes + it.strikes,
            restarts: all.restarts + it.restarts,
            runs: all.runs + it.runs,
            paid_doubts: all.paid_doubts + it.paid_doubts,
            unpaid_doubts: all.unpaid_doubts + it.unpaid_doubts,
        })
    }
}

/// Pays as a script would, which runs the same command whenever it has ended, and strikes meanwhile.
async fn pay_under_strikes(town: &Town, flags: &str, proxy: &mut Daemon, wire: &Wire) -> Tally {
    let mut tally = Tally { payments: 1, runs: 1, ..Tally::default() };
    let mut payer = town.pay(flags);
    let is_all_out = || {
        let payment = town.listed("may");
        payment.is_some_and(|it| amount(&it, "sent") + amount(&it, "in_doubt") == ORDER)
    };
    // The last wait is for the end of the payment.
    for strike in STRIKES.map(Some).into_iter().chain([None]) {
        let packets = strike
            .map_or(u64::MAX, |_| town.connector.books().packets + 12 + rng().next_u64() % 12);
        let mut has_ended = false;
        until("the payment goes on", async || {
            if payer.has_ended() {
                has_ended = is_all_out();
                if !has_ended {
                    (payer, tally.runs) = (town.pay(flags), tally.runs + 1);
                }
            }
            has_ended || town.connector.books().packets >= packets
        })
        .await;
        tally.strikes += u64::from(strike.is_some() && !has_ended);
        match strike {
            Some(Strike::Cut) => wire.cut(),
            Some(Strike::Reload) => proxy.reload(),
            Some(Strike::Restart(signal)) => {
                let was_paying = !payer.has_ended();
                proxy.restart(signal).await;
                tally.restarts += u64::from(was_paying && town.books()[0] < ORDER);
            }
            None => {}
        }
    }
    tally
}

/// The receiver may still have voids to store.
async fn await_the_receivers_agreement(town: &Town) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let transfers = town.connector.transfers().into_iter();
        let paid: BTreeMap<_, _> =
            transfers.map(|it| (*it.condition.as_bytes(), it.delivered)).collect();
        let booked = Books(town.receivers_ledger()).standing();
        if booked == paid {
            return;
        }
        let [booked, paid] = [booked, paid].map(|it| it.values().sum::<u64>());
        assert!(Instant::now() < deadline, "the receiver has booked {booked} for {paid}");
        sleep(Duration::from_millis(200)).await;
    }
}

async fn survive(town: &Town, flags: &str, proxy: &mut Daemon, wire: &Wire) -> Tally {
    let flags = format!("--send {ORDER} --id may --max-in-flight {MAX_IN_FLIGHT} {flags}");
    let tally = pay_under_strikes(town, &flags, proxy, wire).await;
    wire.mend();
    assert!(town.books()[0] <= ORDER, "{} was paid of {ORDER}", town.books()[0]);
    await_the_receivers_agreement(town).await;

    let settled = town.settle_from_the_books("may").await;
    assert_eq!(totals(&settled), town.books(), "{settled}");
    let (code, done) = town.pay(&flags).finish().await;
    assert_eq!((code, totals(&done), town.books()[0]), (0, town.books(), ORDER), "{done}");
    await_the_receivers_agreement(town).await;
    let [paid_doubts, unpaid_doubts] =
        ["paid_packets", "unpaid_packets"].map(|field| settled[field].as_u64().unwrap());
    Tally { paid_doubts, unpaid_doubts, ..tally }
}

/// The proxy stands between the payer and its connector.
async fn pay_through(program: Program) -> Tally {
    let mut town = Town::mute([None; 2]).await;
    let listener = HttpConfig::receive_only(([127, 0, 0, 1], 0).into());
    let connector = town.connector.peer_http(TOKEN, listener).await.unwrap().unwrap();
    let wire = Wire::to(connector.port(), 0).await;
    let mut proxy = Daemon::start(program, wire.port).await;
    town.link = format!("http://127.0.0.1:{}/ilp", proxy.port);
    let version = if program == Program::Nginx { "1.1" } else { "2" };
    survive(&town, &format!("--token {TOKEN} --http-version {version}"), &mut proxy, &wire).await
}

/// The pooler stands between both ends and their ledgers.
async fn pay_with_pooled_ledgers(cluster: &Cluster, round: u64) -> Tally {
    let wire = Wire::to(cluster.port, LOGIN_LEN).await;
    let mut pooler = Daemon::start(Program::Pgbouncer, wire.port).await;
    let (client, mut urls) = (cluster.connect().await, Vec::new());
    for name in [format!("payer{round}"), format!("shop{round}")] {
        client.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        let server = Cluster::url_at("127.0.0.1", pooler.port);
        urls.push(format!("{}{name}", server.trim_end_matches("postgres")));
    }
    let town = Town::mute([0, 1].map(|at| Some(Books(&urls[at]).init().0))).await;
    survive(&town, "", &mut pooler, &wire).await
}

async fn run_rounds(rounds: impl Iterator<Item: Future<Output = Tally>>) -> Tally {
    let tallies: Vec<_> = stream::iter(rounds).buffer_unordered(ROUNDS_AT_ONCE).collect().await;
    let tally: Tally = tallies.into_iter().sum();
    println!("{tally:?}");
    assert!(tally.strikes > 0, "no strike met a payment");
    tally
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs HAProxy"]
async fn a_payment_behind_haproxy_is_paid_once() {
    let tally = run_rounds((0..repeats(1)).map(|_| pay_through(Program::Haproxy))).await;
    assert!(tally.paid_doubts > 0, "no reply was lost");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs nginx"]
async fn a_payment_behind_nginx_is_paid_once() {
    let programs = (0..repeats(1)).flat_map(|_| [Program::Nginx, Program::NginxWithHttp2]);
    assert!(run_rounds(programs.map(pay_through)).await.paid_doubts > 0, "no reply was lost");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_journal_and_books_behind_pgbouncer_agree() {
    let cluster = Cluster::start();
    let tally =
        run_rounds((0..repeats(1)).map(|round| pay_with_pooled_ledgers(&cluster, round))).await;
    assert!(tally.restarts > 0, "no payer lost the session of its journal");
}
