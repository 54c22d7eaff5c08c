//! What one pay, allowance or payment may still send.
//!
//! Money only ever moves between the fields of its totals, and leaves only from `unsent`. What is
//! sent, in flight and in doubt therefore never exceeds what was allowed (money rule 1).

use alloc::boxed::Box;

use super::{
    path::{Obstacle, Path},
    plan::{Demand, Finding, Planner, Portion, Rounding, Terms},
};
use crate::{
    Error, Totals,
    evidence::Evidence,
    totals::{Fate, Movement},
};

pub(crate) struct Budget {
    totals: Totals,
    /// Whether it must be sent in full, and so is planned as a whole.
    has_end: bool,
    /// A payment may round down in one packet, its last (money rule 6). This is `Never` while
    /// that packet is out or paid.
    rounding: Rounding,
    /// What `rounding` goes back to if that packet is not paid. It may be an earlier attempt's,
    /// which left under other settings.
    allowed_rounding: Rounding,
    /// A budget that is never spent from needs none.
    planner: Option<Box<Planner>>,
}

impl Budget {
    /// For a pay or a payment. `totals` may come from an earlier attempt.
    pub(crate) fn of_payment(totals: Totals, rounding: Rounding) -> Self {
        Self { totals, has_end: true, rounding, allowed_rounding: rounding, planner: None }
    }

    /// For an allowance, which can always grow and so never rounds down.
    pub(crate) fn of_allowance() -> Self {
        Self { has_end: false, ..Self::of_payment(Totals::default(), Rounding::Never) }
    }

    pub(crate) fn totals(&self) -> Totals {
        self.totals
    }

    pub(crate) fn rounding(&self) -> Rounding {
        self.rounding
    }

    pub(crate) fn forbid_rounding(&mut self) {
        self.rounding = Rounding::Never;
    }

    pub(crate) fn set_unsent(&mut self, unsent: u64) {
        self.totals.unsent = unsent;
        self.planner.iter_mut().for_each(|planner| planner.forget_split());
    }

    fn demand(&self) -> Demand {
        Demand {
            amount: self.totals.unsent,
            rounding: self.rounding,
            is_awaiting_replies: self.totals.in_flight > 0,
        }
    }

    /// Fails unless all that is unsent can be sent, to a receiver that has `room` (money rule 10).
    pub(crate) fn check(
        &mut self,
        path: &mut Path,
        terms: Terms,
        room: Option<u64>,
    ) -> Result<(), Obstacle> {
        let demand = self.demand();
        self.planner.get_or_insert_default().check_room(
            path,
            terms,
            demand,
            room.unwrap_or(u64::MAX),
        )
    }

    /// Chooses the next packet, of at most `most`, for a receiver that still has `room`.
    pub(crate) fn next_portion(
        &mut self,
        path: &mut Path,
        terms: Terms,
        most: u64,
        room: Option<u64>,
    ) -> Result<Portion, Obstacle> {
        let demand = self.demand();
        if demand.amount > path.packet_limit() {
            path.check_limit()?;
        }
        let fits = |path: &Path, it: Portion| {
            it.amount <= most.min(demand.amount)
                && room.is_none_or(|room| terms.likely(path, it.amount) <= room)
        };
        let portion = if room == Some(0) {
            None
        } else if !self.has_end {
            Some(self.planner.get_or_insert_default().part(path, terms, demand)?)
        } else if let Some(whole) = self.sure_as_one(path, terms) {
            Some(whole)
        } else {
            let planner = self.planner.get_or_insert_default();
            // While room comes a little at a time, a split of the whole would not last.
            let is_cramped = !planner.has_split()
                && planner.guess(path, terms, demand).is_some_and(|it| !fits(path, it));
            if is_cramped { None } else { planner.split(path, terms, demand)?.next() }
        };
        match portion.filter(|&portion| fits(path, portion)) {
            // A packet is not surely the last while others might come back unpaid.
            Some(portion) if portion.rounds_down && demand.is_awaiting_replies => {
                Err(Obstacle::AwaitingReplies)
            }
            Some(portion) if self.must_await_crumb(portion, terms) => {
                Err(Obstacle::AwaitingReplies)
            }
            Some(portion) => Ok(portion),
            // The room is only an estimate while packets are out, and no reason to leave the split.
            None if demand.is_awaiting_replies
                && self.planner.as_ref().is_some_and(|it| it.has_split()) =>
            {
                Err(Obstacle::AwaitingReplies)
            }
            None => self.part_within(path, terms, most, room),
        }
    }

    /// A small packet that comes back unpaid may not pass alone, so the last one waits to take it along.
    fn must_await_crumb(&self, portion: Portion, terms: Terms) -> bool {
        self.has_end
            && portion.amount == self.totals.unsent
            && self.planner.as_ref().is_some_and(|it| it.may_get_crumb_back(portion, terms))
    }

    /// Whether `portion` was cut to fit the receiver's room, and may leave a rest that is too small
    /// to send.
    pub(crate) fn may_strand(&self, path: &Path, terms: Terms, portion: Portion) -> bool {
        let rest = self.totals.unsent - portion.amount;
        let is_planned = || self.planner.as_ref().is_some_and(|it| it.next() == Some(portion));
        if !self.has_end || rest == 0 || rest > path.packet_limit() || is_planned() {
            return false;
        }
        let curve = path.curve();
        let arrives =
            if curve.is_linear() { terms.likely(path, rest) } else { curve.at_least(rest) };
        Portion::within(rest, terms.floor, arrives, self.rounding).is_none()
    }

    /// One packet is all or nothing by itself, so on a path that keeps to one rate it needs no check.
    fn sure_as_one(&self, path: &mut Path, terms: Terms) -> Option<Portion> {
        let Totals { unsent, in_flight, .. } = self.totals;
        if unsent > path.preferred_size()
            || in_flight > 0
            || self.planner.as_ref().is_some_and(|it| it.has_split())
        {
            return None;
        }
        let portion = match terms.judge(path, unsent, self.rounding) {
            Finding::Passes(portion) if !portion.rounds_down => portion,
            _ if !path.curve().is_linear() => return None,
            _ => Portion::within(
                unsent,
                terms.floor,
                terms.rate.low.mul_floor(unsent),
                self.rounding,
            )?,
        };
        path.on_used();
        Some(portion)
    }

    /// One packet of at most `most`, with no thought for the rest of the money.
    pub(crate) fn part(
        &mut self,
        path: &mut Path,
        terms: Terms,
        most: u64,
    ) -> Result<Portion, Obstacle> {
        let demand = Demand { amount: self.totals.unsent.min(most), ..self.demand() };
        self.planner.get_or_insert_default().part(path, terms, demand)
    }

    /// As much as fits in `room`, when the packet that was planned does not.
    pub(crate) fn part_within(
        &mut self,
        path: &mut Path,
        terms: Terms,
        most: u64,
        room: Option<u64>,
    ) -> Result<Portion, Obstacle> {
        let planner = self.planner.get_or_insert_default();
        let fitting = room.map_or(u64::MAX, |room| planner.cut_for(path, terms, room));
        if terms.rate.low.mul_floor(fitting) == 0 {
            return Err(Obstacle::NoRoom);
        }
        match self.part(
            path,
            terms,
            most.min(fitting).min(path.preferred_size().max(terms.rate.low.div_ceil(1))),
        ) {
            Err(Obstacle::Impossible(Error::AmountTooSmall { .. })) if most < fitting => {
                Err(Obstacle::Impossible(Error::Overflow))
            }
            Err(Obstacle::Impossible(Error::AmountTooSmall { .. })) => Err(Obstacle::NoRoom),
            other => other,
        }
    }

    pub(crate) fn on_sent(&mut self, portion: Portion) {
        self.totals.unsent -= portion.amount;
        self.totals.in_flight += portion.amount;
        self.planner.iter_mut().for_each(|planner| planner.on_sent(portion));
        if portion.rounds_down {
            self.rounding = Rounding::Never;
        }
    }

    /// Books a packet's end. Money that was not paid may be sent again, and that much is returned.
    pub(crate) fn on_resolved(&mut self, movement: Movement) -> u64 {
        self.totals.apply(movement);
        if self.totals.in_flight == 0 {
            self.planner.iter_mut().for_each(|planner| planner.on_all_resolved());
        }
        if let (Fate::Paid { .. }, Some(planner)) = (movement.fate, &mut self.planner) {
            planner.on_paid();
        }
        if movement.fate != Fate::Unpaid {
            return 0;
        }
        let Movement { amount, minimum, rounds_down, .. } = movement;
        self.totals.unsent = self.totals.unsent.saturating_add(amount);
        self.planner
            .iter_mut()
            .for_each(|it| it.on_unpaid(Portion { amount, minimum, rounds_down }));
        if rounds_down {
            self.rounding = self.allowed_rounding;
        }
        amount
    }
}

/// What the receiver will still take of a stream once `in_flight` has arrived, in its own units.
/// `delivered` is what we know to count against its limit, and `None` means no limit.
pub(crate) fn receiver_room(
    evidence: &Evidence,
    delivered: u64,
    in_flight: u64,
    terms: Terms,
) -> Option<u64> {
    // This much of a tolerance lets some amount reach what is due, and wastes no more.
    let slack = terms.rate.low.mul_ceil(1).saturating_sub(1);
    Some(evidence.room_with(delivered, slack)?.saturating_sub(terms.rate.low.mul_floor(in_flight)))
}

#[cfg(test)]
mod tests;
