//! The set against a bitmap.

use super::*;

#[test]
fn any_three_ranges_cover_what_a_bitmap_says_in_the_fewest_runs() {
    let ranges = || (0..5).flat_map(|start| (start..=5).map(move |end| (start, end)));
    for (first, second) in ranges().flat_map(|first| ranges().map(move |second| (first, second))) {
        let (mut set, mut bits) = (Coverage::default(), 0u32);
        for (start, end) in [first, second, (2, 3)] {
            set.insert(start, end);
            bits |= (1 << end) - (1 << start);
            assert!((0..7).all(|number| set.contains(number) == (bits >> number & 1 == 1)));
            assert_eq!(set.prefix(), u64::from(bits.trailing_ones()));
            assert_eq!(set.end(), u64::from(u32::BITS - bits.leading_zeros()));
            let starts_after_gaps = (bits >> 1 & !bits).count_ones();
            assert_eq!(set.runs.len(), starts_after_gaps as usize);
        }
    }
}
