//! What a connection's replies say, and how large they are.

use ilp_stream_core::{wire::Frame, *};

use crate::{peer::*, world::*};

#[test]
fn a_reply_states_a_data_limit_only_for_streams_that_more_than_money_mentions() {
    for (frames, expected) in [
        ([money(1, 1), money(1, 1)], &[][..]),
        ([money(1, 1), max_data(1, 0)], &[ONE]),
        ([max_data(1, 0), money(1, 1)], &[ONE]),
        ([money(1, 1), max_data(3, 0)], &[THREE]),
    ] {
        let answer = Peer::of_server(Config::new().receive_max(10)).send(10, &frames);
        let stated = answer.frames().iter().filter_map(|frame| match *frame {
            Frame::StreamMaxData { stream, .. } => Some(stream),
            _ => None,
        });
        assert_eq!(stated.collect::<Vec<_>>(), expected, "{frames:?}");
    }
}

#[test]
fn a_limit_for_a_stream_that_we_have_yet_to_open_is_ignored() {
    let mut peer = Peer::of_server(Config::new());
    let answer = peer.send(0, &[max_money(2, 100, 0)]);
    assert_eq!((&*answer.status(), answer.close(), peer.events().len()), (FULFILLED, None, 0));
}

#[test]
fn after_a_normal_close_only_money_is_answered_with_an_error() {
    let mut peer = Peer::of_server(Config::new().receive_max(10));
    peer.ours.close(peer.now());
    let closes = [0, 1].map(|amount| peer.send(amount, &[money(1, 1)]).close().unwrap());
    let error = (CloseCode::APPLICATION_ERROR, "the connection is closed");
    assert_eq!(closes, [(CloseCode::NO_ERROR, ""), error]);
}

#[test]
fn a_move_is_told_in_replies_only_to_a_client_that_cannot_be_sent_to() {
    for (client, expected) in [("", &[new_address("test.away")][..]), ("test.alice", &[])] {
        let greeting = [new_address(client)];
        let (mut peer, _) = Peer::greeting(Config::new(), &CredentialOptions::new(), &greeting);
        peer.ours.set_address(address("test.away"));
        assert_eq!(peer.send(0, &[]).frames(), expected);
    }
}

#[test]
fn once_the_secret_is_used_up_rejects_carry_no_packet() {
    let mut peer = Peer::of_server(Config::new().max_packets(16));
    let is_sealed: Vec<_> = (0..17).map(|_| peer.send(0, &[]).packet.is_some()).collect();
    // The greeting's reply was the first of the 16.
    assert_eq!(is_sealed, [[true; 15].as_slice(), &[false; 2]].concat());
}

#[test]
fn a_padded_reject_nearly_fills_max_packet_len_however_long_its_origin() {
    for len in [1, 500] {
        let mut peer = Peer::of_server(Config::new().padding(true).max_packet_len(4096));
        peer.ours.set_address(address(&format!("test.{}", "a".repeat(len))));
        let len = peer.send(5, &[money(1, 1)]).reply.encoded_len();
        assert!((4000..=4096).contains(&len), "{len}");
    }
}
