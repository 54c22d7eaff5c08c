//! The order in which splits are tried, and the rounds that each gets.

use core::time::Duration;

use super::*;
use crate::send::plan::fixtures::*;

/// Searches with probes that teach nothing.
fn search(path: &mut Path, floor: &str, total: u64) -> (Result<Split, Obstacle>, Vec<Vec<u64>>) {
    let terms = terms(path, floor);
    let mut search = Search::new(path, terms, total, Rounding::LastPacket);
    in_vain(path, |path| search.advance(path, terms))
}

#[test]
fn where_the_models_split_fails_the_fewest_even_packets_that_pass_are_taken() {
    let (split, rounds) = search(&mut limited(&[(60, 54), (100, 54)], 100), "0.85", 310);
    assert_eq!((runs(&split.unwrap()), rounds.len()), (vec![(62, 5)], 0));
}

#[test]
fn after_the_first_round_the_rest_of_a_run_that_passes_is_probed() {
    let (_, rounds) = search(&mut limited(&[(100, 90)], 100), "0.85", 237);
    assert_eq!([0, 1].map(|round| rounds[round].contains(&37)), [false, true]);
}

#[test]
fn even_packets_are_not_probed_while_the_models_split_may_pass() {
    let (_, rounds) = search(&mut limited(&[(100, 90)], 100), "0.85", 3 * 79);
    assert!(rounds.len() > 1 && !rounds.concat().contains(&79), "{rounds:?}");
}

#[test]
fn a_size_that_suits_liquidity_gets_half_of_the_rounds_unless_it_is_a_single_unit() {
    for (size, expected) in [(1, 1), (2, 10), (50, 10)] {
        let path = &mut limited(&[(100, 90)], 100);
        drain_to(path, size);
        let (split, rounds) = search(path, "0.9", 1000);
        assert_eq!((runs(&split.unwrap()), rounds.len()), (vec![(100, 10)], expected), "{size}");
    }
}

#[test]
fn larger_packets_get_their_turn_at_once_if_smaller_ones_all_fail_and_there_is_time() {
    let advance = |patience| {
        let mut path = limited(&[(50, 0), (100, 90)], 100);
        drain_to(&mut path, 50);
        let terms = Terms { patience, ..terms(&path, "0.9") };
        (Search::new(&path, terms, 1070, Rounding::Never).advance(&mut path, terms), path)
    };
    let (result, mut path) = advance(Duration::MAX);
    assert!(asked(result, &mut path).contains(&70));
    let expected = Error::PacketLimitTooLow { max_packet: 100, nearest: Some(1100) };
    assert_eq!(refusal(advance(Duration::ZERO).0), expected);
}

#[test]
fn an_amount_that_may_pass_gets_twenty_rounds() {
    let (result, rounds) = search(&mut sampled(&[(100, 90)]), "0.9", 50);
    assert_eq!(refusal(result), Error::AmountTooSmall { amount: 50, minimum: 100 });
    assert_eq!(rounds.len(), 20);
}

#[test]
fn an_amount_that_fails_as_a_whole_is_not_cut_up_and_gets_six_rounds_for_its_nearest() {
    let path = &mut sampled(&[(100, 90), (150, 90)]);
    let exploring = in_order(explore(path, terms(path, "0.9"), 140, u64::MAX));
    let (result, rounds) = search(path, "0.9", 140);
    assert_eq!(refusal(result), Error::LostToRounding { amount: 140, nearest: Some(101) });
    assert_eq!(rounds, vec![exploring; 6]);
}

#[test]
fn a_fit_with_a_crumb_waits_a_few_rounds_for_a_guess_whose_probes_went_astray() {
    // Each total is the limit and the smaller sample. The guess is for two halves.
    for (limit, small, asks) in [(1_000_000, 999, 4), (1_000_100, 1000, 1), (1610, 100, 1)] {
        let mut path = limited(&[(small, small), (limit, limit)], limit);
        let terms = terms(&path, "1");
        let mut search = Search::new(&path, terms, limit + small, Rounding::Never);
        let (found, rounds) = in_vain(&mut path, |path| search.advance(path, terms));
        assert_eq!((runs(&found.unwrap()), rounds.len()), (vec![(limit, 1), (small, 1)], asks));
    }
}
