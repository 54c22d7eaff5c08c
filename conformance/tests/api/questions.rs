//! The questions that the manual answers about paying and charging.

use futures_util::{FutureExt, future::join};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::StreamError;

use crate::{
    Rt,
    ends::{Ends, cause},
};

on_every_runtime!(
    what_if_pay_is_called_during_a_pay,
    what_if_charge_is_called_during_a_pay,
    what_if_charge_is_called_on_a_negative_balance,
    which_calls_are_relative_and_which_absolute,
    why_the_two_directions_do_not_net,
);

/// It queues behind the first, and each reports its own money.
async fn what_if_pay_is_called_during_a_pay(runtime: Rt) {
    let (alice, bob, _server) = Ends::new(&runtime).await.streams().await;
    let (first, mut second) = (alice.pay(1000), alice.pay(500));
    bob.charge(1200).await.unwrap();
    assert_eq!(first.await.unwrap().totals().sent, 1000);
    assert!((&mut second).now_or_never().is_none());
    bob.charge_up_to(300).unwrap();
    assert_eq!((second.await.unwrap().totals().sent, alice.totals().sent), (500, 1500));
}

/// Neither waits for the other, or changes its amount.
async fn what_if_charge_is_called_during_a_pay(runtime: Rt) {
    let (alice, bob, _server) = Ends::new(&runtime).await.streams().await;
    let mut pay = alice.pay(1000);
    let (charged, paid) = join(alice.charge(400), bob.pay(400)).await;
    assert_eq!((charged.unwrap().totals().received, paid.unwrap().totals().sent), (400, 400));
    assert!((&mut pay).now_or_never().is_none());
    bob.charge(1000).await.unwrap();
    assert_eq!((pay.await.unwrap().totals().sent, alice.balance()), (1000, -600));
}

/// It asks for its own amount, and not for the debt as well.
async fn what_if_charge_is_called_on_a_negative_balance(runtime: Rt) {
    let (alice, bob, _server) = Ends::new(&runtime).await.streams().await;
    bob.charge_up_to(1000).unwrap();
    alice.pay(1000).await.unwrap();
    assert_eq!(alice.balance(), -1000);
    bob.pay_up_to(5000).unwrap();
    assert_eq!(alice.charge(400).await.unwrap().totals().received, 400);
    assert_eq!(bob.close().await.unwrap().sent, 400);
    assert_eq!(alice.balance(), -600);
}

/// Only `set_send_max` and `set_receive_max` are absolute.
async fn which_calls_are_relative_and_which_absolute(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let (alice, bob, _server) = ends.streams().await;
    for _ in 0..2 {
        alice.pay_up_to(100).unwrap();
        bob.charge(100).await.unwrap();
        bob.charge_up_to(100).unwrap();
        alice.pay(100).await.unwrap();
    }
    assert_eq!(bob.totals().received, 400);

    for _ in 0..2 {
        alice.set_send_max(700).unwrap();
        bob.set_receive_max(600).unwrap();
    }
    assert_eq!(cause(bob.set_receive_max(599)), StreamError::LimitLowered);
    while alice.totals().sent < 600 {
        alice.next_money().await.unwrap();
    }
    let totals = alice.close().await.unwrap();
    assert_eq!((totals.sent, totals.unsent), (600, 100));
}

/// With one shared balance, room that Bob never used would swallow Alice's pay.
async fn why_the_two_directions_do_not_net(runtime: Rt) {
    let (alice, bob, _server) = Ends::new(&runtime).await.streams().await;
    alice.charge_up_to(5000).unwrap();
    bob.charge_up_to(5000).unwrap();
    alice.pay(1000).await.unwrap();
    assert_eq!(bob.totals().received, 1000);
    bob.pay(1000).await.unwrap();
    let totals = alice.totals();
    assert_eq!((totals.sent, totals.received, totals.balance()), (1000, 1000, 0));
}
