//! How a payout ended.

use std::{fmt, sync::Arc};

use ilp_stream_tokio::{
    Report, StreamError, Totals, journal::History, packet::Printable, spsp::SpspError,
};

use crate::{Error, Payment};

/// How one payout ended in this run. It displays as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The payout's id.
    pub id: String,
    /// What the ledger has under that id, if it has anything and could be read.
    pub payment: Option<Payment>,
    /// What the packets of this run have sent. Earlier doubts that it settled are not among it.
    pub sent_now: u64,
    /// The ending of the last attempt that reached STREAM. If the journal failed, its totals are
    /// the true ones.
    pub report: Option<Report>,
    /// Why it is not complete. Payouts that failed together share one cause.
    pub error: Option<Arc<Cause>>,
}

/// Why a payout is not complete.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The link, the SPSP query or STREAM failed, or money is in doubt.
    #[error(transparent)]
    Payment(#[from] ilp_stream_tokio::Error),
    /// The incoming payment could not be read, so nothing more was sent.
    #[error("cannot read the incoming payment: {0}")]
    IncomingPayment(#[source] SpspError),
    /// The ledger failed, or the payout contradicts what it has under that id.
    #[error(transparent)]
    Ledger(#[from] Error),
    /// The payout has no amount in base units, or a function of yours failed.
    #[error(transparent)]
    Order(Box<dyn std::error::Error + Send + Sync>),
    /// Receipts were asked for, and cannot be had.
    #[error("the receiver does not sign receipts, so nothing was sent")]
    NoReceipts,
    /// The payment was [abandoned](crate::PaymentJournal::abandon).
    #[error("the payment was abandoned")]
    Abandoned,
    /// The run was [stopped](super::Run::stop).
    #[error("interrupted")]
    Stopped,
}

/// The payouts of a run so far. Those that have started and are in no other count are under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// All that were taken from the input.
    pub started: u64,
    /// Paid in full, in this run or an earlier one.
    pub complete: u64,
    /// Ended with money in doubt, abandoned or not.
    pub in_doubt: u64,
    /// Ended short, with nothing in doubt.
    pub failed: u64,
    /// Abandoned, with nothing in doubt.
    pub abandoned: u64,
}

impl Outcome {
    /// Whether all of it has been paid, and nothing is amiss.
    pub fn is_complete(&self) -> bool {
        self.error.is_none()
    }

    /// Whether running the payout again as it stands could get it further. That is always safe.
    pub fn is_retryable(&self) -> bool {
        self.error.as_ref().is_some_and(|cause| cause.is_retryable_for(self.payment.as_ref()))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\": ", Printable(&self.id))?;
        let Some(cause) = &self.error else { return f.write_str("complete") };
        // The error's own totals are those of one attempt, and evidence may have settled more since.
        let history = self.payment.as_ref().map(Payment::history);
        match (cause.stream_error(), history.map(History::totals)) {
            (Some(reason), Some(Totals { sent, in_doubt, .. })) => {
                write!(f, "{reason} (base units: {sent} sent, {in_doubt} in doubt)")?
            }
            _ => cause.fmt(f)?,
        }
        let mut doubts = history.into_iter().flat_map(History::open_records).peekable();
        f.write_str(match doubts.peek().is_some() {
            _ if self.is_retryable() => "; run it again",
            true if doubts.any(|it| it.receiver_says.is_some()) => {
                "; the receiver says that packets never came, so use `trust_receiver` or `settle`"
            }
            true => "; find out what became of those packets, and `settle` them",
            false => "",
        })
    }
}

impl Cause {
    /// Whether it may pass by itself.
    pub fn is_retryable(&self) -> bool {
        match self {
            // A payout goes on from its journal, even if that was too slow for its last attempt.
            Self::Payment(error) => error.is_retryable() || error.is_resumable(),
            Self::IncomingPayment(error) => error.is_retryable(),
            Self::Ledger(error) => error.is_retryable(),
            Self::Stopped => true,
            Self::Order(_) | Self::NoReceipts | Self::Abandoned => false,
        }
    }

    pub(super) fn is_retryable_for(&self, payment: Option<&Payment>) -> bool {
        // Books that were away or slow may answer the next time, and a total comes to be final.
        let may_settle = |payment: &Payment| {
            let mut records = payment.history().open_records();
            payment.awaits_total()
                || matches!(self.stream_error(), Some(StreamError::InDoubt))
                    && records.any(|it| it.books.is_some() && it.receiver_says.is_none())
        };
        self.is_retryable() || matches!(self, Self::Payment(_)) && payment.is_some_and(may_settle)
    }

    pub(super) fn stream_error(&self) -> Option<&StreamError> {
        if let Self::Payment(error) = self { error.stream_error() } else { None }
    }

    /// Whether any other payout to the same payee would have failed alike, and as slowly.
    pub(super) fn is_silence(&self) -> bool {
        match self {
            Self::Payment(ilp_stream_tokio::Error::Spsp(error)) => error.is_retryable(),
            _ => matches!(self.stream_error(), Some(StreamError::Stalled(_))),
        }
    }
}

impl From<StreamError> for Cause {
    fn from(error: StreamError) -> Self {
        Self::Payment(error.into())
    }
}

impl Progress {
    pub(super) fn count(&mut self, outcome: &Outcome) {
        let in_doubt = outcome.payment.as_ref().map_or(0, |it| it.history().totals().in_doubt);
        *match outcome.error.as_deref() {
            None => &mut self.complete,
            Some(_) if in_doubt > 0 => &mut self.in_doubt,
            Some(Cause::Abandoned) => &mut self.abandoned,
            Some(_) => &mut self.failed,
        } += 1;
    }
}
