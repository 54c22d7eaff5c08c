//! `ledger --payments` and `--doubts`: the payer's journals, as a table, as CSV and as JSON events.

use base64::{Engine, engine::general_purpose::STANDARD};
use ilp_stream_ledger::{Ledger, Payment, PaymentState};
use ilp_stream_tokio::{Asset, Goal, Receipt, journal::Record};
use serde_json::{Value, json};

use super::{
    listing::{Listing, ReadError},
    text::{printable, quoted},
};
use crate::{
    amount::units_of,
    doubts::{Doubts, word},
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
pub(crate) const DOUBT_COLUMNS: &[&str] =
    &["id", "condition", "amount", "expires_at", "receiver_says", "sent_asset", "sent_scale"];

pub(super) async fn list(ledger: &Ledger, listing: &mut Listing) -> Result<(), ReadError> {
    let (mut payments, mut count, mut complete) = (ledger.payments().await?, 0u64, 0u64);
    let heading = format!(
        "{:<10} {:>18} {:>18} {:>18}  ID AND ORDER\n",
        "STATE", "SENT", "DELIVERED", "IN DOUBT"
    );
    listing.start(&heading, PAYMENT_COLUMNS).await?;
    while let Some(payment) = payments.next().await? {
        count += 1;
        complete += u64::from(payment.state() == PaymentState::Complete);
        listing.add("payment", &fields(&payment), || lines(&payment)).await?;
    }
    listing.finish(&json!({ "payments": count, "complete": complete })).await
}

pub(super) async fn list_doubts(ledger: &Ledger, listing: &mut Listing) -> Result<(), ReadError> {
    let (mut payments, mut doubts, mut in_doubt) = (ledger.payments().await?, 0u64, 0u64);
    let heading =
        format!("{:<64} {:>18}  {:<24}  RECEIVER SAYS  ID\n", "CONDITION", "AMOUNT", "EXPIRY");
    listing.start(&heading, DOUBT_COLUMNS).await?;
    while let Some(payment) = payments.next().await? {
        in_doubt += u64::from(payment.history().totals().in_doubt > 0);
        for record @ Record { condition, expires_at, .. } in payment.history().open_records() {
            doubts += 1;
            let amount = units_of(record.amount, Some(payment.intent().asset()));
            let (says, id) = (word(record.receiver_says).unwrap_or("-"), quoted(payment.id()));
            let line = || format!("{condition} {amount:>18}  {expires_at}  {says:<13}  {id}\n");
            listing.add("doubt", &doubt_fields(&payment, record), line).await?;
        }
    }
    listing.finish(&json!({ "doubts": doubts, "payments": in_doubt })).await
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

fn lines(payment: &Payment) -> String {
    let (intent, totals) = (payment.intent(), payment.history().totals());
    let (ours, theirs) = (intent.is_priced().then(|| intent.asset()), payment.delivery_asset());
    let order = match intent.goal() {
        _ if ours.is_none() => "a payment".into(),
        Goal::Send(amount) => format!("send {}", units_of(amount, ours)),
        Goal::Deliver(amount) => format!("deliver {}", units_of(amount, theirs)),
    };
    let first = format!(
        "{:<10} {:>18} {:>18} {:>18}  \"{}\": {order} to {}\n",
        state(payment).replace('_', " "),
        units_of(totals.sent, ours),
        units_of(totals.delivered, theirs),
        units_of(totals.in_doubt, ours),
        printable(payment.id()),
        printable(intent.destination()),
    );
    let is_denied = payment.history().open_records().any(|it| it.receiver_says.is_some());
    let next = match payment.state() {
        _ if is_retryable(payment) => "run it again",
        PaymentState::InDoubt if is_denied => "run it with --trust-receiver, or use `settle`",
        PaymentState::InDoubt => "find out what became of these packets, and use `settle`",
        _ => "a retry will not help",
    };
    let failure = payment.failure().map(|it| format!("{}; {next}", printable(it.message())));
    let doubts = Doubts::of(payment);
    let rest = failure.into_iter().chain(doubts.lines(intent.asset()));
    rest.fold(first, |lines, line| lines + &format!("{:<10} {line}\n", ""))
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
    let (theirs, failure) = (payment.delivery_asset(), payment.failure());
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
