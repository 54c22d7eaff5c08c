//! Decides from samples whether money goes, is probed for, or is refused.
//!
//! A plan comes from [`Plan::verify`] alone, a refusal moves no money, and a guess is one packet with
//! its floor's minimum. So this can only be more or less clever, and the simulator measures how much.

use alloc::vec::Vec;

use super::{
    fit::{Fit, Last, sum},
    problem::{Goal, Job, Problem, Rounding, likely},
    verify::{Plan, Portion, Run},
};
use crate::Error;

/// The most rounds that one search takes. More would find a few more splits, and make every
/// refusal behind several connectors that much slower.
pub(super) const MAX_ROUNDS: u32 = 20;
/// The rounds spent on what would only be nice to know: a larger part, a sum that is nearly
/// certain, or the nearest amount that works.
const SPARE_ROUNDS: u32 = 4;
/// A round trip is worth this many millionths of the payment, and each further one twice as many.
const WORTH_OF_A_ROUND: u64 = 1500;
/// How many steps down from the largest packet a guess goes.
const MAX_STEPS_DOWN: usize = 64;

#[derive(Debug)]
pub(super) enum Solution {
    Go(Plan),
    Probe(Vec<u64>),
    Refuse(Error),
}

impl Problem<'_> {
    /// `round` counts the rounds of probes so far. From [`MAX_ROUNDS`] on it asks for no more.
    pub(super) fn solve(&self, round: u32) -> Solution {
        let round = if self.is_hopeless() { MAX_ROUNDS } else { round };
        // Packets that are too small to meet the floor must grow, whatever liquidity there is.
        let useful = if self.job.goal == Goal::Part { self.most_for_part() } else { self.cost() };
        let larger = |&size: &u64| {
            (size < self.limit.min(useful)).then(|| size.saturating_mul(2).clamp(1, self.limit))
        };
        // Late in a search larger packets are tried too. Liquidity may refuse all of those, so the
        // search at the first size goes on beside them.
        let mut waiting = Vec::new();
        for size in core::iter::successors(Some(self.size), larger) {
            match (Self { size, ..*self }).solve_at_size(round) {
                Some(Solution::Probe(more))
                    if round < MAX_ROUNDS / 2 || larger(&size).is_none() =>
                {
                    return Solution::Probe([waiting, more].concat());
                }
                Some(Solution::Probe(amounts)) if waiting.is_empty() => waiting = amounts,
                Some(Solution::Probe(_)) | None => {}
                Some(solution) => return solution,
            }
        }
        if !waiting.is_empty() {
            return Solution::Probe(waiting);
        }
        let unbounded = Self { size: self.limit, ..*self };
        let is_sure = round >= if self.is_futile() { 2 * SPARE_ROUNDS } else { MAX_ROUNDS };
        let may_probe = !is_sure && !matches!(self.job.goal, Goal::Fill(_));
        let amounts = if may_probe { unbounded.gap_probes() } else { Vec::new() };
        if amounts.is_empty() {
            Solution::Refuse(unbounded.explain())
        } else {
            Solution::Probe(amounts)
        }
    }

    fn solve_at_size(&self, round: u32) -> Option<Solution> {
        let probes = || {
            if round >= MAX_ROUNDS {
                return None;
            }
            let first = if round == 0 { self.first_probes() } else { Vec::new() };
            let amounts = if first.is_empty() { self.further_probes(round.max(1)) } else { first };
            (!amounts.is_empty()).then_some(Solution::Probe(amounts))
        };
        if self.job.goal == Goal::Part {
            let part = self.best_part();
            let is_good =
                part.is_some_and(|it| it.amount > self.cost() / 2 || round >= SPARE_ROUNDS);
            let plan = || Plan::verify(&[part?], self).map(Solution::Go);
            return if is_good { plan() } else { probes().or_else(plan) };
        }
        if self.is_futile() {
            return None;
        }
        let Some(fit) = self.fit(Last::Proven) else {
            let many = || match self.job.goal {
                Goal::Fill(_) => self.fit_in_room(&self.fit_of_many()?, round),
                _ => None,
            };
            return probes().or_else(many);
        };
        let regret = if round < SPARE_ROUNDS { self.regret(&fit) } else { fit.burden };
        let is_good = regret <= WORTH_OF_A_ROUND << round;
        if is_good { None } else { probes() }.or_else(|| self.fit_in_room(&fit, round))
    }

    /// No money is wasted to make a payment fit the receiver's room, so the best fit decides.
    fn fit_in_room(&self, fit: &Fit, round: u32) -> Option<Solution> {
        if let Some(plan) = Plan::verify(&fit.runs, self) {
            return Some(Solution::Go(plan));
        }
        let runs = fit.runs.iter().filter(|run| run.count > 0);
        let least = sum(&fit.runs, |it| self.samples.at_least(it)).unwrap_or(u64::MAX);
        let mut amounts: Vec<_> = runs.map(|run| run.amount).collect();
        if least > self.job.room {
            // One unit, and amounts just below a packet, show how coarse the path is and so how
            // much surely fits.
            let main = amounts[0];
            amounts =
                (1..=main.ilog2().min(12)).map(|shift| main - (main >> shift)).chain([1]).collect();
        }
        amounts.retain(|&it| self.samples.exactly(it).is_none() && self.job.room > 0);
        if !amounts.is_empty()
            && round < MAX_ROUNDS
            && (least <= self.job.room || round < SPARE_ROUNDS)
        {
            return Some(Solution::Probe(amounts));
        }
        Some(Solution::Refuse(self.explain_room()))
    }

    /// As many as fit of the packet with the best rate, among the larger ones that are proven.
    fn best_part(&self) -> Option<Run> {
        let Job { budget, room, .. } = self.job;
        let fits = |sent, arrived| {
            sent <= budget.min(self.most_for(arrived, Rounding::Never)) && arrived <= room
        };
        let steps: Vec<_> = self.steps().filter(|it| fits(it.sent, it.arrived)).collect();
        let largest = steps.last()?.sent;
        let best =
            steps.into_iter().filter(|it| it.sent > largest / 2).max_by_key(|it| it.rate())?;
        Some(Run { amount: best.sent, count: (budget / best.sent).min(room / best.arrived) })
    }

    /// One packet that is likely to meet the goal, on a path that keeps to one rate. It needs no
    /// probe, since it is all or nothing by itself, and teaches as much as a probe if it fails.
    pub(crate) fn guess(&self) -> Option<Portion> {
        let Self { samples, rate, floor, job, .. } = *self;
        let portion = |amount, rounding| {
            let arrives = likely(samples, rate, amount);
            let is_sure = samples.is_linear() || samples.exactly(amount).is_some();
            let fits = amount <= self.size.min(job.budget) && arrives <= job.room && is_sure;
            Portion::within(amount, floor, arrives, rounding).filter(|_| fits)
        };
        // The least amount that delivers as much wastes nothing.
        let start_of_step = |amount| rate.low.div_ceil(rate.low.mul_floor(amount)).min(amount);
        match job.goal {
            Goal::Send => portion(job.budget, job.rounding),
            Goal::Deliver(due) | Goal::Fill(due) => portion(self.cost(), job.rounding)
                .map(|it| Portion { minimum: it.minimum.max(due), ..it })
                .filter(|it| samples.at_most(it.amount) >= it.minimum),
            Goal::Part => {
                let lower = |amount: &u64| Some(start_of_step(amount.checked_sub(1)?));
                let amounts = core::iter::successors(Some(start_of_step(self.cost())), lower);
                amounts.take(MAX_STEPS_DOWN).find_map(|amount| portion(amount, Rounding::Never))
            }
        }
    }
}
