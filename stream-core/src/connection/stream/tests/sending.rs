//! Bytes on their way out: writes, frames, queues and failures.

use super::*;

#[test]
fn a_full_buffer_makes_the_writer_wait_for_an_acknowledgement() {
    let mut rig = Rig::new();
    rig.config.send_buffer = 10;
    assert_eq!(rig.stream.flush(), DONE);
    assert_eq!(
        [15, 1, 0].map(|len| rig.write(len)),
        [Poll::Ready(Ok(10)), Poll::Pending, Poll::Ready(Ok(0))]
    );
    let span = rig.send().unwrap();
    rig.poll(NANO);
    assert_eq!((rig.wakeups(), rig.queues()), ((false, false), vec![]));
    assert_eq!((rig.stream.flush(), rig.stream.buffered()), (Poll::Pending, (0, 10)));
    rig.resolve(span, true);
    rig.poll(NANO);
    assert_eq!((rig.wakeups(), rig.stream.flush()), ((false, true), DONE));
}

#[test]
fn a_writer_has_16_kib_of_the_reserve_and_more_only_from_its_share() {
    for (need, room, taken) in
        [(Need::Optional, 20_000, 20_000), (Need::Optional, 0, 16_384), (Need::Essential, 500, 500)]
    {
        let mut rig = Rig::new();
        rig.leave_memory(need, room);
        assert_eq!([30_000, 1].map(|len| rig.write(len)), [Poll::Ready(Ok(taken)), Poll::Pending]);
        assert_eq!(rig.shared.lease.held(), taken);
    }
}

#[test]
fn a_writer_that_found_no_memory_is_woken_by_the_next_poll() {
    let mut rig = Rig::new();
    rig.leave_memory(Need::Essential, 0);
    assert_eq!((rig.write(0), rig.queues()), (Poll::Ready(Ok(0)), vec![]));
    assert_eq!((rig.write(1), rig.queues()), (Poll::Pending, vec![Queue::Waiting]));
    rig.poll(NANO);
    assert_eq!((rig.wakeups(), rig.queues()), ((false, true), vec![]));
}

#[test]
fn an_empty_buffer_is_kept_for_later_unless_memory_is_short() {
    for (room, held) in [(1, 100), (0, 0)] {
        let (mut rig, span) = Rig::sending(100);
        rig.leave_memory(Need::Optional, room);
        rig.resolve(span, true);
        assert_eq!(rig.shared.lease.held(), held);
    }
}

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
fn it_says_that_it_is_blocked_only_when_its_own_limit_holds_bytes_back() {
    let blocked = Frame::StreamDataBlocked { stream: ID, max_offset: 10 };
    for (limit, connection_limit, is_blocked) in [(9, 99, true), (10, 99, false), (99, 9, false)] {
        let (mut rig, mut packet) = (Rig::new(), draft(1000));
        rig.hear(max_data(limit));
        rig.shared.send_credit.on_limit(NOW, connection_limit, None);
        assert!(rig.write(10).is_ready() && rig.send_in(&mut packet).is_some());
        assert_eq!(frames_in(packet).contains(&blocked), is_blocked);
        rig.shared.owed.add(LIMITS);
        assert_eq!(rig.control().contains(&blocked), is_blocked);
        assert_eq!(rig.control(), []);
    }
}

#[test]
fn only_a_higher_limit_is_credit_and_limits_from_before_the_first_write_count() {
    let mut rig = Rig::new();
    assert_eq!([5, 4].map(|limit| rig.hear(max_data(limit))), [false; 2]);
    assert!(rig.write(10).is_ready());
    assert_eq!(rig.send().map(|span| span.len), Some(5));
    assert_eq!([5, 6].map(|limit| rig.hear(max_data(limit))), [false, true]);
    let money = Frame::StreamMaxMoney { stream: ID, receive_max: 9, total_received: 0 };
    assert_eq!([money; 2].map(|frame| rig.hear(frame)), [true, false]);
}

#[test]
fn it_queues_for_what_it_can_send_or_for_what_holds_it_back() {
    use Queue::{Credit, Data, Waiting};
    for (unsent, limit, connection_limit, is_lost, queues) in [
        (0, 10, 10, false, &[][..]),
        (0, 11, 11, false, &[]),
        (0, 10, 10, true, &[Data]),
        (1, 11, 11, false, &[Data]),
        (1, 10, 11, false, &[Waiting]),
        (1, 11, 10, false, &[Credit, Waiting]),
        (1, 11, 10, true, &[Data, Waiting]),
    ] {
        let (mut rig, span) = Rig::sending(10);
        rig.hear(max_data(limit));
        rig.shared.send_credit.on_limit(NOW, connection_limit, None);
        assert!(rig.write(unsent).is_ready());
        rig.resolve(span, !is_lost);
        assert_eq!(rig.queues(), queues);
        rig.poll(NANO);
        assert_eq!(rig.shared.owed.take(LIMITS), queues.contains(&Waiting));
        rig.give_up(Error::NoReply);
        assert_eq!(rig.queues(), []);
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
