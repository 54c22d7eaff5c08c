//! The ring's contents when it wraps.

use alloc::vec::Vec;

use super::*;

/// A ring with room for 100 bytes, which wraps after the first 5 of `bytes`.
fn wrapped(bytes: Range<u8>) -> Ring {
    let (mut ring, bytes) = (Ring::default(), Vec::from_iter(bytes));
    ring.push(&[0; 100]);
    ring.discard(94);
    ring.0.truncate(1);
    ring.push(&bytes);
    ring.discard(1);
    assert_eq!(ring.slices(0..ring.len())[0].len(), 5);
    ring
}

#[test]
fn any_range_can_be_taken_across_the_wrap() {
    let ring = wrapped(0..10);
    for (start, end) in (0..=10).flat_map(|end| (0..=end).map(move |start| (start, end))) {
        assert_eq!(
            ring.slices(start.into()..end.into()).concat(),
            Vec::from_iter::<Range<u8>>(start..end)
        );
    }
}

#[test]
fn appending_keeps_the_order_and_the_allocation_of_the_longer_ring() {
    let exact = |bytes: Range<u8>| Ring(bytes.collect());
    for (mut ring, later) in [(wrapped(0..20), exact(20..30)), (exact(0..10), wrapped(10..30))] {
        ring.append(later);
        assert_eq!(ring.slices(0..ring.len()).concat(), Vec::from_iter(0..30));
        assert_eq!(ring.footprint(), 100);
    }
}
