//! Money whose fate is unknown, and how the application settles it (money rule 3).

use ilpv4_packet::Condition;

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
