//! `ledger --payments`: the journalled payments, as a table and as JSON events.

use std::io::{self, BufWriter, Write};

use ilp_stream_ledger::{Ledger, Payment, PaymentState};
use ilp_stream_tokio::{Asset, Goal};
use serde_json::{Value, json};

use super::{report::ReadError, text::printable};
use crate::{
    amount::units_of,
    doubts::Doubts,
    output::{Output, json_line},
};

pub(super) async fn list(ledger: &Ledger, output: Output) -> Result<(), ReadError> {
    let (mut payments, mut out) = (ledger.payments().await?, BufWriter::new(io::stdout()));
    if !output.is_json() {
        writeln!(
            out,
            "{:<10} {:>18} {:>18} {:>18}  ID AND ORDER",
            "STATE", "SENT", "DELIVERED", "IN DOUBT"
        )?;
    }
    let (mut count, mut complete) = (0u64, 0u64);
    while let Some(payment) = payments.next().await? {
        count += 1;
        complete += u64::from(payment.state() == PaymentState::Complete);
        match output.is_json() {
            true => out.write_all(json_line("payment", &fields(&payment)).as_bytes())?,
            false => write_rows(&mut out, &payment)?,
        }
    }
    if output.is_json() {
        out.write_all(
            json_line("done", &json!({ "payments": count, "complete": complete })).as_bytes(),
        )?;
    }
    Ok(out.flush()?)
}

fn write_rows(out: &mut impl Write, payment: &Payment) -> io::Result<()> {
    let (intent, totals) = (payment.intent(), payment.history().totals());
    let (ours, theirs) = (Some(intent.asset()), payment.history().receiver_asset());
    let order = match intent.goal() {
        Goal::Send(amount) => format!("send {}", units_of(amount, ours)),
        Goal::Deliver(amount) => format!("deliver {}", units_of(amount, theirs)),
    };
    writeln!(
        out,
        "{:<10} {:>18} {:>18} {:>18}  \"{}\": {order} to {}",
        state(payment).replace('_', " "),
        units_of(totals.sent, ours),
        units_of(totals.delivered, theirs),
        units_of(totals.in_doubt, ours),
        printable(payment.id()),
        printable(intent.destination()),
    )?;
    Doubts::of(payment)
        .lines(intent.asset())
        .try_for_each(|line| writeln!(out, "{:<10} {line}", ""))
}

pub(crate) fn state(payment: &Payment) -> &'static str {
    match payment.state() {
        PaymentState::Complete => "complete",
        PaymentState::InDoubt => "in_doubt",
        _ => "incomplete",
    }
}

pub(crate) fn fields(payment: &Payment) -> Value {
    let (intent, totals) = (payment.intent(), payment.history().totals());
    let theirs = payment.history().receiver_asset();
    let (goal, amount) = match intent.goal() {
        Goal::Send(amount) => ("send", amount),
        Goal::Deliver(amount) => ("deliver", amount),
    };
    json!({
        "id": payment.id(),
        "state": state(payment),
        "destination": intent.destination(),
        "goal": goal,
        "amount": amount.to_string(),
        "sent": totals.sent.to_string(),
        "delivered": totals.delivered.to_string(),
        "assumed": totals.assumed.to_string(),
        "in_doubt": totals.in_doubt.to_string(),
        "doubts": Doubts::of(payment).json(),
        "asset": theirs.map(Asset::code),
        "scale": theirs.map(Asset::scale),
        "sent_asset": intent.asset().code(),
        "sent_scale": intent.asset().scale(),
        "time": payment.updated_at().to_string(),
    })
}
