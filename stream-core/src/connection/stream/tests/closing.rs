//! The ways in which a stream ends, and what each end is told.

use super::*;
use crate::send::Rounding;

const NORMAL: CloseCode = CloseCode::NO_ERROR;
const FAILED: CloseCode = CloseCode::APPLICATION_ERROR;
const UNKNOWN: CloseCode = CloseCode::STREAM_STATE_ERROR;

fn close(code: CloseCode, message: &'static str) -> Frame<'static> {
    Frame::StreamClose { stream: ID, code, message }
}

fn by_peer<T>(code: CloseCode) -> Poll<Result<T, Error>> {
    failed(Error::ClosedByPeer { code, reason: "why".into() })
}

impl Rig {
    fn resolve_close(&mut self, delivered: bool) {
        self.with(|stream, _, shared| stream.on_close_resolved(delivered, shared));
    }
}

#[test]
fn a_close_follows_the_last_acknowledgement_and_is_repeated_until_it_is_heard() {
    let (mut rig, span) = Rig::sending(10);
    rig.with(|stream, _, _| stream.release());
    assert_eq!((rig.write(1), rig.control()), (failed(Error::Closed), vec![]));
    rig.resolve(span, true);
    for delivered in [false, true] {
        assert!(rig.stream.can_receive() && !rig.stream.can_send() && !rig.stream.is_disposable());
        assert_eq!((rig.stream.outcome(), rig.queues()), (Poll::Pending, vec![Queue::Control]));
        assert_eq!(rig.control().last(), Some(&close(NORMAL, "")));
        assert!(rig.control().is_empty() && !rig.shared.is_ready_to_close());
        rig.resolve_close(delivered);
    }
    rig.resolve_close(false);
    assert_eq!((rig.stream.outcome(), rig.read(1)), (DONE, Poll::Ready(Ok(0))));
    assert!(rig.stream.is_disposable() && rig.shared.is_ready_to_close());
}

#[test]
fn what_the_peers_close_means_depends_on_ours_and_on_the_packet_that_it_came_in() {
    let open: fn(&mut Rig) = |_| {};
    let closing: fn(&mut Rig) = Rig::close;
    let lingering: fn(&mut Rig) = |rig| assert!(rig.hear_close(NORMAL, true));
    for (row, (prepare, code, in_prepare, in_reply)) in [
        (open, NORMAL, DONE, Poll::Pending),
        (open, FAILED, by_peer(FAILED), by_peer(FAILED)),
        (open, UNKNOWN, by_peer(UNKNOWN), by_peer(UNKNOWN)),
        (closing, NORMAL, DONE, DONE),
        (closing, FAILED, by_peer(FAILED), by_peer(FAILED)),
        (closing, UNKNOWN, DONE, DONE),
        (lingering, NORMAL, DONE, Poll::Pending),
        (lingering, FAILED, by_peer(FAILED), Poll::Pending),
        (lingering, UNKNOWN, Poll::Pending, Poll::Pending),
    ]
    .into_iter()
    .enumerate()
    {
        let outcomes = [false, true].map(|in_reply| {
            let mut rig = Rig::new();
            prepare(&mut rig);
            rig.hear_close(code, in_reply);
            rig.stream.outcome()
        });
        assert_eq!(outcomes, [in_prepare, in_reply], "row {row}");
    }
}

#[test]
fn reading_ends_in_an_error_after_an_abort_or_at_a_gap() {
    for (code, offset, end) in [
        (NORMAL, 3, Poll::Ready(Ok(0))),
        (NORMAL, 4, failed(Error::Closed)),
        (FAILED, 3, by_peer(FAILED)),
    ] {
        let mut rig = Rig::new();
        rig.receive(0, 3);
        rig.receive(offset, 1);
        rig.hear_close(code, false);
        assert!(matches!(rig.read(9), Poll::Ready(Ok(3..))));
        assert_eq!(rig.read(9), end);
    }
}

#[test]
fn after_a_normal_close_the_replies_to_bytes_in_flight_decide_the_outcome() {
    for (acknowledged, outcome) in [(true, DONE), (false, failed(Error::Closed))] {
        let (mut rig, span) = Rig::sending(10);
        rig.hear_close(NORMAL, false);
        assert_eq!([rig.stream.outcome(), rig.stream.flush()], [Poll::Pending, Poll::Pending]);
        rig.resolve(span, acknowledged);
        assert_eq!([rig.stream.outcome(), rig.stream.flush()], [outcome.clone(), outcome]);
        assert!(!rig.stream.has_lost_data() && rig.send().is_none() && !rig.stream.is_disposable());
    }
}

#[test]
fn an_abort_ends_the_stream_at_once_and_holds_up_the_goodbye_until_the_peer_has_heard() {
    let (mut rig, span) = Rig::sending(10);
    rig.resolve(span, true);
    assert!(rig.write(5).is_ready() && rig.send().is_some());
    rig.hear(max_data(15));
    assert!(rig.write(1).is_ready());
    rig.abort();
    rig.with(|stream, _, _| stream.release());
    assert_eq!(
        (rig.stream.outcome(), rig.shared.send_credit.used()),
        (failed(Error::Cancelled), 10)
    );
    assert_eq!(rig.control()[2..], [close(FAILED, "aborted")]);
    assert!(!rig.shared.is_ready_to_close() && !rig.stream.is_disposable());
    rig.resolve_close(true);
    assert!(rig.shared.is_ready_to_close() && rig.stream.is_disposable());
    assert!(!rig.shared.has_hidden_abort);
}

#[test]
fn an_abort_that_cannot_be_told_is_hidden_only_if_it_cut_bytes_short() {
    let give_up: fn(&mut Rig) = |rig| rig.give_up(Error::NoReply);
    let lose_route: fn(&mut Rig) = |rig| rig.with(|_, _, shared| shared.has_route = false);
    for (written, aborts, was_hidden, is_hidden) in [
        (1, true, false, true),
        (1, true, true, true),
        (0, true, false, false),
        (1, false, false, false),
        (1, false, true, true),
    ] {
        for cut_off in [give_up, lose_route] {
            let mut rig = Rig::new();
            rig.shared.has_hidden_abort = was_hidden;
            assert!(rig.write(written).is_ready());
            rig.send().into_iter().for_each(|span| rig.resolve(span, true));
            if aborts {
                rig.abort()
            } else {
                rig.close()
            }
            cut_off(&mut rig);
            assert_eq!(rig.shared.has_hidden_abort, is_hidden);
            assert!(rig.shared.is_ready_to_close() && rig.control().is_empty());
        }
    }
}

#[test]
fn a_stream_that_the_peer_failed_is_only_said_to_be_closed_and_owes_no_limits() {
    let mut rig = Rig::new();
    rig.hear_close(FAILED, false);
    rig.abort();
    rig.shared.owed.add(LIMITS);
    assert_eq!(rig.stream.close_frame(), close(UNKNOWN, "the stream is closed"));
    assert!(rig.control().is_empty() && rig.shared.is_ready_to_close());
}

#[test]
fn a_close_gives_up_on_bytes_that_stay_blocked_for_the_stall_timeout() {
    let (mut rig, _) = Rig::sending(10);
    let stall = rig.config.stall_timeout;
    rig.hear(max_data(10));
    assert!(rig.write(10).is_ready());
    (0..2).for_each(|stalls| rig.poll(stall * stalls));
    rig.close();
    rig.poll(stall * 2);
    // One more byte leaves, which starts the wait afresh.
    assert!(rig.hear(max_data(11)) && rig.send().is_some());
    rig.poll(stall * 3);
    rig.poll(stall * 4 - NANO);
    assert!(rig.stream.can_send());
    rig.poll(stall * 4);
    assert!(matches!(rig.stream.outcome(), Poll::Ready(Err(Error::Stalled(_)))));
}

#[test]
fn a_close_waits_for_pays_until_the_path_fails() {
    let mut rig = Rig::new();
    rig.with(|stream, _, _| stream.money.pay(1, 100, Rounding::Never)).unwrap();
    assert_eq!(Lane::BOTH.map(|lane| rig.stream.is_closing_behind(lane)), [false; 2]);
    rig.close();
    assert!(rig.stream.is_closing_behind(Lane::Money) && rig.queues() == [Queue::Money]);
    rig.give_up(Error::NoReply);
    assert!(rig.stream.is_closing_behind(Lane::Frames) && rig.queues() == [Queue::Control]);

    let (mut with_bytes, _) = Rig::sending(1);
    with_bytes.close();
    assert_eq!(Lane::BOTH.map(|lane| with_bytes.stream.is_closing_behind(lane)), [false, true]);
}
