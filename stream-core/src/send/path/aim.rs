//! Keeps a payment's probes in proportion to it, since each ties up its amount along the path.

use alloc::{vec, vec::Vec};

use super::samples::Samples;

/// The largest probe is this many times the payment. It shows the rate so well that the whole
/// payment's worth is known to a small part of a unit.
const REACH: u64 = 32;
/// An unstated limit is searched for up to this many times the payment, as a round of such probes
/// adds up to several times the largest.
const SEARCH_REACH: u64 = 8;
/// The probes that are out at once add up to no more than this many times the payment.
const MAX_TIED_UP: u64 = 96;

/// The money that the path is probed for.
#[derive(Clone, Copy)]
pub(crate) struct Aim {
    /// What it costs, or a guess from below. It is never zero.
    amount: u64,
    /// Whether the first round is to show the rate too, and not only what this amount delivers.
    wants_rate: bool,
}

impl Aim {
    pub(crate) fn new(amount: u64, wants_rate: bool) -> Self {
        Self { amount: amount.max(1), wants_rate }
    }

    pub(super) fn amount(self) -> u64 {
        self.amount
    }

    pub(super) fn reach(self) -> u64 {
        self.amount.saturating_mul(REACH)
    }

    pub(super) fn search_reach(self) -> u64 {
        self.amount.saturating_mul(SEARCH_REACH)
    }

    /// The first round, which is the only one that most payments need.
    pub(super) fn opening(self) -> Vec<u64> {
        if self.wants_rate { vec![self.amount, self.reach()] } else { vec![self.amount] }
    }

    /// What a round of `amounts` may have out at once. One that had to go beyond the reach is
    /// not held back.
    pub(super) fn allowance(self, amounts: &[u64]) -> Option<u64> {
        let is_within = amounts.iter().all(|&amount| amount <= self.reach());
        self.amount.checked_mul(MAX_TIED_UP).filter(|_| is_within)
    }

    /// Whether all of the money would arrive as nothing. Only larger probes can then say how much
    /// it takes.
    pub(super) fn is_in_vain(self, samples: &Samples) -> bool {
        samples.at_or_above(self.amount).is_some_and(|sample| sample.arrived == 0)
    }
}
