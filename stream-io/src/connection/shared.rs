//! A connection's core behind its lock. Whatever must wake, spawn or reach the link is collected
//! under the lock as [`Effects`], and done after it.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    task::{Poll, Waker},
};

use event_listener::Event as Signal;
use foldhash::fast::RandomState;
use futures_channel::oneshot;
use ilp_stream_core::{
    self as core, CallId, Error as StreamError, Event, Handling, Now, ReplyToken, Report,
    RoomQuery, StreamId, TicketId, Verdict,
};
use ilpv4_packet::{Prepare, Reply};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Owner;
use crate::{
    Link, Ticket,
    driver::{Driven, Status, Turn},
    journal::{Journalled, Slot, Step, Writer},
    link::Responder,
    node::{Endpoint, Node},
    ticket::{Acceptance, Decider, Hook, MoneyHolder},
    wait::{self, Counted, Gauge},
    wakes::wake_after_batch,
};

pub(crate) struct Shared {
    pub(super) node: Arc<Node>,
    pub(super) state: Mutex<State>,
    /// Notified when it connects or closes, and when a stream can be opened or accepted.
    pub(super) changed: Signal,
    pub(super) span: tracing::Span,
    pub(super) owner: Box<dyn Owner>,
    /// Replies that have left the core and are not yet with the link.
    handing_over: Gauge,
}

pub(crate) struct State {
    pub(crate) core: core::Connection,
    pub(super) hook: Option<Hook>,
    pub(super) unaccepted: VecDeque<StreamId>,
    pub(super) watches: HashMap<StreamId, Arc<Watch>, RandomState>,
    pub(super) calls: BTreeMap<CallId, oneshot::Sender<Report>>,
    unanswered: BTreeMap<ReplyToken, Unanswered>,
    next_token: u64,
    driver: Option<Waker>,
    pub(super) journal: Option<Box<Slot>>,
    pub(super) is_finished: bool,
}

/// What the handles of one stream wait on.
#[derive(Default)]
pub(super) struct Watch {
    pub(super) changed: Signal,
    pub(super) allowance_failure: Mutex<Option<Box<StreamError>>>,
    pub(super) unfillable_room: Mutex<Option<u64>>,
}

struct Unanswered {
    responder: Responder,
    amount: u64,
}

#[derive(Default)]
struct Effects<'a> {
    replies: SmallVec<[(ReplyToken, Reply, Unanswered); 1]>,
    tickets: Vec<(ReplyToken, Box<core::Ticket>, Option<Hook>)>,
    calls: Vec<(oneshot::Sender<Report>, Box<Report>)>,
    room_query: Option<Box<RoomQuery>>,
    watches: SmallVec<[Arc<Watch>; 2]>,
    driver: Option<Waker>,
    connection_changed: bool,
    has_stream_closed: bool,
    has_closed: bool,
    has_finished: bool,
    /// A hook may hold handles to its own connection, which would then never be freed.
    spent_hook: Option<Hook>,
    handing_over: Option<Counted<&'a Gauge>>,
    journal: Option<Step>,
}

impl Shared {
    pub(crate) fn new(
        node: Arc<Node>,
        core: core::Connection,
        owner: impl Owner,
        hook: Option<Hook>,
        span: tracing::Span,
    ) -> Arc<Self> {
        let state = State {
            core,
            hook,
            unaccepted: VecDeque::new(),
            watches: HashMap::default(),
            calls: BTreeMap::new(),
            unanswered: BTreeMap::new(),
            next_token: 0,
            driver: None,
            journal: None,
            is_finished: false,
        };
        span.in_scope(|| tracing::debug!(tag = ?state.core.tag(), "opened"));
        Arc::new(Self {
            node,
            state: Mutex::new(state),
            changed: Signal::new(),
            span,
            owner: Box::new(owner),
            handing_over: Gauge::default(),
        })
    }

    /// Changes the core, and does all that follows from that.
    pub(crate) fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State, Now) -> T) -> T {
        self.change(self.node.now(), |state, now, _| change(state, now))
    }

    /// Gives the responder back if the Prepare belongs to a new connection.
    pub(crate) fn receive(
        self: &Arc<Self>,
        now: Now,
        prepare: &Prepare,
        responder: Responder,
    ) -> Option<Responder> {
        self.change(now, |state, now, effects| {
            let token = ReplyToken(state.next_token);
            state.next_token += 1;
            if state.core.handle_prepare(now, token, prepare) == Handling::Reroute {
                return Some(responder);
            }
            // Most replies are immediate, and never need a place in the table.
            let mut current = Some((token, Unanswered { responder, amount: prepare.amount }));
            state.collect_replies(&mut current, effects);
            state.unanswered.extend(current);
            None
        })
    }

    fn change<T>(
        self: &Arc<Self>,
        now: Now,
        change: impl FnOnce(&mut State, Now, &mut Effects<'_>) -> T,
    ) -> T {
        let mut effects = Effects::default();
        let result = self.run(now, &mut effects, change);
        self.apply(effects);
        result
    }

    fn run<'a, T>(
        &'a self,
        now: Now,
        effects: &mut Effects<'a>,
        change: impl FnOnce(&mut State, Now, &mut Effects<'_>) -> T,
    ) -> T {
        let mut state = self.state.lock();
        // Taken first, so that the driver's own turn, which puts it back, does not wake it.
        effects.driver = state.driver.take();
        let result = change(&mut state, now, effects);
        state.collect_replies(&mut None, effects);
        state.collect_events(effects);
        if let State { core, journal: Some(journal), .. } = &mut *state {
            let (is_over, has_doubts) = (core.outcome().is_ready(), core.totals().in_doubt > 0);
            effects.journal = journal.next_step(|| core.poll_journal(now), is_over, has_doubts);
        }
        effects.handing_over =
            (!effects.replies.is_empty()).then(|| Counted::on(&self.handing_over));
        result
    }

    /// Replies go first: whoever is then woken may close the link.
    fn apply(self: &Arc<Self>, effects: Effects<'_>) {
        for (_, reply, Unanswered { responder, amount }) in effects.replies {
            self.owner.on_reply(&reply, amount);
            responder.respond(reply);
        }
        drop(effects.handing_over);
        drop(effects.spent_hook);
        effects.journal.into_iter().for_each(|step| step.take(&self.node.runtime, self));
        for (token, details, hook) in effects.tickets {
            self.start_hook(token, *details, hook);
        }
        if let Some(query) = effects.room_query {
            self.look_up_room(&query);
        }
        if effects.has_stream_closed || effects.connection_changed {
            self.release_unattended_streams();
        }
        for (call, report) in effects.calls {
            // Whoever made the call may have stopped waiting.
            let _ = call.send(*report);
        }
        for watch in effects.watches {
            watch.changed.notify(usize::MAX);
        }
        if effects.has_closed {
            let (totals, outcome) = {
                let state = self.state.lock();
                (state.core.totals(), state.core.outcome())
            };
            self.span.in_scope(|| tracing::debug!(?totals, ?outcome, "closed"));
        }
        if effects.has_finished {
            let memory = self.state.lock().core.memory_used();
            self.owner.on_finished(&self.node, memory);
        }
        if effects.connection_changed {
            self.changed.notify(usize::MAX);
        }
        effects.driver.into_iter().for_each(wake_after_batch);
    }

    /// Without a hook, or room for another call of it, the ticket is dropped, which answers T99.
    fn start_hook(self: &Arc<Self>, token: ReplyToken, details: core::Ticket, hook: Option<Hook>) {
        let decider = Decider::Connection(self.clone(), token);
        let ticket = Ticket::new(details, self.node.clone(), decider, self.owner.on_ticket());
        if let Some(hook) = hook {
            self.owner.spawn_hook(&self.node, hook, ticket, self.span.clone());
        }
    }

    fn look_up_room(self: &Arc<Self>, query: &RoomQuery) {
        let connection = Arc::downgrade(self);
        let answer = move |room| {
            if let Some(connection) = connection.upgrade() {
                connection.update(|state, now| state.core.set_room(now, room));
            }
        };
        self.owner.look_up_room(query, Box::new(answer));
    }

    /// A stream keeps its id until the application lets it go, and an application that has only a
    /// hook never does. Streams stay for as long as the peer has ids left, in case it is only late.
    fn release_unattended_streams(self: &Arc<Self>) {
        let Some(max_streams) = self.owner.max_unattended_streams() else { return };
        let mut state = self.state.lock();
        let State { core, unaccepted, .. } = &mut *state;
        if (unaccepted.len() as u64) < max_streams || core.outcome().is_ready() {
            return;
        }
        let (closed, open): (VecDeque<_>, _) =
            unaccepted.iter().partition(|&&id| core.stream_outcome(id).is_ready());
        *unaccepted = open;
        drop(state);
        if !closed.is_empty() {
            self.update(|state, _| closed.into_iter().for_each(|id| state.core.release_stream(id)));
        }
    }

    /// Waits until every reply that the core has given is written out, so that the program may exit.
    pub(super) async fn flush_replies(&self) {
        self.handing_over.emptied().await;
        self.node.link.flush().await;
    }

    /// Cancel safe.
    pub(crate) async fn closed(&self) -> Result<(), StreamError> {
        wait::until(&self.changed, || {
            let state = self.state.lock();
            let is_closing = state.journal.as_ref().is_some_and(|slot| slot.is_closing);
            if is_closing { Poll::Pending } else { state.core.outcome() }
        })
        .await
    }
}

impl State {
    fn collect_replies(
        &mut self,
        current: &mut Option<(ReplyToken, Unanswered)>,
        effects: &mut Effects<'_>,
    ) {
        while let Some((token, reply)) = self.core.poll_reply() {
            let unanswered = current
                .take_if(|(current, _)| *current == token)
                .or_else(|| take(&mut self.unanswered, &token).map(|it| (token, it)));
            effects.replies.extend(unanswered.map(|(_, unanswered)| (token, reply, unanswered)));
        }
    }

    fn collect_events(&mut self, effects: &mut Effects<'_>) {
        while let Some(event) = self.core.poll_event() {
            match event {
                Event::Readable(id)
                | Event::Writable(id)
                | Event::MoneyReceived(id, _)
                | Event::MoneySent(id, _) => {
                    effects.watches.extend(self.watches.get(&id).cloned());
                }
                Event::StreamClosed(id) => {
                    effects.watches.extend(self.watches.get(&id).cloned());
                    effects.has_stream_closed = true;
                }
                Event::RoomQuery(query) => effects.room_query = Some(query),
                Event::AllowanceFailed(id, error) => {
                    if let Some(watch) = self.watches.get(&id) {
                        *watch.allowance_failure.lock() = Some(error);
                        effects.watches.push(watch.clone());
                    }
                }
                Event::RoomUnfillable(id, room) => {
                    if let Some(watch) = self.watches.get(&id) {
                        *watch.unfillable_room.lock() = Some(room);
                        effects.watches.push(watch.clone());
                    }
                }
                Event::CallEnded(id, report) => {
                    effects.calls.extend(take(&mut self.calls, &id).map(|call| (call, report)))
                }
                Event::Ticket(token, ticket) => {
                    effects.tickets.push((token, ticket, self.hook.clone()))
                }
                Event::StreamOpened(id) => {
                    self.unaccepted.push_back(id);
                    effects.connection_changed = true;
                }
                Event::Closed => (effects.has_closed, effects.connection_changed) = (true, true),
                Event::Finished => {
                    (self.is_finished, effects.has_finished) = (true, true);
                    effects.spent_hook = self.hook.take();
                }
                _ => effects.connection_changed = true,
            }
        }
    }
}

/// A map keeps its last node unless it is cleared, which an idle connection would pay for.
fn take<K: Ord, V>(map: &mut BTreeMap<K, V>, key: &K) -> Option<V> {
    let value = map.remove(key);
    if map.is_empty() {
        map.clear();
    }
    value
}

impl Endpoint for Shared {
    fn handle_prepare(self: Arc<Self>, node: &Arc<Node>, prepare: Prepare, responder: Responder) {
        drop(self.receive(node.now(), &prepare, responder));
    }

    fn handle_node_down(self: Arc<Self>, reason: &str) {
        self.update(|state, now| state.core.abort(now, reason));
    }
}

impl MoneyHolder for Shared {
    fn decide(
        self: Arc<Self>,
        ticket: TicketId,
        token: ReplyToken,
        verdict: &Verdict,
    ) -> Acceptance {
        let mut effects = Effects::default();
        let decide =
            |state: &mut State, now, _: &mut Effects<'_>| state.core.decide(now, ticket, verdict);
        let result = self.run(self.node.now(), &mut effects, decide);
        let position = effects
            .replies
            .iter()
            .position(|(other, ..)| *other == token)
            .filter(|_| result.is_ok());
        let acceptance = position.map(|position| {
            let (_, reply, Unanswered { responder, amount }) = effects.replies.remove(position);
            self.owner.on_reply(&reply, amount);
            Box::pin(responder.respond_confirmed(reply)) as _
        });
        self.apply(effects);
        acceptance
    }
}

impl Journalled for Shared {
    fn on_written(self: &Arc<Self>, result: Result<Box<Writer>, &str>) {
        self.update(|state, now| {
            let slot = state.journal.get_or_insert_default();
            state.core.handle_journal(now, result.map(|writer| slot.writer = Some(writer)));
        });
    }

    fn on_closed(&self) {
        self.state.lock().journal.iter_mut().for_each(|slot| slot.is_closing = false);
        self.changed.notify(usize::MAX);
    }
}

impl Driven for Shared {
    fn node(&self) -> &Node {
        &self.node
    }

    fn take_turn(self: &Arc<Self>, turn: &mut Turn, waker: &Waker) -> Status {
        self.change(self.node.now(), |state, now, effects| {
            turn.run(&mut state.core, now);
            state.collect_events(effects);
            state.driver = Some(
                effects
                    .driver
                    .take()
                    .filter(|known| known.will_wake(waker))
                    .unwrap_or_else(|| waker.clone()),
            );
            Status::of(state.is_finished, state.core.totals())
        })
    }

    fn abandon(self: &Arc<Self>) {
        self.update(|state, now| {
            state
                .core
                .terminate(now, StreamError::Aborted("the connection's task has stopped".into()))
        });
    }
}
