//! The `should_fulfill` hook: it keeps whatever books there are, and counts.

use std::{sync::Arc, time::Instant};

use ilp_stream_ledger::{Bookkeeper, Outcome};
use ilp_stream_tokio::{AcceptError, Ticket};

use super::{
    arrivals::Arrivals,
    memory::{self, MemoryTotals},
    metrics::Metrics,
};

/// What a receiver keeps of its packets.
pub(super) enum Books {
    Ledger(Bookkeeper),
    /// Receipt totals alone, for a stateless receiver.
    Memory(MemoryTotals),
    /// Connections keep their own totals.
    None,
}

pub(super) struct Hook {
    pub(super) books: Books,
    pub(super) metrics: Arc<Metrics>,
    pub(super) arrivals: Arc<Arrivals>,
}

impl Hook {
    pub(super) async fn decide(self: Arc<Self>, ticket: Ticket) {
        let (began, amount) = (Instant::now(), ticket.amount());
        let tag = ticket.tag().unwrap_or_default().to_owned();
        let outcome = match &self.books {
            Books::Ledger(bookkeeper) => bookkeeper.book(ticket).await,
            Books::Memory(totals) => {
                let shares = memory::shares_of(&ticket);
                let added = totals.add(&shares);
                let outcome = outcome_of(ticket.accept_with_totals(added.clone()).await);
                totals.settle(&shares, &added, outcome == Outcome::Void);
                outcome
            }
            Books::None => outcome_of(ticket.accept().await),
        };
        self.metrics.record(outcome, amount, began.elapsed());
        if outcome.is_received() {
            self.arrivals.add(tag, amount);
        }
    }
}

fn outcome_of(accepted: Result<(), AcceptError>) -> Outcome {
    match accepted {
        Ok(()) => Outcome::Fulfilled,
        Err(error) if error.is_void() => Outcome::Void,
        Err(_) => Outcome::Unconfirmed,
    }
}
