//! What samples say about amounts that were not sampled.

use alloc::vec;

use super::*;
use crate::send::plan::fixtures::*;

#[test]
fn an_amount_passes_or_fails_only_where_samples_or_the_limit_prove_it() {
    let path = limited(&[(100, 90), (105, 90), (200, 180)], 300);
    let judge = |amount, rounding| {
        let finding = terms(&path, "0.9").judge(&path, amount, rounding);
        finding.outcome().map(|it| (it.minimum, it.rounds_down))
    };
    assert_eq!(judge(200, Rounding::Never), Ok((180, false)));
    assert_eq!(judge(101, Rounding::LastPacket), Ok((90, true)));
    assert_eq!(judge(101, Rounding::Never), Err(vec![]));
    assert_eq!(judge(150, Rounding::Never), Err(vec![150]));
    // It would deliver enough, but nothing so large has got through yet.
    assert_eq!(judge(300, Rounding::Never), Err(vec![300]));
    assert_eq!(judge(301, Rounding::Never), Err(vec![]));
}

#[test]
fn below_an_amount_that_fails_the_next_to_try_is_the_most_that_its_arrival_pays_for() {
    for (samples, least, rounding, expected) in [
        (&[(140, 90)][..], 100, Rounding::Never, Some(100)),
        (&[(140, 90)], 101, Rounding::Never, None),
        (&[(140, 90)], 1, Rounding::LastPacket, Some(101)),
        (&[(100, 90), (140, 90)], 1, Rounding::Never, None),
    ] {
        let path = sampled(samples);
        let found = terms(&path, "0.9").highest_unknown(&path, Span { least, most: 140 }, rounding);
        assert_eq!(found, expected, "{samples:?} from {least}");
    }
}

#[test]
fn spans_join_where_no_amount_lies_between_them() {
    let path = sampled(&[(10, 6), (13, 7), (16, 8), (19, 9), (30, 20)]);
    let spans = terms(&path, "1/2").spans(&path, u64::MAX, Rounding::Never);
    let spans: Vec<_> = spans.iter().map(|span| span.least..=span.most).collect();
    assert_eq!(spans, [30..=30, 16..=16, 10..=14]);
}
