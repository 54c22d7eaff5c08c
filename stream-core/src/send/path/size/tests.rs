//! How F08s, T04s and packets that pass move the size of a packet.

use super::*;

fn details(received: u64, maximum: u64) -> Option<AmountTooLarge> {
    Some(AmountTooLarge { received, maximum })
}

#[test]
fn a_stated_limit_is_scaled_back_to_our_units() {
    let mut size = PacketSize::default();
    assert!(size.on_too_large(1000, details(10, 5), 1));
    assert_eq!((size.limit(), size.top()), (500, 599));
}

#[test]
fn figures_that_contradict_themselves_say_only_that_the_packet_failed() {
    let mut size = PacketSize::default();
    size.on_arrival(7, 1);
    size.on_too_large(1000, details(1, 1), 2);
    assert_eq!((size.limit(), size.top()), (7, 999));
}

#[test]
fn only_a_later_packet_overrules_an_f08() {
    let mut size = PacketSize::default();
    size.on_too_large(100, details(100, 10), 5);
    assert!(!size.on_arrival(100, 4));
    assert_eq!((size.limit(), size.passed), (10, 0));
    assert!(size.on_arrival(11, 6));
    assert_eq!((size.limit(), size.top()), (11, 99));
    assert!(size.on_arrival(100, 7));
    assert_eq!((size.limit(), size.passed), (u64::MAX, 100));
}

#[test]
fn an_earlier_packet_corrects_figures_that_rounding_has_put_off() {
    let mut size = PacketSize::default();
    size.on_too_large(4, details(40_003, 20_000), 5);
    assert!(size.top() == 1 && !size.on_arrival(4, 3) && size.on_arrival(2, 4));
    assert_eq!((size.limit(), size.top()), (2, 3));
    size = PacketSize::default();
    size.on_too_large(1000, details(1000, 10), 6);
    assert!(!size.on_arrival(500, 5));
}

#[test]
fn growth_is_tried_ever_less_often_while_it_fails() {
    let mut size = PacketSize::default();
    size.on_arrival(100, 1);
    let waits = [(); 5].map(|()| {
        assert!(size.on_no_liquidity(150, 3, false));
        (1..).find(|_| {
            size.on_fulfill(100);
            size.preferred() == 150
        })
    });
    assert_eq!(waits, [1, 4, 16, 64, 64].map(Some));
}

/// The Prepare with sequence 5 has shown a limit of 100.
fn limited() -> PacketSize {
    let mut size = PacketSize::default();
    size.on_too_large(1000, details(1000, 100), 5);
    size
}

#[test]
fn an_earlier_packet_overrules_figures_only_up_to_twice_their_limit() {
    for (amount, sequence, overrules, passed) in [
        (100, 6, false, 100),
        (101, 4, true, 101),
        (201, 4, true, 201),
        (202, 4, false, 0),
        (202, 5, false, 0),
        (202, 6, true, 202),
    ] {
        let mut size = limited();
        assert_eq!((size.on_arrival(amount, sequence), size.passed), (overrules, passed));
    }
    let mut size = PacketSize::default();
    size.on_too_large(100, None, 5);
    assert!(!size.on_arrival(100, 4), "an amount that got an F08 is no rounding error");
}

#[test]
fn figures_are_believed_only_if_they_allow_what_has_passed() {
    let bounds = [99, 100].map(|maximum| {
        let mut size = PacketSize::default();
        size.on_arrival(100, 1);
        size.on_too_large(1000, details(1000, maximum), 2);
        (size.limit(), size.top())
    });
    assert_eq!(bounds, [(100, 999), (100, 100)]);
}

#[test]
fn an_f08_for_an_amount_that_has_passed_voids_all_that_has() {
    let passed = [100, 101].map(|amount| {
        let mut size = PacketSize::default();
        size.on_arrival(100, 1);
        size.on_too_large(amount, None, 2);
        size.passed
    });
    assert_eq!(passed, [0, 100]);
}

#[test]
fn only_an_f08_for_the_least_amount_above_the_limit_is_another_witness() {
    for (amount, maximum, lowers, witnesses, too_large) in [
        (101, 100, false, 2, 101),
        (102, 100, false, 1, 102),
        (2000, 100, false, 1, 1000),
        (500, 99, true, 1, 500),
        (2000, 99, true, 1, 1000),
    ] {
        let mut size = limited();
        assert_eq!(size.on_too_large(amount, details(amount, maximum), 6), lowers);
        let ceiling = size.ceiling.unwrap();
        assert_eq!((ceiling.witnesses, ceiling.too_large), (witnesses, too_large), "{amount}");
    }
}

#[test]
fn a_lack_of_liquidity_halves_packets_but_not_below_what_was_funded() {
    for (funded, amount, is_dry, is_size_to_blame, preferred) in [
        (0, 1000, false, false, 500),
        (0, 1, false, false, 1),
        (100, 1000, false, true, 500),
        (100, 101, false, true, 100),
        (100, 100, false, false, u64::MAX),
        (100, 100, true, false, 50),
    ] {
        let mut size = PacketSize::default();
        size.on_arrival(funded, 1);
        assert_eq!(size.on_no_liquidity(amount, 3, is_dry), is_size_to_blame);
        assert_eq!(size.preferred(), preferred, "{amount} after {funded}");
    }
}

#[test]
fn a_window_of_rejects_for_one_size_is_one_failed_growth() {
    let mut size = PacketSize::default();
    size.on_arrival(100, 1);
    (0..3).for_each(|_| assert!(size.on_no_liquidity(150, 3, false)));
    size.on_fulfill(100);
    assert_eq!(size.preferred(), 150);
}

#[test]
fn a_shrunken_size_grows_by_half_of_a_paid_packet_that_was_over_half_of_it() {
    let grown = [50, 51, 100, 120].map(|amount| {
        let mut size = PacketSize::default();
        size.on_no_liquidity(200, 3, false);
        size.on_fulfill(amount);
        size.preferred()
    });
    assert_eq!(grown, [100, 126, 150, 180]);
}

#[test]
fn a_shrunken_size_grows_in_the_end_on_small_packets_too() {
    let mut size = PacketSize::default();
    size.on_no_liquidity(200, 3, false);
    let waits = [125, 150].map(|grown| {
        (1..100).find(|_| {
            size.on_fulfill(50);
            size.preferred() == grown
        })
    });
    assert_eq!(waits, [Some(32); 2]);
}

#[test]
fn packets_that_the_limit_holds_down_prove_no_more_liquidity() {
    let mut size = limited();
    size.on_no_liquidity(200, 3, false);
    size.on_fulfill(100);
    size.on_arrival(1000, 6);
    assert_eq!((size.limit(), size.preferred()), (u64::MAX, 100));
}
