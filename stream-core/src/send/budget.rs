//! What one pay, allowance or payment may still send.
//!
//! Money only ever moves between the fields of its totals, and leaves only from `unsent`. What is
//! sent, in flight and in doubt therefore never exceeds what was allowed (money rule 1).

use super::path::{Demand, Obstacle, Path, Portion, RateBounds, Rounding};
use crate::{
    Ratio, Totals,
    evidence::Evidence,
    totals::{Fate, Movement},
};

pub(crate) struct Budget {
    totals: Totals,
    /// A payment may round down in one packet, its last (money rule 6). This is `Never` while
    /// that packet is out or paid.
    rounding: Rounding,
}

impl Budget {
    /// For a pay or a payment, which has a last packet. `totals` may come from an earlier attempt.
    pub(crate) fn of_payment(totals: Totals) -> Self {
        Self { totals, rounding: Rounding::LastPacket }
    }

    /// For an allowance, which can always grow and so never rounds down.
    pub(crate) fn of_allowance() -> Self {
        Self { totals: Totals::default(), rounding: Rounding::Never }
    }

    pub(crate) fn totals(&self) -> Totals {
        self.totals
    }

    pub(crate) fn set_unsent(&mut self, unsent: u64) {
        self.totals.unsent = unsent;
    }

    /// Chooses the next packet, of at most `most`, for a receiver that still has `room`.
    pub(crate) fn next_portion(
        &self,
        path: &mut Path,
        (rate, floor): (RateBounds, Ratio),
        most: u64,
        room: Option<u64>,
    ) -> Result<Portion, Obstacle> {
        let demand = Demand { amount: self.totals.unsent.min(most), rounding: self.rounding, room };
        let portion = path.plan(rate, floor, demand)?;
        // A packet is not surely the last while others might come back unpaid.
        let is_early = portion.rounds_down && self.totals.in_flight > 0;
        if is_early { Err(Obstacle::AwaitingReplies) } else { Ok(portion) }
    }

    pub(crate) fn on_sent(&mut self, portion: Portion) {
        self.totals.unsent -= portion.amount;
        self.totals.in_flight += portion.amount;
        if portion.rounds_down {
            self.rounding = Rounding::Never;
        }
    }

    /// Books a packet's end. Money that was not paid may be sent again, and that much is returned.
    pub(crate) fn on_resolved(&mut self, movement: Movement) -> u64 {
        self.totals.apply(movement);
        if movement.fate != Fate::Unpaid {
            return 0;
        }
        self.totals.unsent = self.totals.unsent.saturating_add(movement.amount);
        if movement.rounds_down {
            self.rounding = Rounding::LastPacket;
        }
        movement.amount
    }
}

/// What the receiver will still take of a stream once `in_flight` has arrived, in its own units.
/// `delivered` is what we know to count against its limit, and `None` means no limit.
pub(crate) fn receiver_room(
    evidence: &Evidence,
    delivered: u64,
    in_flight: u64,
    rate: RateBounds,
) -> Option<u64> {
    Some(evidence.room(delivered)?.saturating_sub(rate.low.mul_floor(in_flight)))
}
