//! What each fate of a Prepare does to the sender's books.

use ilp_stream_core::{
    packet::{Bytes, ErrorCode, Reject, Reply},
    *,
};

use crate::{peer::*, world::*};

/// A pay of 100, in one packet that awaits its reply.
fn paying() -> (Peer, CallId, Sent) {
    let mut peer =
        Peer::of_client(Config::new().idle_timeout(None).stall_timeout(100 * SECOND), &[]);
    let call = peer.ours.pay(ONE, 100).unwrap();
    let [sent] = peer.withhold_money().try_into().unwrap();
    assert_eq!(books(peer.ours.totals()), [0, 100, 0]);
    (peer, call, sent)
}

fn in_doubt() -> (Peer, Sent) {
    let (mut peer, call, sent) = paying();
    peer.land(&sent, Outcome::Lost("the socket closed".into()));
    let report = peer.report(call).unwrap();
    assert_eq!((report.error(), books(report.totals())), (Some(&Error::InDoubt), [0, 0, 100]));
    (peer, sent)
}

fn books(totals: Totals) -> [u64; 3] {
    [totals.sent, totals.in_flight, totals.in_doubt]
}

#[test]
fn silence_puts_money_in_doubt_and_it_is_never_resent() {
    let (mut peer, call, sent) = paying();
    let later = peer.run(90 * SECOND, |peer, sent| peer.answer(sent, &[]));
    assert!(!later.iter().any(Sent::is_money));
    assert_eq!(peer.report(call).unwrap().error(), Some(&Error::InDoubt));
    let doubts: Vec<_> =
        peer.ours.doubts().map(|doubt| (doubt.id, doubt.amount, doubt.condition)).collect();
    assert_eq!(doubts, [(sent.id, 100, sent.prepare.condition)]);
}

#[test]
fn money_in_doubt_counts_against_the_budget() {
    let (mut peer, _) = in_doubt();
    peer.ours.set_send_max(ONE, 130).unwrap();
    peer.converse(&[]);
    assert_eq!(books(peer.ours.totals()), [30, 0, 100]);
}

#[test]
fn the_receivers_total_settles_nothing() {
    let (mut peer, _) = in_doubt();
    peer.send(0, &[max_money(1, 500, 100)]);
    assert_eq!(books(peer.ours.totals()), [0, 0, 100]);
}

#[test]
fn a_late_fulfill_counts_once_even_after_the_close() {
    let (mut peer, sent) = in_doubt();
    peer.ours.close(peer.now());
    peer.converse(&[]);
    assert!(peer.ours.outcome().is_ready());
    peer.answer(&sent, &[]);
    peer.answer(&sent, &[]);
    assert_eq!((books(peer.ours.totals()), peer.ours.doubts().count()), ([100, 0, 0], 0));
}

#[test]
fn a_late_reject_does_not_revive_a_pay_that_has_ended() {
    let (mut peer, sent) = in_doubt();
    peer.reject(&sent, ErrorCode::R00_TRANSFER_TIMED_OUT);
    peer.converse(&[]);
    assert_eq!(books(peer.ours.totals()), [0, 0, 0]);
}

#[test]
fn the_application_settles_a_doubt_once() {
    for (settlement, paid, delivered) in [(Settlement::Paid, 100, 99), (Settlement::Unpaid, 0, 0)] {
        let (mut peer, sent) = in_doubt();
        assert_eq!(peer.ours.settle(peer.now(), sent.id, settlement), Ok(()));
        assert_eq!(peer.ours.settle(peer.now(), sent.id, settlement), Err(Error::NotInDoubt));
        let totals = peer.ours.totals();
        assert_eq!((books(totals), totals.delivered), ([paid, 0, 0], delivered));
    }
}

#[test]
fn money_in_flight_cannot_be_settled() {
    let (mut peer, _, sent) = paying();
    assert_eq!(peer.ours.settle(peer.now(), sent.id, Settlement::Unpaid), Err(Error::NotInDoubt));
}

#[test]
fn a_fulfill_without_data_is_paid_at_its_minimum() {
    let (mut peer, call, sent) = paying();
    peer.land(&sent, peer.forge.fulfill(&sent, Bytes::new()));
    let report = peer.report(call).unwrap();
    assert_eq!((report.error(), report.totals().sent, report.totals().delivered), (None, 100, 99));
}

#[test]
fn money_that_surely_stayed_is_sent_again() {
    let reject = Reject::new(ErrorCode::T00_INTERNAL_ERROR, "");
    for outcome in [Outcome::NotSent("offline".into()), Reply::from(reject).into()] {
        let (mut peer, _, sent) = paying();
        peer.land(&sent, outcome);
        assert_eq!(books(peer.ours.totals()), [0, 0, 0]);
        peer.converse(&[]);
        assert_eq!(books(peer.ours.totals()), [100, 0, 0]);
    }
}

#[test]
fn an_abort_waits_for_money_in_flight_and_a_termination_doubts_it() {
    let (mut peer, _, sent) = paying();
    peer.ours.abort(peer.now(), "stop");
    peer.converse(&[]);
    assert!(peer.ours.outcome().is_pending());
    peer.answer(&sent, &[]);
    peer.converse(&[]);
    assert!(peer.ours.outcome().is_ready() && peer.ours.totals().sent == 100);

    let (mut peer, call, _) = paying();
    peer.ours.terminate(peer.now(), Error::Cancelled);
    assert_eq!(books(peer.report(call).unwrap().totals()), [0, 0, 100]);
}

#[test]
fn a_resumed_payment_leaves_out_what_is_in_doubt() {
    let mut earlier = Totals::default();
    (earlier.sent, earlier.delivered, earlier.in_doubt) = (100, 100, 300);
    let report = pay_honestly(payment(Order::send(1000).resume(earlier), 1)).report();
    assert_eq!((report.error(), books(report.totals())), (Some(&Error::InDoubt), [700, 0, 300]));
}

#[test]
fn a_report_lists_only_the_doubts_of_its_own_pay() {
    let (mut peer, _) = in_doubt();
    let call = peer.ours.pay(ONE, 70).unwrap();
    let [sent] = peer.withhold_money().try_into().unwrap();
    peer.land(&sent, Outcome::Lost("the socket closed".into()));
    let report = peer.report(call).unwrap();
    let [doubt] = report.doubts() else { panic!("{report:?}") };
    assert_eq!((doubt.id, doubt.amount, peer.ours.doubts().count()), (sent.id, 70, 2));
}
