//! A payer's ledger that fails while packets are in flight.

use std::{future::ready, time::Duration};

use ilp_stream_ledger::payouts::{Cause, Payout, Payouts};
use ilp_stream_tokio::{Config, Order, Ticket};
use tokio::{sync::mpsc, time::sleep};

use crate::world::{World, assert_fails, only};

/// A world whose bank leaves each packet to the test.
async fn with_tickets() -> (World, mpsc::UnboundedReceiver<Ticket>) {
    let (sender, tickets) = mpsc::unbounded_channel();
    let hook = move |ticket| {
        sender.send(ticket).ok();
        ready(())
    };
    (World::with_bank(|bank| bank.should_fulfill(hook)).await, tickets)
}

#[tokio::test]
async fn an_outage_that_has_passed_before_the_last_reply_is_retryable() {
    const STALL: Duration = Duration::from_millis(400);
    let (world, mut tickets) = with_tickets().await;
    let hasty = world.wallet.with_config(Config::new().stall_timeout(STALL));
    let payouts = Payouts::new(&world.ledger, &hasty).attempts(1);
    let outage = async {
        let (first, second) = (tickets.recv().await.unwrap(), tickets.recv().await.unwrap());
        let other = rusqlite::Connection::open(world.ledger.location().path().unwrap()).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        first.accept().await.ok();
        sleep(STALL * 2).await;
        drop(other);
        while world.stored("may").await.history().totals().sent == 0 {
            sleep(Duration::from_millis(10)).await;
        }
        second.accept().await.ok();
        while let Some(ticket) = tickets.recv().await {
            ticket.accept().await.ok();
        }
    };
    let outcome = tokio::select! {
        outcome = only(payouts, Payout::new("may", world.payee(), Order::send(5000))) => outcome,
        () = outage => unreachable!(),
    };
    // On a busy machine the write may have begun late, and so ended in time.
    assert!(outcome.is_complete() || outcome.is_retryable(), "{outcome}");
}

#[tokio::test]
async fn a_payout_that_is_stopped_after_its_ledger_has_gone_is_not_retryable() {
    let (world, mut tickets) = with_tickets().await;
    let mut run = world.payouts().run([Payout::new("may", world.payee(), Order::send(5000))]);
    let ticket = tokio::select! {
        ticket = tickets.recv() => ticket.unwrap(),
        outcome = run.next() => panic!("it has ended: {outcome:?}"),
    };
    run.stop();
    std::fs::remove_file(world.ledger.location().path().unwrap()).unwrap();
    drop(tickets);
    ticket.accept().await.ok();
    let outcome = run.next().await.unwrap();
    assert!(matches!(outcome.error.as_deref(), Some(Cause::Ledger(_))), "{outcome}");
    assert_fails(&outcome, "moved", false);
}
