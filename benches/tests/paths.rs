//! What virtual time can check of the sender's speed and manners, so that no clock is involved.

use std::time::Duration;

use ilp_stream_benches::{
    bottlenecks::{Bottleneck, Kind},
    paths::{self, Noise, ROUND_TRIP},
};
use ilp_stream_core::packet::ErrorCode;

fn slowest(round_trip: Duration, noise: Noise) -> Duration {
    (0..30).map(|seed| paths::thousand_packets(seed, round_trip, Some(noise))).max().unwrap()
}

#[test]
fn a_thousand_packets_take_at_most_sixteen_round_trips() {
    assert!(paths::thousand_packets(0, ROUND_TRIP, None) <= 16 * ROUND_TRIP);
}

#[test]
fn one_reject_in_twenty_is_taken_for_noise() {
    for code in [ErrorCode::T04_INSUFFICIENT_LIQUIDITY, ErrorCode::R00_TRANSFER_TIMED_OUT] {
        let time = slowest(ROUND_TRIP, Noise(20, code));
        assert!(time <= 30 * ROUND_TRIP, "{code}: {time:?}");
    }
}

#[test]
fn one_fault_in_five_takes_at_most_six_times_as_long() {
    let round_trip = Duration::from_millis(200);
    let time = slowest(round_trip, Noise(5, ErrorCode::T00_INTERNAL_ERROR));
    assert!(time <= 6 * paths::thousand_packets(0, round_trip, None), "{time:?}");
}

#[test]
fn ten_mebibytes_take_at_most_twenty_four_round_trips() {
    assert!(paths::transfer(10 << 20) <= 24 * ROUND_TRIP);
}

#[test]
#[ignore = "simulates half a million packets"]
fn senders_fill_a_bottleneck_politely_and_share_it() {
    let bottleneck = |kind, size, burst| Bottleneck::new(kind, ROUND_TRIP, size, burst);
    let bottlenecks = [
        [4, 20, 100].map(|packets| bottleneck(Kind::InFlight, packets, 0)),
        [10, 200, 1000].map(|rate| bottleneck(Kind::Liquidity, rate, rate)),
        [10, 200, 1000].map(|rate| bottleneck(Kind::PacketRate, rate, (rate / 50).max(5))),
    ];
    for bottleneck in bottlenecks.as_flattened() {
        let usage = bottleneck.usage(Duration::from_secs(60));
        assert!(usage.is_good(), "{bottleneck:?}: {usage:?}");
    }
}
