//! The `should_fulfill` hook: commit, then fulfil, then record a Fulfill that never left.

use std::{sync::Arc, time::Instant};

use ilp_stream_tokio::{AcceptError, Runtime, Ticket};

use super::{
    memory::MemoryTotals,
    metrics::{Metrics, Outcome},
};
use crate::ledger::{CounterKey, Entry, Ledger, NotBooked};

/// What a receiver keeps of its packets.
pub(super) enum Books {
    Ledger(Ledger),
    /// Receipt totals alone, for a stateless receiver.
    Memory(MemoryTotals),
    /// Connections keep their own totals.
    None,
}

pub(super) struct Hook {
    pub(super) books: Books,
    pub(super) metrics: Arc<Metrics>,
    pub(super) clock: Arc<dyn Runtime>,
}

impl Hook {
    pub(super) async fn decide(self: Arc<Self>, ticket: Ticket) {
        let (began, amount) = (Instant::now(), ticket.amount());
        let outcome = match &self.books {
            Books::Ledger(ledger) => self.book(ledger, ticket).await,
            Books::Memory(totals) => {
                let shares = CounterKey::shares_of(&ticket);
                let added = totals.add(&shares);
                let outcome = outcome_of(ticket.accept_with_totals(added.clone()).await);
                totals.settle(&shares, &added, outcome == Outcome::Void);
                outcome
            }
            Books::None => outcome_of(ticket.accept().await),
        };
        self.metrics.record(outcome, amount, began.elapsed());
    }

    /// A packet that is neither booked nor a replay has its ticket dropped, which rejects it with
    /// T99 and leaves the connection open.
    async fn book(&self, ledger: &Ledger, ticket: Ticket) -> Outcome {
        let entry = Entry::new(&ticket, self.clock.timestamp());
        let mut booking = match ledger.book(entry, Instant::now() + ticket.time_left()).await {
            Ok(booking) => booking,
            Err(NotBooked::Replay) => {
                ticket.reject_replay();
                return Outcome::Replay;
            }
            Err(NotBooked::Lapsed) => return Outcome::Lapsed,
            Err(NotBooked::Busy) => return Outcome::Busy,
            Err(NotBooked::Unavailable) => return Outcome::Unavailable,
        };
        let (condition, totals) = (ticket.condition(), std::mem::take(&mut booking.totals));
        let outcome = outcome_of(ticket.accept_with_totals(totals).await);
        match outcome {
            Outcome::Void => booking.void(),
            Outcome::Unconfirmed => tracing::warn!(
                condition = %hex::encode(condition.as_bytes()),
                "the link failed while writing a Fulfill; its booking stands, so reconcile it"
            ),
            _ => {}
        }
        outcome
    }
}

fn outcome_of(accepted: Result<(), AcceptError>) -> Outcome {
    match accepted {
        Ok(()) => Outcome::Fulfilled,
        Err(error) if error.is_void() => Outcome::Void,
        Err(_) => Outcome::Unconfirmed,
    }
}
