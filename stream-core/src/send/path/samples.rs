//! What arrives for each amount, as far as packets have shown it.
//!
//! Each connector rounds, down or to the nearest unit, so no single rate predicts what a packet
//! delivers. One thing holds on any steady path: a larger packet never delivers less. So the samples
//! on either side bound every amount, and a sample that breaks the order shows that the path has changed.

use alloc::vec::Vec;

use crate::Ratio;

/// The samples start over when there are this many.
const MAX_SAMPLES: usize = 1024;
/// More than any round has probes.
const ROOM_FOR_A_ROUND: usize = 128;
/// Beyond this many samples, a paid packet that agrees with them is not worth keeping.
const MAX_PAID_SAMPLES: usize = 32;
/// Every sample may lose this many units alike, one at each connector, which no comparison shows.
const HIDDEN_LOSS: u64 = 4;

/// Behind one connector that rounds down, the rate is at least `low` and less than `high`. On other
/// paths they are the best rate that a sample shows, and the least that none rules out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RateBounds {
    pub(crate) low: Ratio,
    pub(crate) high: Ratio,
}

impl RateBounds {
    pub(crate) const UNKNOWN: Self = Self { low: Ratio::ZERO, high: Ratio::of(u64::MAX, 1) };

    /// The most that `amount` is likely to deliver.
    pub(crate) fn most_from(&self, amount: u64) -> u64 {
        self.high.mul_ceil(amount).saturating_sub(1).max(self.low.mul_floor(amount))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sample {
    pub(crate) sent: u64,
    pub(crate) arrived: u64,
}

impl Sample {
    pub(crate) fn rate(self) -> Ratio {
        Ratio::of(self.arrived, self.sent)
    }

    /// The rate at which one more unit would have arrived.
    fn next_rate(self) -> Ratio {
        Ratio::of(self.arrived.saturating_add(1), self.sent)
    }
}

#[derive(Default)]
pub(crate) struct Samples {
    /// In order of amount, and so of what arrived.
    all: Vec<Sample>,
    rate: Option<RateBounds>,
    /// The most by which a sample falls short of the best rate, in the receiver's units.
    worst_loss: u64,
    /// What one unit delivers, if every sample is that multiple of its amount. All amounts up to
    /// the largest sample then count as known. Where connectors round down, none delivers less than
    /// its units would one by one. Elsewhere a packet may fail, and single units can finish the job.
    whole_rate: Option<u64>,
}

/// What is certain.
impl Samples {
    pub(crate) fn all(&self) -> &[Sample] {
        &self.all
    }

    pub(crate) fn largest(&self) -> Sample {
        self.all.last().copied().unwrap_or_default()
    }

    pub(crate) fn at_or_below(&self, amount: u64) -> Option<Sample> {
        self.all[..self.all.partition_point(|it| it.sent <= amount)].last().copied()
    }

    pub(crate) fn at_or_above(&self, amount: u64) -> Option<Sample> {
        self.all.get(self.all.partition_point(|it| it.sent < amount)).copied()
    }

    fn at_whole_rate(&self, amount: u64) -> Option<u64> {
        self.whole_rate.filter(|_| amount <= self.largest().sent).map(|rate| rate * amount)
    }

    pub(crate) fn at_least(&self, amount: u64) -> u64 {
        let below = || self.at_or_below(amount).map_or(0, |it| it.arrived);
        self.at_whole_rate(amount).unwrap_or_else(below)
    }

    pub(crate) fn at_most(&self, amount: u64) -> u64 {
        let above = || self.at_or_above(amount).map_or(u64::MAX, |it| it.arrived);
        self.at_whole_rate(amount).unwrap_or_else(above)
    }

    pub(crate) fn exactly(&self, amount: u64) -> Option<u64> {
        Some(self.at_least(amount)).filter(|&least| least >= self.at_most(amount))
    }

    /// The largest amount that is known to deliver less than `wanted`, and the least that is known
    /// to deliver as much.
    pub(crate) fn around(&self, wanted: u64) -> (Sample, Option<Sample>) {
        if let Some(rate) =
            self.whole_rate.filter(|_| (1..=self.largest().arrived).contains(&wanted))
        {
            let sample = |sent| Sample { sent, arrived: sent * rate };
            return (sample(wanted.div_ceil(rate) - 1), Some(sample(wanted.div_ceil(rate))));
        }
        let (short, enough) = self.all.split_at(self.all.partition_point(|it| it.arrived < wanted));
        (short.last().copied().unwrap_or_default(), enough.first().copied())
    }

    /// Returns whether the sample agrees with the others. If not, it replaces them.
    pub(super) fn add(&mut self, sample: Sample, was_paid: bool) -> bool {
        if self.at_or_below(sample.sent) == Some(sample) {
            return true;
        }
        let (least, most) = (self.at_least(sample.sent), self.at_most(sample.sent));
        let agrees = (least..=most).contains(&sample.arrived);
        let is_plenty = most < u64::MAX && was_paid && self.all.len() >= MAX_PAID_SAMPLES;
        if agrees && is_plenty {
            return true;
        }
        if !agrees || self.all.len() >= MAX_SAMPLES {
            self.all.clear();
        }
        self.all.insert(self.all.partition_point(|it| it.sent < sample.sent), sample);
        debug_assert!(self.all.is_sorted_by_key(|it| it.arrived));
        let first = self.all[0];
        let is_whole = first.sent == 1 && self.all.iter().all(|it| it.rate() == first.rate());
        self.whole_rate = Some(first.arrived).filter(|&rate| is_whole && rate > 0);
        self.estimate();
        agrees
    }
}

/// What is likely. It guides the search, and proves nothing.
impl Samples {
    fn estimate(&mut self) {
        let (all, largest) = (self.all.iter().copied(), self.largest());
        // A small amount that was rounded up would overstate the rate.
        let is_telling =
            |it: &Sample| it.sent > largest.sent / 2 || it.rate() < largest.next_rate();
        let low = all.clone().filter(is_telling).map(Sample::rate).max().unwrap_or(Ratio::ZERO);
        let high = all.clone().map(Sample::next_rate).filter(|&high| high > low).min();
        let loss = |it: Sample| low.mul_floor(it.sent).saturating_sub(it.arrived);
        self.rate = Some(RateBounds { low, high: high.unwrap_or(low) });
        self.worst_loss = all.map(loss).max().unwrap_or(0);
    }

    pub(crate) fn rate(&self) -> Option<RateBounds> {
        self.rate
    }

    pub(crate) fn worst_loss(&self) -> u64 {
        self.worst_loss
    }

    /// Whether one rate and one rounding explain every sample.
    pub(crate) fn is_linear(&self) -> bool {
        self.worst_loss == 0
    }

    /// By how much each sample delivers more than the one before, where it does.
    pub(crate) fn rises(&self) -> impl Iterator<Item = u64> {
        self.all.windows(2).map(|pair| pair[1].arrived - pair[0].arrived).filter(|&rise| rise > 0)
    }

    /// The most that rounding takes from a packet. Every sample may have lost most of a step to a
    /// coarse connector, whose steps are no higher than the least rise. And the best may have lost
    /// as much again as the worst has against it.
    pub(crate) fn rounding_margin(&self) -> Option<u64> {
        let margin = |step: u64| {
            step.saturating_add(self.worst_loss).saturating_mul(2).saturating_add(HIDDEN_LOSS)
        };
        self.whole_rate.map(|_| 0).or(self.rises().min().map(margin))
    }

    /// A rate that the path's true one is not above.
    pub(crate) fn rate_ceiling(&self) -> Option<Ratio> {
        let Sample { sent, arrived } = self.largest();
        Some(Ratio::of(arrived.saturating_add(self.rounding_margin()?), sent))
    }

    /// Whether another round of probes could make them start over, and so lose what a search knows.
    pub(crate) fn is_nearly_full(&self) -> bool {
        self.all.len() + ROOM_FOR_A_ROUND > MAX_SAMPLES
    }
}
