//! The `should_fulfill` hook: it keeps whatever books there are, and counts.

use std::{sync::Arc, time::Instant};

use ilp_stream_ledger::{Bookkeeper, Outcome};
use ilp_stream_tokio::{AcceptError, Ticket};

use super::{
    arrivals::Arrivals,
    memory::{self, MemoryTotals},
    metrics::Metrics,
};

pub(super) struct Hook {
    pub(super) bookkeeper: Option<Bookkeeper>,
    /// The receipt totals of a stateless receiver with no ledger. Connections keep their own.
    pub(super) totals: Option<MemoryTotals>,
    pub(super) metrics: Metrics,
    pub(super) arrivals: Arc<Arrivals>,
}

impl Hook {
    pub(super) async fn decide(self: Arc<Self>, ticket: Ticket) {
        let (began, amount) = (Instant::now(), ticket.amount());
        let tag = ticket.tag().unwrap_or_default().to_owned();
        let outcome = match (&self.bookkeeper, &self.totals) {
            (Some(bookkeeper), _) => bookkeeper.book(ticket).await,
            (None, Some(totals)) => {
                let shares = memory::shares_of(&ticket);
                let added = totals.add(&shares);
                let outcome = outcome_of(ticket.accept_with_totals(added.clone()).await);
                totals.settle(&shares, &added, outcome == Outcome::Void);
                outcome
            }
            (None, None) => outcome_of(ticket.accept().await),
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
