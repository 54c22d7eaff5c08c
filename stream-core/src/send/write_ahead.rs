//! Holds each Prepare with money back until the journal has its record.
//!
//! ```text
//! held ──its group is written──> recorded ──the link has room──> left ──> closed, or open for good
//!   └────────────────────────────────┴── too old, or sending has stopped ──> withheld, and unpaid
//! ```
//!
//! One group is written at a time, and whatever comes meanwhile makes up the next. Entries thus
//! become durable in order, so the records that a crash leaves open were all out at once.

use alloc::{
    collections::{BTreeMap, VecDeque},
    vec::Vec,
};
use core::time::Duration;

use ilpv4_packet::Prepare;

use crate::{
    Error, Instant, PrepareId,
    config::Settings,
    journal::{Entry, Record},
    time::earliest,
    totals::Fate,
};

/// No more money is planned while this many entries wait for a slow journal.
const MAX_QUEUED: usize = 16_384;

struct Held {
    id: PrepareId,
    prepare: Prepare,
    /// A Prepare that leaves with little time to live may be booked by the receiver and then
    /// expire on its way back. It is withheld once half of its life has gone.
    stale_at: Instant,
}

/// A group that the journal has been given.
struct Write {
    /// It has the record of every held Prepare before this one.
    covers_before: u64,
    overdue_at: Instant,
}

/// Why a held Prepare will never leave.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Withheld {
    Stale,
    Stopped,
}

pub(crate) struct WriteAhead {
    queued: Vec<Entry>,
    /// The records that have no outcome yet, by sequence.
    open: BTreeMap<u64, Record>,
    held: VecDeque<Held>,
    /// Held Prepares with a lower sequence have a durable record.
    recorded_before: u64,
    write: Option<Write>,
    /// It is never lifted, since nobody knows what the failed write has stored.
    failure: Option<Error>,
    patience: Duration,
    freshness: Duration,
}

impl WriteAhead {
    pub(super) fn new(config: &Settings) -> Self {
        Self {
            queued: Vec::new(),
            open: BTreeMap::new(),
            held: VecDeque::new(),
            recorded_before: 0,
            write: None,
            failure: None,
            patience: config.stall_timeout,
            freshness: config.packet_expiry / 2,
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Whether everything that can be written has been.
    pub(crate) fn is_idle(&self) -> bool {
        self.queued.is_empty() && self.write.is_none()
    }

    pub(super) fn is_behind(&self) -> bool {
        self.queued.len() >= MAX_QUEUED
    }

    pub(crate) fn add(&mut self, entry: Entry) {
        self.queued.extend(self.failure.is_none().then_some(entry));
    }

    pub(super) fn open(&mut self, id: PrepareId, record: Record) {
        self.open.insert(id.0, record);
        self.add(Entry::Opened(record));
    }

    /// Gives the Prepare back unless it has a record to wait for.
    pub(crate) fn hold(
        &mut self,
        now: Instant,
        (id, prepare): (PrepareId, Prepare),
    ) -> Option<(PrepareId, Prepare)> {
        if !self.open.contains_key(&id.0) {
            return Some((id, prepare));
        }
        self.held.push_back(Held { id, prepare, stale_at: now + self.freshness });
        None
    }

    /// The next Prepare whose record is durable.
    pub(crate) fn release(&mut self) -> Option<(PrepareId, Prepare)> {
        self.held.front().filter(|held| held.id.0 < self.recorded_before)?;
        self.held.pop_front().map(|held| (held.id, held.prepare))
    }

    /// The next Prepare that is never to leave.
    pub(super) fn withhold(
        &mut self,
        now: Instant,
        has_stopped: bool,
    ) -> Option<(PrepareId, Withheld)> {
        let why = match self.held.front()? {
            _ if has_stopped || self.failure.is_some() => Withheld::Stopped,
            held if held.stale_at <= now => Withheld::Stale,
            _ => return None,
        };
        self.held.pop_front().map(|held| (held.id, why))
    }

    pub(super) fn on_resolved(&mut self, sequence: u64, fate: Fate) {
        // A driver that reports on a Prepare which it was never given must not have it sent later.
        if self.held.front().is_some_and(|held| held.id.0 <= sequence) {
            self.held.retain(|held| held.id.0 != sequence);
        }
        if let Some(settlement) = fate.settlement()
            && let Some(record) = self.open.remove(&sequence)
        {
            self.add(Entry::Closed(record, settlement));
        }
    }

    pub(super) fn on_denied(&mut self, sequence: u64) {
        self.open.get(&sequence).copied().into_iter().for_each(|it| self.add(Entry::Denied(it)));
    }

    /// The next group, unless one is being written.
    pub(crate) fn next_group(&mut self, now: Instant) -> Option<Vec<Entry>> {
        if self.write.is_some() || self.queued.is_empty() {
            return None;
        }
        let covers_before = self.held.back().map_or(self.recorded_before, |held| held.id.0 + 1);
        self.write = Some(Write { covers_before, overdue_at: now + self.patience });
        Some(core::mem::take(&mut self.queued))
    }

    /// Takes the result of the write that is under way, if there is one.
    pub(crate) fn on_written(&mut self, result: Result<(), &str>) {
        match (self.write.take(), result) {
            (Some(write), Ok(())) => self.recorded_before = write.covers_before,
            (Some(_), Err(reason)) => self.fail(reason),
            (None, _) => {}
        }
    }

    /// Nothing more will be written.
    pub(crate) fn fail(&mut self, reason: &str) {
        self.failure.get_or_insert_with(|| Error::JournalFailed(crate::error::clip(reason).into()));
        (self.queued, self.write) = (Vec::new(), None);
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        if self.write.as_ref().is_some_and(|write| write.overdue_at <= now) {
            self.fail("a write did not end within the stall timeout");
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        earliest([
            self.held.front().map(|held| held.stale_at),
            self.write.as_ref().map(|write| write.overdue_at),
        ])
    }
}

#[cfg(test)]
mod tests;
