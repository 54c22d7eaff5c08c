//! What a connection's next Prepare carries, and what is sent again.

use ilp_stream_core::{
    packet::{Bytes, ErrorCode},
    wire::Frame,
    *,
};

use crate::{peer::*, world::*};

/// A client that may have one small packet in flight, and has four packets of bytes to send.
fn one_at_a_time() -> Peer {
    let mut peer = unlimited(Config::new().max_in_flight(1).max_packet_len(4096));
    peer.ours.pay(ONE, 100).unwrap();
    peer.converse(&[]);
    peer.write(ONE, &[7; 15_000]);
    peer
}

#[test]
fn bytes_keep_to_max_in_flight() {
    let mut peer = one_at_a_time();
    let [first] = peer.poll().try_into().unwrap();
    peer.answer(&first, &[]);
    assert_eq!(peer.poll().len(), 1);
}

#[test]
fn money_and_bytes_take_turns() {
    let mut peer = one_at_a_time();
    for _ in 0..3 {
        peer.ours.pay(ONE, 100).unwrap();
    }
    let is_money = [(); 6].map(|()| {
        let [sent] = peer.poll().try_into().unwrap();
        peer.answer(&sent, &[]);
        sent.prepare.amount > 0
    });
    assert!(is_money.windows(2).all(|pair| pair[0] != pair[1]), "{is_money:?}");
}

#[test]
fn the_connection_is_blocked_only_by_bytes_beyond_its_credit_and_they_leave_when_that_rises() {
    let config = Config::new().keepalive(Some(SECOND / 2));
    let mut peer = Peer::of_client(config, &[connection_max_data(100)]);
    let mut blocked_at_after = |bytes: &[u8]| {
        peer.write(ONE, bytes);
        frames_of(&peer.converse(&[])).into_iter().find_map(|frame| match frame {
            Frame::ConnectionDataBlocked { max_offset } => Some(max_offset),
            _ => None,
        })
    };
    assert_eq!([blocked_at_after(&[7; 100]), blocked_at_after(b"more")], [None, Some(101)]);
    peer.send(0, &[connection_max_data(103)]);
    assert_eq!(fragments_of(&peer.poll()), [(100, &b"mor"[..])]);
}

#[test]
fn a_limit_is_sent_again_unless_it_was_fulfilled_or_the_peer_itself_rejected_it() {
    type Ending = fn(&mut Peer, Sent);
    let endings: [(Ending, bool); 3] = [
        (|peer, sent| peer.land(&sent, peer.forge.fulfill(&sent, Bytes::new())), false),
        (|peer, sent| peer.answer(&Sent { is_fulfillable: false, ..sent }, &[]), false),
        (|peer, sent| peer.reject(&sent, ErrorCode::T01_PEER_UNREACHABLE), true),
    ];
    for (end, is_repeated) in endings {
        let mut peer = Peer::of_client(Config::new(), &[]);
        peer.ours.charge_up_to(ONE, 70).unwrap();
        let [sent] = peer.poll().try_into().unwrap();
        end(&mut peer, sent);
        assert_eq!(frames_of(&peer.converse(&[])).contains(&max_money(1, 70, 0)), is_repeated);
    }
}

#[test]
fn a_client_does_not_introduce_itself_again_when_its_server_moves() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.send(0, &[new_address("test.moved")]);
    peer.write(ONE, b"hello");
    let [challenge] = peer.poll().try_into().unwrap();
    let frames = challenge.packet.frames();
    assert!(!frames.contains(&USD) && !frames.contains(&new_address("test.alice")), "{frames:?}");
}

#[test]
fn a_move_is_announced_again_if_the_greeting_that_told_of_it_failed() {
    let mut peer = Peer::unmet(Config::new());
    let [first] = peer.poll().try_into().unwrap();
    peer.ours.set_address(address("test.away"));
    let retries = peer.run(10 * SECOND, |peer, sent| {
        peer.reject(sent, ErrorCode::T01_PEER_UNREACHABLE);
    });
    assert!(frames_of(&retries).contains(&new_address("test.away")));
    peer.answer(&first, &[USD]);
    let later = peer.run(10 * SECOND, |peer, sent| peer.answer(sent, &[]));
    assert!(frames_of(&later).contains(&new_address("test.away")));
}

#[test]
fn an_answer_to_an_older_address_does_not_stand_for_a_later_one() {
    let in_greeting = || Peer::unmet(Config::new());
    let in_prepare = || {
        let mut peer = Peer::of_client(Config::new(), &[]);
        peer.ours.set_address(address("test.between"));
        peer
    };
    for mut peer in [in_greeting(), in_prepare()] {
        let [older] = peer.poll().try_into().unwrap();
        peer.ours.set_address(address("test.away"));
        let lost = peer.wait(4 * SECOND);
        assert!(frames_of(&lost).contains(&new_address("test.away")));
        peer.answer(&older, &[USD]);
        lost.iter().for_each(|sent| peer.reject(sent, ErrorCode::T01_PEER_UNREACHABLE));
        assert!(frames_of(&peer.converse(&[])).contains(&new_address("test.away")));
    }
}

#[test]
fn a_room_in_the_reply_to_money_binds_only_the_stream_that_paid() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    let other = peer.open();
    peer.ours.pay(ONE, 100).unwrap();
    let [sent] = peer.withhold_money().try_into().unwrap();
    peer.answer(&sent, &[max_money(0, 0, 0)]);
    for stream in [ONE, other] {
        peer.ours.pay(stream, 100).unwrap();
    }
    assert_eq!(frames_of(&peer.withhold_money()), [money(3, 1)]);
}
