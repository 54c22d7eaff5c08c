//! A limit that the application keeps, over more than one connection, and how senders are told.
//!
//! RFC 29 has one limit for each stream, which can never fall. Room that several payers share does
//! fall, and it has a tolerance. So there are two ways to state it:
//!
//! - A sender of this library gets a StreamMaxMoney frame for stream 0, which no stream is. Its two
//!   numbers are the most that still fits and what is due, and it replaces the one before.
//! - Any other gets that frame for its own stream, with the whole limit and all that has arrived
//!   against it from anybody.

use core::fmt;

use crate::{StreamId, wire::Frame};

/// Stands for the whole connection, in a frame that states its room.
pub(crate) const EVERY_STREAM: StreamId = StreamId::new(0);

/// What a receiver still takes under some credentials, in base units of its link's asset.
///
/// ```
/// use ilp_stream_core::Room;
///
/// let room = Room::new(10_000, 2_500).tolerance(100);
/// assert_eq!(room.due(), 7_500);
/// assert!(room.takes(7_600) && !room.takes(7_601));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Room {
    limit: u64,
    received: u64,
    tolerance: u64,
    closed: Option<Decline>,
}

impl Room {
    /// No limit.
    pub const UNLIMITED: Self = Self::new(u64::MAX, 0);

    /// A limit of `limit` in all, of which `received` has arrived.
    pub const fn new(limit: u64, received: u64) -> Self {
        Self { limit, received, tolerance: 0, closed: None }
    }

    /// No room, and none to come. A sender that wants to pay is told why, and stops.
    pub const fn closed(reason: Decline) -> Self {
        Self { closed: Some(reason), ..Self::new(0, 0) }
    }

    /// How far the packet that reaches the limit may pass it. Above rate 1 not every total can be
    /// reached. Default: 0.
    pub const fn tolerance(self, amount: u64) -> Self {
        Self { tolerance: amount, ..self }
    }

    /// What is left of the limit.
    pub fn due(self) -> u64 {
        self.limit.saturating_sub(self.received)
    }

    /// Whether a packet of `amount` fits.
    pub fn takes(self, amount: u64) -> bool {
        amount <= self.most()
    }

    /// Why it is closed, if it is.
    pub fn closed_because(self) -> Option<Decline> {
        self.closed
    }

    /// The room once `amount` more has arrived.
    pub(crate) fn after(self, amount: u64) -> Self {
        self.with_at_least(self.received.saturating_add(amount))
    }

    /// The room, given that `received` is known to have arrived.
    pub(crate) fn with_at_least(self, received: u64) -> Self {
        if self.is_unlimited() {
            self
        } else {
            Self { received: self.received.max(received), ..self }
        }
    }

    pub(crate) fn is_unlimited(self) -> bool {
        self.limit == u64::MAX
    }

    fn most(self) -> u64 {
        if self.due() == 0 { 0 } else { self.due().saturating_add(self.tolerance) }
    }

    /// The statement for a sender of this library.
    pub(crate) fn frame(self) -> Frame<'static> {
        let (receive_max, total_received) = (self.most(), self.due());
        Frame::StreamMaxMoney { stream: EVERY_STREAM, receive_max, total_received }
    }

    /// The statement for any other sender, in place of `own`, which has the stream's own limit. One
    /// that never rounds up can use the tolerance only if it is told, when it `is_blocked`.
    pub(crate) fn narrow(self, own: Frame<'static>, is_blocked: bool) -> Frame<'static> {
        match own {
            Frame::StreamMaxMoney { stream, receive_max, total_received }
                if !self.is_unlimited() =>
            {
                let is_stretched = is_blocked && self.due() <= self.tolerance;
                let more = if is_stretched { self.most() } else { self.due() };
                let more = more.min(receive_max.saturating_sub(total_received));
                let total_received = total_received.max(self.received);
                let receive_max = total_received.saturating_add(more);
                Frame::StreamMaxMoney { stream, receive_max, total_received }
            }
            _ => own,
        }
    }
}

/// Why a receiver takes no more money. It travels as the text that it displays as, which any sender
/// can show, and [`Error::decline`](crate::Error::decline) reads it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decline {
    /// All that was asked for has arrived.
    Paid,
    /// The time to pay has run out.
    Expired,
    /// The receiver expects no such payment.
    Unknown,
    /// What was asked for is in an asset that the receiver's link does not carry.
    OtherAsset,
    /// The receiver has withdrawn what it asked for.
    Cancelled,
}

impl Decline {
    /// The text on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Paid => "the invoice is paid",
            Self::Expired => "the invoice has expired",
            Self::Unknown => "there is no such invoice",
            Self::OtherAsset => "the invoice is in another asset or scale than its receiver",
            Self::Cancelled => "the invoice is cancelled",
        }
    }

    /// The reason that has this text.
    pub fn from_text(text: &str) -> Option<Self> {
        [Self::Paid, Self::Expired, Self::Unknown, Self::OtherAsset, Self::Cancelled]
            .into_iter()
            .find(|it| it.as_str() == text)
    }
}

impl fmt::Display for Decline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests;
