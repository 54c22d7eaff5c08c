//! When each of a connection's own timers is due.

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn at(millis: u64) -> Instant {
    Instant::START + Duration::from_millis(millis)
}

/// The milliseconds until the next poll, over a round trip of `round_trip` milliseconds.
fn next_poll(timers: &mut Timers, round_trip: u64, config: &Settings) -> u128 {
    timers.arm_poll(at(0), Duration::from_millis(round_trip), config);
    let due = timers.deadline(config).unwrap();
    assert!(!timers.take_poll(due.minus_nanos(1)));
    assert!(timers.take_poll(due) && !timers.take_poll(due));
    due.since_start().as_millis()
}

#[test]
fn polls_double_from_a_round_trip_to_two_seconds_and_start_over_with_credit() {
    let (mut timers, config) = (Timers::new(at(0)), Settings::default());
    let gaps = [(); 40].map(|()| next_poll(&mut timers, 1, &config));
    assert_eq!(gaps[..11], [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]);
    assert_eq!(gaps[11..], [2000; 29]);
    timers.on_credit();
    assert_eq!([(); 2].map(|()| next_poll(&mut timers, 30, &config)), [30, 60]);
}

#[test]
fn a_stall_timeout_holds_at_least_four_polls() {
    let config = Settings { stall_timeout: SECOND, ..Settings::default() };
    assert_eq!(next_poll(&mut Timers::new(at(0)), 900, &config), 250);
}

#[test]
fn arming_a_poll_again_can_only_bring_it_forward() {
    let (mut timers, config) = (Timers::new(at(0)), Settings::default());
    for (now, round_trip, due) in [(0, SECOND, 1000), (100, SECOND, 1000), (200, SECOND / 2, 700)] {
        timers.arm_poll(at(now), round_trip, &config);
        assert_eq!(timers.deadline(&config), Some(at(due)));
    }
}

#[test]
fn buffers_are_trimmed_once_for_each_five_seconds_of_silence() {
    let (mut timers, config) = (Timers::new(at(0)), Settings::default());
    for heard in [1000, 20_000] {
        timers.on_heard(at(heard));
        assert_eq!(timers.deadline(&config), Some(at(heard + 5000)));
        let trims = [4999, 5000, 5000, 9000].map(|later| timers.take_trim(at(heard + later)));
        assert_eq!(trims, [false, true, false, false]);
        assert_eq!(timers.deadline(&config), Some(at(heard + 60_000)));
    }
}

#[test]
fn idling_starts_when_the_last_awaited_packet_has_ended() {
    let (mut timers, config) = (Timers::new(at(0)), Settings::default());
    timers.on_payload_sent();
    timers.on_payload_sent();
    timers.on_payload_resolved(at(1000));
    assert_eq!(timers.idle_at(&config), None);
    timers.on_payload_resolved(at(2000));
    assert_eq!(timers.idle_at(&config), Some(at(62_000)));
}

#[test]
fn a_ping_follows_the_last_packet_or_ping_by_the_keepalive_and_by_100_ms_at_least() {
    for (keepalive, gap) in [(SECOND, 1000), (Duration::ZERO, 100)] {
        let config = Settings { keepalive: Some(keepalive), ..Settings::default() };
        let mut timers = Timers::new(at(0));
        timers.on_heard(at(50));
        for due in [50 + gap, 50 + 2 * gap] {
            assert_eq!(timers.deadline(&config), Some(at(due)));
            let pings = [due - 1, due, due].map(|now| timers.take_ping(at(now), &config));
            assert_eq!(pings, [false, true, false]);
        }
    }
}
