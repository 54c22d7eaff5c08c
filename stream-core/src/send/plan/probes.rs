//! The amounts that are worth a probe. Round trips are what a payer feels, so each round asks all
//! that can be foreseen.

use alloc::{vec, vec::Vec};

use super::{
    fit::{FINE_ARRIVAL, Last},
    problem::{Goal, Problem, Rounding, likely},
};
use crate::send::path::{Sample, spread};

/// How many larger numbers of even packets each round tries.
const EVEN_SPLITS: u64 = 4;
/// How often one round halves the gap in which a delivery's last packet lies.
const HALVINGS: u32 = 4;
/// The most amounts that one round spends on gaps.
const PROBES_FOR_GAPS: usize = 16;
/// Gaps of less than one part in this many of their amount are left alone.
const GAP_PRECISION: u64 = 1 << 14;

impl Problem<'_> {
    /// What would prove the likeliest split: the fewest packets, as even as they can be.
    pub(crate) fn first_probes(&self) -> Vec<u64> {
        let (each, more) = self.even_arrivals();
        let is_single = self.fewest_packets() == 1;
        let mut amounts = self.even_shares(self.fewest_packets());
        // Limits and payments tend to be round numbers, which often convert with no loss.
        if self.job.goal == Goal::Send && !is_single {
            amounts.extend([self.size, self.cost() % self.size.max(1)]);
        }
        match self.job.goal {
            Goal::Send if is_single || each >= FINE_ARRIVAL => {}
            Goal::Send => {
                amounts.extend([each, each + 1].into_iter().flat_map(|it| self.locate(it)))
            }
            _ => amounts = [each, more].into_iter().flat_map(|it| self.locate(it)).collect(),
        }
        self.unknown(amounts)
    }

    /// What to ask when that has not been enough. `round` counts from 1.
    pub(super) fn further_probes(&self, round: u32) -> Vec<u64> {
        let mut amounts = self.first_probes();
        if self.job.goal != Goal::Part {
            // What the whole budget delivers says whether anything within it can be enough.
            amounts.push(self.job.budget);
            let skipped = self.fewest_packets().saturating_add(u64::from(round - 1) * EVEN_SPLITS);
            amounts.extend(
                (1..=EVEN_SPLITS).flat_map(|more| self.even_shares(skipped.saturating_add(more))),
            );
            amounts.extend(self.fit(Last::Unknown).into_iter().flat_map(|fit| match self.due() {
                // The rate may mislead, so the gap is also halved again and again towards its top.
                Some(_) => {
                    let (top, short) = (fit.runs[4].amount, self.samples.around(fit.rest).0.sent);
                    let halves = (1..=HALVINGS).map(|times| top - ((top - short) >> times));
                    halves.chain(self.locate(fit.rest)).collect()
                }
                None => vec![fit.rest],
            }));
        }
        // The smallest packets round away the most, which a room may need to be filled exactly.
        if matches!(self.job.goal, Goal::Fill(_)) && round > 1 {
            let mut arrivals: Vec<_> = self.samples.all().iter().map(|it| it.arrived).collect();
            arrivals.insert(0, 0);
            arrivals.dedup();
            amounts
                .extend(arrivals.iter().take(3).flat_map(|it| self.locate(it.saturating_add(1))));
        }
        [self.unknown(amounts), self.gap_probes()].concat()
    }

    fn unknown(&self, mut amounts: Vec<u64>) -> Vec<u64> {
        amounts.retain(|&it| {
            (1..=self.size).contains(&it)
                && (it > self.passed || self.samples.exactly(it).is_none())
        });
        amounts
    }

    fn even_shares(&self, count: u64) -> Vec<u64> {
        match self.due() {
            Some(due) => vec![self.rate.low.div_ceil(due.div_ceil(count))],
            None => vec![self.cost() / count, self.cost().div_ceil(count)],
        }
    }

    /// What each packet delivers when the fewest share the money evenly, rounded down and up.
    pub(super) fn even_arrivals(&self) -> (u64, u64) {
        let full = likely(self.samples, self.rate, self.size).max(1);
        let (worth, count) = match self.due() {
            Some(due) => (due, due.div_ceil(full)),
            None => {
                let largest = self.most_for(full, Rounding::Never).clamp(1, self.size.max(1));
                (self.rate.low.mul_floor(self.cost()), self.cost().div_ceil(largest))
            }
        };
        (worth / count.max(1), worth.div_ceil(count.max(1)))
    }

    /// Amounts that close in on the least one to deliver `wanted`.
    fn locate(&self, wanted: u64) -> Vec<u64> {
        let (samples, rate) = (self.samples, self.rate);
        let (short, enough) = samples.around(wanted);
        let top = enough.map_or(self.size, |it| self.size.min(it.sent - 1));
        // Behind several connectors, rounding can move it by about what the worst sample has lost.
        let slack = if samples.is_linear() { 0 } else { samples.worst_loss().saturating_add(1) };
        let (sure, first) = (rate.low.div_ceil(wanted), rate.high.div_floor(wanted));
        let likely = (
            first.max(short.sent.saturating_add(1)),
            top.min(rate.low.div_ceil(wanted.saturating_add(slack))),
        );
        let (from, to) = match likely {
            (from, to) if from <= to => (from, to),
            _ if enough.is_some() => (short.sent + 1, top),
            _ => (top.min(short.sent.saturating_mul(2)), top.min(short.sent.saturating_mul(2))),
        };
        let mut amounts = vec![from, from.saturating_add(1), sure.saturating_sub(1), sure];
        amounts.retain(|it| (from..=to).contains(it));
        [amounts, if from < to { spread(from, to) } else { Vec::new() }].concat()
    }

    /// Amounts between samples that may pass and are not known to, from the widest gaps first.
    pub(super) fn gap_probes(&self) -> Vec<u64> {
        let all = self.samples.all();
        // Where nothing within the cost passes, the search is for the least amount that would.
        let first = self.smallest_packet(Rounding::Never).map_or(u64::MAX, |it| it.sent);
        // A refusal names the nearest amount that works, which may be above the cost.
        let beyond = if self.job.goal == Goal::Part { 0 } else { self.cost() };
        let reach = self.cost().saturating_add(beyond).max(first).min(self.size);
        let below = [Sample::default()].into_iter().chain(all.iter().copied());
        let mut gaps: Vec<_> =
            below.zip(all).filter_map(|(low, &high)| self.gap(low, high, reach)).collect();
        gaps.sort_by_key(|&(width, _)| core::cmp::Reverse(width));
        let each = (PROBES_FOR_GAPS / gaps.len().max(1)).max(2);
        gaps.into_iter()
            .flat_map(|(_, it)| it.into_iter().take(each))
            .take(PROBES_FOR_GAPS)
            .collect()
    }

    /// The width of what is unknown between two samples, and its likeliest amounts first: where the
    /// step of `above` would begin at the best rate, and the most that this step pays for.
    fn gap(&self, below: Sample, above: Sample, reach: u64) -> Option<(u64, Vec<u64>)> {
        let known = self.most_for(below.arrived, Rounding::Never).max(below.sent);
        let top = self.most_for(above.arrived, Rounding::LastPacket).min(above.sent - 1).min(reach);
        let width = top.checked_sub(known).filter(|_| above.arrived > below.arrived)?;
        let (start, end) =
            (self.rate.low.div_ceil(above.arrived), self.most_for(above.arrived, Rounding::Never));
        // However narrow it is, one probe tells whether the step above has any amount that passes.
        let is_open = known < end && end <= top || width > top / GAP_PRECISION;
        let mut amounts = Vec::new();
        let likeliest = [start, end, known + width.div_ceil(2), start - 1];
        for amount in likeliest.into_iter().chain(spread(known, top.max(1))).filter(|_| is_open) {
            if known < amount
                && amount <= top
                && !amounts.contains(&amount)
                && self.samples.exactly(amount).is_none()
            {
                amounts.push(amount);
            }
        }
        (!amounts.is_empty()).then_some((width, amounts))
    }
}
