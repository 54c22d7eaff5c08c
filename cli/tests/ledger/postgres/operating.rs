//! What an operator meets: a database that refuses writes, a standby that has gone, and URLs.

use std::time::Duration;

use tokio::net::TcpListener;

use super::{is_true, start, with_ledger};
use crate::harness::{Books, Cluster, PASSWORD, Payer, until};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn health_fails_until_a_real_write_works() {
    let cluster = with_ledger();
    let (client, url, payer) = (cluster.connect().await, cluster.url(), Payer::tagged("alice"));
    // Neither of these may be what the receiver commits with, or what it hears of warnings.
    let weaken = "SET synchronous_commit = local; ALTER ROLE books SET synchronous_commit = local;
                  ALTER ROLE books SET client_min_messages = error";
    client.batch_execute(weaken).await.unwrap();
    let receiver = start(&url, &[]).await;

    // No packet comes, so only the receiver's own test can find this.
    client.batch_execute("ALTER TABLE packets ADD CONSTRAINT shut CHECK (false)").await.unwrap();
    receiver.await_health(503).await;
    assert!(!receiver.takes(&payer.packet(1)).await);
    receiver.stays_unhealthy().await;
    client.batch_execute("ALTER TABLE packets DROP CONSTRAINT shut").await.unwrap();
    receiver.await_health(200).await;

    let standby = async |names: &str| {
        let change = format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'");
        client.batch_execute(&change).await.unwrap();
        client.batch_execute("SELECT pg_reload_conf()").await.unwrap();
    };
    standby("gone").await;
    let is_waiting = "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let cancel_waits = async {
        loop {
            until("a commit waits", async || is_true(&client, is_waiting).await).await;
            client.batch_execute(cancel).await.unwrap();
        }
    };
    let mut taken = 0;
    // The server takes a moment to apply the setting.
    let pay_until_refused = until("a Reject", async || {
        let is_taken = receiver.takes(&payer.packet(10)).await;
        taken += 10 * u64::from(is_taken);
        !is_taken
    });
    tokio::select! { () = pay_until_refused => {}, never = cancel_waits => never }
    receiver.stays_unhealthy().await;
    standby("").await;
    receiver.await_health(200).await;
    assert_eq!(Books(&url).totals()["received"], taken.to_string());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_constraint_that_refuses_only_the_rehearsal_stops_no_money() {
    let cluster = with_ledger();
    let (client, receiver) = (cluster.connect().await, start(&cluster.url(), &[]).await);
    client.batch_execute("ALTER TABLE packets ALTER tag SET NOT NULL").await.unwrap();
    assert!(!receiver.takes(&Payer::tagged("").packet(1)).await);
    until("a Fulfill", async || receiver.takes(&Payer::tagged("alice").packet(1)).await).await;
    assert_eq!(Books(&cluster.url()).events(&[]).0.len(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_silent_host_is_passed_over_and_a_certificate_logs_in() {
    let cluster = with_ledger();
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hosts = format!("{},127.0.0.1", silent.local_addr().unwrap());
    let receiver = start(&Cluster::url_at(&hosts, cluster.port), &[]).await;
    assert!(receiver.takes(&Payer::tagged("alice").packet(7)).await);
    tokio::time::timeout(Duration::ZERO, silent.accept())
        .await
        .expect("it was never tried")
        .unwrap();

    let only = |kind| format!("{}?target_session_attrs={kind}", cluster.url());
    assert_eq!(Books(&only("read-write")).totals()["received"], "7");
    assert!(Books(&only("read-only")).refusal().contains("not read-only"));

    let by_parameter =
        format!("postgres://books:{PASSWORD}@127.0.0.1/postgres?port={}", cluster.port);
    assert_eq!(Books(&by_parameter).totals()["received"], "7");

    let identity = cluster.ask_for_certificates();
    let url = format!(
        "postgres://books@127.0.0.1:{}/postgres?sslrootcert={}",
        cluster.port,
        cluster.authority()
    );
    assert_eq!(Books(&format!("{url}&{identity}")).totals()["received"], "7");
    assert!(Books(&url).refusal().contains("certificate"));
}
