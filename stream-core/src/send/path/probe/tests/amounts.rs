//! Which amounts a round tries, given what is known.

use ilpv4_packet::AmountTooLarge;

use super::super::*;
use crate::send::path::{Path, tests::sampled};

const MILLION: u64 = 1_000_000;
const TRILLION: u64 = MILLION * MILLION;
/// An even search above 1000 and up to 1800.
const UP_TO_1800: [u64; 8] = [1100, 1200, 1300, 1400, 1500, 1600, 1700, 1800];

fn sorted(mut amounts: Vec<u64>) -> Vec<u64> {
    amounts.sort_unstable();
    amounts.dedup();
    amounts
}

fn next(path: &Path, refused: Option<u64>, aim: Option<u64>) -> Vec<u64> {
    sorted(next_amounts(&path.size, &path.samples, refused, aim.map(|it| Aim::new(it, false))))
}

/// A path with these samples, whose connector has stated `maximum`.
fn stating(samples: &[(u64, u64)], maximum: u64) -> Path {
    let mut path = sampled(samples);
    path.on_too_large(MILLION, Some(AmountTooLarge { received: MILLION, maximum }), 2);
    path
}

/// A path with these samples, on which `amount` got an F08 without figures.
fn refusing(samples: &[(u64, u64)], amount: u64) -> Path {
    let mut path = sampled(samples);
    path.on_too_large(amount, None, 2);
    path
}

#[test]
fn a_range_is_spread_evenly_unless_it_spans_four_doublings() {
    assert_eq!(sorted(spread(1000, 1800)), UP_TO_1800);
    assert_eq!(sorted(spread(16, 176)), [36, 56, 76, 96, 116, 136, 156, 176]);
    assert_eq!(sorted(spread(16, 256)), [32, 64, 128, 256]);
    assert_eq!(sorted(spread(0, 256)), [2, 4, 8, 16, 32, 64, 128, 256]);
    assert_eq!(sorted(spread(5, 7)), [6, 7]);
    assert!(spread(5, 5).is_empty());
}

#[test]
fn with_no_limit_amounts_rise_a_thousandfold_until_one_shows_the_rate() {
    assert_eq!(next(&sampled(&[]), None, None), FIRST_AMOUNTS);
    assert_eq!(next(&sampled(&[(MILLION, 1)]), None, None), [1000 * MILLION, TRILLION]);
    assert_eq!(next(&sampled(&[(TRILLION, 9_999)]), None, None), HUGE_AMOUNTS);
    assert!(next(&sampled(&[(TRILLION, 10_000)]), None, None).is_empty());
}

#[test]
fn a_payment_probes_up_to_its_reach_until_four_times_its_amount_has_passed() {
    assert_eq!(next(&sampled(&[]), None, Some(100)), [1, 1000, 3200]);
    assert_eq!(next(&sampled(&[(399, 399)]), None, Some(100)), [1000, 3200]);
    assert!(next(&sampled(&[(400, 400)]), None, Some(100)).is_empty());
    assert_eq!(next(&sampled(&[]), None, Some(u64::MAX / 2)), FIRST_AMOUNTS);
}

#[test]
fn a_payment_searches_for_an_unstated_limit_up_to_eight_times_its_amount() {
    assert_eq!(next(&refusing(&[(1000, 1000)], MILLION), None, Some(225)), UP_TO_1800);
}

#[test]
fn a_stated_limit_is_tried_as_it_is_if_it_is_within_reach() {
    assert_eq!(next(&stating(&[], 5000), None, None), [1, 1000, 5000]);
    assert_eq!(next(&stating(&[(1, 1)], 3200), None, Some(100)), [1000, 3200]);
    assert_eq!(next(&stating(&[(1, 1)], 3201), None, Some(100)), [1000]);
}

#[test]
fn figures_that_round_to_a_limit_of_nothing_are_searched_below() {
    let mut path = sampled(&[(1000, 10_000)]);
    path.on_too_large(1801, Some(AmountTooLarge { received: 1, maximum: 0 }), 2);
    assert_eq!(next(&path, None, None), UP_TO_1800);
}

#[test]
fn a_refusal_bounds_the_search_only_above_an_amount_that_has_passed() {
    let path = sampled(&[(1000, 1000)]);
    assert_eq!(next(&path, Some(1801), None), UP_TO_1800);
    assert_eq!(next(&path, Some(1000), None), FIRST_AMOUNTS[2..]);
    assert_eq!(next(&sampled(&[]), Some(1801), None), FIRST_AMOUNTS);
}

#[test]
fn once_the_rate_is_known_only_an_unstated_limit_is_worth_a_search_below_a_refusal() {
    let precise = [(1000, 10_000)];
    assert_eq!(next(&refusing(&precise, 5000), Some(1801), None), UP_TO_1800);
    assert!(next(&stating(&precise, 5000), Some(1801), None).is_empty());
    assert!(next(&sampled(&precise), Some(1801), None).is_empty());
}

#[test]
fn where_few_units_arrive_the_amounts_that_may_buy_as_many_are_tried() {
    let cases: [(&[_], &[u64]); 6] = [
        // One unit costs more than 15, and ninths of the 14 amounts between are tried.
        (&[(30, 1)], &[17, 19, 20, 22, 23, 25, 26, 28]),
        (&[(20, 0), (30, 1)], &[21, 22, 23, 24, 25, 26, 27, 28]),
        // One unit may cost 34 to 50 and two 67 to 100. Three cost more than has passed.
        (&[(100, 2), (150, 2)], &[39, 44, 74, 85, 96]),
        // Saving one part in 500 is not worth a probe.
        (&[(996, 0), (1000, 1)], &[997, 998, 999]),
        (&[(997, 0), (1000, 1)], &[]),
        (&[(30, 0)], &[]),
    ];
    for (samples, amounts) in cases {
        let path = stating(samples, samples[samples.len() - 1].0);
        assert_eq!(next(&path, None, None), amounts, "{samples:?}");
    }
}
