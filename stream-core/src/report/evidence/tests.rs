//! What a sender makes of a receiver's statements.

use super::*;
use crate::{ReceiptKey, StreamId};

const ONE: StreamId = StreamId::new(1);

fn limit(receive_max: u64, total_received: u64) -> Frame<'static> {
    Frame::StreamMaxMoney { stream: ONE, receive_max, total_received }
}

fn offer(most: u64, due: u64) -> Frame<'static> {
    Frame::StreamMaxMoney { stream: EVERY_STREAM, receive_max: most, total_received: due }
}

#[test]
fn a_limit_and_a_total_each_keep_their_highest_value() {
    let mut evidence = Evidence::default();
    assert_eq!((evidence.total(), evidence.room(0)), (None, None));
    for (frame, rose, total, room) in [
        (limit(0, 0), false, 0, 0),
        (limit(100, 10), true, 10, 90),
        (limit(100, 30), false, 30, 70),
        (limit(99, 20), false, 30, 70),
        (limit(101, 0), true, 30, 71),
    ] {
        assert_eq!((evidence.would_rise(&frame), evidence.note(&frame)), (rose, rose));
        assert_eq!((evidence.total(), evidence.room(0)), (Some(total), Some(room)));
    }
}

#[test]
fn what_we_delivered_takes_up_room_until_the_receiver_forgets_it() {
    let mut evidence = Evidence::default();
    evidence.note(&limit(100, 30));
    assert_eq!([20, 40, 120].map(|delivered| evidence.room(delivered)), [70, 60, 0].map(Some));
    evidence.forget();
    assert_eq!((evidence.total(), evidence.room(40)), (None, None));
    evidence.note(&limit(50, 5));
    assert_eq!(evidence.room(40), Some(45));
}

#[test]
fn only_the_highest_receipt_that_names_the_frames_stream_is_kept() {
    let (mut evidence, key) = (Evidence::default(), ReceiptKey::new([1; 16], [2; 32]));
    let sign = |stream, total| key.sign(StreamId::new(stream), total).unwrap();
    let rival = ReceiptKey::new([3; 16], [4; 32]).sign(ONE, 11).unwrap();
    for (receipt, best) in [
        (sign(3, 50), None),
        (sign(1, 10), Some(10)),
        (sign(3, 50), Some(10)),
        (sign(1, 9), Some(10)),
        (sign(1, 11), Some(11)),
        (rival, Some(11)),
    ] {
        assert!(!evidence.note(&Frame::StreamReceipt { stream: ONE, receipt: receipt.as_bytes() }));
        assert_eq!(evidence.receipt, best.map(|total| Box::new(sign(1, total))));
    }
}

#[test]
fn a_lower_total_is_a_regression_only_in_reply_to_a_prepare_that_left_after_the_higher_was_known() {
    let mut evidence = Evidence::default();
    assert!(!evidence.has_regressed(50, Some(3), 10));
    evidence.note(&limit(100, 50));
    for (total, in_reply_to, has_regressed) in [
        (49, Some(9), false),
        (49, None, false),
        (50, Some(10), false),
        (49, Some(10), true),
        (0, Some(11), true),
    ] {
        assert_eq!(evidence.has_regressed(total, in_reply_to, 20), has_regressed);
    }
}

#[test]
fn a_stated_room_replaces_the_last_and_shrinks_by_what_later_prepares_deliver() {
    let mut evidence = Evidence::default();
    assert!(!evidence.note_offer(&[limit(100, 0), offer(9, 10)], 5));
    assert_eq!(evidence.due(), None);
    assert!(evidence.note_offer(&[offer(500, 500)], 5));
    assert!(evidence.note_offer(&[limit(7, 0), offer(110, 100)], 10));
    for (sequence, amount, due) in [(9, 30, 100), (10, 30, 70), (11, 80, 0)] {
        evidence.on_delivered(sequence, amount);
        assert_eq!(evidence.due(), Some(due));
    }
}

#[test]
fn slack_goes_no_further_than_the_tolerance_or_the_streams_limit_and_needs_something_due() {
    let mut evidence = Evidence::default();
    evidence.note_offer(&[offer(110, 100)], 0);
    assert_eq!([0, 4, 11].map(|slack| evidence.room_with(0, slack)), [100, 104, 110].map(Some));
    evidence.note(&limit(103, 0));
    assert_eq!([evidence.room(0), evidence.room_with(0, 4)], [100, 103].map(Some));
    evidence.on_delivered(0, 100);
    assert_eq!([evidence.room_with(100, 4), evidence.stream_room(100)], [0, 3].map(Some));
}
