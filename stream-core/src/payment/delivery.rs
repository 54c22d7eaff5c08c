//! Chooses the packets of a fixed delivery.
//!
//! ```text
//! searching ──> planned ──every packet delivers as planned──> done
//!     ^            │ one delivers something else, or falls into doubt
//!     │            v
//!     └─ near ── unplanned: large packets go at the rate of the moment
//!       the end
//! ```
//!
//! The last packet always leaves alone, when what the others delivered is known.

use super::exact::{Exact, ExactSearch, Target, in_one_packet, nearest_within};
use crate::{
    Error, Ratio, Totals,
    send::{
        Budget, Obstacle, Path, Portion, Terms,
        plan::{Current, Finding, MAX_ROUNDS, Rounds, must_stop},
    },
    totals::{Fate, Movement},
};

/// Packets in flight are reckoned to deliver one part in this many more than they should, so that
/// a rate which rises under them does not overshoot.
const MARGIN: u64 = 8;
/// With this many packets to go, the end is planned exactly.
const LAST_PACKETS: u64 = 2;

#[derive(Default)]
pub(super) struct Delivery {
    plan: Current<Exact>,
    search: Option<ExactSearch>,
    /// Those that were spent on a single packet, in place of a plan that overshoots the room.
    rounds_for_room: Rounds,
    /// Whether packets have delivered otherwise than planned, so that a long plan would not last.
    is_unsteady: bool,
    /// The best rate of the attempts whose doubts this one has taken over.
    pub(super) earlier_rate: Option<Ratio>,
}

impl Delivery {
    /// Fails unless `total` can be delivered, to a receiver that has `room` (money rule 10).
    pub(super) fn check(
        &mut self,
        total: u64,
        budget: &mut Budget,
        path: &mut Path,
        terms: Terms,
        room: Option<u64>,
    ) -> Result<(), Obstacle> {
        let target = self.target(total, budget, terms);
        if target.missing == 0 {
            return Ok(());
        }
        if terms.rate.low.mul_floor(u64::MAX) < target.missing
            && !terms.rate.low.is_zero()
            && terms.rate.low >= terms.floor
        {
            return Err(Obstacle::Impossible(Error::Overflow));
        }
        // What is missing is a guess while money is in doubt, so the end cannot be planned.
        if budget.totals().in_doubt == 0 {
            self.replan(path, terms, target, false)?;
        }
        // With no floor there is no budget. Only a path that delivers nothing leaves none.
        if terms.floor.is_zero() {
            let Terms { rate, floor, .. } = terms;
            return Err(Obstacle::Impossible(Error::RateTooLow { rate: rate.low, floor }));
        }
        room.map_or(Ok(()), |room| self.fit_in(room, path, terms, target))?;
        match room {
            Some(room) if room < self.plan.get().map_or(target.missing, |exact| exact.total) => {
                let nearest = nearest_within(path, terms, target, room, self.step(path, terms));
                Err(Obstacle::Impossible(Error::ReceiverLimit { room, nearest }))
            }
            _ => Ok(()),
        }
    }

    /// The most that one more unit in a packet is known to add to what arrives.
    fn step(&self, path: &Path, terms: Terms) -> u64 {
        let curve = path.curve();
        let last = self.plan.get().and_then(|exact| exact.arrivals.last());
        let at_last = last.map_or(0, |it| it.arrived.saturating_sub(curve.at_least(it.sent - 1)));
        // The last packet need not sit at the edge of a step, but what others lost shows one too.
        let step = at_last.max(curve.worst_loss()).max(terms.rate.low.mul_ceil(1));
        // Behind several connectors, a step elsewhere can be a unit higher than this one.
        step.saturating_add((!curve.is_linear()).into())
    }

    /// Replaces a plan that would overshoot `room`, if a single packet would not. Each packet of a
    /// split rounds for itself, and the search does not try sizes that may be above the limit.
    fn fit_in(
        &mut self,
        room: u64,
        path: &mut Path,
        terms: Terms,
        target: Target,
    ) -> Result<(), Obstacle> {
        let overshoots = |exact: &Exact| (target.missing..exact.total).contains(&room);
        if !self.plan.get().is_some_and(overshoots) {
            return Ok(());
        }
        match in_one_packet(path, terms, target, path.size_to_hope_for()) {
            Finding::Passes(exact) if !overshoots(&exact) => {
                self.plan.replace(path, terms, Ok(Some(exact)))
            }
            Finding::Unknown(amounts)
                if self.rounds_for_room.taken(path) < MAX_ROUNDS && !must_stop(path, terms) =>
            {
                Err(self.rounds_for_room.probe(path, amounts))
            }
            _ => Ok(()),
        }
    }

    /// The next packet, or `None` if no more is to leave.
    pub(super) fn next(
        &mut self,
        total: u64,
        budget: &mut Budget,
        path: &mut Path,
        terms: Terms,
    ) -> Result<Option<Portion>, Obstacle> {
        let (target, Totals { in_flight, in_doubt, .. }) =
            (self.target(total, budget, terms), budget.totals());
        let size = path.preferred_size().max(terms.rate.low.div_ceil(1));
        let with_margin = |arriving: u64| arriving.saturating_add(arriving / MARGIN);
        // What is still missing once the packets in flight have delivered all that they might.
        let open = target.missing.saturating_sub(with_margin(terms.rate.most_from(in_flight)));
        // The most that one more packet can carry with no risk of completing the delivery.
        let safe = terms.rate.high.div_floor(open - open / (MARGIN + 1)).min(target.budget);
        if target.missing == 0 || in_doubt > 0 && safe < size {
            return Ok(None);
        }
        if target.budget == 0 {
            return Err(Obstacle::Impossible(Error::BudgetSpent));
        }
        if terms.rate.low.div_ceil(target.missing) > path.packet_limit() {
            path.check_limit()?;
        }
        let is_near_end = safe / LAST_PACKETS < size;
        if in_doubt == 0 && (is_near_end || !self.is_unsteady || self.plan.get().is_some()) {
            self.replan(path, terms, target, in_flight > 0)?;
        }
        match self
            .plan
            .get()
            .and_then(|exact| Some((exact.split.next()?, exact.split.packet_count())))
        {
            Some((next, left)) if in_flight > 0 && (left == 1 || next.amount > safe) => {
                Err(Obstacle::AwaitingReplies)
            }
            Some((next, _)) if next.amount > target.budget => {
                Err(Obstacle::Impossible(Error::BudgetSpent))
            }
            Some((next, _)) => Ok(Some(next)),
            // The last two packets share evenly.
            None => budget
                .part(
                    path,
                    terms,
                    if is_near_end && in_doubt == 0 { safe / LAST_PACKETS } else { safe },
                )
                .map(Some),
        }
    }

    /// Makes a plan unless there is one that will do, or the rate moves too fast for any.
    fn replan(
        &mut self,
        path: &mut Path,
        terms: Terms,
        target: Target,
        is_awaiting_replies: bool,
    ) -> Result<(), Obstacle> {
        if self.plan.will_do(path) {
            return Ok(());
        }
        if is_awaiting_replies {
            return Err(Obstacle::AwaitingReplies);
        }
        self.search.take_if(|search| {
            search.missing != target.missing || path.has_left_size(search.began_at_size)
        });
        let search =
            self.search.get_or_insert_with(|| ExactSearch::new(path, terms, target.missing));
        let found = search.advance(path, terms, target);
        self.search.take_if(|_| !matches!(found, Err(Obstacle::Probing)));
        self.is_unsteady |= matches!(found, Ok(None));
        self.plan.replace(path, terms, found)
    }

    pub(super) fn on_sent(&mut self, portion: Portion) {
        self.plan.on_sent(portion);
    }

    pub(super) fn on_resolved(&mut self, movement: Movement) {
        if let Fate::Paid { .. } = movement.fate {
            self.plan.on_paid();
        }
        // There is no plan while money is in doubt, so this packet was in flight.
        let Some(exact) = self.plan.get() else { return };
        let Movement { amount, minimum, rounds_down, fate, .. } = movement;
        let is_planned =
            |arrived| exact.arrivals.iter().any(|it| (it.sent, it.arrived) == (amount, arrived));
        match fate {
            Fate::Unpaid => self.plan.on_unpaid(Portion { amount, minimum, rounds_down }),
            Fate::Paid { delivered, .. } if is_planned(delivered) => {}
            _ => {
                self.plan.forget();
                self.is_unsteady = true;
            }
        }
    }

    /// What is in doubt is taken to have delivered the most that it could, now or when it left.
    fn target(&self, total: u64, budget: &Budget, terms: Terms) -> Target {
        let Totals { delivered, in_doubt, unsent, .. } = budget.totals();
        let earlier = self.earlier_rate.map_or(0, |rate| rate.mul_ceil(in_doubt));
        let missing = total
            .saturating_sub(delivered)
            .saturating_sub(terms.rate.most_from(in_doubt).max(earlier));
        Target { missing, budget: unsent, rounding: budget.rounding() }
    }
}

#[cfg(test)]
mod tests;
