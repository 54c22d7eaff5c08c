//! Money rule 1 across crashes: the journal, resuming from it, and the caps on what is sent.

mod bench;
mod breaches;
mod queries;
mod totals;

use bench::{Bench, MAX_PACKET};
use ilp_stream_core::{
    journal::{Entry, History, Record},
    packet::{Asset, Condition, Timestamp},
    *,
};
use proptest::prelude::*;

use crate::{peer::Peer, world::*};

/// A payment whose first records are being written.
fn at_first_write(config: Config, order: Order) -> Bench {
    let mut bench = Bench::new();
    bench.config = config;
    bench.start_payment(order);
    bench.answer_all();
    assert!(matches!(bench.writing.as_deref(), Some([Entry::Quoted(_), Entry::Opened(_), ..])));
    bench
}

fn record(name: u8, amount: u64, min_delivery: u64) -> Record {
    Record::new(Condition::new([name; 32]), amount, min_delivery, Timestamp::default())
}

fn journal_failed(error: Option<&Error>) -> &str {
    let Some(Error::JournalFailed(reason)) = error else { panic!("{error:?}") };
    reason
}

#[test]
fn records_are_written_in_groups_and_the_end_waits_for_the_last_outcome() {
    let mut bench = at_first_write(Config::new(), Order::send(100_000));
    while bench.totals().sent < 100_000 {
        assert!(bench.end_write(Ok(())));
        (0..bench.out.len()).for_each(|_| assert!(bench.answer()));
    }
    bench.answer_all();
    assert_eq!(bench.report(), None);
    bench.run();
    assert_eq!(bench.report().unwrap().error(), None);
    assert_eq!(bench.durable.totals(), Totals::new(100_000, 100_000, 0));
    assert!(bench.groups < 40, "{} groups for 1,000 packets", bench.groups);
}

#[test]
fn an_unprobed_packet_waits_for_its_record_too() {
    let mut bench = Bench::new();
    bench.start_payment(Order::send(70).rate_floor(RateFloor::Any).no_probe());
    bench.poll();
    assert_eq!((bench.prepares, bench.totals().in_flight), (0, 70));
    bench.run();
    assert_eq!(bench.report().unwrap().error(), None);
    assert_eq!((bench.prepares, bench.durable.totals().sent), (2, 70));
}

#[test]
fn a_final_report_stays_final_when_a_doubt_is_settled_during_the_goodbye() {
    let mut bench = at_first_write(Config::new(), Order::send(70));
    bench.end_write(Ok(()));
    let ((id, _), now) = (bench.out.pop_front().unwrap(), bench.now());
    bench.payment().handle_reply(now, id, &Outcome::Lost("the link broke".into()));
    bench.poll();
    assert!(bench.payment().is_final() && bench.report().is_none());
    // Nobody writes this entry, as when the application has let go of the payment.
    bench.payment().settle(now, id, Settlement::Unpaid).unwrap();
    assert!(bench.payment().is_final() && bench.payment().report().error().is_some());
    bench.answer_all();
    assert_eq!(bench.report().unwrap().totals().unsent, 70);
}

#[test]
fn a_journal_that_fails_stops_the_payment_with_true_totals() {
    let mut bench = at_first_write(Config::new(), Order::send(10_000));
    bench.end_write(Ok(()));
    bench.answer();
    bench.end_write(Err("the disk is full"));
    bench.run();
    let report = bench.report().unwrap();
    assert_eq!(journal_failed(report.error()), "the disk is full");
    let Totals { sent, in_doubt, unsent, .. } = report.totals();
    assert_eq!((sent, in_doubt, unsent, bench.books().0), (1600, 0, 8400, 1600));
    assert!(!report.is_retryable());
}

#[test]
fn a_journal_that_hangs_puts_nothing_in_doubt_however_long_it_is_waited_for() {
    for (expiry, stall) in [(30, 30), (1, 100), (100, 1)] {
        let config = Config::new().packet_expiry(SECOND * expiry).stall_timeout(SECOND * stall);
        let mut bench = at_first_write(config, Order::send(10_000));
        bench.wait(SECOND * stall);
        bench.answer_all();
        let report = bench.report().unwrap();
        assert!(journal_failed(report.error()).contains("stall timeout"));
        assert_eq!((report.totals().unsent, bench.books().0), (10_000, 0));
        // An answer that comes after all releases nothing.
        bench.end_write(Ok(()));
        assert!(bench.out.is_empty());
    }
}

#[test]
fn a_packet_that_waited_half_its_life_for_the_journal_is_replaced_by_a_fresh_one() {
    let mut bench = at_first_write(Config::new(), Order::send(50));
    bench.wait(SECOND * 16);
    bench.end_write(Ok(()));
    assert!(bench.out.is_empty());
    bench.run();
    assert_eq!((bench.report().unwrap().error(), bench.books()), (None, (50, 50)));
    assert_eq!(bench.durable.totals(), Totals::new(50, 50, 0));
}

#[test]
fn a_journal_that_is_always_too_slow_stalls_the_payment() {
    let mut bench = at_first_write(Config::new(), Order::send(50));
    let report = (0..20).find_map(|_| {
        bench.wait(SECOND * 16);
        bench.end_write(Ok(()));
        bench.answer_all();
        bench.report()
    });
    let Some(Error::Stalled(cause)) = report.as_ref().and_then(Report::error) else {
        panic!("{report:?}")
    };
    assert!(journal_failed(Some(cause)).contains("half of a packet's life"));
}

#[test]
fn a_payment_that_stalls_part_paid_may_be_repeated_since_it_has_a_journal() {
    let mut bench = at_first_write(Config::new(), Order::send(10_000));
    bench.end_write(Ok(()));
    bench.answer_all();
    bench.rate = Ratio::percent(50);
    let report = (0..100).find_map(|_| {
        bench.run();
        bench.wait(SECOND);
        bench.report()
    });
    assert!(report.is_some_and(|it| it.totals().sent > 0 && it.is_retryable()));
}

#[test]
fn a_cancel_takes_back_what_waits_for_the_journal() {
    let mut bench = at_first_write(Config::new(), Order::send(10_000));
    let now = bench.now();
    bench.payment().cancel(now);
    bench.run();
    let report = bench.report().unwrap();
    assert_eq!((report.error(), report.totals().unsent), (Some(&Error::Cancelled), 10_000));
    assert_eq!((bench.durable.spent(), bench.books().0), (0, 0));
}

#[test]
fn terminating_leaves_in_doubt_only_what_has_left() {
    let mut bench = at_first_write(Config::new(), Order::send(10_000));
    bench.end_write(Ok(()));
    bench.answer();
    let (now, out) = (bench.now(), bench.out.len() as u64);
    bench.payment().terminate(now, Error::Cancelled);
    let report = bench.report().unwrap();
    assert_eq!(
        (report.error(), report.totals().in_doubt),
        (Some(&Error::Cancelled), out * MAX_PACKET)
    );
}

#[test]
fn a_complete_payment_whose_last_outcome_was_not_stored_says_so() {
    let mut bench = at_first_write(Config::new(), Order::send(50));
    bench.end_write(Ok(()));
    bench.answer_all();
    bench.end_write(Err("gone"));
    let report = bench.report().unwrap();
    assert_eq!((journal_failed(report.error()), report.totals().sent), ("gone", 50));
}

#[test]
fn open_records_are_doubts_and_settling_them_finishes_the_payment() {
    for order in [Order::send(1000), Order::deliver(1000)] {
        let mut bench = at_first_write(Config::new(), order.clone());
        bench.end_write(Ok(()));
        bench.crash(0, 3);
        bench.start_payment(order.clone());
        let (now, live) = (bench.now(), bench.payment().doubts().next().unwrap());
        assert_eq!(
            bench.payment().settle(now, live.id, Settlement::Unpaid),
            Err(Error::NotExpired)
        );
        bench.elapsed += SECOND * 30;
        bench.start_payment(order);
        let doubts: Vec<_> = bench.payment().doubts().collect();
        assert_eq!(doubts.iter().map(|it| it.amount).sum::<u64>(), bench.durable.totals().in_doubt);
        assert!(doubts.len() > 3);
        for doubt in doubts {
            let (now, settlement) = (bench.now(), bench.settlement(doubt.condition));
            assert_eq!(bench.payment().settle(now, doubt.id, settlement), Ok(()));
            assert_eq!(bench.payment().settle(now, doubt.id, settlement), Err(Error::NotInDoubt));
        }
        bench.run();
        assert_eq!((bench.report().unwrap().error(), bench.books()), (None, (1000, 1000)));
        assert_eq!(bench.durable.totals(), Totals::new(1000, 1000, 0));
    }
}

#[test]
fn a_delivery_values_open_records_at_the_rate_that_they_left_at() {
    let order = Order::deliver(10_000).rate_floor(RateFloor::Exact(Ratio::percent(50)));
    let mut bench = Bench::new();
    bench.rate = 2.into();
    bench.start_payment(order.clone());
    bench.answer_all();
    bench.end_write(Ok(()));
    bench.crash(0, usize::MAX);
    bench.rate = Ratio::ONE;
    bench.start_payment(order);
    bench.run();
    assert_eq!(bench.report().unwrap().error(), Some(&Error::InDoubt));
    assert!((9000..10_000).contains(&bench.books().1), "{:?}", bench.books());
}

#[test]
fn an_open_record_that_delivered_too_little_stops_the_payment() {
    let mut bench = Bench::new();
    bench.durable.apply(&Entry::Opened(record(1, 100, 99))).unwrap();
    bench.start_payment(Order::send(1000));
    let (now, doubt) = (bench.now(), bench.payment().doubts().next().unwrap());
    bench.payment().settle(now, doubt.id, Settlement::Delivered(98)).unwrap();
    bench.run();
    assert!(matches!(bench.report().unwrap().error(), Some(Error::Underdelivered { .. })));
    assert_eq!(bench.books().0, 0);
}

#[test]
fn a_payment_with_nothing_left_to_send_sends_no_packet_but_a_query_of_its_doubts() {
    let mut bench = Bench::new();
    bench.durable = History::new(Totals::new(900, 900, 0));
    for order in [Order::send(900), Order::deliver(900)] {
        bench.start_payment(order);
        bench.run();
        assert_eq!(bench.report().unwrap().error(), None);
    }
    bench.durable.apply(&Entry::Opened(record(1, 100, 99))).unwrap();
    bench.start_payment(Order::send(1000));
    bench.run();
    let report = bench.report().unwrap();
    assert_eq!((report.error(), report.doubts().len()), (Some(&Error::InDoubt), 1));
    assert_eq!((bench.prepares, bench.groups), (1, 0));
}

#[test]
fn a_probed_floor_does_not_drift_down_from_one_attempt_to_the_next() {
    let order = Order::send(10_000).rate_floor(RateFloor::Probed);
    for (has_money_left, is_refused) in [(true, true), (false, false)] {
        let mut bench = at_first_write(Config::new(), order.clone());
        bench.crash(if has_money_left { 2 } else { 1 }, 0);
        bench.rate = Ratio::percent(90);
        bench.start_payment(order.clone());
        bench.run();
        let report = bench.report().unwrap();
        assert_eq!(bench.books().0 == 0, is_refused, "{report:?}");
    }
}

#[test]
fn a_receiver_whose_asset_has_changed_since_the_last_attempt_is_not_paid() {
    let mut bench = Bench::new();
    bench.durable = History::new(Totals::new(100, 100, 0)).terms(
        Ratio::ONE,
        Ratio::ONE,
        Some(Asset::new("USD", 6)),
    );
    bench.start_payment(Order::send(1000));
    bench.run();
    assert!(matches!(bench.report().unwrap().error(), Some(Error::AssetConflict { .. })));
    assert_eq!(bench.books().0, 0);
}

#[test]
fn an_open_record_that_rounded_down_is_the_only_packet_that_may() {
    for (minimum, is_paid) in [(50, true), (49, false)] {
        let mut bench = Bench::new();
        bench.rate = Ratio::percent(50);
        bench.durable = History::default().terms(bench.rate, bench.rate, None);
        bench.durable.apply(&Entry::Opened(record(1, 99, minimum))).unwrap();
        bench.start_payment(Order::send(99 + 51).rate_floor(RateFloor::Exact(bench.rate)));
        bench.run();
        assert_eq!(bench.books().0 == 51, is_paid, "{:?}", bench.report());
    }
}

#[test]
fn an_open_record_that_rounded_down_and_was_not_paid_may_be_sent_again_as_it_was() {
    let mut bench = Bench::new();
    bench.rate = Ratio::percent(50);
    bench.durable = History::default().terms(bench.rate, bench.rate, None);
    bench.durable.apply(&Entry::Opened(record(1, 99, 49))).unwrap();
    bench.start_payment(Order::send(99).rate_floor(RateFloor::Exact(bench.rate)));
    let (now, doubt) = (bench.now(), bench.payment().doubts().next().unwrap());
    bench.payment().settle(now, doubt.id, Settlement::Unpaid).unwrap();
    bench.run();
    assert_eq!(bench.books(), (99, 49));
}

#[test]
fn settling_an_open_record_is_announced_as_progress_until_the_payment_has_ended() {
    let mut bench = Bench::new();
    (1..=2).for_each(|name| bench.durable.apply(&Entry::Opened(record(name, 100, 99))).unwrap());
    bench.start_payment(Order::send(200));
    for has_ended in [false, true] {
        let (now, doubt) = (bench.now(), bench.payment().doubts().next().unwrap());
        bench.payment().settle(now, doubt.id, Settlement::Paid).unwrap();
        match bench.payment().poll_event() {
            Some(PaymentEvent::Progress(totals)) => assert!(!has_ended && totals.sent == 100),
            other => assert!(has_ended && other.is_none(), "{other:?}"),
        }
        bench.run();
        assert_eq!(bench.report().is_none(), has_ended);
    }
}

#[test]
fn a_history_refuses_what_no_sender_wrote_and_stays_as_it_was() {
    let mut history = History::new(Totals::new(u64::MAX - 100, 0, 0));
    let opened = Entry::Opened(record(1, 100, 99));
    assert_eq!([history.apply(&opened), history.apply(&opened)], [Ok(()), Ok(())]);
    let before = history.clone();
    assert_eq!(history.apply(&Entry::Opened(record(2, 1, 1))), Err(Error::Overflow));
    assert_eq!(
        history.apply(&Entry::Closed(record(2, 1, 1), Settlement::Paid)),
        Err(Error::NotInDoubt)
    );
    assert_eq!(history, before);
    history.apply(&Entry::Closed(record(1, 100, 99), Settlement::Paid)).unwrap();
    assert_eq!(
        (history.totals().sent, history.totals().assumed, history.spent()),
        (u64::MAX, 99, u64::MAX)
    );
}

#[test]
fn a_stream_journals_its_money_and_closes_once_that_is_written() {
    let mut bench = Bench::new();
    bench.start_connection();
    bench.connection().pay(ONE, 1000).unwrap();
    bench.connection().pay_up_to(ONE, 500).unwrap();
    let now = bench.now();
    bench.connection().close(now);
    while bench.totals().sent < 1500 {
        bench.answer_all();
        bench.end_write(Ok(()));
        bench.answer_all();
    }
    assert!(bench.connection().outcome().is_pending());
    bench.run();
    assert!(bench.connection().outcome().is_ready());
    assert_eq!(bench.durable.totals(), Totals::new(1500, 1500, 0));
}

#[test]
fn after_its_journal_has_failed_or_hung_a_connection_fails_every_pay() {
    for hangs in [false, true] {
        let mut bench = Bench::new();
        bench.start_connection();
        bench.connection().pay(ONE, 1000).unwrap();
        bench.answer_all();
        if hangs {
            bench.wait(SECOND * 30);
        } else {
            bench.end_write(Err("gone"));
        }
        bench.connection().pay(ONE, 7).unwrap();
        bench.answer_all();
        let calls = bench.calls();
        assert!(calls.iter().all(|report| !journal_failed(report.error()).is_empty()));
        assert_eq!(calls.iter().map(|it| it.totals().unsent).collect::<Vec<_>>(), [1000, 7]);
        assert!(bench.books().0 == 0 && bench.connection().outcome().is_pending());
    }
}

#[test]
fn the_money_in_flight_reaches_its_cap_and_never_passes_it() {
    for (cap, most) in [(30, 30), (100, 100), (350, 300), (400, 400)] {
        for is_stream in [false, true] {
            let mut bench = Bench::new();
            bench.config = Config::new().max_amount_in_flight(cap);
            if is_stream {
                bench.start_connection();
                bench.connection().pay(ONE, 3000).unwrap();
            } else {
                bench.start_payment(Order::send(3000));
            }
            bench.poll();
            let mut seen = 0;
            while bench.end_write(Ok(())) || bench.answer() {
                seen = seen.max(bench.totals().in_flight).max(bench.durable.totals().in_doubt);
            }
            assert_eq!((seen, bench.books().0), (most, 3000), "{cap}, {is_stream}");
        }
    }
}

#[test]
fn under_the_cap_small_pays_go_together_and_do_not_starve_a_large_one() {
    let mut bench = Bench::new();
    bench.config = Config::new().max_amount_in_flight(100);
    bench.start_connection();
    bench.answer_all();
    assert!(bench.connection().open_stream().is_ready());
    for _ in 0..200 {
        bench.connection().pay(ONE, 10).unwrap();
    }
    bench.connection().pay(THREE, 100).unwrap();
    bench.poll();
    let (mut small_before_large, mut most_out) = (None, 0);
    while bench.end_write(Ok(())) || bench.answer() {
        most_out = most_out.max(bench.out.iter().filter(|(_, it)| it.amount == 10).count());
        if bench.connection().stream_totals(THREE).unwrap().sent == 100 {
            small_before_large.get_or_insert(bench.connection().stream_totals(ONE).unwrap().sent);
        }
    }
    assert!(small_before_large.is_some_and(|sent| sent <= 100), "{small_before_large:?}");
    assert_eq!((most_out, bench.books().0), (10, 2100));
}

#[test]
fn an_order_is_refused_first_if_it_would_cost_more_than_its_cap() {
    let deliver = Order::deliver(5000).rate_floor(RateFloor::Exact(Ratio::percent(25)));
    for (order, cap, sent) in [
        (deliver.clone(), 10_000, 10_000),
        (deliver.clone(), 9999, 0),
        (deliver.clone(), 1, 0),
        (deliver, 0, 0),
        (Order::send(500).rate_floor(RateFloor::Any), 500, 500),
        (Order::send(500), 499, 0),
    ] {
        let mut bench = Bench::new();
        bench.rate = Ratio::percent(50);
        bench.start_payment(order.max_send(cap).max_send(u64::MAX));
        bench.run();
        match bench.report().unwrap().error() {
            None => assert_eq!(bench.payment().quote().unwrap().max_send(), cap),
            Some(&Error::OverMaxSend { cost, max_send, .. }) => {
                assert!(max_send == cap && [10_000, 500].contains(&cost), "{cost}");
            }
            Some(other) => panic!("{other}"),
        }
        assert_eq!(bench.books().0, sent, "{cap}");
    }
}

#[test]
fn a_delivery_stops_at_its_cap_when_the_rate_falls_on_the_way() {
    let order = Order::deliver(10_000).rate_floor(RateFloor::Exact(Ratio::percent(50)));
    let mut bench = at_first_write(Config::new(), order.max_send(11_000));
    bench.rate = Ratio::percent(60);
    bench.run();
    assert!(bench.report().unwrap().error().is_some());
    assert!(bench.books().0 <= 11_000, "{:?}", bench.books());
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Each life takes some steps, writes first or replies first, and dies.
    #[test]
    fn a_payment_that_is_killed_again_and_again_ends_exact(
        is_delivery: bool,
        amount in 1000..20_000u64,
        cap in prop::option::of(50..1000u64),
        lives in prop::collection::vec((prop::collection::vec(any::<bool>(), 0..80), 0..20usize, 0..20usize), 1..6),
    ) {
        let order = if is_delivery { Order::deliver(amount) } else { Order::send(amount) };
        let mut bench = Bench::new();
        bench.config = Config::new().max_amount_in_flight(cap.unwrap_or(u64::MAX));
        for (steps, kept, carried) in lives {
            let doubt_before = bench.durable.totals().in_doubt;
            bench.start_payment(order.clone());
            bench.poll();
            for writes_first in steps {
                let _moved = writes_first && bench.end_write(Ok(())) || bench.answer() || bench.end_write(Ok(()));
            }
            bench.crash(kept, carried);
            prop_assert!(bench.books().0 <= bench.durable.spent() && bench.durable.spent() <= amount);
            prop_assert!(bench.durable.totals().in_doubt - doubt_before <= cap.unwrap_or(u64::MAX));
        }
        for record in bench.durable.clone().open_records() {
            let closed = Entry::Closed(record, bench.settlement(record.condition));
            bench.durable.apply(&closed).unwrap();
        }
        bench.start_payment(order);
        bench.run();
        prop_assert_eq!(bench.report().unwrap().error().cloned(), None);
        prop_assert_eq!((bench.books(), bench.durable.totals()), ((amount, amount), Totals::new(amount, amount, 0)));
    }
}

#[test]
fn money_that_waits_for_the_journal_comes_back_as_soon_as_that_fails() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.ours.start_journal();
    let call = peer.ours.pay(ONE, 100).unwrap();
    assert!(peer.withhold_money().is_empty() && peer.ours.poll_journal(peer.now()).is_some());
    peer.ours.handle_journal(peer.now(), Err("the disk is full"));
    let report = peer.report(call).unwrap();
    assert_eq!(report.error(), Some(&Error::JournalFailed("the disk is full".into())));
    assert_eq!((report.totals().unsent, peer.ours.totals().in_flight), (100, 0));
}
