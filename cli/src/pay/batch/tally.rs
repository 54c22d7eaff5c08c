//! What became of a batch: an event for each payout, and at the end the counts and the causes.

use std::time::Instant;

use ilp_stream_ledger::{
    Ledger,
    payouts::{Outcome, Progress},
};
use ilp_stream_tokio::Asset;
use serde_json::json;

use crate::{
    amount::real_units,
    failure::Failure,
    ledger::{payments, text::quoted},
    output::Output,
    pay::milliseconds,
};

/// The most causes that the summary gives. The ledger has the rest.
const MAX_CAUSES: usize = 10;

pub(super) struct Tally {
    payouts: u64,
    ours: Asset,
    started: Instant,
    sent_now: u128,
    amount_in_doubt: u128,
    is_any_retryable: bool,
    causes: Vec<Cause>,
}

/// The payouts that failed in the same words.
struct Cause {
    failure: Failure,
    first_id: String,
    count: u64,
}

impl Tally {
    pub(super) fn new(payouts: u64, ours: Asset) -> Self {
        Self {
            payouts,
            ours,
            started: Instant::now(),
            sent_now: 0,
            amount_in_doubt: 0,
            is_any_retryable: false,
            causes: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, outcome: &Outcome, ledger: &Ledger, output: Output) {
        let failure = Failure::of_payout(outcome, None, ledger);
        let in_doubt = outcome.payment.as_ref().map_or(0, |it| it.history().totals().in_doubt);
        if output.is_json() {
            let unstored = || json!({ "id": outcome.id, "state": "incomplete" });
            let mut fields = outcome.payment.as_ref().map_or_else(unstored, payments::fields);
            fields["sent_now"] = outcome.sent_now.to_string().into();
            fields["error"] = failure.as_ref().map(Failure::message).into();
            fields["hint"] = failure.as_ref().and_then(Failure::what_to_try).into();
            fields["retryable"] = failure.as_ref().is_some_and(Failure::may_pass).into();
            output.event("payment", fields);
        }
        self.sent_now += u128::from(outcome.sent_now);
        self.amount_in_doubt += u128::from(in_doubt);
        let Some(failure) = failure else { return };
        self.is_any_retryable |= failure.may_pass();
        let (has_room, words) =
            (self.causes.len() < MAX_CAUSES, (failure.message(), failure.what_to_try()));
        match self
            .causes
            .iter_mut()
            .find(|it| (it.failure.message(), it.failure.what_to_try()) == words)
        {
            Some(cause) => cause.count += 1,
            None if has_room => {
                self.causes.push(Cause { failure, first_id: outcome.id.clone(), count: 1 });
            }
            None => {}
        }
    }

    /// How many have ended, and that in words.
    pub(super) fn status(&self, progress: Progress) -> (u64, String) {
        let Progress { complete, in_doubt, .. } = progress;
        let (payouts, failed) = (self.payouts, progress.failed + progress.abandoned);
        let words =
            format!("{complete} of {payouts} complete, {in_doubt} in doubt, {failed} failed");
        (complete + in_doubt + failed, words)
    }

    /// Prints the summary, and fails unless all are complete. An `interruption` left rows untried.
    pub(super) fn conclude(
        self,
        progress: Progress,
        interruption: Option<String>,
        output: Output,
    ) -> Result<(), Failure> {
        let (Self { payouts, ours, .. }, Progress { complete, in_doubt, .. }) = (&self, progress);
        let (failed, untried) = (progress.failed + progress.abandoned, payouts - progress.started);
        let elapsed = self.started.elapsed();
        output.row("complete", format_args!("{complete} of {payouts} payouts"));
        if in_doubt > 0 {
            let amount = real_units(self.amount_in_doubt, ours);
            output.row("in doubt", format_args!("{in_doubt}, for {amount}"));
        }
        for (label, count) in [("failed", failed), ("not tried", untried)] {
            (count > 0).then(|| output.row(label, count));
        }
        output.row("this run", format_args!("sent {}", real_units(self.sent_now, ours)));
        output.row("time", format_args!("{:.2} s", elapsed.as_secs_f64()));
        for Cause { failure, first_id, count } in &self.causes {
            let others =
                if *count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            output.row("why", format_args!("{}{others}: {failure}", quoted(first_id)));
            let again = failure.may_pass().then_some("run the same command again");
            failure.what_to_try().or(again).into_iter().for_each(|next| output.row("  next", next));
        }
        let fields = json!({
            "payments": payouts,
            "complete": complete,
            "payments_in_doubt": in_doubt,
            "failed": failed,
            "not_tried": untried,
            "in_doubt": self.amount_in_doubt.to_string(),
            "sent_now": self.sent_now.to_string(),
            "sent_asset": ours.code(),
            "sent_scale": ours.scale(),
            "ms": milliseconds(elapsed),
        });
        if complete == *payouts {
            output.event("done", fields);
            return Ok(());
        }
        let cause = interruption.map_or(String::new(), |cause| cause + "; ");
        let left = payouts - complete;
        let failure =
            Failure::new(format_args!("{cause}{left} of {payouts} payouts are not complete"))
                .hint("`ilp-stream ledger --payments` lists each with its cause")
                .retryable(self.is_any_retryable || untried > 0);
        let failure = failure.journalled().fields(fields);
        Err(if in_doubt > 0 { failure.in_doubt() } else { failure })
    }
}
