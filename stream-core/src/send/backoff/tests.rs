//! The pauses and the stall clock of a lane whose packets fail.

use super::{Severity::*, *};

fn at(millis: u64) -> Instant {
    Instant::START + Duration::from_millis(millis)
}

/// A packet that was alone in flight, and left at the second of its sequence.
fn lone(sequence: u64) -> Failed {
    Failed { sequence, sent_at: at(sequence * 1000), next_sequence: sequence + 1, is_probe: false }
}

/// The packet fails 100 ms after it left.
fn fail(backoff: &mut Backoff, failed: Failed) {
    let now = failed.sent_at + Duration::from_millis(100);
    assert_eq!(backoff.on_failure(now, Error::NoReply, Passing, failed), Ok(()));
}

fn after_failures(count: u64) -> Backoff {
    let mut backoff = Backoff::default();
    (0..count).for_each(|sequence| fail(&mut backoff, lone(sequence)));
    backoff
}

#[test]
fn the_first_retry_is_at_once_and_then_pauses_double_up_to_four_seconds() {
    let pauses = [1, 2, 3, 4, 9, 10, 50].map(|count| {
        let failed_at = at((count - 1) * 1000 + 100);
        after_failures(count).paused_until().saturating_duration_since(failed_at).as_millis()
    });
    assert_eq!(pauses, [0, 20, 40, 80, 2560, 4000, 4000]);
}

#[test]
fn each_packet_that_leaves_during_a_streak_starts_another_pause() {
    let paused_until = [0, 1, 3].map(|count| {
        let mut backoff = after_failures(count);
        backoff.on_sent(at(9000));
        backoff.paused_until()
    });
    assert_eq!(paused_until, [Instant::START, Instant::START, at(9040)]);
}

#[test]
fn packets_that_were_in_flight_together_fail_as_one_round() {
    let mut backoff = Backoff::default();
    let rounds =
        [(1, 4), (2, 5), (3, 6), (4, 7), (6, 8), (7, 8)].map(|(sequence, next_sequence)| {
            fail(&mut backoff, Failed { next_sequence, ..lone(sequence) });
            backoff.rounds()
        });
    assert_eq!(rounds, [1, 1, 1, 2, 2, 3]);
}

#[test]
fn a_cause_is_given_back_after_five_suspicious_rounds_in_a_row() {
    let mut backoff = Backoff::default();
    for sequence in 1..=10 {
        let severity = if sequence == 5 { Passing } else { Suspicious };
        let result = backoff.on_failure(at(0), Error::Closed, severity, lone(sequence));
        assert_eq!(result.err(), (sequence == 10).then_some(Error::Closed), "{sequence}");
    }
}

#[test]
fn a_stall_names_the_latest_cause_and_is_reported_once() {
    let mut backoff = Backoff::default();
    backoff.note(at(5), Error::NoReply);
    backoff.note(at(9), Error::Closed);
    assert_eq!((backoff.since(), backoff.rounds()), (Some(at(5)), 0));
    assert_eq!(backoff.paused_until(), Instant::START);
    assert_eq!(backoff.take_stall(), Some(Error::Stalled(Arc::new(Error::Closed))));
    assert_eq!((backoff.since(), backoff.take_stall()), (None, None));
}

#[test]
fn clearing_ends_the_pause_and_stops_the_clock() {
    let mut backoff = after_failures(4);
    backoff.clear();
    assert_eq!((backoff.since(), backoff.paused_until()), (None, Instant::START));
}

#[test]
fn the_clock_leaves_out_the_wait_for_the_first_three_failures() {
    let since = [1, 2, 3, 4].map(|count| after_failures(count).since());
    assert_eq!(since, [100, 200, 300, 300].map(|millis| Some(at(millis))));
}

#[test]
fn the_clock_leaves_out_only_the_part_of_an_excuse_in_which_it_ran() {
    for (from, since) in [(1500, 1500), (1000, 2000), (0, 2000)] {
        let mut backoff = Backoff::default();
        backoff.note(at(1000), Error::NoReply);
        backoff.excuse(at(from), at(2000));
        assert_eq!(backoff.since(), Some(at(since)), "from {from}");
    }
}

#[test]
fn easing_shortens_the_pauses_and_makes_up_only_for_probes() {
    for (is_probe, since) in [(true, 400), (false, 300)] {
        let mut backoff = Backoff::default();
        (0..6).for_each(|sequence| fail(&mut backoff, Failed { is_probe, ..lone(sequence) }));
        backoff.ease();
        fail(&mut backoff, lone(6));
        assert_eq!((backoff.paused_until(), backoff.since()), (at(6140), Some(at(since))));
    }
}
