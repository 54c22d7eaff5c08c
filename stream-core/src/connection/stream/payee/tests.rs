//! A stream's receive limit, its overshoot, and the charges that raise it.

use alloc::vec::Vec;

use ilpv4_packet::ErrorCode;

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
fn the_overshoot_is_room_only_while_the_limit_is_not_reached() {
    for (received, held, room) in [(0, 0, 105), (90, 9, 6), (90, 10, 0), (100, 0, 0), (102, 0, 0)] {
        let mut payee = payee(100, 5, received);
        payee.hold(held);
        assert_eq!(payee.room(), room, "{received} and {held}");
    }
}

#[test]
fn a_blocked_sender_is_promised_the_overshoot_only_within_that_much_of_the_limit() {
    for (received, advertised) in [(94, 100), (95, 105), (99, 105), (100, 100), (102, 100)] {
        let mut payee = payee(100, 5, received);
        payee.on_peer_blocked(Instant::START);
        assert_eq!(payee.advertised(), advertised, "{received}");
    }
    let mut payee = payee(100, 5, 99);
    payee.on_peer_blocked(Instant::START);
    payee.credit(2);
    assert_eq!(payee.room(), 4);
}

#[test]
fn only_a_limit_that_really_rises_earns_another_final_refusal() {
    let mut payee = payee(100, 0, 0);
    let is_final = [100, 100, 101, 101].map(|limit| {
        payee.set_limit(limit).unwrap();
        payee.refuse(200).code == ErrorCode::F99_APPLICATION_ERROR
    });
    assert_eq!(is_final, [true, false, true, false]);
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

#[test]
fn trimming_frees_the_places_of_charges_that_have_ended() {
    let mut payee = payee(0, 0, 0);
    payee.charge(1, 0).unwrap();
    assert_eq!(paid(&mut payee), [1]);
    payee.trim();
    assert_eq!(payee.charges.capacity(), 0);
}
