//! The only way to a [`Plan`], whose packets keep money rules 6 and 10.
//!
//! It goes by samples alone, and by no estimate of the rate. A path is steady while its rates and
//! its packet limit stay the same. On such a path an amount that is no larger than one which got
//! through gets through too. It delivers no less than any smaller sample, and no more than any
//! larger one. So every packet of a plan is paid, and together they reach the goal (rule 10).
//!
//! Only a plan's last packet may round down. The budget sends that one after all others are paid,
//! and allows no later plan another (rule 6).

use alloc::vec::Vec;

use super::problem::{Goal, Problem, Rounding};
use crate::Ratio;

/// One packet's money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Portion {
    pub(crate) amount: u64,
    /// The least that must arrive for the receiver to fulfil it. It is never zero.
    pub(crate) minimum: u64,
    pub(crate) rounds_down: bool,
}

impl Portion {
    /// A packet that meets the floor in full (rule 6).
    pub(crate) fn strict(amount: u64, floor: Ratio) -> Self {
        Self { amount, minimum: floor.mul_ceil(amount).max(1), rounds_down: false }
    }

    /// The packet of `amount` with the highest minimum that `arrives` meets, if there is one.
    pub(crate) fn within(
        amount: u64,
        floor: Ratio,
        arrives: u64,
        rounding: Rounding,
    ) -> Option<Self> {
        let strict = Self::strict(amount, floor);
        // A minimum that does not fit in 64 bits would be cut down to one below the floor.
        if amount == 0 || strict.minimum == u64::MAX && floor.mul_overflows(amount) {
            return None;
        }
        if arrives >= strict.minimum {
            return Some(strict);
        }
        let minimum = floor.mul_floor(amount).max(1);
        let may_round = rounding == Rounding::LastPacket && arrives >= minimum;
        may_round.then_some(Self { amount, minimum, rounds_down: true })
    }
}

/// So many packets of one amount.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Run {
    pub(super) amount: u64,
    pub(super) count: u64,
}

/// So many packets that are still to leave, and the least that each delivers.
#[derive(Clone, Copy, Debug)]
struct Packets {
    portion: Portion,
    arrives: u64,
    count: u64,
}

/// Packets that are known to pass, in the order in which they leave.
#[derive(Debug)]
pub(crate) struct Plan {
    packets: Vec<Packets>,
    /// The least that the packets deliver which are still to leave.
    arrives: u64,
}

impl Plan {
    /// `runs` are in order, and the last has one packet unless the goal is a part.
    pub(super) fn verify(runs: &[Run], problem: &Problem<'_>) -> Option<Self> {
        let Problem { samples, floor, job, .. } = *problem;
        let (mut packets, mut sent, mut least, mut most) = (Vec::new(), 0u64, 0u64, 0u64);
        for (index, &Run { amount, count }) in runs.iter().enumerate().filter(|it| it.1.count > 0) {
            let is_last = index + 1 == runs.len() && count == 1;
            let rounding = if is_last { job.rounding } else { Rounding::Never };
            let arrives = Some(samples.at_least(amount)).filter(|_| amount <= problem.passed)?;
            let mut portion = Portion::within(amount, floor, arrives, rounding)?;
            // Should the rate fall, a delivery's last packet fails and does not leave a rest that is too small.
            // The packet meets that minimum if the goal is reached, which is checked below.
            if let (true, Some(due)) = (is_last, problem.due()) {
                portion.minimum = portion.minimum.max(due.checked_sub(least)?);
            }
            sent = sent.checked_add(amount.checked_mul(count)?)?;
            least = least.checked_add(arrives.checked_mul(count)?)?;
            most = most.saturating_add(samples.at_most(amount).saturating_mul(count));
            packets.push(Packets { portion, arrives, count });
        }
        let is_reached = match job.goal {
            Goal::Send => sent == job.budget,
            Goal::Deliver(due) | Goal::Fill(due) => least >= due,
            Goal::Part => sent > 0,
        };
        (is_reached && sent <= job.budget && most <= job.room)
            .then_some(Self { packets, arrives: least })
    }

    pub(crate) fn next(&self) -> Option<Portion> {
        self.packets.iter().find(|it| it.count > 0).map(|it| it.portion)
    }

    pub(crate) fn packet_count(&self) -> u64 {
        self.packets.iter().map(|it| it.count).sum()
    }

    pub(crate) fn arrives(&self) -> u64 {
        self.arrives
    }

    /// Whether a packet of `amount` was planned to deliver `arrived`.
    pub(super) fn expects(&self, amount: u64, arrived: u64) -> bool {
        self.packets.iter().any(|it| (it.portion.amount, it.arrives) == (amount, arrived))
    }

    /// Takes off the next packet, and returns whether that was `portion`.
    pub(super) fn take(&mut self, portion: Portion) -> bool {
        let next = self.packets.iter_mut().find(|it| it.count > 0);
        let Some(next) = next.filter(|it| it.portion == portion) else { return false };
        next.count -= 1;
        self.arrives = self.arrives.saturating_sub(next.arrives);
        true
    }

    /// Takes back a packet that was not paid, and returns whether it was one of this plan's. An
    /// earlier plan's may be the same, so there can come to be more than were verified.
    pub(super) fn put_back(&mut self, portion: Portion) -> bool {
        let Some(run) = self.packets.iter_mut().find(|it| it.portion == portion) else {
            return false;
        };
        run.count += 1;
        self.arrives = self.arrives.saturating_add(run.arrives);
        true
    }
}
