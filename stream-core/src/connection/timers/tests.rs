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
fn a_stall_timeout_holds_at_least_four_polls() {
    let config = Settings { stall_timeout: SECOND, ..Settings::default() };
    assert_eq!(next_poll(&mut Timers::new(at(0)), 900, &config), 250);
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
