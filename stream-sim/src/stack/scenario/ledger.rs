//! A receiver's books, which survive its kills, and the hook that keeps them.

use std::time::Duration;

use ilp_stream_io::{AcceptError, Condition, Ticket};
use parking_lot::Mutex;

use super::stage::{Climate, Incident, Stage};
use crate::stack::Transfer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// The hook has booked it, and has not yet accepted it.
    Booked,
    Accepted,
    /// What `accept` said of the Fulfill.
    Answered(Result<(), AcceptError>),
}

struct Entry {
    condition: Condition,
    amount: u64,
    state: State,
}

pub(super) struct Ledger {
    /// The longest that a booking usually takes.
    write_time: Duration,
    entries: Mutex<Vec<Entry>>,
}

impl Ledger {
    pub(super) fn new(write_time: Duration) -> Self {
        Self { write_time, entries: Mutex::default() }
    }

    /// The hook: it books the money, and then accepts it.
    pub(super) async fn decide(&self, stage: &Stage, ticket: Ticket) {
        let is_troubled = stage.climate == Climate::Rough && !stage.is_calm();
        let (defers, is_late, write_time) = stage.world.roll(|dice| {
            let is_late = is_troubled && dice.chance(1);
            let time =
                if is_late { dice.millis(7000..=25_000) } else { dice.up_to(self.write_time) };
            (is_troubled && dice.chance(2), is_late, time)
        });
        if defers {
            stage.count(Incident::HookDeferred);
            return ticket.defer();
        }
        let Some(row) = self.book(&ticket) else {
            stage.count(Incident::Replay);
            return ticket.reject_replay();
        };
        if is_late {
            note!("FAULT a hook takes {write_time:?}");
            stage.count(Incident::HookLate);
        }
        stage.sleep(write_time).await;
        self.entries.lock()[row].state = State::Accepted;
        let amount = ticket.amount();
        let answer = stage.within(Duration::from_secs(120), "an accept", ticket.accept()).await;
        note!("accepted {amount}: {answer:?}");
        self.entries.lock()[row].state = State::Answered(answer);
    }

    /// Gives its row, unless the packet has one already.
    fn book(&self, ticket: &Ticket) -> Option<usize> {
        let (mut entries, condition) = (self.entries.lock(), ticket.condition());
        if entries.iter().any(|entry| entry.condition == condition) {
            return None;
        }
        entries.push(Entry { condition, amount: ticket.amount(), state: State::Booked });
        Some(entries.len() - 1)
    }

    /// Compares the entries with all that the connector paid to this receiver.
    pub(super) fn audit(&self, stage: &Stage, transfers: &[Transfer]) {
        let entries = self.entries.lock();
        for Transfer { condition, delivered, .. } in transfers {
            let is_booked =
                entries.iter().any(|it| (it.condition, it.amount) == (*condition, *delivered));
            check!(stage, is_booked, "rule 4: {delivered} was paid and never booked");
        }
        for Entry { condition, amount, state } in entries.iter() {
            let paid = transfers.iter().filter(|transfer| transfer.condition == *condition).count();
            let is_void = match state {
                State::Booked => true,
                State::Accepted => false,
                State::Answered(answer) => answer.is_err_and(AcceptError::is_void),
            };
            check!(stage, paid <= 1, "rule 4: a packet of {amount} was paid {paid} times");
            check!(stage, paid == 0 || !is_void, "tickets: {amount} was paid, and is {state:?}");
            // With no fault on the way, only a close can have lost a Fulfill.
            let is_kept = paid == 1 && *state == State::Answered(Ok(()));
            let is_sound = is_kept || stage.climate == Climate::Rough;
            check!(stage, is_sound, "close: {amount} was paid {paid} times, and is {state:?}");
        }
    }
}
