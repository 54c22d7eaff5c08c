//! `ServerBuilder::room`, and a server that has nothing but a hook.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::pending;
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    CredentialOptions, Decline, Error, Order, Room, ServerBuilder, StreamError, Ticket,
};

use crate::{
    Rt,
    ends::{Ends, cause, credentials},
};

on_every_runtime!(
    a_lookup_and_a_hook_keep_one_limit,
    a_lookup_that_fails_or_panics_is_asked_again,
    a_stuck_lookup_is_called_once_and_fails_no_payment,
    a_server_that_accepts_nothing_takes_stream_after_stream,
);

fn both_kinds(ends: &Ends, stateless: bool) -> ServerBuilder {
    if stateless { ends.open_server().stateless() } else { ends.open_server() }
}

async fn take(ticket: Ticket) {
    ticket.accept().await.unwrap();
}

async fn a_lookup_and_a_hook_keep_one_limit(runtime: Rt) {
    let room = |received| match received {
        1000.. => Room::closed(Decline::Paid),
        _ => Room::new(1000, received),
    };
    for stateless in [false, true] {
        let (ends, received) = (Ends::in_hundreds(&runtime).await, Arc::new(Mutex::new(0)));
        let (books, seen, clock) = (received.clone(), received.clone(), runtime.clone());
        let builder = both_kinds(&ends, stateless).room(move |query| {
            assert_eq!(query.tag(), Some("order"));
            let (seen, pause) = (seen.clone(), clock.sleep(Duration::from_millis(20)));
            async move {
                pause.await;
                Ok::<_, String>(room(*seen.lock().unwrap()))
            }
        });
        let builder = builder.should_fulfill(move |ticket| {
            let mut received = books.lock().unwrap();
            if room(*received).takes(ticket.amount()) {
                *received += ticket.amount();
                drop(ticket.accept_with_room(Room::new(1000, *received), Vec::new()));
            } else {
                ticket.limit_to(room(*received));
            }
            async {}
        });
        let server = builder.listen().unwrap();
        let to = || server.credentials(&CredentialOptions::new().tag("order")).unwrap();
        ends.alice.pay(&to(), Order::send(250)).await.unwrap();
        let too_large = cause(ends.alice.pay(&to(), Order::send(751)).await);
        assert!(matches!(too_large, StreamError::ReceiverLimit { room: 750, .. }), "{too_large}");
        assert_eq!(*received.lock().unwrap(), 250);

        let stream = ends.alice.open_connection(&to()).await.unwrap().open_stream().await.unwrap();
        stream.pay_up_to(5000).unwrap();
        assert_eq!(cause(stream.connection().closed().await).decline(), Some(Decline::Paid));
        assert_eq!((stream.totals().delivered, server.totals().received), (750, 1000));
    }
}

async fn a_lookup_that_fails_or_panics_is_asked_again(runtime: Rt) {
    for stateless in [false, true] {
        let (ends, calls) = (Ends::new(&runtime).await, AtomicUsize::new(0));
        let builder = both_kinds(&ends, stateless).room(move |_| {
            let call = calls.fetch_add(1, SeqCst);
            async move {
                assert!(call != 0, "the lookup has a bug");
                if call == 1 { Err("the database is down") } else { Ok(Room::new(10, 0)) }
            }
        });
        let server = builder.should_fulfill(take).listen().unwrap();
        let refusal = cause(ends.alice.pay(&credentials(&server), Order::send(11)).await);
        assert!(matches!(refusal, StreamError::ReceiverLimit { room: 10, .. }), "{refusal}");
    }
    let unguarded = Ends::new(&runtime).await.server().stateless();
    let unguarded = unguarded.room(|_| async { Ok::<_, String>(Room::new(10, 0)) });
    assert!(matches!(unguarded.listen(), Err(Error::Listen(_))));
}

async fn a_stuck_lookup_is_called_once_and_fails_no_payment(runtime: Rt) {
    for stateless in [false, true] {
        let (ends, calls) = (Ends::new(&runtime).await, Arc::new(AtomicUsize::new(0)));
        let config = ilp_stream_tokio::Config::new().receive_max(u64::MAX);
        let config = config.lookup_timeout(Duration::from_millis(300));
        let counter = calls.clone();
        let builder = both_kinds(&ends, stateless).config(config).room(move |_| {
            counter.fetch_add(1, SeqCst);
            pending::<Result<Room, String>>()
        });
        let builder = builder.should_fulfill(async |ticket| ticket.accept().await.unwrap_or(()));
        let server = builder.listen().unwrap();
        ends.alice.pay(&credentials(&server), Order::send(100)).await.unwrap();
        assert_eq!((server.close().await.received, calls.load(SeqCst)), (100, 1));
    }
}

async fn a_server_that_accepts_nothing_takes_stream_after_stream(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let server = ends.open_server().should_fulfill(take).listen().unwrap();
    let connection = ends.alice.open_connection(&credentials(&server)).await.unwrap();
    for _ in 0..25 {
        let stream = connection.open_stream().await.unwrap();
        stream.write_all(b"unread").await.unwrap();
        stream.pay(4).await.unwrap();
        stream.close().await.unwrap();
    }
    assert_eq!(server.totals().received, 100);

    // An application that comes late finds the streams that were not in the way.
    let stream = server.accept().await.unwrap().accept_stream().await.unwrap();
    assert_eq!((stream.totals().received, stream.read(&mut [0; 9]).await.unwrap()), (4, 6));
}
