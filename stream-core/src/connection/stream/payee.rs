//! A stream's incoming money: its limit, its holds and the charges that wait for it.

use alloc::collections::VecDeque;

use super::MAX_CALLS;
use crate::{Error, Limit, config::Settings, refusal::Refusal};

pub(super) struct Charge {
    pub(super) serial: u64,
    wanted: u64,
    pub(super) received: u64,
}

pub(super) struct Payee {
    pub(super) received: u64,
    /// Awaiting the application.
    held: u64,
    limit: u64,
    pub(super) overshoot: u64,
    /// A limit with its overshoot, once that has been promised to a blocked sender.
    stretched: u64,
    /// Room that was made for charges that stopped waiting.
    spare: u64,
    was_overshot: bool,
    charges: VecDeque<Charge>,
}

impl Payee {
    pub(super) fn new(config: &Settings) -> Self {
        Self {
            received: 0,
            held: 0,
            limit: config.receive_max,
            overshoot: config.receive_overshoot,
            stretched: 0,
            spare: 0,
            was_overshot: false,
            charges: VecDeque::new(),
        }
    }

    pub(super) fn advertised(&self) -> u64 {
        self.limit.max(self.stretched)
    }

    /// What fits on top of `taken`.
    fn room_above(&self, taken: u64) -> u64 {
        let overshoot = if taken < self.limit { self.overshoot } else { 0 };
        self.limit.saturating_add(overshoot).max(self.stretched).saturating_sub(taken)
    }

    pub(super) fn room(&self) -> u64 {
        self.room_above(self.received + self.held)
    }

    /// Only the first overshoot of a limit is final: `ilp-protocol-stream` resends after an F99
    /// at once and forever, and backs off after a T99.
    pub(super) fn refuse(&mut self, amount: u64) -> Refusal {
        let is_only_held_up = amount <= self.room_above(self.received);
        if is_only_held_up || core::mem::replace(&mut self.was_overshot, true) {
            Refusal::for_now(Refusal::OVER_LIMIT.message).at(Limit::ReceiveMax)
        } else {
            Refusal::OVER_LIMIT
        }
    }

    /// A sender that never rounds up can use the overshoot only if it is advertised.
    pub(super) fn on_peer_blocked(&mut self) {
        if self.received < self.limit && self.limit - self.received <= self.overshoot {
            self.stretched = self.stretched.max(self.limit.saturating_add(self.overshoot));
        }
    }

    pub(super) fn hold(&mut self, amount: u64) {
        self.held += amount;
    }

    pub(super) fn release(&mut self, amount: u64) {
        self.held -= amount;
    }

    pub(super) fn credit(&mut self, mut amount: u64) {
        self.received += amount;
        for charge in &mut self.charges {
            let part = amount.min(charge.wanted - charge.received);
            charge.received += part;
            amount -= part;
            if amount == 0 {
                break;
            }
        }
        self.spare = self.spare.saturating_sub(amount);
    }

    pub(super) fn make_room(&mut self, amount: u64) {
        self.raise(self.limit.max(self.received).saturating_add(amount));
    }

    pub(super) fn set_limit(&mut self, limit: u64) -> Result<(), Error> {
        if limit < self.limit {
            return Err(Error::LimitLowered);
        }
        self.raise(limit);
        Ok(())
    }

    fn raise(&mut self, limit: u64) {
        self.was_overshot &= limit == self.limit;
        self.limit = limit;
    }

    pub(super) fn charge(&mut self, serial: u64, wanted: u64) -> Result<(), Error> {
        if self.charges.len() >= MAX_CALLS {
            return Err(Error::TooMany("charges are waiting on this stream"));
        }
        self.received.checked_add(wanted).ok_or(Error::Overflow)?;
        let reused = self.spare.min(wanted);
        self.spare -= reused;
        self.make_room(wanted - reused);
        self.charges.push_back(Charge { serial, wanted, received: 0 });
        Ok(())
    }

    pub(super) fn withdraw(&mut self, serial: u64) -> Option<Charge> {
        let index = self.charges.binary_search_by_key(&serial, |charge| charge.serial).ok()?;
        let charge = self.charges.remove(index)?;
        self.spare = self.spare.saturating_add(charge.wanted - charge.received);
        Some(charge)
    }

    pub(super) fn take_paid(&mut self) -> Option<Charge> {
        self.charges.front().filter(|charge| charge.received == charge.wanted)?;
        self.charges.pop_front()
    }

    pub(super) fn take_any(&mut self) -> Option<Charge> {
        self.charges.pop_front()
    }

    pub(super) fn trim(&mut self) {
        self.charges.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests;
