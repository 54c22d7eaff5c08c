//! `ledger --payments` and `--doubts`: the payer's journals, as a table, as CSV and as JSON events.

use std::io::{self, BufWriter, Stdout, Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use ilp_stream_ledger::{Ledger, Payment, PaymentState};
use ilp_stream_tokio::{Asset, Goal, Receipt, journal::Record};
use serde_json::{Value, json};

use super::{
    follow::Format,
    report::{ReadError, csv_writer, unwrap_io},
    text::{printable, quoted, to_cell},
};
use crate::{
    amount::units_of,
    doubts::{Doubts, word},
    output::json_line,
};

const PAYMENT_COLUMNS: &[&str] = &[
    "id",
    "state",
    "destination",
    "goal",
    "amount",
    "sent",
    "delivered",
    "assumed",
    "in_doubt",
    "asset",
    "scale",
    "sent_asset",
    "sent_scale",
    "time",
    "error",
    "code",
    "retryable",
];
/// With those of the doubts, these are the exports that `settle` reads back.
pub(crate) const PACKET_COLUMNS: &[&str] = &super::report::COLUMNS;
pub(crate) const DOUBT_COLUMNS: &[&str] =
    &["id", "condition", "amount", "expires_at", "receiver_says", "sent_asset", "sent_scale"];
/// The columns whose text comes from outside.
const TEXT_COLUMNS: [&str; 6] = ["id", "destination", "asset", "sent_asset", "error", "code"];

/// Stdout, in the form that was asked for. A row of CSV has the fields of its JSON event.
enum Listing {
    Lines(BufWriter<Stdout>),
    Json(BufWriter<Stdout>),
    Csv(Box<csv::Writer<Stdout>>, &'static [&'static str]),
}

impl Listing {
    fn start(format: Format, heading: &str, columns: &'static [&'static str]) -> io::Result<Self> {
        Ok(match format {
            Format::Lines => {
                let mut out = BufWriter::new(io::stdout());
                writeln!(out, "{heading}")?;
                Self::Lines(out)
            }
            Format::Json => Self::Json(BufWriter::new(io::stdout())),
            Format::Csv => {
                let mut csv = csv_writer(io::stdout());
                csv.write_record(columns).map_err(unwrap_io)?;
                Self::Csv(Box::new(csv), columns)
            }
        })
    }

    fn add(
        &mut self,
        event: &str,
        fields: &Value,
        write_lines: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>,
    ) -> io::Result<()> {
        let cell = |column: &&str| match &fields[column] {
            Value::Null => String::new(),
            Value::String(text) if TEXT_COLUMNS.contains(column) => to_cell(text),
            Value::String(text) => text.clone(),
            number => number.to_string(),
        };
        match self {
            Self::Lines(out) => write_lines(out),
            Self::Json(out) => out.write_all(json_line(event, fields).as_bytes()),
            Self::Csv(csv, columns) => {
                csv.write_record(columns.iter().map(cell)).map_err(unwrap_io)
            }
        }
    }

    fn finish(self, counts: &Value) -> io::Result<()> {
        match self {
            Self::Lines(mut out) => out.flush(),
            Self::Json(mut out) => {
                out.write_all(json_line("done", counts).as_bytes())?;
                out.flush()
            }
            Self::Csv(mut csv, _) => csv.flush(),
        }
    }
}

pub(super) async fn list(ledger: &Ledger, format: Format) -> Result<(), ReadError> {
    let mut payments = ledger.payments().await?;
    let heading = format!(
        "{:<10} {:>18} {:>18} {:>18}  ID AND ORDER",
        "STATE", "SENT", "DELIVERED", "IN DOUBT"
    );
    let mut listing = Listing::start(format, &heading, PAYMENT_COLUMNS)?;
    let (mut count, mut complete) = (0u64, 0u64);
    while let Some(payment) = payments.next().await? {
        count += 1;
        complete += u64::from(payment.state() == PaymentState::Complete);
        listing.add("payment", &fields(&payment), |out| write_rows(out, &payment))?;
    }
    Ok(listing.finish(&json!({ "payments": count, "complete": complete }))?)
}

pub(super) async fn list_doubts(ledger: &Ledger, format: Format) -> Result<(), ReadError> {
    let mut payments = ledger.payments().await?;
    let heading = format!(
        "{:<64} {:>18}  {:<24}  {:<13}  ID",
        "CONDITION", "AMOUNT", "EXPIRY", "RECEIVER SAYS"
    );
    let mut listing = Listing::start(format, &heading, DOUBT_COLUMNS)?;
    let (mut doubts, mut in_doubt) = (0u64, 0u64);
    while let Some(payment) = payments.next().await? {
        in_doubt += u64::from(payment.history().totals().in_doubt > 0);
        for record in payment.history().open_records() {
            doubts += 1;
            listing.add("doubt", &doubt_fields(&payment, record), |out| {
                let amount = units_of(record.amount, Some(payment.intent().asset()));
                let Record { condition, expires_at, .. } = record;
                let (says, id) = (word(record.receiver_says).unwrap_or("-"), quoted(payment.id()));
                writeln!(out, "{condition} {amount:>18}  {expires_at}  {says:<13}  {id}")
            })?;
        }
    }
    Ok(listing.finish(&json!({ "doubts": doubts, "payments": in_doubt }))?)
}

fn doubt_fields(payment: &Payment, record: Record) -> Value {
    let ours = payment.intent().asset();
    json!({
        "id": payment.id(),
        "condition": record.condition.to_string(),
        "amount": record.amount.to_string(),
        "expires_at": record.expires_at.to_string(),
        "receiver_says": word(record.receiver_says),
        "sent_asset": ours.code(),
        "sent_scale": ours.scale(),
    })
}

fn write_rows(out: &mut impl Write, payment: &Payment) -> io::Result<()> {
    let (intent, totals) = (payment.intent(), payment.history().totals());
    let (ours, theirs) =
        (intent.is_priced().then(|| intent.asset()), payment.history().receiver_asset());
    let order = match intent.goal() {
        _ if ours.is_none() => "a payment".into(),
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
    if let Some(failure) = payment.failure() {
        let next = if is_retryable(payment) { "run it again" } else { "a retry will not help" };
        writeln!(out, "{:<10} {}; {next}", "", printable(failure.message()))?;
    }
    Doubts::of(payment)
        .lines(intent.asset())
        .try_for_each(|line| writeln!(out, "{:<10} {line}", ""))
}

pub(crate) fn state(payment: &Payment) -> &'static str {
    match payment.state() {
        PaymentState::Complete => "complete",
        PaymentState::InDoubt => "in_doubt",
        PaymentState::Abandoned => "abandoned",
        _ => "incomplete",
    }
}

/// Whether the same command may get it further. One with no failure was killed, or is running.
fn is_retryable(payment: &Payment) -> bool {
    !matches!(payment.state(), PaymentState::Complete | PaymentState::Abandoned)
        && payment.failure().is_none_or(|failure| failure.is_retryable())
}

pub(crate) fn add_receipt(receipt: Option<&Receipt>, fields: &mut Value) {
    fields["receipt"] = receipt.map(|receipt| STANDARD.encode(receipt.as_bytes())).into();
    fields["receipt_total"] = receipt.map(|receipt| receipt.total().to_string()).into();
}

pub(crate) fn fields(payment: &Payment) -> Value {
    let (intent, totals) = (payment.intent(), payment.history().totals());
    // One that failed before its assets were known has no amount yet.
    let ours = intent.is_priced().then(|| intent.asset());
    let (theirs, failure) = (payment.history().receiver_asset(), payment.failure());
    let (goal, amount) = match intent.goal() {
        Goal::Send(amount) => ("send", amount),
        Goal::Deliver(amount) => ("deliver", amount),
    };
    let mut fields = json!({
        "id": payment.id(),
        "state": state(payment),
        "destination": intent.destination(),
        "goal": ours.map(|_| goal),
        "amount": ours.map(|_| amount.to_string()),
        "sent": totals.sent.to_string(),
        "delivered": totals.delivered.to_string(),
        "assumed": totals.assumed.to_string(),
        "in_doubt": totals.in_doubt.to_string(),
        "doubts": Doubts::of(payment).json(),
        "asset": theirs.map(Asset::code),
        "scale": theirs.map(Asset::scale),
        "sent_asset": ours.map(Asset::code),
        "sent_scale": ours.map(Asset::scale),
        "time": payment.updated_at().to_string(),
        "error": failure.map(|failure| failure.message()),
        "code": failure.and_then(|failure| failure.code()),
        "retryable": is_retryable(payment),
        "incoming_payment": payment.incoming_payment().map(|url| url.url()),
    });
    add_receipt(payment.receipt(), &mut fields);
    fields
}
