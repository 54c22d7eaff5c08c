//! Holds `solve` and `verify` to a model that is small enough to know in full.

use alloc::{vec, vec::Vec};
use core::ops::Range;

use super::{verify::Run, *};
use crate::send::{sampled, terms};

const MAX_AMOUNT: u64 = 200;
/// The rates of up to three connectors, and the floor.
const PATHS: [(&[&str], &str); 10] = [
    (&["1"], "0.99"),
    (&["0.9137"], "0.9"),
    (&["0.995"], "0.99"),
    (&["1/7"], "0.14"),
    (&["4.9637"], "4.92"),
    (&["0.0998", "10"], "0.95"),
    (&["7/20", "49/39"], "0.42"),
    (&["6/7", "11"], "9.3"),
    (&["0.999", "0.33", "3.01"], "0.96"),
    (&["1.145", "1/9", "94.27"], "11.7"),
];

/// A path whose connectors round down, or else to the nearest unit.
struct Model {
    arrivals: Vec<u64>,
    floor: Ratio,
    floor_text: &'static str,
}

impl Model {
    fn new((rates, floor): (&[&str], &'static str), cap: u64, rounds_down: bool) -> Self {
        let convert = |amount, rate: &&str| match rate.parse::<Ratio>().unwrap() {
            rate if rounds_down => rate.mul_floor(amount),
            rate => rate.mul_floor(2 * amount).div_ceil(2),
        };
        let arrivals = (0..=cap).map(|amount| rates.iter().fold(amount, convert)).collect();
        Self { arrivals, floor: floor.parse().unwrap(), floor_text: floor }
    }

    /// What is known once every `stride`th amount has been probed, down from the cap.
    fn probed(&self, stride: usize) -> Path {
        let all = self.arrivals.iter().enumerate().skip(1).rev().step_by(stride);
        let mut path =
            sampled(&all.map(|(sent, &arrived)| (sent as u64, arrived)).collect::<Vec<_>>());
        path.on_too_large(self.arrivals.len() as u64, None, 2);
        path
    }

    fn job(&self, goal: Goal, total: u64) -> Job {
        let budget = if goal == Goal::Send { total } else { self.floor.div_ceil(total) };
        Job { goal, budget, room: u64::MAX, rounding: Rounding::LastPacket, has_begun: false }
    }

    /// Pays every packet of `plan`, and holds them to money rules 6 and 10.
    fn pay(&self, mut plan: Plan, job: Job) {
        let (mut sent, mut arrived) = (0, 0);
        while let Some(portion @ Portion { amount, minimum, .. }) = plan.next() {
            assert!(plan.take(portion));
            let is_last = plan.packet_count() == 0;
            let least =
                if is_last { self.floor.mul_floor(amount) } else { self.floor.mul_ceil(amount) };
            let arrives = self.arrivals[amount as usize];
            assert!(least.max(1) <= minimum && minimum <= arrives, "{portion:?} of {job:?}");
            (sent, arrived) = (sent + amount, arrived + arrives);
        }
        match job.goal {
            Goal::Deliver(due) => assert!(arrived >= due && sent <= job.budget, "{job:?}"),
            _ => assert_eq!(sent, job.budget),
        }
    }

    /// For each total, the least that strict packets cost which add exactly so much to `goal`.
    fn cheapest_sums(&self, is_send: bool) -> Vec<Option<u64>> {
        let mut costs = vec![None; MAX_AMOUNT as usize + 1];
        costs[0] = Some(0);
        for total in 1..costs.len() {
            let with = |(amount, &arrives): (usize, &u64)| {
                let before =
                    costs[total.checked_sub(if is_send { amount } else { arrives as usize })?]?;
                (arrives >= self.floor.mul_ceil(amount as u64).max(1))
                    .then_some(before + amount as u64)
            };
            costs[total] = self.arrivals.iter().enumerate().filter_map(with).min();
        }
        costs
    }

    /// Whether any split exists. A delivery's last packet is the least that brings the rest.
    fn has_split(&self, sums: &[Option<u64>], job: Job, total: u64) -> bool {
        (0..total).any(|before| {
            let (rest, Some(cost)) = (total - before, sums[before as usize]) else { return false };
            let last = match job.goal {
                Goal::Send => rest,
                _ => self.arrivals.partition_point(|&it| it < rest) as u64,
            };
            let least = self.floor.mul_floor(last).max(1);
            self.arrivals.get(last as usize).is_some_and(|&it| it >= least)
                && cost + last <= job.budget
        })
    }
}

/// Solves every `stride`th problem, and gives how many have a split and how many of those it missed.
fn solve_all(stride: usize, paths: Range<usize>) -> (u64, u64) {
    let (mut possible, mut missed) = (0, 0);
    for (index, path) in paths.map(|index| (index, PATHS[index])) {
        for cap in (1..=MAX_AMOUNT).skip(index % stride).step_by(stride) {
            let model = Model::new(path, cap, true);
            let (path, sums) = (model.probed(1), [true, false].map(|it| model.cheapest_sums(it)));
            for total in (1..=MAX_AMOUNT).skip(cap as usize % stride).step_by(stride) {
                for (goal, sums) in [Goal::Send, Goal::Deliver(total)].into_iter().zip(&sums) {
                    let job = model.job(goal, total);
                    let exists = model.has_split(sums, job, total);
                    match Problem::new(&path, terms(&path, model.floor_text), job).solve(MAX_ROUNDS)
                    {
                        Solution::Go(plan) => {
                            assert!(exists, "{job:?} under {cap} on path {index}: {plan:?}");
                            model.pay(plan, job);
                        }
                        Solution::Refuse(_) => missed += u64::from(exists),
                        Solution::Probe(amounts) => panic!("it asks for {amounts:?}"),
                    }
                    possible += u64::from(exists);
                }
            }
        }
    }
    (possible, missed)
}

#[test]
fn solve_finds_the_splits_that_exist_and_no_others() {
    let (possible, missed) = solve_all(7, 0..PATHS.len());
    assert!(possible > 5000 && missed * 1000 <= possible, "{missed} of {possible}");
}

#[test]
#[ignore = "solves 400,000 problems"]
fn solve_does_so_for_every_amount_and_every_cap_behind_one_connector() {
    let (possible, missed) = solve_all(1, 0..5);
    assert!(missed * 1000 <= possible, "{missed} of {possible}");
}

#[test]
#[ignore = "solves 400,000 problems"]
fn solve_does_so_for_every_amount_and_every_cap_behind_several() {
    let (possible, missed) = solve_all(1, 5..PATHS.len());
    assert!(missed * 1000 <= possible, "{missed} of {possible}");
}

#[test]
fn whatever_verify_accepts_is_paid_however_little_is_known_and_however_connectors_round() {
    let mut accepted = 0;
    for (path, rounds_down) in PATHS.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        for (cap, stride) in [(40, 1), (40, 3), (37, 6), (31, 30)] {
            let model = Model::new(path, cap, rounds_down);
            let path = model.probed(stride);
            let splits = (1..=45).flat_map(|amount| {
                (1..=45).flat_map(move |last| [0, 1, 3].map(|count| (amount, count, last)))
            });
            for (amount, count, last) in splits {
                let (runs, sent) = (
                    [Run { amount, count }, Run { amount: last, count: 1 }],
                    amount * count + last,
                );
                let due = model.floor.mul_ceil(sent);
                for job in [model.job(Goal::Send, sent), model.job(Goal::Deliver(due), due)] {
                    let problem = Problem::new(&path, terms(&path, model.floor_text), job);
                    accepted += Plan::verify(&runs, &problem)
                        .map(|plan| model.pay(plan, job))
                        .iter()
                        .count();
                }
            }
        }
    }
    assert!(accepted > 100_000, "{accepted}");
}
