//! Probes for amounts that pass, where the first guess has failed, and says when to give up.

use alloc::vec::Vec;

use super::{model::least_demanding, split::Rounding, terms::Terms};
use crate::{
    Error, Ratio,
    send::path::{Obstacle, Path, Sample, spread},
};

/// The most rounds that one search takes. More would find a few more splits, and make every
/// refusal behind several connectors that much slower.
pub(crate) const MAX_ROUNDS: u32 = 20;
/// The most amounts that one round of exploring tries.
const PROBES_A_ROUND: usize = 16;
/// A split may have this many times the fewest packets without a better one being looked for.
const MAX_DILUTION: u64 = 4;
/// Gaps of less than one part in this many of their amount are left alone.
const PRECISION: u64 = 1 << 14;
/// While nothing passes, each round tries amounts up to this many times the largest so far.
const LARGER_BY: u64 = 256;
/// So many different arrivals show how much rounding the path has.
const TELLING_RISES: usize = 6;
/// So many, if one rate explains them all, show that the path rounds only once.
const RISES_THAT_PROVE_ONE_ROUNDING: usize = 48;
/// Another rounding may still hide among them, if it takes less than one part in this many of a unit.
const FINE_PARTS: u64 = 4;
/// Every sample may lose this many units alike, one at each connector, which no comparison shows.
const HIDDEN_LOSS: u64 = 4;

/// Counts the rounds of one search.
#[derive(Default)]
pub(crate) struct Rounds {
    taken: u32,
    /// The path's count of lessons when the latest round was asked for.
    asked_at: Option<u32>,
}

impl Rounds {
    /// Only a round that taught something counts.
    pub(crate) fn taken(&mut self, path: &Path) -> u32 {
        self.taken += u32::from(self.asked_at.take_if(|at| *at != path.lessons()).is_some());
        self.taken
    }

    /// Whether the latest round has to be made up for, since some of its probes failed.
    pub(crate) fn was_cut_short(&self, path: &Path) -> bool {
        self.asked_at == Some(path.lessons())
    }

    /// Whether a split of `packets` is good enough to end the search for, where the best one would
    /// have `fewest`. The more that the search has cost, the less it is worth going on.
    pub(crate) fn settles_for(&self, packets: u64, fewest: u64) -> bool {
        packets / MAX_DILUTION <= fewest || packets / PROBES_A_ROUND as u64 <= self.taken.into()
    }

    pub(crate) fn probe(&mut self, path: &mut Path, amounts: Vec<u64>) -> Obstacle {
        self.asked_at = Some(path.lessons());
        path.probe(amounts)
    }
}

/// A rate that the path's true one is surely below.
pub(crate) fn rate_ceiling(path: &Path) -> Option<Ratio> {
    let curve = path.curve();
    // Every sample may have lost most of a step to a coarse connector, whose steps are no higher
    // than the least rise. And the best may have lost as much again as the worst has against it.
    let step = rises(path).min()?;
    let margin =
        step.saturating_add(curve.worst_loss()).saturating_mul(2).saturating_add(HIDDEN_LOSS);
    curve.samples().last().map(|it| Ratio::of(it.arrived.saturating_add(margin), it.sent))
}

/// By how much each sample delivers more than the one before, where it does.
fn rises(path: &Path) -> impl Iterator<Item = u64> {
    path.curve()
        .samples()
        .windows(2)
        .map(|pair| pair[1].arrived - pair[0].arrived)
        .filter(|&rise| rise > 0)
}

/// Whether the rate is too low for any packet to pass, by more than rounding could explain.
fn is_hopeless(path: &Path, terms: Terms) -> bool {
    let (curve, rises) = (path.curve(), rises(path).count());
    let rounds_once = curve.is_linear() && rises >= RISES_THAT_PROVE_ONE_ROUNDING;
    let ceiling =
        if rounds_once { Some(with_fine_rounding(terms.rate.high)) } else { rate_ceiling(path) };
    rises >= TELLING_RISES && ceiling.is_some_and(|rate| rate <= terms.floor)
}

/// A bound on the rate that a sample gave, allowing for a rounding too fine for any to show.
fn with_fine_rounding(bound: Ratio) -> Ratio {
    let [arrived, sent] =
        [bound.numerator(), bound.denominator()].map(|it| it.checked_mul(FINE_PARTS));
    arrived.zip(sent).map_or(bound, |(arrived, sent)| Ratio::of(arrived + 1, sent))
}

/// Whether more exploring is out of the question.
pub(crate) fn must_stop(path: &Path, terms: Terms) -> bool {
    path.search_time() >= terms.patience
        || path.curve().is_nearly_full()
        || is_hopeless(path, terms)
}

/// Amounts up to `size` that may pass and are not known to, for a payment of `total`.
pub(crate) fn explore(path: &Path, terms: Terms, total: u64, size: u64) -> Vec<u64> {
    let curve = path.curve();
    // Where nothing within the total passes, the search is for the least amount that would.
    let passes = |it: &&Sample| terms.passes(**it, Rounding::Never);
    let first = curve.samples().iter().find(passes).map_or(u64::MAX, |sample| sample.sent);
    let mut amounts =
        if total.max(first) > path.passed() { path.doubts_on_limit(total) } else { Vec::new() };
    let larger = |most: u64| {
        let is_open = first == u64::MAX && path.passed() < most / 2;
        is_open.then(|| spread(path.passed(), path.passed().saturating_mul(LARGER_BY).min(most)))
    };
    let within_reach = larger(size.min(path.reach()));
    let beyond_reach = larger(size).filter(|_| within_reach.is_none());
    amounts.extend(within_reach.into_iter().flatten());
    let reach = total.saturating_mul(2).max(first).min(size);
    let below = [Sample { sent: 0, arrived: 0 }].into_iter().chain(curve.samples().iter().copied());
    let mut gaps: Vec<_> = below
        .zip(curve.samples())
        .filter_map(|(low, &high)| Gap::between(low, high, terms, reach))
        .collect();
    gaps.sort_by_key(|gap| core::cmp::Reverse(gap.weight()));
    amounts.extend(
        least_demanding(terms.floor, total.min(size))
            .map(|(amount, _)| amount)
            .filter(|&amount| gaps.iter().any(|gap| (gap.known + 1..=gap.top).contains(&amount))),
    );
    let each = (PROBES_A_ROUND / gaps.len().max(1)).max(2);
    amounts.extend(
        gaps.iter().flat_map(|gap| gap.probes(terms).into_iter().take(each)).take(PROBES_A_ROUND),
    );
    // Amounts out of proportion to the money come last, once smaller ones have had their say.
    if amounts.is_empty() || rises(path).count() >= TELLING_RISES {
        amounts.extend(beyond_reach.into_iter().flatten());
    }
    amounts
}

/// The amounts between two samples that may pass: above `known`, and up to `top`.
struct Gap {
    known: u64,
    top: u64,
    /// The sample above it.
    above: Sample,
}

impl Gap {
    fn between(below: Sample, above: Sample, terms: Terms, reach: u64) -> Option<Self> {
        let known = terms.most_for(below.arrived, Rounding::Never).max(below.sent);
        let top =
            terms.most_for(above.arrived, Rounding::LastPacket).min(above.sent - 1).min(reach);
        // However narrow it is, one probe tells whether the step above has any amount that passes.
        let end = terms.most_for(above.arrived, Rounding::Never);
        let is_untried = known < end && end <= top;
        let is_open = above.arrived > below.arrived
            && (is_untried || top.saturating_sub(known) > top / PRECISION);
        is_open.then_some(Self { known, top, above })
    }

    /// Wide gaps come first, since they hide the most.
    fn weight(&self) -> u64 {
        self.top - self.known
    }

    /// The likeliest amounts first: where the step of the sample above would begin at the best
    /// rate that is known, and the most that this step pays for.
    fn probes(&self, terms: Terms) -> Vec<u64> {
        let start = terms.rate.low.div_ceil(self.above.arrived);
        let end = terms.most_for(self.above.arrived, Rounding::Never);
        let middle = self.known + (self.top - self.known).div_ceil(2);
        let mut amounts = Vec::new();
        for amount in [start, end, middle, start.saturating_sub(1)]
            .into_iter()
            .chain(spread(self.known, self.top))
        {
            if (self.known + 1..=self.top).contains(&amount) && !amounts.contains(&amount) {
                amounts.push(amount);
            }
        }
        amounts
    }
}

/// Why no split was found for `amount`, which costs `cost` of our units. `nearest` is in the
/// units of `amount`.
pub(crate) fn explain(
    path: &Path,
    terms: Terms,
    (amount, cost): (u64, u64),
    nearest: Option<u64>,
) -> Error {
    let Terms { rate, floor, .. } = terms;
    let (max_packet, has_limit) = (path.packet_limit(), path.stated_limit() < u64::MAX);
    let is_capped = has_limit && (cost > max_packet || rate.low.is_zero());
    // Short of proof, a low rate may be only what rounding makes of a good one.
    let is_explored = || explore(path, terms, cost, max_packet).is_empty();
    let is_rate = is_hopeless(path, terms)
        || rate.low < floor
            && (!is_capped || rate.high <= floor && !rate.low.is_zero())
            && is_explored();
    match nearest {
        _ if is_rate || rate.low.is_zero() && !has_limit => {
            Error::RateTooLow { rate: rate.low, floor }
        }
        Some(minimum)
            if minimum > amount && cost <= max_packet && is_below_any(path, terms, cost) =>
        {
            Error::AmountTooSmall { amount, minimum }
        }
        // A connector's figures can be a little high, so the limit that is named is one that passed.
        _ if is_capped => {
            Error::PacketLimitTooLow { max_packet: max_packet.min(path.passed()), nearest }
        }
        _ => Error::LostToRounding { amount, nearest },
    }
}

/// Whether no amount up to `cost` is known to pass.
fn is_below_any(path: &Path, terms: Terms, cost: u64) -> bool {
    terms.spans(path, cost, Rounding::LastPacket).is_empty()
}

#[cfg(test)]
mod tests;
