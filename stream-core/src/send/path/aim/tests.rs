//! How large a payment's probes may be.

use super::*;
use crate::send::path::tests::sampled;

#[test]
fn probes_reach_to_a_multiple_of_an_amount_that_is_never_zero() {
    let reaches = [0, 10, u64::MAX / 2].map(|amount| {
        let aim = Aim::new(amount, false);
        (aim.amount(), aim.search_reach(), aim.reach())
    });
    assert_eq!(reaches, [(1, 8, 32), (10, 80, 320), (u64::MAX / 2, u64::MAX, u64::MAX)]);
}

#[test]
fn the_opening_has_a_larger_probe_only_if_the_rate_is_wanted() {
    assert_eq!(Aim::new(10, false).opening(), [10]);
    assert_eq!(Aim::new(10, true).opening(), [10, 320]);
}

#[test]
fn only_a_round_within_the_reach_has_an_allowance() {
    let aim = Aim::new(10, false);
    assert_eq!([[1, 320], [1, 321]].map(|it| aim.allowance(&it)), [Some(960), None]);
    assert_eq!(Aim::new(u64::MAX / 2, false).allowance(&[1]), None);
}

#[test]
fn money_is_in_vain_only_if_as_much_has_arrived_as_nothing() {
    let is_in_vain = [(9, 0), (10, 0), (11, 0), (10, 1)]
        .map(|sample| Aim::new(10, false).is_in_vain(sampled(&[sample]).samples()));
    assert_eq!(is_in_vain, [false, true, true, false]);
}
