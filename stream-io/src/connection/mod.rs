//! The handles to a connection and its streams.

mod call;
mod owner;
mod shared;
mod stream;
mod stream_io;

use std::{fmt, sync::Arc, task::Poll};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
pub use call::Call;
use ilp_stream_core::{
    self as core, Config, Credentials, Doubt, Error as StreamError, PrepareId, Ratio, Settlement,
    Stats, Totals,
};
use ilpv4_packet::{Address, Asset};
use owner::ClientRoute;
pub(crate) use owner::Owner;
pub(crate) use shared::Shared;
pub use stream::{MoneyEvent, Stream};

use crate::{
    Error, Link, Ticket,
    driver::{self, span_for},
    journal::{Journal, Slot, Writer},
    node::Node,
    ticket::Hook,
    wait,
};

/// A STREAM connection. Clones refer to the same one.
///
/// When the last clone and the last of its streams are dropped, it closes in the background.
/// Await [`close`](Self::close) before the program exits.
#[derive(Clone)]
pub struct Connection(Arc<CloseOnDrop>);

struct CloseOnDrop(Arc<Shared>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.update(|state, now| {
            state.journal.iter_mut().for_each(|slot| slot.is_abandoned = true);
            state.core.close(now);
        });
    }
}

impl Connection {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self(Arc::new(CloseOnDrop(shared)))
    }

    pub(crate) async fn dial(
        node: &Arc<Node>,
        config: &Config,
        credentials: &Credentials,
    ) -> Result<Self, Error> {
        let connection = Self::start(node, config, credentials);
        let shared = connection.shared();
        wait::until(&shared.changed, || {
            let state = shared.state.lock();
            match state.core.outcome() {
                Poll::Ready(outcome) => Poll::Ready(outcome.and(Err(StreamError::Closed))),
                Poll::Pending if state.core.is_connected() => Poll::Ready(Ok(())),
                Poll::Pending => Poll::Pending,
            }
        })
        .await?;
        Ok(connection)
    }

    fn start(node: &Arc<Node>, config: &Config, credentials: &Credentials) -> Self {
        let segment = URL_SAFE_NO_PAD.encode(node.runtime.random_bytes::<12>());
        let key = std::array::from_fn(|at| segment.as_bytes()[at]);
        let address =
            node.account.address().with_suffix(&segment).ok().filter(|_| node.link.can_receive());
        let core = core::Connection::client(
            node.now(),
            config.clone(),
            credentials,
            node.account.asset().clone(),
            address,
            node.runtime.sender_rng(),
        );
        let span = span_for(credentials.address());
        let shared = Shared::new(node.clone(), core, ClientRoute(key), None, span.clone());
        node.add_client(key, shared.clone());
        driver::spawn_sender(shared.clone(), config, credentials.address(), span);
        Self::new(shared)
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// Opens a stream, waiting until the peer allows another. Cancel safe: no id is used up.
    ///
    /// # Errors
    ///
    /// [`Closed`](StreamError::Closed) if the connection is closing or has closed, or the error
    /// that ended it.
    pub async fn open_stream(&self) -> Result<Stream, Error> {
        let shared = self.shared();
        let id =
            wait::until(&shared.changed, || shared.update(|state, _| state.core.open_stream()))
                .await?;
        Ok(Stream::new(self.clone(), id))
    }

    /// Waits for a stream that the peer opened. `None` means that the connection has closed;
    /// [`closed`](Self::closed) says why. Cancel safe: no stream is lost.
    pub async fn accept_stream(&self) -> Option<Stream> {
        let shared = self.shared();
        let id = wait::until(&shared.changed, || {
            let mut state = shared.state.lock();
            let next = state.unaccepted.pop_front();
            if state.unaccepted.is_empty() {
                state.unaccepted.shrink_to_fit();
            }
            next.map_or_else(|| state.core.outcome().map(|_| None), |id| Poll::Ready(Some(id)))
        });
        Some(Stream::new(self.clone(), id.await?))
    }

    /// The results of [`accept_stream`](Self::accept_stream), as a futures `Stream`.
    pub fn incoming(&self) -> impl futures_util::Stream<Item = Stream> + Send + Unpin + '_ {
        wait::repeat(|| self.accept_stream())
    }

    /// Calls `hook` for each packet with money on this connection. If its server has a hook too,
    /// which may keep the books, that one gets what `hook` accepts and has the last word.
    /// See [`ServerBuilder::should_fulfill`](crate::ServerBuilder::should_fulfill).
    pub fn should_fulfill<F: Future<Output = ()> + Send + 'static>(
        &self,
        hook: impl Fn(Ticket) -> F + Send + Sync + 'static,
    ) {
        let hook = self.shared().owner.hook().into_iter().fold(Hook::new(hook), Hook::before);
        // The old hook is the application's, so it is dropped outside the lock.
        drop(self.shared().update(|state, _| {
            if state.is_finished {
                return Some(hook);
            }
            state.core.set_approval(true);
            state.hook.replace(hook)
        }));
    }

    /// From now on, no Prepare with money leaves on any of its streams before `journal` has its
    /// record. If the journal fails, so does every pay, while data still flows.
    ///
    /// A stream cannot know what earlier connections sent, so take
    /// [`History::spent`](crate::journal::History::spent) off what you ask it to pay.
    ///
    /// # Errors
    ///
    /// [`TooMany`](StreamError::TooMany) if it has been given a journal before.
    pub fn set_journal(&self, journal: impl Journal) -> Result<(), Error> {
        let patience = self.shared().state.lock().core.config().get_stall_timeout();
        let history = journal.history();
        let writer = Some(Writer::new(journal, patience));
        let refused = self.shared().update(|state, now| {
            if state.journal.is_some() {
                return writer;
            }
            state.core.start_journal();
            state.core.resume_from(now, &history);
            state.journal = Some(Box::new(Slot::new(writer)));
            None
        });
        refused.map_or(Ok(()), |_| Err(StreamError::TooMany("journals for one connection").into()))
    }

    /// Closes every stream as [`Stream::close`] does, and then the connection. That starts at once;
    /// the future waits as [`closed`](Self::closed) does. Cancel safe.
    ///
    /// # Errors
    ///
    /// Those of [`closed`](Self::closed).
    pub fn close(&self) -> impl Future<Output = Result<Totals, Error>> + Send + '_ {
        self.shared().update(|state, now| state.core.close(now));
        self.closed()
    }

    /// Drops what is unsent, and tells the peer `reason`. Money in flight is still accounted for.
    pub fn abort(&self, reason: &str) {
        self.shared().update(|state, now| state.core.abort(now, reason));
    }

    /// Waits until the connection has closed and the link has written its replies. Cancel safe.
    ///
    /// # Errors
    ///
    /// [`Error::Incomplete`], with the totals, if the close was not normal:
    /// [`ClosedByPeer`](StreamError::ClosedByPeer), [`Aborted`](StreamError::Aborted), [`Violation`](StreamError::Violation) or
    /// [`IdleTimeout`](StreamError::IdleTimeout), say.
    pub async fn closed(&self) -> Result<Totals, Error> {
        let outcome = self.shared().closed().await;
        self.shared().flush_replies().await;
        Error::unless_closed(outcome, self.totals())
    }

    /// The money of all streams, past and present.
    pub fn totals(&self) -> Totals {
        self.shared().state.lock().core.totals()
    }

    /// How sending is going, for all its streams together.
    pub fn stats(&self) -> Stats {
        self.shared().state.lock().core.stats()
    }

    /// The tag that a server's connection was issued with.
    pub fn tag(&self) -> Option<String> {
        self.shared().state.lock().core.tag().map(str::to_owned)
    }

    /// The peer's asset, once it has told us.
    pub fn peer_asset(&self) -> Option<Asset> {
        self.shared().state.lock().core.peer_asset().cloned()
    }

    /// Where our Prepares go. A client that only sends has no address.
    pub fn peer_address(&self) -> Option<Address> {
        self.shared().state.lock().core.peer_address().cloned()
    }

    /// The rate floor in base units, once money has been sent.
    pub fn rate_floor(&self) -> Option<Ratio> {
        self.shared().state.lock().core.rate_floor()
    }

    /// The Prepares whose money is in doubt.
    pub fn doubts(&self) -> Vec<Doubt> {
        self.shared().state.lock().core.doubts().collect()
    }

    /// Settles money in doubt from what the application has learnt elsewhere.
    ///
    /// # Errors
    ///
    /// [`NotInDoubt`](crate::StreamError::NotInDoubt) if `id` names no Prepare whose money is in
    /// doubt.
    pub fn settle(&self, id: PrepareId, settlement: Settlement) -> Result<(), Error> {
        Ok(self.shared().update(|state, now| state.core.settle(now, id, settlement))?)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("totals", &self.totals()).finish_non_exhaustive()
    }
}
