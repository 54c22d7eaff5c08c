//! The ledger behind a pooler, which has errors of its own and may share the server's sessions.

use std::{fs, net::TcpStream, process::Command};

use futures_util::future::join_all;
use ilp_stream_ledger::{BookingId, Error, ErrorKind, Intent, Ledger, Terms};
use ilp_stream_tokio::{
    Asset, Condition, Goal,
    journal::{Entry, Journal, Record},
    runtime,
};

use super::{Proxy, is_true, start, with_ledger};
use crate::harness::{Books, Cluster, PASSWORD, Payer, until};
use crate::{
    harness::free_port,
    process::{Process, Run},
};

fn intent() -> Intent {
    Intent::new("bob", Goal::Send(700), &Asset::new("USD", 2))
}

fn opened(name: u8) -> Vec<Entry> {
    vec![Entry::Opened(Record::new(Condition::new([name; 32]), 100, 99, runtime().timestamp()))]
}

async fn is_in_doubt<T>(call: impl Future<Output = Result<T, Error>>) {
    let error = call.await.err().unwrap();
    assert_eq!(error.kind(), ErrorKind::InDoubt, "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_poolers_own_error_is_no_rollback() {
    let cluster = with_ledger();
    let (mut proxy, url) = (Proxy::to(cluster.port).await, cluster.url());
    let through_proxy = Cluster::url_at("127.0.0.1", proxy.port);
    proxy.play_pooler();

    let (mut receiver, payer) = (start(&through_proxy, &[]).await, Payer::tagged("alice"));
    let kept = payer.packet(200);
    assert!(receiver.takes(&kept).await);
    let rejected = async { assert!(!receiver.takes(&payer.packet(100)).await) };
    proxy.catch(rejected).await.deliver().await;
    receiver.stop().await;
    let totals = Books(&url).totals();
    assert_eq!([&totals["received"], &totals["void"]], ["200", "100"]);

    let (ledger, terms) =
        (Ledger::open(&through_proxy).await.unwrap(), Terms::new(5, Asset::new("USD", 2)));
    let voiding = is_in_doubt(async { ledger.void(&[BookingId::from(kept.condition)]).await });
    proxy.catch_after("UPDATE packets", voiding).await.deliver().await;
    assert_eq!(Books(&url).totals()["void"], "300");

    let billing = is_in_doubt(ledger.create_invoice("a", &terms));
    proxy.catch_after("INSERT INTO invoices", billing).await.deliver().await;
    assert!(ledger.invoice("a").await.unwrap().is_some());

    let mut journal = ledger.journal("may", &intent()).await.unwrap();
    // A journal repeats a write that is in doubt, and the first copy then undoes no later write.
    let writing = async { journal.write(opened(1)).await.unwrap() };
    let first_copy = proxy.catch_after("WITH fence", writing).await;
    let record = journal.history().open_records().next().unwrap();
    journal.settle([(record.condition, ilp_stream_tokio::Settlement::Paid)]).await.unwrap();
    first_copy.deliver().await;
    let totals = ledger.payment("may").await.unwrap().unwrap().history().totals();
    assert_eq!((totals.sent, totals.in_doubt), (100, 0));
}

/// PgBouncer in transaction mode, which gives each transaction another of the server's sessions.
async fn transaction_pooler(cluster: &Cluster, folder: &tempfile::TempDir) -> (Process, String) {
    let (port, server) = (free_port(), cluster.port);
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={server}\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
         auth_type = md5\nauth_file = users\npool_mode = transaction\nserver_round_robin = 1\n"
    );
    fs::write(folder.path().join("settings"), settings).unwrap();
    fs::write(folder.path().join("users"), format!("\"books\" \"{PASSWORD}\"\n")).unwrap();
    let mut command = Command::new("pgbouncer");
    // Debian puts it where only root's `PATH` looks, and it refuses to run as root.
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default()));
    if rustix::process::geteuid().is_root() {
        command.args(["-u", "nobody"]);
    }
    let process = command.args(["-q", "settings"]).current_dir(folder).start();
    until("PgBouncer listens", async || TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
    (process, Cluster::url_at("127.0.0.1", port))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn behind_a_transaction_pooler_commits_stay_durable_and_a_journal_has_one_holder() {
    let (cluster, folder) = (with_ledger(), tempfile::tempdir().unwrap());
    let client = cluster.connect().await;
    let weaken = "
        ALTER ROLE books SET synchronous_commit = off;
        ALTER ROLE books SET default_transaction_isolation = serializable;
        ALTER TABLE packets ADD CHECK (current_setting('synchronous_commit') = 'on');
        ALTER TABLE payments ADD CHECK (current_setting('synchronous_commit') = 'on');
        ALTER TABLE invoices ADD CHECK (current_setting('synchronous_commit') = 'on')";
    client.batch_execute(weaken).await.unwrap();
    let (_pooler, url) = transaction_pooler(&cluster, &folder).await;
    let ledger = Ledger::open(&url).await.unwrap();
    ledger.create_invoice("order", &Terms::new(1000, Asset::new("USD", 2))).await.unwrap();

    let (left, right) = tokio::join!(start(&url, &[]), start(&url, &[]));
    let payer = Payer::tagged("order");
    let packets: Vec<_> = (0..40).map(|_| payer.packet(1)).collect();
    let copies = packets.iter().flat_map(|packet| [left.takes(packet), right.takes(packet)]);
    assert_eq!(join_all(copies).await.into_iter().filter(|&taken| taken).count(), 40);
    assert_eq!(ledger.invoice("order").await.unwrap().unwrap().received, 40);

    let mut journal = ledger.journal("may", &intent()).await.unwrap();
    journal.write(opened(1)).await.unwrap();
    let refusal = ledger.journal("may", &intent()).await.unwrap_err();
    assert!(refusal.to_string().contains("another process"), "{refusal}");
    journal.write(opened(2)).await.unwrap();
    let holds_nothing_back = "
        SELECT count(*) = 1 AND every(backend_xmin IS NULL AND backend_xid IS NULL)
        FROM pg_stat_activity JOIN pg_locks USING (pid)
        WHERE locktype = 'advisory' AND classid = 'payments'::regclass";
    assert!(is_true(&client, holds_nothing_back).await);
    drop(journal);
    let is_free = "SELECT count(*) = 0 FROM pg_locks WHERE classid = 'payments'::regclass";
    until("the lock is free", async || is_true(&client, is_free).await).await;
    let journal = ledger.journal("may", &intent()).await.unwrap();
    assert_eq!(journal.history().totals().in_doubt, 200);
}
