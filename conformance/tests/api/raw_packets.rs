//! `send_packet`: one Prepare, sent once.

use std::time::Duration;

use futures_util::future::join;
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Client, Error, ErrorCode, Fulfill, Fulfillment, Link, Prepare, Reject, Reply, StreamError,
    condition_of, link::MemoryLink,
};

use crate::{
    Rt,
    ends::{cause, client},
};

on_every_runtime!(
    a_fulfillment_is_checked_and_a_reject_is_given,
    silence_and_expiry_each_end_once_and_the_client_goes_on,
    a_closed_link_sends_nothing,
);

const PREIMAGE: Fulfillment = Fulfillment::new([7; 32]);

pub(crate) fn prepare(runtime: &Rt, lifetime: Duration) -> Prepare {
    Prepare {
        destination: "test.bob".parse().unwrap(),
        amount: 100,
        condition: condition_of(&PREIMAGE),
        expires_at: runtime.timestamp().saturating_add(lifetime),
        data: "ping".into(),
    }
}

pub(crate) fn pong() -> Fulfill {
    Fulfill { fulfillment: PREIMAGE, data: "pong".into() }
}

async fn exchange(
    runtime: &Rt,
    alice: &Client,
    far: &MemoryLink,
    reply: Reply,
) -> Result<Fulfill, Error> {
    let sent = prepare(runtime, Duration::from_secs(60));
    let answer = async {
        let (arrived, responder) = far.receive().await.unwrap().into_parts();
        assert_eq!(arrived, sent);
        responder.respond(reply);
    };
    join(alice.send_packet(sent.clone()), answer).await.0
}

async fn a_fulfillment_is_checked_and_a_reject_is_given(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let alice = client(&runtime, "test.alice", near).await;
    assert_eq!(exchange(&runtime, &alice, &far, pong().into()).await.unwrap(), pong());

    let wrong = Fulfill { fulfillment: Fulfillment::new([8; 32]), ..pong() };
    let answer = exchange(&runtime, &alice, &far, wrong.into()).await;
    assert!(answer.as_ref().is_err_and(|error| error.is_in_doubt() && !error.is_retryable()));
    assert_eq!(cause(answer), StreamError::WrongFulfillment);

    let reject =
        Reject::new(ErrorCode::T04_INSUFFICIENT_LIQUIDITY, "later").with_data("why".into());
    let error = exchange(&runtime, &alice, &far, reject.clone().into()).await.unwrap_err();
    assert_eq!(
        (error.reject(), error.is_retryable(), error.is_in_doubt()),
        (Some(&reject), true, false)
    );

    let huge =
        Prepare { data: vec![0; 32_768].into(), ..prepare(&runtime, Duration::from_secs(60)) };
    assert!(matches!(cause(alice.send_packet(huge).await), StreamError::TooLarge(_)));
}

async fn silence_and_expiry_each_end_once_and_the_client_goes_on(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let alice = client(&runtime, "test.alice", near).await;
    let unanswered = alice.send_packet(prepare(&runtime, Duration::from_secs(1)));
    let (ending, _held) = join(unanswered, far.receive()).await;
    let error = ending.unwrap_err();
    assert!(error.is_in_doubt() && !error.is_retryable() && error.reject().is_none(), "{error}");

    let error = alice.send_packet(prepare(&runtime, Duration::ZERO)).await.unwrap_err();
    assert_eq!(error.reject().map(Reject::code), Some(ErrorCode::R00_TRANSFER_TIMED_OUT));
    assert!(!error.is_in_doubt());
    // This would be given the expired packet, or the first one again, had either been sent.
    exchange(&runtime, &alice, &far, pong().into()).await.unwrap();
}

async fn a_closed_link_sends_nothing(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let alice = client(&runtime, "test.alice", near).await;
    alice.close().await;
    let error = alice.send_packet(prepare(&runtime, Duration::from_secs(60))).await.unwrap_err();
    assert!(!error.is_in_doubt() && !error.is_retryable(), "{error}");
    assert!(far.receive().await.is_none());
    assert!(matches!(alice.server().listen(), Err(Error::Listen(_))));
}
