//! What a server does with each incoming Prepare, and the connections that it holds.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    task::Poll,
};

use event_listener::Event;
use futures_channel::oneshot;
use futures_util::future::{Either, join, select};
use ilp_stream_core::{
    self as core, Config, ConnectionId, Issuer, Received, Route, StatelessReceiver, Verdict,
};
use ilpv4_packet::{ErrorCode, Prepare, Reject, Reply};
use parking_lot::Mutex;
use tracing::Instrument;

use super::ServerTotals;
use crate::{
    Ticket,
    connection::{Owner, Shared, span_for},
    driver,
    link::Responder,
    node::Node,
    random::ThreadRng,
    ticket::{Decider, Hook},
    wait::{self, Counted, Gauge, Latch, ready_if},
};

/// The most connections that are kept for `accept` after they have finished.
const MAX_FINISHED_UNACCEPTED: usize = 1024;
/// The most unread bytes that those may hold between them.
const MAX_FINISHED_UNREAD: u64 = 16 << 20;

pub(crate) struct Receiver {
    config: Config,
    pub(super) hook: Option<Hook>,
    stateless: Option<StatelessReceiver>,
    state: Mutex<State>,
    pub(super) totals: Mutex<ServerTotals>,
    /// Prepares that were let in and whose replies the link does not have yet.
    pub(crate) unanswered: Arc<Gauge>,
    /// Notified when there is a connection to accept, and when a shutdown begins.
    changed: Event,
    /// Set when a shutdown can wait for the hook no longer.
    pub(super) stateless_tickets_lapsed: Latch,
}

struct State {
    router: core::Server,
    connections: BTreeMap<ConnectionId, Arc<Shared>>,
    /// Ids sort by age.
    unaccepted: BTreeMap<ConnectionId, Arc<Shared>>,
    /// Each with its unread bytes, which add up to `finished_unread`.
    finished_unaccepted: VecDeque<(ConnectionId, u64)>,
    finished_unread: u64,
    is_accepting: bool,
}

impl Receiver {
    pub(super) fn new(
        config: Config,
        issuer: &Issuer,
        hook: Option<Hook>,
        is_stateless: bool,
    ) -> Arc<Self> {
        let config = config.approval(hook.is_some());
        let state = State {
            router: core::Server::new(config.clone(), issuer.clone()),
            connections: BTreeMap::new(),
            unaccepted: BTreeMap::new(),
            finished_unaccepted: VecDeque::new(),
            finished_unread: 0,
            is_accepting: true,
        };
        Arc::new(Self {
            stateless: is_stateless.then(|| StatelessReceiver::new(config.clone(), issuer.clone())),
            config,
            hook,
            state: Mutex::new(state),
            totals: Mutex::default(),
            unanswered: Arc::default(),
            changed: Event::new(),
            stateless_tickets_lapsed: Latch::default(),
        })
    }

    pub(crate) fn receive(
        self: &Arc<Self>,
        node: &Arc<Node>,
        prepare: Prepare,
        mut responder: Responder,
    ) {
        // Counted before the check for a shutdown, which therefore either sees it or stops it.
        let unanswered = self.unanswered.enter();
        if self.stateless.is_some() && self.is_accepting() {
            return self.receive_stateless(node, prepare, responder, unanswered);
        }
        loop {
            let (id, connection) = match self.route(node, &prepare) {
                Ok(found) => found,
                Err(reply) => return self.answer(responder, reply, 0),
            };
            let Some(returned) = connection.receive(&prepare, responder) else { return };
            responder = returned;
            self.state.lock().router.remove(id);
        }
    }

    fn route(
        self: &Arc<Self>,
        node: &Arc<Node>,
        prepare: &Prepare,
    ) -> Result<(ConnectionId, Arc<Shared>), Reply> {
        let now = node.now();
        let mut state = self.state.lock();
        let (id, core) = match state.router.route(now, prepare, || ThreadRng) {
            Route::Existing(id) => return Ok((id, state.connections[&id].clone())),
            Route::Refused(reply) => return Err(reply),
            Route::New(id, core) => (id, core),
        };
        drop(state);
        let span = span_for(&prepare.destination);
        let connection = Shared::new(
            node.clone(),
            *core,
            Owner::Server(self.clone(), id),
            self.hook.clone(),
            span.clone(),
        );
        let mut state = self.state.lock();
        state.connections.insert(id, connection.clone());
        state.unaccepted.insert(id, connection.clone());
        drop(state);
        driver::spawn(connection.clone(), self.config.packet_lifetime(), span);
        self.changed.notify(usize::MAX);
        Ok((id, connection))
    }

    fn receive_stateless(
        self: &Arc<Self>,
        node: &Arc<Node>,
        prepare: Prepare,
        responder: Responder,
        unanswered: Counted,
    ) {
        let Some(hook) = self.hook.clone().filter(|_| prepare.amount > 0) else {
            let Some(receiver) = &self.stateless else { return };
            let now = node.now();
            let reply = match receiver.receive(now, &prepare, &mut ThreadRng) {
                Received::Reply(reply) => reply,
                Received::Money(money) => money.decide(now, &Verdict::Accept, &mut ThreadRng),
            };
            return self.answer(responder, reply, prepare.amount);
        };
        let Some(running) = hook.reserve() else {
            let reject = Reject::new(
                ErrorCode::T99_APPLICATION_ERROR,
                "too many packets await the application",
            );
            return self.answer(
                responder,
                reject.with_triggered_by(node.account.address().clone()).into(),
                0,
            );
        };
        let (this, task_node, span) = (self.clone(), node.clone(), span_for(&prepare.destination));
        let task = async move {
            this.ask_hook(&task_node, prepare, responder, (hook, running), unanswered).await
        };
        node.runtime.spawn(Box::pin(task.instrument(span)));
    }

    /// Decrypts in the hook's task, which spreads that work over the runtime's threads.
    async fn ask_hook(
        &self,
        node: &Arc<Node>,
        prepare: Prepare,
        responder: Responder,
        (hook, running): (Hook, Counted),
        unanswered: Counted,
    ) {
        let Some(receiver) = &self.stateless else { return };
        let money = match receiver.receive(node.now(), &prepare, &mut ThreadRng) {
            Received::Reply(reply) => return self.answer(responder, reply, prepare.amount),
            Received::Money(money) => money,
        };
        let (decider, decided) = oneshot::channel();
        let ticket =
            Ticket::new(money.ticket().clone(), node.clone(), Decider::Stateless(decider), None);
        let answer = async move {
            let in_time = select(decided, node.sleep_until(money.ticket().deadline()));
            let (verdict, acceptance) =
                match self.stateless_tickets_lapsed.unless_set(in_time).await {
                    Some(Either::Left((Ok((verdict, acceptance)), _))) => {
                        (verdict, Some(acceptance))
                    }
                    _ => (Verdict::Defer, None),
                };
            let reply = money.decide(node.now(), &verdict, &mut ThreadRng);
            self.count(&reply, prepare.amount);
            match acceptance.filter(|_| matches!(reply, Reply::Fulfill(_))) {
                Some(acceptance) => {
                    drop(acceptance.send(Some(Box::pin(responder.respond_confirmed(reply)))))
                }
                None => responder.respond(reply),
            }
            drop(unanswered);
        };
        join(hook.run(ticket, running), answer).await;
    }

    fn answer(&self, responder: Responder, reply: Reply, amount: u64) {
        self.count(&reply, amount);
        responder.respond(reply);
    }

    pub(crate) fn count(&self, reply: &Reply, amount: u64) {
        match reply {
            Reply::Fulfill(_) if amount == 0 => {}
            Reply::Fulfill(_) => {
                let mut totals = self.totals.lock();
                totals.received += u128::from(amount);
                totals.packets += 1;
            }
            Reply::Reject(_) => self.totals.lock().rejected += 1,
        }
    }

    pub(crate) fn forget(&self, id: ConnectionId, unread: u64) {
        let mut state = self.state.lock();
        state.router.remove(id);
        // Dropping a connection can drop the application's hook, so that waits for the unlock.
        let mut dropped = vec![state.connections.remove(&id)];
        if state.unaccepted.contains_key(&id) {
            state.finished_unaccepted.push_back((id, unread));
            state.finished_unread += unread;
        }
        while (state.finished_unaccepted.len() > MAX_FINISHED_UNACCEPTED
            || state.finished_unread > MAX_FINISHED_UNREAD)
            && let Some((oldest, unread)) = state.finished_unaccepted.pop_front()
        {
            state.finished_unread -= unread;
            dropped.push(state.unaccepted.remove(&oldest));
        }
        drop(state);
        drop(dropped);
    }

    pub(super) async fn accept(&self) -> Option<Arc<Shared>> {
        wait::until(&self.changed, || {
            let mut state = self.state.lock();
            match state.unaccepted.pop_first() {
                Some((_, connection)) => Poll::Ready(Some(connection)),
                None => ready_if(!state.is_accepting).map(|()| None),
            }
        })
        .await
    }

    pub(super) fn connection_count(&self) -> usize {
        self.state.lock().connections.len()
    }

    /// Answers new Prepares with T99 from now on, and gives the connections that are left.
    pub(crate) fn stop_accepting(&self) -> Vec<Arc<Shared>> {
        let mut state = self.state.lock();
        state.is_accepting = false;
        state.router.stop_accepting();
        let connections = state.connections.values().cloned().collect();
        drop(state);
        self.changed.notify(usize::MAX);
        connections
    }

    pub(super) fn is_accepting(&self) -> bool {
        self.state.lock().is_accepting
    }

    /// Connections point back at their server, so those that nobody will accept must be let go.
    pub(super) fn drop_unaccepted(&self) {
        let unaccepted = std::mem::take(&mut self.state.lock().unaccepted);
        drop(unaccepted);
    }
}
