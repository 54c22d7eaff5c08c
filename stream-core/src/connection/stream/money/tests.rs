//! What a stream that has found no room makes of the receiver's statements.

use super::*;
use crate::{
    Config, Ratio,
    connection::side::Side,
    send::{sampled, terms},
};

const ID: StreamId = StreamId::new(1);
const PAY: Source = Source::Pay { serial: 1 };

fn shared() -> Shared {
    Shared::new(Side::Client)
}

/// Returns whether the limit rose.
fn hear(money: &mut Money, receive_max: u64) -> bool {
    let frame = Frame::StreamMaxMoney { stream: ID, receive_max, total_received: 0 };
    money.on_frame(Instant::START, &frame, &Config::new().0, &mut shared())
}

/// A pay of 100, for which a room of 5 is of no use.
fn blocked() -> Money {
    let mut money = Money::new(ID, &Config::new().0);
    money.pay(1, 100, Rounding::Never).unwrap();
    assert!(hear(&mut money, 5));
    money.on_no_room(Instant::START, PAY, 5, &mut shared());
    money
}

#[test]
fn a_limit_is_final_only_when_it_is_repeated_after_the_receiver_was_told() {
    let mut money = blocked();
    assert!(!hear(&mut money, 5));
    assert!(money.owes_blocked_frame() && !money.wants_to_send());

    let told = Frame::StreamMoneyBlocked { stream: ID, send_max: 100, total_sent: 0 };
    assert_eq!(money.blocked_frame(), Some(told));
    assert!(!money.owes_blocked_frame() && !money.wants_to_send());

    assert!(!hear(&mut money, 5) && money.wants_to_send());
    money.on_no_room(Instant::START, PAY, 5, &mut shared());
    let (_, report) = money.payer.take_ended().unwrap();
    assert_eq!(report.error, Some(Error::ReceiverLimit { room: 5, nearest: None }));
}

#[test]
fn a_limit_that_rises_ends_the_block_and_the_next_one_is_told_afresh() {
    let mut money = blocked();
    money.blocked_frame();
    assert!(hear(&mut money, 6));
    assert!(money.wants_to_send() && !money.is_blocked() && !money.awaits_limit());
    money.on_no_room(Instant::START, PAY, 6, &mut shared());
    assert!(money.is_blocked() && money.owes_blocked_frame());
}

#[test]
fn a_stream_with_nothing_left_to_send_is_not_blocked() {
    let mut money = blocked();
    money.cancel(1, crate::Error::Cancelled, &mut Shared::new(Side::Client));
    assert!(!money.is_blocked() && !money.owes_blocked_frame());
    assert_eq!(money.blocked_frame(), None);
}

#[test]
fn two_packets_that_breach_fail_their_allowance_once() {
    let (mut money, mut shared) = (Money::new(ID, &Config::new().0), Shared::new(Side::Client));
    money.pay_up_to(100);
    let (source, _) = money.payer.next().unwrap();
    (0..2).for_each(|_| money.payer.on_sent(source, Portion::strict(10, Ratio::ONE)));
    let fate = Fate::Paid { delivered: 10, is_assumed: true };
    let paid = Movement { amount: 10, minimum: 10, was_in_doubt: false, rounds_down: false, fate };
    for _ in 0..2 {
        money.on_resolved(source, paid, Some(&Error::UnreadableReplies), &mut shared);
        assert_eq!((shared.events.len(), money.totals().unsent), (1, 0));
    }
}

#[test]
fn a_receiver_is_asked_for_more_room_once_however_often_the_packet_that_fills_it_is_retried() {
    let (config, mut shared) = (Config::new(), Shared::new(Side::Client));
    let mut path = sampled(&[(9, 0), (10, 1), (1000, 100)]);
    let (mut money, terms) = (Money::new(ID, &config.0), terms(&path, "1/10"));
    let mut take =
        |money: &mut Money| money.take_portion(Instant::START, &mut path, terms, &mut shared);
    let resolve = |money: &mut Money, (portion, source): (Portion, Source), fate| {
        let Portion { amount, minimum, rounds_down } = portion;
        let movement = Movement { amount, minimum, rounds_down, was_in_doubt: false, fate };
        money.on_resolved(source, movement, None, &mut Shared::new(Side::Client));
    };
    // What would be left is too small to meet the floor.
    money.pay(1, 105, Rounding::Never).unwrap();
    hear(&mut money, 9);
    assert!(take(&mut money).is_none() && money.blocked_frame().is_some());
    hear(&mut money, 9);
    for fate in [Fate::Unpaid, Fate::Unpaid, Fate::Paid { delivered: 9, is_assumed: false }] {
        let sent = take(&mut money).unwrap();
        // Waiting for a packet that has not expired is no stall.
        money.on_poll(Instant::START + config.0.stall_timeout, &config.0);
        resolve(&mut money, sent, fate);
    }
    assert!(!money.awaits_limit() && money.wants_to_send());
}
