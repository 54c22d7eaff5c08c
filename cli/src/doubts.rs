//! The packets whose money is in doubt, as every command lists them.

use ilp_stream_ledger::Payment;
use ilp_stream_tokio::{Asset, Condition};
use serde_json::{Value, json};

use crate::{amount::real_units, output::Output};

/// Each condition with its amount, in our units.
pub(crate) struct Doubts(Vec<(Condition, u64)>);

impl FromIterator<(Condition, u64)> for Doubts {
    fn from_iter<T: IntoIterator<Item = (Condition, u64)>>(doubts: T) -> Self {
        Self(doubts.into_iter().collect())
    }
}

impl Doubts {
    pub(crate) fn of(payment: &Payment) -> Self {
        payment.history().open_records().map(|it| (it.condition, it.amount)).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn lines(&self, ours: &Asset) -> impl Iterator<Item = String> {
        self.0
            .iter()
            .map(move |(condition, amount)| format!("{condition}  {}", real_units(*amount, ours)))
    }

    pub(crate) fn print(&self, ours: &Asset, output: Output) {
        self.lines(ours).for_each(|line| output.row("", line));
    }

    pub(crate) fn json(&self) -> Value {
        let doubt = |(condition, amount): &(Condition, u64)| json!({ "condition": condition.to_string(), "amount": amount.to_string() });
        self.0.iter().map(doubt).collect()
    }
}
