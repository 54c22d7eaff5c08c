//! Bytes on their way out: writes, frames, queues and failures.

use super::*;

#[test]
fn a_frame_leaves_room_to_be_resent_whole_under_a_longer_sequence() {
    // The headers of a data frame and a blocked frame take up to 45 bytes, and a sequence 8 more.
    for (room, resent) in [(992, Some(947)), (991, Some(946)), (46, Some(1)), (45, None)] {
        let mut rig = Rig::new();
        assert!(rig.write(2000).is_ready());
        let span = rig.send_in(&mut draft(1000)).unwrap();
        assert!(span.len == 947 && !rig.stream.has_lost_data());
        rig.resolve(span, false);
        assert!(rig.stream.has_lost_data());
        assert_eq!(rig.send_in(&mut draft(room)).map(|span| span.len), resent);
        assert_eq!(rig.shared.send_credit.used(), 947);
    }
}

#[test]
fn a_path_that_fails_ends_writing_with_the_first_error_if_bytes_were_waiting() {
    let (mut rig, span) = Rig::sending(10);
    rig.resolve(span, true);
    rig.give_up(Error::IdleTimeout);
    assert_eq!(rig.write(5), Poll::Ready(Ok(5)));
    rig.wakeups();
    [Error::NoReply, Error::NoAddress].into_iter().for_each(|error| rig.give_up(error));
    assert_eq!(rig.wakeups(), (false, true));
    assert_eq!(
        (rig.write(1), rig.stream.flush()),
        (failed(Error::NoReply), failed(Error::NoReply))
    );
    assert!(rig.send().is_none() && rig.read(1).is_pending());
    rig.close();
    assert_eq!(rig.stream.outcome(), failed(Error::NoReply));
}

#[test]
fn a_peer_that_has_forgotten_the_stream_ends_its_bytes_in_both_directions() {
    let (mut rig, _) = Rig::sending(10);
    rig.receive(0, 3);
    rig.wakeups();
    rig.with(|stream, _, _| stream.on_peer_forgot());
    assert_eq!((rig.wakeups(), rig.read(9)), ((true, true), Poll::Ready(Ok(3))));
    assert_eq!([rig.read(9), rig.write(1)], [(); 2].map(|()| failed(Error::PeerRestarted)));

    let mut closed = Rig::new();
    closed.receive(0, 0);
    closed.hear_close(CloseCode::NO_ERROR, false);
    closed.with(|stream, _, _| stream.on_peer_forgot());
    assert_eq!(closed.read(9), Poll::Ready(Ok(0)));
}

#[test]
fn a_turn_for_control_needs_room_for_five_frames_at_their_longest() {
    let (stream, max) = (StreamId::new(u64::MAX), u64::MAX);
    let message = &"x".repeat(MAX_REASON_LEN);
    let longest = [
        Frame::StreamMaxMoney { stream, receive_max: max, total_received: max },
        Frame::StreamMaxData { stream, max_offset: max },
        Frame::StreamMoneyBlocked { stream, send_max: max, total_sent: max },
        Frame::StreamDataBlocked { stream, max_offset: max },
        Frame::StreamClose { stream, code: CloseCode::APPLICATION_ERROR, message },
    ];
    let len: usize = longest.iter().map(Frame::encoded_len).sum();
    let has_room = |room| Stream::has_room_for_control(&draft(room));
    assert!(!has_room(len - 1) && has_room(len + 8));
}
