//! The connectors, and the packets on their way through them.

use std::{collections::BTreeMap, time::Duration};

use ilp_stream_core::{
    Outcome, PrepareId,
    packet::{Address, Bytes, ErrorCode, Prepare, Reject, Reply},
};
use sha2::{Digest as _, Sha256};

use super::agenda::{Agenda, Slot, Task};
use crate::{
    Books, Connector, Digest, Direction, EndId, PacketNumber,
    action::{Fate, Plan, Return},
    connector::{Hold, Lane},
};

/// Who awaits a Prepare's reply.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    End(EndId, PrepareId),
    Raw,
    Copy,
}

struct Trip {
    origin: Origin,
    direction: Direction,
    prepare: Prepare,
    amount: u64,
    /// One for each connector that it has passed.
    holds: Vec<Hold>,
    plan: Plan,
    expiry: Option<Slot>,
}

pub(super) struct Hop {
    pub(super) settings: Connector,
    pub(super) lanes: [Lane; 2],
    pub(super) address: Address,
}

pub(super) struct Path {
    pub(super) hops: Vec<Hop>,
    pub(super) books: [Books; 2],
    pub(super) raw_replies: Vec<(PacketNumber, Reply)>,
    trips: BTreeMap<PacketNumber, Trip>,
    next_number: u64,
    digest: Sha256,
}

impl Path {
    pub(super) fn new(hops: Vec<Hop>) -> Self {
        Self {
            hops,
            books: Default::default(),
            raw_replies: Vec::new(),
            trips: BTreeMap::new(),
            next_number: 0,
            digest: Sha256::new(),
        }
    }

    pub(super) fn digest(&self) -> Digest {
        Digest(self.digest.clone().finalize().into())
    }

    pub(super) fn next_number(&self) -> PacketNumber {
        PacketNumber(self.next_number)
    }

    pub(super) fn send(
        &mut self,
        agenda: &mut Agenda,
        origin: Origin,
        direction: Direction,
        prepare: Prepare,
        mut plan: Plan,
    ) -> Result<(), String> {
        let bytes = self.carry(plan.replacement.take().unwrap_or(prepare).to_bytes());
        let prepare =
            Prepare::decode(bytes).map_err(|error| format!("a Prepare is malformed: {error}"))?;
        let copies = std::mem::take(&mut plan.copies);
        self.start(agenda, origin, direction, prepare.clone(), plan);
        for delay in copies {
            let plan = Plan { delay, ..Plan::default() };
            self.start(agenda, Origin::Copy, direction, prepare.clone(), plan);
        }
        Ok(())
    }

    fn carry(&mut self, bytes: Bytes) -> Bytes {
        self.digest.update(&bytes);
        bytes
    }

    fn start(
        &mut self,
        agenda: &mut Agenda,
        origin: Origin,
        direction: Direction,
        prepare: Prepare,
        plan: Plan,
    ) {
        let number = self.next_number();
        self.next_number += 1;
        self.books[direction as usize].prepares += 1;
        let mut expiry = None;
        match (&plan.fate, origin) {
            (Fate::Fails(outcome), Origin::End(end, id)) => {
                agenda.after(Duration::ZERO, Task::Tell(end, number, id, outcome.clone()));
                return;
            }
            (Fate::Fails(_) | Fate::Vanishes | Fate::FulfilledShort(_), _) => return,
            (Fate::Answered(reply), _) => {
                let one_way: Duration = self.hops.iter().map(|hop| hop.settings.delay).sum();
                agenda.after(one_way * 2, Task::Return(number, reply.clone()));
            }
            (Fate::Arrives | Fate::Expires, _) => {
                agenda.after(Duration::ZERO, Task::Advance(number));
                let left = prepare.expires_at.saturating_duration_since(agenda.wall(0));
                expiry = Some(agenda.after(left, Task::Expire(number)));
            }
        }
        let (amount, holds) = (prepare.amount, Vec::new());
        self.trips.insert(number, Trip { origin, direction, prepare, amount, holds, plan, expiry });
    }

    /// Moves a Prepare on by one connector. Gives it up when it has passed them all.
    pub(super) fn advance(
        &mut self,
        agenda: &mut Agenda,
        number: PacketNumber,
    ) -> Option<(Direction, Prepare)> {
        let trip = self.trips.get_mut(&number)?;
        let Some(hop) = hop_at(&mut self.hops, trip.direction, trip.holds.len()) else {
            if !trip.plan.delay.is_zero() {
                agenda.after(std::mem::take(&mut trip.plan.delay), Task::Advance(number));
                return None;
            }
            let arrives = matches!(trip.plan.fate, Fate::Arrives);
            return arrives.then(|| (trip.direction, trip.prepare.clone()));
        };
        let lane = &mut hop.lanes[trip.direction as usize];
        lane.books.prepares += 1;
        let admitted = if trip.prepare.expires_at <= agenda.wall(0) {
            Err(expired())
        } else {
            lane.admit(&hop.settings, trip.direction, agenda.now, trip.prepare.amount)
        };
        match admitted {
            Ok(hold) => {
                trip.prepare.amount = hold.outgoing;
                trip.holds.push(hold);
                agenda.after(hop.settings.delay, Task::Advance(number));
            }
            Err(reject) => {
                let reply = reject.with_triggered_by(hop.address.clone()).into();
                lane.books.count_reply(&reply, 0);
                // Even the first connector is some way off, or retries would take no time.
                let delay = if trip.holds.is_empty() { hop.settings.delay } else { Duration::ZERO };
                self.send_back(agenda, number, reply, delay);
            }
        }
        None
    }

    /// Takes the reply of the end that a Prepare of `amount` reached.
    pub(super) fn answer(
        &mut self,
        agenda: &mut Agenda,
        number: PacketNumber,
        (direction, amount): (Direction, u64),
        reply: &Reply,
    ) -> Result<(), String> {
        let reply = Reply::decode(self.carry(reply.to_bytes()))
            .map_err(|error| format!("a reply is malformed: {error}"))?;
        if let Reply::Fulfill(_) = reply {
            self.books[direction as usize].delivered += u128::from(amount);
        }
        self.send_back(agenda, number, reply, Duration::ZERO);
        Ok(())
    }

    fn send_back(
        &mut self,
        agenda: &mut Agenda,
        number: PacketNumber,
        reply: Reply,
        extra: Duration,
    ) {
        let Some(trip) = self.trips.get(&number) else { return };
        let hop = trip
            .holds
            .len()
            .checked_sub(1)
            .and_then(|at| hop_at(&mut self.hops, trip.direction, at));
        let delay = hop.map_or(Duration::ZERO, |hop| hop.settings.delay);
        agenda.after(delay + extra, Task::Return(number, reply));
    }

    /// Moves a reply back by one connector.
    pub(super) fn retreat(&mut self, agenda: &mut Agenda, number: PacketNumber, reply: Reply) {
        if self.release(number, &reply) > 0 {
            self.send_back(agenda, number, reply, Duration::ZERO);
        } else {
            self.finish(agenda, number, reply);
        }
    }

    /// Every connector lets go at once, and a reply that is still on its way is lost.
    pub(super) fn expire(&mut self, agenda: &mut Agenda, number: PacketNumber) {
        let Some(trip) = self.trips.get(&number) else { return };
        let Some(first) = hop_at(&mut self.hops, trip.direction, 0) else { return };
        let reply = expired().with_triggered_by(first.address.clone()).into();
        while self.release(number, &reply) > 0 {}
        self.finish(agenda, number, reply);
    }

    /// Settles a trip's last hold, and returns how many are left.
    fn release(&mut self, number: PacketNumber, reply: &Reply) -> usize {
        let Some(trip) = self.trips.get_mut(&number) else { return 0 };
        if let Some(hold) = trip.holds.pop()
            && let Some(hop) = hop_at(&mut self.hops, trip.direction, trip.holds.len())
        {
            hop.lanes[trip.direction as usize].settle(hold, reply);
        }
        trip.holds.len()
    }

    fn finish(&mut self, agenda: &mut Agenda, number: PacketNumber, reply: Reply) {
        let Some(Trip { origin, direction, amount, plan, expiry, .. }) = self.trips.remove(&number)
        else {
            return;
        };
        expiry.into_iter().for_each(|slot| agenda.cancel(slot));
        let reply = plan.alterations.into_iter().fold(reply, |reply, alter| alter(reply));
        self.books[direction as usize].count_reply(&reply, amount);
        let (end, id) = match origin {
            Origin::End(end, id) => (end, id),
            Origin::Raw => return self.raw_replies.push((number, reply)),
            Origin::Copy => return,
        };
        let outcome = match (plan.way_back, Reply::decode(self.carry(reply.to_bytes()))) {
            (Return::Silence, _) => return,
            (Return::Delivered, Ok(reply)) => Outcome::Reply(reply),
            (Return::Delivered, Err(error)) => Outcome::Lost(error.to_string()),
            (Return::BrokenLink, _) => Outcome::Lost("the link broke".into()),
        };
        let due = agenda.now + plan.reply_delay;
        let copies: Vec<_> =
            plan.reply_copies.iter().map(|&gap| (due + gap, outcome.clone())).collect();
        for (time, outcome) in [(due, outcome)].into_iter().chain(copies) {
            agenda.at(time, Task::Tell(end, number, id, outcome));
        }
    }
}

/// The connector that comes after `passed` others.
fn hop_at(hops: &mut [Hop], direction: Direction, passed: usize) -> Option<&mut Hop> {
    match direction {
        Direction::Forward => hops.get_mut(passed),
        Direction::Backward => hops.iter_mut().nth_back(passed),
    }
}

fn expired() -> Reject {
    Reject::new(ErrorCode::R00_TRANSFER_TIMED_OUT, "expired on the way")
}
