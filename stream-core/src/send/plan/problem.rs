//! What is to be planned, and all that planning may go by.

use core::time::Duration;

use crate::{
    Ratio,
    config::Settings,
    send::path::{Path, RateBounds, Samples},
};

/// What packets are planned under.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) rate: RateBounds,
    pub(crate) floor: Ratio,
    /// How long the path may be probed before money is refused. It is the stall timeout.
    pub(crate) patience: Duration,
}

/// Whether a packet's minimum may round down (money rule 6).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    /// That of the last packet may.
    LastPacket,
    Never,
}

impl Rounding {
    pub(crate) fn of(config: &Settings) -> Self {
        if config.round_down { Self::LastPacket } else { Self::Never }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Send the whole budget.
    Send,
    /// Deliver this much, and go over only by what the last packet's last unit brings.
    Deliver(u64),
    /// Deliver from this much up to the room, even if that takes more packets.
    Fill(u64),
    /// Send some of the budget, with no thought for the rest.
    Part,
}

/// Money that is waiting to leave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub(crate) goal: Goal,
    /// The most that may be sent.
    pub(crate) budget: u64,
    /// The most that may arrive.
    pub(crate) room: u64,
    pub(crate) rounding: Rounding,
    /// Whether some of the money has been paid. Any split is then better than stopping part-paid.
    pub(crate) has_begun: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub(super) samples: &'a Samples,
    /// The largest amount that is known to get through.
    pub(super) passed: u64,
    /// The most that one packet can carry, as far as is known.
    pub(super) limit: u64,
    /// Whether that is a connector's limit or our own, and not only the range of 64 bits.
    pub(super) has_limit: bool,
    /// The largest packet that is looked at. Liquidity can make it less than the limit.
    pub(super) size: u64,
    pub(super) rate: RateBounds,
    pub(super) floor: Ratio,
    pub(super) job: Job,
}

impl<'a> Problem<'a> {
    pub(crate) fn new(path: &'a Path, Terms { rate, floor, .. }: Terms, job: Job) -> Self {
        let (samples, passed, limit) = (path.samples(), path.passed(), path.packet_limit());
        let (size, has_limit) = (path.preferred_size(), path.stated_limit() < u64::MAX);
        Self { samples, passed, limit, has_limit, size, rate, floor, job }
    }

    /// What is to arrive, unless the goal is in our own units.
    pub(super) fn due(&self) -> Option<u64> {
        if let Goal::Deliver(due) | Goal::Fill(due) = self.job.goal { Some(due) } else { None }
    }

    /// Whether parts are worth trying where the whole does not pass. They can do better only by
    /// gaining from a connector's rounding, which a new payment does not count on.
    pub(super) fn takes_any_split(&self) -> bool {
        self.job.has_begun || matches!(self.job.goal, Goal::Fill(_))
    }

    /// What the packets must add up to, in the goal's units.
    pub(super) fn total(&self) -> u64 {
        self.due().unwrap_or(self.job.budget)
    }

    /// What all of the packets are likely to carry.
    pub(crate) fn cost(&self) -> u64 {
        match self.job.goal {
            Goal::Send => self.job.budget,
            // Where steps are coarse, an amount that the rate calls enough may be known to fall short.
            Goal::Deliver(due) | Goal::Fill(due) => {
                self.rate.low.div_ceil(due).max(self.samples.around(due).0.sent.saturating_add(1))
            }
            Goal::Part => self.most_for_part().min(self.size),
        }
    }

    pub(super) fn fewest_packets(&self) -> u64 {
        self.cost().min(self.job.budget).div_ceil(self.size.max(1)).max(1)
    }

    /// The largest amount that the budget allows and that is likely to fit in the room.
    pub(super) fn most_for_part(&self) -> u64 {
        let Job { budget, room, .. } = self.job;
        room.checked_add(1).map_or(budget, |over| budget.min(self.rate.low.div_ceil(over) - 1))
    }

    /// The largest amount that may be paid for `arrived`.
    pub(super) fn most_for(&self, arrived: u64, rounding: Rounding) -> u64 {
        match rounding {
            _ if arrived == 0 => 0,
            Rounding::Never => self.floor.div_floor(arrived),
            // At the end of the range this saturates, and would fall below the strict bound.
            Rounding::LastPacket => (self.floor.div_ceil(arrived.saturating_add(1)) - 1)
                .max(self.floor.div_floor(arrived)),
        }
    }
}

impl Terms {
    /// What a packet of `amount` will deliver, or else the best guess.
    pub(crate) fn likely(self, samples: &Samples, amount: u64) -> u64 {
        likely(samples, self.rate, amount)
    }
}

pub(super) fn likely(samples: &Samples, rate: RateBounds, amount: u64) -> u64 {
    rate.low.mul_floor(amount).clamp(samples.at_least(amount), samples.at_most(amount))
}
