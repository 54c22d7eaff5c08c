//! What `tracing` shows of a connection and of a payment.

use std::{
    io,
    sync::{LazyLock, Mutex},
};

use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{CredentialOptions, Order};

use crate::{Rt, ends::Ends};

on_every_runtime!(both_ends_and_the_hook_log_the_same_id, a_payment_logs_its_id_and_its_totals);

/// The log of the whole process, since tasks run on any thread.
static LOG: LazyLock<Mutex<Vec<u8>>> = LazyLock::new(|| {
    tracing_subscriber::fmt()
        .with_ansi(false)
        .with_max_level(tracing::Level::DEBUG)
        .with_writer(|| Log)
        .init();
    Mutex::default()
});

/// All that was logged since the first call.
pub(crate) fn log() -> String {
    String::from_utf8(LOG.lock().unwrap().clone()).unwrap()
}

struct Log;

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn both_ends_and_the_hook_log_the_same_id(runtime: Rt) {
    LazyLock::force(&LOG);
    let ends = Ends::new(&runtime).await;
    let server = ends.open_server().should_fulfill(async |ticket| {
        tracing::info!("booking");
        ticket.accept().await.unwrap();
    });
    let server = server.listen().unwrap();
    let to = server.credentials(&CredentialOptions::new().tag("spans")).unwrap();
    let connection = ends.alice.open_connection(&to).await.unwrap();
    connection.open_stream().await.unwrap().pay(5).await.unwrap();

    let token = to.address().last_segment().replace(['-', '_'], "");
    let span = format!("connection{{id={}}}", &token[..8]);
    let log = log();
    for event in ["opened tag=None", "opened tag=Some(\"spans\")", "booking"] {
        assert!(log.lines().any(|line| line.contains(&span) && line.contains(event)), "{event}");
    }
    assert!(!log.contains(&to.secret().to_base64()));
}

async fn a_payment_logs_its_id_and_its_totals(runtime: Rt) {
    LazyLock::force(&LOG);
    let ends = Ends::new(&runtime).await;
    let server = ends.open_server().listen().unwrap();
    let to = server.credentials(&CredentialOptions::new()).unwrap();
    let payout = tracing::info_span!("payout", id = "may");
    payout.in_scope(|| ends.alice.pay(&to, Order::send(1234))).await.unwrap();

    let token = to.address().last_segment().replace(['-', '_'], "");
    let span = format!("payout{{id=\"may\"}}:payment{{id={}}}", &token[..8]);
    let log = log();
    for event in ["started goal=Send(1234)", "ended totals=Totals { sent: 1234, delivered: 1234"] {
        assert_eq!(log.lines().filter(|it| it.contains(&span) && it.contains(event)).count(), 1);
    }
}
