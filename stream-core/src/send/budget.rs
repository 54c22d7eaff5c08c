//! What one pay, allowance or payment may still send.
//!
//! Money only ever moves between the fields of its totals, and leaves only from `unsent`. What is
//! sent, in flight and in doubt therefore never exceeds what was allowed (money rule 1).

use alloc::boxed::Box;

use super::{
    path::{Obstacle, Path},
    plan::{FINE_ARRIVAL, Goal, Job, Plan, Planner, Portion, Problem, Rounding, Terms},
};
use crate::{
    Error, Ratio, Totals,
    report::Evidence,
    totals::{Fate, Movement},
};

/// An allowance plans to fill the receiver's room once no more than this many packets fit in it.
const PACKETS_THAT_FILL: u64 = 32;

/// What the receiver will still take, in its own units.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    /// What it is waiting for.
    pub(crate) due: u64,
    /// That, and as much of its tolerance as some amount needs to reach it.
    pub(crate) most: u64,
}

pub(crate) struct Budget {
    totals: Totals,
    /// Whether it must be sent in full, and so is planned as a whole.
    has_end: bool,
    /// A payment may round down in one packet, its last (money rule 6). This is `Never` while
    /// that packet is out or paid.
    rounding: Rounding,
    /// What `rounding` goes back to if that packet is not paid. It may be an earlier attempt's,
    /// which left under other settings.
    allowed_rounding: Rounding,
    /// A budget that is never spent from needs none.
    planner: Option<Box<Planner>>,
    /// The last packet that came back unpaid, until another is paid.
    unpaid: Option<u64>,
    /// The least amount that has left since no packet was in flight.
    least_out: u64,
    /// No split fills a room of this size, or what packets have left of it since.
    unfillable: u64,
}

impl Budget {
    /// For a pay or a payment. `totals` may come from an earlier attempt.
    pub(crate) fn of_payment(totals: Totals, rounding: Rounding) -> Self {
        Self {
            totals,
            has_end: true,
            rounding,
            allowed_rounding: rounding,
            planner: None,
            unpaid: None,
            least_out: 0,
            unfillable: 0,
        }
    }

    /// For an allowance, which can always grow and so never rounds down.
    pub(crate) fn of_allowance() -> Self {
        Self { has_end: false, ..Self::of_payment(Totals::default(), Rounding::Never) }
    }

    pub(crate) fn totals(&self) -> Totals {
        self.totals
    }

    pub(crate) fn rounding(&self) -> Rounding {
        self.rounding
    }

    pub(crate) fn forbid_rounding(&mut self) {
        self.rounding = Rounding::Never;
    }

    pub(crate) fn set_unsent(&mut self, unsent: u64) {
        self.totals.unsent = unsent;
        self.planner.iter_mut().for_each(|planner| planner.forget());
    }

    /// All that is unsent, for `goal`.
    pub(crate) fn job(&self, goal: Goal, room: u64) -> Job {
        let Totals { unsent, sent, .. } = self.totals;
        Job { goal, budget: unsent, room, rounding: self.rounding, has_begun: sent > 0 }
    }

    pub(crate) fn has_plan(&self, goal: Goal) -> bool {
        self.planner.as_ref().is_some_and(|it| it.current(goal).is_some())
    }

    /// Whether there is a plan for `job` that needs no change.
    pub(crate) fn follows_plan(&mut self, path: &Path, job: Job) -> bool {
        self.has_plan(job.goal) && self.planner.as_mut().is_some_and(|it| it.suits(path, job))
    }

    /// Fails unless all of `job` can be done (money rule 10).
    pub(crate) fn plan(
        &mut self,
        path: &mut Path,
        terms: Terms,
        job: Job,
    ) -> Result<&Plan, Obstacle> {
        self.planner.get_or_insert_default().plan(path, terms, job, self.totals.in_flight > 0)
    }

    /// The next packet of `job`: of its plan, or one that is all or nothing by itself.
    fn next_of(&mut self, path: &mut Path, terms: Terms, job: Job) -> Result<Portion, Obstacle> {
        // A guess that arrived and was not paid was wrong, and another would do no better.
        let may_guess = !self.has_plan(job.goal)
            && (job.goal == Goal::Part || self.totals.in_flight == 0)
            && self.unpaid.is_none_or(|it| {
                path.samples().at_or_below(it).is_none_or(|known| known.sent != it)
            });
        if let Some(guess) = may_guess.then(|| Problem::new(path, terms, job).guess()).flatten() {
            path.on_used();
            return Ok(guess);
        }
        self.plan(path, terms, job)?.next().ok_or(Obstacle::AwaitingReplies)
    }

    /// Chooses the next packet, of at most `most`, for a receiver that still has `room`.
    pub(crate) fn next_portion(
        &mut self,
        path: &mut Path,
        terms: Terms,
        most: u64,
        offered: Option<Room>,
    ) -> Result<Portion, Obstacle> {
        let Totals { unsent, in_flight, .. } = self.totals;
        let Room { due, most: room } = offered.unwrap_or(Room { due: u64::MAX, most: u64::MAX });
        if unsent > path.packet_limit() {
            path.check_limit()?;
        }
        let fits = |path: &Path, amount| {
            amount <= most && (room == u64::MAX || terms.likely(path.samples(), amount) <= room)
        };
        if let Some(offered) =
            offered.filter(|_| due < u64::MAX && !(self.has_end && self.fits_in(room, terms)))
            && let Some(portion) = self.fill(path, terms, most, offered)?
        {
            return Ok(portion);
        }
        // While room comes a little at a time, a plan for the whole would not last.
        let may_plan = self.has_plan(Goal::Send) || fits(path, unsent.min(path.preferred_size()));
        if self.has_end && room > 0 && may_plan {
            let next = self.next_of(path, terms, self.job(Goal::Send, u64::MAX))?;
            // A small packet that comes back unpaid may not pass alone, so the last one waits to take
            // it along. Nor is a packet surely the last while others are out.
            let is_small =
                |least| least < unsent / 2 && terms.rate.low.mul_floor(least) < FINE_ARRIVAL;
            let must_wait = next.rounds_down || next.amount == unsent && is_small(self.least_out);
            match fits(path, next.amount) {
                // The room is only an estimate while packets are out, and no reason to leave the plan.
                fits if in_flight > 0 && (must_wait || !fits) => {
                    return Err(Obstacle::AwaitingReplies);
                }
                true => return Ok(next),
                false => {}
            }
        }
        match self.part(path, terms, most, room) {
            Err(Obstacle::Impossible(Error::AmountTooSmall { minimum, .. }))
                if minimum <= unsent || self.has_end =>
            {
                Err(if minimum > most {
                    Obstacle::Impossible(Error::Overflow)
                } else {
                    Obstacle::NoRoom
                })
            }
            other => other,
        }
    }

    /// Whether all that is unsent is likely to fit in `room`, which is only an estimate while
    /// packets are out.
    pub(crate) fn fits_in(&self, room: u64, Terms { rate, .. }: Terms) -> bool {
        let Totals { unsent, in_flight, .. } = self.totals;
        let planned = || self.planner.as_ref()?.current(Goal::Send).map(Plan::arrives);
        let room = room.saturating_add(rate.low.mul_ceil(in_flight).div_ceil(64));
        room == u64::MAX || planned().unwrap_or(rate.low.mul_floor(unsent)) <= room
    }

    /// The next packet of those that fill the room exactly. Packets that were cut one at a time could
    /// leave a rest that none fits, and the receiver would wait for ever.
    fn fill(
        &mut self,
        path: &mut Path,
        terms: Terms,
        most: u64,
        Room { due, most: room }: Room,
    ) -> Result<Option<Portion>, Obstacle> {
        let budget = self.totals.unsent.min(most);
        let job = Job { budget, rounding: Rounding::Never, ..self.job(Goal::Fill(due), room) };
        let is_out = self.totals.in_flight > 0;
        if !(is_out && self.follows_plan(path, job)) {
            let reach = job.budget.min(path.preferred_size().saturating_mul(PACKETS_THAT_FILL));
            let is_par = terms.rate.low == Ratio::ONE && path.samples().exactly(1) == Some(1);
            if is_par || due <= self.unfillable || due > terms.rate.most_from(reach) {
                self.unfillable = self.unfillable.min(due);
                return Ok(None);
            }
            if is_out {
                return Err(Obstacle::AwaitingReplies);
            }
            // The room may have grown since the plan was made.
            self.planner.iter_mut().for_each(|planner| planner.forget());
        }
        match self.next_of(path, terms, job) {
            Err(Obstacle::Impossible(_) | Obstacle::Drifting { .. }) => self.unfillable = due,
            other => return other.map(Some),
        }
        Ok(None)
    }

    /// Whether `portion` was cut to fit the receiver's room, and may leave a rest that is too small
    /// to send.
    pub(crate) fn may_strand(&self, path: &Path, terms: Terms, portion: Portion) -> bool {
        let rest = self.totals.unsent - portion.amount;
        if !self.has_end || rest == 0 || rest > path.packet_limit() || self.has_plan(Goal::Send) {
            return false;
        }
        let samples = path.samples();
        let arrives =
            if samples.is_linear() { terms.likely(samples, rest) } else { samples.at_least(rest) };
        Portion::within(rest, terms.floor, arrives, self.rounding).is_none()
    }

    /// One packet of at most `most` that fits in `room`, with no thought for the rest of the money.
    pub(crate) fn part(
        &mut self,
        path: &mut Path,
        terms: Terms,
        most: u64,
        room: u64,
    ) -> Result<Portion, Obstacle> {
        if room < terms.rate.low.mul_floor(1).max(1) {
            return Err(Obstacle::NoRoom);
        }
        let budget = self.totals.unsent.min(most);
        let job = Job { budget, rounding: Rounding::Never, ..self.job(Goal::Part, room) };
        self.next_of(path, terms, job)
    }

    pub(crate) fn on_sent(&mut self, portion: Portion) {
        let is_alone = self.totals.in_flight == 0;
        self.least_out = if is_alone { portion.amount } else { self.least_out.min(portion.amount) };
        self.totals.unsent -= portion.amount;
        self.totals.in_flight += portion.amount;
        self.planner.iter_mut().for_each(|planner| planner.on_sent(portion));
        if portion.rounds_down {
            self.rounding = Rounding::Never;
        }
    }

    /// Books a packet's end. Money that was not paid may be sent again, and that much is returned.
    pub(crate) fn on_resolved(&mut self, movement: Movement) -> u64 {
        self.totals.apply(movement);
        self.planner.iter_mut().for_each(|planner| planner.on_resolved(movement));
        let Movement { amount, rounds_down, fate, .. } = movement;
        self.unpaid = (fate == Fate::Unpaid).then_some(amount);
        if fate != Fate::Unpaid {
            return 0;
        }
        self.totals.unsent = self.totals.unsent.saturating_add(amount);
        if rounds_down {
            self.rounding = self.allowed_rounding;
        }
        amount
    }
}

/// What the receiver will still take of a stream once `in_flight` has arrived, in its own units.
/// `delivered` is what we know to count against its limit, and `None` means no limit.
pub(crate) fn receiver_room(
    evidence: &Evidence,
    delivered: u64,
    in_flight: u64,
    terms: Terms,
) -> Option<Room> {
    // This much of a tolerance lets some amount reach what is due, and wastes no more.
    let slack = terms.rate.low.mul_ceil(1).saturating_sub(1);
    let left = |slack| {
        Some(
            evidence
                .room_with(delivered, slack)?
                .saturating_sub(terms.rate.low.mul_floor(in_flight)),
        )
    };
    Some(Room { due: left(0)?, most: left(slack)? })
}

#[cfg(test)]
mod tests;
