//! The reasons for which a receiver rejects a Prepare, each with its ILP code.

mod hold;

pub use hold::RejectHold;
use ilpv4_packet::{Address, ErrorCode, Grounds, Reject};

use crate::{Error, Limit};

/// Why a Prepare is rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) code: ErrorCode,
    pub(crate) message: &'static str,
    /// The limit that a server counts it under.
    pub(crate) limit: Option<Limit>,
    /// What decides how long its Reject waits.
    grounds: Grounds,
}

impl Refusal {
    pub(crate) const UNREADABLE: Self =
        Self::new(ErrorCode::F06_UNEXPECTED_PAYMENT, "the packet could not be decrypted");
    pub(crate) const MALFORMED: Self =
        Self::new(ErrorCode::F00_BAD_REQUEST, "the STREAM packet is malformed");
    pub(crate) const NO_STREAM: Self =
        Self::new(ErrorCode::F00_BAD_REQUEST, "the money names no stream");
    pub(crate) const UNKNOWN_ADDRESS: Self =
        Self::new(ErrorCode::F02_UNREACHABLE, "nobody listens at this address");
    pub(crate) const OVERFLOW: Self =
        Self::new(ErrorCode::F07_CANNOT_RECEIVE, "the total would exceed 64 bits");
    pub(crate) const NO_RECEIPT: Self =
        Self::new(ErrorCode::F07_CANNOT_RECEIVE, "receipts allow no stream id above 255");
    pub(crate) const EXPIRED: Self =
        Self::new(ErrorCode::R00_TRANSFER_TIMED_OUT, "the packet has expired");
    pub(crate) const SHUTTING_DOWN: Self = Self::for_now("the receiver is shutting down");
    pub(crate) const NO_MEMORY: Self =
        Self::for_now("the receiver is short of memory").at(Limit::Memory);
    pub(crate) const BELOW_MINIMUM: Self =
        Self::firm("less arrived than the sender's minimum").on(Grounds::Unfulfillable);
    pub(crate) const UNFULFILLABLE: Self =
        Self::firm("the packet is unfulfillable").on(Grounds::Unfulfillable);
    pub(crate) const OVER_LIMIT: Self =
        Self::firm("the amount exceeds the receive limit").at(Limit::ReceiveMax).on(Grounds::Limit);
    pub(crate) const UNSEEN_STREAM: Self =
        Self::for_now("the application has not seen the stream yet").on(Grounds::Limit);
    pub(crate) const ROOM_UNKNOWN: Self =
        Self::for_now("the receiver does not know yet how much it takes");
    pub(crate) const CLOSED: Self = Self::firm("the connection is closed");
    /// Its message is part of the wire: it tells a sender that its packet has arrived before.
    pub(crate) const REPLAYED: Self =
        Self::firm("the packet was fulfilled before").on(Grounds::Replay);
    pub(crate) const DECLINED: Self = Self::firm("the receiver declined the money");
    pub(crate) const DEFERRED: Self = Self::for_now("the receiver cannot take the money now");

    const fn new(code: ErrorCode, message: &'static str) -> Self {
        Self { code, message, limit: None, grounds: Grounds::Other }
    }

    /// F99 is the one final code whose data every sender reads.
    pub(crate) const fn firm(message: &'static str) -> Self {
        Self::new(ErrorCode::F99_APPLICATION_ERROR, message)
    }

    pub(crate) const fn for_now(message: &'static str) -> Self {
        Self::new(ErrorCode::T99_APPLICATION_ERROR, message)
    }

    /// Whether `reject` gives this reason.
    pub(crate) fn is(self, reject: &Reject) -> bool {
        reject.code() == self.code && reject.message() == self.message
    }

    /// The same reason, with T99.
    pub(crate) const fn for_the_moment(self) -> Self {
        Self { code: ErrorCode::T99_APPLICATION_ERROR, ..self }
    }

    const fn on(self, grounds: Grounds) -> Self {
        Self { grounds, ..self }
    }

    pub(crate) const fn at(self, limit: Limit) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

/// A Reject with no STREAM packet in it.
pub(crate) fn plain_reject(refusal: Refusal, origin: Option<&Address>) -> Reject {
    let reject = Reject::new(refusal.code, refusal.message).with_grounds(refusal.grounds);
    match origin {
        Some(origin) => reject.with_triggered_by(origin.clone()),
        None => reject,
    }
}

/// What stands against a Prepare on a connection.
pub(crate) enum Objection {
    /// The packet is rejected, and the connection goes on.
    Reject(Refusal),
    /// The peer has broken the protocol, which closes the connection.
    Close(Error),
}

impl From<Refusal> for Objection {
    fn from(refusal: Refusal) -> Self {
        Self::Reject(refusal)
    }
}
