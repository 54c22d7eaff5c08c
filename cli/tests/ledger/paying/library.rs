//! The journal through the ledger's API. It is tested here, where there is a database to test on.

mod writer;

use std::time::Duration;

use ilp_stream_ledger::{ErrorKind, Intent, Ledger, PaymentState};
use ilp_stream_sim::stack::Connector;
use ilp_stream_tokio::{
    Asset, Condition, CredentialOptions, Goal, Order, Settlement, StreamError,
    journal::{Entry, Journal, Record},
    runtime,
};
use tempfile::TempDir;

async fn open(database: Option<&str>) -> (Ledger, TempDir) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("payer.db").display().to_string();
    let ledger = match database {
        Some(url) => Ledger::open(url).await,
        None => Ledger::create(path).await,
    };
    (ledger.unwrap(), folder)
}

fn record(name: u8, amount: u64, lifetime: Duration) -> Record {
    let expiry = runtime().timestamp().saturating_add(lifetime);
    Record::new(Condition::new([name; 32]), amount, amount - 1, expiry)
}

pub(super) async fn a_journal_keeps_every_field_and_pages_through_payments(database: Option<&str>) {
    let (ledger, _folder) = open(database).await;
    let (id, asset) = ("'; --\0\\ é", Asset::new("X\0", 255));
    let intent = Intent::new("$\0", Goal::Deliver(u64::MAX), &asset);
    let mut journal = ledger.journal(id, &intent).await.unwrap();
    let [large, assumed, expired] = [(1, u64::MAX - 50), (2, 10), (3, 10)]
        .map(|(name, amount)| record(name, amount, Duration::ZERO));
    let live = record(4, 10, Duration::from_secs(600));
    journal.write([large, assumed, expired].map(Entry::Opened).into()).await.unwrap();
    let entries = [
        Entry::Closed(large, Settlement::Delivered(1 << 63)),
        Entry::Closed(assumed, Settlement::Paid),
    ];
    journal.write([&entries[..], &[Entry::Opened(live)]].concat()).await.unwrap();
    let stored = ledger.payment(id).await.unwrap().unwrap();
    assert_eq!((stored.intent(), stored.history()), (&intent, &journal.history()));
    assert_eq!(
        (stored.id(), stored.state(), stored.history().totals().assumed),
        (id, PaymentState::InDoubt, 9)
    );

    let unpaid = [expired, live].map(|it| (it.condition, Settlement::Unpaid));
    let refusal = journal.settle(unpaid).await.unwrap_err();
    assert!(refusal.is_retryable() && refusal.to_string().contains("has not expired"), "{refusal}");
    assert_eq!(journal.history().open_records().len(), 2);
    journal
        .settle_as_of(runtime().timestamp(), [unpaid[0], (live.condition, Settlement::Paid)])
        .await
        .unwrap();
    assert_eq!(ledger.payment(id).await.unwrap().unwrap().state(), PaymentState::Incomplete);

    // More than one page of them.
    let ids: Vec<_> = (0..70).map(|number| number.to_string()).collect();
    for id in &ids {
        ledger.journal(id, &intent).await.unwrap();
    }
    let (mut payments, mut listed) = (ledger.payments().await.unwrap(), Vec::new());
    while let Some(payment) = payments.next().await.unwrap() {
        listed.push(payment.id().to_owned());
    }
    assert_eq!(listed[1..], ids);
}

pub(super) async fn a_journal_has_one_holder_and_lets_nothing_but_its_intent_leave(
    database: Option<&str>,
) {
    let (ledger, folder) = open(database).await;
    let connector = Connector::builder().max_packet(100).start(runtime()).unwrap();
    let (alice, bob) =
        (connector.client("alice").await.unwrap(), connector.client("bob").await.unwrap());
    let server = bob.server().stateless().listen().unwrap();
    let credentials = server.credentials(&CredentialOptions::new()).unwrap();
    let intent = Intent::new("bob", Goal::Send(1000), alice.asset());

    let journal = ledger.journal("may", &intent).await.unwrap();
    assert_eq!(ledger.journal("may", &intent).await.unwrap_err().kind(), ErrorKind::Failed);
    let wrong = alice.pay_journalled(&credentials, Order::send(900), journal).await.unwrap_err();
    assert!(matches!(wrong.stream_error(), Some(StreamError::JournalFailed(_))), "{wrong}");

    // Streams are held to the intent over all their connections.
    for (amount, is_paid) in [(600, true), (500, false)] {
        let connection = alice.open_connection(&credentials).await.unwrap();
        connection.set_journal(ledger.journal("may", &intent).await.unwrap()).unwrap();
        assert_eq!(connection.open_stream().await.unwrap().pay(amount).await.is_ok(), is_paid);
        connection.close().await.unwrap();
    }
    let mut first = ledger.journal("may", &intent).await.unwrap();
    assert_eq!(u128::from(first.history().totals().sent), connector.books().sent);
    assert!((600..=1000).contains(&connector.books().sent));

    // Somebody tidies the lock's file away. The stamp still lets only one write.
    if database.is_none() {
        let files = std::fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path());
        let locks: Vec<_> =
            files.filter(|it| it.extension().is_some_and(|it| it == "lock")).collect();
        assert_eq!(locks.len(), 1);
        std::fs::remove_file(&locks[0]).unwrap();
        let other = Ledger::open(folder.path().join("payer.db")).await.unwrap();
        let _second = other.journal("may", &intent).await.unwrap();
        let entry =
            Entry::Opened(Record::new(Condition::new([1; 32]), 0, 0, runtime().timestamp()));
        assert!(
            first
                .write(vec![entry])
                .await
                .unwrap_err()
                .to_string()
                .contains("taken this payment over")
        );
    }
}
