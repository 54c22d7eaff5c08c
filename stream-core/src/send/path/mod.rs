//! What is known about the path, and what it allows the next packet to carry.

mod probe;
mod rate;
mod size;
mod split;

use alloc::{boxed::Box, vec, vec::Vec};
use core::time::Duration;

use ilpv4_packet::AmountTooLarge;
pub(crate) use probe::spread;
pub(super) use probe::{PATIENCE, ProbeResult, Round};
pub(crate) use rate::RateBounds;
use size::PacketSize;
pub(crate) use split::{Portion, Rounding};
use split::{Splitter, least_demanding};

use crate::{Error, Instant, Ratio};

/// The most rounds of probes between one Fulfill and the next, once something has arrived.
const MAX_ROUNDS: u8 = 24;
const CRAMPED_FULFILLS: u64 = 32;

/// Money that is waiting to leave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub(crate) amount: u64,
    pub(crate) rounding: Rounding,
    /// What the receiver still takes, in its units, if it has a limit.
    pub(crate) room: Option<u64>,
}

/// Why no packet can be planned.
#[derive(Debug)]
pub(crate) enum Obstacle {
    /// Probes must come back first.
    Probing,
    /// Packets in flight must be answered first.
    AwaitingReplies,
    /// No valid packet fits in the receiver's room.
    NoRoom,
    Impossible(Error),
}

#[derive(Default)]
pub(crate) struct Path {
    size: PacketSize,
    round: Option<Box<Round>>,
    rate: Option<RateBounds>,
    splitter: Option<Splitter>,
    /// The least amount that a probe was refused for, other than by an F08.
    refused: Option<u64>,
    /// Numbers the rounds, so that a straggler is not taken for part of a later one.
    round_number: u32,
    rounds: u8,
    surveyed: bool,
    /// Packets that were as large as is known to pass, where the limit may be far higher.
    cramped_fulfills: u64,
    /// The bounds rest on one packet that contradicted the earlier ones.
    unconfirmed: bool,
    /// The amount of that packet, and what a probe of the same amount has delivered since.
    suspect: Option<(u64, Option<u64>)>,
}

impl Path {
    pub(super) fn round(&self) -> Option<&Round> {
        self.round.as_deref()
    }

    pub(super) fn is_current_round(&self, number: u32) -> bool {
        self.is_probing() && number == self.round_number
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.round()?.deadline()
    }

    /// The next probe's amount, and the number of its round.
    pub(super) fn next_probe(&mut self, now: Instant, round_trip: Duration) -> Option<(u64, u32)> {
        Some((self.round.as_mut()?.next_amount(now, round_trip)?, self.round_number))
    }

    pub(super) fn stop_probing(&mut self) {
        self.round = None;
    }

    /// Gives the round if this was its last probe.
    pub(super) fn on_probe_result(
        &mut self,
        now: Instant,
        result: ProbeResult,
        round_trip: Duration,
    ) -> Option<Box<Round>> {
        let round = self.round.as_mut()?;
        round.on_result(now, result, round_trip);
        round.is_complete().then(|| self.end_round())?
    }

    pub(super) fn end_overdue_round(&mut self, now: Instant) -> Option<Box<Round>> {
        self.round.as_mut().filter(|round| round.deadline().is_some_and(|at| at <= now))?.give_up();
        self.end_round()
    }

    fn end_round(&mut self) -> Option<Box<Round>> {
        let round = self.round.take()?;
        // A round that the path merely dropped uses up no attempt: the stall timeout bounds those.
        if self.has_carried_anything() && !(round.was_dropped() && self.surveyed) {
            self.rounds = self.rounds.saturating_add(1);
        }
        Some(round)
    }

    /// Fails if a round that has ended shows that no packet will pass. During the survey, a final
    /// Reject of amounts above one that has passed only shows that they are too large.
    pub(super) fn check_round(&self, round: Round) -> Result<(), Error> {
        let is_conclusive = self.surveyed || !self.has_carried_anything();
        round.into_refusal().filter(|_| is_conclusive).map_or(Ok(()), Err)
    }

    pub(super) fn is_surveyed(&self) -> bool {
        self.surveyed
    }

    pub(super) fn has_carried_anything(&self) -> bool {
        self.size.passed > 0
    }

    pub(super) fn on_too_large(&mut self, amount: u64, details: Option<AmountTooLarge>) {
        self.surveyed &= !self.size.on_too_large(amount, details);
    }

    /// Returns whether the packet's size is the likelier cause, and not the number of packets.
    pub(super) fn on_no_liquidity(&mut self, amount: u64, window: u64, is_dry: bool) -> bool {
        self.size.on_no_liquidity(amount, window, is_dry)
    }

    /// The most that one packet can carry, as far as is known.
    pub(crate) fn packet_limit(&self) -> u64 {
        // Beyond this, what arrives would not fit in 64 bits.
        match self.rate.filter(|rate| rate.high.mul_overflows(self.size.limit())) {
            Some(rate) => rate.high.div_floor(u64::MAX).max(self.size.passed),
            None => self.size.limit(),
        }
    }

    pub(super) fn preferred_size(&self) -> u64 {
        self.size.preferred()
    }

    /// The path's own limit, or `u64::MAX` if none has shown.
    pub(crate) fn stated_limit(&self) -> u64 {
        self.size.limit()
    }

    /// The size that liquidity allows, or a larger one if that would not meet `floor`.
    pub(crate) fn packet_size(&mut self, rate: RateBounds, floor: Ratio) -> u64 {
        let limit = self.packet_limit();
        let mut size = self.size.preferred().min(limit);
        while size < limit && self.splitter(rate.low, floor).part(size).is_none() {
            size = size.saturating_mul(2).min(limit);
        }
        size
    }

    pub(super) fn on_arrival(&mut self, sent: u64, arrived: u64, is_probe: bool) {
        let sample = RateBounds::from_sample(sent, arrived);
        // A small probe that was rounded at several hops must not unseat a larger one.
        let is_minor = is_probe && !self.unconfirmed && sent < self.size.passed;
        self.size.on_arrival(sent);
        if let Some((_, probed)) =
            self.suspect.as_mut().filter(|(amount, _)| is_probe && *amount == sent)
        {
            *probed = Some(arrived);
        }
        if is_probe && self.unconfirmed && sent < self.confirming_amount() {
            return;
        }
        let rate = self.rate.get_or_insert(sample);
        if is_minor && sample.high <= rate.low {
            return;
        }
        if !is_probe && sample.high <= rate.low {
            self.suspect = Some((sent, None));
        }
        let agrees = rate.narrow(sample);
        self.unconfirmed = !is_probe && (self.unconfirmed || !agrees);
    }

    pub(super) fn on_fulfill(&mut self, amount: u64) {
        self.size.on_fulfill(amount);
        self.rounds = 0;
        // A passing shortage can cut the search for an unstated limit short. It resumes ever less often.
        if self.size.limit() < self.size.ceiling / 2 && amount > self.size.limit() / 2 {
            self.cramped_fulfills += 1;
            if self.cramped_fulfills >= CRAMPED_FULFILLS && self.cramped_fulfills.is_power_of_two()
            {
                (self.surveyed, self.refused) = (false, None);
            }
        }
    }

    pub(super) fn on_probe_refused(&mut self, amount: u64) {
        if amount > self.size.passed {
            self.refused = Some(
                self.refused
                    .filter(|&refused| refused > self.size.passed)
                    .map_or(amount, |refused| refused.min(amount)),
            );
        }
    }

    /// The probe that settles whether the rate has really changed.
    fn confirming_amount(&self) -> u64 {
        self.size.passed.min(self.size.preferred()).max(1)
    }

    /// Gives the rate once the path has been probed well enough, and starts probes until then.
    pub(crate) fn survey(&mut self) -> Result<RateBounds, Obstacle> {
        match self.rate {
            _ if self.round.is_some() => Err(Obstacle::Probing),
            Some(rate) if self.surveyed && self.size.limit() > 0 => Ok(rate),
            _ => self.continue_survey(),
        }
    }

    fn continue_survey(&mut self) -> Result<RateBounds, Obstacle> {
        if self.size.ceiling == 0 {
            // A later attempt starts afresh, in case the limit has been lifted.
            self.size = PacketSize::default();
            self.surveyed = false;
            return Err(Obstacle::Impossible(Error::PacketLimitTooLow { max_packet: 0 }));
        }
        let amounts = probe::next_amounts(&self.size, self.rate, self.refused);
        match self.rate {
            Some(rate)
                if self.size.passed > 0
                    && (amounts.is_empty() || self.rounds >= MAX_ROUNDS / 2) =>
            {
                (self.surveyed, self.rounds) = (true, 0);
                Ok(rate)
            }
            _ => Err(self.probe(amounts)),
        }
    }

    pub(crate) fn probe(&mut self, amounts: Vec<u64>) -> Obstacle {
        self.round = Some(Box::new(Round::new(amounts)));
        self.round_number = self.round_number.wrapping_add(1);
        Obstacle::Probing
    }

    pub(crate) fn is_probing(&self) -> bool {
        self.round.is_some()
    }

    pub(crate) fn splitter(&mut self, rate: Ratio, floor: Ratio) -> &mut Splitter {
        self.splitter.take_if(|splitter| !splitter.is_for(rate, floor));
        self.splitter.get_or_insert_with(|| Splitter::new(rate, floor))
    }

    /// The amount up to which packets miss `floor` although larger ones meet it. Where several
    /// connectors round, small amounts lose more than any bounds on the rate can show.
    fn dust(&self, rate: RateBounds, floor: Ratio) -> u64 {
        match self.suspect {
            Some((sent, Some(arrived)))
                if arrived < rate.low.mul_floor(sent).min(floor.mul_ceil(sent)) =>
            {
                sent
            }
            _ => 0,
        }
    }

    /// Chooses the next packet.
    pub(crate) fn plan(
        &mut self,
        rate: RateBounds,
        floor: Ratio,
        demand: Demand,
    ) -> Result<Portion, Obstacle> {
        let limit = self.packet_limit();
        let mut size = self.size.preferred().min(limit);
        let dust = self.dust(rate, floor);
        let splitter = self.splitter(rate.low, floor);
        let portion = loop {
            match splitter.next(demand.amount, size, demand.rounding) {
                Some(portion) if rate.high > floor && portion.amount > dust => break portion,
                _ if rate.high <= floor => return Err(self.explain(rate, floor, demand)),
                _ if size < limit.min(demand.amount) => size = size.saturating_mul(2).min(limit),
                Some(_) => {
                    // A later attempt finds out afresh.
                    self.suspect = None;
                    let (amount, minimum) =
                        (demand.amount, demand.amount.max(dust).saturating_add(1));
                    return Err(Obstacle::Impossible(Error::AmountTooSmall { amount, minimum }));
                }
                None => return Err(self.explain(rate, floor, demand)),
            }
        };
        match demand.room {
            Some(room) if rate.low.mul_floor(portion.amount) > room => splitter
                .part(rate.low.div_ceil(room + 1) - 1)
                .filter(|part| part.amount > dust)
                .ok_or(Obstacle::NoRoom),
            _ => Ok(portion),
        }
    }

    /// No packet is known to work. Probes for one that might, or says why none can.
    pub(crate) fn explain(&mut self, rate: RateBounds, floor: Ratio, demand: Demand) -> Obstacle {
        let max_packet = self.packet_limit();
        let minimum = rate.low.div_ceil(1);
        let as_last = Ratio::of(floor.mul_floor(demand.amount).max(1), demand.amount);
        let hope = if self.unconfirmed {
            Some(self.confirming_amount())
        } else if rate.high <= floor {
            None
        } else if demand.amount <= max_packet && demand.rounding == Rounding::LastPacket {
            Some(demand.amount).filter(|_| as_last < rate.high)
        } else {
            let best = least_demanding(floor, demand.amount.min(max_packet));
            best.filter(|&(_, needed)| needed > rate.low && needed < rate.high)
                .map(|(amount, _)| amount)
        };
        if let Some(amount) = hope.filter(|_| self.rounds < MAX_ROUNDS) {
            let suspect = self.suspect.filter(|&(suspect, _)| self.unconfirmed && suspect < amount);
            return self.probe(suspect.map_or(vec![amount], |(suspect, _)| vec![suspect, amount]));
        }
        // Rounding at several connectors can make a good rate look bad to a small probe.
        let larger = probe::larger_amounts(&self.size, self.refused);
        let would_help = rate.low < floor || demand.amount > max_packet;
        if would_help && !larger.is_empty() && self.rounds < MAX_ROUNDS {
            return self.probe(larger);
        }
        // A later attempt must look at the rate again before it fails for the same reason.
        let is_rate = rate.high <= floor || (rate.low < floor && demand.amount >= minimum);
        (self.rounds, self.unconfirmed) = (0, is_rate);
        Obstacle::Impossible(if is_rate {
            Error::RateTooLow { rate: rate.low, floor }
        } else if demand.amount <= max_packet && !rate.low.is_zero() {
            Error::AmountTooSmall {
                amount: demand.amount,
                minimum: minimum.max(demand.amount.saturating_add(1)),
            }
        } else {
            Error::PacketLimitTooLow { max_packet }
        })
    }
}
