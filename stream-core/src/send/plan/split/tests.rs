//! The minimum of one packet.

use super::*;

#[test]
fn a_minimum_may_fill_64_bits_but_not_exceed_them() {
    let minimum = |amount, floor: u64| {
        Portion::within(amount, floor.into(), u64::MAX, Rounding::LastPacket).map(|it| it.minimum)
    };
    assert_eq!(minimum(u64::MAX / 3, 3), Some(u64::MAX));
    assert_eq!(minimum(u64::MAX / 3 + 1, 3), None);
}
