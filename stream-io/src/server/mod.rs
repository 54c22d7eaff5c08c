//! A server on a link: its set-up, its handle and its shutdown.

mod doubts;
mod hook_memory;
mod lookups;
mod receiver;
mod refusals;
mod unaccepted;

use std::{fmt, sync::Arc, time::Duration};

use doubts::Books;
use futures_channel::oneshot;
use futures_util::{FutureExt, future::Shared};
use ilp_stream_core::{
    Config, CredentialOptions, Credentials, Error as StreamError, Issuer, Limit, Room, RoomQuery,
    ServerSecret,
    doubt_query::{Answer, BooksId, Question},
};
use lookups::Lookups;
use parking_lot::Mutex;
use receiver::Receiver;

use crate::{Connection, Error, Link, Ticket, node::Node, random::rng, ticket::Hook};

/// The most of a shutdown that goes to telling clients, who may have gone.
const GOODBYE_TIME: Duration = Duration::from_secs(2);

/// Sets up a [`Server`].
#[must_use]
pub struct ServerBuilder {
    node: Arc<Node>,
    config: Config,
    secret: Option<ServerSecret>,
    retired_secrets: Vec<ServerSecret>,
    hook: Option<Hook>,
    lookups: Option<Arc<Lookups>>,
    books: Option<Books>,
    /// Why it must not listen, once one hook or lookup has been given in place of another.
    conflict: Option<&'static str>,
    /// Why a random secret would not do.
    needs_secret: Option<&'static str>,
    is_stateless: bool,
    timing: Timing,
}

#[derive(Clone, Copy, Debug)]
struct Timing {
    close_timeout: Duration,
    linger: Duration,
}

impl ServerBuilder {
    pub(crate) fn new(node: Arc<Node>, config: Config) -> Self {
        let timing =
            Timing { close_timeout: Duration::from_secs(10), linger: Duration::from_millis(100) };
        Self {
            node,
            config,
            secret: None,
            retired_secrets: Vec::new(),
            hook: None,
            lookups: None,
            books: None,
            conflict: None,
            needs_secret: None,
            is_stateless: false,
            timing,
        }
    }

    /// The settings of its connections. Default: the client's.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// The secret that credentials derive from. Default: a random one, which ends with the server.
    pub fn secret(mut self, secret: ServerSecret) -> Self {
        self.secret = Some(secret);
        self
    }

    /// Makes [`listen`](Self::listen) fail with `reason` unless a [`secret`](Self::secret) is given.
    /// It is for code that sets up a part of a server, and knows that others must share its secret.
    pub fn require_secret(mut self, reason: &'static str) -> Self {
        self.needs_secret = Some(reason);
        self
    }

    /// Also honours the credentials that were issued under an earlier secret.
    pub fn retired_secret(mut self, secret: ServerSecret) -> Self {
        self.retired_secrets.push(secret);
        self
    }

    /// Calls `hook` last before any packet with money is fulfilled, so that the application can
    /// book it or refuse it. The amount is already held against every limit.
    ///
    /// Each call owns its [`Ticket`], runs in its own task and is never cancelled. A call that
    /// drops its ticket, misses its deadline or panics rejects the packet with T99.
    ///
    /// A server has one hook. With a second it does not [`listen`](Self::listen), since the first
    /// may be what keeps the books.
    ///
    /// Up to 65,536 calls run at once, and further money gets T99. A call that is stuck outlives
    /// its packet, so calls also have a memory allowance of their own. On a stateful server that is
    /// half as much again as [`Config::max_memory`], and a call counts for 2 KiB and its data. On a
    /// stateless one it is all of `max_memory`, and a call counts for twice that. Calls with over
    /// 256 bytes of data may fill only half of the allowance.
    pub fn should_fulfill<F: Future<Output = ()> + Send + 'static>(
        mut self,
        hook: impl Fn(Ticket) -> F + Send + Sync + 'static,
    ) -> Self {
        if self.hook.replace(Hook::new(hook)).is_some() {
            self.conflict = Some(
                "a server has one hook, and `should_fulfill` gave it a second; in place of a \
                 bookkeeper's `attach`, give yours to its `attach_with`",
            );
        }
        self
    }

    /// Calls `lookup` before a sender's greeting or probes are answered, and when it says that it
    /// is blocked. The sender is told the [`Room`], so it can refuse a payment that is too large
    /// before money moves. On a stateful server the room applies beside [`Config::receive_max`].
    ///
    /// Only the transaction that books a packet can keep a limit exact. So a
    /// [hook](Self::should_fulfill) still sees all money, and answers what does not fit with
    /// [`Ticket::limit_to`]. Without a hook, each connection keeps to the room by itself.
    ///
    /// An error or a panic gives T99, and the sender asks again. A reply that has waited for
    /// [`Config::lookup_timeout`] leaves without the room, and a call is dropped after a minute.
    ///
    /// A server has one lookup. With a second it does not [`listen`](Self::listen).
    ///
    /// Other implementations are told the limit and all that has arrived against it.
    /// `ilp-protocol-stream` fills it. `@interledger/pay` looks at it only once money has moved, so
    /// a payment of theirs that is too large can end part-paid. With a hook and no lookup, a sender
    /// learns the room from its first packet, and never hears that it has grown.
    pub fn room<F, E>(mut self, lookup: impl Fn(RoomQuery) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Room, E>> + Send + 'static,
        E: fmt::Display,
    {
        if self.lookups.replace(Lookups::new(lookup)).is_some() {
            self.conflict = Some(
                "a server has one lookup, and `room` gave it a second; in place of a bookkeeper's \
                 `attach`, set its `hook`, and call its `room` from yours",
            );
        }
        self
    }

    /// Answers senders' [doubt queries](crate::doubt_query) from the books `id`, which the hook
    /// must keep. `answer` gives one [`Answer`] for each question, in their order.
    ///
    /// An error, a panic or a call that outlasts [`Config::lookup_timeout`] gives T99, and the
    /// sender asks again.
    ///
    /// Before you answer [`Answer::Barred`], store the condition until [`Question::bar_until`], and
    /// have the hook defer any packet that has it. Books that only ever answer `Arrived` or
    /// `Unknown` need store nothing more, and still settle most doubts.
    pub fn answer_doubts<F, E>(
        mut self,
        id: BooksId,
        answer: impl Fn(Vec<Question>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<Answer>, E>> + Send + 'static,
        E: fmt::Display,
    {
        self.books = Some(Books::new(id, answer));
        self
    }

    /// Keeps no connections, so that any number of machines can serve one secret. All money goes
    /// to the hook; there are no streams, no limits and no check for replays.
    pub fn stateless(mut self) -> Self {
        self.is_stateless = true;
        self
    }

    /// The longest that [`Server::close`] takes. Default: 10 s.
    pub fn close_timeout(mut self, timeout: Duration) -> Self {
        self.timing.close_timeout = timeout;
        self
    }

    /// The pause after the last reply is flushed, for links that cannot confirm it. Default: 100 ms.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.timing.linger = linger;
        self
    }

    /// Starts taking the link's Prepares. A link has one server at a time; one that was dropped
    /// makes way at once.
    ///
    /// # Errors
    ///
    /// [`Error::Listen`] if the link only sends, has closed, or has a server already; if it was
    /// given two hooks or two lookups, or lacks a [required](Self::require_secret) secret; or if a
    /// stateless server has a [`room`](Self::room), or any server [books](Self::answer_doubts), and
    /// no hook to keep to them.
    pub fn listen(self) -> Result<Server, Error> {
        let (node, config) = (self.node, self.config);
        if let Some(reason) = self.conflict.or(self.needs_secret.filter(|_| self.secret.is_none()))
        {
            return Err(Error::Listen(reason));
        }
        if !node.link.can_receive() {
            return Err(Error::Listen("the link only sends"));
        }
        if self.is_stateless && self.lookups.is_some() && self.hook.is_none() {
            return Err(Error::Listen("a stateless server needs a hook to keep to its room"));
        }
        if self.books.is_some() && self.hook.is_none() {
            return Err(Error::Listen(
                "a server needs a hook to keep the books that it answers from",
            ));
        }
        let issuer = Issuer::new(
            node.account.clone(),
            &self.secret.unwrap_or_else(|| ServerSecret::generate(&mut rng())),
        );
        let issuer = self.retired_secrets.iter().fold(issuer, Issuer::with_retired_secret);
        let receiver = Receiver::new(
            node.runtime.clone(),
            config,
            &issuer,
            self.hook,
            self.lookups,
            self.books,
            self.is_stateless,
        );
        if !node.try_set_server(receiver.clone()) {
            return Err(Error::Listen("the link already has a server"));
        }
        let server = Server(Arc::new(Inner {
            node,
            receiver,
            issuer,
            timing: self.timing,
            closing: Mutex::new(None),
        }));
        if server.0.node.is_down() { Err(Error::Listen("the link has closed")) } else { Ok(server) }
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").field("account", &self.node.account).finish_non_exhaustive()
    }
}

/// All that a [`Server`] has answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerTotals {
    /// The money that it fulfilled, in base units of the link's asset. That includes any whose
    /// Fulfill the link then lost, which only [`Ticket::accept`] tells apart.
    pub received: u128,
    /// The packets that carried it.
    pub packets: u64,
    /// The Prepares that it rejected, for any reason. Senders' rate probes are among them.
    pub rejected: u64,
}

/// Receives on a link. Clones refer to the same server.
///
/// Dropping the last clone shuts it down in the background and leaves the link open. Await
/// [`close`](Self::close) before the program exits.
///
/// ```
/// # use ilp_stream_io::{Asset, Client, CredentialOptions, link::MemoryLink};
/// # smol::block_on(async {
/// # let (near, far) = MemoryLink::pair();
/// # let builder = |address| Client::builder(ilp_stream_smol::runtime()).account(address, Asset::new("USD", 2));
/// # let alice = builder("test.alice".parse()?).open(near).await?;
/// # let bob = builder("test.bob".parse()?).open(far).await?;
/// # use ilp_stream_io::{Config, Order};
/// let server = bob.server().config(Config::new().receive_max(u64::MAX)).listen()?;
/// let credentials = server.credentials(&CredentialOptions::new().tag("invoice-7"))?;
/// alice.pay(&credentials, Order::send(250)).await?;
///
/// let connection = server.accept().await.unwrap();
/// assert_eq!(connection.tag().as_deref(), Some("invoice-7"));
/// assert_eq!(server.close().await.received, 250);
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Server(Arc<Inner>);

struct Inner {
    node: Arc<Node>,
    receiver: Arc<Receiver>,
    issuer: Issuer,
    timing: Timing,
    /// Ends when the shutdown has.
    closing: Mutex<Option<Shared<oneshot::Receiver<()>>>>,
}

impl Server {
    /// New credentials, for one connection. Give them to the sender over an encrypted channel.
    ///
    /// Credentials that are used again after their connection has closed open a new one with new
    /// totals, so a client can go on paying after the idle timeout or a restart.
    ///
    /// # Errors
    ///
    /// [`TagTooLong`](StreamError::TagTooLong) if what is sealed into the address makes it too
    /// long.
    pub fn credentials(&self, options: &CredentialOptions) -> Result<Credentials, Error> {
        Ok(self.0.issuer.issue(options, &mut rng())?)
    }

    /// Its address and asset, and the way to read a tag from an address.
    pub fn issuer(&self) -> &Issuer {
        &self.0.issuer
    }

    /// Waits for a new connection. `None` means that the server or its link has closed.
    /// Cancel safe.
    ///
    /// Connections are served before they are accepted, so an application that has a hook and a
    /// [`Config::receive_max`] need never call this. Until it does, a client that has used
    /// all its [`Config::max_streams`] has those that have closed forgotten, with their unread
    /// bytes, so that it can open more.
    ///
    /// Of the connections that have ended, only the latest 1,024
    /// wait here, with a sixteenth of [`Config::max_memory`] between them. One that holds any of
    /// that, in unread bytes or in further streams, waits for a minute.
    ///
    /// A stateless server has no connections, so this waits until it or its link has closed.
    pub async fn accept(&self) -> Option<Connection> {
        self.0.receiver.accept().await.map(Connection::new)
    }

    /// The results of [`accept`](Self::accept), as a futures `Stream`.
    pub fn incoming(&self) -> impl futures_util::Stream<Item = Connection> + Send + Unpin + '_ {
        crate::wait::repeat(|| self.accept())
    }

    /// What it has answered so far.
    pub fn totals(&self) -> ServerTotals {
        *self.0.receiver.totals.lock()
    }

    /// The number of connections that it holds.
    pub fn connection_count(&self) -> usize {
        self.0.receiver.connection_count()
    }

    /// The bytes that count against [`Config::max_memory`] now: those of its connections, and
    /// those of the packets that wait on a hook. Beside connections, hooks have an allowance of
    /// their own, of half as much again.
    pub fn memory_used(&self) -> usize {
        self.0.receiver.memory_used()
    }

    /// How often it has turned something away at `limit`. Money that finds 65,536 calls of its
    /// hook running counts under [`Limit::Tickets`].
    ///
    /// Refusals are logged too: the first at once, and the rest as a count every 10 s.
    pub fn refusals(&self, limit: Limit) -> u64 {
        self.0.receiver.refusals(limit)
    }

    /// Shuts down without losing a Fulfill. It answers new Prepares with T99, lets open tickets
    /// finish, waits until the link has written every reply, closes the connections, and then
    /// closes the link. Neither a silent client nor a stuck hook delays it past the
    /// [`close_timeout`](ServerBuilder::close_timeout).
    ///
    /// The shutdown starts at once and runs in its own task, so the future is cancel safe.
    ///
    /// Open tickets get 60% of that time, and the rest are rejected. Dropping the runtime instead
    /// ends every task at once, and can lose Fulfills that were not yet written.
    pub fn close(&self) -> impl Future<Output = ServerTotals> + Send + '_ {
        self.0.shut_down(LinkFate::Close).map(|_| self.totals())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("issuer", &self.0.issuer)
            .field("totals", &self.totals())
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LinkFate {
    Close,
    Keep,
}

impl Inner {
    fn shut_down(&self, link_fate: LinkFate) -> Shared<oneshot::Receiver<()>> {
        let (done, closing) = oneshot::channel();
        let ours = closing.shared();
        let closing = self.closing.lock().get_or_insert_with(|| ours.clone()).clone();
        if closing.ptr_eq(&ours) {
            self.receiver.stop_accepting();
            let (node, receiver, timing) = (self.node.clone(), self.receiver.clone(), self.timing);
            self.node.runtime.spawn(Box::pin(async move {
                shut_down(&node, &receiver, timing, link_fate).await;
                let _ = done.send(());
            }));
        }
        closing
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        drop(self.shut_down(LinkFate::Keep));
        self.receiver.drop_unaccepted();
    }
}

/// Each step may run until its own share of the timeout, so a stuck one leaves time for the rest.
async fn shut_down(node: &Node, receiver: &Receiver, timing: Timing, link_fate: LinkFate) {
    let (runtime, began) = (&node.runtime, node.instant());
    let until = |tenths: u32| {
        (began + timing.close_timeout / 10 * tenths).saturating_duration_since(node.instant())
    };
    let terminate = |connection: &Arc<crate::connection::Shared>| {
        connection.update(|state, now| {
            state.core.terminate(now, StreamError::Aborted("the server has shut down".into()))
        });
    };
    if runtime.timeout(until(6), receiver.unanswered.emptied()).await.is_none() {
        receiver.stateless_tickets_lapsed.set();
        receiver
            .stop_accepting()
            .iter()
            .filter(|connection| connection.update(|state, _| state.core.open_tickets() > 0))
            .for_each(terminate);
        runtime
            .timeout(until(7).min(Duration::from_millis(50)), receiver.unanswered.emptied())
            .await;
    }
    runtime.timeout(until(8), node.link.flush()).await;
    runtime.sleep(timing.linger.min(until(8))).await;

    let connections = receiver.stop_accepting();
    for connection in &connections {
        connection.update(|state, now| state.core.close(now));
    }
    let all_closed = async {
        for connection in &connections {
            // How each one ended is for its own handles to tell.
            let _ = connection.closed().await;
        }
    };
    runtime.timeout(until(9).min(GOODBYE_TIME), all_closed).await;
    connections.iter().for_each(terminate);

    if link_fate == LinkFate::Close {
        runtime.timeout(until(10), node.close_link()).await;
        node.go_down();
    }
    node.remove_server(receiver);
    receiver.refusal_log.close();
    receiver.lookups.iter().for_each(|lookups| lookups.stopped.set());
    // A hook may still be recording what became of its Fulfill.
    if let Some(hook) = &receiver.hook {
        runtime.timeout(until(10), hook.running.emptied()).await;
    }
}
