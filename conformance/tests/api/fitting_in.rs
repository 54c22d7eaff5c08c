//! The traits that a Rust program expects of the API.

use std::{
    error::Error,
    time::{Duration, UNIX_EPOCH},
};

use futures_util::StreamExt;
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Condition, CredentialOptions, ErrorCode, Fulfillment, Order, Reject, Timestamp,
};

use crate::{Rt, ends::Ends, raw_packets::prepare};

on_every_runtime!(accept_and_progress_are_streams, a_reject_is_the_source_of_its_error);

async fn accept_and_progress_are_streams(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let server = ends.open_server().listen().unwrap();
    let to = server.credentials(&CredentialOptions::new().tag("streams")).unwrap();
    let payment = ends.alice.pay(&to, Order::send(1000));
    let updates: Vec<_> = payment.updates().collect().await;
    assert_eq!(updates.last().unwrap().sent, 1000);

    let mut incoming = server.incoming();
    let connection = incoming.next().await.unwrap();
    assert_eq!(connection.tag().as_deref(), Some("streams"));
    let received = connection.incoming().map(|stream| stream.totals().received);
    assert_eq!(received.collect::<Vec<_>>().await, [1000]);
    server.close().await;
    assert!(incoming.next().await.is_none() && incoming.next().await.is_none());
}

async fn a_reject_is_the_source_of_its_error(runtime: Rt) {
    let ends = Ends::new(&runtime).await;
    let error =
        ends.alice.send_packet(prepare(&runtime, Duration::from_secs(60))).await.unwrap_err();
    let reject: &Reject = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(reject.code(), ErrorCode::F02_UNREACHABLE);
    assert_eq!(error.stream_error().unwrap().source().unwrap().to_string(), reject.to_string());
}

#[test]
fn hashes_and_times_convert_from_their_std_types() {
    assert_eq!(Fulfillment::from([7; 32]).as_bytes(), Condition::from([7; 32]).as_bytes());
    let (a_bit, ages) = (Duration::from_micros(1500), Duration::from_secs(1 << 39));
    let times = [UNIX_EPOCH + a_bit, UNIX_EPOCH - a_bit, UNIX_EPOCH + ages];
    assert_eq!(
        times.map(|time| Timestamp::from(time).to_string()),
        ["1970-01-01T00:00:00.001Z", "1969-12-31T23:59:59.998Z", "9999-12-31T23:59:59.999Z"]
    );
}
