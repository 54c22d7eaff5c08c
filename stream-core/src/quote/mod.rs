//! The terms of a payment, which outlive it: in an application's store, or in a journal.

mod goal;
#[cfg(feature = "serde")]
mod stored;

use bytes::Bytes;
use ilpv4_packet::Asset;

use crate::{Ratio, Totals};
pub use goal::Goal;

/// What a payment would cost and deliver. It holds no secret, and can be paid later through
/// [`Order::from`](crate::Order). Rates are the receiver's base units for each of ours.
///
/// It names no receiver and no date: keep it with what it was made for. Its floor and budget hold
/// whoever is paid, and whenever. It keeps the order's application data, its cap, and the totals that
/// it resumed.
///
/// With the `serde` feature it is stored under a format version, with amounts as strings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(into = "stored::Stored", try_from = "stored::Stored")
)]
pub struct Quote {
    pub(crate) goal: Goal,
    pub(crate) sender_asset: Asset,
    pub(crate) receiver_asset: Option<Asset>,
    pub(crate) low_rate: Ratio,
    pub(crate) high_rate: Ratio,
    pub(crate) rate_floor: Ratio,
    pub(crate) max_packet: u64,
    pub(crate) application_data: Bytes,
    /// The totals that the quoted order resumed.
    pub(crate) earlier: Totals,
    /// The order's own cap on what is sent.
    pub(crate) send_cap: u64,
}

impl Quote {
    /// What was asked for.
    pub fn goal(&self) -> Goal {
        self.goal
    }

    /// Our asset.
    pub fn sender_asset(&self) -> &Asset {
        &self.sender_asset
    }

    /// The receiver's asset, if it is known.
    pub fn receiver_asset(&self) -> Option<&Asset> {
        self.receiver_asset.as_ref()
    }

    /// The path's rate was at least this. It is zero if nothing was probed.
    pub fn low_rate(&self) -> Ratio {
        self.low_rate
    }

    /// The path's rate was below this.
    pub fn high_rate(&self) -> Ratio {
        self.high_rate
    }

    /// No packet will be paid below this rate, except that the last may round down.
    pub fn rate_floor(&self) -> Ratio {
        self.rate_floor
    }

    /// The most that one packet can carry, if a probe met a limit. Probes stay in proportion to
    /// the payment, so a limit far above it is not seen.
    pub fn max_packet(&self) -> Option<u64> {
        Some(self.max_packet).filter(|&limit| limit < u64::MAX)
    }

    /// The most that the payment will send.
    pub fn max_send(&self) -> u64 {
        self.cost_at_floor().min(self.send_cap)
    }

    pub(crate) fn cost_at_floor(&self) -> u64 {
        match self.goal {
            Goal::Send(amount) => amount,
            Goal::Deliver(amount) => self.rate_floor.div_ceil(amount),
        }
    }

    /// The least that the payment will have delivered, if it completes.
    pub fn min_delivery(&self) -> u64 {
        match self.goal {
            Goal::Send(amount) => self.rate_floor.mul_floor(amount).max(amount.min(1)),
            Goal::Deliver(amount) => amount,
        }
    }

    /// The smallest amount that delivers anything at [`low_rate`](Self::low_rate).
    pub fn min_send(&self) -> u64 {
        self.low_rate.div_ceil(1)
    }
}
