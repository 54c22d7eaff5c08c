//! The virtual clock, and what is due when.

use std::{collections::BTreeMap, time::Duration};

use ilp_stream_core::{
    Instant, Outcome, PrepareId,
    packet::{Reply, Timestamp},
};

use crate::{EndId, PacketNumber};

/// The wall time at which every network starts: 2027-01-15T08:00:00Z.
const EPOCH_MILLIS: i64 = 1_800_000_000_000;

pub(super) enum Task {
    /// A Prepare reaches the next connector, or its destination.
    Advance(PacketNumber),
    /// A reply reaches the last connector that holds its Prepare.
    Return(PacketNumber, Reply),
    Expire(PacketNumber),
    Tell(EndId, PacketNumber, PrepareId, Outcome),
    Deadline(EndId),
    Timer(u64),
}

/// A task's time, and its place among those of the same time.
pub(super) type Slot = (Instant, u64);

#[derive(Default)]
pub(super) struct Agenda {
    pub(super) now: Instant,
    tasks: BTreeMap<Slot, Task>,
    added: u64,
}

impl Agenda {
    pub(super) fn wall(&self, offset_millis: i64) -> Timestamp {
        let elapsed = self.now.since_start().as_millis() as i64;
        Timestamp::from_unix_millis((EPOCH_MILLIS + elapsed).saturating_add(offset_millis))
    }

    pub(super) fn at(&mut self, time: Instant, task: Task) -> Slot {
        self.added += 1;
        let slot = (time.max(self.now), self.added);
        self.tasks.insert(slot, task);
        slot
    }

    pub(super) fn after(&mut self, delay: Duration, task: Task) -> Slot {
        self.at(self.now + delay, task)
    }

    pub(super) fn cancel(&mut self, slot: Slot) {
        self.tasks.remove(&slot);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Jumps to the next task, unless that is after `limit`.
    pub(super) fn next(&mut self, limit: Instant) -> Option<Task> {
        let entry = self.tasks.first_entry().filter(|entry| entry.key().0 <= limit)?;
        self.now = entry.key().0;
        Some(entry.remove())
    }
}
