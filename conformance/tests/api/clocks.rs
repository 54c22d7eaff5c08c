//! Wrong clocks, and timers that fire early or not at all.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use ilp_stream_conformance::{on_every_runtime, on_simulator};
use ilp_stream_tokio::{
    Client, Config, Error, ErrorCode, Link, Order, Reject, Reply, StreamError,
    link::{MemoryLink, SharedLink},
    packet::ildcp::{self, Account},
};

use crate::{
    Rt,
    ends::{Desk, Ends, cause, client, credentials, usd},
    faults::{Faulty, capped, tap},
};

on_every_runtime!(
    a_slow_clock_is_named_and_a_longer_expiry_mends_it,
    a_link_without_ildcp_says_what_to_give,
    timers_ignore_a_step_of_the_wall_clock,
    a_busy_driver_sees_an_overdue_retry_without_its_timer,
    an_early_timer_is_armed_again_without_spinning,
);

const FIVE_MINUTES: Duration = Duration::from_secs(300);

/// A connector with a good clock: it rejects what has expired, and answers ILDCP.
fn connector(runtime: &Rt, link: impl Link) -> SharedLink {
    let runtime = runtime.clone();
    tap(link, move |prepare, link| {
        let now = runtime.timestamp();
        async move {
            if prepare.expires_at <= now {
                Ok(Reject::new(ErrorCode::R00_TRANSFER_TIMED_OUT, "expired").into())
            } else if ildcp::is_request(&prepare) {
                Ok(Account::new("test.alice".parse().unwrap(), usd()).to_fulfill().into())
            } else {
                link.send(prepare).await
            }
        }
    })
}

async fn a_slow_clock_is_named_and_a_longer_expiry_mends_it(runtime: Rt) {
    let (slow, (near, far)) = (Faulty::new(&runtime), MemoryLink::pair());
    slow.quirks().wall_clock_lag = FIVE_MINUTES;
    let near = connector(&runtime, near);
    let error = cause(Client::builder(slow.runtime()).open(near.clone()).await);
    assert!(matches!(error, StreamError::Expired(_)) && error.to_string().contains("clock"));

    let patient = Config::new().packet_expiry(2 * FIVE_MINUTES);
    let alice = Client::builder(slow.runtime()).config(patient).open(near).await.unwrap();
    assert_eq!((alice.address().as_str(), alice.asset()), ("test.alice", &usd()));
    let server = client(&runtime, "test.bob", far).await.server().stateless().listen().unwrap();
    alice.pay(&credentials(&server), Order::send(100)).await.unwrap();
}

async fn a_link_without_ildcp_says_what_to_give(runtime: Rt) {
    let (near, far) = MemoryLink::pair();
    let _bob = client(&runtime, "test.bob", far).await;
    let error = Client::builder(runtime).open(near).await.unwrap_err();
    assert!(matches!(error, Error::Ildcp(_)) && !error.is_retryable(), "{error}");
    assert_eq!(error.reject().map(Reject::code), Some(ErrorCode::F02_UNREACHABLE));
}

async fn timers_ignore_a_step_of_the_wall_clock(runtime: Rt) {
    let (stepping, (near, far)) = (Faulty::new(&runtime), MemoryLink::pair());
    let config = Config::new().packet_expiry(3 * FIVE_MINUTES).max_in_flight(1);
    let alice = client(&stepping.runtime(), "test.alice", capped(near, 100)).await;
    let ends =
        Ends { alice: alice.with_config(config), bob: client(&runtime, "test.bob", far).await };
    let (server, mut desk) = Desk::listen(ends.open_server());
    let stream = ends.connect(&server).await;
    let pay = stream.pay(200);
    // Going back would put off a retry; going forward would pass the stall and idle timeouts.
    for lag in [FIVE_MINUTES, Duration::ZERO] {
        desk.next().await.defer();
        stepping.quirks().wall_clock_lag = lag;
        desk.accept(1).await;
    }
    assert_eq!(pay.await.unwrap().totals().sent, 200);
}

/// Alice runs on `faulty`, and her first `failures` packets of 77 get T00.
async fn failing_at_first(runtime: &Rt, faulty: &Faulty, failures: usize) -> Ends {
    let ((near, far), count) = (MemoryLink::pair(), Arc::new(AtomicUsize::new(0)));
    let near = tap(near, move |prepare, link| {
        let fails = prepare.amount == 77 && count.fetch_add(1, SeqCst) < failures;
        async move {
            let busy = Reply::from(Reject::new(ErrorCode::T00_INTERNAL_ERROR, "busy"));
            if fails { Ok(busy) } else { link.send(prepare).await }
        }
    });
    let alice = client(&faulty.runtime(), "test.alice", near).await;
    Ends { alice, bob: client(runtime, "test.bob", far).await }
}

async fn a_busy_driver_sees_an_overdue_retry_without_its_timer(runtime: Rt) {
    let faulty = Faulty::new(&runtime);
    faulty.quirks().timers_never_fire = true;
    let ends = failing_at_first(&runtime, &faulty, 1).await;
    let server = ends.open_server().listen().unwrap();
    let stream = ends.connect(&server).await;
    let mut pay = stream.pay(77);
    let report = loop {
        (0..1000).for_each(|_| stream.charge_up_to(1).unwrap());
        if let Some(ending) = runtime.timeout(Duration::from_millis(1), &mut pay).await {
            break ending.unwrap();
        }
    };
    assert_eq!(report.totals().sent, 77);
}

/// A wake that comes late makes the slack start over, so on a real clock the count depends on the
/// machine's load. Spinning would arm thousands.
async fn an_early_timer_is_armed_again_without_spinning(runtime: Rt) {
    let armed = timers_for_two_retries(runtime).await;
    assert!(armed < 200, "{armed} timers for two retries");
}

#[test]
fn in_virtual_time_early_timers_cost_few_more() {
    on_simulator(async |runtime| {
        let armed = timers_for_two_retries(runtime).await;
        assert!(armed < 30, "{armed} timers for two retries");
    });
}

async fn timers_for_two_retries(runtime: Rt) -> usize {
    let faulty = Faulty::new(&runtime);
    faulty.quirks().timers_fire_early_by = Duration::from_millis(20);
    let ends = failing_at_first(&runtime, &faulty, 2).await;
    let server = ends.open_server().listen().unwrap();
    ends.connect(&server).await.pay(77).await.unwrap();
    faulty.quirks().timers_armed
}
