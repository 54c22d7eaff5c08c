//! One link, and the task that hands its incoming Prepares to whoever they are for.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_channel::oneshot;
use futures_util::StreamExt;
use ilp_stream_core::{Config, Instant, Now};
use ilpv4_packet::{ErrorCode, Prepare, Reject, ildcp::Account};
use parking_lot::Mutex;

use crate::{
    Link, Runtime,
    exchange::changed_account,
    goodbyes::Goodbyes,
    held_rejects::HeldRejects,
    link::{Responder, SharedLink},
    runtime::BoxFuture,
    wait::Latch,
    wakes::in_batch,
};

/// The last segment of a client connection's address. A server's tokens are all longer.
pub(crate) type ClientKey = [u8; 16];

/// The reader yields after this many Prepares, so that a flood cannot starve other tasks.
const READ_BATCH: usize = 64;
/// A timer further off than this fires early and is armed again, which keeps `Instant` in range.
const LONGEST_SLEEP: Duration = Duration::from_secs(86_400);

pub(crate) struct Node {
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) link: SharedLink,
    pub(crate) account: Account,
    /// What the connector gave at a later login, if that was something else.
    pub(crate) new_account: OnceLock<Account>,
    pub(crate) goodbyes: Goodbyes,
    routes: Mutex<Routes>,
    held_rejects: Arc<HeldRejects>,
    started: std::time::Instant,
    is_down: AtomicBool,
    /// Set when the node is dropped, which ends its tasks.
    dropped: Latch,
}

/// Where the node delivers Prepares: a client's connection, or the link's server.
pub(crate) trait Endpoint: Send + Sync {
    /// Must not wait for anything, since the link's reader calls it.
    fn handle_prepare(self: Arc<Self>, node: &Arc<Node>, prepare: Prepare, responder: Responder);

    /// The node has gone down, for `reason`.
    fn handle_node_down(self: Arc<Self>, reason: &str);

    /// Whether it is only winding down, so that another may take its place.
    fn is_replaceable(&self) -> bool {
        false
    }
}

/// Dropping an endpoint can drop the application's hook, so none is dropped under this lock.
#[derive(Default)]
struct Routes {
    clients: BTreeMap<ClientKey, Arc<dyn Endpoint>>,
    server: Option<Arc<dyn Endpoint>>,
}

impl Node {
    pub(crate) fn start(
        runtime: Arc<dyn Runtime>,
        link: SharedLink,
        account: Account,
    ) -> Arc<Self> {
        let dropped = Latch::default();
        let node = Arc::new(Self {
            started: runtime.now(),
            held_rejects: HeldRejects::new(runtime.clone(), link.may_be_shared()),
            runtime,
            link: link.clone(),
            account,
            new_account: OnceLock::new(),
            goodbyes: Goodbyes::default(),
            routes: Mutex::default(),
            is_down: AtomicBool::new(false),
            dropped: dropped.clone(),
        });
        let reader =
            Reader { node: Arc::downgrade(&node), held_rejects: node.held_rejects.clone() };
        node.runtime.spawn(Box::pin(async move {
            // A link that only sends has nothing to read, and is not down for that.
            if dropped.unless_set(reader.read(&link)).await.is_some() && !link.can_receive() {
                dropped.wait().await;
            }
        }));
        node
    }

    /// Asks for the account again after each new login, and goes down if it has changed. Staying up
    /// would mean issuing credentials that nobody can reach.
    pub(crate) fn watch_account(self: &Arc<Self>, config: Config) {
        let (node, dropped) = (Arc::downgrade(self), self.dropped.clone());
        let (runtime, link, ours) = (self.runtime.clone(), self.link.clone(), self.account.clone());
        self.runtime.spawn(Box::pin(async move {
            let change = dropped.unless_set(changed_account(&runtime, &link, &config, &ours)).await;
            if let (Some(account), Some(node)) = (change, node.upgrade()) {
                node.give_up_account(account).await;
            }
        }));
    }

    async fn give_up_account(&self, new: Account) {
        let [was, is] = [&self.account, &new]
            .map(|account| format!("{} in {}", account.address(), account.asset()));
        tracing::error!(was, is, "the connector gave another account at the new login");
        let has_new_asset = new.asset() != self.account.asset();
        self.new_account.get_or_init(|| new);
        self.stop("the connector gave another account at a new login");
        // Payments need no address, but their amounts would now count something else.
        if has_new_asset {
            self.close_link().await;
        }
    }

    /// Closes the link, after the Rejects that are worth waiting for. Cancel safe: it goes on.
    pub(crate) async fn close_link(&self) {
        let (held_rejects, link) = (self.held_rejects.clone(), self.link.clone());
        let close = async move {
            held_rejects.close();
            link.close().await;
        };
        let Some(due) = self.held_rejects.close_after() else { return close.await };
        let (wait, (done, closed)) = (self.runtime.sleep_until(due), oneshot::channel::<()>());
        self.runtime.spawn(Box::pin(async move {
            wait.await;
            close.await;
            drop(done);
        }));
        let _ = closed.await;
    }

    pub(crate) fn instant(&self) -> Instant {
        Instant::START + self.runtime.now().saturating_duration_since(self.started)
    }

    pub(crate) fn now(&self) -> Now {
        Now::new(self.instant(), self.runtime.timestamp())
    }

    pub(crate) fn sleep_until(&self, deadline: Instant) -> BoxFuture<()> {
        let latest = self.instant() + LONGEST_SLEEP;
        self.runtime.sleep_until(self.started + deadline.min(latest).since_start())
    }

    /// Whether the link, its account or the runtime has ended.
    pub(crate) fn is_down(&self) -> bool {
        self.is_down.load(Ordering::SeqCst)
    }

    pub(crate) fn go_down(&self) {
        self.stop("the link has closed");
    }

    fn stop(&self, reason: &str) {
        self.is_down.store(true, Ordering::SeqCst);
        let (clients, server): (Vec<_>, _) = {
            let routes = self.routes.lock();
            (routes.clients.values().cloned().collect(), routes.server.clone())
        };
        for endpoint in clients.into_iter().chain(server) {
            endpoint.handle_node_down(reason);
        }
    }

    pub(crate) fn add_client(&self, key: ClientKey, connection: Arc<dyn Endpoint>) {
        self.routes.lock().clients.insert(key, connection);
    }

    pub(crate) fn remove_client(&self, key: &ClientKey) {
        let _removed = self.routes.lock().clients.remove(key);
    }

    /// Gives `server` every Prepare that is for no client, unless another server has that place.
    pub(crate) fn try_set_server(&self, server: Arc<dyn Endpoint>) -> bool {
        let mut routes = self.routes.lock();
        let is_free = routes.server.as_ref().is_none_or(|server| server.is_replaceable());
        let _replaced = is_free.then(|| routes.server.replace(server));
        drop(routes);
        is_free
    }

    /// Does nothing if another server has taken the place of `server`.
    pub(crate) fn remove_server(&self, server: &dyn Endpoint) {
        let _removed =
            self.routes.lock().server.take_if(|routed| std::ptr::addr_eq(&**routed, server));
    }

    /// The Prepare is handled here, under its connection's lock. That never waits for anything,
    /// so no inbox is needed and replies on the same socket cannot be held up.
    fn route(self: &Arc<Self>, prepare: Prepare, responder: Responder) {
        let segment = prepare.destination.segment_after(self.account.address());
        let key = segment.and_then(|segment| ClientKey::try_from(segment).ok());
        let endpoint = match key {
            Some(key) => self.routes.lock().clients.get(&key).cloned(),
            None => self.routes.lock().server.clone(),
        };
        match endpoint {
            Some(endpoint) => endpoint.handle_prepare(self, prepare, responder),
            None => {
                // A receiver that restarts logs in before it listens, and its payers must go on.
                let is_for_server = segment.is_some() && key.is_none();
                let reject = match is_for_server {
                    true => Reject::new(ErrorCode::T01_PEER_UNREACHABLE, "no server listens yet"),
                    false => {
                        Reject::new(ErrorCode::F02_UNREACHABLE, "nobody listens at this address")
                    }
                };
                responder.respond(reject.with_triggered_by(self.account.address().clone()).into());
            }
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.dropped.set();
    }
}

/// The task that reads the link. However it ends, the node goes down.
struct Reader {
    node: Weak<Node>,
    held_rejects: Arc<HeldRejects>,
}

impl Reader {
    async fn read(&self, link: &SharedLink) {
        let mut incoming = link.incoming();
        let mut read_batch = |cx: &mut Context<'_>| {
            let Some(node) = self.node.upgrade() else { return Poll::Ready(()) };
            for _ in 0..READ_BATCH {
                let Some(next) = ready!(incoming.poll_next_unpin(cx)) else {
                    return Poll::Ready(());
                };
                let (prepare, responder) = self.held_rejects.intercept(next);
                node.route(prepare, responder);
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        };
        poll_fn(|cx| in_batch(|| read_batch(cx))).await;
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.held_rejects.close();
        if let Some(node) = self.node.upgrade() {
            node.go_down();
        }
    }
}
