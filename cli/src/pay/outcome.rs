//! How a payment ended, in words and as the fields of an event.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use ilp_stream_tokio::{
    Asset, Error, Goal, Payment, Ratio, Receipt, ReceiptKey, StreamError, Totals,
};
use serde_json::{Value, json};

use super::milliseconds;
use crate::{
    amount::{real_rate, real_units, units_of},
    doubts::Doubts,
    failure::Failure,
    output::Output,
};

/// How a payment ended.
pub(crate) struct Outcome {
    pub(crate) totals: Totals,
    sender_asset: Asset,
    receiver_asset: Option<Asset>,
    doubts: Doubts,
    receipt: Option<Receipt>,
    receiver_total: Option<u64>,
    elapsed: Duration,
    failure: Option<Failure>,
}

impl Outcome {
    /// `payment` has ended.
    pub(super) async fn of(payment: &Payment, goal: Goal, ours: &Asset, elapsed: Duration) -> Self {
        let ending = payment.finished().await;
        let report = ending.as_ref().map_or_else(Error::report, Some);
        let doubts = report.iter().flat_map(|report| report.doubts());
        Self {
            totals: report.map_or_else(|| payment.totals(), |report| report.totals()),
            sender_asset: ours.clone(),
            receiver_asset: payment.receiver_asset(),
            doubts: doubts.map(|doubt| (doubt.condition, doubt.amount)).collect(),
            receipt: report.and_then(|report| report.receipt().copied()),
            receiver_total: report.and_then(|report| report.receiver_total()),
            elapsed,
            failure: ending.err().map(|error| explain(error, goal, ours, payment.receiver_asset())),
        }
    }

    /// What earlier runs have made of a payment, when this one sends nothing.
    pub(super) fn of_journal(
        payment: &ilp_stream_ledger::Payment,
        failure: Option<Failure>,
    ) -> Self {
        let (history, doubts) = (payment.history(), Doubts::of(payment));
        let in_doubt = (!doubts.is_empty()).then(|| StreamError::InDoubt.into());
        Self {
            totals: history.totals(),
            sender_asset: payment.intent().asset().clone(),
            receiver_asset: history.receiver_asset().cloned(),
            doubts,
            receipt: None,
            receiver_total: None,
            elapsed: Duration::ZERO,
            failure: failure.or(in_doubt),
        }
    }

    pub(super) fn reword(&mut self, message: &str) {
        self.failure = self.failure.take().map(|failure| failure.reworded(message.into()));
    }

    /// Prints the receipt if `key` verifies it, and adds it to `fields`.
    pub(super) fn add_receipt(&self, key: &ReceiptKey, fields: &mut Value, output: Output) {
        let receipt = verified(key, self, output);
        fields["receipt"] = receipt.map(|receipt| STANDARD.encode(receipt.as_bytes())).into();
        fields["receipt_total"] = receipt.map(|receipt| receipt.total().to_string()).into();
    }

    /// Prints the totals, and gives them as the fields of an event.
    pub(crate) fn summarize(&self, output: Output) -> Value {
        let Totals { sent, delivered, assumed, in_doubt, in_flight, .. } = self.totals;
        let in_doubt = in_doubt.saturating_add(in_flight);
        let (ours, theirs) = (&self.sender_asset, self.receiver_asset.as_ref());
        output.row("sent", units_of(sent, Some(ours)));
        output.row("delivered", units_of(delivered, theirs));
        if assumed > 0 {
            let assumed = units_of(assumed, theirs);
            output.row(
                "assumed",
                format_args!("{assumed} of that, where the receiver's own figure is unknown"),
            );
        }
        if in_doubt > 0 {
            output.row("in doubt", units_of(in_doubt, Some(ours)));
            self.doubts.print(ours, output);
            if let Some(total) = self.receiver_total {
                output.row(
                    "evidence",
                    format_args!("the receiver reported {} in this run", units_of(total, theirs)),
                );
            }
        }
        if let Some(rate) = Ratio::new(delivered, sent) {
            output.row("rate", real_rate(rate, ours, theirs));
        }
        output.row("time", format_args!("{:.2} s", self.elapsed.as_secs_f64()));
        json!({
            "sent": sent.to_string(),
            "delivered": delivered.to_string(),
            "assumed": assumed.to_string(),
            "in_doubt": in_doubt.to_string(),
            "asset": theirs.map(Asset::code),
            "scale": theirs.map(Asset::scale),
            "sent_asset": ours.code(),
            "sent_scale": ours.scale(),
            "receiver_total": self.receiver_total.map(|total| total.to_string()),
            "ms": milliseconds(self.elapsed),
        })
    }

    /// Fails, with the totals and `fields`, unless the payment is complete.
    pub(crate) fn check(&mut self, fields: &Value) -> Result<(), Failure> {
        let Some(failure) = self.failure.take() else { return Ok(()) };
        let failure = failure.fields(fields.clone()).totals(self.totals);
        Err(if self.doubts.is_empty() {
            failure
        } else {
            failure.field("doubts", self.doubts.json())
        })
    }
}

/// A bad receipt does not fail the command, since the money has moved all the same.
fn verified(key: &ReceiptKey, outcome: &Outcome, output: Output) -> Option<Receipt> {
    let Some(receipt) = outcome.receipt else {
        // A run that sent no packet took no time, and can have no receipt.
        if outcome.totals.sent > 0 && !outcome.elapsed.is_zero() {
            output.note("warning: the receiver sent no receipt");
        }
        return None;
    };
    let verdict = key.verify(&receipt);
    let total = verdict.map_err(|why| output.note(format_args!("warning: bad receipt: {why}")));
    let total = units_of(total.ok()?, outcome.receiver_asset.as_ref());
    output.row("receipt", format_args!("verified for {total}"));
    output.row("", STANDARD.encode(receipt.as_bytes()));
    Some(receipt)
}

/// The library speaks of base units, and people of whole ones.
fn explain(error: Error, goal: Goal, ours: &Asset, theirs: Option<Asset>) -> Failure {
    let rate = |rate: &Ratio| real_rate(*rate, ours, theirs.as_ref());
    let in_goal_units = |amount| match goal {
        Goal::Send(_) => units_of(amount, Some(ours)),
        Goal::Deliver(_) => units_of(amount, theirs.as_ref()),
    };
    let nearest = error.stream_error().and_then(StreamError::nearest_amount);
    let nearest = nearest.map_or(String::new(), |it| {
        format!("; the nearest amount that works is {}", in_goal_units(it))
    });
    let message = match error.stream_error() {
        Some(StreamError::Cancelled) => return Failure::interrupted(),
        Some(StreamError::RateTooLow { rate, .. }) if *rate == Ratio::ZERO => {
            "the path's rate is 0".to_owned()
        }
        Some(StreamError::RateTooLow { rate: seen, floor, .. }) => {
            format!("the path's rate of {} is below the floor of {}", rate(seen), rate(floor))
        }
        Some(StreamError::ReceiverLimit { room, .. }) => {
            let room = units_of(*room, theirs.as_ref());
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
            units_of(*delivered, theirs.as_ref()),
            units_of(*minimum, theirs.as_ref()),
        ),
        _ => return error.into(),
    };
    Failure::from(error).reworded(message)
}
