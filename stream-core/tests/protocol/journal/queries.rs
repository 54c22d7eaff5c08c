//! Doubts that the receiver's books settle.

use ilp_stream_core::{
    doubt_query::{Answer, BooksId, DoubtQuery, Question},
    journal::Entry,
    packet::{Condition, ErrorCode, Prepare, Reject, Reply},
    wire::Frame,
    *,
};

use super::{Bench, record};
use crate::{peer::*, sender::on_sender, world::*};

const AMOUNT: u64 = 1000;

/// A payment that was killed with its first packets out, of which `carried` arrived. The others
/// are given back. The next attempt has fresh credentials.
fn killed(order: &Order, carried: usize) -> (Bench, Vec<Prepare>) {
    let mut bench = Bench::new();
    bench.keep_books(1);
    bench.start_payment(order.clone());
    bench.answer_all();
    bench.end_write(Ok(()));
    let late = bench.out.iter().skip(carried).map(|(_, prepare)| prepare.clone()).collect();
    bench.crash(0, carried);
    assert!(bench.durable.open_records().len() > 3);
    bench.credentials = issuer().issue(&CredentialOptions::new(), &mut rng(9)).unwrap();
    (bench, late)
}

fn rerun(bench: &mut Bench, order: &Order) -> Report {
    bench.start_payment(order.clone());
    bench.run();
    let report = bench.report().unwrap();
    assert_eq!(report.totals().in_doubt, bench.durable.totals().in_doubt);
    report
}

fn orders() -> [Order; 2] {
    [Order::send(AMOUNT), Order::deliver(AMOUNT)]
}

fn land(bench: &mut Bench, id: PrepareId, outcome: &Outcome) {
    let now = bench.now();
    on_sender!(bench.sender.as_mut().unwrap(), it => it.handle_reply(now, id, outcome));
    bench.poll();
}

/// Breaks the link under the next packet with money, before or after it has arrived.
fn lose_next(bench: &mut Bench, arrives: bool) -> PrepareId {
    bench.answer_all();
    bench.end_write(Ok(()));
    let (id, prepare) = bench.out.pop_front().unwrap();
    arrives.then(|| bench.carry(prepare));
    land(bench, id, &Outcome::Lost("the link broke".into()));
    id
}

#[test]
fn a_killed_payment_whose_packets_arrived_finishes_by_itself() {
    for order in orders() {
        let (mut bench, _) = killed(&order, usize::MAX);
        assert_eq!(rerun(&mut bench, &order).error(), None);
        assert_eq!(bench.books(), (AMOUNT, AMOUNT));
        assert_eq!(bench.durable.totals(), Totals::new(AMOUNT, AMOUNT, 0));
    }
}

#[test]
fn a_barred_packet_is_recorded_and_frees_its_money_only_under_trust() {
    for order in orders() {
        let (mut bench, late) = killed(&order, 2);
        let report = rerun(&mut bench, &order);
        assert_eq!((report.error(), report.doubts().len()), (Some(&Error::InDoubt), late.len()));
        let unpaid = Some(ReceiverSays::Unpaid);
        assert!(report.doubts().iter().all(|doubt| doubt.receiver_says == unpaid));
        assert!(bench.durable.open_records().all(|record| record.receiver_says == unpaid));

        // The recorded word is enough, although these packets have not expired.
        (bench.config, bench.lie) = (Config::new().trust_receiver(true), Some(Answer::Unknown));
        assert_eq!(rerun(&mut bench, &order).error(), None);
        late.into_iter().for_each(|prepare| drop(bench.carry(prepare)));
        assert_eq!(bench.books(), (AMOUNT, AMOUNT));
    }
}

#[test]
fn a_packet_that_a_total_has_counted_is_not_counted_again_by_a_query() {
    for (carried, second) in (1..4).flat_map(|carried| [(carried, 0), (carried, 60)]) {
        let (mut bench, _) = killed(&Order::send(AMOUNT), carried);
        let entries = bench.durable.weigh_total(bench.books().1, after(second * SECOND).wall());
        entries.iter().for_each(|entry| bench.durable.apply(entry).unwrap());
        assert_eq!(rerun(&mut bench, &Order::send(AMOUNT)).totals().sent, bench.books().0);
    }
}

#[test]
fn a_packet_without_questions_is_no_query_whatever_its_condition() {
    let mut bench = Bench::new();
    bench.start_payment(Order::send(AMOUNT));
    bench.poll();
    let (_, greeting) = bench.out.pop_front().unwrap();
    let condition = Condition::new(*greeting.data.first_chunk().unwrap());
    let forged = Prepare { condition, ..greeting };
    assert!(DoubtQuery::read(&issuer(), &Config::new(), start(), &forged).is_none());
}

#[test]
fn a_receiver_that_lies_gets_no_more_than_the_order_by_default() {
    for (order, lie) in orders().into_iter().zip([Answer::Barred, Answer::Arrived(100)]) {
        let (mut bench, _) = killed(&order, 3);
        bench.lie = Some(lie);
        (0..3).for_each(|_| drop(rerun(&mut bench, &order)));
        assert!(bench.books().0 < AMOUNT, "{lie:?}: {:?}", bench.books());
    }
}

#[test]
fn other_books_and_receivers_without_any_settle_nothing_that_they_lack() {
    for has_books in [true, false] {
        let (mut bench, _) = killed(&Order::send(AMOUNT), usize::MAX);
        let open = bench.durable.totals().in_doubt;
        (bench.paid, bench.receiving) = (Default::default(), Config::new());
        has_books.then(|| bench.keep_books(2));
        bench.config = Config::new().trust_receiver(true);
        let report = rerun(&mut bench, &Order::send(AMOUNT));
        assert_eq!((report.totals().in_doubt, bench.books().0), (open, AMOUNT - open));
        assert!(report.doubts().iter().all(|doubt| doubt.receiver_says.is_none()));
    }
}

#[test]
fn an_arrival_below_the_minimum_stops_the_payment() {
    let (mut bench, _) = killed(&Order::send(10_000), usize::MAX);
    let before = bench.books();
    bench.lie = Some(Answer::Arrived(1));
    let report = rerun(&mut bench, &Order::send(10_000));
    assert!(matches!(report.error(), Some(Error::Underdelivered { .. })), "{report:?}");
    assert!(bench.books() == before && bench.durable.breach().is_some());
}

#[test]
fn a_query_that_quilt_cannot_read_fails_nothing() {
    let (mut bench, _) = killed(&Order::send(10_000), usize::MAX);
    let open = bench.durable.totals().in_doubt;
    bench.start_payment(Order::send(10_000));
    bench.poll();
    let (id, _) = bench.out.pop_front().unwrap();
    land(&mut bench, id, &Reply::from(Reject::new(ErrorCode::F06_UNEXPECTED_PAYMENT, "")).into());
    bench.run();
    let totals = bench.report().unwrap().totals();
    assert_eq!((totals.sent, totals.in_doubt), (10_000 - open, open));
}

#[test]
fn a_query_is_repeated_while_it_gets_no_answer_and_then_done_without() {
    for (silence, error) in [(10, None), (15, Some(&Error::InDoubt))] {
        let (mut bench, _) = killed(&Order::send(AMOUNT), usize::MAX);
        bench.start_payment(Order::send(AMOUNT));
        bench.poll();
        bench.wait(silence * SECOND);
        assert!((2..10).contains(&bench.out.len()), "{}", bench.out.len());
        bench.out.drain(..bench.out.len() - 1);
        bench.run();
        bench.wait(SECOND * 4);
        assert_eq!(bench.report().unwrap().error(), error);
    }
}

#[test]
fn many_doubts_are_asked_about_in_packets_of_the_smallest_size() {
    let mut bench = Bench::new();
    bench.keep_books(1);
    bench.config = Config::new().max_packet_len(4096);
    bench.receiving = bench.receiving.clone().max_packet_len(4096);
    for name in 0..=255 {
        let record = record(name, 1 << 50, 1 << 50);
        bench.durable.apply(&Entry::Opened(record)).unwrap();
        bench.paid.insert(record.condition, (1 << 50, 1 << 50));
    }
    assert_eq!(rerun(&mut bench, &Order::send(1 << 58)).error(), None);
    assert_eq!(bench.prepares, 6);
}

#[test]
fn a_packet_that_is_lost_while_a_payment_runs_is_asked_about() {
    for (arrives, trusts, in_doubt) in [(true, false, 0), (false, true, 0), (false, false, 100)] {
        let mut bench = Bench::new();
        bench.keep_books(1);
        bench.config = Config::new().trust_receiver(trusts);
        bench.start_payment(Order::send(AMOUNT));
        lose_next(&mut bench, arrives);
        bench.run();
        let report = bench.report().unwrap();
        assert_eq!((report.totals().in_doubt, bench.books().0), (in_doubt, AMOUNT - in_doubt));
        assert_eq!(report.error().is_some(), in_doubt > 0);
        let said: Vec<_> = bench.durable.open_records().map(|it| it.receiver_says).collect();
        assert_eq!(
            said,
            report.doubts().iter().map(|_| Some(ReceiverSays::Unpaid)).collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_late_reply_or_a_cancel_ends_the_question() {
    for (is_cancelled, in_doubt) in [(false, 0), (true, 100)] {
        let mut bench = Bench::new();
        bench.keep_books(1);
        bench.start_payment(Order::send(100));
        let (id, now) = (lose_next(&mut bench, false), bench.now());
        match is_cancelled {
            true => bench.payment().cancel(now),
            false => land(&mut bench, id, &Outcome::NotSent("it was still queued".into())),
        }
        bench.wait(SECOND / 10);
        bench.run();
        assert_eq!(bench.report().unwrap().totals().in_doubt, in_doubt);
        assert_eq!(bench.books().0, 100 - in_doubt);
    }
}

#[test]
fn a_stream_asks_about_its_own_doubts_and_about_its_journals() {
    let (mut bench, _) = killed(&Order::send(AMOUNT), usize::MAX);
    let before = bench.books().0;
    bench.start_connection();
    bench.run();
    assert_eq!(bench.durable.totals(), Totals::new(before, before, 0));

    bench.connection().pay(ONE, 300).unwrap();
    lose_next(&mut bench, true);
    bench.run();
    assert_eq!((bench.calls()[0].error(), bench.totals().sent), (None, 300));
    assert_eq!(bench.durable.totals(), Totals::new(before + 300, before + 300, 0));
}

#[test]
fn books_are_named_only_to_senders_of_this_library() {
    let books = BooksId(7.try_into().unwrap());
    for (sequence, is_named) in [(0, false), (KIN, true)] {
        let mut forge = Forge::issued(&CredentialOptions::new());
        forge.sequence = sequence;
        let greeting = forge.prepare(0, &[USD]);
        let mut peer = Peer::opened_by(Config::new().books(Some(books)), forge, &greeting);
        let answer = peer.exchange(&greeting);
        assert_eq!(answer.frames().contains(&Frame::ConnectionBooks { books }), is_named);
    }
}

#[test]
fn a_query_opens_no_connection_and_stores_nothing_for_long() {
    let (mut bench, _) = killed(&Order::send(AMOUNT), 0);
    bench.start_payment(Order::send(AMOUNT));
    bench.poll();
    let (_, query) = bench.out.pop_front().unwrap();
    assert!(DoubtQuery::read(&issuer_with([1; 32]), &Config::new(), start(), &query).is_none());
    let route = Server::new(Config::new(), issuer()).route(start(), &query, || rng(1));
    assert!(matches!(route, Route::Refused(_)));

    let books = BooksId(1.try_into().unwrap());
    let bar = |expiry| {
        let question =
            Question::new(Condition::new([0; 32]), Some(books), after(expiry * SECOND).wall());
        question.bar_until(books, start().wall())
    };
    assert_eq!([bar(30), bar(3601)], [Some(after(630 * SECOND).wall()), None]);
}
