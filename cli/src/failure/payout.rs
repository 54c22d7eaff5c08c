//! Why a payment or a payout is not complete, in the words of the command line.

use ilp_stream_ledger::{
    Ledger,
    payouts::{Cause, Outcome},
};
use ilp_stream_tokio::{Asset, Error, Goal, Ratio, StreamError, link::SendError};

use super::{Failure, hints};
use crate::{
    amount::{real_rate, real_units, units_of},
    ledger::cannot_use,
};

impl Failure {
    /// `None` if it is complete. `theirs` is the receiver's asset, which a journal lacks until a
    /// quote has gone ahead.
    pub(crate) fn of_payout(
        outcome: &Outcome,
        theirs: Option<&Asset>,
        ledger: &Ledger,
    ) -> Option<Self> {
        let (cause, payment) = (outcome.error.as_deref()?, outcome.payment.as_ref());
        let failure = match (cause, payment.filter(|payment| payment.intent().is_priced())) {
            (Cause::Payment(error), Some(payment)) if error.stream_error().is_some() => {
                let theirs = theirs.or(payment.delivery_asset());
                Self::of_payment(error, payment.intent().goal(), payment.intent().asset(), theirs)
            }
            _ => Self::of_cause(cause, ledger),
        };
        let mut failure = failure.retryable(outcome.is_retryable());
        let mut doubts = payment.into_iter().flat_map(|it| it.history().open_records());
        if matches!(cause, Cause::Payment(error) if error.stream_error() == Some(&StreamError::InDoubt))
        {
            let is_denied = doubts.any(|doubt| doubt.receiver_says.is_some());
            failure = failure.hint(if is_denied { hints::DENIED } else { hints::UNANSWERED });
        }
        Some(failure.journalled())
    }

    /// A link that could not be opened, in a form that [`of_cause`](Self::of_cause) turns back.
    /// The form tells the ledger whether to run the payment again.
    pub(crate) fn into_cause(self) -> Cause {
        match self.is_retryable {
            true => Cause::Payment(SendError::not_sent(self).into()),
            false => Cause::Order(Box::new(self)),
        }
    }

    pub(crate) fn of_cause(cause: &Cause, ledger: &Ledger) -> Self {
        match cause {
            Cause::Payment(error @ Error::Send(unsent)) => {
                unsent.get_ref().downcast_ref().cloned().unwrap_or_else(|| error.into())
            }
            Cause::Payment(error) => error.into(),
            Cause::IncomingPayment(error) => {
                Self::new(cause).hint(hints::for_incoming_payment(error))
            }
            Cause::Ledger(error) => cannot_use(ledger.location(), error),
            Cause::Order(error) => {
                error.downcast_ref().cloned().unwrap_or_else(|| Self::new(error))
            }
            Cause::NoReceipts => Self::no_receipts(),
            Cause::Abandoned => Self::new(cause).hint("pay what it still owes under a new id"),
            Cause::Stopped => Self::interrupted(),
            _ => Self::new(cause),
        }
    }

    /// The library speaks of base units, and people of whole ones.
    pub(crate) fn of_payment(
        error: &Error,
        goal: Goal,
        ours: &Asset,
        theirs: Option<&Asset>,
    ) -> Self {
        let rate = |rate: &Ratio| real_rate(*rate, ours, theirs);
        let in_goal_units = |amount| match goal {
            Goal::Send(_) => units_of(amount, Some(ours)),
            Goal::Deliver(_) => units_of(amount, theirs),
        };
        let nearest = error.stream_error().and_then(StreamError::nearest_amount);
        let nearest = nearest.map_or(String::new(), |it| {
            format!("; the nearest amount that works is {}", in_goal_units(it))
        });
        let message = match error.stream_error() {
            Some(StreamError::Cancelled) => return Self::interrupted(),
            Some(StreamError::RateTooLow { rate, .. }) if *rate == Ratio::ZERO => {
                "the path's rate is 0, so nothing would arrive".to_owned()
            }
            Some(StreamError::RateTooLow { rate: seen, floor, .. }) => {
                format!("the path's rate of {} is below the floor of {}", rate(seen), rate(floor))
            }
            Some(StreamError::ReceiverLimit { room: room @ 1.., .. }) => {
                let room = units_of(*room, theirs);
                format!("the receiver's limit leaves room for only {room} more{nearest}")
            }
            Some(StreamError::LostToRounding { amount, .. }) => {
                format!(
                    "{} would lose too much to rounding on this path{nearest}",
                    in_goal_units(*amount)
                )
            }
            Some(StreamError::PacketLimitTooLow { max_packet, .. }) => format!(
                "the path takes at most {} a packet, and the amount cannot be split into such packets \
             without losing too much to rounding{nearest}",
                real_units(*max_packet, ours),
            ),
            Some(StreamError::AmountTooSmall { amount, minimum, .. }) => format!(
                "{} is too small to deliver at this rate; the least that can be sent is {}",
                real_units(*amount, ours),
                real_units(*minimum, ours),
            ),
            Some(StreamError::OverMaxSend { cost, max_send, .. }) => format!(
                "the payment would cost about {}, and --max-send is {}",
                real_units(*cost, ours),
                real_units(*max_send, ours),
            ),
            Some(StreamError::Underdelivered { sent, delivered, minimum, .. }) => format!(
                "the receiver took a packet of {} that delivered only {}, below its minimum of {}",
                real_units(*sent, ours),
                units_of(*delivered, theirs),
                units_of(*minimum, theirs),
            ),
            _ => return error.into(),
        };
        Self::from(error).reworded(message)
    }
}
