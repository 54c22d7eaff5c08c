//! The retry policy: what each way of failing calls for.

use alloc::sync::Arc;

use ilpv4_packet::{AmountTooLarge, ErrorClass, ErrorCode, Reject};

use super::{backoff::Severity, response::Disposition};
use crate::Error;

/// The kinds of failure, by the reaction that each calls for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Setback {
    /// Send smaller packets.
    TooLarge(Option<AmountTooLarge>),
    /// Send smaller or fewer packets.
    NoLiquidity,
    /// Send fewer packets.
    Busy,
    /// Back off.
    Fault,
    /// Back off, and give up if the peer has never been reached.
    Expired,
    /// Too little arrived. Look at the rate again, and give up if it persists.
    Shortfall,
    /// The receiver said no, perhaps over its limit. Back off.
    Declined,
    /// Give up: no later packet would fare better.
    Final,
}

impl Setback {
    pub(super) fn severity(self) -> Severity {
        if matches!(self, Self::Shortfall | Self::Expired) {
            Severity::Suspicious
        } else {
            Severity::Passing
        }
    }
}

/// Gives the reaction to a failed packet of `amount`, and the error to report if it persists.
pub(super) fn classify(disposition: Disposition<'_>, amount: u64) -> (Setback, Error) {
    let reject = match disposition {
        Disposition::Rejected(reject) => reject,
        Disposition::Fulfilled | Disposition::WrongFulfillment => {
            return (Setback::Fault, Error::WrongFulfillment);
        }
        Disposition::NotSent(why) | Disposition::Lost(why) => {
            return (Setback::Fault, Error::LinkFailed(why.into()));
        }
        Disposition::Refused(why) => return (Setback::Final, Error::LinkRefused(why.into())),
        Disposition::Withheld => {
            return (
                Setback::Fault,
                Error::JournalFailed("its writes take half of a packet's life".into()),
            );
        }
        Disposition::TimedOut => return (Setback::Fault, Error::NoReply),
    };
    let kept = detach(reject);
    let setback = match reject.code() {
        ErrorCode::F06_UNEXPECTED_PAYMENT => return (Setback::Final, Error::WrongSecret(kept)),
        ErrorCode::R00_TRANSFER_TIMED_OUT | ErrorCode::R02_INSUFFICIENT_TIMEOUT => {
            return (Setback::Expired, Error::Expired(kept));
        }
        ErrorCode::F08_AMOUNT_TOO_LARGE if amount > 0 => {
            Setback::TooLarge(reject.amount_too_large())
        }
        // No amount is smaller than zero, so this one contradicts itself.
        ErrorCode::F08_AMOUNT_TOO_LARGE => Setback::Fault,
        ErrorCode::T04_INSUFFICIENT_LIQUIDITY if amount > 0 => Setback::NoLiquidity,
        ErrorCode::T02_PEER_BUSY
        | ErrorCode::T03_CONNECTOR_BUSY
        | ErrorCode::T04_INSUFFICIENT_LIQUIDITY
        | ErrorCode::T05_RATE_LIMITED => Setback::Busy,
        ErrorCode::F99_APPLICATION_ERROR
        | ErrorCode::F04_INSUFFICIENT_DESTINATION_AMOUNT
        | ErrorCode::F05_WRONG_CONDITION => Setback::Declined,
        code if code.class() == ErrorClass::Final => Setback::Final,
        _ => Setback::Fault,
    };
    (setback, Error::Rejected(kept))
}

/// A copy without the data, which does not keep the link's read buffer alive.
fn detach(reject: &Reject) -> Arc<Reject> {
    let copy = Reject::new(reject.code(), reject.message().into_owned());
    Arc::new(match reject.triggered_by().and_then(|origin| origin.as_bytes().try_into().ok()) {
        Some(origin) => copy.with_triggered_by(origin),
        None => copy,
    })
}

#[cfg(test)]
mod tests;
