//! A journalled payment: what it is to do, how far it has come, and what entries change.

use std::fmt;

use ilp_stream_tokio::{
    Asset, Goal, Receipt, Timestamp, Totals,
    journal::{Entry, History},
    packet::Printable,
    spsp::PaymentPointer,
};

use crate::Error;

/// What a payment's id stands for. Once money has moved, every attempt must have the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Intent {
    pub(super) destination: String,
    pub(super) goal: Option<Goal>,
    pub(super) asset: Asset,
    /// What the order expects of the receiver. It binds nothing, and a quote supersedes it.
    pub(crate) receiver_asset: Option<Asset>,
}

impl Intent {
    /// `destination` is any lasting name of the payee that is no secret, such as its payment
    /// pointer. `asset` is the payer's. For streams, give [`Goal::Send`] of the most that they may
    /// ever send.
    pub fn new(destination: impl Into<String>, goal: Goal, asset: &Asset) -> Self {
        Self { goal: Some(goal), asset: asset.clone(), ..Self::unpriced(destination) }
    }

    /// For a payment whose amount is not known in base units yet, since the link or the receiver
    /// has not told its asset. It matches any amount, and no money can be sent under it.
    pub fn unpriced(destination: impl Into<String>) -> Self {
        Self {
            destination: destination.into(),
            goal: None,
            asset: Asset::new("", 0),
            receiver_asset: None,
        }
    }

    /// False if it is [unpriced](Self::unpriced). Its goal is then to send 0, of an asset with no code.
    pub fn is_priced(&self) -> bool {
        self.goal.is_some()
    }

    /// The payee's name.
    pub fn destination(&self) -> &str {
        &self.destination
    }

    /// What is to be sent or delivered.
    pub fn goal(&self) -> Goal {
        self.goal.unwrap_or(Goal::Send(0))
    }

    /// The payer's asset.
    pub fn asset(&self) -> &Asset {
        &self.asset
    }

    /// The goal as it is stored.
    pub(super) fn goal_columns(&self) -> (&'static str, String) {
        match self.goal {
            Some(Goal::Send(amount)) => ("send", amount.to_string()),
            Some(Goal::Deliver(amount)) => ("deliver", amount.to_string()),
            None => ("unpriced", "0".into()),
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
    /// It was ended short, for good. It may still have open records.
    Abandoned,
}

/// Why a payment's last attempt ended short.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub(super) message: String,
    pub(super) is_retryable: bool,
    pub(crate) code: Option<String>,
}

impl Failure {
    const MAX_CHARS: usize = 2000;

    /// The first 2,000 characters of `message` are kept. It should hold no secret.
    pub fn new(message: impl fmt::Display, is_retryable: bool) -> Self {
        let message = message.to_string().chars().take(Self::MAX_CHARS).collect();
        Self { message, is_retryable, code: None }
    }

    /// The cause, in words.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether running the payment again as it stands could succeed.
    pub fn is_retryable(&self) -> bool {
        self.is_retryable
    }

    /// The code of the Reject behind it, such as `F02`.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }
}

/// The Open Payments incoming payment that a payment goes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Incoming {
    pub(super) url: PaymentPointer,
    /// What it has received that is not from this payment, once that has been read.
    pub(super) baseline: Option<(u64, Asset)>,
}

/// A journalled payment, as the ledger has it.
#[derive(Clone, Debug)]
pub struct Payment {
    pub(super) id: String,
    /// Its place in the order of creation, once it has a row.
    pub(super) number: Option<i64>,
    /// Drawn by the last write.
    pub(super) stamp: i64,
    /// The writer that has it open.
    pub(super) holder: Option<i32>,
    pub(super) intent: Intent,
    pub(super) history: History,
    pub(super) updated_at: Timestamp,
    pub(super) abandoned_at: Option<Timestamp>,
    pub(super) failure: Option<Failure>,
    pub(super) receipt: Option<Receipt>,
    pub(super) incoming: Option<Incoming>,
    /// Whether a total has settled some doubts as paid and denied the others. A total names no
    /// packets, so one that it settled may stand in for one that it denied.
    pub(super) has_stand_ins: bool,
}

impl Payment {
    pub(super) fn new(id: &str, intent: &Intent) -> Self {
        Self {
            id: id.into(),
            number: None,
            stamp: 0,
            holder: None,
            intent: intent.clone(),
            history: History::default(),
            updated_at: Timestamp::default(),
            abandoned_at: None,
            failure: None,
            receipt: None,
            incoming: None,
            has_stand_ins: false,
        }
    }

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

    /// The asset in which it delivers: that of its last quote, or until then that of its order.
    pub fn delivery_asset(&self) -> Option<&Asset> {
        match self.history.rate_floor() {
            Some(_) => self.history.receiver_asset(),
            None => self.intent.receiver_asset.as_ref(),
        }
    }

    /// When its journal was last opened or written.
    pub fn updated_at(&self) -> Timestamp {
        self.updated_at
    }

    /// Why the last attempt ended short, unless money has moved or been settled since.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// The latest receipt that its payer has verified.
    pub fn receipt(&self) -> Option<&Receipt> {
        self.receipt.as_ref()
    }

    /// The URL of the Open Payments incoming payment that it goes to.
    pub fn incoming_payment(&self) -> Option<&PaymentPointer> {
        self.incoming.as_ref().map(|incoming| &incoming.url)
    }

    /// How far it has come.
    pub fn state(&self) -> PaymentState {
        let is_reached = |totals| self.intent.goal.is_some_and(|goal| goal.is_reached(totals));
        match self.history.totals() {
            totals @ Totals { in_doubt: 0, .. } if is_reached(totals) => PaymentState::Complete,
            _ if self.abandoned_at.is_some() => PaymentState::Abandoned,
            Totals { in_doubt: 1.., .. } => PaymentState::InDoubt,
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
        let differs = match intent {
            it if it.destination != *destination => "destination",
            it if !it.is_priced() => return Ok(()),
            it if it.asset != *asset => "asset",
            it if it.goal != self.intent.goal => "amount",
            _ => return Ok(()),
        };
        let (verb, amount) = self.intent.goal_columns();
        let what = match self.intent.goal {
            Some(_) => format!("to {verb} {amount} base units, from {asset}"),
            None => "an amount that is not known yet,".into(),
        };
        Err(Error::invalid(format_args!(
            "the id \"{}\" is taken by a payment with another {differs}: it is {what} to {}",
            Printable(&self.id),
            Printable(destination),
        )))
    }

    /// What it would be under `intent`, if that is new to it. Only an id that has moved nothing
    /// can be given another, and it then starts afresh.
    pub(crate) fn under(&self, intent: &Intent) -> Result<Option<Self>, Error> {
        let is_bound = self.history.spent() > 0 || self.abandoned_at.is_some();
        let theirs = intent.receiver_asset.as_ref();
        match self.check_intent(intent) {
            Ok(()) if is_bound || theirs.is_none() || theirs == self.delivery_asset() => Ok(None),
            Err(error) if is_bound => Err(error),
            _ => {
                let is_same_payee = intent.destination == self.intent.destination;
                let incoming = self.incoming.clone().filter(|_| is_same_payee);
                let Self { number, stamp, holder, .. } = *self;
                Ok(Some(Self { number, stamp, holder, incoming, ..Self::new(&self.id, intent) }))
            }
        }
    }

    /// The receiver's asset, as far as it binds this payment.
    pub(crate) fn receiver_asset(&self) -> Option<&Asset> {
        let paid_in = self.history.receiver_asset().filter(|_| self.history.spent() > 0);
        paid_in.or(self.baseline().map(|(_, asset)| asset))
    }

    pub(super) fn baseline(&self) -> Option<&(u64, Asset)> {
        self.incoming.as_ref()?.baseline.as_ref()
    }

    /// When the last doubt expires of those on which the receiver has not given its word.
    pub(crate) fn unanswered_until(&self) -> Option<Timestamp> {
        let unanswered = self.history.open_records().filter(|it| it.receiver_says.is_none());
        unanswered.map(|record| record.expires_at).max()
    }

    /// Whether a later reading of its incoming payment will decide its doubts.
    pub(crate) fn awaits_total(&self) -> bool {
        self.baseline().is_some() && self.unanswered_until().is_some()
    }

    /// Fails if the entry would pay anything but the intent, before any of that money leaves.
    pub(super) fn apply(&mut self, entry: &Entry) -> Result<(), Error> {
        let is_first = self.history.spent() == 0;
        self.history.apply(entry).map_err(Error::invalid)?;
        match entry {
            Entry::Quoted(quote) => {
                let destination = self.intent.destination.clone();
                self.check_intent(&Intent::new(destination, quote.goal(), quote.sender_asset()))?;
                if let (Some((_, ours)), Some(theirs)) = (self.baseline(), quote.receiver_asset()) {
                    check_asset(ours, theirs)?;
                }
            }
            Entry::Opened(_) => self.check_sending(is_first)?,
            _ => {}
        }
        if matches!(entry, Entry::Opened(_) | Entry::Closed(..)) {
            self.failure = None;
        }
        Ok(())
    }

    fn check_sending(&self, is_first: bool) -> Result<(), Error> {
        let why = match self.intent.goal() {
            _ if self.abandoned_at.is_some() => "the payment was abandoned".into(),
            _ if is_first && self.incoming.is_some() && self.baseline().is_none() => {
                "the incoming payment must be read before the first packet".into()
            }
            Goal::Send(most) if self.history.spent() > most => {
                format!("more would be sent than the {most} base units that the id is for")
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(why))
    }
}

/// A total in one asset says nothing of packets that arrive in another.
pub(super) fn check_asset(incoming: &Asset, receiver: &Asset) -> Result<(), Error> {
    if incoming == receiver {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "the incoming payment is in {incoming}, and the receiver is paid in {receiver}"
    )))
}
