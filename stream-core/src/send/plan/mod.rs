//! Cuts money into packets that the path will carry at the rate floor (money rules 6 and 10).
//!
//! | Part | Its job |
//! |---|---|
//! | `problem` | The goal, the floor and the samples: all that the pure parts below go by |
//! | `verify` | Makes a [`Plan`] of packets that samples prove |
//! | `solve` | Goes, probes or refuses, by way of `fit`, `probes` and `refusal` |
//!
//! The [`Planner`] drives them:
//!
//! ```text
//! Probing ──a plan──> Sending ──every packet has left──> done
//!  │  ^                  │ the next packet is known to fail, or liquidity calls for another size
//!  │  └──────────────────┘
//!  └──no plan, and nothing left to ask──> refused
//! ```

mod fit;
mod probes;
mod problem;
mod refusal;
mod solve;
mod verify;

use alloc::vec::Vec;
use core::{mem::discriminant, time::Duration};

pub(super) use fit::FINE_ARRIVAL;
pub(crate) use problem::{Goal, Job, Problem, Rounding, Terms};
use solve::{MAX_ROUNDS, Solution};
pub(crate) use verify::{Plan, Portion};

use super::path::{Obstacle, Path, Resurveys};
use crate::{
    Error, Ratio,
    totals::{Fate, Movement},
};

/// How long a remainder counts as too small before the path is asked again. An allowance that
/// grows by a little at a time would otherwise probe at every step.
const DUST_LIFETIME: Duration = Duration::from_secs(30);
/// With fewer packets than this to go, larger ones would not repay the probes that check them.
const PACKETS_WORTH_REPLANNING: u64 = 16;
/// The rate counts as drifting once it has moved in this many rounds in a row.
const DRIFTING_ROUNDS: u32 = 2;

struct Sending {
    plan: Plan,
    goal: Goal,
    /// The packet size that it was made for.
    size: u64,
}

#[derive(Default)]
struct Probing {
    /// Only rounds that met no fault count. The stall timeout bounds the others.
    rounds: u32,
    /// What the path had counted and shown when the latest round was asked for.
    asked_at: Option<Mark>,
    /// In how many rounds in a row the rate has moved.
    moves: u32,
}

#[derive(Clone, Copy)]
struct Mark {
    clean_rounds: u32,
    rate_changes: u32,
    rate: Ratio,
}

/// It is *sending* while it has a plan that suits the path. One that is only slow is kept while it
/// is *probing* for a better one.
#[derive(Default)]
pub(super) struct Planner {
    sending: Option<Sending>,
    probing: Probing,
    resurveys: Resurveys,
}

impl Planner {
    /// The plan that is being followed for `goal`, if there is one.
    pub(super) fn current(&self, goal: Goal) -> Option<&Plan> {
        let sending = self.sending.as_ref();
        sending.filter(|it| discriminant(&it.goal) == discriminant(&goal)).map(|it| &it.plan)
    }

    pub(super) fn forget(&mut self) {
        self.sending = None;
    }

    /// The plan for `job`, which is made or remade if need be. Packets that are in flight may come
    /// back and change the job, so while it `awaits_replies` nothing is probed or refused.
    pub(super) fn plan(
        &mut self,
        path: &mut Path,
        terms: Terms,
        job: Job,
        awaits_replies: bool,
    ) -> Result<&Plan, Obstacle> {
        if !self.suits(path, job) {
            match self.solve(path, terms, job, awaits_replies)? {
                Ok(plan) => self.sending = Some(Sending { plan, goal: job.goal, size: 0 }),
                Err(_) if self.sending.is_some() => {}
                Err(error) => return Err(self.refuse(path, terms, job.goal, error)),
            }
            self.sending.iter_mut().for_each(|it| it.size = path.preferred_size());
            self.probing = Probing::default();
            path.on_used();
        }
        self.current(job.goal).ok_or(Obstacle::AwaitingReplies)
    }

    /// Drops a plan that would fail, and says whether what is left needs no bettering.
    pub(super) fn suits(&mut self, path: &Path, job: Job) -> bool {
        let works = |it: &Portion| {
            it.amount <= path.packet_limit().min(job.budget)
                && path.samples().at_most(it.amount) >= it.minimum
                && (job.goal != Goal::Part || path.samples().at_least(it.amount) <= job.room)
        };
        let next = self.current(job.goal).and_then(Plan::next).filter(works);
        self.sending.take_if(|_| next.is_none());
        self.sending.as_ref().zip(next).is_some_and(|(it, next)| match path.preferred_size() {
            size if size < it.size => next.amount <= size,
            size => size == it.size || it.plan.packet_count() < PACKETS_WORTH_REPLANNING,
        })
    }

    #[cold]
    fn solve(
        &mut self,
        path: &mut Path,
        terms: Terms,
        job: Job,
        awaits_replies: bool,
    ) -> Result<Result<Plan, Error>, Obstacle> {
        let now = Mark {
            clean_rounds: path.clean_rounds(),
            rate_changes: path.rate_changes(),
            rate: terms.rate.low,
        };
        let before = self.probing.asked_at.take();
        let was_clean = before.is_some_and(|it| it.clean_rounds != now.clean_rounds);
        let Probing { rounds, moves, .. } = &mut self.probing;
        *rounds += u32::from(was_clean);
        *moves = before.filter(|it| it.rate_changes != now.rate_changes).map_or(0, |_| *moves + 1);
        let is_over = path.search_time() >= terms.patience || path.samples().is_nearly_full();
        let (round, problem) =
            (if is_over { MAX_ROUNDS } else { *rounds }, Problem::new(path, terms, job));
        let is_drifting =
            *moves >= DRIFTING_ROUNDS && terms.rate.low >= terms.floor && !terms.rate.low.is_zero();
        let (cost, may_go_on) = (problem.cost(), round < MAX_ROUNDS && !problem.is_hopeless());
        let (mut amounts, refusal) = match (problem.solve(round), before) {
            (Solution::Go(plan), _) => return Ok(Ok(plan)),
            _ if awaits_replies => return Err(Obstacle::AwaitingReplies),
            (_, Some(before)) if is_drifting && problem.due().is_some() => {
                self.probing = Probing::default();
                return Err(Obstacle::Drifting { from: before.rate });
            }
            (Solution::Probe(amounts), _) => (amounts, None),
            (Solution::Refuse(error @ Error::ReceiverLimit { .. }), _) => return Ok(Err(error)),
            (Solution::Refuse(error), _) => (Vec::new(), Some(error)),
        };
        if may_go_on && (round > 0 || refusal.is_some()) && !matches!(job.goal, Goal::Fill(_)) {
            let has_packet = problem.smallest_packet(Rounding::Never).is_some();
            let is_last_resort = amounts.is_empty() || round >= MAX_ROUNDS / 4;
            amounts.extend(path.larger_probes(cost, has_packet, is_last_resort));
        }
        if let (true, Some(error)) = (amounts.is_empty(), refusal) {
            return Ok(Err(error));
        }
        // Only an amount that is known can show a small change of rate, and a stale sample has the
        // best rate or the worst. After a fault it is left out, since it may be what took the
        // liquidity that the others needed.
        if was_clean || before.is_none() {
            let largest = amounts.iter().copied().max().unwrap_or(0);
            let sizes = largest / 2..=largest.saturating_mul(2).min(path.preferred_size());
            let near = path.samples().all().iter().filter(|it| sizes.contains(&it.sent));
            let extremes =
                [near.clone().max_by_key(|it| it.rate()), near.min_by_key(|it| it.rate())];
            amounts.extend(extremes.into_iter().flatten().map(|it| it.sent));
        }
        debug_assert!(round < MAX_ROUNDS && !amounts.is_empty() && !amounts.contains(&0));
        self.probing.asked_at = Some(now);
        Err(path.probe(amounts))
    }

    /// A refusal is final unless the path is owed another survey.
    fn refuse(&mut self, path: &mut Path, terms: Terms, goal: Goal, error: Error) -> Obstacle {
        self.probing = Probing::default();
        match (goal, &error) {
            (Goal::Fill(_), _) | (_, Error::ReceiverLimit { .. }) => Obstacle::Impossible(error),
            (Goal::Part, Error::AmountTooSmall { .. }) => path.refuse_within(error, DUST_LIFETIME),
            _ => path.refuse(error, terms.patience, &mut self.resurveys),
        }
    }

    pub(super) fn on_sent(&mut self, portion: Portion) {
        self.sending.take_if(|it| !it.plan.take(portion));
        self.probing = Probing::default();
    }

    /// A plan for an exact total lasts only while its packets deliver as planned.
    pub(super) fn on_resolved(&mut self, movement: Movement) {
        let Movement { amount, minimum, rounds_down, fate, .. } = movement;
        if let Fate::Paid { .. } = fate {
            self.resurveys = Resurveys::default();
        }
        self.sending.take_if(|Sending { plan, goal, size }| match (fate, *goal) {
            (Fate::Unpaid, Goal::Part | Goal::Fill(_)) => true,
            (Fate::Unpaid, _) => {
                // It may be too large for the size that the plan has since been kept for.
                *size = amount.max(*size);
                !plan.put_back(Portion { amount, minimum, rounds_down })
            }
            (_, Goal::Send | Goal::Part) => false,
            (Fate::Paid { delivered, .. }, _) => !plan.expects(amount, delivered),
            (Fate::InDoubt, _) => true,
        });
    }
}

impl Problem<'_> {
    /// The number of packets in a plan that needs no more probes, if there is one.
    pub(crate) fn packets_if_solved(&self) -> Option<u64> {
        if let Solution::Go(plan) = self.solve(0) { Some(plan.packet_count()) } else { None }
    }
}

#[cfg(test)]
mod tests;
