//! When the receiver is asked for its limit, and when a quote does without an answer.

use super::*;

const DUE: (bool, bool, Option<Instant>) = (true, false, None);
const DONE: (bool, bool, Option<Instant>) = (false, true, None);

fn at(millis: u64) -> Instant {
    Instant::START + Duration::from_millis(millis)
}

fn waiting_until(millis: u64) -> (bool, bool, Option<Instant>) {
    (false, false, Some(at(millis)))
}

fn state(inquiry: Inquiry) -> (bool, bool, Option<Instant>) {
    (inquiry.is_due(), inquiry.is_done(), inquiry.deadline())
}

/// Its first attempt has left, at the start of time.
fn sent() -> Inquiry {
    let mut inquiry = Inquiry::default();
    inquiry.on_resolved(at(0), true);
    assert_eq!(state(inquiry), DUE);
    inquiry.on_sent(at(0));
    inquiry
}

#[test]
fn a_limit_that_stays_at_zero_is_asked_for_four_times_with_growing_pauses() {
    let mut inquiry = sent();
    for (answered, due) in [(10, 60), (100, 400), (500, 1200)] {
        inquiry.on_resolved(at(answered), true);
        inquiry.handle_timeout(at(due - 1));
        assert_eq!(state(inquiry), waiting_until(due));
        inquiry.handle_timeout(at(due));
        assert_eq!(state(inquiry), DUE);
        inquiry.on_sent(at(due));
    }
    inquiry.on_resolved(at(1210), true);
    assert_eq!(state(inquiry), DONE);
}

#[test]
fn a_limit_that_is_settled_is_not_asked_for() {
    for mut inquiry in [Inquiry::default(), sent()] {
        inquiry.on_resolved(at(10), false);
        assert_eq!(state(inquiry), DONE);
    }
}

#[test]
fn an_inquiry_is_done_without_after_three_seconds_of_silence() {
    let mut inquiry = sent();
    inquiry.handle_timeout(at(2999));
    assert_eq!(state(inquiry), waiting_until(3000));
    inquiry.handle_timeout(at(3000));
    assert_eq!(state(inquiry), DONE);
}
