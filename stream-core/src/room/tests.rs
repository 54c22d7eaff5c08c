//! What a room takes, and how it is stated.

use alloc::string::ToString;

use super::*;

fn limit(receive_max: u64, total_received: u64) -> Frame<'static> {
    Frame::StreamMaxMoney { stream: StreamId::new(1), receive_max, total_received }
}

#[test]
fn the_tolerance_is_there_only_while_something_is_due() {
    let room = Room::new(100, 30).tolerance(5);
    for (more, due, most) in [(0, 70, 75), (69, 1, 6), (70, 0, 0), (u64::MAX, 0, 0)] {
        let room = room.after(more);
        assert!(room.due() == due && room.takes(most) && !room.takes(most + 1), "{room:?}");
        let frame =
            Frame::StreamMaxMoney { stream: EVERY_STREAM, receive_max: most, total_received: due };
        assert_eq!(room.frame(), frame);
    }
}

#[test]
fn what_is_known_to_have_arrived_only_shrinks_a_room_and_never_an_unlimited_one() {
    assert_eq!([20, 40].map(|known| Room::new(100, 30).with_at_least(known).due()), [70, 60]);
    assert_eq!(Room::UNLIMITED.after(40), Room::UNLIMITED);
}

#[test]
fn other_senders_hear_of_the_tolerance_only_when_they_are_blocked_within_it() {
    for (received, own, is_blocked, stated) in [
        (94, limit(500, 10), true, limit(100, 94)),
        (95, limit(500, 10), false, limit(100, 95)),
        (95, limit(500, 10), true, limit(105, 95)),
        (100, limit(500, 10), true, limit(100, 100)),
        // The stream's own limit leaves only 7.
        (95, limit(17, 10), true, limit(102, 95)),
        // The stream has had 30 more than the room knows of, and its total must not fall.
        (50, limit(500, 80), false, limit(130, 80)),
    ] {
        assert_eq!(Room::new(100, received).tolerance(5).narrow(own, is_blocked), stated);
    }
    assert_eq!(Room::new(u64::MAX, 70).narrow(limit(50, 10), true), limit(50, 10));
}

#[test]
fn a_closed_room_takes_nothing_and_its_reason_is_read_back_from_its_text() {
    for reason in [Decline::Paid, Decline::Expired, Decline::Unknown, Decline::OtherAsset] {
        let room = Room::closed(reason).tolerance(5);
        assert_eq!((room.takes(1), room.closed_because()), (false, Some(reason)));
        assert_eq!(Decline::from_text(&reason.to_string()), Some(reason));
    }
    assert_eq!((Decline::from_text("no"), Room::new(0, 0).closed_because()), (None, None));
}
