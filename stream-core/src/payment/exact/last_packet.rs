//! The packet that completes a delivery: the least that delivers what the others leave.

use alloc::vec::Vec;

use super::{Exact, Lead, NONE, Target};
use crate::{
    Ratio,
    send::{
        Path, Portion, Rounding, Sample, Terms,
        plan::{Finding, Split},
        spread,
    },
};

/// The last packet may cost one part in this many more than it need, to save rounds of probes.
const THRIFT: u64 = 1000;
/// A rise this many times what the rate accounts for is one step of a coarse connector.
const STEEPNESS: u64 = 8;

/// The one packet, of at most `size`, that makes the whole delivery.
pub(in crate::payment) fn in_one_packet(
    path: &Path,
    terms: Terms,
    target: Target,
    size: u64,
) -> Finding<Exact> {
    complete(path, terms, target, [NONE; 2], size)
}

fn sum_of(lead: Lead, part: fn(Sample) -> u64) -> u64 {
    lead.iter().fold(0, |sum, &(it, count)| sum.saturating_add(part(it).saturating_mul(count)))
}

/// What a lead leaves to the last packet.
pub(super) struct Remainder {
    /// What it must deliver.
    rest: u64,
    /// The most that it may carry. Dearer amounts pass the budget or the size, or fall below the floor.
    most: u64,
    /// Whether a sample would do, so that all that is left to learn is whether a smaller one would.
    pub(super) is_covered: bool,
}

impl Remainder {
    pub(super) fn after(lead: Lead, path: &Path, terms: Terms, target: Target, size: u64) -> Self {
        let rest = target.missing.saturating_sub(sum_of(lead, |it| it.arrived));
        let samples = path.curve().samples();
        let enough = samples.get(samples.partition_point(|sample| sample.arrived < rest));
        let by_floor = enough.map_or(u64::MAX, |it| terms.most_for(it.arrived, target.rounding));
        let most = target.budget.saturating_sub(sum_of(lead, |it| it.sent)).min(size).min(by_floor);
        Self { rest, most, is_covered: enough.is_some_and(|it| it.sent <= most) }
    }
}

/// Finds the last packet, of at most `size`, that completes `lead`.
pub(super) fn complete(
    path: &Path,
    terms: Terms,
    target: Target,
    lead: Lead,
    size: u64,
) -> Finding<Exact> {
    let Remainder { rest, most, .. } = Remainder::after(lead, path, terms, target, size);
    let last = match least_delivering(path, terms, rest, most) {
        Finding::Passes(last) => last,
        Finding::Fails => return Finding::Fails,
        Finding::Unknown(amounts) => return Finding::Unknown(amounts),
    };
    let Some(portion) = Portion::within(last.sent, terms.floor, last.arrived, target.rounding)
    else {
        return Finding::Fails;
    };
    let mut split = Split::default();
    lead.iter().for_each(|&(it, count)| split.push(Portion::strict(it.sent, terms.floor), count));
    split.push(Portion { minimum: portion.minimum.max(rest), ..portion }, 1);
    let arrivals =
        lead.iter().filter(|&&(_, count)| count > 0).map(|&(it, _)| it).chain([last]).collect();
    Finding::Passes(Exact {
        split,
        arrivals,
        total: sum_of(lead, |it| it.arrived).saturating_add(last.arrived),
    })
}

/// The least amount, up to `most`, that delivers `wanted`.
pub(super) fn least_delivering(
    path: &Path,
    terms: Terms,
    wanted: u64,
    most: u64,
) -> Finding<Sample> {
    let (curve, low) = (path.curve(), terms.rate.low);
    if wanted == 0 || curve.at_most(most) < wanted {
        return Finding::Fails;
    }
    let guess = low.div_ceil(wanted);
    if let Some(arrived) = curve.exactly(guess).filter(|_| guess <= most.min(path.passed()))
        && (arrived == wanted || arrived > wanted && curve.at_most(guess - 1) < wanted)
    {
        return Finding::Passes(Sample { sent: guess, arrived });
    }
    // The answer lies between the last sample that falls short and the first that is enough.
    let at = curve.samples().partition_point(|sample| sample.arrived < wanted);
    let short = at.checked_sub(1).map_or(Sample { sent: 0, arrived: 0 }, |at| curve.samples()[at]);
    let enough = curve.samples().get(at).copied().filter(|it| it.sent <= most.min(path.passed()));
    if let Some(enough) = enough {
        let width = enough.sent - short.sent;
        let is_one_step =
            low.mul_ceil(width).saturating_mul(STEEPNESS) < enough.arrived - short.arrived;
        let is_cheap = enough.sent.saturating_sub(short.sent.max(guess)) <= enough.sent / THRIFT;
        let passes = terms.passes(enough, Rounding::Never);
        if width == 1 || is_cheap && passes && (enough.arrived == wanted || is_one_step) {
            return Finding::Passes(enough);
        }
    }
    let top = enough.map_or(most, |enough| enough.sent - 1);
    // Until the guess has been tried, it and its neighbour are the likeliest by far.
    let mut amounts: Vec<_> =
        [guess, guess - 1].into_iter().filter(|it| (short.sent + 1..=top).contains(it)).collect();
    if amounts.is_empty() || !curve.is_linear() {
        // Rounding can move it from the guess by about what the worst sample has lost.
        let loss = low.div_ceil(curve.worst_loss().saturating_add(1)).saturating_mul(2);
        let from =
            if guess <= top { short.sent.max(guess.saturating_sub(loss)) } else { short.sent };
        let to = top.min(guess.max(short.sent).saturating_add(loss));
        amounts.extend(spread(from, if to > from { to } else { top }));
    }
    if amounts.is_empty() { Finding::Fails } else { Finding::Unknown(amounts) }
}

/// A probed amount that delivers exactly `wanted`, if a smaller one could save next to nothing:
/// less than one of our units, or a negligible part of it.
pub(in crate::payment) fn thrifty_packet(path: &Path, wanted: u64) -> Option<u64> {
    let exact = path.curve().samples().iter().find(|sample| sample.arrived == wanted)?;
    (exact.sent <= wanted || wanted >= THRIFT).then_some(exact.sent)
}

/// The last packet at a rate that keeps moving: the latest rate gives its amount, less as much
/// again as the rate has just fallen. It ends over by at most what the rate moves in a round trip.
pub(super) fn chase(path: &Path, terms: Terms, target: Target, earlier: Ratio) -> Option<Exact> {
    let [now, before] = [terms.rate.low, earlier].map(|rate| rate.div_ceil(target.missing));
    let amount = now.saturating_add(now.saturating_sub(before)).min(target.budget);
    let portion =
        Portion::within(amount, terms.floor, terms.rate.low.mul_floor(amount), target.rounding)?;
    let mut split = Split::default();
    split.push(Portion { minimum: portion.minimum.max(target.missing), ..portion }, 1);
    (now <= amount && amount <= path.preferred_size()).then(|| Exact {
        split,
        arrivals: Vec::new(),
        total: target.missing,
    })
}
