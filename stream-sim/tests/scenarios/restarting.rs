//! When the other end restarts or forgets, money goes on, and bytes are whole or the stream fails.

use std::task::Poll;

use ilp_stream_sim::{
    Action, EndId, Reach,
    stream::{Config, CredentialOptions, Error, Order, ReceiptKey, StreamId, packet::ErrorCode},
};

use crate::story::*;

const REACHES: [Reach; 2] = [Reach::Addressed, Reach::SendOnly];

fn open(story: &mut Story, client: EndId) -> StreamId {
    let Poll::Ready(Ok(stream)) = story.at(client).open_stream() else { panic!("no stream") };
    stream
}

/// Another client on the credentials of `first`.
fn successor(story: &mut Story, first: EndId, reach: Reach) -> EndId {
    let credentials = story.network.credentials(first).unwrap().clone();
    let client = story.network.connect_with(Config::new(), &credentials, reach);
    open(story, client);
    client
}

fn read_by(story: &mut Story, server: EndId) -> String {
    let _ = story.read_all(server, STREAM);
    String::from_utf8(story.read.remove(&STREAM).unwrap_or_default()).unwrap()
}

#[test]
fn the_bytes_of_two_clients_never_mix_whichever_greetings_fail() {
    for (reach, failures) in
        REACHES.into_iter().flat_map(|reach| [[1, 0], [0, 1], [2, 1], [0, 0]].map(|it| (reach, it)))
    {
        let mut story = Story::new(hop(), takes_anything());
        story.is_reading = false;
        let fail_first = |story: &mut Story, mut count| {
            story.intercept(move |_| {
                count -= 1;
                if count >= 0 { reject(ErrorCode::T00_INTERNAL_ERROR) } else { Action::Pass }
            });
        };
        fail_first(&mut story, failures[0]);
        let first = story.client(Config::new(), reach);
        story.write(first, STREAM, b"pay alice");
        story.run(secs(1));
        let old = story.network.peer(first).unwrap();
        story.network.crash(first);
        fail_first(&mut story, failures[1]);
        let second = successor(&mut story, first, reach);
        story.write(second, STREAM, b"pay bobby 900");
        story.run(secs(1));
        let new = story.network.peer(second).unwrap();
        assert_eq!(
            [read_by(&mut story, old), read_by(&mut story, new)],
            ["pay alice", "pay bobby 900"]
        );
        assert_eq!(story.at(old).outcome(), Poll::Ready(Err(Error::PeerRestarted)));
    }
}

#[test]
fn a_client_that_was_replaced_can_neither_write_into_its_successor_nor_close_it() {
    for reach in REACHES {
        let mut story = Story::new(hop(), takes_anything());
        story.is_reading = false;
        let first = story.client(Config::new(), reach);
        story.write(first, STREAM, b"pay alice");
        story.run(secs(1));
        let second = successor(&mut story, first, reach);
        story.write(second, STREAM, b"pay bobby");
        story.run(secs(1));
        story.write(first, STREAM, b" 900");
        story.at(first).close_stream(STREAM);
        story.run(secs(1));
        assert!(matches!(
            story.at(first).flush(STREAM),
            Poll::Ready(Err(Error::ClosedByPeer { .. }))
        ));
        story.write(second, STREAM, b" 5");
        story.run(secs(1));
        let new = story.network.peer(second).unwrap();
        assert_eq!(read_by(&mut story, new), "pay bobby 5");
    }
}

#[test]
fn a_greeting_that_comes_late_is_no_restart() {
    let mut story = Story::new(hop(), takes_anything());
    story.intercept(|it| if it.number() == 0 { Action::Delay(secs(10)) } else { Action::Pass });
    let client = story.client(Config::new(), Reach::Addressed);
    for word in [b"one ", b"two "] {
        story.write(client, STREAM, word);
        story.run(secs(12));
    }
    assert_eq!(story.read[&STREAM], b"one two ");
}

#[test]
fn after_a_restart_no_bytes_are_acknowledged_that_cannot_be_read() {
    for reach in REACHES {
        let mut story = Story::new(hop(), takes_anything());
        let (client, _) = story.connected(Config::new(), reach);
        story.write(client, STREAM, b"before");
        story.run(secs(1));
        story.network.restart_receiver();
        let [new, paying] = [(); 2].map(|()| open(&mut story, client));
        for stream in [new, STREAM] {
            story.write(client, stream, b"after");
            story.run(secs(1));
            assert!(matches!(story.at(client).flush(stream), Poll::Ready(Err(_))));
            assert!(matches!(story.at(client).stream_outcome(stream), Poll::Ready(Err(_))));
        }
        let call = story.at(client).pay(paying, 100).unwrap();
        assert_paid(&story.finish(client, call), 100, 100);
    }
}

#[test]
fn a_writer_that_a_restarted_server_gives_no_credit_fails() {
    for (before, unread) in [(2_000_000, 0), (2_000_000, 1), (60_000, 0)] {
        let mut story =
            Story::new(hop(), takes_anything().connection_window(1 << 16).idle_timeout(None));
        let (client, _) = story.connected(Config::new().idle_timeout(None), Reach::SendOnly);
        story.write(client, STREAM, &pattern(before, 0));
        story.run(secs(20));
        assert_eq!(story.read[&STREAM].len(), before);
        // A reader that stops leaves the writer with no credit at all at the restart.
        story.is_reading = unread == 0;
        story.write(client, STREAM, &pattern(200_000 * unread, 0));
        story.run(secs(5));
        story.network.restart_receiver();
        let stream = open(&mut story, client);
        story.write(client, stream, &pattern(1_000_000, 1));
        story.run(secs(35));
        assert!(
            matches!(story.at(client).flush(stream), Poll::Ready(Err(_))),
            "{before}, {unread}"
        );
    }
}

#[test]
fn a_writer_that_waits_on_its_streams_window_hears_of_a_restart() {
    for reach in REACHES {
        let mut story = Story::new(hop(), takes_anything().stream_window(1 << 14));
        story.is_reading = false;
        let (client, _) = story.connected(Config::new(), reach);
        story.write(client, STREAM, &pattern(100_000, 0));
        story.run(secs(5));
        assert_eq!(story.at(client).flush(STREAM), Poll::Pending);
        story.network.restart_receiver();
        story.is_reading = true;
        story.run(secs(35));
        assert!(matches!(story.at(client).flush(STREAM), Poll::Ready(Err(_))), "{reach:?}");
    }
}

#[test]
fn a_reader_hears_that_its_stream_was_forgotten_and_money_goes_on() {
    let mut story = Story::new(hop(), takes_anything());
    let (client, server) = story.connected(Config::new(), Reach::Addressed);
    story.write(server, STREAM, b"chapter one");
    assert_paid(&story.pay(client, 100), 100, 100);
    assert_eq!(story.read_all(client, STREAM), Poll::Pending);
    story.network.restart_receiver();
    for _ in 0..2 {
        assert_paid(&story.pay(client, 10), 10, 10);
    }
    assert_eq!(story.read_all(client, STREAM), Poll::Ready(Err(Error::PeerRestarted)));
    assert_eq!(story.at(client).write(STREAM, b"more"), Poll::Ready(Err(Error::PeerRestarted)));
}

#[test]
fn a_client_that_returns_after_the_idle_timeout_pays_under_the_new_limit() {
    for reach in REACHES {
        let mut story = Story::new(hop().max_packet(30), Config::new().receive_max(100));
        let (client, _) = story.connected(Config::new().idle_timeout(None), reach);
        for _ in 0..3 {
            assert_paid(&story.pay(client, 100), 100, 100);
            story.run(secs(120));
        }
        let report = story.pay(client, 150);
        assert!(matches!(report.error(), Some(Error::ReceiverLimit { .. })), "{report:?}");
        assert_eq!(story.delivered(), 400);
    }
}

#[test]
fn a_client_that_went_through_many_streams_returns_after_the_idle_timeout_and_pays() {
    for (reach, used) in REACHES.into_iter().flat_map(|reach| [10, 25].map(|used| (reach, used))) {
        let mut story = Story::new(hop(), takes_anything());
        let (client, _) = story.connected(Config::new().idle_timeout(None), reach);
        let go_through = |story: &mut Story, count, at_once| {
            for _ in 0..count / at_once {
                for stream in (0..at_once).map(|_| open(story, client)).collect::<Vec<_>>() {
                    let call = story.at(client).pay(stream, 10).unwrap();
                    assert_paid(&story.finish(client, call), 10, 10);
                    story.at(client).release_stream(stream);
                    story.run(secs(1));
                    let server = story.network.peer(client).unwrap();
                    story.at(server).release_stream(stream);
                }
                // A client with no address hears of new credit only in a reply.
                assert_paid(&story.pay(client, 1), 1, 1);
            }
        };
        go_through(&mut story, used, 1);
        story.run(secs(90));
        go_through(&mut story, 3, 1);
        go_through(&mut story, 24, 8);
    }
}

#[test]
fn replies_that_overtake_each_other_are_no_restart() {
    let mut story = Story::new(hop().max_packet(10), takes_anything());
    story.intercept(|it| Action::DelayReply(millis(it.number() * 37 % 100)));
    let (client, _) = story.connected(Config::new(), Reach::Addressed);
    story.write(client, STREAM, b"one ");
    assert_paid(&story.pay(client, 2000), 2000, 2000);
    story.write(client, STREAM, b"two");
    story.run(secs(1));
    assert_eq!(story.read[&STREAM], b"one two");
}

#[test]
fn receipts_keep_rising_over_a_payment_that_is_resumed() {
    let mut story = Story::new(hop().max_packet(30), takes_anything());
    let key = ReceiptKey::derive(&[7; 32], [1; 16]);
    let credentials = story.network.issue(&CredentialOptions::new().receipts(key.clone())).unwrap();
    let payer = story.network.pay_with(Config::new(), &credentials, Order::send(1000));
    story.run(millis(45));
    let now = story.network.now();
    story.network.payment(payer).cancel(now);
    story.run(secs(300));
    let first = story.network.payment(payer).report();
    let payer = story.network.pay_with(
        Config::new(),
        &credentials,
        Order::send(1000).resume(first.totals()),
    );
    let second = story.network.finish_payment(payer, HOUR).unwrap();
    assert_eq!(
        [first, second].map(|report| key.verify(report.receipt().unwrap()).unwrap()),
        [480, 1000]
    );
}

#[test]
fn late_copies_of_a_quotes_packets_do_not_end_the_payment_that_follows() {
    for delay in (10..200).step_by(10) {
        let mut story = Story::new(hop().max_packet(10), takes_anything());
        let credentials = story.network.issue(&CredentialOptions::new()).unwrap();
        let order = Order::send(5000).application_data("invoice 7");
        story.intercept(move |_| Action::Duplicate(millis(delay)));
        let quoter = story.network.quote_with(Config::new(), &credentials, order.clone());
        story.network.finish_payment(quoter, HOUR).unwrap();
        story.intercept(|_| Action::Pass);
        let payer = story.network.pay_with(Config::new(), &credentials, order);
        assert_paid(&story.network.finish_payment(payer, HOUR).unwrap(), 5000, 5000);
    }
}

#[test]
fn a_dead_clients_late_greeting_does_not_displace_its_successor() {
    let mut story = Story::new(hop(), takes_anything());
    story.intercept(|seen| if seen.number() == 0 { Action::Delay(secs(1)) } else { Action::Pass });
    let first = story.client(Config::new(), Reach::Addressed);
    story.run(millis(100));
    story.network.crash(first);
    let second = successor(&mut story, first, Reach::Addressed);
    story.write(second, STREAM, b"pay ");
    story.run(secs(2));
    story.write(second, STREAM, b"bobby");
    story.run(secs(1));
    assert_eq!(story.read[&STREAM], b"pay bobby");
}

#[test]
fn a_successor_whose_packets_expire_sooner_is_let_in_when_it_asks_again() {
    let mut story = Story::new(hop(), takes_anything());
    let (first, _) = story.connected(Config::new(), Reach::Addressed);
    story.network.crash(first);
    let credentials = story.network.credentials(first).unwrap().clone();
    let config = Config::new().packet_expiry(secs(5));
    let second = story.network.connect_with(config, &credentials, Reach::Addressed);
    open(&mut story, second);
    story.write(second, STREAM, b"hello");
    story.run(secs(1));
    assert_eq!(story.read[&STREAM], b"hello");
}
