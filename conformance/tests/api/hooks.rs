//! `should_fulfill`, on both kinds of server and on one connection.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use futures_util::{
    StreamExt,
    future::{join, select_all},
};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    AcceptError, Config, CredentialOptions, Link, Order, PacketId, Prepare, ServerBuilder, StreamId,
};

use crate::{
    Rt,
    ends::{Desk, Ends, accept, credentials, money, peer_reason, send, usd},
    pairs::Form,
};

on_every_runtime!(
    a_ticket_describes_its_packet,
    three_overlapping_packets_credit_exactly_the_limit,
    a_total_at_the_maximum_rejects_before_the_hook,
    a_ticket_that_is_not_accepted_rejects_only_its_packet,
    a_sender_outlasts_a_hook_that_fails_at_first,
    a_refusal_closes_the_connection_with_its_reason,
    a_late_accept_is_told_so,
    an_accept_is_told_that_the_link_is_gone,
    a_connection_has_its_own_hook_on_either_end,
);

fn both_kinds(ends: &Ends, stateless: bool) -> ServerBuilder {
    if stateless { ends.open_server().stateless() } else { ends.open_server() }
}

async fn a_ticket_describes_its_packet(runtime: Rt) {
    for (stateless, tag) in [(false, None), (false, Some("a")), (true, None), (true, Some("b"))] {
        let ends = Ends::new(&runtime).await;
        let (server, mut desk) = Desk::listen(both_kinds(&ends, stateless));
        let options = tag.into_iter().fold(CredentialOptions::new(), CredentialOptions::tag);
        let to = server.credentials(&options).unwrap();
        let prepare = money(&runtime, &to, 258, 60);
        let reply = send(&runtime, &ends.alice, prepare.clone());

        let ticket = desk.next().await;
        assert_eq!((ticket.amount(), ticket.asset(), ticket.tag()), (60, &usd(), tag));
        assert_eq!(ticket.packet_id(), PacketId::derive(to.secret(), 258));
        assert_eq!(ticket.condition(), prepare.condition);
        let [share] = ticket.shares() else { panic!("{ticket:?}") };
        assert_eq!((share.stream, share.amount), (StreamId::new(1), 60));
        assert!((Duration::from_millis(1)..=Duration::from_secs(20)).contains(&ticket.time_left()));
        assert_eq!(server.totals().received, 0);
        ticket.accept().await.unwrap();
        assert_eq!((&*reply.await, server.totals().received), ("fulfilled", 60));
    }
}

async fn three_overlapping_packets_credit_exactly_the_limit(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let (server, mut desk) = Desk::listen(ends.server().config(Config::new().receive_max(100)));
    let to = credentials(&server);
    let replies =
        [1, 2, 3].map(|at| Box::pin(send(&runtime, &ends.alice, money(&runtime, &to, at, 100))));
    let slow = desk.next().await;
    let (first, _, others) = select_all(replies).await;
    let (second, _, last) = select_all(others).await;
    assert_eq!([first, second], ["T99", "T99"]);
    slow.accept().await.unwrap();
    assert_eq!(select_all(last).await.0, "fulfilled");
    assert_eq!((accept(&server).await.totals().received, server.totals().received), (100, 100));
    assert!(desk.is_empty());
}

async fn a_total_at_the_maximum_rejects_before_the_hook(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let (server, mut desk) = Desk::listen(ends.open_server());
    let to = credentials(&server);
    let everything = send(&runtime, &ends.alice, money(&runtime, &to, 1, u64::MAX));
    let held = desk.next().await;
    assert_eq!(send(&runtime, &ends.alice, money(&runtime, &to, 2, 1)).await, "T99");
    held.accept().await.unwrap();
    assert_eq!(everything.await, "fulfilled");
    assert_eq!(send(&runtime, &ends.alice, money(&runtime, &to, 3, 1)).await, "F99");
    assert!(desk.is_empty());
    assert_eq!(server.totals().received, u64::MAX.into());
}

async fn a_ticket_that_is_not_accepted_rejects_only_its_packet(runtime: Rt) {
    for stateless in [false, true] {
        let ends = Ends::new(&runtime).await;
        let server = both_kinds(&ends, stateless).should_fulfill(|ticket| {
            assert_ne!(ticket.amount(), 1, "a bug before the hook's future exists");
            async move {
                match ticket.amount() {
                    2 => panic!("a bug within the hook"),
                    3 => drop(ticket),
                    4 => ticket.defer(),
                    5 => ticket.reject_replay(),
                    _ => ticket.accept().await.unwrap(),
                }
            }
        });
        let server = server.listen().unwrap();
        let to = credentials(&server);
        for (amount, expected) in (1..).zip(["T99", "T99", "T99", "T99", "F99", "fulfilled"]) {
            assert_eq!(
                send(&runtime, &ends.alice, money(&runtime, &to, amount, amount)).await,
                expected
            );
        }
        let garbled =
            Prepare { data: vec![0; 40].into(), ..money(&runtime, &credentials(&server), 1, 9) };
        assert_eq!(send(&runtime, &ends.alice, garbled).await, "F06");
        let totals = server.close().await;
        assert_eq!((totals.received, totals.packets, totals.rejected), (6, 1, 6));
    }
}

async fn a_sender_outlasts_a_hook_that_fails_at_first(runtime: Rt) {
    let (ends, calls) = (Ends::new(&runtime).await, AtomicUsize::new(0));
    let server = ends.open_server().should_fulfill(move |ticket| {
        let is_down = calls.fetch_add(1, Ordering::SeqCst) < 2;
        async move { if is_down { ticket.defer() } else { ticket.accept().await.unwrap() } }
    });
    let server = server.listen().unwrap();
    ends.alice.pay(&credentials(&server), Order::send(500)).await.unwrap();
    assert_eq!(server.close().await.received, 500);
}

async fn a_refusal_closes_the_connection_with_its_reason(runtime: Rt) {
    let ends = Ends::in_hundreds(&runtime).await;
    let (server, mut desk) = Desk::listen(ends.open_server());
    let alice = ends.connect(&server).await;
    let pay = alice.pay(1000);
    desk.accept(2).await;
    desk.next().await.refuse("the account is frozen");
    assert_eq!(peer_reason(pay.await), "the account is frozen");
    assert_eq!(peer_reason(alice.connection().closed().await), "the account is frozen");
    assert_eq!((alice.totals().sent, server.totals().received), (200, 200));
}

async fn a_late_accept_is_told_so(runtime: Rt) {
    for stateless in [false, true] {
        let ends = Ends::new(&runtime).await;
        let config = Config::new().receive_max(100).ticket_timeout(Duration::from_millis(20));
        let (server, mut desk) = Desk::listen(both_kinds(&ends, stateless).config(config));
        let reply = send(&runtime, &ends.alice, money(&runtime, &credentials(&server), 1, 100));
        let (ticket, reply) = join(desk.next(), reply).await;
        assert_eq!((&*reply, ticket.time_left()), ("T99", Duration::ZERO));
        assert_eq!(ticket.accept().await, Err(AcceptError::TooLate));
        assert_eq!(server.close().await.received, 0);
    }
}

async fn an_accept_is_told_that_the_link_is_gone(runtime: Rt) {
    for stateless in [false, true] {
        let (near, far) = Form::Btp { tls: false }.pair(&runtime).await;
        let ends = Ends::over(&runtime, (near.clone(), far)).await;
        let (server, mut desk) = Desk::listen(both_kinds(&ends, stateless));
        let payment = ends.alice.pay(&credentials(&server), Order::send(100));
        let ticket = desk.next().await;
        near.close().await;
        // The server has noticed once it has no more connections to give.
        while server.accept().await.is_some() {}
        assert!(ticket.accept().await.unwrap_err().is_void());
        let totals = payment.await.unwrap_err().totals().unwrap();
        assert_eq!((totals.sent, totals.in_doubt), (0, 100));
    }
}

async fn a_connection_has_its_own_hook_on_either_end(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let (server, mut desk) = Desk::listen(ends.open_server());
    let (alice, bob) = (ends.connect(&server).await, accept(&server).await);
    let (heard, mut answers) = futures_channel::mpsc::unbounded();
    bob.connection().should_fulfill(move |ticket| {
        let heard = heard.clone();
        async move { heard.unbounded_send(ticket.accept().await.is_ok()).unwrap() }
    });
    // The server's hook still sees all money, and has the last word.
    let paying = alice.pay(100);
    desk.next().await.defer();
    assert_eq!(answers.next().await, Some(false));
    desk.next().await.accept().await.unwrap();
    paying.await.unwrap();
    assert_eq!(answers.next().await, Some(true));

    alice.connection().should_fulfill(async |ticket| ticket.refuse("no refunds"));
    alice.charge_up_to(100).unwrap();
    assert_eq!(peer_reason(bob.pay(100).await), "no refunds");
}
