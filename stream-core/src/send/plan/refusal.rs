//! When a search is in vain, and what to tell the caller.

use super::{
    fit::MOST_EXTRA_PACKETS,
    problem::{Goal, Job, Problem, Rounding},
};
use crate::{Error, Ratio, send::path::Sample};

/// So many different arrivals show how much rounding the path has.
const TELLING_RISES: usize = 6;
/// So many, if one rate explains them all, show that the path rounds only once.
const RISES_THAT_PROVE_ONE_ROUNDING: usize = 48;

impl Problem<'_> {
    /// Whether the rate is too low for any packet to pass, by more than rounding could explain.
    pub(super) fn is_hopeless(&self) -> bool {
        let (samples, high) = (self.samples, self.rate.high);
        let rises = samples.rises().count();
        // Another rounding may still hide, if it takes less than a quarter of a unit.
        let finest =
            || Ratio::new(high.numerator().checked_mul(4)? + 1, high.denominator().checked_mul(4)?);
        let ceiling = match samples.is_linear() && rises >= RISES_THAT_PROVE_ONE_ROUNDING {
            true => finest().or(Some(high)),
            false => samples.rate_ceiling(),
        };
        rises >= TELLING_RISES
            && self.rate.low < self.floor
            && ceiling.is_some_and(|rate| rate <= self.floor)
    }

    /// Whether no split is worth looking for.
    pub(super) fn is_futile(&self) -> bool {
        let Self { samples, job, rate, .. } = *self;
        let most = samples.at_most(job.budget);
        match job.goal {
            Goal::Send | Goal::Deliver(_) if job.has_begun => false,
            Goal::Send => job.budget > self.most_for(most, job.rounding),
            Goal::Deliver(due) => most < due,
            Goal::Fill(due) => {
                // Arrivals that all have one divisor add up to its multiples. Where one of our units
                // is worth many, each further packet can lose only one of the excess to rounding.
                let step = samples.all().iter().fold(0, |step, it| gcd(step, it.arrived));
                let (short, enough) = samples.around(due);
                let is_between = samples.rises().count() >= TELLING_RISES
                    && job.room / step * step < due
                    && enough.is_none_or(|it| it.arrived - short.arrived == step);
                let least = rate.high.div_floor(due).saturating_add(1);
                let excess = rate.low.mul_floor(least).saturating_sub(job.room);
                most < due
                    || is_between
                    || samples.is_linear()
                        && excess > self.fewest_packets().saturating_add(MOST_EXTRA_PACKETS)
            }
            Goal::Part => false,
        }
    }

    /// The least amount that is known to pass.
    pub(super) fn smallest_packet(&self, rounding: Rounding) -> Option<Sample> {
        self.samples
            .all()
            .iter()
            .copied()
            .find(|it| it.sent <= self.most_for(it.arrived, rounding).min(self.passed))
    }

    /// Why no split was found.
    pub(super) fn explain(&self) -> Error {
        let Self { rate, floor, job, limit, .. } = *self;
        let (amount, cost) = (self.total(), self.cost());
        let is_capped = self.has_limit && (cost > limit || rate.low.is_zero());
        // Short of proof, a low rate may be only what rounding makes of a good one.
        let looks_low =
            rate.low < floor && (!is_capped || rate.high <= floor && !rate.low.is_zero());
        let smallest = self.smallest_packet(Rounding::Never);
        if self.is_hopeless()
            || rate.low.is_zero() && !self.has_limit
            || smallest.is_none() && looks_low && self.gap_probes().is_empty()
        {
            return Error::RateTooLow { rate: rate.low, floor };
        }
        let nearest = self.nearest_total(u64::MAX).filter(|&it| it != amount);
        let is_small = self.due().is_none()
            && cost <= limit
            && self.smallest_packet(job.rounding).is_none_or(|it| it.sent > cost);
        match (nearest, smallest) {
            (_, Some(least)) if job.goal == Goal::Part => {
                Error::AmountTooSmall { amount, minimum: least.sent }
            }
            (Some(minimum), _) if is_small && minimum > amount => {
                Error::AmountTooSmall { amount, minimum }
            }
            // A connector's figures can be a little high, so the limit that is named is one that passed.
            _ if is_capped => {
                Error::PacketLimitTooLow { max_packet: limit.min(self.passed), nearest }
            }
            _ => Error::LostToRounding { amount, nearest },
        }
    }

    /// The refusal for a receiver without room, with the most that surely fits in it.
    pub(super) fn explain_room(&self) -> Error {
        let (samples, room) = (self.samples, self.job.room);
        // A delivery's budget does not allow for rounding down.
        let rounding = if self.due().is_some() { Rounding::Never } else { self.job.rounding };
        let passes = |sent, arrived| arrived <= room && sent <= self.most_for(arrived, rounding);
        let at_once = self.steps().filter(|it| passes(it.sent, it.arrived)).last();
        // Another payment may split it otherwise, and so round otherwise.
        let sure_room = samples.rounding_margin().map(|it| room.saturating_sub(it));
        let best_rate =
            samples.all().iter().map(|it| it.rate()).chain(samples.rate_ceiling()).max();
        let (at_once, ceiling) = match self.due() {
            Some(_) => (at_once.map(|it| it.arrived), sure_room),
            None => (
                at_once.map(|it| it.sent),
                sure_room.zip(best_rate).map(|(room, rate)| rate.div_floor(room)),
            ),
        };
        let in_parts = ceiling.filter(|_| self.rate.low >= self.floor).and_then(|ceiling| {
            let job = match self.job.goal {
                Goal::Send => Job { budget: ceiling, ..self.job },
                _ => Job { goal: Goal::Deliver(ceiling), ..self.job },
            };
            Self { job, ..*self }.nearest_total(ceiling)
        });
        Error::ReceiverLimit { room, nearest: at_once.max(in_parts) }
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
