//! The search for a split of a fixed amount in which every packet is known to pass.
//!
//! Guesses are tried in order, each by probing its own few sizes: the model's split, and then
//! even ones. Every probe also adds to the curve, so that in time a split can be fitted together
//! from amounts that have passed.

use alloc::{vec, vec::Vec};

use super::{
    explore::{MAX_ROUNDS, Rounds, explain, explore, must_stop, rate_ceiling},
    fit::Fit,
    model::Model,
    split::{Rounding, Run, Split, evenly},
    terms::{Finding, Span, Terms},
};
use crate::{
    Error,
    send::path::{Obstacle, Path},
};

/// How many even splits one round tries.
const EVEN_SPLITS: usize = 6;
/// How many packet counts beyond the least are looked at for those.
const EVEN_COUNTS: u64 = 64;
/// How many last packets one round tries, each for a run of another size.
const REMAINDERS: usize = 8;
/// The rounds spent on the nearest amount that works, once it is certain that this one does not.
const ROUNDS_FOR_NEAREST: u32 = 6;
/// For so many rounds, a guess that may yet pass comes before a fit with a crumb in it.
const ROUNDS_AGAINST_CRUMBS: u32 = 4;

pub(super) struct Search {
    pub(super) total: u64,
    /// The size that liquidity allowed when it began.
    pub(super) began_at_size: u64,
    /// The largest packet that is looked at for now.
    size: u64,
    rounding: Rounding,
    /// The splits whose sizes are being probed, the best first.
    guesses: Vec<Vec<Run>>,
    rounds: Rounds,
}

impl Search {
    pub(super) fn new(path: &Path, terms: Terms, total: u64, rounding: Rounding) -> Self {
        let size = path.preferred_size();
        let mut model = Model::new(terms.rate.low, terms.floor);
        let modelled = path.sizes_for(total).find_map(|size| model.runs(total, size, rounding));
        let whole = (total <= size).then(|| vec![Run { amount: total, count: 1 }]);
        let guesses = whole.into_iter().chain(modelled).collect();
        Self { total, began_at_size: size, size, rounding, guesses, rounds: Rounds::default() }
    }

    /// A guess that is known to pass already.
    pub(super) fn proven(&self, path: &Path, terms: Terms) -> Option<Split> {
        self.guesses.iter().find_map(|runs| match self.judge(path, terms, runs) {
            Finding::Passes(split) => Some(split),
            _ => None,
        })
    }

    /// Gives a split, or probes for one, or says why there is none.
    pub(super) fn advance(&mut self, path: &mut Path, terms: Terms) -> Result<Split, Obstacle> {
        let rounds = self.rounds.taken(path);
        if let Some(split) = self.proven(path, terms) {
            return Ok(split);
        }
        let mut amounts = self.unknown_sizes(path, terms);
        if !amounts.is_empty() && rounds == 0 {
            return Err(self.rounds.probe(path, amounts));
        }
        // The first guess has failed. Sizes that suit liquidity get half of the rounds, and after
        // that any size will do.
        let is_late = rounds >= MAX_ROUNDS / 2;
        let size = if is_late || self.size < 2 {
            path.packet_limit()
        } else {
            self.size.min(path.packet_limit())
        };
        // No parts deliver more than the whole, so none can pass if the whole is known not to.
        let is_futile = self.total <= path.passed()
            && matches!(terms.judge(path, self.total, self.rounding), Finding::Fails);
        if amounts.is_empty() && !is_futile {
            self.guess_evenly(path, terms, size);
            if let Some(split) = self.proven(path, terms) {
                return Ok(split);
            }
            amounts = self.unknown_sizes(path, terms);
        }
        if !is_futile {
            amounts.extend(self.unknown_remainders(path, terms, size));
        }
        amounts.extend(explore(
            path,
            terms,
            self.total,
            if is_futile { path.packet_limit() } else { size },
        ));
        let is_over = amounts.is_empty()
            || must_stop(path, terms)
            || rounds >= if is_futile { ROUNDS_FOR_NEAREST } else { MAX_ROUNDS };
        let fit = self.nearest(path, terms, if is_over { u64::MAX } else { size }, u64::MAX);
        let fewest = self.total.div_ceil(size);
        let is_good = |fit: &&Fit| {
            let may_be_bettered =
                rounds < ROUNDS_AGAINST_CRUMBS && !self.guesses.is_empty() && fit.has_crumb(terms);
            is_over || self.rounds.settles_for(fit.packet_count(), fewest) && !may_be_bettered
        };
        let exact = fit.as_ref().filter(|fit| fit.total == self.total).filter(is_good);
        match exact.map(|fit| self.judge(path, terms, &fit.runs())) {
            Some(Finding::Passes(split)) => Ok(split),
            // Nothing works at the size that liquidity prefers, so larger packets get their turn.
            _ if is_over
                && size < path.packet_limit().min(self.total)
                && !must_stop(path, terms)
                && !is_late =>
            {
                self.size = path.size_after(size);
                self.advance(path, terms)
            }
            _ if is_over => {
                let (total, nearest) = (self.total, fit.map(|fit| fit.total));
                Err(Obstacle::Impossible(explain(path, terms, (total, total), nearest)))
            }
            _ => {
                // Smaller amounts cannot show that the rate has fallen since the survey, and would
                // put the blame on the packet limit.
                let surveyed = terms.passing(path, size.min(self.total), Rounding::Never).next();
                let is_due = rounds == 1 && !is_futile && !self.rounds.was_cut_short(path);
                amounts.extend(surveyed.filter(|_| is_due).map(|sample| sample.sent));
                Err(self.rounds.probe(path, amounts))
            }
        }
    }

    /// The refusal for a receiver that has `room`, with the most that is known to fit in it.
    pub(super) fn explain_room(&self, path: &Path, terms: Terms, room: u64) -> Error {
        let (curve, low) = (path.curve(), terms.rate.low);
        // At a whole rate nothing rounds. At any other, only a ceiling on it gives a sure amount.
        let is_whole_rate =
            curve.is_linear() && curve.exactly(1).is_some_and(|it| low == it.into());
        let most = if is_whole_rate { Some(low) } else { rate_ceiling(path) }
            .map_or(0, |rate| rate.div_floor(room));
        let nearest = match terms.judge(path, most, self.rounding) {
            Finding::Passes(_) => Some(most),
            _ => self.nearest(path, terms, u64::MAX, most).map(|fit| fit.total),
        };
        Error::ReceiverLimit { room, nearest }
    }

    fn nearest(&self, path: &Path, terms: Terms, size: u64, ceiling: u64) -> Option<Fit> {
        let [spans, lasts] = [Rounding::Never, self.rounding].map(|it| terms.spans(path, size, it));
        Fit::nearest(self.total, ceiling, &spans, &lasts)
    }

    /// Drops the guesses that have failed, and gives what is still to be learnt of the others.
    fn unknown_sizes(&mut self, path: &Path, terms: Terms) -> Vec<u64> {
        let (mut amounts, mut guesses) = (Vec::new(), core::mem::take(&mut self.guesses));
        guesses.retain(|runs| match self.judge(path, terms, runs) {
            Finding::Unknown(more) => {
                amounts.extend(more);
                true
            }
            _ => false,
        });
        self.guesses = guesses;
        amounts
    }

    /// Last packets that would complete a run of some size which is known to pass.
    fn unknown_remainders(&self, path: &Path, terms: Terms, size: u64) -> Vec<u64> {
        let remainder = |span: Span, count: u64| {
            let least = self.total.saturating_sub(span.most.saturating_mul(count)).max(1);
            let most = self.total.checked_sub(span.least.checked_mul(count)?)?.min(size);
            terms.highest_unknown(path, Span { least, most }, self.rounding)
        };
        let spans = terms.spans(path, size, Rounding::Never);
        let runs = spans.iter().flat_map(|&span| {
            let fewest = self.total.saturating_sub(size).div_ceil(span.most).max(1);
            [(span, fewest), (span, fewest.saturating_add(1))]
        });
        runs.filter_map(|(span, count)| remainder(span, count)).take(REMAINDERS).collect()
    }

    /// Guesses afresh: the model at the latest rate, and then ever more packets of one size.
    fn guess_evenly(&mut self, path: &Path, terms: Terms, size: u64) {
        let fewest = self.total.div_ceil(size);
        let counts = fewest..=fewest.saturating_add(EVEN_COUNTS).min(self.total);
        let even = counts.map(|count| evenly(self.total, count).collect::<Vec<_>>());
        let modelled =
            Model::new(terms.rate.low, terms.floor).runs(self.total, size, self.rounding);
        let may_pass = |runs: &Vec<Run>| !matches!(self.judge(path, terms, runs), Finding::Fails);
        self.guesses =
            modelled.into_iter().chain(even).filter(may_pass).take(EVEN_SPLITS).collect();
    }

    /// The very last packet of `runs` is the one that may round down.
    fn judge(&self, path: &Path, terms: Terms, runs: &[Run]) -> Finding<Split> {
        let Some((&Run { amount, count }, others)) = runs.split_last() else {
            return Finding::Fails;
        };
        let others = others
            .iter()
            .copied()
            .chain([Run { amount, count: count - 1 }])
            .filter(|run| run.count > 0);
        let (mut split, mut unknown) = (Split::default(), Vec::new());
        for (run, rounding) in others
            .map(|run| (run, Rounding::Never))
            .chain([(Run { amount, count: 1 }, self.rounding)])
        {
            match terms.judge(path, run.amount, rounding) {
                Finding::Passes(portion) => split.push(portion, run.count),
                Finding::Fails => return Finding::Fails,
                Finding::Unknown(amounts) => unknown.extend(amounts),
            }
        }
        if unknown.is_empty() { Finding::Passes(split) } else { Finding::Unknown(unknown) }
    }
}

#[cfg(test)]
mod tests;
