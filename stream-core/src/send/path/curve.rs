//! What arrives for each amount, as far as packets have shown it.
//!
//! Each connector rounds down, so behind several of them no single rate predicts what a packet
//! delivers. Two things hold on any steady path, though, and they bound every amount by a few
//! samples: a larger packet never delivers less, and one packet never delivers less than its
//! parts would. A sample that breaks either shows that the path has changed.

use alloc::vec::Vec;

use crate::Ratio;

/// The curve starts over when it is full.
const MAX_SAMPLES: usize = 1024;
/// More than any round has probes.
const ROOM_FOR_A_ROUND: usize = 128;
/// Beyond this many samples, a paid packet that brings no better rate is not worth keeping.
const MAX_CASUAL_SAMPLES: usize = 32;

/// The rate is at least `low`. Behind one connector it is less than `high`; behind several,
/// `high` is only the least that no sample rules out.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
pub(crate) struct Curve {
    /// In order of amount.
    samples: Vec<Sample>,
    rate: Option<RateBounds>,
    /// The most by which a sample falls short of the best rate, in the receiver's units.
    worst_loss: u64,
}

impl Curve {
    pub(crate) fn samples(&self) -> &[Sample] {
        &self.samples
    }

    pub(crate) fn rate(&self) -> Option<RateBounds> {
        self.rate
    }

    /// Whether another round of probes could make it start over, and so lose what a search knows.
    pub(crate) fn is_nearly_full(&self) -> bool {
        self.samples.len() + ROOM_FOR_A_ROUND > MAX_SAMPLES
    }

    pub(crate) fn worst_loss(&self) -> u64 {
        self.worst_loss
    }

    /// Whether one rate and one rounding explain every sample.
    pub(crate) fn is_linear(&self) -> bool {
        self.worst_loss == 0
    }

    /// The number of samples up to and including `amount`.
    fn count_up_to(&self, amount: u64) -> usize {
        // Most packets are of the largest size or just below it, which needs no search.
        match self.samples[..] {
            [.., last] if last.sent <= amount => self.samples.len(),
            [.., other, _] if other.sent <= amount => self.samples.len() - 1,
            _ => self.samples.partition_point(|sample| sample.sent <= amount),
        }
    }

    pub(crate) fn at_or_below(&self, amount: u64) -> Option<Sample> {
        self.samples[..self.count_up_to(amount)].last().copied()
    }

    pub(crate) fn at_or_above(&self, amount: u64) -> Option<Sample> {
        self.samples.get(self.count_up_to(amount.saturating_sub(1))).copied()
    }

    /// The least that `amount` delivers: what it would if it were cut into sampled amounts.
    pub(crate) fn at_least(&self, amount: u64) -> u64 {
        let (mut rest, mut sum) = (amount, 0u64);
        while let Some(Sample { sent, arrived }) = self.at_or_below(rest) {
            sum = sum.saturating_add((rest / sent).saturating_mul(arrived));
            rest %= sent;
        }
        sum
    }

    /// The most that `amount` delivers: any more, and a larger sample would have delivered more.
    pub(crate) fn at_most(&self, amount: u64) -> u64 {
        let Some(next) = self.at_or_above(amount).filter(|_| amount > 0) else {
            return if amount == 0 { 0 } else { u64::MAX };
        };
        let bound = |Sample { sent, arrived }| {
            arrived.saturating_sub(self.at_least(sent % amount)) / (sent / amount)
        };
        match self.samples.last() {
            Some(&largest) if next.sent > amount => bound(next).min(bound(largest)),
            _ => next.arrived,
        }
    }

    /// What `amount` delivers, if that is certain.
    pub(crate) fn exactly(&self, amount: u64) -> Option<u64> {
        Some(self.at_least(amount)).filter(|&least| least >= self.at_most(amount))
    }

    /// Returns whether the sample agrees with the others. If not, it replaces them.
    pub(super) fn add(&mut self, sample: Sample, was_paid: bool) -> bool {
        if self.at_or_below(sample.sent) == Some(sample) {
            return true;
        }
        let agrees =
            (self.at_least(sample.sent)..=self.at_most(sample.sent)).contains(&sample.arrived);
        let is_better = self.rate.is_none_or(|rate| sample.rate() > rate.low);
        if agrees && was_paid && !is_better && self.samples.len() >= MAX_CASUAL_SAMPLES {
            return true;
        }
        if !agrees || self.samples.len() >= MAX_SAMPLES {
            self.samples.clear();
        }
        self.samples.insert(self.count_up_to(sample.sent), sample);
        let samples = self.samples.iter().copied();
        let low = samples.clone().map(Sample::rate).max().unwrap_or(Ratio::ZERO);
        let high = samples.clone().map(Sample::next_rate).filter(|&high| high > low).min();
        let loss = |it: Sample| low.mul_floor(it.sent).saturating_sub(it.arrived);
        self.rate = Some(RateBounds { low, high: high.unwrap_or(low) });
        self.worst_loss = samples.map(loss).max().unwrap_or(0);
        agrees
    }
}

#[cfg(test)]
mod tests;
