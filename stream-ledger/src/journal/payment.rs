//! A journalled payment: what it is to do, how far it has come, and what entries change.

use std::collections::BTreeMap;

use ilp_stream_tokio::{
    Asset, Condition, Goal, Timestamp, Totals,
    journal::{Breach, Entry, History, Record},
    packet::Printable,
};

use crate::{Error, store::rows::Columns};

/// What a payment's id stands for. Every attempt must have the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Intent {
    pub(super) destination: String,
    pub(super) goal: Goal,
    pub(super) asset: Asset,
}

impl Intent {
    /// `destination` is any lasting name of the payee that is no secret, such as its payment
    /// pointer. `asset` is the payer's. For streams, give [`Goal::Send`] of the most that they may
    /// ever send.
    pub fn new(destination: impl Into<String>, goal: Goal, asset: &Asset) -> Self {
        Self { destination: destination.into(), goal, asset: asset.clone() }
    }

    /// The payee's name.
    pub fn destination(&self) -> &str {
        &self.destination
    }

    /// What is to be sent or delivered.
    pub fn goal(&self) -> Goal {
        self.goal
    }

    /// The payer's asset.
    pub fn asset(&self) -> &Asset {
        &self.asset
    }

    /// The goal as it is stored.
    pub(super) fn goal_columns(&self) -> (&'static str, String) {
        match self.goal {
            Goal::Send(amount) => ("send", amount.to_string()),
            Goal::Deliver(amount) => ("deliver", amount.to_string()),
        }
    }
}

/// How far a journalled payment has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PaymentState {
    /// Part of it is still to be sent.
    Incomplete,
    /// It has open records. So has one that is being paid at this moment.
    InDoubt,
    /// Another attempt would move nothing.
    Complete,
}

/// A journalled payment, as the ledger has it.
#[derive(Clone, Debug)]
pub struct Payment {
    pub(super) id: String,
    pub(super) number: i64,
    pub(super) attempt: i64,
    pub(super) intent: Intent,
    pub(super) history: History,
    pub(super) updated_at: Timestamp,
}

/// What a group of entries does to a payment's rows.
pub(super) struct Change {
    pub(super) after: Payment,
    pub(super) opened: Vec<Record>,
    pub(super) closed: Vec<Condition>,
}

impl Payment {
    /// The id that the application gave it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What it is to do.
    pub fn intent(&self) -> &Intent {
        &self.intent
    }

    /// Its totals and its open records.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// When it was created, or its journal last written.
    pub fn updated_at(&self) -> Timestamp {
        self.updated_at
    }

    /// How far it has come.
    pub fn state(&self) -> PaymentState {
        match self.history.totals() {
            Totals { in_doubt: 1.., .. } => PaymentState::InDoubt,
            totals if self.intent.goal.is_reached(totals) => PaymentState::Complete,
            _ => PaymentState::Incomplete,
        }
    }

    /// Makes sure that its id is not being used for something else.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) unless it has this intent.
    pub fn check_intent(&self, intent: &Intent) -> Result<(), Error> {
        let Intent { destination, asset, .. } = &self.intent;
        let (verb, amount) = self.intent.goal_columns();
        let differs = match intent {
            it if it.destination != *destination => "destination",
            it if it.asset != *asset => "asset",
            it if it.goal != self.intent.goal => "amount",
            _ => return Ok(()),
        };
        Err(Error::invalid(format_args!(
            "the id \"{}\" is taken by a payment with another {differs}: it is to {verb} {amount} \
             base units, from {asset} to {}",
            Printable(&self.id),
            Printable(destination),
        )))
    }

    /// Fails if the entries would pay anything but the intent, before any of that money leaves.
    pub(super) fn change(&self, entries: &[Entry], now: Timestamp) -> Result<Change, Error> {
        let mut after = Self { updated_at: now, ..self.clone() };
        let (mut opened, mut closed) = (BTreeMap::new(), Vec::new());
        for entry in entries {
            after.history.apply(entry).map_err(Error::invalid)?;
            match entry {
                Entry::Quoted(quote) => {
                    let destination = self.intent.destination.clone();
                    self.check_intent(&Intent::new(
                        destination,
                        quote.goal(),
                        quote.sender_asset(),
                    ))?;
                }
                Entry::Opened(record) => match self.intent.goal {
                    Goal::Send(most) if after.history.spent() > most => {
                        return Err(Error::invalid(format_args!(
                            "more would be sent than the {most} base units that the id is for"
                        )));
                    }
                    _ => drop(opened.insert(record.condition, *record)),
                },
                Entry::Closed(record, _) if opened.remove(&record.condition).is_none() => {
                    closed.push(record.condition);
                }
                _ => {}
            }
        }
        Ok(Change { after, opened: opened.into_values().collect(), closed })
    }
}

/// Reads payments, each from one row for each of its open records, or one row without any.
#[derive(Default)]
pub(super) struct Reader(pub(super) Vec<Payment>);

impl Reader {
    /// The columns that [`push`](Self::push) reads, of the payment `p` and the record `r`.
    pub(super) const COLUMNS: &str = "
        p.id, p.number, p.attempt, p.destination, p.goal, CAST(p.amount AS text), p.sent_code,
        CAST(p.sent_scale AS bigint), CAST(p.sent AS text), CAST(p.delivered AS text),
        CAST(p.assumed AS text), p.delivered_code, CAST(p.delivered_scale AS bigint), p.rate_floor,
        p.high_rate, p.breach, p.updated_at, r.condition, CAST(r.amount AS text),
        CAST(r.min_delivery AS text), r.expires_at";

    pub(super) fn push(&mut self, row: &mut Columns<'_>) -> Result<(), Error> {
        let payment = Self::payment(row)?;
        if self.0.last().is_none_or(|last| last.number != payment.number) {
            self.0.push(payment);
        }
        if let (Some(condition), Some(payment)) = (row.optional_bytes()?, self.0.last_mut()) {
            let record =
                Record::new(Condition::new(condition), row.amount()?, row.amount()?, row.time()?);
            payment.history.apply(&Entry::Opened(record)).map_err(|_| Error::damaged("amount"))?;
        }
        Ok(())
    }

    fn payment(row: &mut Columns<'_>) -> Result<Payment, Error> {
        let (id, number, attempt) =
            (row.text()?.unwrap_or_default(), row.integer()?, row.integer()?);
        let destination = row.text()?.unwrap_or_default();
        let goal = match (row.word()?, row.amount()?) {
            (Some("send"), amount) => Goal::Send(amount),
            (Some("deliver"), amount) => Goal::Deliver(amount),
            _ => return Err(Error::damaged("goal")),
        };
        let intent = Intent { destination, goal, asset: row.asset()? };
        let mut totals = Totals::new(row.amount()?, row.amount()?, 0);
        totals.assumed = row.amount()?;
        let (code, scale) = (row.text()?.unwrap_or_default(), row.optional_integer()?);
        let scale = scale.map(u8::try_from).transpose().map_err(|_| Error::damaged("number"))?;
        let mut history = History::new(totals);
        if let (Some(floor), Some(high)) = (row.word()?, row.word()?) {
            let [floor, high] =
                [floor, high].map(|it| it.parse().map_err(|_| Error::damaged("rate")));
            history = history.terms(floor?, high?, scale.map(|scale| Asset::new(&code, scale)));
        }
        if let Some(name) = row.word()? {
            let breach = BREACHES.into_iter().find(|&it| breach_name(it) == name);
            history = history.breached(breach.ok_or_else(|| Error::damaged("breach"))?);
        }
        Ok(Payment { id, number, attempt, intent, history, updated_at: row.time()? })
    }
}

const BREACHES: [Breach; 2] = [Breach::Underdelivered, Breach::UnreadableReplies];

fn breach_name(breach: Breach) -> &'static str {
    match breach {
        Breach::Underdelivered => "underdelivered",
        Breach::UnreadableReplies => "unreadable_replies",
    }
}

impl Change {
    /// The columns that an update sets, in this order: `sent`, `delivered`, `assumed`,
    /// `rate_floor`, `high_rate`, `breach` and `delivered_code`; and then `delivered_scale`.
    pub(super) fn columns(&self) -> ([Option<String>; 7], Option<i16>) {
        let history = &self.after.history;
        let (totals, asset) = (history.totals(), history.receiver_asset());
        let [sent, delivered, assumed] =
            [totals.sent, totals.delivered, totals.assumed].map(|it| Some(it.to_string()));
        let [floor, high] = [history.rate_floor(), history.high_rate()]
            .map(|it| it.map(|rate| format!("{rate:#}")));
        let code = asset.map(|asset| crate::store::text::to_sql(asset.code()));
        let breach = history.breach().map(|breach| breach_name(breach).into());
        (
            [sent, delivered, assumed, floor, high, breach, code],
            asset.map(|asset| asset.scale().into()),
        )
    }
}

/// A write that was fenced off. It is not retryable, since a ledger that was put back to an earlier
/// state looks just the same.
pub(super) fn taken_over() -> Error {
    Error::refused(
        "another process has taken this payment over, a write failed before, or the ledger is no \
         longer the one that it began in",
    )
}

/// Which payments to read.
#[derive(Clone)]
pub(super) enum Selection {
    Id(String),
    /// The next page, in the order of creation.
    After(i64),
}

impl Selection {
    const PAGE_LEN: usize = 64;

    /// The query, whose one parameter is `$1` in both stores. It is text.
    pub(super) fn query(&self) -> (String, String) {
        let (filter, value) = match self {
            Self::Id(id) => ("id = $1", crate::store::text::to_sql(id)),
            Self::After(number) => ("number > CAST($1 AS bigint)", number.to_string()),
        };
        let sql = format!(
            "SELECT {} FROM (SELECT * FROM payments WHERE {filter} ORDER BY number LIMIT {}) p
             LEFT JOIN open_records r ON r.payment = p.number ORDER BY p.number",
            Reader::COLUMNS,
            Self::PAGE_LEN,
        );
        (sql, value)
    }
}
