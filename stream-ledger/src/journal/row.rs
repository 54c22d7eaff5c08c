//! A payment as both stores keep it: one row, and one more for each open record.

use std::{num::NonZeroU64, str::FromStr, sync::Arc};

use ilp_stream_tokio::{
    Asset, Condition, Goal, Receipt, ReceiverSays, Timestamp, Totals,
    doubt_query::BooksId,
    journal::{Breach, Entry, History, Record},
};

use super::payment::{Failure, Incoming, Intent, Payment};
use crate::{
    Error,
    store::{
        rows::{Columns, Rows},
        text::to_sql,
    },
};

/// What every write sets, with its type in PostgreSQL. All values pass as text, in this order.
pub(crate) const COLUMNS: [(&str, &str); 26] = [
    ("stamp", "int8"),
    ("holder", "int8"),
    ("destination", "text"),
    ("goal", "text"),
    ("amount", "numeric"),
    ("sent_code", "text"),
    ("sent_scale", "int2"),
    ("sent", "numeric"),
    ("delivered", "numeric"),
    ("assumed", "numeric"),
    ("delivered_code", "text"),
    ("delivered_scale", "int2"),
    ("rate_floor", "text"),
    ("high_rate", "text"),
    ("breach", "text"),
    ("updated_at", "int8"),
    ("abandoned_at", "int8"),
    ("failure", "text"),
    ("failure_code", "text"),
    ("failure_kind", "text"),
    ("receipt", "text"),
    ("incoming_url", "text"),
    ("incoming_baseline", "numeric"),
    ("incoming_code", "text"),
    ("incoming_scale", "int8"),
    ("stand_ins", "int8"),
];

/// Joins what `part` makes of each column's position, name and type.
pub(crate) fn list(part: impl Fn(usize, &str, &str) -> String) -> String {
    let parts = COLUMNS.iter().enumerate().map(|(at, (name, kind))| part(at, name, kind));
    parts.collect::<Vec<_>>().join(", ")
}

/// The query that [`payments`] reads, of the payments that the clause `filter` picks.
pub(crate) fn select(filter: &str) -> String {
    let columns = list(|_, name, _| format!("CAST(p.{name} AS text)"));
    format!(
        "SELECT p.number, p.id, {columns}, r.condition, CAST(r.amount AS text),
             CAST(r.min_delivery AS text), r.expires_at, r.books, r.receiver_says
         FROM (SELECT * FROM payments {filter}) p LEFT JOIN open_records r ON r.payment = p.number
         ORDER BY p.number"
    )
}

/// One write of one payment. It takes effect only if the row still has the stamp that it expects,
/// or has its own already. So it can be repeated when its commit is in doubt, and a copy that is
/// held up until after the next write does nothing.
pub(crate) struct Change {
    /// As it is stored.
    pub(crate) id: String,
    /// The row's number and last stamp, or `None` for a new row.
    pub(crate) expects: Option<(i64, i64)>,
    pub(crate) values: [Option<String>; COLUMNS.len()],
    /// The records that are new or have changed.
    pub(crate) saved: Vec<Record>,
    pub(crate) closed: Vec<Condition>,
}

impl Change {
    pub(crate) fn between(before: &Payment, after: &Payment) -> Self {
        let [old, new] = [before, after].map(|it| it.history.open_records().collect::<Vec<_>>());
        let find = |records: &[Record], record: &Record| {
            records.binary_search_by_key(&record.condition, |it| it.condition).map(|at| records[at])
        };
        Self {
            id: to_sql(&after.id),
            expects: before.number.map(|number| (number, before.stamp)),
            values: values(after),
            saved: new.iter().filter(|it| find(&old, it) != Ok(**it)).copied().collect(),
            closed: old
                .iter()
                .filter(|it| find(&new, it).is_err())
                .map(|it| it.condition)
                .collect(),
        }
    }
}

fn values(payment: &Payment) -> [Option<String>; COLUMNS.len()] {
    fn text(value: impl ToString) -> Option<String> {
        Some(value.to_string())
    }
    let Payment { intent, history, failure, .. } = payment;
    let ((goal, amount), totals) = (intent.goal_columns(), history.totals());
    let (theirs, baseline, failure) =
        (payment.delivery_asset(), payment.baseline(), failure.as_ref());
    [
        text(payment.stamp),
        payment.holder.and_then(text),
        Some(to_sql(&intent.destination)),
        text(goal),
        Some(amount),
        Some(to_sql(intent.asset.code())),
        text(intent.asset.scale()),
        text(totals.sent),
        text(totals.delivered),
        text(totals.assumed),
        theirs.map(|asset| to_sql(asset.code())),
        theirs.map(Asset::scale).and_then(text),
        history.rate_floor().map(|rate| format!("{rate:#}")),
        history.high_rate().map(|rate| format!("{rate:#}")),
        history.breach().map(breach_name).and_then(text),
        text(payment.updated_at.unix_millis()),
        payment.abandoned_at.map(Timestamp::unix_millis).and_then(text),
        failure.map(|it| to_sql(&it.message)),
        failure.and_then(Failure::code).map(to_sql),
        failure.and_then(|it| text(if it.is_retryable { "retryable" } else { "final" })),
        payment.receipt.map(|receipt| hex::encode(receipt.as_bytes())),
        payment.incoming_payment().map(|url| to_sql(url.url())),
        baseline.and_then(|(amount, _)| text(amount)),
        baseline.map(|(_, asset)| to_sql(asset.code())),
        baseline.and_then(|(_, asset)| text(asset.scale())),
        payment.has_stand_ins.then(|| "1".into()),
    ]
}

/// A record's `books` and `receiver_says`, as they are stored.
pub(crate) fn evidence(record: &Record) -> (Option<i64>, Option<&'static str>) {
    let books = record.books.map(|books| books.0.get().cast_signed());
    (books, record.receiver_says.map(|ReceiverSays::Unpaid| "unpaid"))
}

/// Reads payments, each from one row for each of its open records, or one row without any.
pub(crate) fn payments(rows: &Rows) -> Result<Vec<Payment>, Error> {
    let mut payments = Vec::<Payment>::new();
    rows.parse::<(), ()>(|row| {
        let next = payment(row)?;
        let mut payment = payments.pop_if(|last| last.number == next.number).unwrap_or(next);
        if let Some(condition) = row.optional_bytes()? {
            let mut record =
                Record::new(Condition::new(condition), row.amount()?, row.amount()?, row.time()?);
            let books = row.optional_integer()?.and_then(|it| NonZeroU64::new(it.cast_unsigned()));
            record.books = books.map(BooksId);
            record.receiver_says = (row.word()? == Some("unpaid")).then_some(ReceiverSays::Unpaid);
            payment.history.apply(&Entry::Opened(record)).map_err(|_| Error::damaged("amount"))?;
        }
        payments.push(payment);
        Ok(())
    })?;
    Ok(payments)
}

fn payment(row: &mut Columns<'_>) -> Result<Payment, Error> {
    let (number, id) = (Some(row.integer()?), row.text()?.unwrap_or_default());
    let (stamp, holder) = (row.amount()?, optional(row, "number")?);
    let destination = row.text()?.unwrap_or_default();
    let goal = match (row.word()?, row.amount()?) {
        (Some("send"), amount) => Some(Goal::Send(amount)),
        (Some("deliver"), amount) => Some(Goal::Deliver(amount)),
        (Some("unpriced"), _) => None,
        _ => return Err(Error::damaged("goal")),
    };
    let ours = asset(row)?.ok_or_else(|| Error::damaged("asset"))?;
    let (history, receiver_asset) = history(row)?;
    let intent = Intent { destination, goal, asset: ours, receiver_asset };
    let updated_at = Timestamp::from_unix_millis(row.amount()?);
    let abandoned_at = optional(row, "time")?.map(Timestamp::from_unix_millis);
    let (message, code) = (row.text()?.unwrap_or_default(), row.text()?);
    let failure = row.word()?.map(|it| Failure { message, is_retryable: it == "retryable", code });
    let receipt = row.word()?.map(|text| {
        let receipt = hex::decode(text).ok().and_then(|bytes| Receipt::decode(&bytes).ok());
        receipt.ok_or_else(|| Error::damaged("receipt"))
    });
    let url = row.text()?.map(|url| url.parse().map_err(|_| Error::damaged("URL"))).transpose()?;
    let baseline = optional(row, "amount")?.zip(asset(row)?);
    let (receipt, incoming) = (receipt.transpose()?, url.map(|url| Incoming { url, baseline }));
    Ok(Payment {
        id,
        number,
        stamp,
        holder,
        intent,
        history,
        updated_at,
        abandoned_at,
        failure,
        receipt,
        incoming,
        has_stand_ins: row.word()?.is_some(),
    })
}

/// With no quote, the receiver's asset is the order's, and is given beside the history.
fn history(row: &mut Columns<'_>) -> Result<(History, Option<Asset>), Error> {
    let mut totals = Totals::new(row.amount()?, row.amount()?, 0);
    totals.assumed = row.amount()?;
    let (mut history, mut theirs) = (History::new(totals), asset(row)?);
    if let (Some(floor), Some(high)) = (optional(row, "rate")?, optional(row, "rate")?) {
        history = history.terms(floor, high, theirs.take());
    }
    if let Some(name) = row.word()? {
        let breach = BREACHES.into_iter().find(|&it| breach_name(it) == name);
        history = history.breached(breach.ok_or_else(|| Error::damaged("breach"))?);
    }
    Ok((history, theirs))
}

fn asset(row: &mut Columns<'_>) -> Result<Option<Asset>, Error> {
    let code = row.text()?.unwrap_or_default();
    Ok(optional(row, "number")?.map(|scale| Asset::new(&code, scale)))
}

fn optional<T: FromStr>(row: &mut Columns<'_>, what: &str) -> Result<Option<T>, Error> {
    row.word()?.map(|text| text.parse().map_err(|_| Error::damaged(what))).transpose()
}

const BREACHES: [Breach; 2] = [Breach::Underdelivered, Breach::UnreadableReplies];

fn breach_name(breach: Breach) -> &'static str {
    match breach {
        Breach::Underdelivered => "underdelivered",
        Breach::UnreadableReplies => "unreadable_replies",
    }
}

/// What one commit does for the writer `writer`. No payment is in `changes` twice.
pub(crate) struct Group {
    pub(crate) writer: i32,
    pub(crate) changes: Vec<Arc<Change>>,
    /// The ids, as they are stored, that it no longer holds once the changes are made.
    pub(crate) released: Vec<String>,
}
