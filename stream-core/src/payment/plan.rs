//! Decides whether a payment is possible, and what its next packet carries.

use alloc::vec;

use super::{Goal, Quote};
use crate::{
    Error, Ratio, Totals,
    evidence::Evidence,
    send::{Budget, Demand, Obstacle, Path, Portion, RateBounds, Rounding, receiver_room, spread},
};

/// The most rounds of probes that one search for the last packet takes.
const MAX_SEARCH_ROUNDS: u8 = 40;

pub(super) enum Step {
    Send(Portion),
    /// For replies or probes.
    Wait,
    /// Everything has left.
    Done,
}

/// A payment's money, and the terms that it moves under.
pub(super) struct Plan {
    pub(super) budget: Budget,
    pub(super) evidence: Evidence,
    /// What earlier attempts delivered, which the receiver's current total may not include.
    delivered_before: u64,
    last_packet: Option<Search>,
}

/// The search for the least amount that completes a delivery. Bounds on the rate cannot settle
/// it where several connectors each round, so the amount itself is probed.
struct Search {
    missing: u64,
    too_little: u64,
    /// An amount that is enough, and what it delivers.
    enough: Option<(u64, u64)>,
    /// Only rounds that taught something count: the stall timeout bounds the others.
    rounds: u8,
    was_answered: bool,
}

impl Plan {
    pub(super) fn new(earlier: Totals) -> Self {
        Self {
            budget: Budget::of_payment(earlier),
            evidence: Evidence::default(),
            delivered_before: earlier.delivered,
            last_packet: None,
        }
    }

    pub(super) fn totals(&self) -> Totals {
        self.budget.totals()
    }

    /// Opens the budget that `quote` allows.
    pub(super) fn start(&mut self, quote: &Quote) {
        self.budget.set_unsent(quote.max_send().saturating_sub(self.totals().committed()));
    }

    pub(super) fn on_probe(&mut self, sent: u64, arrived: u64) {
        let Some(search) = &mut self.last_packet else { return };
        search.was_answered = true;
        if arrived < search.missing {
            search.too_little = search.too_little.max(sent);
            search.enough.take_if(|&mut (amount, _)| amount <= sent);
        } else if search.enough.is_none_or(|(amount, _)| sent < amount) {
            search.enough = Some((sent, arrived));
            search.too_little = if search.too_little < sent { search.too_little } else { 0 };
        }
    }

    fn room(&self) -> Option<u64> {
        self.evidence.room(self.totals().delivered - self.delivered_before)
    }

    /// Refuses a payment that could not be completed, before any money moves.
    pub(super) fn check(
        &self,
        quote: &Quote,
        path: &mut Path,
        rate: RateBounds,
    ) -> Result<(), Obstacle> {
        let (floor, limit) = (quote.rate_floor, path.packet_limit());
        let (amount, needed) = match quote.goal {
            Goal::Send(total) => {
                let amount = total.saturating_sub(self.totals().committed());
                // Each packet can lose most of a unit to rounding.
                let likely = rate
                    .low
                    .mul_floor(amount)
                    .saturating_sub(amount.div_ceil(limit).saturating_sub(1));
                (amount, likely.max(floor.mul_floor(amount)))
            }
            Goal::Deliver(total) => {
                (rate.low.div_ceil(self.missing(total, rate)), self.missing(total, rate))
            }
        };
        if amount == 0 {
            return Ok(());
        }
        let splitter = path.splitter(rate.low, floor);
        let is_possible = match quote.goal {
            Goal::Send(_) => splitter.can_finish(amount, limit),
            Goal::Deliver(_) if amount <= limit => {
                amount <= quote.max_send().saturating_sub(self.totals().committed())
            }
            Goal::Deliver(_) => splitter.part(limit).is_some(),
        };
        if !is_possible || rate.high <= floor {
            return Err(path.explain(
                rate,
                floor,
                Demand { amount, rounding: Rounding::LastPacket, room: None },
            ));
        }
        if rate.low.mul_overflows(amount) && matches!(quote.goal, Goal::Send(_))
            || amount == u64::MAX && rate.low.mul_floor(amount) < needed
        {
            return Err(Obstacle::Impossible(Error::Overflow));
        }
        match self.room() {
            Some(room) if room < needed => Err(Obstacle::Impossible(Error::ReceiverLimit { room })),
            _ => Ok(()),
        }
    }

    /// What a delivery still lacks, if all that is in doubt arrived.
    fn missing(&self, total: u64, rate: RateBounds) -> u64 {
        total
            .saturating_sub(self.totals().delivered)
            .saturating_sub(rate.most_from(self.totals().in_doubt))
    }

    pub(super) fn next(&mut self, quote: &Quote, path: &mut Path) -> Result<Step, Error> {
        let budget = self.totals().unsent;
        let planned = match quote.goal {
            Goal::Send(_) if budget == 0 => return Ok(self.wait_or_done()),
            Goal::Deliver(total) if self.totals().delivered >= total => {
                return Ok(self.wait_or_done());
            }
            Goal::Send(_) => path.survey().and_then(|rate| {
                let (terms, room) = ((rate, quote.rate_floor), self.room_after_flight(rate));
                self.budget.next_portion(path, terms, u64::MAX, room).map(Step::Send)
            }),
            Goal::Deliver(total) => path.survey().and_then(|rate| {
                self.next_of_delivery(total, budget, quote.rate_floor, path, rate)
            }),
        };
        match planned {
            Ok(step) => Ok(step),
            Err(Obstacle::Probing | Obstacle::AwaitingReplies) => Ok(Step::Wait),
            // What is in flight may come back, and change the picture.
            Err(_) if self.totals().in_flight > 0 => Ok(Step::Wait),
            Err(Obstacle::NoRoom) => Err(Error::ReceiverLimit { room: self.room().unwrap_or(0) }),
            Err(Obstacle::Impossible(error)) => Err(error),
        }
    }

    fn wait_or_done(&self) -> Step {
        if self.totals().in_flight > 0 { Step::Wait } else { Step::Done }
    }

    fn room_after_flight(&self, rate: RateBounds) -> Option<u64> {
        let Totals { delivered, in_flight, .. } = self.totals();
        receiver_room(&self.evidence, delivered - self.delivered_before, in_flight, rate)
    }

    fn next_of_delivery(
        &mut self,
        total: u64,
        budget: u64,
        floor: Ratio,
        path: &mut Path,
        rate: RateBounds,
    ) -> Result<Step, Obstacle> {
        let (missing, in_flight) = (self.missing(total, rate), self.totals().in_flight);
        if missing == 0 {
            return Ok(self.wait_or_done());
        }
        let size = path.packet_size(rate, floor);
        // An eighth is kept back, so that a rate that rises under packets in flight does not overshoot.
        let open = missing.saturating_sub(
            rate.most_from(in_flight).saturating_add(rate.most_from(in_flight) / 8),
        );
        let safe = rate.high.div_floor(open - open / 9).min(budget);
        // What is missing is a guess until the doubts are settled, so the end cannot be exact.
        if self.totals().in_doubt > 0 && safe < size {
            return Ok(self.wait_or_done());
        }
        if budget == 0 {
            return Err(Obstacle::Impossible(Error::BudgetSpent));
        }
        if in_flight == 0
            && rate.low.div_ceil(missing) <= size
            && !self
                .last_packet
                .as_ref()
                .is_some_and(|search| search.missing == missing && search.too_little >= size)
        {
            return self.last_of_delivery(missing, budget.min(size), floor, path, rate);
        }
        if in_flight > 0 && safe < size {
            return Ok(Step::Wait);
        }
        // With nothing in flight, the last two packets share evenly.
        let amount = if safe < size.saturating_mul(2) && in_flight == 0 { safe / 2 } else { size };
        let splitter = path.splitter(rate.low, floor);
        let fallback = || rate.low.div_ceil(missing).saturating_sub(1).min(budget).min(size);
        match splitter
            .part(amount.min(size))
            .or_else(|| splitter.part(fallback()).filter(|_| in_flight == 0))
        {
            Some(portion)
                if self.room_after_flight(rate).is_some_and(|room| room < portion.minimum) =>
            {
                Err(Obstacle::NoRoom)
            }
            Some(portion) => Ok(Step::Send(portion)),
            None if in_flight > 0 => Ok(Step::Wait),
            None => Err(path.explain(
                rate,
                floor,
                Demand { amount: u64::MAX, rounding: Rounding::Never, room: None },
            )),
        }
    }

    fn last_of_delivery(
        &mut self,
        missing: u64,
        most: u64,
        floor: Ratio,
        path: &mut Path,
        rate: RateBounds,
    ) -> Result<Step, Obstacle> {
        self.last_packet.take_if(|search| search.missing != missing);
        let room = self.room();
        let search = self.last_packet.get_or_insert(Search {
            missing,
            too_little: 0,
            enough: None,
            rounds: 0,
            was_answered: false,
        });
        let guess = rate.low.div_ceil(missing).min(most);
        search.rounds += u8::from(core::mem::take(&mut search.was_answered));
        let amounts = match search.enough {
            Some((amount, arrives))
                if arrives == missing
                    || amount == search.too_little + 1
                    || search.rounds > MAX_SEARCH_ROUNDS =>
            {
                self.last_packet = None;
                let minimum = floor.mul_floor(amount).max(missing);
                return match room {
                    _ if amount > most => Err(Obstacle::Impossible(Error::BudgetSpent)),
                    _ if arrives < minimum => Err(Obstacle::Impossible(Error::RateTooLow {
                        rate: Ratio::of(arrives, amount),
                        floor,
                    })),
                    Some(room) if room < missing => Err(Obstacle::NoRoom),
                    _ => Ok(Step::Send(Portion { amount, minimum, rounds_down: true })),
                };
            }
            Some((amount, _)) => spread(search.too_little, amount - 1),
            None if search.rounds > MAX_SEARCH_ROUNDS
                || search.too_little >= most && most < path.packet_size(rate, floor) =>
            {
                self.last_packet = None;
                return Err(Obstacle::Impossible(if rate.low < floor {
                    Error::RateTooLow { rate: rate.low, floor }
                } else {
                    Error::BudgetSpent
                }));
            }
            // The path may have liquidity for only one of the two.
            None if search.too_little + 1 == guess => vec![guess],
            None if search.too_little < guess => vec![guess, (guess - 1).max(1)],
            None => spread(search.too_little, search.too_little.saturating_mul(2).min(most)),
        };
        Err(path.probe(amounts))
    }
}
