//! A stream's incoming money: its limit, its holds, the calls that wait for it, and what none has claimed.

use alloc::collections::VecDeque;
use core::time::Duration;

use super::MAX_CALLS;
use crate::{Error, Instant, config::Settings, refusal::Refusal};

/// A debit keeps room open for so many more of its amount, so that they need no round trip.
const DEBITS_AHEAD: u64 = 2;
/// It makes room for at most about so many, for a peer that has no packet small enough for fewer.
const MOST_DEBITS_AHEAD: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// It counts only money that arrives while it waits, and keeps what has if it fails.
    Charge,
    /// It takes from the prepaid balance too, and gives all back if it fails.
    Debit,
}

pub(super) struct Charge {
    pub(super) serial: u64,
    kind: Kind,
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
    /// What has arrived and counts towards no call.
    pub(super) prepaid: u64,
    /// The least room that debits keep open, once the peer has had no packet small enough for less.
    least_ahead: u64,
    /// Since when the peer has said that it is blocked, with no change to the limit or the total.
    peer_blocked_since: Option<Instant>,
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
            prepaid: 0,
            least_ahead: 0,
            peer_blocked_since: None,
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
            Refusal::OVER_LIMIT.for_the_moment()
        } else {
            Refusal::OVER_LIMIT
        }
    }

    pub(super) fn on_peer_blocked(&mut self, now: Instant) {
        // Small packets lose too much to rounding, so a debit of a few units needs room for a larger
        // one. The first such frame may be older than the limit, but its reply has stated that.
        if let Some(debit) = self.charges.iter().find(|it| it.kind == Kind::Debit)
            && let Some(room) = self.unfillable_room(now, Duration::ZERO)
            && room / debit.wanted.max(1) < MOST_DEBITS_AHEAD / 2
        {
            self.least_ahead = room.saturating_mul(2);
            return self.raise(self.received.saturating_add(self.least_ahead));
        }
        self.peer_blocked_since.get_or_insert(now);
        // A sender that never rounds up can use the overshoot only if it is advertised.
        if self.received < self.limit && self.limit - self.received <= self.overshoot {
            self.stretched = self.stretched.max(self.limit.saturating_add(self.overshoot));
        }
    }

    /// The room, if the peer has been blocked in front of it for `patience`. It has long since heard
    /// of the limit then, so it has no packet that fits.
    pub(super) fn unfillable_room(&self, now: Instant, patience: Duration) -> Option<u64> {
        let room = self.limit.saturating_sub(self.received);
        let is_stuck = self.peer_blocked_since.is_some_and(|since| since + patience <= now);
        (is_stuck && room > 0 && self.held == 0).then_some(room)
    }

    pub(super) fn hold(&mut self, amount: u64) {
        self.held += amount;
    }

    pub(super) fn release(&mut self, amount: u64) {
        self.held -= amount;
    }

    pub(super) fn credit(&mut self, amount: u64) {
        (self.received, self.peer_blocked_since) = (self.received + amount, None);
        let unclaimed = self.share_out(amount, |_| true);
        self.spare = self.spare.saturating_sub(unclaimed);
    }

    /// Counts `amount` towards the calls that `may_claim` it, in order. The rest is prepaid, and is returned.
    fn share_out(&mut self, mut amount: u64, may_claim: fn(Kind) -> bool) -> u64 {
        for charge in self.charges.iter_mut().filter(|charge| may_claim(charge.kind)) {
            let part = amount.min(charge.wanted - charge.received);
            charge.received += part;
            amount -= part;
            if amount == 0 {
                break;
            }
        }
        self.prepaid += amount;
        amount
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
        self.peer_blocked_since.take_if(|_| limit != self.limit);
        self.limit = limit;
    }

    fn admit(&self, wanted: u64) -> Result<(), Error> {
        if self.charges.len() >= MAX_CALLS {
            return Err(Error::TooMany("charges are waiting on this stream"));
        }
        self.received.checked_add(wanted).map(drop).ok_or(Error::Overflow)
    }

    pub(super) fn charge(&mut self, serial: u64, wanted: u64) -> Result<(), Error> {
        self.admit(wanted)?;
        let reused = self.spare.min(wanted);
        self.spare -= reused;
        self.make_room(wanted - reused);
        self.charges.push_back(Charge { serial, kind: Kind::Charge, wanted, received: 0 });
        Ok(())
    }

    pub(super) fn debit(&mut self, serial: u64, wanted: u64) -> Result<(), Error> {
        let received = self.prepaid.min(wanted);
        self.admit(wanted - received)?;
        self.prepaid -= received;
        self.charges.push_back(Charge { serial, kind: Kind::Debit, wanted, received });
        let ahead = wanted.saturating_mul(DEBITS_AHEAD).max(self.least_ahead);
        let ahead = ahead.saturating_sub(self.prepaid);
        let awaited = self.charges.iter().map(|it| it.wanted - it.received);
        let limit = awaited.chain([ahead]).fold(self.received, u64::saturating_add);
        self.raise(limit.max(self.limit));
        Ok(())
    }

    pub(super) fn withdraw(&mut self, serial: u64) -> Option<Charge> {
        let index = self.charges.binary_search_by_key(&serial, |charge| charge.serial).ok()?;
        let mut charge = self.charges.remove(index)?;
        match charge.kind {
            Kind::Charge => self.spare = self.spare.saturating_add(charge.wanted - charge.received),
            Kind::Debit => {
                _ = self.share_out(core::mem::take(&mut charge.received), |it| it == Kind::Debit)
            }
        }
        Some(charge)
    }

    pub(super) fn take_paid(&mut self) -> Option<Charge> {
        self.charges.front().filter(|charge| charge.received == charge.wanted)?;
        self.charges.pop_front()
    }

    pub(super) fn take_any(&mut self) -> Option<Charge> {
        self.withdraw(self.charges.front()?.serial)
    }

    pub(super) fn trim(&mut self) {
        self.charges.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests;
