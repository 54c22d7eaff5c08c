//! What every link promises, in every form.

use std::pin::pin;

use futures_util::{
    FutureExt, StreamExt,
    future::{join, join_all, join3, select},
    stream,
};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Link,
    link::{Handover, LinkErrorKind, SharedLink},
};

use crate::{
    Rt,
    clock::Clock,
    packets::*,
    pairs::{FORMS, Form},
};

on_every_runtime!(
    pipelined_replies_find_their_prepares_in_both_directions,
    the_largest_packets_pass,
    more_prepares_than_connections_all_get_through,
    a_flushed_fulfill_survives_the_close,
    a_dropped_prepare_is_answered,
    dropping_the_handles_ends_every_task,
);

async fn pipelined_replies_find_their_prepares_in_both_directions(runtime: Rt) {
    const WINDOW: usize = 20;
    async fn one_way(sender: &SharedLink, receiver: &SharedLink) {
        let send =
            stream::iter(0..10 * WINDOW as u64).for_each_concurrent(WINDOW, async |amount| {
                sender.ready().await;
                assert_eq!(sender.send(prepare(amount)).await.unwrap(), fulfill(amount));
            });
        // Nothing is answered until the whole window has arrived, and then the last is first.
        let answer = async {
            for _ in 0..10 {
                let window = stream::iter(0..WINDOW).then(|_| receiver.receive());
                window.collect::<Vec<_>>().await.into_iter().rev().flatten().for_each(fulfil);
            }
        };
        join(send, answer).await;
    }
    for form in FORMS {
        let (left, right) = form.pair(&runtime).await;
        assert!(left.can_receive() && right.can_receive());
        join(one_way(&left, &right), one_way(&right, &left)).await;
    }
}

async fn more_prepares_than_connections_all_get_through(runtime: Rt) {
    for form in FORMS.into_iter().filter(|form| matches!(form, Form::Http { tls: false, .. })) {
        let (left, right) = form.pair(&runtime).await;
        let send = join_all((0..400).map(|amount| left.send(prepare(amount))));
        let answer = stream::iter(0..400).for_each(|_| fulfil_next(&right));
        let replies = join(send, answer).await.0.into_iter().map(Result::unwrap);
        assert!(replies.eq((0..400).map(fulfill)));
    }
}

async fn the_largest_packets_pass(runtime: Rt) {
    let (request, reply) = largest();
    for form in FORMS {
        let (left, right) = form.pair(&runtime).await;
        let answer = async {
            let (received, responder) = right.receive().await.unwrap().into_parts();
            assert_eq!(received, request);
            responder.respond_confirmed(reply.clone()).await
        };
        let (outcome, handover) = join(left.send(request.clone()), answer).await;
        assert_eq!((&outcome.unwrap(), handover), (&reply, Handover::Sent));
    }
}

async fn a_flushed_fulfill_survives_the_close(runtime: Rt) {
    for form in FORMS {
        for swap in [false, true] {
            let (left, right) = form.pair(&runtime).await;
            let (sender, receiver) = if swap { (right, left) } else { (left, right) };
            let answer_and_leave = async {
                let (_, responder) = receiver.receive().await.unwrap().into_parts();
                let mut handover = pin!(responder.respond_confirmed(fulfill(50)));
                receiver.flush().await;
                if form != Form::Memory {
                    assert_eq!(handover.as_mut().now_or_never(), Some(Handover::Sent));
                }
                receiver.close().await;
            };
            assert_eq!(
                join(sender.send(prepare(50)), answer_and_leave).await.0.unwrap(),
                fulfill(50)
            );
            assert!(receiver.receive().await.is_none());
            let error = receiver.send(prepare(1)).await.unwrap_err();
            assert_eq!(fate(&error), (Fate::Refused, LinkErrorKind::Closed));
        }
    }
}

async fn a_dropped_prepare_is_answered(runtime: Rt) {
    for form in FORMS {
        let (left, right) = form.pair(&runtime).await;
        let (reply, ()) = join(left.send(prepare(1)), right.receive().map(drop)).await;
        assert_eq!(code(&reply.unwrap()), "Internal Error");

        // The other way round: the sender leaves, and the late reply reaches nobody else.
        let (send, receive) = (Box::pin(left.send(prepare(2))), Box::pin(right.receive()));
        let futures_util::future::Either::Right((late, send)) = select(send, receive).await else {
            panic!("answered by nobody");
        };
        drop(send);
        let (next, ..) =
            join3(left.send(prepare(3)), async { fulfil(late.unwrap()) }, fulfil_next(&right))
                .await;
        assert_eq!(next.unwrap(), fulfill(3));
    }
}

async fn dropping_the_handles_ends_every_task(runtime: Rt) {
    for form in FORMS {
        let clock = Clock::stopped(&runtime);
        let (left, right) = form.pair_relayed_on(&clock.runtime(), &runtime).await;
        assert_pays(&left, &right, 1).await;
        assert_pays(&right, &left, 2).await;
        drop((left, right));
        clock.run(std::time::Duration::from_millis(100), clock.all_tasks_ended()).await;
    }
}
