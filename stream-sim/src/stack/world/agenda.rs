//! The virtual clock, and what is to happen when.

use std::{collections::BTreeMap, task::Waker, time::Duration};

use super::tasks::HostId;

/// A time, and a number that keeps alarms of the same time in order.
pub(super) type AlarmId = (Duration, u64);

/// One end of a TCP connection.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) connection: u64,
    pub(super) side: usize,
}

impl End {
    pub(super) fn peer(self) -> Self {
        Self { side: 1 - self.side, ..self }
    }
}

pub(super) enum Alarm {
    Sleep(Waker),
    /// Something reaches this end of a connection.
    Readable(End),
    Writable(End),
    Resume(HostId),
}

#[derive(Default)]
pub(super) struct Agenda {
    now: Duration,
    alarms: BTreeMap<AlarmId, Alarm>,
    alarms_set: u64,
    /// To be woken once the lock is released.
    pub(super) woken: Vec<Waker>,
}

impl Agenda {
    pub(super) fn now(&self) -> Duration {
        self.now
    }

    pub(super) fn set(&mut self, at: Duration, alarm: Alarm) -> AlarmId {
        self.alarms_set += 1;
        self.alarms.insert((at, self.alarms_set), alarm);
        (at, self.alarms_set)
    }

    pub(super) fn get_mut(&mut self, id: AlarmId) -> Option<&mut Alarm> {
        self.alarms.get_mut(&id)
    }

    pub(super) fn cancel(&mut self, id: AlarmId) -> Option<Alarm> {
        self.alarms.remove(&id)
    }

    pub(super) fn next_at(&self) -> Option<Duration> {
        self.alarms.first_key_value().map(|(&(at, _), _)| at)
    }

    pub(super) fn advance_to(&mut self, at: Duration) {
        self.now = self.now.max(at);
    }

    pub(super) fn pop_due(&mut self) -> Option<Alarm> {
        self.alarms.first_entry().filter(|first| first.key().0 <= self.now).map(|due| due.remove())
    }
}
