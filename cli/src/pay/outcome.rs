//! How a payment ended, in words and as the fields of an event.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use ilp_stream_ledger::payouts::{self, Cause};
use ilp_stream_tokio::{Asset, Error, Goal, Payment, Ratio, Receipt, ReceiptKey, Totals};
use serde_json::{Value, json};

use super::milliseconds;
use crate::{
    amount::{real_rate, units_of},
    doubts::Doubts,
    failure::Failure,
    ledger::payments,
    output::Output,
    signals::{Signals, Stop},
};

/// How a payment ended.
pub(crate) struct Outcome {
    pub(crate) totals: Totals,
    sender_asset: Asset,
    receiver_asset: Option<Asset>,
    doubts: Doubts,
    /// The last of this run, not yet verified.
    receipt: Option<Receipt>,
    /// The one that a journal has kept, which was verified then.
    kept_receipt: Option<Receipt>,
    /// What this run has sent, if a journal remembers others.
    sent_now: Option<u64>,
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
            doubts: doubts.collect(),
            kept_receipt: None,
            sent_now: None,
            receipt: report.and_then(|report| report.receipt().copied()),
            receiver_total: report.and_then(|report| report.receiver_total()),
            elapsed,
            failure: ending.err().map(|error| {
                Failure::of_payment(&error, goal, ours, payment.receiver_asset().as_ref())
            }),
        }
    }

    /// What all runs together have made of `payment`, which is that of `payout`.
    pub(super) fn of_payout(
        payout: &payouts::Outcome,
        payment: &ilp_stream_ledger::Payment,
        theirs: Option<Asset>,
        failure: Option<Failure>,
        elapsed: Duration,
    ) -> Self {
        let (history, report) = (payment.history(), payout.report.as_ref());
        // A journal that has failed may have more in doubt than there is.
        let (totals, doubts) = match (report, payout.error.as_deref()) {
            (Some(report), Some(Cause::Ledger(_))) => {
                (report.totals(), report.doubts().iter().collect())
            }
            _ => (history.totals(), Doubts::of(payment)),
        };
        Self {
            totals,
            sender_asset: payment.intent().asset().clone(),
            receiver_asset: payment.delivery_asset().cloned().or(theirs),
            doubts,
            receipt: report.and_then(|report| report.receipt().copied()),
            kept_receipt: payment.receipt().copied(),
            sent_now: Some(payout.sent_now),
            receiver_total: report.and_then(|report| report.receiver_total()),
            elapsed,
            failure,
        }
    }

    /// Prints how the payment ended, and fails unless it is complete.
    pub(super) fn conclude(
        mut self,
        key: Option<&ReceiptKey>,
        output: Output,
    ) -> Result<(), Failure> {
        let mut fields = self.summarize(output);
        if key.is_some() || self.kept_receipt.is_some() {
            let fresh = key.and_then(|key| self.verify_receipt(key, output));
            let receipt = self.kept_receipt.or(fresh);
            if let Some(receipt) = receipt {
                let total = units_of(receipt.total(), self.receiver_asset.as_ref());
                output.row("receipt", format_args!("verified for {total}"));
                output.row("", STANDARD.encode(receipt.as_bytes()));
            }
            payments::add_receipt(receipt.as_ref(), &mut fields);
        }
        self.check(&fields)?;
        output.event("done", fields);
        Ok(())
    }

    /// Says so if a second signal has cut it short.
    pub(super) fn after(mut self, signals: &Signals) -> Self {
        if signals.stop == Some(Stop::AtOnce) {
            let message = "interrupted again, without waiting for the last replies";
            self.failure = self.failure.map(|failure| failure.reworded(message.into()));
        }
        self
    }

    /// A bad receipt does not fail the command, since the money has moved all the same.
    fn verify_receipt(&self, key: &ReceiptKey, output: Output) -> Option<Receipt> {
        if self.receipt.is_none() && self.sent_now.unwrap_or(self.totals.sent) > 0 {
            output.note("warning: the receiver sent no receipt");
        }
        let verdict = key.verify(self.receipt.as_ref()?);
        verdict.map_err(|why| output.note(format_args!("warning: bad receipt: {why}"))).ok()?;
        self.receipt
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
                    format_args!(
                        "{} arrived in this run, by the receiver's word",
                        units_of(total, theirs)
                    ),
                );
            }
        }
        if let Some(rate) = Ratio::new(delivered, sent) {
            output.row("rate", real_rate(rate, ours, theirs));
        }
        if let Some(sent_now) = self.sent_now {
            output.row("this run", format_args!("sent {}", units_of(sent_now, Some(ours))));
        }
        output.row("time", format_args!("{:.2} s", self.elapsed.as_secs_f64()));
        let mut fields = json!({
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
        });
        self.sent_now.into_iter().for_each(|it| fields["sent_now"] = it.to_string().into());
        fields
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
