//! Packets that show where they came from.

use futures_util::future::join;
use ilp_stream_tokio::{
    Link,
    link::{Incoming, LinkError, LinkErrorKind, SendError},
    packet::{
        Address, Condition, ErrorCode, Fulfill, Fulfillment, MAX_INCOMING_DATA_LEN, Prepare,
        Reject, Reply, Timestamp,
        btp::{self, Kind},
    },
};

pub(crate) fn prepare(amount: u64) -> Prepare {
    Prepare {
        destination: "test.receiver".parse().unwrap(),
        amount,
        condition: Condition::new([1; 32]),
        expires_at: Timestamp::from_unix_millis(4_000_000_000_000),
        data: amount.to_string().into(),
    }
}

/// The Fulfill that belongs to `prepare(amount)`, and to no other.
pub(crate) fn fulfill(amount: u64) -> Reply {
    Fulfill { fulfillment: Fulfillment::new([2; 32]), data: amount.to_string().into() }.into()
}

pub(crate) fn largest() -> (Prepare, Reply) {
    let destination: Address = format!("test.{}", "a".repeat(1018)).parse().unwrap();
    let data = vec![7; MAX_INCOMING_DATA_LEN];
    let reject = Reject::new(ErrorCode::F99_APPLICATION_ERROR, "m".repeat(Reject::MAX_MESSAGE_LEN))
        .with_triggered_by(destination.clone())
        .with_data(data.clone().into());
    (Prepare { destination, data: data.into(), ..prepare(1) }, reject.into())
}

pub(crate) fn btp_error(request_id: u32, code: ErrorCode) -> btp::Packet {
    let (name, data) = ("Error".into(), "no handler".into());
    let error = btp::Error { code, name, triggered_at: Timestamp::default(), data };
    btp::Packet { request_id, kind: Kind::Error(error), entries: Vec::new() }
}

pub(crate) fn fulfil(incoming: Incoming) {
    let (prepare, responder) = incoming.into_parts();
    responder.respond(fulfill(prepare.amount));
}

pub(crate) async fn fulfil_next(link: &impl Link) {
    fulfil(link.receive().await.unwrap());
}

pub(crate) async fn assert_pays(sender: &impl Link, receiver: &impl Link, amount: u64) {
    let send = async { assert_eq!(sender.send(prepare(amount)).await.unwrap(), fulfill(amount)) };
    join(send, fulfil_next(receiver)).await;
}

pub(crate) fn code(reply: &Reply) -> &str {
    match reply {
        Reply::Fulfill(_) => "fulfilled",
        Reply::Reject(reject) => reject.code().name().unwrap(),
    }
}

pub(crate) fn is_t99(reply: &Reply) -> bool {
    matches!(reply, Reply::Reject(reject) if reject.code() == ErrorCode::T99_APPLICATION_ERROR)
}

#[derive(Debug, PartialEq)]
pub(crate) enum Fate {
    NotSent,
    Refused,
    Lost,
}

pub(crate) fn fate(error: &SendError) -> (Fate, LinkErrorKind) {
    let fate = match (error.is_in_doubt(), error.is_retryable()) {
        (true, _) => Fate::Lost,
        (false, true) => Fate::NotSent,
        (false, false) => Fate::Refused,
    };
    (fate, error.get_ref().downcast_ref::<LinkError>().unwrap().kind())
}
