//! Puts a total together from amounts that are known to pass.
//!
//! A fit has three kinds of packet: as many of a main size as it takes, a few of a second size,
//! and the last. More kinds would rarely reach a total that these cannot.

use alloc::vec::Vec;

use super::{
    model::COMFORTABLE,
    split::{Run, evenly},
    terms::{Span, Terms},
};

/// Of many spans, only so many of the largest and of the smallest are combined.
const SPANS_AT_EACH_END: usize = 10;
/// The most packets of the second size.
const MAX_SECONDS: u64 = 12;
/// A crumb is less than one part in this many of the largest packet.
const CRUMB_SHARE: u64 = 16;

/// So many packets from a span.
type Group = (Span, u64);

pub(super) struct Fit {
    pub(super) total: u64,
    groups: [Group; 3],
}

impl Fit {
    /// The fit whose total is nearest to `wanted` and at most `ceiling`. Of those that reach
    /// `wanted` it prefers large packets. `lasts` are the spans for the last packet.
    pub(super) fn nearest(
        wanted: u64,
        ceiling: u64,
        spans: &[Span],
        lasts: &[Span],
    ) -> Option<Self> {
        const NONE: Span = Span { least: 1, most: 1 };
        let (spans, lasts) = (ends(spans), ends(lasts));
        let target = wanted.min(ceiling);
        let (mut best, mut distance) = (None, u64::MAX);
        for (index, main) in spans.iter().copied().map(Some).chain([None]).enumerate() {
            // Seconds are smaller than the main size, and never more than could be of use.
            let smaller = spans.get(index + 1..).unwrap_or_default();
            let seconds =
                (1..=MAX_SECONDS).flat_map(|count| smaller.iter().map(move |&it| (it, count)));
            let seconds = seconds.filter(|&(it, count)| it.least.saturating_mul(count) <= target);
            for second in [(NONE, 0)].into_iter().chain(seconds) {
                for &last in &lasts {
                    let tail = [second, (last, 1)];
                    let (least, most) = (sum(&tail, |it| it.least), sum(&tail, |it| it.most));
                    let enough =
                        main.map_or(0, |main| target.saturating_sub(most).div_ceil(main.most));
                    let main = main.unwrap_or(NONE);
                    for count in [enough, enough.saturating_sub(1)] {
                        let with =
                            |size: u64, tail| size.saturating_mul(count).saturating_add(tail);
                        let total = target.clamp(with(main.least, least), with(main.most, most));
                        if total <= ceiling && total.abs_diff(target) < distance {
                            distance = total.abs_diff(target);
                            best = Some(Self { total, groups: [(main, count), second, (last, 1)] });
                        }
                    }
                    if distance == 0 {
                        return best;
                    }
                }
            }
        }
        best
    }

    pub(super) fn packet_count(&self) -> u64 {
        self.groups.iter().fold(0, |sum, &(_, count)| sum.saturating_add(count))
    }

    /// Whether it has a packet that is far smaller than the others, and that rounding matters to.
    /// The least change of rate can leave that one unsendable, once the others are paid.
    pub(super) fn has_crumb(&self, terms: Terms) -> bool {
        let amounts = self.runs().into_iter().map(|run| run.amount);
        amounts.clone().min().zip(amounts.max()).is_some_and(|(least, most)| {
            least < most / CRUMB_SHARE && terms.rate.low.mul_floor(least) < COMFORTABLE
        })
    }

    /// What the packets need beyond their least goes to the last ones first.
    pub(super) fn runs(&self) -> Vec<Run> {
        let mut excess = self.total - sum(&self.groups, |span| span.least);
        let mut totals = [0; 3];
        for (total, &(span, count)) in totals.iter_mut().zip(&self.groups).rev() {
            let extra = excess.min((span.most - span.least).saturating_mul(count));
            (*total, excess) = (span.least * count + extra, excess - extra);
        }
        totals
            .into_iter()
            .zip(self.groups)
            .flat_map(|(total, (_, count))| evenly(total, count))
            .collect()
    }
}

fn sum(groups: &[Group], size: impl Fn(Span) -> u64) -> u64 {
    groups
        .iter()
        .fold(0, |sum, &(span, count)| sum.saturating_add(size(span).saturating_mul(count)))
}

pub(crate) fn ends<T: Copy>(all: &[T]) -> Vec<T> {
    let is_at_an_end = |at: &usize| *at < SPANS_AT_EACH_END || all.len() - at <= SPANS_AT_EACH_END;
    (0..all.len()).filter(is_at_an_end).map(|at| all[at]).collect()
}

#[cfg(test)]
mod tests;
