//! The order of charges, and the room that they make.

use alloc::vec::Vec;

use super::*;
use crate::Config;

fn payee(limit: u64, overshoot: u64, received: u64) -> Payee {
    let mut payee = Payee::new(&Config::new().receive_max(limit).receive_overshoot(overshoot).0);
    payee.credit(received);
    payee
}

fn paid(payee: &mut Payee) -> Vec<u64> {
    core::iter::from_fn(|| payee.take_paid()).take(10).map(|charge| charge.serial).collect()
}

#[test]
fn money_fills_the_charges_in_their_order() {
    let mut payee = payee(0, 0, 0);
    [(1, 10), (2, 20), (3, 30)].into_iter().for_each(|(id, it)| payee.charge(id, it).unwrap());
    let ended = [4, 5, 1, 19, 13].map(|amount| {
        payee.credit(amount);
        paid(&mut payee)
    });
    assert_eq!(ended, [&[][..], &[], &[1], &[], &[2]]);
    assert_eq!(payee.take_any().map(|charge| (charge.serial, charge.received)), Some((3, 12)));
}

#[test]
fn later_charges_reuse_what_is_left_of_the_room_of_a_withdrawn_one() {
    let mut payee = payee(0, 0, 0);
    payee.charge(1, 100).unwrap();
    payee.credit(30);
    assert_eq!(payee.withdraw(1).unwrap().received, 30);
    payee.credit(10);
    // Of the 100, there are 60 left.
    let limits = [(2, 25), (3, 35), (4, 1)].map(|(serial, amount)| {
        payee.charge(serial, amount).unwrap();
        payee.advertised()
    });
    assert_eq!(limits, [100, 100, 101]);
}
