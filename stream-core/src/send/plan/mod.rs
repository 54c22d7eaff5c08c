//! Cuts money into packets that the path will carry at the rate floor (money rules 6 and 10).
//!
//! Money with an end, such as a pay, is split as a whole before any of it leaves, and each size
//! in the split is checked against the path. On a steady path it therefore cannot stop midway.
//! Money with no end, such as an allowance, is cut one packet at a time.
//!
//! ```text
//! no split ──search──> split ──every packet paid──> done
//!    ^         │         │
//!    │         v         │ the next packet is known to fail, or liquidity calls for another size
//!    │      refused      │
//!    └───────────────────┘
//! ```

mod current;
mod explore;
mod fit;
mod model;
mod overshoot;
mod search;
mod split;
mod terms;

use alloc::vec::Vec;
use core::time::Duration;

pub(crate) use current::Current;
pub(crate) use explore::{MAX_ROUNDS, Rounds, explain, explore, must_stop, rate_ceiling};
pub(crate) use fit::ends;
use model::COMFORTABLE;
pub(crate) use model::Model;
use overshoot::Overshoot;
use search::Search;
pub(crate) use split::{Portion, Rounding, Run, Split};
pub(crate) use terms::{Finding, Terms};

use super::path::{Obstacle, Path};
use crate::Error;

/// How long a remainder counts as too small before the path is asked again. An allowance that
/// grows by a little at a time would otherwise probe at every step.
const DUST_LIFETIME: Duration = Duration::from_secs(30);
/// The rounds spent on bettering an answer that would do: a small packet, or a rough sum.
const REFINING_ROUNDS: u32 = 3;
/// So many probes, each half as far below a packet as the last, find the height of its step.
const COARSENESS_PROBES: u32 = 12;

/// Money that is waiting to leave.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub(super) amount: u64,
    pub(super) rounding: Rounding,
    /// Whether earlier packets of the same money are in flight. They may yet come back, so no
    /// probe is spent and nothing is refused until they are resolved.
    pub(super) is_awaiting_replies: bool,
}

#[derive(Default)]
pub(super) struct Planner {
    split: Current<Split>,
    search: Option<Search>,
    /// Most packets have one size, so the model's last answer is kept.
    model: Option<Model>,
    /// Those that were spent outside a search.
    rounds: Rounds,
    overshoot: Overshoot,
    /// The least amount that has left since no packet was in flight.
    least_out: Option<u64>,
}

impl Planner {
    pub(super) fn has_split(&self) -> bool {
        self.split.get().is_some()
    }

    /// The next packet of the split.
    pub(super) fn next(&self) -> Option<Portion> {
        self.split.get()?.next()
    }

    pub(super) fn forget_split(&mut self) {
        self.split.forget();
    }

    pub(super) fn on_sent(&mut self, portion: Portion) {
        self.split.on_sent(portion);
        self.rounds = Rounds::default();
        self.least_out = Some(portion.amount.min(self.least_out.unwrap_or(u64::MAX)));
    }

    pub(super) fn on_all_resolved(&mut self) {
        self.least_out = None;
    }

    /// Whether a packet may be out that is small beside `portion`, and that rounding matters to.
    pub(super) fn may_get_crumb_back(&self, portion: Portion, terms: Terms) -> bool {
        self.least_out.is_some_and(|least| {
            least < portion.amount / 2 && terms.rate.low.mul_floor(least) < COMFORTABLE
        })
    }

    pub(super) fn on_paid(&mut self) {
        self.split.on_paid();
        self.overshoot = Overshoot::default();
    }

    pub(super) fn on_unpaid(&mut self, portion: Portion) {
        self.split.on_unpaid(portion);
        self.overshoot.on_unpaid(portion.amount);
    }

    /// The most that is thought to deliver no more than `room`.
    pub(super) fn cut_for(&self, path: &Path, terms: Terms, room: u64) -> u64 {
        let by_rate = terms.rate.low.div_ceil(room.saturating_add(1)).saturating_sub(1);
        self.overshoot.next_cut(path.curve(), room).map_or(by_rate, |cut| cut.min(by_rate))
    }

    /// The split of all of `demand`, which is made or remade if need be.
    pub(super) fn split(
        &mut self,
        path: &mut Path,
        terms: Terms,
        demand: Demand,
    ) -> Result<&Split, Obstacle> {
        if !self.split.will_do(path) {
            let found = self.search(path, terms, demand);
            self.split.replace(path, terms, found.map(Some))?;
        }
        self.split.get().ok_or(Obstacle::AwaitingReplies)
    }

    /// Goes on with the search, or starts over if the amount or the packet size has changed.
    fn search(&mut self, path: &mut Path, terms: Terms, demand: Demand) -> Result<Split, Obstacle> {
        self.search.take_if(|it| it.total != demand.amount || path.has_left_size(it.began_at_size));
        let search = self
            .search
            .get_or_insert_with(|| Search::new(path, terms, demand.amount, demand.rounding));
        let found = match demand.is_awaiting_replies {
            true => search.proven(path, terms).ok_or(Obstacle::AwaitingReplies),
            false => search.advance(path, terms),
        };
        self.search
            .take_if(|_| !matches!(found, Err(Obstacle::Probing | Obstacle::AwaitingReplies)));
        found
    }

    /// Fails unless all that the split delivers fits in `room`. No money is wasted to make it fit.
    pub(super) fn check_room(
        &mut self,
        path: &mut Path,
        terms: Terms,
        demand: Demand,
        room: u64,
    ) -> Result<(), Obstacle> {
        let runs: Vec<Run> = self.split(path, terms, demand)?.runs().collect();
        let curve = path.curve();
        let sum = |each: &dyn Fn(u64) -> u64| {
            runs.iter().fold(0u64, |sum, run| {
                sum.saturating_add(each(run.amount).saturating_mul(run.count))
            })
        };
        let unknown: Vec<u64> =
            runs.iter().map(|run| run.amount).filter(|&it| curve.exactly(it).is_none()).collect();
        if sum(&|amount| curve.at_most(amount)) <= room {
            return Ok(());
        }
        if sum(&|amount| curve.at_least(amount)) <= room {
            // A rate that keeps moving never lets all sizes be known at once.
            if self.rounds.taken(path) < REFINING_ROUNDS {
                return Err(self.rounds.probe(path, unknown));
            }
            if sum(&|amount| terms.likely(path, amount)) <= room {
                return Ok(());
            }
        }
        // One unit, and amounts just below the largest, show how coarse the path is and so how much
        // surely fits.
        let largest = path.passed().min(demand.amount);
        let near = (1..=largest.max(1).ilog2().min(COARSENESS_PROBES))
            .map(|shift| largest - (largest >> shift))
            .chain([1]);
        let near: Vec<u64> = near.filter(|&it| path.curve().exactly(it).is_none()).collect();
        if room > 0 && !near.is_empty() && self.rounds.taken(path) <= REFINING_ROUNDS {
            return Err(self.rounds.probe(path, near));
        }
        let search = Search::new(path, terms, demand.amount, demand.rounding);
        Err(Obstacle::Impossible(search.explain_room(path, terms, room)))
    }

    /// The model's choice for the next packet of `demand`, unchecked.
    pub(super) fn guess(&mut self, path: &Path, terms: Terms, demand: Demand) -> Option<Portion> {
        self.model.take_if(|model| !model.is_for(terms.rate.low, terms.floor));
        let model = self.model.get_or_insert_with(|| Model::new(terms.rate.low, terms.floor));
        path.sizes_for(demand.amount)
            .find_map(|size| model.next(demand.amount, size, demand.rounding))
    }

    /// One packet out of `demand` that does not round down, with no thought for the rest.
    pub(super) fn part(
        &mut self,
        path: &mut Path,
        terms: Terms,
        demand: Demand,
    ) -> Result<Portion, Obstacle> {
        let demand = Demand { rounding: Rounding::Never, ..demand };
        let mut amounts = Vec::new();
        if let Some(guess) = self.guess(path, terms, demand) {
            match terms.judge(path, guess.amount, Rounding::Never) {
                Finding::Unknown(unknown) if !path.curve().is_linear() => amounts = unknown,
                Finding::Fails => {}
                // A packet that falls short costs no more than a probe would, and teaches as much.
                _ => {
                    path.on_used();
                    return Ok(guess);
                }
            }
        }
        // The model is wrong here, so only an amount that has passed will do.
        let (most, rounds) = (demand.amount.min(path.packet_limit()), self.rounds.taken(path));
        let size = most.min(path.preferred_size());
        let known = [size, most].into_iter().find_map(|size| thriftiest_known(path, terms, size));
        let is_good =
            known.is_some_and(|known| known.amount > size / 2 || rounds >= REFINING_ROUNDS);
        if !is_good && demand.is_awaiting_replies {
            return Err(Obstacle::AwaitingReplies);
        }
        if !is_good && rounds < MAX_ROUNDS && !must_stop(path, terms) {
            amounts.extend(
                explore(path, terms, most, path.packet_limit())
                    .into_iter()
                    .filter(|&it| it <= most || it > path.passed()),
            );
            if !amounts.is_empty() {
                return Err(self.rounds.probe(path, amounts));
            }
        }
        if let Some(known) = known {
            path.on_used();
            return Ok(known);
        }
        self.rounds = Rounds::default();
        let least = terms.spans(path, u64::MAX, Rounding::Never).last().map(|span| span.least);
        Err(match least.filter(|&least| least > demand.amount) {
            Some(minimum) => path.refuse_within(
                Error::AmountTooSmall { amount: demand.amount, minimum },
                DUST_LIFETIME,
            ),
            None => {
                let error = explain(path, terms, (demand.amount, demand.amount), None);
                self.split.refuse(path, terms, error)
            }
        })
    }
}

/// Of the sampled amounts up to `size` that pass, the best rate among the larger ones.
fn thriftiest_known(path: &Path, terms: Terms, size: u64) -> Option<Portion> {
    let passing = terms.passing(path, size, Rounding::Never);
    let largest = passing.clone().next_back()?.sent;
    let best = passing.filter(|it| it.sent > largest / 2).max_by_key(|it| it.rate())?;
    Some(Portion::strict(best.sent, terms.floor))
}

#[cfg(test)]
mod tests;

#[cfg(test)]
pub(crate) mod fixtures;
