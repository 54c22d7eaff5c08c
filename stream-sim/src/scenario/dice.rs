use std::{ops::RangeInclusive, time::Duration};

use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng};

/// The scenario's own randomness, apart from that of the ends.
pub(crate) struct Dice(pub(crate) ChaCha12Rng);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        let mut key = *b"........ilp-stream-sim scenario.";
        key[..8].copy_from_slice(&seed.to_le_bytes());
        Self(ChaCha12Rng::from_seed(key))
    }

    pub(crate) fn fork(&mut self) -> Self {
        Self(ChaCha12Rng::from_rng(&mut self.0))
    }

    pub(crate) fn within(&mut self, range: RangeInclusive<u64>) -> u64 {
        let span = u128::from(range.end().saturating_sub(*range.start())) + 1;
        range.start() + ((u128::from(self.0.next_u64()) * span) >> 64) as u64
    }

    /// Each order of magnitude is about as likely as the next.
    pub(crate) fn scaled(&mut self, range: RangeInclusive<u64>) -> u64 {
        let (low, high) = range.into_inner();
        let shift = self.within(0..=(high / low.max(1)).max(1).ilog2().into());
        self.within(low.max(high >> shift >> 1)..=high >> shift)
    }

    pub(crate) fn chance(&mut self, percent: u64) -> bool {
        self.within(0..=99) < percent
    }

    pub(crate) fn index(&mut self, len: usize) -> usize {
        self.within(0..=len.saturating_sub(1) as u64) as usize
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len())]
    }

    /// `usual`, except `percent` times in a hundred.
    pub(crate) fn rarely(&mut self, percent: u64, range: RangeInclusive<u64>, usual: u64) -> u64 {
        if self.chance(percent) { self.scaled(range) } else { usual }
    }

    pub(crate) fn millis(&mut self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.scaled(range))
    }

    pub(crate) fn up_to(&mut self, longest: Duration) -> Duration {
        Duration::from_micros(self.within(0..=longest.as_micros() as u64))
    }
}
