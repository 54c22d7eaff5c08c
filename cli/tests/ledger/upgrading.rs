//! Ledgers of schema 2. Those under `frozen/schema-2` were written by that release's binary, as a
//! shop and as a payer that was killed twice. They come with what it printed of them, its secret
//! file and the credentials that it issued.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::{Command, Stdio},
};

use ilp_stream_ledger::{Failure, Intent, Ledger, PaymentState};
use ilp_stream_tokio::{Condition, Settlement, Timestamp};
use serde_json::Value;

use crate::{
    feed::Follower,
    harness::{Books, Cluster},
    process::{Net, Run, amount, assert_says, ilp_stream, text, totals},
    sqlite::File,
};

const SQLITE: &str = include_str!("frozen/schema-2/sqlite.sql");
const POSTGRES: &str = include_str!("frozen/schema-2/postgres.sql");

/// Later releases may print more fields.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value) {
    match (now, then) {
        (Value::Array(now), Value::Array(then)) => {
            assert_eq!(now.len(), then.len());
            now.iter().zip(then).for_each(|(now, then)| assert_keeps(now, then));
        }
        (_, Value::Object(then)) => then.iter().for_each(|(name, it)| assert_keeps(&now[name], it)),
        _ => assert_eq!(now, then),
    }
}

fn every_row_and_cursor_survives(books: Books<'_>, known: &Value) {
    let run = |arguments: &str| {
        ilp_stream(&format!("{arguments} --json --ledger {}", books.0)).run().exited(0).events()
    };
    for (name, flag) in [("totals", ""), ("packets", "--csv"), ("payments", "--payments")] {
        assert_keeps(&run(&format!("ledger {flag}")).into(), &known[name]);
    }
    for invoice in known["invoices"].as_array().unwrap() {
        assert_keeps(&run(&format!("invoice {}", text(&invoice["tag"])))[0], invoice);
    }
    let feed = known["feed"].as_array().unwrap();
    assert_keeps(&Follower::start(books, "").take(feed.len()).0.into(), &known["feed"]);
    for pair in feed.windows(2) {
        let after = format!("--after {}", text(&pair[0]["cursor"]));
        assert_keeps(&Follower::start(books, &after).0.next_json(), &pair[1]);
    }
}

async fn the_half_paid_journal_finishes_exactly(books: Books<'_>, known: &Value) {
    let (net, secret) = (Net::start("--asset USD:2 --max-packet 100"), File::absent());
    fs::write(&secret.path, text(&known["server_secret"])).unwrap();
    fs::set_permissions(&secret.path, Permissions::from_mode(0o600)).unwrap();
    let run = |arguments: &str| net.command(&format!("{arguments} --json --ledger {}", books.0));
    let mut receiver = run(&format!("receive --token shop --secret-file {}", secret.path)).start();
    receiver.ready();
    let [address, shared] = ["address", "secret"].map(|it| text(&known["credentials"][it]));
    let pay = |order: &str| run(&format!("pay {address} --secret {shared} {order}")).run();
    assert_eq!(totals(&pay("--deliver 150 --id complete").last("done", 0)), [150, 150, 0]);
    // Two doubts have arrived. The other two name no books, so none can say that they never will.
    assert_eq!(totals(&pay("--send 3000 --id half").last("error", 3)), [2800, 2800, 200]);

    let (booked, ledger) = (books.standing(), Ledger::open(books.0).await.unwrap());
    let mut journal = ledger.existing_journal("half").await.unwrap();
    let fate = |condition: Condition| match booked.get(condition.as_bytes()) {
        Some(&amount) => (condition, Settlement::Delivered(amount)),
        None => (condition, Settlement::Unpaid),
    };
    let records = journal.payment().history().open_records();
    let fates: Vec<_> = records.map(|record| fate(record.condition)).collect();
    assert_eq!(fates.iter().filter(|it| it.1 == Settlement::Unpaid).count(), 2);
    // Their connector is long gone.
    journal.settle_as_of(Timestamp::from_unix_millis(1 << 42), fates).await.unwrap();
    drop(journal);

    assert_eq!(totals(&pay("--send 3000 --id half").last("done", 0)), [3000, 3000, 0]);
    let payee = books.events(&[]).0.into_iter().find(|total| total["tag"] == "payee");
    assert_eq!(amount(&payee.unwrap()["received"]), 150 + 3000);
}

async fn it_keeps_what_is_new_in_a_journal(books: Books<'_>) {
    let (ledger, failure) = (Ledger::open(books.0).await.unwrap(), Failure::new("404", false));
    let mut journal = ledger.journal("new", &Intent::unpriced("bob")).await.unwrap();
    journal.record_failure(failure.clone()).await.unwrap();
    journal.abandon().await.unwrap();
    let stored = ledger.payment("new").await.unwrap().unwrap();
    assert_eq!((stored.state(), stored.failure()), (PaymentState::Abandoned, Some(&failure)));
}

#[tokio::test]
async fn a_file_of_schema_1_takes_journals() {
    let file = File::absent();
    file.run(include_str!("frozen/release-0.1/sqlite.sql"));
    it_keeps_what_is_new_in_a_journal(file.books()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_of_schema_1_takes_journals() {
    let (cluster, dump) = (Cluster::start(), include_str!("frozen/release-0.1/postgres.sql"));
    cluster.connect().await.batch_execute(dump).await.unwrap();
    it_keeps_what_is_new_in_a_journal(Books(&cluster.url())).await;
}

async fn it_opens_whole(books: Books<'_>, known: &str) {
    let known = known.parse().unwrap();
    every_row_and_cursor_survives(books, &known);
    the_half_paid_journal_finishes_exactly(books, &known).await;
    it_keeps_what_is_new_in_a_journal(books).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_file_of_schema_2_opens_whole() {
    let file = File::absent();
    file.run(SQLITE);
    it_opens_whole(file.books(), include_str!("frozen/schema-2/sqlite.json")).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_database_of_schema_2_opens_whole_once_its_owner_has_migrated_it() {
    let cluster = Cluster::start();
    let reader = "CREATE ROLE reader LOGIN PASSWORD 'hunter2' IN ROLE pg_read_all_data";
    cluster.connect().await.batch_execute(&format!("{POSTGRES}{reader}")).await.unwrap();
    let read = || {
        ilp_stream(&format!("ledger --ledger {}", cluster.url().replace("books:", "reader:"))).run()
    };
    assert_says(&read().exited(1).stderr, &["schema 2", "as its owner"]);
    it_opens_whole(Books(&cluster.url()), include_str!("frozen/schema-2/postgres.json")).await;
    read().exited(0);
}

#[test]
fn a_file_that_cannot_be_written_is_read_only_once_it_has_been_migrated() {
    let (file, backup) = (File::absent(), File::absent());
    // Root may write anything, so it runs a copy of the binary as another user.
    let program = backup.folder.path().join("ilp-stream");
    let copy = Command::new("cp").arg(env!("CARGO_BIN_EXE_ilp-stream")).arg(&program).status();
    assert!(copy.unwrap().success());
    fs::set_permissions(&backup.folder, Permissions::from_mode(0o755)).unwrap();
    let read_backup = || {
        fs::remove_file(&backup.path).ok();
        file.run(&format!("VACUUM INTO '{}'", backup.path));
        fs::set_permissions(&backup.path, Permissions::from_mode(0o444)).unwrap();
        let mut command = Command::new(&program);
        if rustix::process::geteuid().is_root() {
            command.uid(65_534).gid(65_534);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.args(["ledger", "--ledger", &backup.path]).run()
    };
    file.run(SQLITE);
    assert_says(&read_backup().exited(1).stderr, &["schema 2", "the right to write"]);
    assert_eq!(file.books().text(&[]), read_backup().exited(0).stdout);
}
