//! What a server does with each incoming Prepare, and the connections that it holds.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{
            AtomicBool,
            Ordering::{Relaxed, SeqCst},
        },
    },
    task::Poll,
};

use event_listener::Event;
use futures_channel::oneshot;
use futures_util::{
    FutureExt,
    future::{Either, join, select},
};
use ilp_stream_core::{
    self as core, Config, ConnectionId, Error as StreamError, Examined, Instant, Issuer, Limit,
    Now, PendingRoom, Received, Room, RoomQuery, Route, StatelessReceiver, Verdict,
    doubt_query::DoubtQuery,
};
use ilpv4_packet::{ErrorCode, Prepare, Reject, Reply};
use parking_lot::{Mutex, MutexGuard};
use tracing::{Instrument, Span};

use super::{
    ServerTotals,
    doubts::Books,
    hook_memory::{self, HookMemory},
    lookups::Lookups,
    refusals::RefusalLog,
    unaccepted::Unaccepted,
};
use crate::{
    Runtime, Ticket,
    budget::Charge,
    connection::{Owner, Shared},
    driver::{self, span_for},
    link::Responder,
    node::{Endpoint, Node},
    random::rng,
    ticket::{Decider, Hook},
    wait::{self, Counted, Gauge, Latch, ready_if},
};

pub(super) struct Receiver {
    config: Config,
    runtime: Arc<dyn Runtime>,
    pub(super) hook: Option<Hook>,
    pub(super) lookups: Option<Arc<Lookups>>,
    /// With the issuer whose credentials a query must come under.
    books: Option<(Books, Issuer)>,
    hook_memory: HookMemory,
    pub(super) refusal_log: Arc<RefusalLog>,
    stateless: Option<StatelessReceiver>,
    state: Mutex<State>,
    pub(super) totals: Mutex<ServerTotals>,
    /// Prepares that were let in and whose replies the link does not have yet.
    pub(super) unanswered: Arc<Gauge>,
    /// Notified when there is a connection to accept, and when a shutdown begins.
    changed: Event,
    /// Changes only under the lock of `state`.
    is_accepting: AtomicBool,
    /// Whether the application has ever asked for a connection.
    has_acceptor: AtomicBool,
    /// Set when a shutdown can wait for the hook no longer.
    pub(super) stateless_tickets_lapsed: Latch,
}

struct State {
    router: core::Server,
    connections: BTreeMap<ConnectionId, Arc<Shared>>,
    unaccepted: Unaccepted,
    /// What this layer has turned away itself, beside the core's counts.
    refusals: BTreeMap<Limit, u64>,
}

impl State {
    fn refusals(&self, limit: Limit) -> u64 {
        self.router.refusals(limit) + self.refusals.get(&limit).unwrap_or(&0)
    }
}

impl Receiver {
    pub(super) fn new(
        runtime: Arc<dyn Runtime>,
        config: Config,
        issuer: &Issuer,
        hook: Option<Hook>,
        lookups: Option<Arc<Lookups>>,
        books: Option<Books>,
        is_stateless: bool,
    ) -> Arc<Self> {
        let config = config.approval(hook.is_some()).room_lookup(lookups.is_some());
        let config = config.books(books.as_ref().map(|books| books.id));
        let state = State {
            router: core::Server::new(config.clone(), issuer.clone()),
            connections: BTreeMap::new(),
            unaccepted: Unaccepted::new(config.get_max_memory()),
            refusals: BTreeMap::new(),
        };
        Arc::new(Self {
            hook_memory: HookMemory::new(config.get_max_memory(), is_stateless),
            refusal_log: Arc::default(),
            runtime,
            stateless: is_stateless.then(|| StatelessReceiver::new(config.clone(), issuer.clone())),
            config,
            hook,
            lookups,
            books: books.map(|books| (books, issuer.clone())),
            is_accepting: AtomicBool::new(true),
            has_acceptor: AtomicBool::new(false),
            state: Mutex::new(state),
            totals: Mutex::default(),
            unanswered: Arc::default(),
            changed: Event::new(),
            stateless_tickets_lapsed: Latch::default(),
        })
    }

    fn receive(self: &Arc<Self>, node: &Arc<Node>, prepare: Prepare, mut responder: Responder) {
        // Counted before the check for a shutdown, which therefore either sees it or stops it.
        let (_unanswered, now) = (Counted::on(&*self.unanswered), node.now());
        if let Some((_, issuer)) = self.books.as_ref().filter(|_| prepare.amount == 0)
            && let Some(query) = DoubtQuery::read(issuer, &self.config, now, &prepare)
        {
            return self.answer_doubts(node, query, responder);
        }
        if self.stateless.is_some() && self.is_accepting() {
            return self.receive_stateless(node, now, prepare, responder);
        }
        // A connection that hands the Prepare back is replaced by a new one. That one hands it
        // back only if the runtime has dropped its task, as it would drop any other's.
        for _ in 0..2 {
            let (id, connection) = match self.route(node, now, &prepare) {
                Ok(found) => found,
                Err(reply) => return self.answer(responder, reply, 0),
            };
            let Some(returned) = connection.receive(now, &prepare, responder) else { return };
            responder = returned;
            self.state.lock().router.remove(id);
        }
        self.answer(responder, try_later(node, "the receiver is shutting down"), 0);
    }

    fn answer_doubts(self: &Arc<Self>, node: &Arc<Node>, query: DoubtQuery, responder: Responder) {
        // The call gets a copy of the questions.
        let memory = self.hook_memory.reserve(2 * size_of_val(query.questions()));
        let Some(memory) = memory.filter(|_| self.is_accepting()) else {
            return self.answer(responder, query.answer(None, &mut rng()), 0);
        };
        let (this, task_node, unanswered) = (self.clone(), node.clone(), self.unanswered.enter());
        node.runtime.spawn(Box::pin(async move {
            if let Some((books, _)) = &this.books {
                let reply = books.answer(query, &task_node, &this.stateless_tickets_lapsed).await;
                this.answer(responder, reply, 0);
            }
            drop((memory, unanswered));
        }));
    }

    fn route(
        self: &Arc<Self>,
        node: &Arc<Node>,
        now: Now,
        prepare: &Prepare,
    ) -> Result<(ConnectionId, Arc<Shared>), Reply> {
        let mut state = self.state.lock();
        // First, since this Prepare may need their memory.
        let expired = state.unaccepted.prune(now.instant());
        if !expired.is_empty() {
            MutexGuard::unlocked(&mut state, || drop(expired));
        }
        let (id, core) = match state.router.route(now, prepare, rng) {
            Route::Existing(id) => return Ok((id, state.connections[&id].clone())),
            Route::Refused(reply) => return Err(reply),
            Route::New(id, core) => (id, core),
        };
        let evicted =
            state.router.poll_evicted().and_then(|id| state.connections.get(&id).cloned());
        drop(state);
        if let Some(idle) = evicted {
            idle.update(|state, now| state.core.terminate(now, StreamError::IdleTimeout));
        }
        let span = span_for(&prepare.destination);
        let connection = Shared::new(
            node.clone(),
            *core,
            ServerRoute { receiver: self.clone(), id },
            self.hook.clone(),
            span.clone(),
        );
        let mut state = self.state.lock();
        state.connections.insert(id, connection.clone());
        state.unaccepted.insert(id, connection.clone());
        drop(state);
        driver::spawn(connection.clone(), self.config.get_packet_expiry(), span);
        self.changed.notify(usize::MAX);
        Ok((id, connection))
    }

    fn receive_stateless(
        self: &Arc<Self>,
        node: &Arc<Node>,
        now: Now,
        prepare: Prepare,
        responder: Responder,
    ) {
        let Some(hook) = self.hook.clone().filter(|_| prepare.amount > 0 || self.lookups.is_some())
        else {
            let Some(receiver) = &self.stateless else { return };
            let reply = match receiver.receive(now, &prepare, &mut rng()) {
                Received::Reply(reply) => reply,
                Received::Money(money) => money.decide(now, &Verdict::Accept, &mut rng()),
            };
            return self.answer(responder, reply, prepare.amount);
        };
        let Some(room) = self.admit_call(&hook, prepare.data.len()) else {
            let reject = try_later(node, "too many packets await the application");
            return self.answer(responder, reject, 0);
        };
        let (this, task_node, span) = (self.clone(), node.clone(), span_for(&prepare.destination));
        let unanswered = self.unanswered.enter();
        let task = async move {
            this.ask_hook(&task_node, prepare, responder, hook, room, unanswered).await
        };
        node.runtime.spawn(Box::pin(task.instrument(span)));
    }

    /// Decrypts in the hook's task, which spreads that work over the runtime's threads.
    async fn ask_hook(
        &self,
        node: &Arc<Node>,
        prepare: Prepare,
        responder: Responder,
        hook: Hook,
        (running, memory): (Counted, Charge),
        unanswered: Counted,
    ) {
        let Some(receiver) = &self.stateless else { return };
        let amount = prepare.amount;
        // Keys are large, so they are boxed: the task is copied several times as it starts.
        let examined = match receiver.examine(node.now(), &prepare, &mut rng()) {
            Examined::Reply(reply) => return self.answer(responder, reply, amount),
            Examined::Money(money) => Either::Left(Box::new(money)),
            Examined::Question(it) => Either::Right(Box::pin(self.state_room(node, it))),
        };
        // Its bytes may be a slice that keeps all of a link's read buffer alive.
        drop(prepare);
        let money = match examined {
            Either::Left(money) => money,
            Either::Right(reply) => return self.answer(responder, reply.await, amount),
        };
        // The hook gets a copy of the ticket.
        let Some(_memory) =
            self.hook_memory.resize(memory, 2 * hook_memory::len_of(money.ticket()))
        else {
            self.count_refusal(Limit::Memory);
            let reject = money.decide(node.now(), &Verdict::Defer, &mut rng());
            return self.answer(responder, reject, amount);
        };
        let (decider, decided) = oneshot::channel();
        let ticket =
            Ticket::new(money.ticket().clone(), node.clone(), Decider::Task(decider), None);
        let answer = async move {
            // A hook that decides at once needs no timer.
            let deadline = money.ticket().deadline();
            let lapsed = pin!(async { node.sleep_until(deadline).await });
            let in_time = select(decided, lapsed);
            let (verdict, acceptance) =
                match self.stateless_tickets_lapsed.unless_set(in_time).await {
                    Some(Either::Left((Ok((verdict, acceptance)), _))) => {
                        (verdict, Some(acceptance))
                    }
                    _ => (Verdict::Defer, None),
                };
            let reply = money.decide(node.now(), &verdict, &mut rng());
            self.count(&reply, amount);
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

    async fn state_room(&self, node: &Node, question: PendingRoom<'_>) -> Reply {
        let Some(lookups) = &self.lookups else { return question.lapse(&mut rng()) };
        let asking = pin!(lookups.ask(question.query(), &self.runtime, &self.hook_memory));
        let in_time = select(asking, node.sleep_until(question.deadline()));
        match self.stateless_tickets_lapsed.unless_set(in_time).await {
            Some(Either::Left((room, _))) => question.answer(room, &mut rng()),
            Some(Either::Right(_)) => question.lapse(&mut rng()),
            None => question.answer(None, &mut rng()),
        }
    }

    /// Makes room for a call of `hook` that keeps `len` bytes, or counts the refusal.
    fn admit_call(&self, hook: &Hook, len: usize) -> Option<(Counted, Charge)> {
        let room = hook
            .reserve()
            .ok_or(Limit::Tickets)
            .and_then(|running| Ok((running, self.hook_memory.reserve(len).ok_or(Limit::Memory)?)));
        room.map_err(|limit| self.count_refusal(limit)).ok()
    }

    fn count_refusal(&self, limit: Limit) {
        *self.state.lock().refusals.entry(limit).or_default() += 1;
    }

    pub(super) fn refusals(&self, limit: Limit) -> u64 {
        self.state.lock().refusals(limit)
    }

    /// Every refusal ends in a Reject or in a connection's end, so both call this.
    fn log_refusals(&self) {
        let state = self.state.lock();
        let counts = std::array::from_fn(|at| state.refusals(Limit::ALL[at]));
        drop(state);
        self.refusal_log.update(counts, &self.runtime);
    }

    pub(super) fn memory_used(&self) -> usize {
        self.state.lock().router.memory_used() + self.hook_memory.budget.used()
    }

    fn answer(&self, responder: Responder, reply: Reply, amount: u64) {
        self.count(&reply, amount);
        responder.respond(reply);
    }

    fn count(&self, reply: &Reply, amount: u64) {
        match reply {
            Reply::Fulfill(_) if amount == 0 => {}
            Reply::Fulfill(_) => {
                let mut totals = self.totals.lock();
                totals.received += u128::from(amount);
                totals.packets += 1;
            }
            Reply::Reject(_) => {
                self.totals.lock().rejected += 1;
                self.log_refusals();
            }
        }
    }

    /// A connection has finished, and still holds `memory` bytes of the budget.
    fn forget(&self, now: Instant, id: ConnectionId, memory: usize) {
        let mut state = self.state.lock();
        state.router.remove(id);
        state.unaccepted.on_finished(now, id, memory);
        // Dropping a connection can drop the application's hook, so that waits for the unlock.
        let dropped = (state.connections.remove(&id), state.unaccepted.prune(now));
        drop(state);
        drop(dropped);
        self.log_refusals();
    }

    pub(super) async fn accept(&self) -> Option<Arc<Shared>> {
        self.has_acceptor.store(true, Relaxed);
        wait::until(&self.changed, || {
            let mut state = self.state.lock();
            match state.unaccepted.take_oldest() {
                Some(connection) => Poll::Ready(Some(connection)),
                None => ready_if(!self.is_accepting()).map(|()| None),
            }
        })
        .await
    }

    pub(super) fn connection_count(&self) -> usize {
        self.state.lock().connections.len()
    }

    /// Answers new Prepares with T99 from now on, and gives the connections that are left.
    pub(super) fn stop_accepting(&self) -> Vec<Arc<Shared>> {
        let mut state = self.state.lock();
        self.is_accepting.store(false, SeqCst);
        state.router.stop_accepting();
        let connections = state.connections.values().cloned().collect();
        drop(state);
        self.changed.notify(usize::MAX);
        connections
    }

    fn is_accepting(&self) -> bool {
        self.is_accepting.load(SeqCst)
    }

    /// Connections point back at their server, so those that nobody will accept must be let go.
    pub(super) fn drop_unaccepted(&self) {
        let unaccepted = self.state.lock().unaccepted.take_all();
        drop(unaccepted);
    }
}

impl Endpoint for Receiver {
    fn handle_prepare(self: Arc<Self>, node: &Arc<Node>, prepare: Prepare, responder: Responder) {
        self.receive(node, prepare, responder);
    }

    fn handle_node_down(self: Arc<Self>, reason: &str) {
        for connection in self.stop_accepting() {
            connection.handle_node_down(reason);
        }
    }

    fn is_replaceable(&self) -> bool {
        !self.is_accepting()
    }
}

/// The owner of a connection that a client opened: its entry in the server's table.
struct ServerRoute {
    receiver: Arc<Receiver>,
    id: ConnectionId,
}

impl Owner for ServerRoute {
    fn on_reply(&self, reply: &Reply, amount: u64) {
        self.receiver.count(reply, amount);
    }

    fn hook(&self) -> Option<Hook> {
        self.receiver.hook.clone()
    }

    fn on_ticket(&self) -> Option<Counted> {
        Some(self.receiver.unanswered.enter())
    }

    fn spawn_hook(&self, node: &Node, hook: Hook, ticket: Ticket, span: Span) {
        if let Some((running, memory)) =
            self.receiver.admit_call(&hook, hook_memory::len_of(&ticket))
        {
            let call = hook.run(ticket, running).map(|()| drop(memory));
            node.runtime.spawn(Box::pin(call.instrument(span)));
        }
    }

    fn look_up_room(&self, query: &RoomQuery, answer: Box<dyn FnOnce(Option<Room>) + Send>) {
        let Receiver { lookups, runtime, hook_memory, .. } = &*self.receiver;
        match lookups {
            Some(it) => runtime.spawn(Box::pin(it.ask(query, runtime, hook_memory).map(answer))),
            None => answer(None),
        }
    }

    fn max_unattended_streams(&self) -> Option<u64> {
        let Receiver { has_acceptor, config, .. } = &*self.receiver;
        (!has_acceptor.load(Relaxed)).then(|| config.get_max_streams())
    }

    fn on_finished(&self, node: &Node, memory: usize) {
        self.receiver.forget(node.instant(), self.id, memory);
    }
}

fn try_later(node: &Node, why: &'static str) -> Reply {
    let reject = Reject::new(ErrorCode::T99_APPLICATION_ERROR, why);
    reject.with_triggered_by(node.account.address().clone()).into()
}
