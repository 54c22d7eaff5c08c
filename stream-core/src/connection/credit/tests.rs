//! The connection's data limits in both directions, byte by byte.

use core::time::Duration;

use super::*;

const NOW: Instant = Instant::START;
const STALL: Duration = Duration::from_secs(30);
/// Replies to the first Prepare after the latest limit, and to the one before it.
const FRESH: Option<u64> = Some(5);
const STALE: Option<u64> = Some(4);

/// The peer's window is 1,000, and it has raised its limit to `limit`.
fn credit(limit: u64, sent: u64) -> SendCredit {
    let mut credit = SendCredit::new();
    credit.on_limit(NOW, 1000, None);
    credit.on_prepare_sent(1);
    credit.on_limit(NOW, limit, None);
    credit.spend(sent);
    (5..=6).for_each(|sequence| credit.on_prepare_sent(sequence));
    credit
}

/// The peer has dropped a closed stream from its limit, and 300 bytes have been sent on another.
fn open_only() -> SendCredit {
    let mut credit = credit(1600, 900);
    credit.on_stream_closed(600, 600);
    credit.on_limit(NOW, 1000, FRESH);
    assert_eq!((credit.used(), credit.room()), (300, 700));
    credit
}

fn has_regressed(credit: &mut SendCredit, after: Duration) -> bool {
    credit.take_regression(NOW + after, &Settings::default())
}

#[test]
fn a_closed_stream_counts_only_as_far_as_it_was_acknowledged() {
    let mut credit = credit(2000, 900);
    credit.on_stream_closed(500, 200);
    credit.on_stream_closed(100, 100);
    assert_eq!((credit.used(), credit.room()), (600, 1400));
}

#[test]
fn only_a_fresh_lower_limit_after_a_close_shows_that_closed_streams_do_not_count() {
    for (limit, reply, used, room) in [
        (1200, FRESH, 300, 900),
        (900, FRESH, 300, 700),
        (1599, FRESH, 300, 700),
        (1600, FRESH, 900, 700),
        (1601, FRESH, 900, 701),
        (1200, STALE, 900, 700),
        (1200, None, 900, 700),
    ] {
        let mut credit = credit(1600, 900);
        credit.on_stream_closed(600, 600);
        credit.on_limit(NOW, 1600, None);
        credit.on_limit(NOW, limit, reply);
        assert_eq!((credit.used(), credit.room()), (used, room), "{limit} {reply:?}");
    }
    let mut credit = credit(1600, 900);
    credit.on_limit(NOW, 1200, FRESH);
    credit.on_stream_closed(600, 600);
    assert_eq!(credit.used(), 900);
}

#[test]
fn a_limit_on_open_streams_counts_if_it_is_fresh_and_within_a_window_of_them() {
    for (limit, reply, room) in
        [(1300, FRESH, 1000), (1301, FRESH, 700), (1300, STALE, 700), (999, FRESH, 700)]
    {
        let mut credit = open_only();
        credit.on_limit(NOW, limit, reply);
        assert_eq!(credit.room(), room, "{limit} {reply:?}");
    }
}

#[test]
fn closing_a_stream_that_sent_bytes_makes_earlier_limits_on_open_streams_stale() {
    for (sent, room) in [(0, 800), (1, 700), (200, 700)] {
        let mut credit = open_only();
        credit.on_stream_closed(sent, sent);
        credit.on_prepare_sent(7);
        credit.on_limit(NOW, 1100, Some(6));
        assert_eq!(credit.room(), room);
        credit.on_limit(NOW, 1100, Some(7));
        assert_eq!(credit.room(), 800 + sent);
    }
}

#[test]
fn the_peer_has_forgotten_us_if_a_fresh_limit_below_what_was_sent_blocks_us() {
    for (sent, limit, reply, expected) in [
        (3000, 2999, FRESH, true),
        (3000, 3000, FRESH, false),
        (3000, 2999, STALE, false),
        (3000, 2999, None, false),
        (2999, 1000, FRESH, false),
    ] {
        let mut credit = credit(3000, sent);
        credit.on_limit(NOW, limit, reply);
        assert_eq!(has_regressed(&mut credit, STALL), expected, "{sent} {limit} {reply:?}");
    }
}

#[test]
fn a_regression_counts_once_after_a_stall_timeout_with_no_better_limit() {
    let (mut steady, mut mended) = (credit(3000, 3000), credit(3000, 3000));
    for (credit, between) in [(&mut steady, 1000), (&mut mended, 3000)] {
        credit.on_limit(NOW, 1000, FRESH);
        credit.on_limit(NOW + STALL / 3, between, FRESH);
        credit.on_limit(NOW + STALL / 2, 1000, FRESH);
    }
    let times = [STALL - Duration::from_nanos(1), STALL, STALL * 3 / 2];
    assert_eq!(times.map(|after| has_regressed(&mut steady, after)), [false, true, false]);
    assert_eq!(times.map(|after| has_regressed(&mut mended, after)), [false, false, true]);
}

#[test]
fn a_first_limit_below_what_was_sent_on_the_assumed_one_is_no_regression() {
    let mut credit = SendCredit::new();
    credit.spend(5000);
    for sequence in 0..2 {
        credit.on_prepare_sent(sequence);
        credit.on_limit(NOW, 1000, Some(sequence));
        assert!(!has_regressed(&mut credit, STALL));
    }
}
