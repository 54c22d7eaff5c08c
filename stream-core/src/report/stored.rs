//! The stored form of a [`Report`], which later releases must still read.

use alloc::{
    boxed::Box,
    string::{String, ToString},
    vec::Vec,
};
use core::num::ParseIntError;

use super::Report;
use crate::{Doubt, Error, Receipt, Totals, report::Evidence};

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename = "Report")]
pub(super) struct Stored {
    totals: Totals,
    error: Option<StoredError>,
    doubts: Vec<Doubt>,
    receipt: Option<Receipt>,
    receiver_total: Option<String>,
    journalled: bool,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct StoredError {
    message: String,
    /// Whether the cause may pass, which alone does not make the call safe to repeat.
    temporary: bool,
}

impl From<Report> for Stored {
    fn from(report: Report) -> Self {
        let error =
            |it: &Error| StoredError { message: it.to_string(), temporary: it.is_retryable() };
        Self {
            totals: report.totals,
            error: report.error().map(error),
            receipt: report.receipt().copied(),
            receiver_total: report.receiver_total().map(|total| total.to_string()),
            journalled: report.is_journalled,
            doubts: report.doubts,
        }
    }
}

impl TryFrom<Stored> for Report {
    type Error = ParseIntError;

    fn try_from(stored: Stored) -> Result<Self, ParseIntError> {
        let error = |it: StoredError| Error::Stored {
            message: it.message.into(),
            is_retryable: it.temporary,
        };
        let total = stored.receiver_total.map(|total| total.parse()).transpose()?;
        Ok(Self {
            totals: stored.totals,
            error: stored.error.map(error),
            evidence: Evidence::restored(total, stored.receipt.map(Box::new)),
            doubts: stored.doubts,
            is_journalled: stored.journalled,
        })
    }
}
