//! Doubt queries on their way to the writer. It answers them between its commits, so none of its own
//! is under way, and it knows which of its bookings may yet become void.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use ilp_stream_tokio::doubt_query::{Answer, Question};
use tokio::sync::{mpsc, oneshot};

use super::queue::Shared;
use crate::{Error, books::Inquiry, records::BatchId, store::Store};

/// The most queries that wait. Further ones fail, and their senders ask again.
const MAX_WAITING: usize = 1024;
const MAX_PER_COMMIT: usize = 64;
/// Queries keep every receiver from booking, and anybody can send them. So a commit of answers is
/// followed by a pause this many times as long, unless that commit was stuck.
const PAUSE_FACTOR: u32 = 4;
const MAX_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Query {
    pub(super) questions: Vec<Question>,
    pub(super) reply: oneshot::Sender<Result<Vec<Answer>, Error>>,
}

pub(super) struct Queries {
    inbox: mpsc::Receiver<Query>,
    not_before: Instant,
    /// Each lives while a packet of its batch has yet to be fulfilled or to join the voids.
    batches: Vec<Weak<BatchId>>,
}

impl Queries {
    pub(super) fn channel() -> (mpsc::Sender<Query>, Self) {
        let (sender, inbox) = mpsc::channel(MAX_WAITING);
        (sender, Self { inbox, not_before: Instant::now(), batches: Vec::new() })
    }

    /// The packets of `batch` count as undecided until the result and its clones are dropped.
    pub(super) fn watch(&mut self, batch: BatchId) -> Arc<BatchId> {
        let batch = Arc::new(batch);
        self.batches.retain(|batch| batch.strong_count() > 0);
        self.batches.push(Arc::downgrade(&batch));
        batch
    }

    /// Waits for queries whose turn has come. Cancel safe.
    pub(super) async fn next(&mut self, queries: &mut Vec<Query>) {
        if Instant::now() < self.not_before {
            tokio::time::sleep_until(self.not_before.into()).await;
        }
        self.inbox.recv_many(queries, MAX_PER_COMMIT).await;
    }

    pub(super) async fn answer(
        &mut self,
        mut queries: Vec<Query>,
        store: &mut Store,
        shared: &Shared,
    ) -> Result<(), Error> {
        queries.retain(|query| !query.reply.is_closed());
        if queries.is_empty() {
            return Ok(());
        }
        // In this order, since a booking joins the voids before it lets go of its batch.
        let open_batches = self.batches.iter().filter_map(|it| Some(*it.upgrade()?)).collect();
        let pending_voids = shared.voids().iter().map(|(id, _)| id.condition).collect();
        let questions = queries.iter().flat_map(|query| query.questions.clone()).collect();
        let began = Instant::now();
        let answers = store.answer(Inquiry { questions, open_batches, pending_voids }).await?;
        self.not_before = Instant::now() + MAX_PAUSE.min(began.elapsed() * PAUSE_FACTOR);
        let mut answers = answers.into_iter();
        for Query { questions, reply } in queries {
            let own: Vec<_> = answers.by_ref().take(questions.len()).collect();
            let own = own.into_iter().collect::<Option<_>>();
            drop(reply.send(own.ok_or_else(|| Error::failed("a packet is still being fulfilled"))));
        }
        Ok(())
    }
}
