//! When packets may leave once the path has said that it is full.

use alloc::{collections::BTreeSet, vec::Vec};

use super::*;

const MICROSECOND: u64 = 1000;

fn paced(window: u64) -> Congestion {
    Congestion { window, is_paced: true, ..Default::default() }
}

fn now() -> Instant {
    Instant::START + Duration::from_secs(10)
}

/// Sends a packet and has it resolved. Gives how long after its slot the next one may leave.
fn jitter(congestion: &mut Congestion) -> u64 {
    congestion.on_sent(now(), ROUND_TRIP);
    congestion.on_resolved();
    congestion.ready_at().unwrap().nanos_since(congestion.next_slot)
}

#[test]
fn a_paced_window_needs_a_third_of_a_packet_to_spare_and_always_allows_one() {
    let third = PACKET * 33 / 100;
    for (window, is_paced, packets) in [
        (2 * PACKET, false, 2),
        (2 * PACKET + 1, false, 3),
        (2 * PACKET + third, true, 2),
        (2 * PACKET + third + 1, true, 3),
        (MIN_WINDOW, true, 1),
    ] {
        let mut congestion = Congestion { is_paced, ..paced(window) };
        assert_eq!(round(&mut congestion, |_, _| {}), packets, "{window}");
    }
}

#[test]
fn a_window_is_spread_over_a_little_more_than_a_round_trip_up_to_a_second_a_packet() {
    for (window, gap_micros) in [(10 * PACKET, 10_500), (PACKET / 2, 210_000), (16, 1_050_000)] {
        let mut congestion = paced(window);
        for gaps in 0..3 {
            congestion.on_sent(now(), ROUND_TRIP);
            assert_eq!(congestion.next_slot, now().plus_nanos(gaps * gap_micros * MICROSECOND));
        }
    }
}

#[test]
fn a_late_sender_with_short_gaps_catches_up_by_two_milliseconds() {
    let mut congestion = paced(100 * PACKET);
    congestion.on_sent(now(), ROUND_TRIP / 10);
    assert_eq!(now().nanos_since(congestion.next_slot), (2000 - 105) * MICROSECOND);
}

#[test]
fn packets_leave_late_by_anything_up_to_nine_tenths_of_a_gap() {
    let (mut congestion, gap) = (paced(10 * PACKET), 10_500 * MICROSECOND);
    let tenths: BTreeSet<_> = (0..200).map(|_| jitter(&mut congestion) * 10 / gap).collect();
    assert_eq!(tenths, (0..9).collect());
}

#[test]
fn senders_that_share_their_slots_leave_apart_if_their_windows_differ_at_all() {
    // All of these windows have the longest gap.
    let jitters = |window| {
        let mut congestion = paced(window);
        (0..2).map(|_| jitter(&mut congestion)).collect::<Vec<_>>()
    };
    for bit in 0..12 {
        assert_ne!(jitters(4096), jitters(4096 + (1 << bit)), "{bit}");
    }
}

#[test]
fn pacing_ends_when_slow_start_reaches_the_limit_in_flight() {
    let mut congestion = paced(6 * PACKET);
    let is_paced = [(); 3].map(|()| {
        congestion.on_fulfill(8, ROUND_TRIP);
        congestion.is_paced
    });
    assert_eq!(is_paced, [true, false, false]);
}
