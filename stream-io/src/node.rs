//! One link, and the task that hands its incoming Prepares to whoever they are for.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_channel::oneshot;
use futures_util::future::{Either, select};
use ilp_stream_core::{Instant, Now};
use ilpv4_packet::{ErrorCode, Reject, ildcp::Account};
use parking_lot::Mutex;

use crate::{
    Link, Runtime,
    connection::Shared,
    link::{Incoming, SharedLink},
    runtime::BoxFuture,
    server::Receiver,
    wait::yield_once,
};

/// The last segment of a client connection's address. A server's tokens are all longer.
pub(crate) type ClientKey = [u8; 16];

/// The reader yields after this many Prepares, so that a flood cannot starve other tasks.
const READ_BATCH: usize = 128;
/// A timer further off than this fires early and is armed again, which keeps `Instant` in range.
const LONGEST_SLEEP: Duration = Duration::from_secs(86_400);

pub(crate) struct Node {
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) link: SharedLink,
    pub(crate) account: Account,
    pub(crate) routes: Mutex<Routes>,
    started: std::time::Instant,
    is_down: AtomicBool,
    /// Dropping it ends the reader.
    _reader: oneshot::Sender<()>,
}

#[derive(Default)]
pub(crate) struct Routes {
    pub(crate) clients: HashMap<ClientKey, Arc<Shared>>,
    pub(crate) server: Option<Arc<Receiver>>,
}

impl Node {
    pub(crate) fn start(
        runtime: Arc<dyn Runtime>,
        link: SharedLink,
        account: Account,
    ) -> Arc<Self> {
        let (reader, dropped) = oneshot::channel();
        let node = Arc::new(Self {
            started: runtime.now(),
            runtime,
            link: link.clone(),
            account,
            routes: Mutex::default(),
            is_down: AtomicBool::new(false),
            _reader: reader,
        });
        let owner = DownOnDrop(Arc::downgrade(&node));
        node.runtime.spawn(Box::pin(async move {
            // A link that only sends has nothing to read, and is not down for that.
            if let Either::Left(((), dropped)) = select(pin!(read(&link, &owner.0)), dropped).await
                && !link.can_receive()
            {
                let _ = dropped.await;
            }
        }));
        node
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

    /// Whether the link has ended, or the runtime has.
    pub(crate) fn is_down(&self) -> bool {
        self.is_down.load(Ordering::SeqCst)
    }

    pub(crate) fn go_down(&self) {
        self.is_down.store(true, Ordering::SeqCst);
        let (clients, server): (Vec<_>, _) = {
            let routes = self.routes.lock();
            (routes.clients.values().cloned().collect(), routes.server.clone())
        };
        for connection in
            clients.into_iter().chain(server.into_iter().flat_map(|server| server.stop_accepting()))
        {
            connection.update(|state, now| state.core.abort(now, "the link has closed"));
        }
    }

    /// The Prepare is handled here, under its connection's lock. That never waits for anything,
    /// so no inbox is needed and replies on the same socket cannot be held up.
    fn route(self: &Arc<Self>, incoming: Incoming) {
        let (prepare, responder) = incoming.into_parts();
        let key = prepare
            .destination
            .segment_after(self.account.address())
            .and_then(|segment| ClientKey::try_from(segment).ok());
        let (client, server) = match (key, self.routes.lock()) {
            (Some(key), routes) => (routes.clients.get(&key).cloned(), None),
            (None, routes) => (None, routes.server.clone()),
        };
        match (client, server) {
            (Some(client), _) => drop(client.receive(&prepare, responder)),
            (None, Some(server)) => server.receive(self, prepare, responder),
            (None, None) => {
                let reject =
                    Reject::new(ErrorCode::F02_UNREACHABLE, "nobody listens at this address");
                responder.respond(reject.with_triggered_by(self.account.address().clone()).into());
            }
        }
    }
}

struct DownOnDrop(Weak<Node>);

impl Drop for DownOnDrop {
    fn drop(&mut self) {
        if let Some(node) = self.0.upgrade() {
            node.go_down();
        }
    }
}

async fn read(link: &SharedLink, node: &Weak<Node>) {
    loop {
        for _ in 0..READ_BATCH {
            let (Some(incoming), Some(node)) = (link.receive().await, node.upgrade()) else {
                return;
            };
            node.route(incoming);
        }
        yield_once().await;
    }
}
