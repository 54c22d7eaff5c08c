//! What a few samples prove about every amount, and which samples are kept.

use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn bounds_hold_behind_any_connectors_that_round_down(
        hops in prop::collection::vec((1..300u64, 1..300u64), 1..5),
        amounts in prop::collection::vec(1..5000u64, 1..40),
    ) {
        let convert = |amount| hops.iter().fold(amount, |it, &(up, down)| it * up / down);
        let mut curve = Curve::default();
        for sent in amounts {
            let arrived = convert(sent);
            prop_assert!((curve.at_least(sent)..=curve.at_most(sent)).contains(&arrived));
            let sample = Sample { sent, arrived };
            prop_assert!(curve.add(sample, false));
            prop_assert_eq!(curve.exactly(sent), Some(arrived));
        }
    }
}

fn curve(samples: &[(u64, u64)]) -> Curve {
    let mut curve = Curve::default();
    for &(sent, arrived) in samples {
        curve.add(Sample { sent, arrived }, false);
    }
    curve
}

#[test]
fn two_samples_settle_every_amount_at_a_whole_rate() {
    let curve = curve(&[(1, 3), (1000, 3000)]);
    assert_eq!(
        [2, 333, 777, 1001].map(|it| curve.exactly(it)),
        [Some(6), Some(999), Some(2331), None]
    );
    assert!(curve.is_linear());
}

#[test]
fn rounding_midway_is_no_change_of_rate() {
    let curve = curve(&[(100, 10_000), (150, 10_000)]);
    assert_eq!((curve.samples().len(), curve.worst_loss()), (2, 5000));
    assert_eq!(
        curve.rate().map(|it| (it.low, it.high)),
        Some((100.into(), Ratio::of(10_001, 100)))
    );
}

#[test]
fn a_sample_that_no_steady_path_could_give_replaces_the_rest() {
    for (sent, arrived) in [(1000, 899), (1000, 901), (2000, 1799), (500, 451), (1001, 899)] {
        assert_eq!(curve(&[(1000, 900), (sent, arrived)]).samples(), [Sample { sent, arrived }]);
    }
}

/// Has the amounts from 1 to `count`, at par. Adding them one by one would take too long.
fn at_par(count: u64) -> Curve {
    let samples = (1..=count).map(|sent| Sample { sent, arrived: sent }).collect();
    Curve { samples, ..curve(&[(count, count)]) }
}

#[test]
fn the_likely_most_is_just_below_the_high_rate_and_never_below_the_low_one() {
    let rate = RateBounds { low: 2.into(), high: Ratio::of(5, 2) };
    assert_eq!([0, 1, 10, 11].map(|amount| rate.most_from(amount)), [0, 2, 24, 27]);
    assert_eq!(RateBounds { high: rate.low, ..rate }.most_from(10), 20);
}

#[test]
fn the_nearest_samples_are_found_on_both_sides_of_any_amount() {
    let sent = [10, 20, 30, 40];
    let curve = curve(&[(30, 30), (10, 10), (40, 40), (20, 20)]);
    for amount in 0..=41 {
        let below = sent.into_iter().rfind(|&it| it <= amount);
        let above = sent.into_iter().find(|&it| it >= amount);
        assert_eq!(curve.at_or_below(amount).map(|it| it.sent), below);
        assert_eq!(curve.at_or_above(amount).map(|it| it.sent), above);
    }
}

#[test]
fn an_amount_delivers_at_least_its_parts_and_at_most_its_share_of_a_larger_sample() {
    let curve = curve(&[(10, 3), (100, 39), (1000, 420)]);
    for (amount, least, most) in [
        (0, 0, 0),
        (9, 0, 3),
        (10, 3, 3),
        // Three of these and a 10 make 100.
        (30, 9, (39 - 3) / 3),
        // Sixteen of these and four 10s make 1000.
        (60, 18, (420 - 12) / 16),
        (1234, 420 + 2 * 39 + 3 * 3, u64::MAX),
    ] {
        assert_eq!((curve.at_least(amount), curve.at_most(amount)), (least, most), "{amount}");
    }
}

#[test]
fn a_sample_that_falls_short_by_a_whole_unit_bends_the_curve_and_bounds_no_rate() {
    let curve = curve(&[(100, 2), (150, 2)]);
    assert_eq!((curve.worst_loss(), curve.is_linear()), (1, false));
    let RateBounds { low, high } = curve.rate().unwrap();
    assert_eq!((low, high), (Ratio::percent(2), Ratio::percent(3)));
}

#[test]
fn beyond_thirty_two_samples_a_paid_packet_is_kept_only_if_it_is_news() {
    for (count, arrived, was_paid, agrees, kept) in [
        (31, 100, true, true, 32),
        (32, 100, true, true, 32),
        (32, 100, false, true, 33),
        (32, 101, true, true, 33),
        (32, 99, true, false, 1),
    ] {
        let mut curve = at_par(count);
        let added = curve.add(Sample { sent: 100, arrived }, was_paid);
        assert_eq!((added, curve.samples().len()), (agrees, kept), "{arrived} after {count}");
    }
}

#[test]
fn a_curve_warns_a_round_before_it_is_full_and_then_starts_over() {
    assert_eq!([1, 896, 897].map(|count| at_par(count).is_nearly_full()), [false, false, true]);
    for (count, sent, kept) in [(1023, 2000, 1024), (1024, 7, 1024), (1024, 2000, 1)] {
        let mut curve = at_par(count);
        assert!(curve.add(Sample { sent, arrived: sent }, false));
        assert_eq!(curve.samples().len(), kept);
    }
}
