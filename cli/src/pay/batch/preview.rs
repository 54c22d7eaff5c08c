//! What a batch has yet to pay, as `--dry-run` adds it up.

use std::collections::BTreeMap;

use ilp_stream_ledger::{Payment, PaymentState};
use ilp_stream_tokio::{Asset, Goal};
use serde_json::json;

use crate::{
    amount::{Amount, real_units},
    failure::Failure,
    output::Output,
};

/// It bounds the memory that any file takes.
const MAX_ASSETS: usize = 1000;

#[derive(Default)]
pub(super) struct Preview {
    pub(super) payouts: u64,
    complete: u64,
    to_send: u128,
    deliveries: u64,
    /// By asset code, a sum and its scale. Only a receiver knows its own, so this is the finest
    /// that a row has.
    to_deliver: BTreeMap<String, (u128, u8)>,
}

impl Preview {
    /// `send` is the amount in our base units, unless it is a delivery. Money in doubt counts as paid.
    pub(super) fn add(
        &mut self,
        amount: &Amount,
        send: Option<u64>,
        known: Option<&Payment>,
    ) -> Result<(), Failure> {
        self.payouts += 1;
        match (known.map(Payment::state), send) {
            (Some(PaymentState::Complete), _) => self.complete += 1,
            (Some(PaymentState::Abandoned), _) => {}
            (_, Some(amount)) => {
                let spent = known.map_or(0, |it| it.history().spent());
                self.to_send += u128::from(amount.saturating_sub(spent));
            }
            (_, None) => {
                let (units, asset) =
                    known.and_then(rest_of).map_or_else(|| amount.as_written(), Ok)?;
                self.add_delivery(units, &asset).ok_or_else(|| {
                    Failure::usage("the deliveries have too many assets or decimals to be added up")
                })?;
            }
        }
        Ok(())
    }

    fn add_delivery(&mut self, units: u64, asset: &Asset) -> Option<()> {
        let (sum, scale) = self.to_deliver.entry(asset.code().to_ascii_uppercase()).or_default();
        let finest = asset.scale().max(*scale);
        let rescale = |units: u128, scale: u8| {
            units.checked_mul(10_u128.checked_pow((finest - scale).into())?)
        };
        *sum = rescale(*sum, *scale)?.checked_add(rescale(units.into(), asset.scale())?)?;
        *scale = finest;
        self.deliveries += 1;
        (self.to_deliver.len() <= MAX_ASSETS).then_some(())
    }

    pub(super) fn show(&self, ours: &Asset, output: Output) {
        let Self { payouts, complete, to_send, deliveries, .. } = *self;
        output.row("payouts", format_args!("{payouts}, of which {complete} are complete"));
        output.row("to send", real_units(to_send, ours));
        let mut to_deliver = Vec::new();
        for (code, &(sum, scale)) in &self.to_deliver {
            let sum_in_words = real_units(sum, &Asset::new(code, scale));
            output.row("to deliver", format_args!("{sum_in_words}, whose cost only a quote tells"));
            to_deliver.push(json!({ "asset": code, "scale": scale, "amount": sum.to_string() }));
        }
        let fields = json!({
            "payments": payouts,
            "complete": complete,
            "to_send": to_send.to_string(),
            "deliveries": deliveries,
            "to_deliver": to_deliver,
            "sent_asset": ours.code(),
            "sent_scale": ours.scale(),
        });
        output.event("done", fields);
    }
}

/// What is left of a delivery that has moved money.
fn rest_of(payment: &Payment) -> Option<(u64, Asset)> {
    let history = Some(payment.history()).filter(|history| history.spent() > 0)?;
    let Goal::Deliver(goal) = payment.intent().goal() else { return None };
    let parts =
        history.open_records().map(|it| it.min_delivery).chain([history.totals().delivered]);
    Some((parts.fold(goal, u64::saturating_sub), payment.delivery_asset()?.clone()))
}
