//! A payment's money: whether all of it can be paid, and what the next packet carries.

use alloc::vec::Vec;
use core::time::Duration;

use super::{delivery::Delivery, inherited::Inherited};
use crate::{
    Error, Goal, Instant, Quote, Ratio, Totals,
    config::Settings,
    report::Evidence,
    send::{
        Budget, Obstacle, Path, Portion, RateBounds, Room, Rounding, Terms,
        plan::{self, Job, Problem},
        receiver_room,
    },
    totals::{Fate, Movement},
};

pub(super) enum Step {
    Send(Portion),
    /// For replies or probes.
    Wait,
    /// Nothing more is to leave, and nothing is in flight.
    Done,
}

pub(super) struct Plan {
    budget: Budget,
    pub(super) evidence: Evidence,
    /// What earlier attempts delivered, which the receiver's current total may not include.
    delivered_before: u64,
    /// A fixed send does not use it.
    delivery: Delivery,
    patience: Duration,
}

impl Plan {
    pub(super) fn new(earlier: Totals, config: &Settings) -> Self {
        Self {
            budget: Budget::of_payment(earlier, Rounding::of(config)),
            evidence: Evidence::default(),
            delivered_before: earlier.delivered,
            delivery: Delivery::default(),
            patience: config.stall_timeout,
        }
    }

    pub(super) fn totals(&self) -> Totals {
        self.budget.totals()
    }

    fn terms(&self, quote: &Quote, rate: RateBounds) -> Terms {
        Terms { rate, floor: quote.rate_floor, patience: self.patience }
    }

    /// Opens the budget that `quote` allows, and gives what is left of it.
    fn open(&mut self, quote: &Quote) -> u64 {
        let unsent = quote.max_send().saturating_sub(self.totals().committed());
        if unsent != self.totals().unsent {
            self.budget.set_unsent(unsent);
        }
        // An earlier attempt whose last packet rounded down has used the payment's one chance.
        let (Totals { sent, delivered, .. }, floor) = (self.totals(), quote.rate_floor);
        if (floor.mul_floor(sent)..floor.mul_ceil(sent)).contains(&delivered) {
            self.budget.forbid_rounding();
        }
        unsent
    }

    /// What is left of `goal`, on terms that are not yet final.
    fn job(&self, goal: Goal, terms: Terms) -> Job {
        let (goal, budget) = match goal {
            Goal::Send(amount) => (plan::Goal::Send, amount),
            Goal::Deliver(total) => (
                plan::Goal::Deliver(self.delivery.missing(total, &self.budget, terms)),
                terms.floor.div_ceil(total),
            ),
        };
        Job {
            budget: budget.saturating_sub(self.totals().committed()),
            ..self.budget.job(goal, u64::MAX)
        }
    }

    /// The probes that planning will ask for if the rate is within `rate`.
    pub(super) fn foresee(
        &self,
        goal: Goal,
        path: &Path,
        floor: Ratio,
        rate: RateBounds,
    ) -> Vec<u64> {
        let terms = Terms { rate, floor, patience: self.patience };
        Problem::new(path, terms, self.job(goal, terms)).first_probes()
    }

    /// Whether there is a plan already that no higher packet limit would make much shorter.
    pub(super) fn is_solved(
        &self,
        goal: Goal,
        path: &Path,
        floor: Ratio,
        rate: RateBounds,
    ) -> bool {
        let terms = Terms { rate, floor, patience: self.patience };
        let problem = Problem::new(path, terms, self.job(goal, terms));
        let fewest = problem.cost().div_ceil(path.size_to_hope_for().max(1));
        problem.packets_if_solved().is_some_and(|packets| packets - packets / 16 <= fewest)
    }

    /// All of a fixed send as one packet, for a path that has not been probed. Its minimum rounds
    /// down only where an earlier quote has shown that it must.
    pub(super) fn whole(&mut self, quote: &Quote) -> Portion {
        let (amount, floor) = (self.open(quote), quote.rate_floor);
        Portion::within(amount, floor, quote.low_rate.mul_floor(amount), self.budget.rounding())
            .unwrap_or(Portion::strict(amount, floor))
    }

    /// Refuses a payment that could not be completed on the terms of `quote`.
    pub(super) fn check(
        &mut self,
        quote: &Quote,
        path: &mut Path,
        rate: RateBounds,
    ) -> Result<(), Obstacle> {
        let unsent = self.open(quote);
        let terms = self.terms(quote, rate);
        let room = self.room(quote, path, terms).unwrap_or(u64::MAX);
        // The room may have changed since a plan was made.
        self.budget.set_unsent(unsent);
        let checked = match quote.goal {
            Goal::Send(_) if unsent == 0 => Ok(()),
            Goal::Send(_) if rate.low.mul_overflows(unsent) => {
                Err(Obstacle::Impossible(Error::Overflow))
            }
            Goal::Send(_) => {
                self.budget.plan(path, terms, self.budget.job(plan::Goal::Send, room)).map(drop)
            }
            Goal::Deliver(total) if quote.max_send() < quote.cost_at_floor() => {
                self.check_capped(total, quote.max_send(), path, terms, room)
            }
            Goal::Deliver(total) => self.delivery.check(total, &mut self.budget, path, terms, room),
        };
        checked.map_err(|obstacle| match (obstacle, self.evidence.due()) {
            // A tolerance is no room that a payer should be told to use.
            (Obstacle::Impossible(Error::ReceiverLimit { room, .. }), Some(due)) if room > due => {
                Obstacle::Impossible(Error::ReceiverLimit { room: due, nearest: None })
            }
            (obstacle, _) => obstacle,
        })
    }

    /// Where the order's cap is tighter than its floor, it is the cap that rounding runs into.
    fn check_capped(
        &mut self,
        total: u64,
        max_send: u64,
        path: &mut Path,
        terms: Terms,
        room: u64,
    ) -> Result<(), Obstacle> {
        let totals = self.totals();
        let missing = total.saturating_sub(totals.delivered);
        let cost = totals.sent.saturating_add(terms.rate.low.div_ceil(missing)).max(max_send + 1);
        let over_cap = Obstacle::Impossible(Error::OverMaxSend { cost, max_send });
        let available = max_send.saturating_sub(totals.sent);
        if path.samples().rate_ceiling().is_some_and(|rate| rate.mul_ceil(available) < missing) {
            return Err(over_cap);
        }
        self.delivery.check(total, &mut self.budget, path, terms, room).map_err(|it| match it {
            Obstacle::Impossible(
                Error::LostToRounding { .. } | Error::PacketLimitTooLow { .. },
            ) => over_cap,
            other => other,
        })
    }

    pub(super) fn inherit(&mut self, inherited: &Inherited) {
        self.delivery.earlier_rate = inherited.high_rate;
        if inherited.may_have_rounded_down() {
            self.budget.forbid_rounding();
        }
    }

    pub(super) fn next(
        &mut self,
        now: Instant,
        quote: &Quote,
        path: &mut Path,
    ) -> Result<Step, Error> {
        let Totals { delivered, in_flight, .. } = self.totals();
        let is_complete = quote.goal.is_exhausted(self.totals());
        match if is_complete { Ok(None) } else { self.next_portion(now, quote, path) } {
            Ok(Some(portion)) => Ok(Step::Send(portion)),
            Err(Obstacle::Probing | Obstacle::AwaitingReplies | Obstacle::Drifting { .. }) => {
                Ok(Step::Wait)
            }
            // What is in flight may come back, and change the picture.
            _ if in_flight > 0 => Ok(Step::Wait),
            Ok(None) => Ok(Step::Done),
            Err(Obstacle::NoRoom) => {
                let room = self.evidence.room(delivered - self.delivered_before).unwrap_or(0);
                Err(Error::ReceiverLimit { room, nearest: None })
            }
            Err(Obstacle::Impossible(error)) => Err(error),
        }
    }

    fn next_portion(
        &mut self,
        now: Instant,
        quote: &Quote,
        path: &mut Path,
    ) -> Result<Option<Portion>, Obstacle> {
        let terms = self.terms(quote, path.survey(now)?);
        let Totals { delivered, in_flight, .. } = self.totals();
        let room = self.room(quote, path, terms);
        let to_fill =
            || receiver_room(&self.evidence, delivered - self.delivered_before, in_flight, terms);
        let Goal::Deliver(total) = quote.goal else {
            let can_finish = room.is_none_or(|room| self.budget.fits_in(room, terms));
            let room =
                if can_finish { room.map(|most| Room { due: most, most }) } else { to_fill() };
            return self.budget.next_portion(path, terms, u64::MAX, room).map(Some);
        };
        match self.delivery.next(total, &mut self.budget, path, terms)? {
            Some(portion)
                if room.is_some_and(|room| {
                    room < portion.minimum.max(path.samples().at_least(portion.amount))
                }) =>
            {
                // Others have taken a part of a stated room. Filling the rest completes their
                // invoice.
                let room = to_fill().filter(|_| in_flight == 0 && self.evidence.due().is_some());
                match self.budget.part(path, terms, portion.amount, room.map_or(0, |it| it.most)) {
                    Err(Obstacle::Impossible(Error::AmountTooSmall { .. })) => {
                        Err(Obstacle::NoRoom)
                    }
                    other => other.map(Some),
                }
            }
            portion => Ok(portion),
        }
    }

    /// What the rest of the payment may deliver. A stated room closes once all that is due has
    /// arrived, so only as much of its tolerance counts as one packet surely spans.
    fn room(&self, quote: &Quote, path: &Path, terms: Terms) -> Option<u64> {
        let Totals { delivered, in_flight, .. } = self.totals();
        let slack = match (quote.goal, self.evidence.due()) {
            (_, None) => 0,
            // Its last packet leaves alone, while something is still due.
            (Goal::Deliver(total), Some(due)) if total.saturating_sub(delivered) <= due => u64::MAX,
            _ => terms.rate.low.mul_ceil((path.preferred_size() / 2).max(1)).saturating_sub(1),
        };
        let room = self.evidence.room_with(delivered - self.delivered_before, slack)?;
        Some(room.saturating_sub(terms.rate.low.mul_floor(in_flight)))
    }

    pub(super) fn on_sent(&mut self, portion: Portion) {
        self.budget.on_sent(portion);
    }

    /// An earlier attempt's packet was planned on other terms, so it has no place in our split.
    pub(super) fn on_inherited_resolved(&mut self, movement: Movement) {
        self.on_resolved(movement);
        self.budget.set_unsent(self.totals().unsent);
        if let Fate::Paid { delivered, .. } = movement.fate {
            self.delivered_before = self.delivered_before.saturating_add(delivered);
        }
    }

    pub(super) fn on_resolved(&mut self, movement: Movement) {
        self.budget.on_resolved(movement);
    }
}
