//! Calls of the application's lookup of a room. A sender's probes come together, so all the packets
//! of one set of credentials share the call that is running.

use std::{collections::BTreeMap, fmt, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_channel::oneshot;
use futures_util::{FutureExt, future::Shared};
use ilp_stream_core::{Room, RoomQuery};
use parking_lot::Mutex;

use super::hook_memory::HookMemory;
use crate::{Runtime, runtime::BoxFuture, wait::Latch};

/// A call that takes longer is dropped, so that stuck ones do not pile up.
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Lookups {
    call: Box<dyn Fn(RoomQuery) -> BoxFuture<Option<Room>> + Send + Sync>,
    /// By connection id. Each counts in the memory of the server's hooks, which bounds them.
    running: Mutex<BTreeMap<String, Shared<oneshot::Receiver<Room>>>>,
    /// Set when the server shuts down, which drops the calls.
    pub(super) stopped: Latch,
}

impl Lookups {
    pub(super) fn new<F, E>(lookup: impl Fn(RoomQuery) -> F + Send + Sync + 'static) -> Arc<Self>
    where
        F: Future<Output = Result<Room, E>> + Send + 'static,
        E: fmt::Display,
    {
        let logged = |found: Result<Room, E>| {
            found.inspect_err(|error| tracing::debug!(%error, "a lookup of a room failed")).ok()
        };
        Arc::new(Self {
            call: Box::new(move |query| Box::pin(lookup(query).map(logged))),
            running: Mutex::default(),
            stopped: Latch::default(),
        })
    }

    /// Gives `None` if the call fails, panics or times out, or if there is no memory for it.
    pub(super) fn ask(
        self: &Arc<Self>,
        query: &RoomQuery,
        runtime: &Arc<dyn Runtime>,
        memory: &HookMemory,
    ) -> impl Future<Output = Option<Room>> + Send + use<> {
        let mut running = self.running.lock();
        if let Some(answer) = running.get(query.connection_id()) {
            return answer.clone().map(Result::ok);
        }
        let (sender, answer) = oneshot::channel();
        let answer = answer.shared();
        if let Some(reservation) = memory.reserve(0) {
            running.insert(query.connection_id().into(), answer.clone());
            drop(running);
            let (this, query, clock) = (self.clone(), query.clone(), runtime.clone());
            runtime.spawn(Box::pin(async move {
                let room = this.run(query.clone(), &clock).await;
                this.running.lock().remove(query.connection_id());
                drop((reservation, room.map(|room| sender.send(room))));
            }));
        }
        answer.map(Result::ok)
    }

    async fn run(&self, query: RoomQuery, runtime: &Arc<dyn Runtime>) -> Option<Room> {
        let call = AssertUnwindSafe(async { (self.call)(query).await }).catch_unwind();
        let ended = self.stopped.unless_set(runtime.timeout(TIMEOUT, call)).await??;
        ended.inspect_err(|_| tracing::error!("the lookup of a room panicked")).ok()?
    }
}
