//! Keeps a fixed delivery exact while its packets are in flight.
//!
//! ```text
//! planned ──every packet delivers as planned──> done
//!   ^  │ one delivers something else, or falls into doubt
//!   │  v
//! unplanned: large packets go at the rate of the moment, until the end is near
//! ```
//!
//! The last packet always leaves alone, when what the others delivered is known.

use crate::{
    Error, Ratio, Totals,
    send::{Budget, Obstacle, Path, Portion, Terms, plan::Goal},
};

/// Packets in flight are reckoned to deliver one part in this many more than they should, so that
/// a rate which rises under them does not overshoot.
const MARGIN: u64 = 8;
/// With this many packets to go, the end is planned exactly.
const LAST_PACKETS: u64 = 2;

#[derive(Default)]
pub(super) struct Delivery {
    /// Whether money has left under a plan, or none could be made. A second long plan would not last.
    has_begun: bool,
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
        room: u64,
    ) -> Result<(), Obstacle> {
        let (missing, Terms { rate, floor, .. }) = (self.missing(total, budget, terms), terms);
        if missing == 0 {
            return Ok(());
        }
        if rate.low.mul_floor(u64::MAX) < missing && !rate.low.is_zero() && rate.low >= floor {
            return Err(Obstacle::Impossible(Error::Overflow));
        }
        // What is missing is a guess while money is in doubt, so the end cannot be planned.
        if budget.totals().in_doubt == 0 {
            match budget.plan(path, terms, budget.job(Goal::Deliver(missing), room)) {
                Err(Obstacle::Drifting { .. }) => self.has_begun = true,
                planned => drop(planned?),
            }
        }
        // A floor of zero would allow any cost. Only a path that delivers nothing gives one.
        if floor.is_zero() {
            return Err(Obstacle::Impossible(Error::RateTooLow { rate: rate.low, floor }));
        }
        if room < missing {
            return Err(Obstacle::Impossible(Error::ReceiverLimit { room, nearest: None }));
        }
        Ok(())
    }

    /// The next packet, or `None` if no more is to leave.
    pub(super) fn next(
        &mut self,
        total: u64,
        budget: &mut Budget,
        path: &mut Path,
        terms: Terms,
    ) -> Result<Option<Portion>, Obstacle> {
        let (missing, Totals { in_flight, in_doubt, unsent, .. }) =
            (self.missing(total, budget, terms), budget.totals());
        let size = path.preferred_size().max(terms.rate.low.div_ceil(1));
        let with_margin = |arriving: u64| arriving.saturating_add(arriving / MARGIN);
        // What is still missing once the packets in flight have delivered all that they might.
        let open = missing.saturating_sub(with_margin(terms.rate.most_from(in_flight)));
        // The most that one more packet can carry with no risk of completing the delivery.
        let safe = terms.rate.high.div_floor(open - open / (MARGIN + 1)).min(unsent);
        if missing == 0 || in_doubt > 0 && safe < size {
            return Ok(None);
        }
        if unsent == 0 {
            return Err(Obstacle::Impossible(Error::BudgetSpent));
        }
        if terms.rate.low.div_ceil(missing) > path.packet_limit() {
            path.check_limit()?;
        }
        let (job, is_near_end) =
            (budget.job(Goal::Deliver(missing), u64::MAX), safe / LAST_PACKETS < size);
        let has_plan = budget.has_plan(job.goal);
        if in_doubt > 0 || !is_near_end && !has_plan && self.has_begun {
            return budget.part(path, terms, safe, u64::MAX).map(Some);
        }
        // A new plan would start from a total that packets in flight are about to change.
        if in_flight > 0 && !budget.follows_plan(path, job) {
            return Err(Obstacle::AwaitingReplies);
        }
        self.has_begun = true;
        match budget.plan(path, terms, job).map(|plan| (plan.next(), plan.packet_count())) {
            Ok((Some(next), left)) if in_flight > 0 && (left == 1 || next.amount > safe) => {
                Err(Obstacle::AwaitingReplies)
            }
            Ok((next, _)) => Ok(next),
            // The last packet allows for the rate to fall as much again as it just has. It then
            // ends over by at most what the rate moves in a round trip.
            Err(Obstacle::Drifting { from }) => {
                let [now, before] = [terms.rate.low, from].map(|rate| rate.div_ceil(missing));
                let cost = now.saturating_add(now.saturating_sub(before)).min(unsent).max(now);
                let arrives = terms.rate.low.mul_floor(cost);
                match Portion::within(cost, terms.floor, arrives, job.rounding) {
                    Some(last) if cost <= path.preferred_size().min(unsent) => {
                        Ok(Some(Portion { minimum: last.minimum.max(missing), ..last }))
                    }
                    _ => budget.part(path, terms, safe / LAST_PACKETS, u64::MAX).map(Some),
                }
            }
            Err(obstacle) => Err(obstacle),
        }
    }

    /// What is in doubt is taken to have delivered the most that it could, now or when it left.
    pub(super) fn missing(&self, total: u64, budget: &Budget, terms: Terms) -> u64 {
        let Totals { delivered, in_doubt, .. } = budget.totals();
        let earlier = self.earlier_rate.map_or(0, |rate| rate.mul_ceil(in_doubt));
        total.saturating_sub(delivered).saturating_sub(terms.rate.most_from(in_doubt).max(earlier))
    }
}
