//! A link that never has room again.

use std::{fmt::Debug, future::pending, time::Duration};

use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Config, Error, Link, Order, Prepare, Server, StreamError, link::MemoryLink,
};

use crate::{
    Rt,
    clock::Clock,
    ends::{Ends, client, credentials},
    faults::Sent,
};

on_every_runtime!(
    a_pay_on_a_full_link_fails_at_the_stall_timeout,
    a_payment_on_a_full_link_fails_at_the_stall_timeout
);

/// Longer than the default, so that an early failure shows that the setting was not the cause.
const STALL_TIMEOUT: Duration = Duration::from_secs(40);

/// Carries what it is given, but is never ready. A sender asks only after its first Prepares.
struct Full(MemoryLink);

impl Link for Full {
    async fn send(&self, prepare: Prepare) -> Sent {
        self.0.send(prepare).await
    }

    async fn ready(&self) {
        pending().await
    }
}

/// Alice's clock moves only when the test says so, and all her other timers are far off.
async fn over_a_full_link(runtime: &Rt) -> (Ends, Server, Clock) {
    let (clock, (near, far)) = (Clock::stopped(runtime), MemoryLink::pair());
    let day = Duration::from_secs(86_400);
    let config = Config::new().stall_timeout(STALL_TIMEOUT).packet_expiry(day).idle_timeout(None);
    let alice = client(&clock.runtime(), "test.alice", Full(near)).await.with_config(config);
    let ends = Ends { alice, bob: client(runtime, "test.bob", far).await };
    let server = ends.open_server().listen().unwrap();
    (ends, server, clock)
}

async fn assert_stalls<T: Debug>(clock: &Clock, call: impl Future<Output = Result<T, Error>>) {
    let began = clock.runtime().now();
    let error = clock.run(Duration::from_secs(1), call).await.unwrap_err();
    assert!(clock.runtime().now() - began >= STALL_TIMEOUT, "{error}");
    let Some(StreamError::Stalled(cause)) = error.stream_error() else { panic!("{error}") };
    assert!(matches!(**cause, StreamError::LinkFailed(_)) && error.is_retryable(), "{error}");
    let source = std::error::Error::source(&error).map(ToString::to_string);
    assert_eq!(source, Some(cause.to_string()));
    let totals = error.totals().unwrap();
    assert_eq!((totals.sent, totals.in_doubt, totals.unsent), (0, 0, 100));
}

async fn a_pay_on_a_full_link_fails_at_the_stall_timeout(runtime: Rt) {
    let (ends, server, clock) = over_a_full_link(&runtime).await;
    let stream = ends.connect(&server).await;
    assert_stalls(&clock, stream.pay(100)).await;
}

async fn a_payment_on_a_full_link_fails_at_the_stall_timeout(runtime: Rt) {
    let (ends, server, clock) = over_a_full_link(&runtime).await;
    let payment = ends.alice.pay(&credentials(&server), Order::send(100));
    // The first reply must be in, or the payment could stall for want of that.
    while payment.stats().round_trip().is_none() {
        runtime.sleep(Duration::from_millis(1)).await;
    }
    assert_stalls(&clock, payment.finished()).await;
}
