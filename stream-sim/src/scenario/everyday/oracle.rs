//! Searches for a valid split with full knowledge of the path, to judge refusals by.
//!
//! It shares no code with the sender. It is exhaustive where the path has few steps below its
//! limit, which is where splits are scarce. Elsewhere it tries the lowest and highest steps, and
//! those that the sender's packets fell on.

use std::collections::BTreeMap;

use ilp_stream_core::{Goal, Ratio};

use super::market::Market;

const STEPS_AT_EACH_END: usize = 100;
/// A search gives up after this many partial sums.
const MAX_SUMS: usize = 3000;
/// A long payment is also searched with all but this many packets taken to be of the best rate.
const FREE_PACKETS: u64 = 3;
/// How many numbers of equal packets are tried, and how many sizes for each.
const EVEN_COUNTS: u64 = 50;
const NEAR_SIZES: u64 = 20;
/// A split from tried amounts has one run of any length, and one of at most this.
const SHORT_RUN: u64 = 12;

/// The least amount that delivers `arrives`.
#[derive(Clone, Copy)]
struct Step {
    cost: u64,
    arrives: u64,
}

pub(super) struct Oracle<'a> {
    pub(super) market: &'a Market,
    pub(super) floor: Ratio,
    /// The amounts that the sender has tried.
    pub(super) tried: &'a [u64],
}

impl Oracle<'_> {
    /// Whether a packet of `amount` would be paid as the last of its payment.
    pub(super) fn passes_as_last(&self, amount: u64) -> bool {
        amount <= self.market.limit
            && self.market.convert(amount) >= self.floor.mul_floor(amount).max(1)
    }

    /// Whether any packet up to `most` meets the floor in full.
    pub(super) fn has_packet_within(&self, most: u64) -> bool {
        !self.passing_steps(most).is_empty()
    }

    /// Whether a split is known that delivers no more than `room`, without wasting money to fit.
    pub(super) fn finds_split_within(&self, goal: Goal, room: u64) -> bool {
        let market = self.market;
        let (Goal::Send(total) | Goal::Deliver(total)) = goal;
        let whole = if let Goal::Send(_) = goal { total } else { market.cost(total) };
        let is_one_packet = self.passes_as_last(whole)
            && (matches!(goal, Goal::Send(_)) || whole <= self.budget(total));
        let arrives =
            if is_one_packet { market.convert(whole) } else { market.most_arriving(goal) };
        arrives <= room && self.finds_split(goal)
    }

    pub(super) fn finds_split(&self, goal: Goal) -> bool {
        match goal {
            // Parts deliver more than the whole only by gaining from connectors' rounding, which no
            // sender owes its caller. So one packet decides it where that fits.
            Goal::Send(total) if total <= self.market.limit => self.passes_as_last(total),
            Goal::Deliver(total) if self.market.cost(total) > self.budget(total) => false,
            _ => self.finds_any_split(goal),
        }
    }

    /// Whether packets that all meet the floor in full deliver exactly `total`.
    pub(super) fn finds_fill(&self, total: u64) -> bool {
        let ends = |rest, _| {
            let last = self.step_of(self.market.cost(rest));
            last.arrives == rest && last.cost <= self.most_for(rest)
        };
        self.search(total, |step| step.arrives, |start| self.can_deliver(total, start, ends))
    }

    pub(super) fn finds_any_split(&self, goal: Goal) -> bool {
        match goal {
            _ if self.has_plain_split(goal) => true,
            Goal::Send(total) if self.has_split_in_two(total) => true,
            _ if self.has_split_from_tried(goal) => true,
            Goal::Send(total) => {
                self.search(total, |step| step.cost, |start| self.can_send(total, start))
            }
            Goal::Deliver(total) => {
                let ends = |rest, spent| {
                    let last = self.market.cost(rest);
                    self.passes_as_last(last) && spent + last <= self.budget(total)
                };
                self.search(
                    total,
                    |step| step.arrives,
                    |start| self.can_deliver(total, start, ends),
                )
            }
        }
    }

    /// Tries equal packets and a last one, which is where a split lies if the path has many steps.
    fn has_plain_split(&self, goal: Goal) -> bool {
        let market = self.market;
        let (Goal::Send(total) | Goal::Deliver(total)) = goal;
        let cost = if let Goal::Send(_) = goal { total } else { market.cost(total) };
        let fewest = cost.div_ceil(market.limit.max(1));
        let sizes = (fewest..fewest + EVEN_COUNTS)
            .flat_map(|count| (0..NEAR_SIZES).map(move |near| (count, near)));
        sizes.into_iter().any(|(count, near)| {
            let share = cost / count;
            let arrives =
                market.convert((share + share / NEAR_SIZES * near / count).min(market.limit));
            let (amount, others) = (market.cost(arrives), count - 1);
            let last = match goal {
                Goal::Send(_) => total.saturating_sub(amount * others),
                Goal::Deliver(_) => market.cost(total.saturating_sub(arrives * others)),
            };
            let is_affordable =
                matches!(goal, Goal::Send(_)) || amount * others + last <= self.budget(total);
            (others == 0 || arrives > 0 && amount <= self.most_for(arrives))
                && self.passes_as_last(last)
                && is_affordable
        })
    }

    /// Tries two runs of the steps that the sender's packets fell on, and any last packet.
    fn has_split_from_tried(&self, goal: Goal) -> bool {
        let mut lasts: Vec<_> = self.tried.iter().map(|&amount| self.step_of(amount)).collect();
        lasts.retain(|it| self.passes_as_last(it.cost));
        lasts.sort_unstable_by_key(|it| it.cost);
        lasts.dedup_by_key(|it| it.cost);
        let steps: Vec<_> =
            lasts.iter().filter(|it| it.cost <= self.most_for(it.arrives)).collect();
        let (Goal::Send(total) | Goal::Deliver(total)) = goal;
        // What a packet on a step adds to the total, at the least and at the most.
        let adds = |step: &Step| match goal {
            Goal::Send(_) => (step.cost, self.most_for(step.arrives)),
            Goal::Deliver(_) => (step.arrives, step.arrives),
        };
        let largest = adds(&Step {
            cost: self.market.limit,
            arrives: self.market.convert(self.market.limit),
        });
        let completes = |least: u64, most: u64, cost: u64| match goal {
            Goal::Send(_) => {
                let from = total.saturating_sub(most).max(1);
                let next = lasts.get(lasts.partition_point(|last| last.cost < from));
                next.is_some_and(|last| last.cost <= total - least) || self.passes_as_last(from)
            }
            Goal::Deliver(_) => {
                let last = self.market.cost(total - least);
                self.passes_as_last(last) && cost + last <= self.budget(total)
            }
        };
        let mut pairs = steps
            .iter()
            .enumerate()
            .flat_map(|(at, &main)| steps[..=at].iter().map(move |&it| (main, it)));
        pairs.any(|(main, second)| {
            let ((main_least, main_most), (least, most)) = (adds(main), adds(second));
            (0..=SHORT_RUN).take_while(|seconds| least * seconds < total).any(|seconds| {
                let fewest =
                    total.saturating_sub(most * seconds).saturating_sub(largest.0) / main_most;
                (fewest..=(total - 1 - least * seconds) / main_least).any(|mains| {
                    completes(
                        main_least * mains + least * seconds,
                        main_most * mains + most * seconds,
                        main.cost * mains + second.cost * seconds,
                    )
                })
            })
        })
    }

    fn step_of(&self, amount: u64) -> Step {
        let arrives = self.market.convert(amount);
        Step { cost: self.market.cost(arrives), arrives }
    }

    fn has_split_in_two(&self, total: u64) -> bool {
        let market = self.market;
        let lower = |&amount: &u64| Some(market.cost(market.convert(amount.checked_sub(1)?)));
        let firsts = std::iter::successors(lower(&(market.limit + 1)), lower).take(MAX_SUMS * 2);
        firsts.take_while(|&first| first > 0 && total - first <= market.limit).any(|first| {
            first <= self.most_for(market.convert(first)) && self.passes_as_last(total - first)
        })
    }

    fn budget(&self, arriving: u64) -> u64 {
        self.floor.inverse().map_or(u64::MAX, |inverse| inverse.mul_ceil(arriving))
    }

    fn most_for(&self, arriving: u64) -> u64 {
        self.floor
            .inverse()
            .map_or(u64::MAX, |inverse| inverse.mul_floor(arriving))
            .min(self.market.limit)
    }

    fn steps(&self, most: u64) -> Vec<Step> {
        let (market, most) = (self.market, most.min(self.market.limit));
        let step_of = |amount| self.step_of(amount);
        let upward = std::iter::successors(Some(step_of(market.grain)), |it| {
            Some(step_of(market.cost(it.arrives + 1)))
        });
        let downward =
            std::iter::successors(Some(step_of(most)), |it| Some(step_of(it.cost.checked_sub(1)?)));
        let mut steps: Vec<_> =
            upward.take_while(|it| it.cost <= most).take(STEPS_AT_EACH_END).collect();
        let highest = steps.last().map_or(0, |it| it.arrives);
        steps.extend(downward.take_while(|it| it.arrives > highest).take(STEPS_AT_EACH_END));
        steps
    }

    fn passing_steps(&self, most: u64) -> Vec<Step> {
        self.steps(most).into_iter().filter(|it| it.cost <= self.most_for(it.arrives)).collect()
    }

    /// Tries `finish` from nothing, and from a long run of the step with the best rate.
    fn search(
        &self,
        total: u64,
        size: fn(Step) -> u64,
        finish: impl Fn((Step, u64)) -> bool,
    ) -> bool {
        let steps = self.passing_steps(self.market.limit.min(self.budget(total).max(total)));
        let Some(&best) = steps.iter().max_by_key(|it| Ratio::new(it.arrives, it.cost)) else {
            return finish((Step { cost: 0, arrives: 0 }, 0));
        };
        let count = total / size(best);
        [count.saturating_sub(1), count.saturating_sub(FREE_PACKETS), 0]
            .into_iter()
            .any(|count| finish((best, count)))
    }

    /// Sweeps upwards through the ranges of sums that whole packets reach.
    fn can_send(&self, total: u64, (first, count): (Step, u64)) -> bool {
        let steps = self.passing_steps(total);
        let mut lasts: Vec<_> = self
            .steps(total)
            .iter()
            .map(|it| it.cost)
            .filter(|&it| self.passes_as_last(it))
            .collect();
        lasts.sort_unstable();
        let mut ranges = BTreeMap::from([(
            first.cost * count,
            self.most_for(first.arrives).saturating_mul(count),
        )]);
        let mut covered = None;
        for _ in 0..MAX_SUMS {
            let Some((least, most)) =
                std::iter::from_fn(|| ranges.pop_first()).find(|&(_, most)| Some(most) > covered)
            else {
                break;
            };
            covered = Some(most);
            let rests = total.saturating_sub(most).max(1)..=total - least;
            let next_last = lasts.get(lasts.partition_point(|last| last < rests.start()));
            if next_last.is_some_and(|last| rests.contains(last))
                || self.passes_as_last(*rests.start())
            {
                return true;
            }
            for step in steps.iter().filter(|it| it.cost < total - least) {
                let known = ranges.entry(least + step.cost).or_default();
                *known = most.saturating_add(self.most_for(step.arrives)).max(*known);
            }
        }
        false
    }

    /// Sweeps upwards through what whole packets deliver, each at the least cost. `ends` says whether
    /// a last packet delivers the rest, after so much has been spent.
    fn can_deliver(
        &self,
        total: u64,
        (first, count): (Step, u64),
        ends: impl Fn(u64, u64) -> bool,
    ) -> bool {
        let steps = self.passing_steps(self.budget(total));
        let mut sums = BTreeMap::from([(first.arrives * count, first.cost * count)]);
        for _ in 0..MAX_SUMS {
            let Some((arrived, cost)) = sums.pop_first() else { break };
            if ends(total - arrived, cost) {
                return true;
            }
            for step in steps.iter().filter(|it| it.arrives < total - arrived) {
                let known = sums.entry(arrived + step.arrives).or_insert(u64::MAX);
                *known = (cost + step.cost).min(*known);
            }
        }
        false
    }
}
