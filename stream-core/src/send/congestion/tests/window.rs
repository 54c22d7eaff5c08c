//! What each reply does to the window and the phase.

use super::*;

const AVOIDANCE: Phase = Phase::Avoidance { cuts: 0 };

fn in_phase(phase: Phase, window: u64) -> Congestion {
    Congestion { window, phase, ..Default::default() }
}

fn thousandths(window: u64) -> u64 {
    (window * 1000 + PACKET / 2) / PACKET
}

/// What a window's worth of Fulfills adds.
fn growth(congestion: &mut Congestion, round_trip: Duration) -> u64 {
    let before = congestion.window;
    for _ in 0..congestion.window().max(1) {
        assert_eq!(congestion.window, before, "it grows only at the end of a round");
        congestion.on_fulfill(256, round_trip);
    }
    congestion.window - before
}

fn after_lone_rejects(count: u8) -> Congestion {
    let mut congestion = Congestion { pressure: HEAVY_PRESSURE, ..in_phase(AVOIDANCE, PACKET - 1) };
    (0..count).for_each(|_| congestion.on_congestion(ROUND_TRIP));
    congestion
}

#[test]
fn a_reject_costs_twelve_percent_up_to_two_thirds_of_a_packet_besides_the_cut() {
    for (phase, packets, left) in [
        (Phase::SlowStart, 5, 4400),
        (Phase::SlowStart, 100, 99_333),
        (AVOIDANCE, 5, 4400 * 91 / 100),
        (Phase::Descent, 5, 4400 * 62 / 100),
    ] {
        let mut congestion = in_phase(phase, packets * PACKET);
        congestion.on_congestion(ROUND_TRIP);
        assert_eq!(thousandths(congestion.window), left);
    }
}

#[test]
fn a_larger_window_takes_more_rejects_to_end_slow_start() {
    // The 21st reject brings the pressure to 126, and finds 38 + 86 to be heavy.
    let mut congestion = in_phase(Phase::SlowStart, 100 * PACKET);
    let rejects = (1..99).find(|_| {
        congestion.on_congestion(ROUND_TRIP);
        congestion.phase == Phase::Descent
    });
    assert_eq!((rejects, congestion.window()), (Some(21), 86 * 91 / 100));
}

#[test]
fn the_descent_heeds_only_packets_that_left_after_its_cut() {
    let mut congestion = in_phase(Phase::Descent, 100 * PACKET);
    (0..4).for_each(|_| congestion.on_sent(Instant::START, ROUND_TRIP));
    let windows = [(); 2].map(|()| {
        congestion.on_resolved();
        congestion.on_congestion(ROUND_TRIP);
        congestion.window()
    });
    // 62% of 99.33, and then only two thirds of a packet less.
    assert_eq!(windows, [61, 60]);
    congestion.on_sent(Instant::START, ROUND_TRIP);
    let phases = [(); 3].map(|()| {
        congestion.on_resolved();
        congestion.on_fulfill(256, ROUND_TRIP);
        congestion.phase
    });
    assert!(phases == [Phase::Descent, Phase::Descent, AVOIDANCE]);
}

#[test]
fn rejects_leave_the_window_of_one_packet_a_second_within_bounds() {
    for (millis, floor) in [(0, MIN_WINDOW), (250, PACKET / 4), (3000, PACKET / 2)] {
        let mut congestion = in_phase(Phase::Descent, PACKET);
        (0..20).for_each(|_| congestion.on_congestion(Duration::from_millis(millis)));
        assert_eq!(congestion.window, floor, "{millis} ms");
    }
}

#[test]
fn a_fault_does_not_raise_a_window_that_is_below_its_floor() {
    let mut congestion = in_avoidance(2);
    congestion.on_fault();
    assert_eq!(congestion.window, 2 * PACKET);
}

#[test]
fn three_rejects_of_lone_packets_are_starvation() {
    assert_eq!([2, 3].map(|count| after_lone_rejects(count).is_starved()), [false, true]);
    let starved_at = |mut congestion: Congestion| {
        (1..9).find(|_| {
            congestion.on_congestion(ROUND_TRIP);
            congestion.is_starved()
        })
    };
    assert_eq!(starved_at(in_avoidance(1)), Some(4), "the first had a whole window");
    assert_eq!(starved_at(Congestion { is_fresh: false, ..in_avoidance(1) }), None);
}

#[test]
fn a_fulfill_after_eight_rejects_of_lone_packets_doubles_the_window() {
    let factors = [7, 8].map(|count| {
        let mut congestion = after_lone_rejects(count);
        let before = congestion.window;
        congestion.on_fulfill(256, ROUND_TRIP);
        congestion.window / before
    });
    assert_eq!(factors, [1, 2]);
}

#[test]
fn light_rejects_are_noise_once_the_window_is_below_a_quarter_of_its_peak() {
    let resumes_slow_start = [0, 1].map(|less| {
        let mut congestion = in_avoidance(400);
        congestion.peak = 400 * PACKET;
        congestion.is_fresh = false;
        congestion.window = 100 * PACKET + REJECT_COST - less;
        congestion.on_fault();
        congestion.phase == Phase::SlowStart
    });
    assert_eq!(resumes_slow_start, [false, true]);
}

#[test]
fn slow_start_tests_the_limit_after_sixty_four_cuts_for_light_rejects() {
    let mut congestion = in_avoidance(4);
    let cuts = (1..99).find(|_| {
        congestion.on_fault();
        let has_resumed = congestion.phase == Phase::SlowStart;
        (0..2).for_each(|_| congestion.on_fulfill(4, ROUND_TRIP));
        has_resumed
    });
    assert_eq!(cuts, Some(64));
}

#[test]
fn slow_start_resumes_after_128_rounds_without_a_cut() {
    let mut congestion = in_avoidance(4);
    let fulfills = (1..999).find(|_| {
        congestion.on_fulfill(4, ROUND_TRIP);
        congestion.phase == Phase::SlowStart
    });
    assert_eq!(fulfills, Some(128 * 4));
}

#[test]
fn the_climb_is_a_quarter_and_halves_with_each_cut_unless_that_ends_it_for_a_small_window() {
    for (packets, cuts, climb) in [
        (16, 0, 4 * PACKET),
        (16, 1, 2 * PACKET),
        (16, 2, PACKET),
        (4, 0, PACKET),
        (5, 1, 5 * PACKET / 8),
        (4, 1, 1),
        (16, u8::MAX, 1),
    ] {
        let mut congestion = in_phase(Phase::Avoidance { cuts }, packets * PACKET);
        // So fast a sender grows by nothing else.
        assert_eq!(growth(&mut congestion, Duration::ZERO), climb, "{packets} after {cuts}");
    }
}

#[test]
fn growth_falls_with_the_rate_and_quickens_with_the_rounds_since_a_cut() {
    // Each of a round's 2 Fulfills adds 0.23 of 2 packets, over (packets a second - 0.9)^1.5.
    // That is 0.115 at 4.9 a second and 0.00736 at 25.9, times 1 + (round / 10)^2, up to a quarter.
    for (tenths_a_second, round, added) in
        [(49, 1, 116), (49, 10, 230), (259, 20, 37), (49, 30, 500)]
    {
        let mut congestion = Congestion { rounds_since_cut: round - 1, ..in_avoidance(2) };
        let round_trip = Duration::from_secs(20) / tenths_a_second;
        assert_eq!(thousandths(growth(&mut congestion, round_trip)), added, "round {round}");
    }
}
