//! The targets that virtual time can check, so that no clock is involved.

use std::time::Duration;

use ilp_stream_benches::paths::{self, ROUND_TRIP};
use ilp_stream_core::packet::ErrorCode;

#[test]
fn a_thousand_packets_take_at_most_sixteen_round_trips() {
    assert!(paths::thousand_packets(0, None) <= 16 * ROUND_TRIP);
}

#[test]
fn one_reject_in_twenty_is_taken_for_noise() {
    for code in [ErrorCode::T04_INSUFFICIENT_LIQUIDITY, ErrorCode::R00_TRANSFER_TIMED_OUT] {
        let times: Vec<_> = (0..30).map(|seed| paths::thousand_packets(seed, Some(code))).collect();
        assert!(times.iter().all(|&time| time <= 80 * ROUND_TRIP), "{code}: {times:?}");
    }
}

#[test]
fn ten_mebibytes_take_at_most_twenty_four_round_trips() {
    assert!(paths::transfer(10 << 20) <= 24 * ROUND_TRIP);
}

#[test]
#[ignore = "simulates half a million packets"]
fn senders_fill_a_bottleneck_politely_and_share_it() {
    for bottleneck in paths::bottlenecks() {
        let [alone, shared] =
            [1, 2].map(|senders| bottleneck.usage(senders, Duration::from_secs(60)));
        let name = &bottleneck.name;
        assert!(alone.carried >= 85 && alone.rejected <= 15, "{name}: {alone:?}");
        assert!(shared.least_share >= 35, "{name}: {shared:?}");
    }
}
