//! What the amounts that arrived say about the exchange rate.

use crate::Ratio;

/// The rate is at least `low` and less than `high`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RateBounds {
    pub(crate) low: Ratio,
    pub(crate) high: Ratio,
}

impl RateBounds {
    /// Connectors round down, so the true result lies below the next whole unit.
    pub(super) fn from_sample(sent: u64, arrived: u64) -> Self {
        Self { low: Ratio::of(arrived, sent), high: Ratio::of(arrived.saturating_add(1), sent) }
    }

    /// Narrows the bounds. If the sample contradicts them it replaces them, and this is false.
    pub(super) fn narrow(&mut self, sample: Self) -> bool {
        let agrees = sample.low < self.high && sample.high > self.low;
        if !agrees || sample.low > self.low {
            self.low = sample.low;
        }
        if !agrees || sample.high < self.high {
            self.high = sample.high;
        }
        agrees
    }

    /// The most that `amount` can deliver.
    pub(crate) fn most_from(&self, amount: u64) -> u64 {
        self.high.mul_ceil(amount).saturating_sub(1).max(self.low.mul_floor(amount))
    }
}
