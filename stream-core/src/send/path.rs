//! What is known about the path, and what it allows the next packet to carry.

use alloc::{boxed::Box, vec, vec::Vec};

use super::{
    probe::{self, Round},
    rate::RateBounds,
    size::PacketSize,
    split::{Portion, Splitter, Tail, least_demanding},
};
use crate::{Error, Ratio};

/// The most rounds of probes between one Fulfill and the next, once something has arrived.
const MAX_ROUNDS: u8 = 24;
const CRAMPED_FULFILLS: u64 = 32;

/// Money that is waiting to leave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Want {
    pub(crate) amount: u64,
    pub(crate) tail: Tail,
    /// What the receiver still takes, in its units, if it has a limit.
    pub(crate) room: Option<u64>,
}

/// Why no packet can be planned.
#[derive(Debug)]
pub(crate) enum Obstacle {
    /// Probes must come back first.
    Probing,
    /// No valid packet fits in the receiver's room.
    NoRoom,
    Impossible(Error),
}

pub(crate) struct Path {
    pub(super) size: PacketSize,
    pub(super) round: Option<Box<Round>>,
    rate: Option<RateBounds>,
    splitter: Option<Splitter>,
    /// The least amount that a probe was refused for, other than by an F08.
    refused: Option<u64>,
    /// The sequence of the next packet, which is where a new round starts.
    pub(super) next_sequence: u64,
    pub(super) rounds: u8,
    pub(super) surveyed: bool,
    /// Packets that were as large as is known to pass, where the limit may be far higher.
    cramped_fulfills: u64,
    /// The bounds rest on one packet that contradicted the earlier ones.
    unconfirmed: bool,
    /// The amount of that packet, and what a probe of the same amount has delivered since.
    suspect: Option<(u64, Option<u64>)>,
}

impl Path {
    pub(super) fn new(next_sequence: u64) -> Self {
        Self {
            size: PacketSize::new(),
            round: None,
            rate: None,
            splitter: None,
            refused: None,
            next_sequence,
            rounds: 0,
            surveyed: false,
            unconfirmed: false,
            suspect: None,
            cramped_fulfills: 0,
        }
    }

    /// The most that one packet can carry, as far as is known.
    #[inline]
    pub(crate) fn packet_limit(&self) -> u64 {
        // Beyond this, what arrives would not fit in 64 bits.
        match self.rate.filter(|rate| rate.high.mul_overflows(self.size.limit())) {
            Some(rate) => rate.high.div_floor(u64::MAX).max(self.size.passed),
            None => self.size.limit(),
        }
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

    #[inline]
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

    #[inline]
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

    pub(super) fn on_refusal(&mut self, amount: u64) {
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
    #[inline]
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
            self.size = PacketSize::new();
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
        self.round = Some(Box::new(Round::new(amounts, self.next_sequence)));
        Obstacle::Probing
    }

    pub(crate) fn is_probing(&self) -> bool {
        self.round.is_some()
    }

    #[inline]
    pub(crate) fn splitter(&mut self, rate: Ratio, floor: Ratio) -> &mut Splitter {
        self.splitter.take_if(|splitter| !splitter.is_for(rate, floor));
        self.splitter.get_or_insert_with(|| Splitter::new(rate, floor))
    }

    /// The amount up to which packets miss `floor` although larger ones meet it. Where several
    /// connectors round, small amounts lose more than any bounds on the rate can show.
    #[inline]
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
    #[inline]
    pub(crate) fn plan(
        &mut self,
        rate: RateBounds,
        floor: Ratio,
        want: Want,
    ) -> Result<Portion, Obstacle> {
        let limit = self.packet_limit();
        let mut size = self.size.preferred().min(limit);
        let dust = self.dust(rate, floor);
        let splitter = self.splitter(rate.low, floor);
        let portion = loop {
            match splitter.next(want.amount, size, want.tail) {
                Some(portion) if rate.high > floor && portion.amount > dust => break portion,
                _ if rate.high <= floor => return Err(self.explain(rate, floor, want)),
                _ if size < limit.min(want.amount) => size = size.saturating_mul(2).min(limit),
                Some(_) => {
                    // A later attempt finds out afresh.
                    self.suspect = None;
                    let (amount, minimum) = (want.amount, want.amount.max(dust).saturating_add(1));
                    return Err(Obstacle::Impossible(Error::AmountTooSmall { amount, minimum }));
                }
                None => return Err(self.explain(rate, floor, want)),
            }
        };
        match want.room {
            Some(room) if rate.low.mul_floor(portion.amount) > room => splitter
                .part(rate.low.div_ceil(room + 1) - 1)
                .filter(|part| part.amount > dust)
                .ok_or(Obstacle::NoRoom),
            _ => Ok(portion),
        }
    }

    /// No packet is known to work. Probes for one that might, or says why none can.
    pub(crate) fn explain(&mut self, rate: RateBounds, floor: Ratio, want: Want) -> Obstacle {
        let max_packet = self.packet_limit();
        let minimum = rate.low.div_ceil(1);
        let as_last = Ratio::of(floor.mul_floor(want.amount).max(1), want.amount);
        let hope = if self.unconfirmed {
            Some(self.confirming_amount())
        } else if rate.high <= floor {
            None
        } else if want.amount <= max_packet && want.tail == Tail::RoundDown {
            Some(want.amount).filter(|_| as_last < rate.high)
        } else {
            let best = least_demanding(floor, want.amount.min(max_packet));
            best.filter(|&(_, needed)| needed > rate.low && needed < rate.high)
                .map(|(amount, _)| amount)
        };
        if let Some(amount) = hope.filter(|_| self.rounds < MAX_ROUNDS) {
            let suspect = self.suspect.filter(|&(suspect, _)| self.unconfirmed && suspect < amount);
            return self.probe(suspect.map_or(vec![amount], |(suspect, _)| vec![suspect, amount]));
        }
        // Rounding at several connectors can make a good rate look bad to a small probe.
        let larger = probe::larger_amounts(&self.size, self.refused);
        let would_help = rate.low < floor || want.amount > max_packet;
        if would_help && !larger.is_empty() && self.rounds < MAX_ROUNDS {
            return self.probe(larger);
        }
        // A later attempt must look at the rate again before it fails for the same reason.
        let is_rate = rate.high <= floor || (rate.low < floor && want.amount >= minimum);
        (self.rounds, self.unconfirmed) = (0, is_rate);
        Obstacle::Impossible(if is_rate {
            Error::RateTooLow { rate: rate.low, floor }
        } else if want.amount <= max_packet && !rate.low.is_zero() {
            Error::AmountTooSmall {
                amount: want.amount,
                minimum: minimum.max(want.amount.saturating_add(1)),
            }
        } else {
            Error::PacketLimitTooLow { max_packet }
        })
    }
}
