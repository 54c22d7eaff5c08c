//! The packets whose money is in doubt, as every command lists them.

use ilp_stream_ledger::Payment;
use ilp_stream_tokio::{Asset, Condition, Doubt, ReceiverSays};
use serde_json::{Value, json};

use crate::{amount::real_units, output::Output};

/// Each condition with its amount, in our units, and the receiver's word on it.
pub(crate) struct Doubts(Vec<(Condition, u64, Option<ReceiverSays>)>);

impl<'a> FromIterator<&'a Doubt> for Doubts {
    fn from_iter<T: IntoIterator<Item = &'a Doubt>>(doubts: T) -> Self {
        Self(doubts.into_iter().map(|it| (it.condition, it.amount, it.receiver_says)).collect())
    }
}

impl Doubts {
    pub(crate) fn of(payment: &Payment) -> Self {
        let records = payment.history().open_records();
        Self(records.map(|it| (it.condition, it.amount, it.receiver_says)).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn lines(&self, ours: &Asset) -> impl Iterator<Item = String> {
        self.0.iter().map(move |&(condition, amount, says)| {
            let says = says.map_or("", |ReceiverSays::Unpaid| ", unpaid by the receiver's word");
            format!("{condition}  {}{says}", real_units(amount, ours))
        })
    }

    pub(crate) fn print(&self, ours: &Asset, output: Output) {
        self.lines(ours).for_each(|line| output.row("", line));
    }

    pub(crate) fn json(&self) -> Value {
        let doubts = self.0.iter().map(|&(condition, amount, says)| {
            json!({
                "condition": condition.to_string(),
                "amount": amount.to_string(),
                "receiver_says": word(says),
            })
        });
        doubts.collect()
    }
}

/// The value of `receiver_says`.
pub(crate) fn word(says: Option<ReceiverSays>) -> Option<&'static str> {
    says.map(|ReceiverSays::Unpaid| "unpaid")
}
