//! Judges amounts against the rate floor, by what the path is known to deliver.

use alloc::vec::Vec;
use core::time::Duration;

use super::split::{Portion, Rounding};
use crate::{
    Ratio,
    send::path::{Path, RateBounds, Sample},
};

/// How many amounts that are known to fail are passed over in one look at a range.
const MAX_STEPS_DOWN: usize = 16;

/// What packets are planned under.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) rate: RateBounds,
    pub(crate) floor: Ratio,
    /// How long the path may be explored before money is refused. It is the stall timeout.
    pub(crate) patience: Duration,
}

/// What is known of a packet, or of a whole split.
#[derive(Debug)]
pub(crate) enum Finding<T> {
    Passes(T),
    Fails,
    /// Probes of these amounts would tell.
    Unknown(Vec<u64>),
}

/// The amounts from `least` to `most`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) least: u64,
    pub(super) most: u64,
}

impl Terms {
    pub(crate) fn judge(self, path: &Path, amount: u64, rounding: Rounding) -> Finding<Portion> {
        let within = |arrives| Portion::within(amount, self.floor, arrives, rounding);
        match within(path.curve().at_least(amount)) {
            Some(portion) if amount <= path.passed() => Finding::Passes(portion),
            _ if amount > path.packet_limit() || within(path.curve().at_most(amount)).is_none() => {
                Finding::Fails
            }
            _ => Finding::Unknown([amount].into()),
        }
    }

    /// The largest amount in `range` that may pass, unless it is known to.
    pub(super) fn highest_unknown(
        self,
        path: &Path,
        range: Span,
        rounding: Rounding,
    ) -> Option<u64> {
        // Below an amount that fails, the next to try is the most that its arrival would pay for.
        let lower = |&amount: &u64| {
            Some(self.most_for(path.curve().at_most(amount), rounding).min(amount.checked_sub(1)?))
        };
        core::iter::successors(Some(range.most.min(path.packet_limit())), lower)
            .take(MAX_STEPS_DOWN)
            .take_while(|&amount| amount >= range.least)
            .map(|amount| (amount, self.judge(path, amount, rounding)))
            .find(|(_, finding)| !matches!(finding, Finding::Fails))
            .and_then(|(amount, it)| matches!(it, Finding::Unknown(_)).then_some(amount))
    }

    /// What a packet of `amount` will deliver, or else the best guess.
    pub(crate) fn likely(self, path: &Path, amount: u64) -> u64 {
        let guess = self.rate.low.mul_floor(amount);
        if path.curve().is_linear() { guess } else { guess.min(path.curve().at_most(amount)) }
    }

    /// The largest amount that may be paid for `arrived`.
    pub(crate) fn most_for(self, arrived: u64, rounding: Rounding) -> u64 {
        match rounding {
            _ if arrived == 0 => 0,
            Rounding::Never => self.floor.div_floor(arrived),
            Rounding::LastPacket => {
                self.floor.div_ceil(arrived.saturating_add(1)).saturating_sub(1)
            }
        }
    }

    /// Whether what a sample delivered would pay for it.
    pub(crate) fn passes(self, sample: Sample, rounding: Rounding) -> bool {
        sample.sent <= self.most_for(sample.arrived, rounding)
    }

    /// The samples up to `size` that pass and that the path still carries, the smallest first.
    pub(crate) fn passing(
        self,
        path: &Path,
        size: u64,
        rounding: Rounding,
    ) -> impl DoubleEndedIterator<Item = Sample> + Clone {
        let most = size.min(path.passed());
        path.curve()
            .samples()
            .iter()
            .copied()
            .filter(move |&it| it.sent <= most && self.passes(it, rounding))
    }

    /// The amounts up to `size` that are known to pass, the largest first. A sample vouches for
    /// every larger amount that its arrival would pay for.
    pub(super) fn spans(self, path: &Path, size: u64, rounding: Rounding) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        for sample in path.curve().samples() {
            let most = self.most_for(sample.arrived, rounding).min(size).min(path.passed());
            match spans.last_mut() {
                _ if most < sample.sent => {}
                Some(last) if sample.sent - 1 <= last.most => last.most = last.most.max(most),
                _ => spans.push(Span { least: sample.sent, most }),
            }
        }
        spans.reverse();
        spans
    }
}

#[cfg(test)]
mod tests;
