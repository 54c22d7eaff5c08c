//! The ledger on a real PostgreSQL. Each test starts its own cluster.

mod floods;
mod operating;
mod poolers;
mod proxy;

use std::collections::BTreeSet;

use futures_util::future::join_all;
use ilp_stream_tokio::{CredentialOptions, Order, ReceiptKey};
use proxy::Proxy;
use rustix::process::Signal;
use tokio::task::block_in_place;

use crate::{
    contract,
    harness::{
        Books, Cluster, Connector, PASSWORD, Payer, Receiver, command, server_secret, until,
    },
    invoices::{invoice, state},
};

/// A cluster with a new ledger at its URL.
fn with_ledger() -> Cluster {
    let cluster = Cluster::start();
    Books(&cluster.url()).init();
    cluster
}

async fn start(url: &str, flags: &[&str]) -> Receiver {
    Receiver::start(&[&["--ledger", url, "--stateless", "--metrics", "0"], flags].concat()).await
}

async fn is_true(client: &tokio_postgres::Client, query: &str) -> bool {
    client.query_one(query, &[]).await.unwrap().get(0)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn two_receivers_share_a_payment_with_replays_through_a_database_crash() {
    const AMOUNT: u64 = 30_000;
    let cluster = with_ledger();
    let url = format!("{}?sslmode=verify-full&sslrootcert={}", cluster.url(), cluster.authority());
    let (left, right) = tokio::join!(start(&url, &[]), start(&url, &[]));
    let connector = Connector::new(&[left.link.clone(), right.link.clone()], true);
    let key = ReceiptKey::new([1; 16], [2; 32]);
    let payer = Payer::new(&CredentialOptions::new().tag("alice").receipts(key.clone()));
    let payment = connector.client().await.pay(&payer.credentials, Order::deliver(AMOUNT));

    connector.when(|seen| seen.fulfilled.len() >= 500 && seen.in_flight > 0, || ()).await;
    block_in_place(|| cluster.crash());
    left.await_health(503).await;
    right.await_health(503).await;
    assert!(payment.totals().delivered < AMOUNT, "the crash came too late");
    block_in_place(|| cluster.resume());

    let report = payment.finished().await.unwrap();
    assert_eq!((report.totals().delivered, report.totals().in_doubt), (AMOUNT, 0));
    assert_eq!(key.verify(report.receipt().unwrap()), Ok(AMOUNT));
    for mut receiver in [left, right] {
        let metrics = receiver.get("/metrics").await;
        assert!(!metrics.contains(r#"packets_total{outcome="replay"} 0"#), "{metrics}");
        assert!(receiver.stop().await["packets"].as_u64().unwrap() > 500);
        let log = receiver.log();
        assert!(log.contains("cannot be written") && !log.contains(PASSWORD), "{log}");
    }
    let seen = connector.seen.borrow();
    assert!(Books(&url).standing() == seen.fulfilled && seen.fulfilled_twice == 0);
    assert_eq!(Books(&url).totals()["received"], AMOUNT.to_string());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn batches_in_opposite_orders_neither_deadlock_nor_repeat_a_total() {
    let cluster = with_ledger();
    let url = cluster.url();
    let (left, right) = tokio::join!(start(&url, &[]), start(&url, &[]));
    // Slow rows make the two receivers' batches overlap.
    let slow_down = "
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(0.002); RETURN NEW; END';
        CREATE TRIGGER slow BEFORE INSERT ON packets FOR EACH ROW EXECUTE FUNCTION slow();
        CREATE TRIGGER slow BEFORE INSERT ON receipt_counters FOR EACH ROW EXECUTE FUNCTION slow()";
    cluster.connect().await.batch_execute(slow_down).await.unwrap();
    let options = |nonce| match nonce {
        0..20 => CredentialOptions::new().receipts(ReceiptKey::new([nonce; 16], [2; 32])),
        _ => CredentialOptions::new(),
    };
    let mut receipts = BTreeSet::new();
    for nonces in [0..20, 20..40].iter().cycle().take(4) {
        let payers: Vec<_> = nonces.clone().map(|nonce| Payer::new(&options(nonce))).collect();
        let packets: Vec<_> =
            payers.iter().cycle().take(200).map(|payer| (payer, payer.packet(1))).collect();
        let sends = packets.iter().zip(packets.iter().rev());
        let sends = sends.flat_map(|(up, down)| [(&left, up), (&right, down)]);
        let sends = sends.map(async |(to, (payer, packet))| payer.receipts(&to.send(packet).await));
        for receipt in join_all(sends).await.concat() {
            assert!(receipt.total() <= 20 && receipts.insert((receipt.nonce(), receipt.total())));
        }
    }
    assert_eq!(receipts.len(), 400);
    assert_eq!(Books(&url).totals()["packets"], 800);
    assert!(!cluster.log().contains("deadlock"), "{}", cluster.log());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn it_keeps_the_contract_of_every_store() {
    let cluster = Cluster::start();
    let schema = async |name| cluster.new_schema(name).await.0;
    contract::a_condition_is_booked_once_and_a_packet_id_often(Books(&schema("a").await).init())
        .await;
    contract::sums_pass_64_bits_and_receipts_stop_there(Books(&schema("b").await).init()).await;
    contract::tags_stay_text(Books(&schema("c").await).init()).await;
    contract::receipts_come_from_the_ledger_and_never_fall(Books(&schema("d").await).init()).await;

    let (url, client) = cluster.new_schema("frozen").await;
    client.batch_execute(include_str!("../frozen/postgres-v1.sql")).await.unwrap();
    contract::version_1_still_opens(Books(&url)).await;

    let lock = async || {
        let holder = cluster.connect().await;
        holder.batch_execute("BEGIN; LOCK e.packets IN EXCLUSIVE MODE").await.unwrap();
        holder
    };
    contract::a_fulfill_that_never_left_is_void(Books(&schema("e").await).init(), lock).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn no_receiver_calls_an_invoice_paid_by_a_commit_that_another_will_void() {
    let cluster = with_ledger();
    let (url, payer) = (cluster.url(), Payer::tagged("order"));
    invoice(Books(&url), "order --amount 10 --asset USD:2").exited(0);
    let mut proxy = Proxy::to(cluster.port).await;
    let unsure = start(&Cluster::url_at("127.0.0.1", proxy.port), &[]).await;
    let other = start(&url, &[]).await;
    proxy.set_down(true);
    let rejected = async { assert!(!unsure.takes(&payer.packet(10)).await) };
    proxy.catch(rejected).await.deliver().await;

    let connector = Connector::new(std::slice::from_ref(&other.link), false);
    let payment = connector.client().await.pay(&payer.credentials, Order::deliver(10));
    let is_deferred =
        async || !other.get("/metrics").await.contains(r#"s_total{outcome="deferred"} 0"#);
    until("the retry is deferred", is_deferred).await;
    proxy.set_down(false);
    assert_eq!(payment.finished().await.unwrap().totals().delivered, 10);
    assert_eq!(state(Books(&url), "order"), ("paid".into(), 10));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_commit_whose_outcome_is_unknown_is_resolved() {
    let cluster = with_ledger();
    let (client, url, payer) = (cluster.connect().await, cluster.url(), Payer::tagged("alice"));
    let sums = || ["received", "void"].map(|field| Books(&url).totals()[field].clone());
    let mut proxy = Proxy::to(cluster.port).await;
    let through_proxy = Cluster::url_at("127.0.0.1", proxy.port);
    let mut receiver = start(&through_proxy, &["--void-timeout", "60"]).await;
    let rejected = async |receiver: &Receiver, packet| assert!(!receiver.takes(&packet).await);

    // The commit lands after the receiver has reconnected to ask about it.
    let commit = proxy.catch(rejected(&receiver, payer.packet(1))).await;
    let is_waiting =
        "SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
    until("the receiver waits for its batch", async || is_true(&client, is_waiting).await).await;
    commit.deliver().await;
    receiver.await_health(200).await;
    assert_eq!(sums(), ["0", "1"]);

    // The commit never lands, and another receiver books the same packet meanwhile.
    let packet = payer.packet(10);
    proxy.set_down(true);
    drop(proxy.catch(rejected(&receiver, packet.clone())).await);
    assert!(start(&url, &[]).await.takes(&packet).await);
    proxy.set_down(false);
    receiver.await_health(200).await;
    assert_eq!(sums(), ["10", "1"]);

    // The database returns during the shutdown.
    proxy.set_down(true);
    proxy.catch(rejected(&receiver, payer.packet(100))).await.deliver().await;
    receiver.signal(Signal::TERM);
    assert!(ilp_stream_tokio::Link::receive(&receiver.link).await.is_none());
    assert_eq!(sums(), ["110", "1"]);
    proxy.set_down(false);
    assert_eq!(receiver.exit().await.0, Some(0));
    assert_eq!(sums(), ["10", "101"]);

    // It does not, so the receiver names what is left to do.
    let mut receiver = start(&through_proxy, &["--void-timeout", "0"]).await;
    proxy.set_down(true);
    proxy.catch(rejected(&receiver, payer.packet(1000))).await.deliver().await;
    receiver.signal(Signal::TERM);
    let (code, error) = receiver.exit().await;
    assert_eq!(code, Some(3));
    Books(&url).text(&["--void", error["unsettled"][0].as_str().unwrap()]);
    assert_eq!(sums(), ["10", "1101"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_foreign_or_newer_database_is_refused_and_left_untouched() {
    let cluster = Cluster::start();
    let client = cluster.connect().await;
    let frozen = include_str!("../frozen/postgres-v1.sql");
    for (sql, words) in [
        ("CREATE TABLE orders (id int)", "other than a ledger"),
        (&format!("{frozen} UPDATE ilp_stream_ledger SET version = 99"), "schema version 99"),
    ] {
        client.batch_execute(sql).await.unwrap();
        let (before, message) = (cluster.dump(), Books(&cluster.url()).refusal());
        assert!(message.contains(words) && !message.contains(PASSWORD), "{message}");
        assert_eq!(cluster.dump(), before);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn tls_is_verified_and_commits_are_synchronous() {
    let cluster = with_ledger();
    let (client, trust) = (cluster.connect().await, format!("sslrootcert={}", cluster.authority()));
    let stranger = tempfile::NamedTempFile::new().unwrap();
    let certificate = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap().cert;
    std::fs::write(&stranger, certificate.pem()).unwrap();
    let misnamed = Cluster::url_at("db.invalid", cluster.port);
    for (url, words) in [
        (format!("{}?sslrootcert={}", cluster.url(), stranger.path().display()), "certificate"),
        (format!("{misnamed}?hostaddr=127.0.0.1&{trust}"), "not valid for name"),
        (cluster.url().replace(PASSWORD, "hunter3"), "authentication failed"),
    ] {
        let message = Books(&url).refusal();
        assert!(message.contains(words) && !message.contains("hunter"), "{message}");
    }

    client.batch_execute("ALTER ROLE books SET synchronous_commit = off").await.unwrap();
    let url = format!("postgres://books@127.0.0.1:{}/postgres?{trust}", cluster.port);
    let mut command = command();
    command
        .env("PGPASSWORD", PASSWORD)
        .env("ILP_STREAM_SERVER_SECRET", server_secret().to_base64());
    let receiver = Receiver::start_from(command, &["--ledger", &url]).await;
    let spy = "ALTER TABLE packets ADD sync text DEFAULT current_setting('synchronous_commit')";
    client.batch_execute(spy).await.unwrap();
    assert!(receiver.takes(&Payer::of(&receiver.ready).packet(1)).await);
    assert!(is_true(&client, "SELECT sync = 'on' FROM packets").await);
    let is_encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                        WHERE application_name = 'ilp-stream'";
    assert!(is_true(&client, is_encrypted).await);
}
