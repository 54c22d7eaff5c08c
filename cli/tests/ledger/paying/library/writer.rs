//! Many journals on one ledger, and what other processes and the database do to them.

use std::{num::NonZeroU64, time::Duration};

use futures_util::future::join_all;
use ilp_stream_ledger::{
    ErrorKind, Failure, Intent, Ledger, PaymentState,
    payouts::{Payout, Payouts},
};
use ilp_stream_sim::stack::Connector;
use ilp_stream_tokio::{
    Asset, CredentialOptions, Goal, Order, ReceiptKey, Settlement, StreamId,
    doubt_query::BooksId,
    journal::{Entry, Journal},
    rng, runtime,
};
use tokio::time::sleep;

use super::record;
use crate::{
    harness::{Books, Cluster, until},
    paying::town::{Running, Town},
    sqlite::File,
};

/// A new ledger, and another program's connection to it.
enum Store {
    File(File, rusqlite::Connection),
    Database(Cluster, tokio_postgres::Client),
}

impl Store {
    fn file() -> Self {
        let file = File::new();
        let other = file.run("PRAGMA busy_timeout = 60000");
        Self::File(file, other)
    }

    async fn database() -> Self {
        let cluster = Cluster::start();
        Books(&cluster.url()).init();
        let other = cluster.connect().await;
        Self::Database(cluster, other)
    }

    async fn open(&self) -> Ledger {
        match self {
            Self::File(file, _) => Ledger::open(&file.path).await.unwrap(),
            Self::Database(cluster, _) => Ledger::open(cluster.url()).await.unwrap(),
        }
    }

    async fn run(&self, sqlite: &str, postgres: &str) {
        match self {
            Self::File(_, other) => other.execute_batch(sqlite).unwrap(),
            Self::Database(_, other) => other.batch_execute(postgres).await.unwrap(),
        }
    }

    async fn lock_for(&self, seconds: u64) {
        self.run("BEGIN IMMEDIATE", "BEGIN; LOCK payments").await;
        sleep(Duration::from_secs(seconds)).await;
        self.run("COMMIT", "COMMIT").await;
    }
}

macro_rules! on_each_store {
    ($($(#[$attribute:meta])* $check:ident,)*) => {
        mod sqlite {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            $(#[$attribute])*
            async fn $check() {
                super::$check(super::Store::file()).await;
            }
        )*}

        mod postgres {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs PostgreSQL"]
            async fn $check() {
                super::$check(super::Store::database().await).await;
            }
        )*}
    };
}

on_each_store!(
    a_thousand_payouts_at_once_leave_no_doubt,
    a_lock_of_three_seconds_loses_no_outcome,
    #[ignore = "takes 20 s"]
    a_lock_of_twenty_seconds_loses_no_outcome,
    a_row_that_is_refused_or_damaged_fails_no_other,
    a_payment_passes_between_handles_with_all_that_it_keeps,
);

/// Pays `count` payouts of one packet, each with no second attempt, and has `trouble` begin once
/// money is in flight.
async fn pay(store: &Store, count: u64, jobs: usize, trouble: impl Future<Output = ()>) {
    let connector = Connector::builder().delay(Duration::from_millis(20)).start(runtime()).unwrap();
    let (wallet, ledger) = (connector.client("wallet").await.unwrap(), store.open().await);
    let bank = connector.client("bank").await.unwrap().server().stateless().listen().unwrap();
    let payout = |at: u64| {
        let payee = bank.credentials(&CredentialOptions::new()).unwrap();
        Payout::new(format!("{jobs}-{at}"), payee, Order::send(7))
    };
    let mut run = Payouts::new(&ledger, &wallet).jobs(jobs).attempts(1).run((0..count).map(payout));
    let paying = async {
        while let Some(outcome) = run.next().await {
            assert!(outcome.is_complete(), "{outcome}");
        }
    };
    let troubling = async {
        until("money moves", async || connector.books().packets > 0).await;
        trouble.await;
    };
    tokio::join!(paying, troubling);
    assert_eq!((run.progress().complete, connector.books().sent), (count, (count * 7).into()));
    let (mut listed, mut sent) = (store.open().await.payments().await.unwrap(), 0);
    while let Some(payment) = listed.next().await.unwrap() {
        assert_eq!(payment.state(), PaymentState::Complete);
        sent += payment.history().totals().sent;
    }
    assert_eq!(sent, count * 7);
}

async fn a_thousand_payouts_at_once_leave_no_doubt(store: Store) {
    pay(&store, 2000, 1000, async {}).await;
}

async fn a_lock_of_three_seconds_loses_no_outcome(store: Store) {
    pay(&store, 500, 50, store.lock_for(3)).await;
}

async fn a_lock_of_twenty_seconds_loses_no_outcome(store: Store) {
    pay(&store, 500, 50, store.lock_for(20)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_database_that_crashes_and_comes_back_loses_no_outcome() {
    let store = Store::database().await;
    let Store::Database(cluster, _) = &store else { unreachable!() };
    let crash = async {
        tokio::task::block_in_place(|| {
            cluster.crash();
            cluster.resume();
        });
    };
    pay(&store, 500, 500, crash).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "starts 200 processes"]
async fn two_hundred_processes_on_one_file_leave_no_doubt() {
    let town = Town::new(None).await;
    let pay = |at| {
        let mut pay =
            town.command(&format!("pay {} --any-rate --send 100 --id {at}", town.pointer));
        pay.args(["--ledger", town.ledger()]);
        Running::start(pay).finish()
    };
    for (code, last) in join_all((0..200).map(pay)).await {
        assert_eq!(code, 0, "{last}");
    }
    let listed = Books(town.ledger()).events(&["--payments"]).0;
    assert_eq!(listed.iter().filter(|it| it["state"] == "complete").count(), 200);
    assert_eq!(town.books()[0], 200 * 100);
}

fn intent() -> Intent {
    Intent::new("bob", Goal::Send(700), &Asset::new("USD", 2))
}

async fn a_row_that_is_refused_or_damaged_fails_no_other(store: Store) {
    let (ledger, intent, ids) = (store.open().await, intent(), ["a", "b", "c", "d", "e"]);
    let opened = join_all(ids.map(|id| ledger.journal(id, &intent))).await;
    let mut journals: Vec<_> = opened.into_iter().map(Result::unwrap).collect();
    let trigger = "CREATE TRIGGER picky BEFORE INSERT ON open_records WHEN new.amount = '3'
                   BEGIN SELECT raise(ABORT, 'not 3'); END";
    store.run(trigger, "ALTER TABLE open_records ADD CHECK (amount <> 3)").await;
    let writes = journals.iter_mut().zip([1, 2, 3, 701, 5]).map(|(journal, amount)| {
        journal.write(vec![Entry::Opened(record(1, amount, Duration::ZERO))])
    });
    let written: Vec<_> = join_all(writes).await.iter().map(Result::is_ok).collect();
    assert_eq!(written, [true, true, false, false, true]);

    let damage = "UPDATE payments SET goal = 'borrow' WHERE id = 'b'";
    store.run(damage, damage).await;
    let read = join_all(ids.map(|id| ledger.payment(id))).await.into_iter();
    let spent: Vec<_> = read.map(|it| Some(it.ok()??.history().spent())).collect();
    assert_eq!(spent, [Some(1), None, Some(0), Some(0), Some(5)]);
}

async fn a_payment_passes_between_handles_with_all_that_it_keeps(store: Store) {
    let (first, second) = (store.open().await, store.open().await);
    drop(first.journal("may", &Intent::unpriced("bob\0")).await.unwrap());
    assert!(!second.payment("may").await.unwrap().unwrap().intent().is_priced());

    let mut journal = first.journal("may", &intent()).await.unwrap();
    let mut records = [1, 2].map(|name| record(name, 100, Duration::ZERO));
    records[0].books = Some(BooksId(NonZeroU64::MAX));
    journal.write(records.map(Entry::Opened).into()).await.unwrap();
    journal.write(vec![Entry::Denied(records[0])]).await.unwrap();
    let receipt = ReceiptKey::generate(&mut rng()).sign(StreamId::new(1), 5).unwrap();
    let (failure, url) = (Failure::new("no\0\\", true), "https://a.example/1".parse().unwrap());
    journal.record_receipt(receipt).await.unwrap();
    journal.record_failure(failure.clone()).await.unwrap();
    journal.set_incoming_payment(&url).await.unwrap();
    journal.abandon().await.unwrap();
    let refusal = second.existing_journal("may").await.unwrap_err();
    assert!(refusal.is_retryable() && refusal.to_string().contains("another process"), "{refusal}");

    // The first handle keeps its lock for this other payment, and lets go of only the one.
    let (_other, history) = (first.journal("june", &intent()).await.unwrap(), journal.history());
    drop(journal);
    let mut journal = second.existing_journal("may").await.unwrap();
    let kept = journal.payment();
    assert_eq!((kept.history(), kept.state()), (&history, PaymentState::Abandoned));
    assert_eq!((kept.failure(), kept.receipt()), (Some(&failure), Some(&receipt)));
    assert_eq!(kept.incoming_payment(), Some(&url));
    let more = journal.write(vec![Entry::Opened(record(3, 1, Duration::ZERO))]).await;
    assert_eq!(more.unwrap_err().kind(), ErrorKind::Invalid);
    journal.settle([(records[1].condition, Settlement::Paid)]).await.unwrap();
    assert_eq!(journal.history().totals().sent, 100);
}
