//! Calls of the application's books, to answer senders' doubt queries.

use std::{fmt, panic::AssertUnwindSafe, pin::pin};

use futures_util::{
    FutureExt,
    future::{Either, select},
};
use ilp_stream_core::doubt_query::{Answer, BooksId, DoubtQuery, Question};
use ilpv4_packet::Reply;

use crate::{node::Node, random::rng, runtime::BoxFuture, wait::Latch};

type Call = Box<dyn Fn(Vec<Question>) -> BoxFuture<Option<Vec<Answer>>> + Send + Sync>;

pub(super) struct Books {
    pub(super) id: BooksId,
    call: Call,
}

impl Books {
    pub(super) fn new<F, E>(
        id: BooksId,
        call: impl Fn(Vec<Question>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<Answer>, E>> + Send + 'static,
        E: fmt::Display,
    {
        let logged = |answers: Result<_, E>| {
            answers.inspect_err(|error| tracing::debug!(%error, "a doubt query failed")).ok()
        };
        Self { id, call: Box::new(move |questions| Box::pin(call(questions).map(logged))) }
    }

    /// A call that fails, panics, is late or meets `stopped` gives T99. Dropping it is safe, since a
    /// bar that nobody hears of only keeps a packet out.
    pub(super) async fn answer(&self, query: DoubtQuery, node: &Node, stopped: &Latch) -> Reply {
        let questions = query.questions().to_vec();
        let call = pin!(AssertUnwindSafe(async { (self.call)(questions).await }).catch_unwind());
        let answers =
            match stopped.unless_set(select(call, node.sleep_until(query.deadline()))).await {
                Some(Either::Left((answers, _))) => answers.ok().flatten(),
                _ => None,
            };
        query.answer(answers.as_deref(), &mut rng())
    }
}
