//! Only `init` makes a ledger, and a journal whose file has gone goes no further.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use ilp_stream_ledger::{ErrorKind, Intent, Ledger, PaymentJournal};
use ilp_stream_tokio::{
    Asset, Condition, Goal, Settlement, Timestamp,
    journal::{Entry, Journal, Record},
    runtime,
};

use crate::{
    harness::{Cluster, Payer, Receiver},
    process::{Run, assert_says, ilp_stream, text},
    sqlite::File,
};

/// `name` is what the errors must call `ledger`.
fn only_init_creates(ledger: &str, name: &str, file: &File) {
    let run = |command: &str| {
        ilp_stream(&format!("{command} --json --ledger {ledger}")).current_dir(&file.folder).run()
    };
    fs::write(file.folder.path().join("paid"), "ab".repeat(32)).unwrap();
    for command in [
        "pay http://127.0.0.1:1/bob --send 700 --id may",
        "receive",
        "invoice a --amount 5 --asset USD:2",
        "settle --id may --paid paid",
        "ledger",
    ] {
        let error = run(command).last("error", 2);
        assert_says(text(&error["message"]), &[name, "ilp-stream init"]);
        assert_eq!(error["retryable"], false);
    }
    assert_eq!(fs::read_dir(&file.folder).unwrap().count(), 1);
    assert_says(text(&run("init").last("done", 0)["ledger"]), &[name]);
    run("invoice a --amount 5 --asset USD:2").exited(0);
    assert_says(text(&run("init").last("error", 2)["message"]), &[name, "already"]);
    run("invoice a").exited(0);
}

#[test]
fn only_init_creates_a_file() {
    let file = File::absent();
    only_init_creates("books.db", &file.path, &file);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_init_creates_tables() {
    let cluster = Cluster::start();
    let name = format!("127.0.0.1:{}/postgres", cluster.port);
    only_init_creates(&cluster.url(), &name, &File::absent());
}

#[tokio::test]
async fn one_of_many_creates_a_ledger_and_none_opens_it_before() {
    let file = File::absent();
    assert_eq!(Ledger::open(&file.path).await.unwrap_err().kind(), ErrorKind::Missing);
    let created = futures_util::future::join_all([(); 4].map(|()| Ledger::create(&file.path)));
    assert_eq!(created.await.iter().flatten().count(), 1);
    Ledger::open(&file.path).await.unwrap();
}

fn intent() -> Intent {
    Intent::new("bob", Goal::Send(700), &Asset::new("USD", 2))
}

fn record(name: u8, expires_at: Timestamp) -> Record {
    Record::new(Condition::new([name; 32]), 100, 99, expires_at)
}

/// The journal of a payment with one open record.
async fn paying(file: &File, open: Record) -> (Ledger, PaymentJournal) {
    let ledger = Ledger::open(&file.path).await.unwrap();
    let mut journal = ledger.journal("may", &intent()).await.unwrap();
    journal.write(vec![Entry::Opened(open)]).await.unwrap();
    (ledger, journal)
}

#[tokio::test]
async fn a_ledger_and_its_side_files_are_private() {
    let file = File::new();
    let receiver = Receiver::start(&["--ledger", &file.path]).await;
    assert!(receiver.takes(&Payer::tagged("alice").packet(1)).await);
    let _open = paying(&file, record(1, runtime().timestamp())).await;
    let entries = fs::read_dir(&file.folder).unwrap().map(|it| it.unwrap().metadata().unwrap());
    // The file, its log, its shared memory and the payer's lock.
    assert_eq!(entries.map(|it| it.permissions().mode() & 0o777).collect::<Vec<_>>(), [0o600; 4]);
}

#[tokio::test]
async fn a_journal_whose_file_is_lost_is_not_retryable() {
    let losses: [fn(&str); 3] = [
        |path| fs::rename(path, format!("{path}.moved")).unwrap(),
        |path| fs::remove_file(path).unwrap(),
        |path| fs::rename(&File::new().path, path).unwrap(),
    ];
    for lose in losses {
        let (file, now) = (File::new(), runtime().timestamp());
        let (ledger, mut journal) = paying(&file, record(1, now)).await;
        lose(&file.path);
        let written = journal.write(vec![Entry::Opened(record(2, now))]).await;
        let reopened = ledger.journal("june", &intent()).await;
        for error in [written.unwrap_err(), reopened.unwrap_err()] {
            assert!(!error.is_retryable() && error.to_string().contains("moved"), "{error}");
        }
    }
}

#[tokio::test]
async fn a_file_that_is_moved_while_it_is_open_keeps_its_last_commits() {
    let file = File::new();
    let (open, moved) =
        (paying(&file, record(1, runtime().timestamp())).await, format!("{}.moved", file.path));
    fs::rename(&file.path, &moved).unwrap();
    let refusal = Ledger::create(&file.path).await.unwrap_err();
    assert_says(&refusal.to_string(), &["books.db-wal has the last commits"]);
    drop(open);
    let payment = Ledger::open(moved).await.unwrap().payment("may").await.unwrap();
    assert_eq!(payment.unwrap().history().totals().in_doubt, 100);
}

#[tokio::test]
async fn a_clock_that_is_fast_frees_no_packet_that_can_still_be_paid() {
    let ago = |time: Duration| {
        let millis = i64::try_from(time.as_millis()).unwrap();
        Timestamp::from_unix_millis(runtime().timestamp().unix_millis() - millis)
    };
    for (age, is_freed) in [(Duration::from_secs(31), false), (PaymentJournal::CLOCK_MARGIN, true)]
    {
        let (file, open) = (File::new(), record(1, ago(age)));
        let (_ledger, mut journal) = paying(&file, open).await;
        let settled = journal.settle([(open.condition, Settlement::Unpaid)]).await;
        assert_eq!(settled.is_ok(), is_freed, "{settled:?}");
        assert_eq!(journal.history().open_records().len(), usize::from(!is_freed));
    }
}
