//! An invoice: a limit on what one tag receives.
//!
//! ```text
//! Open ──its amount has arrived──> Paid ──a void──> Open, or Expired if its time is up
//!   ├────its time is up──> Expired
//!   └────it is cancelled──> Cancelled
//! ```

use std::{fmt, str::FromStr, time::Duration};

use ilp_stream_tokio::{Asset, Decline, Ratio, Room, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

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
    ///
    /// For an amount below 100 base units the default comes to nothing, so set a share that covers
    /// one unit of the payer's asset.
    pub fn tolerance(self, share: Ratio) -> Self {
        Self { tolerance: share, ..self }
    }

    /// How long it stays open, from when it is first created. Default: for ever.
    ///
    /// Each receiver goes by its own clock, and a running one announces an expiry in the feed
    /// within about a second.
    pub fn expires_in(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }
}

/// Whether an [`Invoice`] takes money. It displays as `open`, `paid`, `expired` or `cancelled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InvoiceStatus {
    /// It takes money.
    Open,
    /// Its amount has arrived. Only a void opens it again.
    Paid,
    /// Its time ran out first. It may hold a part of its amount.
    Expired,
    /// It was [cancelled](crate::Ledger::cancel_invoice) first. It may hold a part of its amount.
    Cancelled,
}

impl InvoiceStatus {
    pub(crate) const ALL: [Self; 4] = [Self::Open, Self::Paid, Self::Expired, Self::Cancelled];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Paid => "paid",
            Self::Expired => "expired",
            Self::Cancelled => "cancelled",
        }
    }
}

impl fmt::Display for InvoiceStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for InvoiceStatus {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|status| status.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| Error::invalid("expected open, paid, expired or cancelled"))
    }
}

/// What the books know of one tag.
#[derive(Clone, Default)]
pub(crate) struct TagState {
    pub(crate) invoice: Option<Invoice>,
    /// The part of its money that a receiver may be about to void, unsure of its commit.
    pub(crate) unconfirmed: u128,
    /// Whether it has neither an invoice nor money, and is what a mistyped path makes of the tag of
    /// an invoice: that tag in another case, or cut off at a `#` or `?` while the invoice is open.
    pub(crate) is_mistyped: bool,
}

/// A limit on a tag. It holds over every credential, connection and receiver.
///
/// A payment that is too large is refused before money moves. Payers who race each get a part in,
/// and the last fills what is left.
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
    /// When it became paid, for as long as it is.
    pub paid_at: Option<Timestamp>,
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
            paid_at: None,
        })
    }

    /// Its tag as the path of an SPSP endpoint, such as `/no%2312` for `no#12`. It is `None` for a
    /// tag that no path names, such as `.`, which only credentials can carry.
    pub fn path(&self) -> Option<String> {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let is_nameless = matches!(&*self.tag, "." | "..") || self.tag.contains(char::is_control);
        (!is_nameless).then(|| format!("/{}", utf8_percent_encode(&self.tag, ESCAPED)))
    }

    /// What is still missing of its amount.
    pub fn due(&self) -> u64 {
        self.room_while_open(0).due()
    }

    /// What it still takes from a link in `asset`.
    pub fn room(&self, asset: &Asset) -> Room {
        self.room_without(0, asset)
    }

    /// Its room if `unconfirmed` of its money became void. That is what payers are told, since
    /// less room makes them give up for good.
    pub(crate) fn room_without(&self, unconfirmed: u128, asset: &Asset) -> Room {
        let room = self.room_while_open(unconfirmed);
        match self.status {
            InvoiceStatus::Expired => Room::closed(Decline::Expired),
            InvoiceStatus::Cancelled => Room::closed(Decline::Cancelled),
            _ if room.due() == 0 => Room::closed(Decline::Paid),
            _ if self.asset != *asset => Room::closed(Decline::OtherAsset),
            _ => room,
        }
    }

    pub(crate) fn room_while_open(&self, unconfirmed: u128) -> Room {
        let received = self.received.saturating_sub(unconfirmed).try_into().unwrap_or(u64::MAX);
        Room::new(self.amount, received).tolerance(self.tolerance)
    }

    /// Draws the status from the money and the time, and says whether it changed. An expiry is
    /// final, so that receivers whose clocks differ cannot undo it.
    pub(crate) fn review(&mut self, now: Timestamp) -> bool {
        let status = match self.status {
            InvoiceStatus::Expired | InvoiceStatus::Cancelled => self.status,
            _ if self.due() == 0 => InvoiceStatus::Paid,
            _ if self.expires_at.is_some_and(|expiry| expiry <= now) => InvoiceStatus::Expired,
            _ => InvoiceStatus::Open,
        };
        self.paid_at = self.paid_at.or(Some(now)).filter(|_| status == InvoiceStatus::Paid);
        std::mem::replace(&mut self.status, status) != status
    }

    /// Cancels it if it is open, and says whether its status changed.
    pub(crate) fn cancel(&mut self, now: Timestamp) -> bool {
        let (has_changed, is_open) = (self.review(now), self.status == InvoiceStatus::Open);
        if is_open {
            self.status = InvoiceStatus::Cancelled;
        }
        has_changed || is_open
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
