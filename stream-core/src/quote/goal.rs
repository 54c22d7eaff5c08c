use crate::Totals;

/// Which end of a payment is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Goal {
    /// Send exactly this, in our base units.
    Send(#[cfg_attr(feature = "serde", serde(with = "crate::stored::decimal"))] u64),
    /// Deliver this, in the receiver's base units: exactly, or over by less than one of our
    /// units is worth.
    Deliver(#[cfg_attr(feature = "serde", serde(with = "crate::stored::decimal"))] u64),
}

impl Goal {
    /// Whether `totals` meet it.
    pub fn is_reached(self, totals: Totals) -> bool {
        match self {
            Self::Send(amount) => totals.sent >= amount,
            Self::Deliver(amount) => totals.delivered >= amount,
        }
    }

    /// Whether nothing is left to send after `totals`, though some of it may be in doubt.
    pub fn is_exhausted(self, totals: Totals) -> bool {
        match self {
            Self::Send(amount) => totals.committed() >= amount,
            Self::Deliver(_) => self.is_reached(totals),
        }
    }
}
