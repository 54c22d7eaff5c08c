//! Incoming money: shares, limits and replays. And the peer's limit on ours.

use ilp_stream_core::{
    packet::{Prepare, Reply},
    wire::Frame,
    *,
};

use crate::{peer::*, world::*};

fn with_limit(limit: u64) -> Peer {
    Peer::of_server(Config::new().receive_max(limit))
}

fn totals(peer: &Peer) -> [u64; 3] {
    [1, 3, 5].map(|stream| peer.received(stream))
}

#[test]
fn shares_divide_the_amount() {
    let mut peer = with_limit(u64::MAX);
    peer.send(1000, &[money(1, 2), money(3, 7), money(5, 1)]);
    assert_eq!(totals(&peer), [200, 700, 100]);
    peer.send(30, &[money(1, u64::MAX), money(3, u64::MAX), money(5, u64::MAX)]);
    assert_eq!((totals(&peer), peer.ours.totals().received), ([210, 710, 110], 1030));
}

#[test]
fn the_remainder_goes_to_the_lowest_named_streams_with_room() {
    let thirds = [money(5, 1), money(3, 1), money(1, 1)];
    let mut peer = with_limit(1000);
    peer.send(101, &thirds);
    assert_eq!(totals(&peer), [35, 33, 33]);
    peer.send(3, &thirds[..2]);
    assert_eq!(totals(&peer), [35, 35, 34]);

    let mut peer = with_limit(34);
    assert_eq!(peer.send(101, &thirds).status(), FULFILLED);
    assert_eq!(totals(&peer), [34, 34, 33]);
}

#[test]
fn one_stream_over_its_limit_rejects_the_whole_packet() {
    let mut peer = with_limit(50);
    assert_eq!(peer.send(90, &[money(1, 1), money(3, 2), money(5, 0)]).status(), "F99");
    assert_eq!(totals(&peer), [0, 0, 0]);
}

#[test]
fn repeated_frames_count_together_against_the_limit() {
    let mut peer = with_limit(100);
    assert_eq!(peer.send(200, &[money(1, 1), money(1, 1)]).status(), "F99");
    assert_eq!(peer.send(100, &[money(1, 1), money(1, 2)]).status(), FULFILLED);
    assert_eq!(peer.received(1), 100);
}

#[test]
fn money_for_no_stream_is_rejected() {
    let mut peer = with_limit(100);
    for frames in [&[][..], &[money(1, 0)], &[money(1, 0), money(3, 0)]] {
        assert_eq!(peer.send(5, frames).status(), "F00");
    }
    assert_eq!(peer.ours.totals().received, 0);
}

#[test]
fn an_overshoot_gets_f99_and_then_t99_and_the_connection_stays() {
    let mut peer = with_limit(100);
    assert_eq!(peer.pay(60), FULFILLED);
    for code in ["F99", "T99", "T99"] {
        let answer = peer.send(41, &[money(1, 1)]);
        assert_eq!((&*answer.status(), answer.close()), (code, None));
        assert!(answer.frames().contains(&max_money(1, 100, 60)));
    }
    peer.ours.charge_up_to(ONE, 10).unwrap();
    assert_eq!([51, 51, 50, 1].map(|amount| peer.pay(amount)), ["F99", "T99", FULFILLED, "T99"]);
    assert_eq!(peer.received(1), 110);
}

#[test]
fn an_opt_in_overshoot_lets_one_packet_cross_the_limit() {
    let mut peer = Peer::of_server(Config::new().receive_max(105).receive_overshoot(9));
    assert_eq!([100, 15, 10].map(|amount| peer.pay(amount)), [FULFILLED, "F99", FULFILLED]);
    assert_ne!(peer.pay(1), FULFILLED);
    assert_eq!(peer.received(1), 110);
}

#[test]
fn a_sender_that_is_blocked_just_short_is_offered_the_overshoot() {
    let mut peer = Peer::of_server(Config::new().receive_max(105).receive_overshoot(9));
    let blocked = [Frame::StreamMoneyBlocked { stream: ONE, send_max: 11, total_sent: 10 }];
    assert!(peer.send(0, &blocked).frames().contains(&max_money(1, 105, 0)));
    peer.pay(100);
    assert!(peer.send(0, &blocked).frames().contains(&max_money(1, 114, 100)));
}

#[test]
fn money_for_a_stream_that_the_application_has_not_seen_is_deferred() {
    let mut peer = with_limit(0);
    assert_eq!(peer.pay(40), "T99");
    let charge = peer.ours.charge(ONE, 40).unwrap();
    assert_eq!(peer.pay(40), FULFILLED);
    let report = peer.report(charge).unwrap();
    assert_eq!((report.error(), report.totals().received), (None, 40));
}

#[test]
fn a_receive_limit_is_never_lowered() {
    let mut peer = with_limit(100);
    peer.pay(1);
    assert_eq!(peer.ours.set_receive_max(ONE, 99), Err(Error::LimitLowered));
    let charge = peer.ours.charge(ONE, 50).unwrap();
    peer.ours.cancel(charge);
    assert!(peer.send(0, &[money(1, 1)]).frames().contains(&max_money(1, 150, 1)));
}

#[test]
fn a_replay_of_a_fulfilled_prepare_is_rejected() {
    let mut peer = with_limit(1000);
    let prepare = peer.forge.prepare(100, &[money(1, 1)]);
    assert_eq!(peer.exchange(&prepare).status(), FULFILLED);
    assert_eq!(peer.exchange(&prepare).status(), "F99");
    assert_eq!(peer.exchange(&Prepare { amount: 101, ..prepare }).status(), "F99");
    assert_eq!(peer.received(1), 100);
}

#[test]
fn a_replay_is_called_one_whatever_else_stands_against_it() {
    let mut peer = Peer::of_server(Config::new().receive_max(100));
    let prepare = peer.forge.prepare(100, &[money(1, 1)]);
    assert_eq!(peer.exchange(&prepare).status(), FULFILLED);
    peer.ours.abort(peer.now(), "enough");
    let Reply::Reject(reject) = peer.exchange(&prepare).reply else { panic!("it was fulfilled") };
    assert_eq!(reject.message(), "the packet was fulfilled before");
}

#[test]
fn another_packet_under_a_fulfilled_condition_is_no_replay() {
    let mut peer = with_limit(1000);
    let paid = peer.forge.prepare(100, &[money(1, 1)]);
    assert_eq!(peer.exchange(&paid).status(), FULFILLED);
    let other = Prepare { condition: paid.condition, ..peer.forge.prepare(0, &[]) };
    let Reply::Reject(reject) = peer.exchange(&other).reply else { panic!("it was fulfilled") };
    assert_ne!(reject.message(), "the packet was fulfilled before");
}

#[test]
fn a_repeated_sequence_or_a_rejected_prepare_is_no_replay() {
    let mut peer = with_limit(100);
    let too_much = peer.forge.prepare(150, &[money(1, 1)]);
    assert_eq!(peer.exchange(&too_much).status(), "F99");
    peer.forge.sequence -= 1;
    assert_eq!(peer.pay(10), FULFILLED);
    peer.ours.set_receive_max(ONE, 160).unwrap();
    assert_eq!((peer.exchange(&too_much).status(), peer.received(1)), (FULFILLED.into(), 160));
}

#[test]
fn each_fulfill_has_a_receipt_for_the_streams_total() {
    let key = ReceiptKey::new([1; 16], [2; 32]);
    let config = Config::new().receive_max(100).max_streams(200);
    let (mut peer, _) =
        Peer::greeting(config, &CredentialOptions::new().receipts(key.clone()), &[]);
    peer.pay(30);
    let receipts = peer.send(20, &[money(1, 1), money(3, 1)]).receipts();
    assert_eq!(receipts, [key.sign(ONE, 40).unwrap(), key.sign(THREE, 10).unwrap()]);
    assert_eq!(peer.send(500, &[money(1, 1)]).receipts(), []);
    assert_eq!(peer.send(5, &[money(257, 1)]).status(), "F07");
    assert_eq!(peer.ours.totals().received, 50);
}

#[test]
fn we_send_up_to_the_peers_highest_limit_and_say_that_we_are_blocked() {
    let mut peer = Peer::of_client(Config::new(), &[max_money(1, 300, 0)]);
    peer.ours.pay_up_to(ONE, 1000).unwrap();
    let sent = peer.converse(&[max_money(1, 100, 0)]);
    assert_eq!(peer.ours.totals().sent, 300);
    let blocked = Frame::StreamMoneyBlocked { stream: ONE, send_max: 1000, total_sent: 300 };
    assert!(frames_of(&sent).contains(&blocked));
    peer.send(0, &[max_money(1, 5000, 300), max_money(1, 400, 300)]);
    peer.converse(&[]);
    assert_eq!(peer.ours.totals().sent, 1000);
}

#[test]
fn each_packet_that_we_send_pays_one_stream_and_carries_no_data() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    for stream in [ONE, peer.open()] {
        peer.ours.pay(stream, 100).unwrap();
        peer.write(stream, b"apart");
    }
    let mut sent = peer.converse(&[]);
    sent.retain(Sent::is_money);
    assert_eq!((sent.len(), frames_of(&sent)), (2, vec![money(1, 1), money(3, 1)]));
}

#[test]
fn a_limit_of_zero_is_stated_once_its_stream_is_no_longer_new() {
    let mut peer = Peer::of_server(Config::new());
    let frames = [max_money(1, 0, 0), max_data(1, 100)];
    let is_stated = [(); 2].map(|()| peer.send(0, &frames).frames().contains(&max_money(1, 0, 0)));
    assert_eq!(is_stated, [false, true]);
}

#[test]
fn a_remainder_that_no_stream_has_room_for_rejects_the_packet() {
    let mut peer = with_limit(50);
    assert_eq!(peer.send(101, &[money(1, 1), money(3, 1)]).status(), "F99");
    assert_eq!(peer.ours.totals().received, 0);
}

#[test]
fn a_stream_that_the_application_has_left_at_zero_is_refused_for_good() {
    let mut peer = with_limit(0);
    assert_eq!(peer.pay(40), "T99");
    assert_eq!(peer.send(40, &[money(1, 1), max_data(3, 0)]).status(), "F99");
}

#[test]
fn an_overshoot_can_be_set_for_one_stream() {
    let mut peer = with_limit(100);
    peer.pay(1);
    peer.ours.set_receive_overshoot(ONE, 5).unwrap();
    assert_eq!(peer.send(101, &[money(3, 1)]).status(), "F99");
    assert_eq!([105, 104].map(|amount| peer.pay(amount)), ["F99", FULFILLED]);
}
