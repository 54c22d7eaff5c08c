//! `Retry-After` and `Keep-Alive`: when a peer may be asked again, and on which connection.

use std::{pin::pin, sync::Mutex, time::Duration};

use futures_util::{
    AsyncWriteExt, FutureExt,
    future::{join, select},
};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Asset, Client, Credentials, Link, Order, SharedSecret,
    link::{Handover, HttpConfig, HttpLink, LinkErrorKind},
    spsp::{Refusal, SpspListener, SpspListenerConfig},
};

use crate::{
    Rt,
    clock::Clock,
    http::{BEARER, sender},
    http_callback::{self, with_id},
    packets::*,
    pairs::{TOKEN, any_port},
    raw::Tcp,
};

on_every_runtime!(
    no_prepare_leaves_before_retry_after,
    a_sender_that_is_always_told_to_wait_asks_seldom_and_gives_up,
    a_callback_waits_for_retry_after_unless_that_outlasts_it,
    listeners_keep_connections_for_the_time_that_they_announce,
    a_connection_is_not_used_near_the_end_of_its_keep_alive,
);

const SECOND: Duration = Duration::from_secs(1);

async fn no_prepare_leaves_before_retry_after(runtime: Rt) {
    let clock = Clock::stopped(&runtime);
    let (link, port) = sender(&clock.runtime(), 8).await;
    for (status, value, seconds) in [
        (429, "3", 3),
        (503, "2", 2),
        (429, "99999999999999999999999", 60),
        (429, "Tue, 31 Dec 2999 23:59:59 GMT", 60),
        (429, "Thu, 01 Jan 1970 00:00:01 GMT", 0),
        (429, "-3", 0),
        (500, "3", 0),
    ] {
        let headers = format!("Retry-After: {value}\r\nConnection: close\r\n");
        let script = async { port.accept().await.answer(status, &headers, b"").await };
        let error = join(link.send(prepare(1)), script).await.0.unwrap_err();
        assert_eq!(error.is_in_doubt(), status != 429);
        let mut ready = pin!(link.ready());
        for _ in 0..seconds {
            assert!(ready.as_mut().now_or_never().is_none(), "{value}");
            let error = link.send(prepare(1)).now_or_never().unwrap().unwrap_err();
            assert_eq!(fate(&error), (Fate::NotSent, LinkErrorKind::Unavailable));
            clock.advance(SECOND);
        }
        ready.await;
    }
}

async fn a_sender_that_is_always_told_to_wait_asks_seldom_and_gives_up(runtime: Rt) {
    for (is_payment, seconds) in [(true, 3), (false, 3), (true, 60), (false, 60)] {
        let clock = Clock::stopped_wall_too(&runtime);
        let stopped = clock.runtime();
        // With one request at a time, none is under way when a pause begins.
        let (link, port) = sender(&stopped, 1).await;
        let builder = Client::builder(stopped.clone());
        let builder = builder.account("test.alice".parse().unwrap(), Asset::new("USD", 2));
        let client = builder.open(link).await.unwrap();
        let to = Credentials::new("test.bob".parse().unwrap(), SharedSecret::new([1; 32]));
        let asked_at = Mutex::new(Vec::new());
        let refuse = async {
            let refusal = format!(
                "HTTP/1.1 429 X\r\nRetry-After: {seconds}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            );
            loop {
                let mut server = port.accept().await;
                if server.try_read_http().await.is_some() {
                    asked_at.lock().unwrap().push(stopped.now());
                    let _ = server.0.write_all(refusal.as_bytes()).await;
                }
            }
        };
        let send = async {
            let error = match is_payment {
                true => client.pay(&to, Order::send(100)).await.unwrap_err(),
                false => client.open_connection(&to).await.unwrap_err(),
            };
            assert_eq!(error.totals().map_or(0, |totals| totals.in_doubt), 0);
        };
        let mut both = select(Box::pin(send), Box::pin(refuse));
        while asked_at.lock().unwrap().is_empty() {
            assert!(runtime.timeout(SECOND / 200, &mut both).await.is_none());
        }
        clock.run(SECOND, both).await;
        let asked_at = asked_at.lock().unwrap();
        assert!(asked_at.is_sorted_by(|first, next| *first + seconds * SECOND <= *next));
    }
}

async fn a_callback_waits_for_retry_after_unless_that_outlasts_it(runtime: Rt) {
    let clock = Clock::stopped(&runtime);
    let stopped = clock.runtime();
    let (link, port, mut client) = http_callback::open(&stopped).await;
    for (seconds, is_heeded) in [(3, true), (60, false)] {
        client.post(&with_id(&seconds.to_string()), &prepare(1).to_bytes()).await;
        let (_, responder) = link.receive().await.unwrap().into_parts();
        let (handover, began) = (responder.respond_confirmed(fulfill(1)), stopped.now());
        let headers = format!("Retry-After: {seconds}\r\nConnection: close\r\n");
        let mut server = port.accept().await;
        server.answer(429, &headers, b"").await;
        server.ended().await;
        let mut server = clock.run(SECOND / 20, port.accept()).await;
        assert_eq!(stopped.now() - began >= seconds * SECOND, is_heeded);
        server.answer(200, "Connection: close\r\n", b"").await;
        assert_eq!(handover.await, Handover::Sent);
    }
}

async fn listeners_keep_connections_for_the_time_that_they_announce(runtime: Rt) {
    let clock = Clock::stopped(&runtime);
    let stopped = clock.runtime();
    for setting in [None, Some(620 * SECOND), Some(2 * SECOND)] {
        let config = HttpConfig::receive_only(any_port()).token(TOKEN);
        let config = setting.into_iter().fold(config, HttpConfig::keep_alive);
        let link = HttpLink::open(stopped.clone(), config).await.unwrap();
        let config = SpspListenerConfig::new(any_port());
        let config = setting.into_iter().fold(config, SpspListenerConfig::keep_alive);
        let spsp = SpspListener::bind(stopped.clone(), config, |_| Err(Refusal::UnknownReceiver));
        let spsp = spsp.await.unwrap();

        for (address, default) in [(link.local_addr().unwrap(), 75), (spsp.local_addr(), 10)] {
            let time = setting.unwrap_or(default * SECOND);
            let mut client = Tcp::connect(&runtime, address).await;
            for _ in 0..2 {
                let announced = format!("timeout={}", time.as_secs());
                assert_eq!(client.post(BEARER, b"").await.header("keep-alive"), Some(&*announced));
                clock.advance(time - SECOND);
                runtime.sleep(Duration::from_millis(20)).await;
            }
            clock.advance(SECOND);
            clock.run(SECOND / 100, client.ended()).await;
        }
    }
}

async fn a_connection_is_not_used_near_the_end_of_its_keep_alive(runtime: Rt) {
    let clock = Clock::stopped(&runtime);
    let (link, port) = sender(&clock.runtime(), 8).await;
    let (headers, reply) = ("Keep-Alive: max=9, timeout=3\r\n", fulfill(1).to_bytes());
    let mut servers = Vec::new();
    for (is_new, idle_ms) in [(true, 1900), (false, 2100), (true, 0)] {
        let script = async {
            if is_new {
                servers.push(port.accept().await);
            }
            servers.last_mut().unwrap().answer(200, headers, &reply).await;
        };
        join(link.send(prepare(1)), script).await.0.unwrap();
        clock.advance(Duration::from_millis(idle_ms));
    }
}
