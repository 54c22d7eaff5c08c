//! What is taken, sent, resent and let go of.

use alloc::vec::Vec;

use super::*;

/// Each byte is its own offset.
fn holding(len: u8) -> SendBuffer {
    let mut buffer = SendBuffer::default();
    buffer.write(&Vec::from_iter(0..len), usize::MAX, usize::MAX);
    buffer
}

#[test]
fn a_write_is_bounded_by_the_capacity_and_by_spare_and_new_memory() {
    for (capacity, memory, taken) in [(75, 99, 5), (60, 99, 0), (999, 0, 30), (999, 7, 37)] {
        let mut buffer = holding(100);
        let span = buffer.take_new(30).unwrap();
        buffer.on_resolved(span, true);
        assert_eq!(buffer.write(&[0; 50], capacity, memory), taken);
        assert_eq!(buffer.written(), 100 + taken as u64);
    }
}

#[test]
fn new_bytes_leave_up_to_the_highest_limit() {
    let mut buffer = holding(100);
    assert_eq!([40, 40, 39, 50].map(|limit| buffer.on_limit(limit)), [true, false, false, true]);
    assert!(buffer.take_new(0).is_none() && !buffer.has_in_flight());
    let spans = [(); 3].map(|()| buffer.take_new(30).map(|span| (span.offset, span.len)));
    assert_eq!(spans, [Some((0, 30)), Some((30, 20)), None]);
    assert_eq!((buffer.sent(), buffer.unsent(), buffer.credit()), (50, 50, 0));
}

#[test]
fn bytes_are_kept_until_all_before_them_are_acknowledged() {
    let mut buffer = holding(30);
    let [first, second, third] = [(); 3].map(|()| buffer.take_new(10).unwrap());
    buffer.on_resolved(first, true);
    assert_eq!(buffer.bytes(third).concat(), Vec::from_iter(20..30));
    buffer.on_resolved(third, true);
    assert_eq!((buffer.len(), buffer.acknowledged_end(), buffer.has_in_flight()), (20, 30, true));
    buffer.on_resolved(second, true);
    assert_eq!((buffer.len(), buffer.footprint(), buffer.has_in_flight()), (0, 30, false));
    buffer.trim();
    assert_eq!(buffer.footprint(), 0);
}

#[test]
fn a_lost_frame_goes_again_whole_unless_it_may_be_cut() {
    for (room, may_cut, expected) in [
        (10, false, &[(5, 10)][..]),
        (9, false, &[]),
        (10, true, &[(5, 10)]),
        (4, true, &[(5, 4), (9, 4), (13, 2)]),
    ] {
        let mut buffer = holding(15);
        for (len, acknowledged) in [(5, true), (10, false)] {
            let span = buffer.take_new(len).unwrap();
            buffer.on_resolved(span, acknowledged);
        }
        let spans = (0..5).map_while(|_| buffer.take_lost(room, may_cut));
        assert_eq!(spans.map(|span| (span.offset, span.len)).collect::<Vec<_>>(), expected);
        assert_eq!([buffer.has_lost(), !buffer.has_in_flight()], [expected.is_empty(); 2]);
    }
}
