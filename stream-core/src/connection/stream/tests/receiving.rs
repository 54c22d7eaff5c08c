//! Bytes on their way in: what is admitted, who is woken, and the limits that follow.

use super::*;
use crate::Limit;

#[test]
fn the_reader_is_woken_when_there_are_bytes_in_order() {
    let mut rig = Rig::new();
    assert_eq!([rig.read(1), rig.read(0)], [Poll::Pending, Poll::Ready(Ok(0))]);
    rig.receive(5, 5);
    assert_eq!((rig.wakeups(), rig.read(9)), ((false, false), Poll::Pending));
    rig.receive(0, 2);
    rig.receive(2, 3);
    assert_eq!((rig.wakeups(), rig.read(7)), ((true, false), Poll::Ready(Ok(7))));
    assert_eq!(rig.stream.buffered(), (3, 0));
}

#[test]
fn the_gaps_of_one_packet_count_together_against_the_limit() {
    for (frames, limit) in [
        (&[(20, 1), (30, 1)][..], None),
        (&[(20, 1), (30, 1), (0, 1)], None),
        (&[(20, 1), (30, 1), (40, 1)], Some(Limit::Fragments)),
    ] {
        let mut rig = Rig::new();
        rig.config.max_fragments = 3;
        rig.receive(10, 1);
        assert_eq!(rig.offer(frames).err().and_then(|refusal| refusal.limit), limit);
    }
}

#[test]
fn only_the_next_bytes_of_a_reader_that_has_none_draw_on_the_reserve() {
    // A first run beyond a gap costs 640 bytes more than its own.
    for (unread, frames, need, cost) in [
        (0, &[(0, 100)][..], Need::Essential, 100),
        (0, &[(0, 100), (0, 50)], Need::Essential, 150),
        (0, &[(1, 100)], Need::Optional, 740),
        (10, &[(10, 100)], Need::Optional, 100),
    ] {
        for (room, expected) in [(cost, Ok(())), (cost - 1, Err(Refusal::NO_MEMORY))] {
            let mut rig = Rig::new();
            rig.receive(0, unread);
            rig.leave_memory(need, room);
            assert_eq!(rig.offer(frames), expected, "{frames:?} in {room}");
        }
    }
}

#[test]
fn a_duplicate_needs_no_memory_even_after_frames_that_drew_on_the_reserve() {
    let (mut rig, pending) = (Rig::new(), &mut Pending::default());
    rig.receive(0, 10);
    rig.leave_memory(Need::Optional, 0);
    let Rig { stream, config, shared, .. } = &mut rig;
    let mut other = Stream::new(StreamId::new(3), config);
    assert!(other.admit_data(0, 100, pending, config, shared).is_ok());
    assert!(stream.admit_data(0, 10, pending, config, shared).is_ok());
}

#[test]
fn the_lease_counts_both_directions_until_it_ends() {
    let (mut rig, _) = Rig::sending(30);
    rig.receive(0, 100);
    assert_eq!(rig.shared.lease.held(), 130);
    rig.stream.end_lease(&mut rig.shared.lease);
    assert_eq!(rig.shared.lease.held(), 0);
}

#[test]
fn reading_half_a_window_owes_the_peer_a_new_limit() {
    let mut rig = Rig::new();
    rig.receive(0, 0);
    assert!(rig.read(1).is_pending() && !rig.shared.owed.has(LIMITS));
    assert_eq!(rig.stream.data_limit_frame(&rig.config), max_data(65_536));
    rig.receive(0, 40_000);
    assert_eq!((rig.read(32_767), rig.queues()), (Poll::Ready(Ok(32_767)), vec![]));
    assert_eq!((rig.read(1), rig.queues()), (Poll::Ready(Ok(1)), vec![Queue::Control]));
    assert_eq!(rig.control()[1..], [max_data(98_304)]);
    assert_eq!((rig.queues(), rig.shared.receive_credit.buffered()), (vec![], 7232));
}

#[test]
fn a_blocked_peer_doubles_the_window_whether_it_says_so_before_or_after_its_first_bytes() {
    for (told_at, window) in [(0, 131_072), (1, 131_072), (2, 65_536)] {
        let mut rig = Rig::new();
        assert_eq!(rig.stream.data_limit_frame(&rig.config), max_data(65_536));
        for offset in 0..2 {
            if offset == told_at {
                assert!(!rig.hear(Frame::StreamDataBlocked { stream: ID, max_offset: 9 }));
            }
            rig.receive(offset, 1);
        }
        assert_eq!(rig.read(9), Poll::Ready(Ok(2)));
        assert_eq!(rig.stream.data_limit_frame(&rig.config), max_data(2 + window));
        assert_eq!(rig.shared.receive_credit.advertise(), 2 + 65_536 + window);
    }
}

#[test]
fn a_released_stream_discards_what_arrives_and_one_that_is_only_closed_keeps_it() {
    for (close, held) in [(Stream::close as fn(&mut Stream), 10), (Stream::release, 0)] {
        let mut rig = Rig::new();
        rig.with(|stream, _, _| close(stream));
        rig.receive(0, 10);
        assert_eq!((rig.stream.buffered().0, rig.shared.receive_credit.buffered()), (held, held));
    }
}
