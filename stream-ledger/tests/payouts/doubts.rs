//! Killed payouts to a receiver that keeps books.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ilp_stream_ledger::{PaymentState, payouts::Payout};
use ilp_stream_tokio::{
    Order, ReceiverSays,
    spsp::{CredentialRequest, Refusal},
};

use crate::world::{Fate, assert_complete, assert_fails, only, pointer, with_books};

#[tokio::test]
async fn the_packet_that_paid_an_invoice_is_found_to_have_arrived() {
    let ((world, _bookkeeper, _folder), is_paid) = (with_books().await, AtomicBool::new(false));
    let admit = move |request: &CredentialRequest| {
        let is_open = !is_paid.swap(true, SeqCst) || request.is_for_doubts();
        is_open.then_some(()).ok_or(Refusal::Declined(ilp_stream_tokio::Decline::Paid))
    };
    let server = world.spsp(admit).await;
    let payout = || Payout::new("may", pointer(&server, "order"), Order::send(700));
    world.kill("may", payout(), Fate::Arrives).await;
    assert_complete(&world.pay(payout()).await, 0);
    assert_eq!(world.paid(), 700);
}

#[tokio::test]
async fn a_packet_that_is_denied_is_sent_again_only_to_a_trusted_receiver() {
    let (world, _bookkeeper, _folder) = with_books().await;
    let payout = || Payout::new("may", world.payee(), Order::send(700)).named("bob");
    world.kill("may", payout(), Fate::IsLost).await;
    let words = "0 sent, 700 in doubt); the receiver says that packets never came";
    assert_fails(&only(world.payouts().attempts(4), payout()).await, words, false);
    let record = world.stored("may").await.history().open_records().next().unwrap();
    assert_eq!((record.receiver_says, world.paid()), (Some(ReceiverSays::Unpaid), 0));
    assert_complete(&only(world.payouts().trust_receiver(true), payout()).await, 700);

    let payout = || Payout::new("june", world.payee(), Order::send(700)).named("bob");
    world.kill("june", payout(), Fate::IsLost).await;
    assert_complete(&only(world.payouts().trust_receiver(true), payout()).await, 700);
    assert_eq!(world.paid(), 1400);
}

#[tokio::test]
async fn an_abandoned_payout_settles_its_doubts_and_sends_nothing() {
    let (world, _bookkeeper, _folder) = with_books().await;
    let payout = |amount| Payout::new("may", world.payee(), Order::send(amount)).named("bob");
    world.kill("may", payout(700), Fate::IsLost).await;
    world.ledger.existing_journal("may").await.unwrap().abandon().await.unwrap();
    assert_eq!(world.stored("may").await.history().totals().in_doubt, 700);

    let trusting = || world.payouts().trust_receiver(true);
    assert_fails(&only(trusting(), payout(700)).await, "abandoned", false);
    assert_fails(&only(trusting(), payout(700)).await, "abandoned", false);
    assert_fails(&only(trusting(), payout(5)).await, "another amount", false);
    let stored = world.stored("may").await;
    assert_eq!((stored.state(), stored.history().spent()), (PaymentState::Abandoned, 0));
    assert_eq!(world.paid(), 0);
}
