//! One core state machine, and its timer.

use std::time::Duration;

use ilp_stream_core::{
    Connection, ConnectionId, Credentials, Instant, Now, Outcome, Payment, PrepareId,
    packet::Prepare, wire::Keys,
};

use super::agenda::{Agenda, Slot, Task};
use crate::{Direction, EndId, Site};

/// A timer spins if it fires this often within [`SPIN_TIME`] and nothing comes of it.
const SPIN_TIMEOUTS: u32 = 64;
const SPIN_TIME: Duration = Duration::from_millis(10);

pub(super) enum Machine {
    Client(Box<Connection>),
    Accepted(Box<Connection>, ConnectionId),
    Payment(Box<Payment>),
}

pub(super) struct End {
    pub(super) machine: Machine,
    /// `None` for a connection under credentials that the network has not seen.
    pub(super) credentials: Option<Credentials>,
    pub(super) keys: Option<Keys>,
    pub(super) is_alive: bool,
    pub(super) is_stirred: bool,
    timer: Option<(Instant, Slot)>,
    idle_timeouts: u32,
    idle_since: Instant,
}

impl End {
    pub(super) fn new(machine: Machine, credentials: Option<Credentials>) -> Self {
        Self {
            machine,
            keys: credentials.as_ref().map(|credentials| Keys::derive(credentials.secret())),
            credentials,
            is_alive: true,
            is_stirred: false,
            timer: None,
            idle_timeouts: 0,
            idle_since: Instant::START,
        }
    }

    pub(super) fn site(&self) -> Site {
        if let Machine::Accepted(..) = self.machine { Site::Receiver } else { Site::Clients }
    }

    pub(super) fn direction(&self) -> Direction {
        if self.site() == Site::Clients { Direction::Forward } else { Direction::Backward }
    }

    pub(super) fn connection(&mut self) -> Option<&mut Connection> {
        match &mut self.machine {
            Machine::Client(connection) | Machine::Accepted(connection, _) => Some(connection),
            Machine::Payment(_) => None,
        }
    }

    pub(super) fn poll_prepare(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        let prepare = match &mut self.machine {
            Machine::Client(end) | Machine::Accepted(end, _) => end.poll_prepare(now),
            Machine::Payment(end) => end.poll_prepare(now),
        }?;
        self.idle_timeouts = 0;
        Some(prepare)
    }

    pub(super) fn handle_reply(&mut self, now: Now, id: PrepareId, outcome: &Outcome) {
        match &mut self.machine {
            Machine::Client(end) | Machine::Accepted(end, _) => end.handle_reply(now, id, outcome),
            Machine::Payment(end) => end.handle_reply(now, id, outcome),
        }
    }

    /// Returns whether the timer spins.
    pub(super) fn handle_timeout(&mut self, now: Now) -> bool {
        self.timer = None;
        match &mut self.machine {
            Machine::Client(end) | Machine::Accepted(end, _) => end.handle_timeout(now),
            Machine::Payment(end) => end.handle_timeout(now),
        }
        if self.idle_timeouts == 0 || self.idle_since + SPIN_TIME < now.instant() {
            (self.idle_timeouts, self.idle_since) = (0, now.instant());
        }
        self.idle_timeouts += 1;
        self.idle_timeouts > SPIN_TIMEOUTS
    }

    pub(super) fn on_answer(&mut self) {
        self.idle_timeouts = 0;
    }

    pub(super) fn arm(&mut self, id: EndId, agenda: &mut Agenda) {
        let deadline = match &self.machine {
            _ if !self.is_alive => None,
            Machine::Client(end) | Machine::Accepted(end, _) => end.next_deadline(),
            Machine::Payment(end) => end.next_deadline(),
        };
        if deadline != self.timer.map(|(deadline, _)| deadline) {
            self.timer.into_iter().for_each(|(_, slot)| agenda.cancel(slot));
            self.timer = deadline.map(|at| (at, agenda.at(at, Task::Deadline(id))));
        }
    }
}
