//! The books of a stream's pays and allowance, packet by packet.

use alloc::vec::Vec;

use super::*;
use crate::Ratio;

const PAID: Fate = Fate::Paid { delivered: 1, is_assumed: false };

/// A packet that is in flight or in doubt.
struct Packet {
    source: Source,
    amount: u64,
    was_in_doubt: bool,
}

impl Payer {
    /// Pays numbered from 1.
    fn of_pays(amounts: &[u64]) -> Self {
        let mut payer = Self::new();
        for (&amount, serial) in amounts.iter().zip(1..) {
            payer.pay(serial, amount, Rounding::Never).unwrap();
        }
        payer
    }

    /// An allowance, and the packets that have left from it.
    fn of_allowance<const N: usize>(amount: u64, packets: [u64; N]) -> (Self, [Packet; N]) {
        let mut payer = Self::new();
        payer.allow(amount);
        let packets = packets.map(|amount| payer.send(amount));
        (payer, packets)
    }

    fn send(&mut self, amount: u64) -> Packet {
        let (source, _) = self.next().unwrap();
        self.on_sent(source, Portion::strict(amount, Ratio::ONE));
        Packet { source, amount, was_in_doubt: false }
    }

    fn resolve(&mut self, packet: Packet, fate: Fate) -> Packet {
        let Packet { source, amount, was_in_doubt } = packet;
        let movement = Movement { amount, minimum: 1, was_in_doubt, rounds_down: false, fate };
        self.on_resolved(source, movement);
        Packet { was_in_doubt: true, ..packet }
    }

    /// Rejects a packet, and gives all that is then unsent.
    fn reject(&mut self, packet: Packet) -> u64 {
        self.resolve(packet, Fate::Unpaid);
        self.totals().unsent
    }

    /// The serial, what was sent and the error of each pay that has ended.
    fn ended(&mut self) -> Vec<(u64, u64, Option<Error>)> {
        let ended = core::iter::from_fn(|| self.take_ended()).take(10);
        ended.map(|(serial, report)| (serial, report.totals.sent, report.error)).collect()
    }
}

#[test]
fn pays_leave_in_order_ahead_of_the_allowance_and_end_in_any_order() {
    let mut payer = Payer::of_pays(&[10, 0, 20]);
    payer.allow(5);
    assert_eq!((payer.ended(), payer.totals().unsent), ([(2, 0, None)].into(), 35));
    let [first, second, last] = [10, 20, 5].map(|amount| payer.send(amount));
    assert_eq!([first.source, second.source], [1, 3].map(|serial| Source::Pay { serial }));
    assert!(matches!(last.source, Source::Allowance { .. }));
    assert!(payer.next().is_none() && !payer.has_unsent());

    payer.resolve(second, PAID);
    assert_eq!(payer.reject(first), 10);
    assert_eq!(payer.ended(), [(3, 20, None)]);
    assert_eq!(payer.send(10).source, Source::Pay { serial: 1 });
}

#[test]
fn a_pay_that_has_failed_sends_no_more_and_ends_with_its_first_error_once_answered() {
    let mut payer = Payer::of_pays(&[100, 7]);
    let [paid, rejected] = [30, 20].map(|amount| payer.send(amount));
    payer.fail_pay(1, &Error::Cancelled);
    payer.fail_pay(1, &Error::Closed);
    assert_eq!((payer.reject(rejected), payer.ended()), (7, Vec::new()));
    assert_eq!(payer.next().unwrap().0, Source::Pay { serial: 2 });
    payer.fail_pays(&Error::Closed);
    assert_eq!((payer.totals().unsent, payer.ended()), (0, [(2, 0, Some(Error::Closed))].into()));
    payer.resolve(paid, PAID);
    assert_eq!(payer.ended(), [(1, 30, Some(Error::Cancelled))]);
}

#[test]
fn once_everything_has_left_only_a_breach_or_a_doubt_fails_a_pay() {
    for (is_breach, fate, sent, error) in [
        (false, PAID, 10, None),
        (false, Fate::InDoubt, 0, Some(Error::InDoubt)),
        (true, PAID, 10, Some(Error::UnreadableReplies)),
    ] {
        let mut payer = Payer::of_pays(&[10]);
        let packet = payer.send(10);
        payer.fail_pay(1, &Error::Cancelled);
        if is_breach {
            payer.on_breach(1, &Error::UnreadableReplies);
        }
        payer.resolve(packet, fate);
        assert_eq!(payer.ended(), [(1, sent, error)]);
    }
}

#[test]
fn pays_and_what_has_left_stay_within_64_bits_together() {
    let mut payer = Payer::of_pays(&[u64::MAX - 1]);
    payer.send(5);
    assert_eq!(payer.pay(2, 2, Rounding::Never), Err(Error::Overflow));
    assert_eq!(payer.pay(3, 1, Rounding::Never), Ok(()));
}

#[test]
fn a_limit_allows_what_pays_and_earlier_packets_leave_of_it() {
    let mut payer = Payer::of_pays(&[50]);
    payer.send(20);
    for (limit, unsent) in [(80, 60), (51, 31), (50, 30), (10, 30)] {
        payer.set_limit(limit);
        assert_eq!((payer.totals().unsent, payer.has_allowance()), (unsent, limit > 50));
    }
}

#[test]
fn rejected_money_returns_to_the_allowance_only_as_far_as_a_lowered_limit_allows() {
    for (limit, unsent) in [(100, [50, 70, 100]), (45, [0, 15, 45]), (0, [0, 0, 0])] {
        let (mut payer, packets) = Payer::of_allowance(100, [10, 20, 30]);
        payer.set_limit(limit);
        assert_eq!(packets.map(|packet| payer.reject(packet)), unsent, "{limit}");
    }
}

#[test]
fn money_in_doubt_stays_revoked_until_it_is_settled() {
    for is_lost_first in [false, true] {
        let (mut payer, [mut packet]) = Payer::of_allowance(100, [60]);
        if is_lost_first {
            packet = payer.resolve(packet, Fate::InDoubt);
        }
        payer.set_limit(25);
        if !is_lost_first {
            packet = payer.resolve(packet, Fate::InDoubt);
        }
        assert_eq!(payer.reject(packet), 25);
    }
}

#[test]
fn a_withdrawal_does_not_touch_an_allowance_that_is_added_later() {
    let (mut payer, [paid, rejected]) = Payer::of_allowance(100, [60, 10]);
    payer.withdraw_allowance();
    payer.allow(40);
    let [early, late] = [25, 15].map(|amount| payer.send(amount));
    assert_eq!(payer.reject(early), 25);
    payer.resolve(paid, PAID);
    assert_eq!([rejected, late].map(|packet| payer.reject(packet)), [25, 40]);
}
