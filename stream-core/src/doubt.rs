//! Money whose fate is unknown, and the evidence that settles it (money rule 3).

use core::{num::NonZeroU64, time::Duration};

use ilpv4_packet::{Condition, Timestamp};

/// Names an outgoing Prepare. It is the packet's STREAM sequence number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PrepareId(pub(crate) u64);

impl PrepareId {
    /// The sequence number.
    pub fn sequence(self) -> u64 {
        self.0
    }
}

/// A Prepare with money that got no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Doubt {
    /// What to settle it by.
    pub id: PrepareId,
    /// Its money.
    pub amount: u64,
    /// The least that arrived if it was paid, in the receiver's units.
    pub min_delivery: u64,
    /// What to look it up by in the connector's or the receiver's books.
    pub condition: Condition,
    /// The receiver's word on it. It is not serialized.
    pub receiver_says: Option<ReceiverSays>,
}

/// What a receiver has said of a doubt that is still open. Its word that a packet arrived is
/// believed at once, and so is never kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReceiverSays {
    /// It did not arrive and never will. A lie would get the receiver paid twice, so this frees
    /// the money only under [`Config::trust_receiver`](crate::Config::trust_receiver).
    Unpaid,
}

/// What the application has found out about a [`Doubt`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settlement {
    /// The money left. The packet's minimum counts as delivered, and as assumed.
    Paid,
    /// The money left, and this much arrived, in the receiver's units. Prefer it for a fixed
    /// delivery, which would otherwise pay again what lay above the minimum.
    Delivered(u64),
    /// The money stayed. A pay or a payment that is still running sends it again; one that has
    /// ended does not start anew.
    Unpaid,
}

/// Names one receiver's books. It is drawn at random, and anew for books that may have lost
/// packets, such as those that are restored from a backup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BooksId(pub NonZeroU64);

/// Asks a receiver's books what became of one packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// The packet's condition.
    pub condition: Condition,
    /// The books that the receiver had named before the packet left.
    pub books: Option<BooksId>,
    /// When the packet expires, or did.
    pub expires_at: Timestamp,
}

/// How long a bar outlasts its packet, for receivers whose clocks differ.
const BAR_MARGIN: Duration = Duration::from_secs(600);
/// A packet that expires later than this is not barred, so that no query stores anything for long.
const MAX_TIME_TO_EXPIRY: Duration = Duration::from_secs(3600);

impl Question {
    /// A question from its parts.
    pub const fn new(condition: Condition, books: Option<BooksId>, expires_at: Timestamp) -> Self {
        Self { condition, books, expires_at }
    }

    /// For the `books` that lack the packet: until when they must durably bar it, in order to
    /// answer [`Barred`](Answer::Barred). A time that has passed needs nothing stored. `None` means
    /// that they cannot vouch for it, and answer [`Unknown`](Answer::Unknown).
    pub fn bar_until(&self, books: BooksId, now: Timestamp) -> Option<Timestamp> {
        let is_soon = self.expires_at.saturating_duration_since(now) <= MAX_TIME_TO_EXPIRY;
        (self.books == Some(books) && is_soon).then(|| self.expires_at.saturating_add(BAR_MARGIN))
    }
}

/// What a receiver's books say of one packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It is booked, with this amount in the receiver's units.
    Arrived(u64),
    /// It is not booked, and no receiver on these books will ever fulfil it.
    Barred,
    /// These books cannot vouch for it.
    Unknown,
}
