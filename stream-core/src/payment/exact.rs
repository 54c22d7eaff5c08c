//! The search for packets that deliver an amount exactly.
//!
//! The split is as many packets of a main size as fit, perhaps a few of a second size, and a last
//! packet that is the least to deliver the rest. What each delivers must be known to the unit, so
//! every size is probed as it is.

mod last_packet;

use alloc::vec::Vec;

use last_packet::{Remainder, chase, complete};
pub(super) use last_packet::{in_one_packet, thrifty_packet};

use crate::{
    Error, Ratio,
    send::{
        Obstacle, Path, Portion, Rounding, Sample, Terms,
        plan::{Finding, MAX_ROUNDS, Model, Rounds, Split, ends, explain, explore, must_stop},
    },
};

/// How many sizes of even packets one round tries, once the first choice has failed.
const EVEN_SIZES: u64 = 4;
/// The most packets of the second size.
const MAX_SECONDS: u64 = 4;
/// The rate counts as drifting once it has moved in this many rounds in a row.
const DRIFTING_ROUNDS: u32 = 2;
/// The rounds spent on the nearest amount that works, once it is certain that this one does not.
const ROUNDS_FOR_NEAREST: u32 = 8;

/// What a delivery must keep to.
#[derive(Clone, Copy)]
pub(super) struct Target {
    /// In the receiver's units.
    pub(super) missing: u64,
    /// The most that may be sent.
    pub(super) budget: u64,
    pub(super) rounding: Rounding,
}

/// Packets that complete a delivery.
#[derive(Default)]
pub(super) struct Exact {
    pub(super) split: Split,
    /// What each size delivers.
    pub(super) arrivals: Vec<Sample>,
    /// What they all deliver: what is missing, or the least above it that the last packet can.
    pub(super) total: u64,
}

impl AsRef<Split> for Exact {
    fn as_ref(&self) -> &Split {
        &self.split
    }
}

impl AsMut<Split> for Exact {
    fn as_mut(&mut self) -> &mut Split {
        &mut self.split
    }
}

/// The packets before the last: of each size, so many.
type Lead = [(Sample, u64); 2];
const NONE: (Sample, u64) = (Sample { sent: 1, arrived: 0 }, 0);

pub(super) struct ExactSearch {
    pub(super) missing: u64,
    /// The size that liquidity allowed when it began.
    pub(super) began_at_size: u64,
    /// The largest packet that is looked at for now.
    size: u64,
    /// The model's main size, and its second if the last packet would else be small.
    first_choice: Option<[u64; 2]>,
    rounds: Rounds,
    /// The path's count of rate changes, and its rate, at the last round.
    seen: (u32, Ratio),
    moving_rounds: u32,
}

impl ExactSearch {
    pub(super) fn new(path: &Path, terms: Terms, missing: u64) -> Self {
        let (size, low) = (path.preferred_size(), terms.rate.low);
        let first_choice = Model::new(low, terms.floor).part(size).map(|main| {
            let each = low.mul_floor(main.amount).max(1);
            let second = half_of_last_two(terms, each, (missing - 1) % each + 1, size);
            [main.amount, second.unwrap_or(main.amount)]
        });
        let seen = (path.rate_changes(), low);
        Self {
            missing,
            began_at_size: size,
            size,
            first_choice,
            rounds: Rounds::default(),
            seen,
            moving_rounds: 0,
        }
    }

    /// Gives the packets, or probes for them, or says why there are none. `None` means that the
    /// rate moves too fast to plan more than one packet ahead.
    pub(super) fn advance(
        &mut self,
        path: &mut Path,
        terms: Terms,
        target: Target,
    ) -> Result<Option<Exact>, Obstacle> {
        let rounds = self.rounds.taken(path);
        let (changes, earlier) =
            core::mem::replace(&mut self.seen, (path.rate_changes(), terms.rate.low));
        self.moving_rounds =
            if changes == path.rate_changes() { 0 } else { self.moving_rounds + 1 };
        let is_fair = terms.rate.low >= terms.floor && !terms.rate.low.is_zero();
        let mut amounts = match self.judge_first_choice(path, terms, target) {
            Finding::Passes(exact) => return Ok(Some(exact)),
            _ if self.moving_rounds >= DRIFTING_ROUNDS && is_fair => {
                return Ok(chase(path, terms, target, earlier));
            }
            Finding::Unknown(amounts) if rounds < MAX_ROUNDS => {
                return Err(self.probe(path, amounts));
            }
            _ => Vec::new(),
        };
        // The first choice has failed, so every sampled amount is tried as the main size.
        let limit = path.packet_limit();
        let cost = terms.rate.low.div_ceil(target.missing);
        let size = if rounds >= MAX_ROUNDS / 2 { limit } else { self.size.min(limit) };
        // No parts deliver more than the whole, so none are within the budget if the whole is not.
        let is_futile = path.curve().at_most(target.budget) < target.missing;
        let leads = if is_futile { Vec::new() } else { leads(path, terms, target.missing, size) };
        let (fewest, mut diluted) = (cost.div_ceil(size).max(1), None);
        let mut has_covered_lead = false;
        for lead in leads {
            match complete(path, terms, target, lead, size) {
                Finding::Passes(exact)
                    if self.rounds.settles_for(exact.split.packet_count(), fewest) =>
                {
                    return Ok(Some(exact));
                }
                Finding::Passes(exact) => {
                    diluted = Some(exact);
                    break;
                }
                // The first lead is probed, and so is the first that is all but sure to work.
                Finding::Unknown(more) if !has_covered_lead => {
                    has_covered_lead = Remainder::after(lead, path, terms, target, size).is_covered;
                    if amounts.is_empty() || has_covered_lead {
                        amounts.extend(more);
                    }
                }
                _ => {}
            }
        }
        // Each round also samples a few more sizes that would deliver it in equal parts.
        let even = (0..EVEN_SIZES).map(|more| {
            terms.rate.low.div_ceil(target.missing.div_ceil(
                fewest.saturating_add(u64::from(rounds.saturating_sub(1)) * EVEN_SIZES + more),
            ))
        });
        amounts.extend(
            even.filter(|&it| !is_futile && it <= size && path.curve().exactly(it).is_none()),
        );
        amounts.extend(explore(path, terms, cost, size));
        // Rounding can put the true cost above the limit where the estimate is within it.
        if (cost..target.budget).contains(&path.passed()) {
            amounts.extend(path.doubts_on_limit(cost));
        }
        let most_rounds = if is_futile { ROUNDS_FOR_NEAREST } else { 2 * MAX_ROUNDS };
        if !amounts.is_empty() && rounds < most_rounds && !must_stop(path, terms) {
            return Err(self.probe(path, amounts));
        }
        if diluted.is_some() {
            return Ok(diluted);
        }
        if size < limit && !must_stop(path, terms) {
            self.size = path.size_after(size);
            return self.advance(path, terms, target);
        }
        // With no time left to probe larger packets, those that are known may still do.
        if let Some(exact) = (size < limit).then(|| known(path, terms, target, limit)).flatten() {
            return Ok(Some(exact));
        }
        let nearest = nearest(path, terms, target, u64::MAX);
        Err(Obstacle::Impossible(match explain(path, terms, (target.missing, cost), nearest) {
            Error::AmountTooSmall { amount, minimum } => {
                Error::LostToRounding { amount, nearest: Some(minimum) }
            }
            other => other,
        }))
    }

    /// Each round repeats an amount that is known, since only that shows a small change of rate.
    fn probe(&mut self, path: &mut Path, mut amounts: Vec<u64>) -> Obstacle {
        // The repeat may be what took the liquidity that the others needed.
        if self.rounds.was_cut_short(path) {
            return self.rounds.probe(path, amounts);
        }
        let largest = amounts.iter().copied().max().unwrap_or(1);
        let curve = path.curve();
        let near = curve
            .at_or_above(largest)
            .filter(|it| it.sent / 2 <= largest && it.sent <= path.preferred_size());
        amounts.extend(
            near.or(curve.at_or_below(largest))
                .filter(|it| it.sent > largest / 2)
                .map(|it| it.sent),
        );
        self.rounds.probe(path, amounts)
    }

    /// One packet if that will do, and else the model's sizes.
    fn judge_first_choice(&self, path: &Path, terms: Terms, target: Target) -> Finding<Exact> {
        let size = self.size.min(path.packet_limit());
        if terms.rate.low.div_ceil(target.missing) <= size {
            match in_one_packet(path, terms, target, size) {
                Finding::Fails => {}
                found => return found,
            }
        }
        let Some(sizes) = self.first_choice else { return Finding::Fails };
        let expect = |sent| {
            let known = path.curve().exactly(sent).filter(|_| sent <= path.passed());
            Sample { sent, arrived: known.unwrap_or(terms.likely(path, sent)) }
        };
        let [main, mut second] = sizes.map(expect);
        let Some(count) = (target.missing - 1).checked_div(main.arrived) else {
            return Finding::Fails;
        };
        // A small last packet would leave no margin for a rate that rises under the one before it.
        let rest = target.missing - count * main.arrived;
        let is_last_small = count > 0 && rest < main.arrived / 2;
        // Where the main size delivers less than the model said, it takes one packet more, and the
        // model's second size leaves next to nothing for that one.
        let last = rest.saturating_add(main.arrived).saturating_sub(second.arrived);
        if is_last_small && last < main.arrived / 4 {
            second = half_of_last_two(terms, main.arrived, rest, size).map_or(second, expect);
        }
        let lead =
            if is_last_small { [(main, count - 1), (second, 1)] } else { [(main, count), NONE] };
        let mut unknown = Vec::new();
        for (Sample { sent, arrived }, _) in lead.into_iter().filter(|&(_, count)| count > 0) {
            if sent > path.packet_limit() || arrived < Portion::strict(sent, terms.floor).minimum {
                return Finding::Fails;
            }
            unknown.extend(
                (sent > path.passed() || path.curve().exactly(sent).is_none()).then_some(sent),
            );
        }
        match complete(path, terms, target, lead, size) {
            found if unknown.is_empty() => found,
            Finding::Unknown(more) => Finding::Unknown([unknown, more].concat()),
            _ => Finding::Unknown(unknown),
        }
    }
}

/// The model's packet, of at most `size`, for half of what a main packet and the `rest` deliver.
fn half_of_last_two(terms: Terms, main: u64, rest: u64, size: u64) -> Option<u64> {
    let half = terms.rate.low.div_ceil(main.midpoint(rest));
    Some(Model::new(terms.rate.low, terms.floor).part(half.min(size))?.amount)
}

/// The sampled amounts up to `size` that pass, the largest first, and each the cheapest of its step.
fn passing(path: &Path, terms: Terms, size: u64, rounding: Rounding) -> Vec<Sample> {
    let mut samples: Vec<_> = terms.passing(path, size, rounding).collect();
    samples.dedup_by_key(|sample| sample.arrived);
    samples.reverse();
    ends(&samples)
}

/// Every way to deliver most of `missing` with sampled amounts, large packets first.
fn leads(path: &Path, terms: Terms, missing: u64, size: u64) -> Vec<Lead> {
    let samples = passing(path, terms, size, Rounding::Never);
    let mut leads = Vec::new();
    for &main in &samples {
        let seconds =
            (1..=MAX_SECONDS).flat_map(|count| samples.iter().map(move |&it| (it, count)));
        for (second, count) in [(main, 0)].into_iter().chain(seconds) {
            let Some(rest) = (missing - 1).checked_sub(second.arrived.saturating_mul(count)) else {
                continue;
            };
            leads.push([(main, rest / main.arrived), (second, count)]);
            leads.extend(
                (rest >= main.arrived).then(|| [(main, rest / main.arrived - 1), (second, count)]),
            );
        }
    }
    leads
}

/// Packets of at most `size` that complete the delivery, and need no probe.
fn known(path: &Path, terms: Terms, target: Target, size: u64) -> Option<Exact> {
    leads(path, terms, target.missing, size).into_iter().find_map(|lead| {
        match complete(path, terms, target, lead, size) {
            Finding::Passes(exact) => Some(exact),
            _ => None,
        }
    })
}

/// The largest delivery that is known to work and cannot end above `room`. `step` is the most that
/// one more unit in a packet is known to add.
pub(super) fn nearest_within(
    path: &Path,
    terms: Terms,
    target: Target,
    room: u64,
    step: u64,
) -> Option<u64> {
    let arrivals = terms.passing(path, u64::MAX, Rounding::Never).map(|sample| sample.arrived);
    let at_once = arrivals.filter(|&arrived| arrived <= room).max();
    // Another payment may split it otherwise, and steps differ in height.
    let ceiling = room.saturating_sub(step.saturating_sub(1).saturating_mul(2));
    at_once.max(nearest(path, terms, target, ceiling))
}

/// The delivery nearest to what is missing, and at most `ceiling`, that sampled amounts make up.
fn nearest(path: &Path, terms: Terms, target: Target, ceiling: u64) -> Option<u64> {
    let wanted = target.missing.min(ceiling);
    let (mains, lasts) = (
        passing(path, terms, u64::MAX, Rounding::Never),
        passing(path, terms, u64::MAX, target.rounding),
    );
    let totals = lasts.iter().flat_map(|last| {
        let with_mains = mains.iter().flat_map(move |main| {
            let count = wanted.saturating_sub(last.arrived) / main.arrived;
            [count, count + 1]
                .map(|count| (main.arrived.saturating_mul(count), main.sent.saturating_mul(count)))
        });
        with_mains.chain([(0, 0)]).map(|(arrived, sent)| {
            (arrived.saturating_add(last.arrived), sent.saturating_add(last.sent))
        })
    });
    let works = |&(total, cost): &(u64, u64)| {
        total <= ceiling && total != target.missing && cost <= terms.floor.div_ceil(total)
    };
    totals
        .filter(works)
        .map(|(total, _)| total)
        .min_by_key(|&total| (total.abs_diff(wanted), total))
}

#[cfg(test)]
mod tests;
