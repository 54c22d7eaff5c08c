//! Paths in a chosen state of knowledge, and ways to see what a search asks of them.

use alloc::vec::Vec;
use core::{iter, time::Duration};

use ilpv4_packet::AmountTooLarge;

use super::{Finding, Run, Split, Terms};
pub(crate) use crate::send::path::tests::sampled;
use crate::{
    Error, Instant, Ratio,
    send::path::{Obstacle, Path, ProbeResult, Sample},
};

pub(crate) fn ratio(text: &str) -> Ratio {
    text.parse().unwrap()
}

/// The rate that `path` has shown, with this floor and no end to patience.
pub(crate) fn terms(path: &Path, floor: &str) -> Terms {
    Terms { rate: path.curve().rate().unwrap(), floor: ratio(floor), patience: Duration::MAX }
}

/// A path that has carried `samples`, and whose `limit` is beyond doubt once it has passed.
pub(crate) fn limited(samples: &[(u64, u64)], limit: u64) -> Path {
    let mut path = sampled(samples);
    (0..3).for_each(|_| state_limit(&mut path, limit));
    path
}

/// One F08 names `limit`.
pub(crate) fn state_limit(path: &mut Path, limit: u64) {
    path.on_too_large(limit + 1, Some(AmountTooLarge { received: limit + 1, maximum: limit }), 2);
}

pub(crate) fn refuse_without_figures(path: &mut Path, amount: u64) {
    path.on_too_large(amount, None, 2);
}

/// Makes liquidity prefer packets of `size`, which is less than it did.
pub(crate) fn drain_to(path: &mut Path, size: u64) {
    path.on_no_liquidity(2 * size, 0, true);
    assert_eq!(path.preferred_size(), size);
}

pub(crate) fn learn(path: &mut Path, sent: u64, arrived: u64) {
    path.on_arrival(Sample { sent, arrived }, 3, false);
}

/// Ends the round that has begun, and gives its amounts in order. It counts as a lesson, but the
/// path knows no more than before.
pub(crate) fn probes(path: &mut Path) -> Vec<u64> {
    let next = || path.next_probe(Instant::START, Duration::ZERO).map(|(amount, _)| amount);
    let amounts: Vec<u64> = iter::from_fn(next).collect();
    assert!(!amounts.is_empty());
    for &amount in &amounts {
        path.on_probe_result(Instant::START, amount, ProbeResult::Arrived, Duration::ZERO);
    }
    amounts
}

/// The probes that `result` waits for.
#[track_caller]
pub(crate) fn asked<T>(result: Result<T, Obstacle>, path: &mut Path) -> Vec<u64> {
    let obstacle = result.err();
    assert!(matches!(obstacle, Some(Obstacle::Probing)), "{obstacle:?}");
    probes(path)
}

/// Calls `plan` until it stops probing, and tells it nothing. Also gives the probes of each round.
pub(crate) fn in_vain<T>(
    path: &mut Path,
    mut plan: impl FnMut(&mut Path) -> Result<T, Obstacle>,
) -> (Result<T, Obstacle>, Vec<Vec<u64>>) {
    let mut rounds = Vec::new();
    while rounds.len() < 100 {
        match plan(path) {
            Err(Obstacle::Probing) => rounds.push(probes(path)),
            result => return (result, rounds),
        }
    }
    panic!("the search does not end");
}

#[track_caller]
pub(crate) fn refusal<T>(result: Result<T, Obstacle>) -> Error {
    match result.err() {
        Some(Obstacle::Impossible(error)) => error,
        other => panic!("no refusal, but {other:?}"),
    }
}

/// Each amount with its count.
pub(crate) fn runs(split: &Split) -> Vec<(u64, u64)> {
    let mut runs: Vec<(u64, u64)> = Vec::new();
    for Run { amount, count } in split.runs() {
        match runs.last_mut() {
            Some((last, sum)) if *last == amount => *sum += count,
            _ => runs.push((amount, count)),
        }
    }
    runs
}

impl<T> Finding<T> {
    /// What passes, or else the amounts to probe, in order. There are none if it fails.
    pub(crate) fn outcome(self) -> Result<T, Vec<u64>> {
        match self {
            Self::Passes(it) => Ok(it),
            Self::Fails => Err(Vec::new()),
            Self::Unknown(amounts) => {
                assert!(!amounts.is_empty());
                Err(in_order(amounts))
            }
        }
    }
}

pub(crate) fn in_order(mut amounts: Vec<u64>) -> Vec<u64> {
    amounts.sort_unstable();
    amounts.dedup();
    amounts
}
