//! Proposes packets on the assumption that the path has one rate and rounds once.
//!
//! That is exact behind one connector, and a good first guess behind several. The amounts that
//! it proposes meet the rate floor, leave no dust, and waste the least on rounding.

use alloc::vec::Vec;

use super::split::{Portion, Rounding, Run};
use crate::Ratio;

/// How far down from a limit the search for a valid amount goes.
const SEARCH_STEPS: u32 = 4096;
/// Rounding costs a packet that delivers this much under 0.1%.
pub(super) const COMFORTABLE: u64 = 1000;

/// How many steps below the highest are compared for thrift.
const THRIFT_STEPS: u32 = 16;
/// A split with more sizes than this is not worth checking.
const MAX_RUNS: usize = 8;

/// The amounts from `least` to `most` all deliver the same, and all meet the floor.
#[derive(Clone, Copy, Debug)]
struct Step {
    least: u64,
    most: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Model {
    /// A rate that the path is known to reach.
    rate: Ratio,
    floor: Ratio,
    /// The least amount that delivers anything.
    smallest: u64,
    /// Most packets of a payment have one size, so the last search is kept.
    searched: Option<(u64, Step)>,
}

impl Model {
    pub(crate) fn new(rate: Ratio, floor: Ratio) -> Self {
        Self { rate, floor, smallest: rate.div_ceil(1), searched: None }
    }

    pub(super) fn is_for(&self, rate: Ratio, floor: Ratio) -> bool {
        self.rate == rate && self.floor == floor
    }

    /// The next packet of `remaining`, where a packet carries at most `limit`.
    pub(crate) fn next(
        &mut self,
        remaining: u64,
        limit: u64,
        rounding: Rounding,
    ) -> Option<Portion> {
        if remaining <= limit {
            return self
                .whole(remaining, rounding)
                .or_else(|| self.part(remaining).filter(|_| rounding == Rounding::Never));
        }
        // A tiny last packet would lose the most to rounding, so the last two share evenly.
        // Only the limit hints at how coarsely the connectors in between round.
        let comfortable = self
            .smallest
            .saturating_mul(COMFORTABLE)
            .max(limit / 2)
            .min(remaining / 2)
            .max(self.smallest);
        let spare = remaining.saturating_sub(self.smallest);
        let Some(step) = self
            .step(limit.min(remaining.saturating_sub(comfortable)))
            .or_else(|| self.step(limit.min(spare)))
        else {
            return self.part(limit);
        };
        // With as many packets of this size as fit, the last must still be within the limit.
        let excess = || {
            (remaining - limit).saturating_sub((spare / step.least - 1).saturating_mul(step.most))
        };
        let amount = if step.most == step.least {
            step.least
        } else {
            excess().clamp(step.least, step.most)
        };
        Some(self.portion(amount))
    }

    /// The best packet of at most `limit` that meets the floor without rounding down.
    pub(crate) fn part(&mut self, limit: u64) -> Option<Portion> {
        self.step(limit).map(|step| self.portion(step.least))
    }

    /// Every packet that [`next`](Self::next) would give for `total`, unless it leaves a remainder.
    pub(super) fn runs(&mut self, total: u64, limit: u64, rounding: Rounding) -> Option<Vec<Run>> {
        let (mut runs, mut left) = (Vec::new(), total);
        while left > 0 {
            let amount = self.next(left, limit, rounding).filter(|_| runs.len() < MAX_RUNS)?.amount;
            // The run goes on for as long as the same amount is chosen, which is found by halving.
            let (mut count, mut too_many) = (1, (left / amount).saturating_add(1));
            while too_many - count > 1 {
                let middle = count + (too_many - count) / 2;
                match self.next(left - (middle - 1) * amount, limit, rounding) {
                    Some(portion) if portion.amount == amount => count = middle,
                    _ => too_many = middle,
                }
            }
            left -= count * amount;
            runs.push(Run { amount, count });
        }
        Some(runs)
    }

    fn whole(&self, amount: u64, rounding: Rounding) -> Option<Portion> {
        Portion::within(amount, self.floor, self.rate.mul_floor(amount), rounding)
    }

    fn portion(&self, amount: u64) -> Portion {
        Portion::strict(amount, self.floor)
    }

    fn step(&mut self, limit: u64) -> Option<Step> {
        if let Some((_, step)) = self.searched.filter(|&(searched, _)| searched == limit) {
            return Some(step);
        }
        let step = self.thriftiest(limit)?;
        self.searched = Some((limit, step));
        Some(step)
    }

    /// Of the highest steps, one that is clearly the best rate, or else the highest.
    fn thriftiest(&self, limit: u64) -> Option<Step> {
        let achieved = |step: Step| Ratio::of(self.rate.mul_floor(step.least), step.least);
        let mut best = self.search(limit)?;
        let mut lower = best;
        for _ in 0..THRIFT_STEPS {
            if achieved(best).numerator() >= COMFORTABLE || achieved(best) == self.rate {
                break;
            }
            let Some(next) = self.search(lower.least - 1).filter(|next| next.least > limit / 2)
            else {
                break;
            };
            lower = next;
            if achieved(lower).times(Ratio::of(COMFORTABLE - 1, COMFORTABLE)) > Some(achieved(best))
            {
                best = lower;
            }
        }
        Some(best)
    }

    /// The highest step within `limit`.
    fn search(&self, limit: u64) -> Option<Step> {
        let mut amount = limit;
        for _ in 0..SEARCH_STEPS {
            let delivered = self.rate.mul_floor(amount);
            if delivered == 0 {
                return None;
            }
            let step = Step {
                least: self.rate.div_ceil(delivered),
                most: self.floor.div_floor(delivered),
            };
            if step.most >= step.least {
                let last_alike = self
                    .rate
                    .div_ceil(delivered.saturating_add(1))
                    .saturating_sub(1)
                    .max(step.least);
                return Some(Step {
                    least: step.least,
                    most: step.most.min(last_alike).min(limit),
                });
            }
            amount = step.most;
        }
        // Multiples of the rate's denominator lose nothing to rounding.
        let exact = limit - limit % self.rate.reduced().denominator();
        (exact > 0 && self.rate >= self.floor).then_some(Step { least: exact, most: exact })
    }
}

/// The amount within `limit` that needs the lowest rate to meet `floor`, and that rate.
pub(super) fn least_demanding(floor: Ratio, limit: u64) -> Option<(u64, Ratio)> {
    let demand = |amount: u64| (amount, Ratio::of(floor.mul_ceil(amount).max(1), amount));
    let below = |&(amount, rate): &(u64, Ratio)| {
        Some(floor.div_floor(rate.numerator() - 1).min(amount - 1))
            .filter(|&amount| amount > 0)
            .map(demand)
    };
    core::iter::successors((limit > 0).then(|| demand(limit)), below)
        .take(SEARCH_STEPS as usize)
        .min_by_key(|&(_, rate)| rate)
}

#[cfg(test)]
mod tests;
