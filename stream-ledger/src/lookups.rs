//! Lookups of tags. One query runs at a time, and those that come during it share the next.
//!
//! No lookup joins a query that has begun, so each sees all that was committed before it was made.

use std::sync::{Mutex, PoisonError};

use tokio::sync::{mpsc, oneshot};

use crate::{Error, Ledger, books::now, invoice::TagState, store::PAGE_LEN};

type Lookup = (String, oneshot::Sender<Result<TagState, Error>>);

#[derive(Default)]
pub(crate) struct Lookups {
    /// The latest group. It takes lookups until it is full or has its turn.
    group: Mutex<Option<mpsc::Sender<Lookup>>>,
    turn: tokio::sync::Mutex<()>,
}

impl Ledger {
    pub(crate) async fn tag_state(&self, tag: &str) -> Result<TagState, Error> {
        let (reply, answer) = oneshot::channel();
        self.join_group((tag.into(), reply));
        let mut state =
            answer.await.map_err(|_| Error::failed("the lookup's task has stopped"))??;
        if let Some(invoice) = &mut state.invoice {
            invoice.review(now());
        }
        Ok(state)
    }

    /// A group has a task of its own, so that it does not depend on any one caller.
    fn join_group(&self, lookup: Lookup) {
        let mut group = self.lookups().group.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(place) = group.as_ref().and_then(|group| group.try_reserve().ok()) {
            return place.send(lookup);
        }
        let (sender, inbox) = mpsc::channel(PAGE_LEN);
        group.insert(sender).try_send(lookup).ok();
        tokio::spawn(serve(self.clone(), inbox));
    }
}

async fn serve(ledger: Ledger, mut inbox: mpsc::Receiver<Lookup>) {
    let (turn, mut group) = (ledger.lookups().turn.lock().await, Vec::new());
    inbox.close();
    while let Some(lookup) = inbox.recv().await {
        group.push(lookup);
    }
    // While the database is stuck, groups that everybody has given up on must not pile up.
    group.retain(|(_, reply)| !reply.is_closed());
    if group.is_empty() {
        return;
    }
    let tags = group.iter().map(|(tag, _)| tag.clone()).collect();
    let found = ledger.with_store(async |store| store.tag_states(tags).await).await;
    drop(turn);
    // Whoever hears the answer may drop the last handle, and expect the file to be closed.
    drop(ledger);
    for (tag, reply) in group {
        let state = found.as_ref().map(|found| found.get(&tag).cloned()).map_err(Error::clone);
        reply.send(state.and_then(|it| it.unwrap_or_else(|| Err(Error::damaged("table"))))).ok();
    }
}
