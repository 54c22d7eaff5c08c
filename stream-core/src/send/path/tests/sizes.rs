//! The packet sizes that planning is offered.

use super::{fixtures::*, *};

#[test]
fn our_own_cap_counts_as_the_limit_of_the_path() {
    for (own_limit, passed, limit) in [(70, 70, 70), (300, 100, 300), (900, 100, 500)] {
        let mut path = Path::new(own_limit);
        arrive(&mut path, 100, 100);
        too_large(&mut path, 1000, Some(500));
        assert_eq!(
            (path.passed(), path.stated_limit(), path.packet_limit()),
            (passed, limit, limit)
        );
    }
}

#[test]
fn no_packet_is_so_large_that_what_arrives_could_overflow_unless_it_has_passed() {
    assert_eq!(sampled(&[(1000, 3999)]).packet_limit(), u64::MAX / 4);
    assert_eq!(sampled(&[(1000, 999)]).packet_limit(), u64::MAX);
    let third = u64::MAX / 3;
    assert_eq!(sampled(&[(1, 3), (third, u64::MAX)]).packet_limit(), third);
}

#[test]
fn a_limit_is_in_doubt_until_it_is_known_to_one_part_in_4096_and_has_three_witnesses() {
    let doubts = |refused: &[u64]| {
        let mut path = sampled(&[(8192, 8192)]);
        refused.iter().for_each(|&amount| too_large(&mut path, amount, None));
        let mut amounts = path.larger_probes(9000, true, false);
        amounts.sort_unstable();
        amounts.dedup();
        amounts
    };
    assert_eq!(doubts(&[8196; 3]), [8193, 8194, 8195]);
    assert_eq!(doubts(&[8195; 2]), [8195]);
    assert!(doubts(&[8195; 3]).is_empty() && doubts(&[]).is_empty());
}
