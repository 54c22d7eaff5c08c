//! How much a fit looks at, and how many packets it has.

use super::*;

#[test]
fn a_fit_counts_its_packets_of_every_kind() {
    let spans = [7, 5].map(|it| Span { least: it, most: it });
    let count = |total| Fit::nearest(total, u64::MAX, &spans, &spans).unwrap().packet_count();
    assert_eq!([7, 3 * 7 + 5, 2 * 7 + 3 * 5].map(count), [1, 4, 5]);
}

#[test]
fn of_more_than_twenty_only_ten_at_each_end_are_kept() {
    let ends_of = |len| ends(&Vec::from_iter(0..len));
    assert_eq!(ends_of(20), Vec::from_iter(0..20));
    assert_eq!(ends_of(25), Vec::from_iter((0..10).chain(15..25)));
}
