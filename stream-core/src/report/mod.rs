//! What a sender is told: how a call ended, what the receiver has said, and how sending is going.

mod evidence;
mod stats;
#[cfg(feature = "serde")]
mod stored;

use alloc::vec::Vec;

use crate::{Doubt, Error, Receipt, Totals};
pub(crate) use evidence::Evidence;
pub use stats::Stats;

/// How a pay, a charge, a payment or a failed close ended. It has the totals whatever the ending.
///
/// With the `serde` feature it can be stored. Its error then comes back as an [`Error::Stored`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(into = "stored::Stored", try_from = "stored::Stored")
)]
pub struct Report {
    pub(crate) totals: Totals,
    pub(crate) error: Option<Error>,
    pub(crate) evidence: Evidence,
    pub(crate) doubts: Vec<Doubt>,
    /// Whether the same call would go on from a journal, where any other starts anew.
    pub(crate) is_journalled: bool,
}

impl Report {
    pub(crate) fn new(totals: Totals, error: Option<Error>, evidence: Evidence) -> Self {
        Self { totals, error, evidence, doubts: Vec::new(), is_journalled: false }
    }

    /// The report of a stream or a connection that has moved `totals`, and ended with `error`.
    pub fn of_close(totals: Totals, error: Error) -> Self {
        Self::new(totals, Some(error), Evidence::default())
    }

    /// The money of this call alone.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Why it did not finish, if it did not.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Whether making the same call again is safe and could succeed. Once money has moved, that
    /// holds only for a payment with a journal.
    pub fn is_retryable(&self) -> bool {
        let has_moved = self.totals.committed() > 0 || self.totals.received > 0;
        self.error.as_ref().is_some_and(Error::is_retryable) && (self.is_journalled || !has_moved)
    }

    /// The packets that make up `in_doubt`. Those of an earlier attempt are among them only if a
    /// journal has told of them.
    pub fn doubts(&self) -> &[Doubt] {
        &self.doubts
    }

    /// The receipt with the highest total so far on the stream.
    pub fn receipt(&self) -> Option<&Receipt> {
        self.evidence.receipt.as_deref()
    }

    /// What the receiver last said the stream had received, in its units. Like the receipt it
    /// is evidence about money in doubt and settles nothing, since other packets move it too.
    pub fn receiver_total(&self) -> Option<u64> {
        self.evidence.total()
    }
}
