#[cfg(feature = "serde")]
mod stored;

use crate::Settlement;

/// Where the money of a call, a stream, a connection or a payment stands.
/// All but `delivered` and `assumed` are in base units of the local asset.
///
/// With the `serde` feature they can be stored, to [`resume`](crate::Order::resume) from. Binary
/// formats keep every field but `assumed`, which does not affect what is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Paid, by the proof of valid fulfillments.
    pub sent: u64,
    /// What the receiver said that `sent` came to, in its units.
    pub delivered: u64,
    /// The part of `delivered` that is a guess. Where a Fulfill's data was unreadable, or a doubt
    /// was settled without an amount, the packet's minimum stands in for the receiver's word.
    pub assumed: u64,
    /// In packets that await a reply.
    pub in_flight: u64,
    /// In packets that got no reply. It may have been paid, and is sent again only if evidence frees it.
    pub in_doubt: u64,
    /// Allowed but not sent. It is always zero for a connection and for a fixed delivery.
    pub unsent: u64,
    /// Taken from the peer.
    pub received: u64,
}

impl Totals {
    /// The totals of an attempt that has ended, as an application's own records have them.
    ///
    /// ```
    /// # use ilp_stream_core::{Order, Totals};
    /// let order = Order::send(1000).resume(Totals::new(400, 398, 50));
    /// ```
    pub const fn new(sent: u64, delivered: u64, in_doubt: u64) -> Self {
        Self { sent, delivered, assumed: 0, in_flight: 0, in_doubt, unsent: 0, received: 0 }
    }

    /// Received less sent.
    pub fn balance(&self) -> i128 {
        i128::from(self.received) - i128::from(self.sent)
    }

    /// All that has left or may have.
    pub(crate) fn committed(&self) -> u64 {
        self.sent.saturating_add(self.in_flight).saturating_add(self.in_doubt)
    }

    /// What a later attempt starts from. No reply can come now for what was in flight.
    pub(crate) fn to_resume_from(self) -> Self {
        let Self { sent, delivered, assumed, .. } = self;
        let in_doubt = self.in_doubt.saturating_add(self.in_flight);
        Self { sent, delivered, assumed, in_doubt, ..Self::default() }
    }

    pub(crate) fn apply(&mut self, movement: Movement) {
        let Movement { amount, was_in_doubt, fate, .. } = movement;
        *(if was_in_doubt { &mut self.in_doubt } else { &mut self.in_flight }) -= amount;
        match fate {
            Fate::Paid { delivered, is_assumed } => {
                self.sent = self.sent.saturating_add(amount);
                self.delivered = self.delivered.saturating_add(delivered);
                self.assumed = self.assumed.saturating_add(if is_assumed { delivered } else { 0 });
            }
            Fate::InDoubt => self.in_doubt += amount,
            Fate::Unpaid => {}
        }
    }
}

/// What became of one packet's money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Paid { delivered: u64, is_assumed: bool },
    Unpaid,
    InDoubt,
}

impl Fate {
    /// `None` while it is in doubt.
    pub(crate) fn settlement(self) -> Option<Settlement> {
        match self {
            Self::Paid { is_assumed: true, .. } => Some(Settlement::Paid),
            Self::Paid { delivered, .. } => Some(Settlement::Delivered(delivered)),
            Self::Unpaid => Some(Settlement::Unpaid),
            Self::InDoubt => None,
        }
    }
}

impl Settlement {
    /// Takes a packet of `amount` out of doubt.
    pub(crate) fn movement(self, amount: u64, minimum: u64) -> Movement {
        let fate = match self {
            Self::Paid => Fate::Paid { delivered: minimum, is_assumed: true },
            Self::Delivered(delivered) => Fate::Paid { delivered, is_assumed: false },
            Self::Unpaid => Fate::Unpaid,
        };
        Movement { amount, minimum, was_in_doubt: true, rounds_down: false, fate }
    }
}

/// One packet's money moving out of flight, or out of doubt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Movement {
    pub(crate) amount: u64,
    pub(crate) minimum: u64,
    pub(crate) was_in_doubt: bool,
    /// Whether the packet was the one of its payment whose minimum may round down.
    pub(crate) rounds_down: bool,
    pub(crate) fate: Fate,
}
