//! A payment cut into packets of a few sizes.

use alloc::vec::Vec;

use crate::{Ratio, config::Settings};

/// One packet's money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Portion {
    pub(crate) amount: u64,
    /// The least that must arrive for the receiver to fulfil it. It is never zero.
    pub(crate) minimum: u64,
    pub(crate) rounds_down: bool,
}

impl Portion {
    /// A packet that meets the floor in full (money rule 6).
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
        if strict.minimum == u64::MAX && floor.mul_overflows(amount) {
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

/// What to do with a remainder that fits in one packet but rounds to less than the floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    /// It is the last packet of a payment, so its minimum may round down.
    LastPacket,
    /// Send the part of it that meets the floor, and keep the rest.
    Never,
}

impl Rounding {
    pub(crate) fn of(config: &Settings) -> Self {
        if config.round_down { Self::LastPacket } else { Self::Never }
    }
}

/// So many packets of one amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) amount: u64,
    pub(crate) count: u64,
}

/// `total` in `count` packets that differ by one unit at most, the larger ones first.
pub(super) fn evenly(total: u64, count: u64) -> impl Iterator<Item = Run> {
    let (amount, larger) =
        (total.checked_div(count).unwrap_or(0), total.checked_rem(count).unwrap_or(0));
    let runs = [
        Run { amount: amount.saturating_add(1), count: larger },
        Run { amount, count: count - larger },
    ];
    runs.into_iter().filter(|run| run.count > 0)
}

/// The packets of a payment that have not left, in the order in which they will.
#[derive(Clone, Debug, Default)]
pub(crate) struct Split {
    /// Each packet with the number of its kind. One that rounds down stands alone, at the end.
    packets: Vec<(Portion, u64)>,
}

impl Split {
    pub(crate) fn push(&mut self, portion: Portion, count: u64) {
        self.packets.extend((count > 0).then_some((portion, count)));
    }

    pub(crate) fn next(&self) -> Option<Portion> {
        self.packets.first().map(|&(portion, _)| portion)
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = Run> {
        self.packets.iter().map(|&(Portion { amount, .. }, count)| Run { amount, count })
    }

    pub(crate) fn packet_count(&self) -> u64 {
        self.runs().map(|run| run.count).sum()
    }

    /// Takes off the next packet, and returns whether that was `portion`.
    pub(crate) fn take(&mut self, portion: Portion) -> bool {
        match self.packets.first_mut() {
            Some((next, _)) if *next != portion => return false,
            Some((_, count @ 2..)) => *count -= 1,
            Some(_) => drop(self.packets.remove(0)),
            None => return false,
        }
        true
    }

    /// Takes back a packet that was not paid.
    pub(crate) fn put_back(&mut self, portion: Portion) {
        match self.packets.iter_mut().find(|(known, _)| *known == portion) {
            Some((_, count)) => *count += 1,
            None if portion.rounds_down => self.packets.push((portion, 1)),
            None => self.packets.insert(0, (portion, 1)),
        }
    }
}

impl AsRef<Self> for Split {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl AsMut<Self> for Split {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

#[cfg(test)]
mod tests;
