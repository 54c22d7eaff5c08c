//! Bytes: order, resends and flow control (RFC 29 §4.4.4, §4.5 and §5.3.11).

use ilp_stream_core::{
    packet::{Condition, ErrorCode, PacketType, Prepare, Reject, Reply},
    wire::{Frame, StreamPacket},
    *,
};

use crate::{peer::*, world::*};

fn numbered(len: usize) -> Vec<u8> {
    (0..=250).cycle().take(len).collect()
}

#[test]
fn fragments_are_put_in_order_and_duplicates_and_overlaps_are_taken() {
    let mut peer = Peer::of_server(Config::new());
    for (offset, text, readable) in [
        (6, "ghi", ""),
        (0, "abc", "abc"),
        (0, "abc", ""),
        (6, "ghi", ""),
        (2, "cdefg", "defghi"),
        (7, "hijk", "jk"),
    ] {
        assert_eq!(peer.send(0, &[data(1, offset, text.as_bytes())]).status(), FULFILLED);
        assert_eq!(peer.read(ONE), readable.as_bytes());
    }
}

#[test]
fn data_that_is_not_taken_gets_a_reject_and_is_not_delivered() {
    let mut peer = Peer::of_server(Config::new().receive_max(1));
    let frames = [money(1, 1), data(1, 0, b"rejected")];
    let probe = Prepare { condition: Condition::new([0; 32]), ..peer.forge.prepare(0, &frames) };
    assert_eq!([peer.exchange(&probe).status(), peer.send(2, &frames).status()], ["F99", "F99"]);
    assert_eq!(peer.read(ONE), b"");
}

#[test]
fn what_we_send_starts_at_zero_and_never_overlaps() {
    let mut peer = unlimited(Config::new());
    let bytes = numbered(200_000);
    peer.write(ONE, &bytes);
    let mut joined = Vec::<u8>::new();
    for (offset, data) in fragments_of(&peer.converse(&[])) {
        assert_eq!(offset, joined.len() as u64);
        joined.extend(data);
    }
    assert!(joined == bytes);
    assert_eq!(ready(peer.ours.flush(ONE)), Ok(()));
}

#[test]
fn lost_data_is_resent_as_the_same_frames() {
    let mut peer = unlimited(Config::new());
    let mut first = Vec::new();
    for len in [10, 40_000, 20] {
        peer.write(ONE, &numbered(len));
        first.extend(peer.wait(SECOND / 10));
    }
    assert_eq!(bytes_in(&first), 40_030);
    first.iter().for_each(|sent| peer.land(sent, Outcome::Lost("reset".into())));
    peer.write(ONE, b"newer");
    let again = fragments_of(&peer.converse(&[]));
    assert!(again == [fragments_of(&first), vec![(40_030, b"newer")]].concat());
}

#[test]
fn only_a_fulfill_acknowledges_data() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.write(ONE, b"hello");
    let sent = peer.poll().remove(0);
    let data = peer.forge.seal(&StreamPacket::new(PacketType::Reject, sent.id.sequence(), 0, &[]));
    peer.land(
        &sent,
        Reply::from(Reject::new(ErrorCode::F99_APPLICATION_ERROR, "").with_data(data)),
    );
    assert!(peer.ours.flush(ONE).is_pending());
    assert_eq!(fragments_of(&peer.converse(&[])), [(0, &b"hello"[..])]);
    assert_eq!(ready(peer.ours.flush(ONE)), Ok(()));
}

#[test]
fn data_past_a_streams_limit_is_a_flow_control_error() {
    for offset in [16_384, u64::MAX] {
        let mut peer = Peer::of_server(Config::new().stream_window(16_384));
        let answer = peer.send(0, &[data(1, 0, &[0; 16_384])]);
        assert!(answer.status() == FULFILLED && answer.frames().contains(&max_data(1, 16_384)));
        let answer = peer.send(0, &[data(1, offset, b"x")]);
        peer.assert_closed_with(&answer, CloseCode::FLOW_CONTROL_ERROR);
        assert_eq!(peer.read(ONE).len(), 16_384);
    }
}

#[test]
fn data_past_the_connection_window_gets_t99_until_the_application_reads() {
    let mut peer = Peer::of_server(Config::new().connection_window(65_536));
    let statuses = [1, 3, 5].map(|id| peer.send(0, &[data(id, 0, &[0; 30_000])]).status());
    assert_eq!(statuses, [FULFILLED, FULFILLED, "T99"]);
    assert_eq!(peer.ours.buffered_bytes().0, 60_000);
    peer.read(ONE);
    let answer = peer.send(0, &[data(5, 0, &[0; 30_000])]);
    assert!(answer.status() == FULFILLED && answer.frames().contains(&connection_max_data(95_536)));
}

#[test]
fn our_data_limits_never_fall_and_windows_grow_only_to_their_cap() {
    let mut peer = Peer::of_server(Config::new().stream_window(200_000).receive_max(1));
    let (mut offset, mut limits) = (0, Vec::new());
    let mut ask = |peer: &mut Peer, stream| {
        let answer = peer.send(0, &[Frame::StreamDataBlocked { stream, max_offset: PLENTY }]);
        let [
            Frame::ConnectionMaxData { max_offset: all },
            _,
            _,
            Frame::StreamMaxData { max_offset: one, .. },
        ] = *answer.frames()
        else {
            panic!("{answer:?}");
        };
        limits.push(all);
        one
    };
    let windows = [(); 5].map(|()| {
        let window = ask(&mut peer, ONE) - offset;
        peer.send(0, &[data(1, offset, &[0; 1000])]);
        offset += peer.read(ONE).len() as u64;
        window
    });
    assert_eq!(windows, [65_536, 131_072, 200_000, 200_000, 200_000]);
    peer.send(0, &[stream_close(1)]);
    peer.ours.release_stream(ONE);
    ask(&mut peer, THREE);
    assert!(limits.is_sorted());
}

#[test]
fn we_keep_to_a_streams_highest_limit_and_say_that_we_are_blocked() {
    let mut peer = Peer::of_client(Config::new(), &[max_data(1, 500)]);
    peer.write(ONE, &numbered(2000));
    let sent = peer.converse(&[max_data(1, 100)]);
    assert_eq!(bytes_in(&sent), 500);
    assert!(frames_of(&sent).contains(&Frame::StreamDataBlocked { stream: ONE, max_offset: 2000 }));
    peer.send(0, &[max_data(1, 1500), max_data(1, 600)]);
    assert_eq!(bytes_in(&peer.converse(&[])), 1000);
}

#[test]
fn we_keep_to_the_connections_highest_limit_over_all_streams() {
    let mut peer = Peer::of_client(Config::new(), &[connection_max_data(5000)]);
    for stream in [ONE, peer.open()] {
        peer.write(stream, &numbered(4000));
    }
    let sent = peer.converse(&[connection_max_data(100)]);
    assert_eq!(bytes_in(&sent), 5000);
    assert!(frames_of(&sent).contains(&Frame::ConnectionDataBlocked { max_offset: 5001 }));
    peer.send(0, &[connection_max_data(7000), connection_max_data(6000)]);
    assert_eq!(bytes_in(&peer.converse(&[])), 2000);
}

#[test]
fn before_any_advertisement_we_assume_the_limits_of_ilp_protocol_stream() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.write(ONE, &numbered(20_000));
    assert_eq!(bytes_in(&peer.converse(&[])), 16_384);
    for _ in 0..4 {
        let stream = peer.open();
        peer.write(stream, &numbered(20_000));
    }
    assert_eq!(bytes_in(&peer.converse(&[])), 65_534 - 16_384);
}

#[test]
fn a_connection_limit_that_falls_on_a_close_counts_open_streams_only() {
    let window = connection_max_data(10_000);
    let mut peer = Peer::of_client(Config::new(), &[window]);
    let mut stream = ONE;
    for _ in 0..3 {
        peer.write(stream, &numbered(16_000));
        assert_eq!(bytes_in(&peer.converse(&[window])), 10_000);
        let sent =
            peer.run(4 * SECOND, |peer, sent| peer.answer(sent, &[connection_max_data(16_000)]));
        assert_eq!(bytes_in(&sent), 6000);
        peer.ours.close_stream(stream);
        peer.converse(&[window]);
        stream = peer.open();
        peer.converse(&[window]);
    }
}

#[test]
fn a_server_aborts_a_stream_whose_bytes_failed_once_another_needs_their_credit() {
    let window = connection_max_data(5000);
    let greeting = [new_address("test.client"), USD, window];
    let (mut peer, _) = Peer::greeting(Config::new(), &CredentialOptions::new(), &greeting);
    let [failed, other] = [peer.open(), peer.open()];
    peer.converse(&[window]);
    peer.write(failed, &numbered(3000));
    peer.run(SECOND, |peer, sent| peer.reject(sent, ErrorCode::F02_UNREACHABLE));
    let error = ready(peer.ours.flush(failed)).unwrap_err();

    peer.write(other, &numbered(2000));
    assert_eq!(bytes_in(&peer.converse(&[window])), 2000);
    assert!(peer.ours.stream_outcome(failed).is_pending());

    peer.write(other, &numbered(3000));
    assert_eq!(bytes_in(&peer.converse(&[window])), 3000);
    assert_eq!(ready(peer.ours.stream_outcome(failed)), Err(error));
}
