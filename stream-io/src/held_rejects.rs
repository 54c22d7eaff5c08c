//! Keeps each Reject back for as long as the core's [`RejectHold`] says.

use std::{
    collections::BTreeMap,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use event_listener::Event;
use futures_util::future::select;
use ilp_stream_core::RejectHold;
use ilpv4_packet::{Prepare, Reply, Timestamp};
use parking_lot::Mutex;

use crate::{
    Runtime,
    link::{Confirmation, Incoming, Responder},
};

/// The most memory that waiting Rejects take. Past it the one that is due first is given up.
const MAX_HELD_BYTES: usize = 4 << 20;
/// What a waiting Reject takes beyond its encoding: its place in the table, and its responder.
const ENTRY_COST: usize = 512;

pub(crate) struct HeldRejects {
    runtime: Arc<dyn Runtime>,
    is_link_shared: bool,
    state: Mutex<State>,
    /// Notified when the first Reject to be due is no longer the same.
    changed: Event,
}

#[derive(Default)]
struct State {
    /// By the time when each is due, and then by arrival.
    queue: BTreeMap<(Instant, u64), Held>,
    arrivals: u64,
    bytes: usize,
    has_task: bool,
    is_closed: bool,
}

struct Held {
    responder: Responder,
    reply: Reply,
    confirmation: Confirmation,
    delays_close: bool,
    is_shared: bool,
}

impl HeldRejects {
    pub(crate) fn new(runtime: Arc<dyn Runtime>, is_link_shared: bool) -> Arc<Self> {
        Arc::new(Self { runtime, is_link_shared, state: Mutex::default(), changed: Event::new() })
    }

    /// Makes every answer to `incoming` pass through here, that of a dropped responder included.
    pub(crate) fn intercept(self: &Arc<Self>, incoming: Incoming) -> (Prepare, Responder) {
        let is_shared = self.is_link_shared || incoming.may_be_shared();
        let (prepare, responder) = incoming.into_parts();
        let (this, amount, expires_at) = (self.clone(), prepare.amount, prepare.expires_at);
        let responder = Responder::new(move |reply, confirmation| {
            let Some(hold) = this.hold_of(&reply, amount, expires_at, is_shared) else {
                return responder.relay(reply, confirmation);
            };
            let delays_close = hold.delays_close();
            this.keep(
                Held { responder, reply, confirmation, delays_close, is_shared },
                hold.duration(),
            );
        });
        (prepare, responder)
    }

    /// The time until which closing the link should wait, if it should.
    pub(crate) fn close_after(&self) -> Option<Instant> {
        let state = self.state.lock();
        state.queue.iter().rfind(|(_, held)| held.delays_close).map(|(&(due, _), _)| due)
    }

    /// Sends what is due. The rest, and all that would have to wait from now on, is given up.
    pub(crate) fn close(&self) {
        self.send_due();
        let mut state = self.state.lock();
        (state.is_closed, state.bytes) = (true, 0);
        let queue = mem::take(&mut state.queue);
        drop(state);
        queue.into_values().for_each(Held::give_up);
        self.changed.notify(usize::MAX);
    }

    fn hold_of(
        &self,
        reply: &Reply,
        amount: u64,
        expires_at: Timestamp,
        is_shared: bool,
    ) -> Option<RejectHold> {
        let Reply::Reject(reject) = reply else { return None };
        let time_left = expires_at.saturating_duration_since(self.runtime.timestamp());
        RejectHold::of(reject, amount, time_left, is_shared)
    }

    fn keep(self: &Arc<Self>, held: Held, wait: Duration) {
        let due = self.runtime.deadline_after(wait);
        let mut state = self.state.lock();
        if state.is_closed {
            drop(state);
            return held.give_up();
        }
        let is_first = state.first_due().is_none_or(|first| due < first);
        state.push(due, held);
        let mut excess = Vec::new();
        while state.bytes > MAX_HELD_BYTES {
            excess.extend(state.pop());
        }
        let needs_task = !mem::replace(&mut state.has_task, true);
        drop(state);
        excess.into_iter().for_each(Held::give_up);
        if needs_task {
            self.runtime.spawn(Box::pin(self.clone().send_when_due()));
        } else if is_first {
            self.changed.notify(usize::MAX);
        }
    }

    /// The task, which lives only while something waits.
    async fn send_when_due(self: Arc<Self>) {
        loop {
            let changed = self.changed.listen();
            self.send_due();
            let first_due = {
                let mut state = self.state.lock();
                state.has_task = !state.queue.is_empty();
                state.first_due()
            };
            let Some(first_due) = first_due else { return };
            select(changed, self.runtime.sleep_until(first_due)).await;
        }
    }

    fn send_due(&self) {
        let (now, mut due) = (self.runtime.now(), Vec::new());
        let mut state = self.state.lock();
        while state.first_due().is_some_and(|first| first <= now) {
            due.extend(state.pop());
        }
        drop(state);
        due.into_iter().for_each(Held::send);
    }
}

impl State {
    fn first_due(&self) -> Option<Instant> {
        self.queue.first_key_value().map(|(&(due, _), _)| due)
    }

    fn push(&mut self, due: Instant, held: Held) {
        self.arrivals += 1;
        self.bytes += held.cost();
        self.queue.insert((due, self.arrivals), held);
    }

    fn pop(&mut self) -> Option<Held> {
        let (_, held) = self.queue.pop_first()?;
        self.bytes -= held.cost();
        Some(held)
    }
}

impl Held {
    fn cost(&self) -> usize {
        ENTRY_COST + self.reply.encoded_len()
    }

    /// Ends a wait early. On a shared link silence is safe, since the connector expires a packet
    /// that nobody answers. Other links must be given a reply to every Prepare.
    fn give_up(self) {
        if self.is_shared { self.responder.withhold() } else { self.send() }
    }

    fn send(self) {
        self.responder.relay(self.reply, self.confirmation);
    }
}
