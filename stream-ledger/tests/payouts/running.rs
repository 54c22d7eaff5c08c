//! What the loop skips, records, tries again and leaves alone.

use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use ilp_stream_ledger::{
    PaymentState,
    payouts::{Cause, Payout, Payouts},
};
use ilp_stream_tokio::{
    Asset, Client, Config, Credentials, Goal, Order, ReceiptKey, StreamError, rng,
    spsp::{PaymentPointer, Refusal},
};

use crate::world::{STALLED, World, assert_complete, assert_fails, only, pointer, with_books};

fn without_link(world: &World) -> Payouts {
    let down = || async { Err::<Client, _>(StreamError::LinkFailed("it is down".into())) };
    Payouts::connecting(&world.ledger, down).attempts(1)
}

#[tokio::test]
async fn a_complete_payout_keeps_its_receipt_and_needs_no_network() {
    let (world, _bookkeeper, _folder) = with_books().await;
    let server = world.spsp(|_| Ok(())).await;
    let (bob, key) = (pointer(&server, "bob"), ReceiptKey::generate(&mut rng()));
    let whole_units = |units: u64| {
        let order = move |_: &Asset, theirs: Option<&Asset>| {
            Ok(theirs.map(|it| Order::deliver(units * 10u64.pow(it.scale().into()))))
        };
        Payout::in_assets("may", bob.clone(), order).receipts(key.clone())
    };
    assert_complete(&world.pay(whole_units(25)).await, 2500);
    server.close().await;

    let again = only(without_link(&world), whole_units(25)).await;
    assert_complete(&again, 0);
    assert_eq!(key.verify(again.payment.unwrap().receipt().unwrap()), Ok(2500));
    assert_fails(&only(without_link(&world), whole_units(26)).await, "another amount", false);
    assert_eq!(world.paid(), 2500);
}

#[tokio::test]
async fn a_payout_that_never_began_is_listed_with_its_cause_and_can_be_corrected() {
    let world = World::new().await;
    let server = world.spsp(|_| Err(Refusal::UnknownReceiver)).await;
    let nowhere = Credentials::new("test.nowhere".parse().unwrap(), world.payee().secret().clone());
    let unknown = || Payout::new("404", pointer(&server, "bob"), Order::send(5));
    let guarded = Payouts::new(&world.ledger, &world.wallet);
    assert_fails(&only(guarded, unknown()).await, "allow_private", false);
    world.pay(unknown()).await;
    world.pay(Payout::new("F02", nowhere, Order::send(5))).await;
    only(without_link(&world), Payout::new("link", world.payee(), Order::send(5))).await;

    let mut listed = world.ledger.payments().await.unwrap();
    for (words, code, is_retryable) in
        [("404", None, false), ("F02", Some("F02"), false), ("it is down", None, true)]
    {
        let payment = listed.next().await.unwrap().unwrap();
        let failure = payment.failure().unwrap();
        assert!(failure.message().contains(words), "{failure:?}");
        assert_eq!((failure.code(), failure.is_retryable()), (code, is_retryable));
        assert_eq!(payment.state(), PaymentState::Incomplete);

        let corrected = Payout::new(payment.id(), world.payee(), Order::send(7));
        assert_complete(&world.pay(corrected).await, 7);
        let stored = world.stored(payment.id()).await;
        assert_eq!((stored.intent().goal(), stored.failure()), (Goal::Send(7), None));
    }
    assert_eq!(world.paid(), 21);
}

#[tokio::test]
async fn a_payout_that_pauses_for_a_retry_leaves_its_slot() {
    let (world, has_failed) = (World::new().await, AtomicBool::new(false));
    let admit =
        move |_: &_| has_failed.swap(true, SeqCst).then_some(()).ok_or(Refusal::Unavailable);
    let server = world.spsp(admit).await;
    let mut run = world.payouts().jobs(1).attempts(2).run([
        Payout::new("busy", pointer(&server, "bob"), Order::send(5)),
        Payout::new("next", world.payee(), Order::send(5)),
    ]);
    for id in ["next", "busy"] {
        let outcome = run.next().await.unwrap();
        assert_complete(&outcome, 5);
        assert_eq!(outcome.id, id);
    }
}

#[tokio::test]
async fn a_dead_payee_takes_one_slot_and_its_payouts_fail_together() {
    let world = World::new().await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let dead: PaymentPointer =
        format!("http://{}/bob", silent.local_addr().unwrap()).parse().unwrap();
    let payouts = (0..20).map(|at| match at {
        0..10 => Payout::new(format!("dead-{at}"), dead.clone(), Order::send(5)),
        _ => Payout::new(format!("live-{at}"), world.payee(), Order::send(5)),
    });
    let patient = world.payouts().queries(|it| it.allow_loopback().timeout(Duration::MAX));
    let mut run = patient.jobs(2).run(payouts);
    for _ in 0..10 {
        assert_complete(&run.next().await.unwrap(), 5);
    }
    // A second query would never be answered.
    drop(silent.accept().await.unwrap());
    while let Some(outcome) = run.next().await {
        assert_fails(&outcome, "SPSP", true);
        assert!(world.stored(&outcome.id).await.failure().is_some());
    }
    assert_eq!((run.progress().complete, run.progress().failed), (10, 10));
}

#[tokio::test]
async fn the_payees_of_a_dead_host_hold_up_no_others() {
    let world = World::new().await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let dead =
        |at| format!("http://{}/{at}", silent.local_addr().unwrap()).parse::<PaymentPointer>();
    let server = world.spsp(|_| Ok(())).await;
    let payouts = (0..30).map(|at| {
        let payee = if at < 25 { dead(at).unwrap() } else { pointer(&server, &at.to_string()) };
        Payout::new(at.to_string(), payee, Order::send(5))
    });
    let patient = world.payouts().queries(|it| it.allow_loopback().timeout(Duration::MAX));
    let mut run = patient.jobs(2).run(payouts);
    for _ in 0..5 {
        let outcome = tokio::time::timeout(Duration::from_secs(60), run.next()).await;
        assert_complete(&outcome.unwrap().unwrap(), 5);
    }
    run.stop();
    while let Some(outcome) = run.next().await {
        assert_fails(&outcome, "interrupted", true);
    }
    assert_eq!(run.progress().failed, 25);
}

#[tokio::test]
async fn the_payees_behind_a_stalled_node_hold_up_no_others() {
    let world = World::new().await;
    let secret = world.payee().secret().clone();
    let payouts = (0..30).map(|at| {
        let address = format!("{STALLED}.{at}").parse().unwrap();
        let payee = if at < 25 { Credentials::new(address, secret.clone()) } else { world.payee() };
        // Every other one must first ask for the receiver's asset.
        let order = move |_: &Asset, theirs: Option<&Asset>| {
            Ok((at % 2 == 0 || theirs.is_some()).then(|| Order::send(5)))
        };
        Payout::in_assets(at.to_string(), payee, order)
    });
    let patient = world.wallet.with_config(Config::new().stall_timeout(Duration::from_secs(600)));
    let mut run = Payouts::new(&world.ledger, &patient).jobs(2).run(payouts);
    for _ in 0..5 {
        let outcome = tokio::time::timeout(Duration::from_secs(60), run.next()).await;
        assert_complete(&outcome.unwrap().unwrap(), 5);
    }
    run.terminate();
    while let Some(outcome) = run.next().await {
        assert_fails(&outcome, "interrupted", true);
    }
    assert_eq!((run.progress().failed, world.paid()), (25, 25));
}

#[tokio::test]
async fn an_endless_input_is_taken_as_slots_come_free_and_a_stop_leaves_no_doubt() {
    let (world, taken) = (World::new().await, Cell::new(0));
    let payout = |at: u64| Payout::new(at.to_string(), world.payee(), Order::send(20_000));
    let mut run = world.payouts().jobs(4).run((0..).inspect(|at| taken.set(*at)).map(payout));
    let mut sent = 0;
    while let Some(outcome) = run.next().await {
        sent += outcome.sent_now;
        assert!(matches!(outcome.error.as_deref(), None | Some(Cause::Stopped)), "{outcome}");
        if run.progress().complete == 6 {
            run.stop();
        }
    }
    let progress = run.progress();
    assert!(taken.get() <= progress.started && progress.started <= 6 + 2 * 4, "{progress:?}");
    assert_eq!((progress.complete + progress.failed, sent), (progress.started, world.paid()));
}

#[tokio::test]
async fn an_id_that_is_given_twice_is_paid_once() {
    let world = World::new().await;
    let payouts = [(); 3].map(|()| Payout::new("may", world.payee(), Order::send(5)).named("bob"));
    let (mut run, mut sent) = (world.payouts().attempts(4).run(payouts), 0);
    while let Some(outcome) = run.next().await {
        sent += outcome.sent_now;
    }
    assert_eq!((run.progress().complete, sent, world.paid()), (3, 5, 5));
}
