//! How F08s and packets that pass move the size of a packet.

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
