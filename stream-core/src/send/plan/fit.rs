//! Puts a total together from amounts that samples vouch for.
//!
//! If an amount delivers `y`, so does every larger one, and all of them pass up to the most that `y`
//! pays for. So each sample proves an interval of amounts, and a send is a sum of amounts from a few
//! intervals. A delivery is a sum of what samples deliver, which are intervals of one number.
//!
//! A fit has a main size, a second size and a last packet. More would rarely reach another total.

use alloc::vec::Vec;

use super::{
    problem::{Goal, Problem, Rounding, likely},
    verify::Run,
};
use crate::{
    Ratio,
    send::path::{Sample, Samples},
};

/// So many main sizes are tried, those nearest to an even share first.
const MAX_MAINS: usize = 64;
/// So many pairs of a main size and a last packet are.
const MAX_PAIRS: usize = 4096;
/// Every three of so many intervals are.
const COMBINED_INTERVALS: usize = 16;
/// How many packets beyond the fewest are tried for each choice of sizes.
const EXTRA_PACKETS: u64 = 12;
/// More than so many beyond the fewest are never tried.
pub(super) const MOST_EXTRA_PACKETS: u64 = 256;
/// A rise this many times what the rate accounts for is one step of a coarse connector.
const STEEPNESS: u64 = 8;

/// Costs are in millionths of the payment.
const WHOLE: u64 = 1_000_000;
/// What twice the fewest packets are reckoned to cost.
const COST_OF_DOUBLING: u64 = 2000;
/// The same for a packet that is far smaller than the others. Rounding matters most to it, so the
/// least change of rate can leave it unsendable once they are paid.
const COST_OF_SMALL_PACKET: u64 = 4000;
/// Rounding costs a packet that delivers this much under 0.1%.
pub(in crate::send) const FINE_ARRIVAL: u64 = 1000;

/// Packets that add from `least` to `most` to the total. `sample` is the smallest of them.
#[derive(Clone, Copy)]
struct Interval {
    least: u64,
    most: u64,
    sample: Sample,
}

#[derive(Clone, Copy)]
pub(super) struct Fit {
    /// The last has one packet.
    pub(super) runs: [Run; 5],
    /// What the last packet adds to the total.
    pub(super) rest: u64,
    pub(super) sent: u64,
    pub(super) arrives: u64,
    pub(super) packets: u64,
    /// What its packets cost by their number and their sizes.
    pub(super) burden: u64,
}

/// Which amounts may be the last packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Last {
    Proven,
    /// Those between the proven ones, which a probe may yet show to work.
    Unknown,
}

impl Problem<'_> {
    /// The fit that loses the least to rounding, in few packets of like size.
    pub(super) fn fit(&self, last: Last) -> Option<Fit> {
        let is_single = self.job.budget <= self.size && !self.takes_any_split();
        let mains = self.nearest_first(self.mains(), if is_single { 0 } else { MAX_MAINS });
        self.fit_with(&mains, last, EXTRA_PACKETS)
    }

    /// A fit for a room that few packets overfill. Each further packet rounds a little of the
    /// excess away, so many small ones may still fill it exactly.
    pub(super) fn fit_of_many(&self) -> Option<Fit> {
        let [smallest, nearest] = [self.mains(), self.nearest_first(self.mains(), MAX_MAINS)];
        let fit = |mains: Vec<_>| {
            self.fit_with(&mains[..mains.len().min(MAX_MAINS)], Last::Proven, MOST_EXTRA_PACKETS)
        };
        fit(nearest).or_else(|| fit(smallest))
    }

    fn fit_with(&self, mains: &[Interval], last: Last, extra: u64) -> Option<Fit> {
        let total = self.total();
        let lasts = self.nearest_first(self.lasts(last), MAX_PAIRS / mains.len().max(1));
        let mut best: Option<((u64, u64, u64), Fit)> = None;
        for (last_rank, &last) in lasts.iter().enumerate() {
            for (rank, &main) in mains.iter().chain(mains.is_empty().then_some(&last)).enumerate() {
                let is_combined = rank.max(last_rank) < COMBINED_INTERVALS;
                let seconds = mains.iter().take(if is_combined { COMBINED_INTERVALS } else { 0 });
                for &second in [&main].into_iter().chain(seconds.filter(|it| it.least < main.least))
                {
                    let Some(fit) = counts(total, [main, second, last], extra)
                        .filter(|&counts| counts == [0; 2] || !mains.is_empty())
                        .and_then(|[a, b]| {
                            self.share_out(total, [(main, a), (second, b), (last, 1)])
                        })
                    else {
                        continue;
                    };
                    let rank = self.rank(&fit);
                    if best.is_none_or(|(best, _)| rank < best) {
                        best = Some((rank, fit));
                    }
                }
            }
        }
        best.map(|(_, fit)| fit)
    }

    /// Lower is better: what it costs, then by how much a delivery goes over, then its largest packet.
    fn rank(&self, fit: &Fit) -> (u64, u64, u64) {
        // Each probe of a size that may not fit the room would bring a new best fit.
        let is_unsure = self.job.room < u64::MAX && {
            let [least, most] = [Samples::at_least, Samples::at_most]
                .map(|bound| sum(&fit.runs, |it| bound(self.samples, it)));
            least.is_some_and(|it| it <= self.job.room) && most.is_none_or(|it| it > self.job.room)
        };
        let cost = self.loss(fit, self.total()).saturating_add(fit.burden);
        let cost = cost.saturating_add(u64::from(is_unsure) * COST_OF_DOUBLING);
        let largest = fit.runs.iter().map(|run| run.amount).max().unwrap_or(0);
        (cost, self.due().map_or(0, |_| fit.arrives), largest)
    }

    /// The most that a better fit could save, in millionths of the payment.
    pub(super) fn regret(&self, fit: &Fit) -> u64 {
        match self.job.goal {
            Goal::Send if fit.packets == 1 => 0,
            _ => self.loss(fit, fit.arrives).saturating_add(fit.burden),
        }
    }

    /// How much worse `fit` is than one packet at just under the high rate. A delivery is worth `useful`.
    fn loss(&self, fit: &Fit, useful: u64) -> u64 {
        let (actual, best) = match self.due() {
            Some(_) => (self.rate.high.div_floor(useful).saturating_add(1), fit.sent),
            None => (fit.arrives, self.rate.most_from(fit.sent)),
        };
        Ratio::of(best.saturating_sub(actual), best.max(1)).mul_floor(WHOLE)
    }

    /// The total nearest to the goal's, and at most `ceiling`, that proven packets make up.
    pub(super) fn nearest_total(&self, ceiling: u64) -> Option<u64> {
        let wanted = self.total().min(ceiling);
        let unbounded = Self { size: self.limit, ..*self };
        let mains = unbounded.nearest_first(unbounded.mains(), MAX_MAINS);
        let lasts = unbounded.nearest_first(
            unbounded.intervals(self.job.rounding).collect(),
            MAX_PAIRS / mains.len().max(1),
        );
        let totals = lasts.iter().flat_map(|&last| {
            let with_mains = mains.iter().flat_map(move |&main| {
                let count = wanted.saturating_sub(last.most).div_ceil(main.most);
                [(main, count), (main, count.saturating_sub(1))]
            });
            with_mains.chain([(last, 0)]).filter_map(move |(main, count)| {
                let sum =
                    |of: fn(Interval) -> u64| of(main).checked_mul(count)?.checked_add(of(last));
                let total =
                    wanted.clamp(sum(|it| it.least)?, sum(|it| it.most).unwrap_or(u64::MAX));
                let is_affordable =
                    self.due().is_none() || sum(|it| it.sample.sent)? <= self.floor.div_ceil(total);
                // As in a fit, parts must not gain from rounding.
                let cost = self.due().map_or(total, |_| self.rate.low.div_ceil(total));
                let is_fair = count == 0 || cost > self.passed && self.rate.low >= self.floor;
                (is_affordable && is_fair && count < self.most_packets()).then_some(total)
            })
        });
        totals.filter(|&it| it <= ceiling).min_by_key(|&total| (total.abs_diff(wanted), total))
    }

    /// More packets than this would be a flood.
    fn most_packets(&self) -> u64 {
        self.fewest_packets().saturating_mul(64).saturating_add(MOST_EXTRA_PACKETS)
    }

    /// The least amount that is known to bring each arrival, where a packet can carry that.
    pub(super) fn steps(&self) -> impl Iterator<Item = Sample> {
        // Where nothing rounds, any amount is as good as a sample.
        let (each, more) = self.even_arrivals();
        let even = [each, each.saturating_add(1), more].map(|wanted| self.samples.around(wanted));
        let even = even.into_iter().flat_map(|(short, enough)| [Some(short), enough]).flatten();
        let mut steps: Vec<_> = self.samples.all().iter().copied().chain(even).collect();
        steps.sort_unstable_by_key(|it| it.sent);
        steps.dedup_by_key(|it| it.arrived);
        let most = self.size.min(self.passed);
        steps.into_iter().filter(move |it| it.arrived > 0 && it.sent <= most)
    }

    fn intervals(&self, rounding: Rounding) -> impl Iterator<Item = Interval> {
        self.steps().filter_map(move |sample| {
            let most = self.most_for(sample.arrived, rounding).min(self.size).min(self.passed);
            (sample.sent <= most).then_some(match self.due() {
                Some(_) => Interval { least: sample.arrived, most: sample.arrived, sample },
                None => Interval { least: sample.sent, most, sample },
            })
        })
    }

    fn mains(&self) -> Vec<Interval> {
        self.intervals(Rounding::Never).collect()
    }

    fn lasts(&self, last: Last) -> Vec<Interval> {
        let Self { samples, job, .. } = *self;
        // What a delivery's last packet may bring beyond what is due.
        let excess = |sample: Sample| {
            let (below, _) = samples.around(sample.arrived);
            let (width, rise) = (sample.sent - below.sent, sample.arrived - below.arrived);
            let is_one_step =
                width == 1 || self.rate.low.mul_ceil(width).saturating_mul(STEEPNESS) < rise;
            match job.goal {
                Goal::Deliver(_) if is_one_step => rise - 1,
                Goal::Fill(due) => (job.room - due).min(sample.arrived - 1),
                _ => 0,
            }
        };
        if last == Last::Proven {
            let widen = |it: Interval| Interval { least: it.least - excess(it.sample), ..it };
            return self.intervals(job.rounding).map(widen).collect();
        }
        let gap_below = |sample: Sample| {
            let (below, _) = samples.around(sample.arrived);
            let top =
                self.most_for(sample.arrived, job.rounding).min(sample.sent - 1).min(self.size);
            let (least, most) = match self.due() {
                // A gap that is known to be one step has nothing left to find.
                Some(_) if excess(sample) > 0 => return None,
                Some(_) => (below.arrived + 1, sample.arrived),
                None => (
                    below.sent.max(self.most_for(below.arrived, job.rounding)).checked_add(1)?,
                    top,
                ),
            };
            (below.sent < top && least <= most).then_some(Interval { least, most, sample })
        };
        Self { size: self.limit, ..*self }.steps().filter_map(gap_below).collect()
    }

    /// At most `most` intervals: some of the smallest, and then those nearest to an even share.
    fn nearest_first(&self, mut intervals: Vec<Interval>, most: usize) -> Vec<Interval> {
        let share = self.cost() / self.fewest_packets();
        let smallest = intervals.len().min(COMBINED_INTERVALS / 4);
        intervals[smallest..].sort_by_key(|it| it.sample.sent.abs_diff(share));
        intervals.truncate(most);
        intervals
    }

    /// Gives each of so many packets its amount. A send's excess goes to the other packets before the
    /// last, which then need not round down.
    fn share_out(&self, total: u64, groups: [(Interval, u64); 3]) -> Option<Fit> {
        let mut excess = total - groups.iter().map(|&(it, count)| it.least * count).sum::<u64>();
        let (mut runs, mut rest) = ([Run::default(); 5], 0);
        for (index, (it, count)) in groups.into_iter().enumerate().filter(|it| it.1.1 > 0) {
            let extra = excess.min((it.most - it.least).saturating_mul(count));
            (excess, rest) = (excess - extra, it.least + extra);
            let (amount, larger) = match self.due() {
                Some(_) => (it.sample.sent, 0),
                None => (it.least + extra / count, extra % count),
            };
            runs[2 * index] = Run { amount, count: count - larger };
            if larger > 0 {
                runs[2 * index + 1] = Run { amount: amount + 1, count: larger };
            }
        }
        debug_assert_eq!(excess, 0);
        let arrival = |amount| likely(self.samples, self.rate, amount);
        let (sent, arrives, packets) =
            (sum(&runs, |amount| amount)?, sum(&runs, arrival)?, sum(&runs, |_| 1)?);
        let amounts = runs.iter().filter(|run| run.count > 0).map(|run| run.amount);
        let (smallest, largest) = (amounts.clone().min()?, amounts.max()?);
        let has_small = smallest < largest / 16;
        let fewest = self.fewest_packets();
        let burden = Ratio::of(packets.saturating_sub(fewest), fewest).mul_floor(COST_OF_DOUBLING);
        let burden = burden.saturating_add(u64::from(has_small) * COST_OF_SMALL_PACKET);
        (sent <= self.job.budget && packets <= self.most_packets()).then_some(Fit {
            runs,
            rest,
            sent,
            arrives,
            packets,
            burden,
        })
    }
}

/// Adds up `each` over all packets, unless that overflows.
pub(super) fn sum(runs: &[Run], each: impl Fn(u64) -> u64) -> Option<u64> {
    let mut used = runs.iter().filter(|run| run.count > 0);
    used.try_fold(0u64, |sum, run| sum.checked_add(each(run.amount).checked_mul(run.count)?))
}

/// The fewest packets of the main and of the second size that make `total` with the last packet.
fn counts(total: u64, [main, second, last]: [Interval; 3], extra: u64) -> Option<[u64; 2]> {
    let fewest = total.saturating_sub(last.most).div_ceil(main.most);
    let most_others = u128::from(total.checked_sub(last.least)?);
    for count in fewest..=fewest.saturating_add(extra) {
        // So many must be of the second size, for their least not to exceed the total.
        let over = (u128::from(count) * u128::from(main.least)).saturating_sub(most_others);
        let seconds = match u128::from(main.least - second.least) {
            _ if over == 0 => 0,
            0 => return None,
            saved => u64::try_from(over.div_ceil(saved)).ok()?,
        };
        let mains = count.checked_sub(seconds)?;
        let most =
            main.most.saturating_mul(mains).saturating_add(second.most.saturating_mul(seconds));
        if most.saturating_add(last.most) >= total {
            return Some([mains, seconds]);
        }
    }
    None
}
