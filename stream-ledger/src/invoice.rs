//! An invoice: a limit on what one tag receives.
//!
//! ```text
//! Open ──its amount has arrived──> Paid ──a void──> Open, or Expired if its time is up
//!   └────its time is up──> Expired
//! ```

use std::{fmt, time::Duration};

use ilp_stream_tokio::{Asset, Decline, Ratio, Room, Timestamp};

use crate::Error;

/// What an [`Invoice`] asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Terms {
    amount: u64,
    asset: Asset,
    tolerance: Ratio,
    lifetime: Option<Duration>,
}

impl Terms {
    /// `amount` base units of `asset`, which must be the asset of the receivers' links.
    pub fn new(amount: u64, asset: Asset) -> Self {
        Self { amount, asset, tolerance: Ratio::percent(1), lifetime: None }
    }

    /// The share of the amount by which the packet that completes it may pass it, since above rate
    /// 1 not every total can be reached. It is rounded down to base units. Default: 1%.
    pub fn tolerance(self, share: Ratio) -> Self {
        Self { tolerance: share, ..self }
    }

    /// How long it stays open, from when it is first created. Default: for ever.
    pub fn expires_in(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }
}

/// Whether an [`Invoice`] takes money. It displays as `open`, `paid` or `expired`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InvoiceStatus {
    /// It takes money.
    Open,
    /// Its amount has arrived. Only a void opens it again.
    Paid,
    /// Its time ran out first. It may hold a part of its amount.
    Expired,
}

impl InvoiceStatus {
    pub(crate) const ALL: [Self; 3] = [Self::Open, Self::Paid, Self::Expired];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Paid => "paid",
            Self::Expired => "expired",
        }
    }
}

impl fmt::Display for InvoiceStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A limit on a tag. It holds over every credential, connection and receiver.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Invoice {
    /// The tag that pays it.
    pub tag: String,
    /// The asset of its amounts.
    pub asset: Asset,
    /// What it asks for, in base units.
    pub amount: u64,
    /// The base units by which the last packet may pass the amount.
    pub tolerance: u64,
    /// When it was created.
    pub created_at: Timestamp,
    /// When it stops taking money.
    pub expires_at: Option<Timestamp>,
    /// Whether it takes money.
    pub status: InvoiceStatus,
    /// All that stands under its tag in its asset, with what came before it was created.
    pub received: u128,
}

impl Invoice {
    /// The most bytes of its tag, which is the most that an SPSP query can ask for.
    pub const MAX_TAG_LEN: usize = 256;

    pub(crate) fn new(tag: &str, terms: &Terms, now: Timestamp) -> Result<Self, Error> {
        if tag.is_empty() || tag.len() > Self::MAX_TAG_LEN {
            return Err(Error::invalid(format_args!(
                "an invoice needs a tag of 1 to {} bytes",
                Self::MAX_TAG_LEN
            )));
        }
        if terms.amount == 0 {
            return Err(Error::invalid("an invoice needs an amount above zero"));
        }
        Ok(Self {
            tag: tag.into(),
            asset: terms.asset.clone(),
            amount: terms.amount,
            tolerance: terms.tolerance.mul_floor(terms.amount),
            created_at: now,
            expires_at: terms.lifetime.map(|lifetime| now.saturating_add(lifetime)),
            status: InvoiceStatus::Open,
            received: 0,
        })
    }

    /// What is still missing of its amount.
    pub fn due(&self) -> u64 {
        self.room_while_open().due()
    }

    /// What it still takes from a link in `asset`.
    pub fn room(&self, asset: &Asset) -> Room {
        match self.status {
            InvoiceStatus::Paid => Room::closed(Decline::Paid),
            InvoiceStatus::Expired => Room::closed(Decline::Expired),
            InvoiceStatus::Open if self.asset != *asset => Room::closed(Decline::OtherAsset),
            InvoiceStatus::Open => self.room_while_open(),
        }
    }

    pub(crate) fn room_while_open(&self) -> Room {
        let received = self.received.try_into().unwrap_or(u64::MAX);
        Room::new(self.amount, received).tolerance(self.tolerance)
    }

    /// Draws the status from the money and the time, and says whether it changed. An expiry is
    /// final, so that receivers whose clocks differ cannot undo it.
    pub(crate) fn review(&mut self, now: Timestamp) -> bool {
        let status = match self.status {
            InvoiceStatus::Expired => InvoiceStatus::Expired,
            _ if self.due() == 0 => InvoiceStatus::Paid,
            _ if self.expires_at.is_some_and(|expiry| expiry <= now) => InvoiceStatus::Expired,
            _ => InvoiceStatus::Open,
        };
        std::mem::replace(&mut self.status, status) != status
    }

    /// Fails unless `terms` would have made this invoice, at the time that it was made.
    pub(crate) fn check_terms(&self, terms: &Terms) -> Result<(), Error> {
        let wanted = Self::new(&self.tag, terms, self.created_at)?;
        let differences = [
            (wanted.asset != self.asset, "asset"),
            (wanted.amount != self.amount, "amount"),
            (wanted.tolerance != self.tolerance, "tolerance"),
            (wanted.expires_at != self.expires_at, "expiry"),
        ];
        differences.iter().find(|(differs, _)| *differs).map_or(Ok(()), |(_, term)| {
            Err(Error::invalid(format_args!("the tag already has an invoice with another {term}")))
        })
    }
}
