//! Doubts that a receiver's total settles.

use ilp_stream_core::{
    journal::{Entry, History, Record},
    packet::{Condition, Timestamp},
    *,
};
use proptest::prelude::*;

use crate::world::*;

/// A payment at par that has delivered 500, with these amounts in doubt. They expire at 30 s.
fn in_doubt(amounts: &[u64]) -> History {
    in_doubt_at(Ratio::percent(99), amounts)
}

fn in_doubt_at(floor: Ratio, amounts: &[u64]) -> History {
    let high = Ratio::new(1_000_001, 1_000_000).unwrap();
    let mut history = History::new(Totals::new(500, 500, 0)).terms(floor, high, None);
    for (at, &amount) in amounts.iter().enumerate() {
        let mut name = [0; 32];
        name[..8].copy_from_slice(&(at as u64).to_le_bytes());
        let record =
            Record::new(Condition::new(name), amount, floor.mul_ceil(amount), at_second(30));
        history.apply(&Entry::Opened(record)).unwrap();
    }
    history
}

fn at_second(second: u32) -> Timestamp {
    after(second * SECOND).wall()
}

/// Takes in that `arrived` has come of the doubts. Gives what is then paid of them, and denied.
fn weigh(history: &mut History, arrived: u64, second: u32) -> (u64, u64) {
    let entries = history.weigh_total(500 + arrived, at_second(second));
    entries.iter().for_each(|entry| history.apply(entry).unwrap());
    let denied = history.open_records().filter(|record| record.receiver_says.is_some());
    (history.totals().sent - 500, denied.map(|record| record.amount).sum())
}

#[test]
fn a_total_settles_what_it_proves_and_denies_the_rest_only_once_that_has_expired() {
    for (arrived, early, late) in [
        (250, (250, 0), (250, 0)),
        (9999, (250, 0), (250, 0)),
        (200, (200, 0), (200, 50)),
        (50, (50, 0), (50, 200)),
        (150, (0, 0), (150, 100)),
        (120, (0, 0), (100, 150)),
        (0, (0, 0), (0, 250)),
    ] {
        let mut history = in_doubt(&[100, 100, 50]);
        assert_eq!([29, 30].map(|second| weigh(&mut history, arrived, second)), [early, late]);
    }
}

#[test]
fn of_several_sets_that_fit_the_one_that_frees_the_least_is_taken() {
    let mut history = in_doubt(&[100; 256]);
    assert_eq!(weigh(&mut history, 20_000, 29), (0, 0));
    assert_eq!(weigh(&mut history, 20_000, 30), (20_200, 5400));
    assert_eq!(history.totals().delivered, 20_500);
}

#[test]
fn under_a_low_floor_a_total_settles_only_what_no_other_set_would_explain() {
    for (arrived, settled) in [(100, (0, 0)), (900, (0, 0)), (1000, (1000, 0)), (0, (0, 1000))] {
        assert_eq!(weigh(&mut in_doubt_at(Ratio::ZERO, &[100; 10]), arrived, 30), settled);
    }
}

#[test]
fn denied_money_is_freed_only_by_trust_and_comes_back_if_the_total_rises() {
    let mut history = in_doubt(&[100, 100]);
    weigh(&mut history, 100, 30);
    assert_eq!(history.spent(), 700);
    assert_eq!(weigh(&mut history.clone(), 200, 31), (200, 0));
    history.trust_receiver().iter().for_each(|entry| history.apply(entry).unwrap());
    assert_eq!(history.totals(), Totals::new(600, 600, 0));
}

#[test]
fn a_total_below_what_is_known_to_have_arrived_says_nothing() {
    assert_eq!(in_doubt(&[100]).weigh_total(499, at_second(30)), []);
}

#[test]
fn doubts_of_too_many_sizes_are_settled_only_all_together_or_not_at_all() {
    let amounts: Vec<_> = (1000..1040).collect();
    let all = amounts.iter().sum();
    let weighed = [all, all / 2, 0].map(|arrived| weigh(&mut in_doubt(&amounts), arrived, 30));
    assert_eq!(weighed, [(all, 0), (0, 0), (0, all)]);
}

proptest! {
    #![proptest_config(seeded(2000))]

    /// Each packet arrives early, late or never, and loses up to the slippage.
    #[test]
    fn a_true_total_never_frees_money_that_was_paid(
        packets in prop::collection::vec((prop::sample::select(&[1, 50, 99, 100, 101, 333, 334][..]), 0..3, any::<bool>()), 1..12),
    ) {
        let amounts: Vec<_> = packets.iter().map(|packet| packet.0).collect();
        let mut history = in_doubt(&amounts);
        let arrived_by = |time| packets.iter().filter(move |packet| packet.1 <= time);
        let total_by = |time| -> u64 {
            arrived_by(time).map(|&(amount, _, slips)| if slips { Ratio::percent(99).mul_ceil(amount) } else { amount }).sum()
        };
        prop_assert_eq!(weigh(&mut history, total_by(0), 10).1, 0);
        let (_, denied) = weigh(&mut history, total_by(1), 30);
        let paid: u64 = arrived_by(1).map(|packet| packet.0).sum();
        prop_assert!(amounts.iter().sum::<u64>() - denied >= paid, "{denied} is denied");
        prop_assert_eq!(history.totals().delivered, 500 + total_by(1));
    }
}
