//! The task that moves one connection's or payment's Prepares and runs its timer.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use ilp_stream_core::{Config, Instant, Now, Outcome, PrepareId, Totals};
use ilpv4_packet::{Address, Prepare, Reply};

use crate::{Link, link::SendError, node::Node, wakes::in_batch};

/// The most Prepares that are built before the task yields.
const BATCH: usize = 64;
/// How long after its expiry a Prepare's reply is still listened for, at least.
const LATE_REPLY_TIME: Duration = Duration::from_secs(60);
/// The bounds on how much later a timer is armed after one has fired early.
const MIN_TIMER_SLACK: Duration = Duration::from_millis(1);
const MAX_TIMER_SLACK: Duration = Duration::from_millis(50);

/// The calls that the core's `Connection` and `Payment` have in common.
pub(crate) trait Machine {
    fn handle_reply(&mut self, now: Now, id: PrepareId, outcome: &Outcome);
    fn handle_timeout(&mut self, now: Now);
    fn poll_prepare(&mut self, now: Now) -> Option<(PrepareId, Prepare)>;

    /// A payment needs no such call: it notices by itself that it is not polled.
    fn handle_link_full(&mut self, _: Now) {}

    fn next_deadline(&self) -> Option<Instant>;
}

macro_rules! machine {
    ($type:ty $(, $link_full:ident)?) => {
        impl Machine for $type {
            $(fn $link_full(&mut self, now: Now) {
                self.$link_full(now);
            })?

            fn handle_reply(&mut self, now: Now, id: PrepareId, outcome: &Outcome) {
                self.handle_reply(now, id, outcome);
            }

            fn handle_timeout(&mut self, now: Now) {
                self.handle_timeout(now);
            }

            fn poll_prepare(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
                self.poll_prepare(now)
            }

            fn next_deadline(&self) -> Option<Instant> {
                self.next_deadline()
            }
        }
    };
}

machine!(ilp_stream_core::Connection, handle_link_full);
machine!(ilp_stream_core::Payment);

/// One turn's inputs and outputs. The next turn uses its buffers again.
#[derive(Default)]
pub(crate) struct Turn {
    /// What became of earlier Prepares since the last turn.
    outcomes: Vec<(PrepareId, Outcome)>,
    link_has_room: bool,
    /// The machine has had no turn yet, through no fault of the link's. It sends before its timers
    /// run, so that the wait is no stall.
    is_late_start: bool,
    prepares: Vec<(PrepareId, Prepare)>,
    deadline: Option<Instant>,
}

impl Turn {
    pub(crate) fn run(&mut self, machine: &mut impl Machine, now: Now) {
        for (id, outcome) in &self.outcomes {
            machine.handle_reply(now, *id, outcome);
        }
        // The clock decides, so that a busy task cannot hide an overdue timer.
        let is_due = machine.next_deadline().is_some_and(|deadline| deadline <= now.instant());
        if is_due && !self.is_late_start {
            machine.handle_timeout(now);
        }
        if self.link_has_room {
            self.prepares.extend(std::iter::from_fn(|| machine.poll_prepare(now)).take(BATCH));
        } else {
            machine.handle_link_full(now);
        }
        self.deadline = machine.next_deadline();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Running,
    /// It is over, but a late reply could still settle money.
    InDoubt,
    Finished,
}

impl Status {
    pub(crate) fn of(is_over: bool, totals: Totals) -> Self {
        match is_over {
            false => Self::Running,
            true if totals.in_doubt > 0 => Self::InDoubt,
            true => Self::Finished,
        }
    }
}

/// A state machine behind its lock.
pub(crate) trait Driven: Send + Sync + 'static {
    fn node(&self) -> &Node;

    /// Runs `turn`, and keeps `waker` for when the application or the link has changed something.
    fn take_turn(self: &Arc<Self>, turn: &mut Turn, waker: &Waker) -> Status;

    /// The task has gone, so whoever still waits must be told.
    fn abandon(self: &Arc<Self>);
}

struct AbandonOnDrop<D: Driven>(Arc<D>);

impl<D: Driven> Drop for AbandonOnDrop<D> {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

/// Names a connection or a payment to `destination`. Both ends see that address, so their logs can
/// be joined on the id, which is also the one that `ilp-protocol-stream` logs.
pub(crate) fn log_id(destination: &Address) -> String {
    destination.last_segment().chars().filter(|c| !matches!(c, '-' | '_')).take(8).collect()
}

pub(crate) fn span_for(destination: &Address) -> tracing::Span {
    tracing::info_span!("connection", id = %log_id(destination))
}

/// Starts the task of a sender to `receiver`, which first lets an earlier payment finish its goodbye
/// there.
pub(crate) fn spawn_sender<D: Driven>(
    driven: Arc<D>,
    config: &Config,
    receiver: &Address,
    span: tracing::Span,
) {
    let start = driven.node().goodbyes.with(receiver).map(FutureExt::boxed);
    spawn_after(start, driven, config.get_packet_expiry(), span);
}

/// Starts the task. It ends once the machine has finished and no late reply is worth waiting for.
pub(crate) fn spawn<D: Driven>(driven: Arc<D>, packet_expiry: Duration, span: tracing::Span) {
    spawn_after(None, driven, packet_expiry, span);
}

fn spawn_after<D: Driven>(
    start: Option<BoxFuture<'static, ()>>,
    driven: Arc<D>,
    packet_expiry: Duration,
    span: tracing::Span,
) {
    let runtime = driven.node().runtime.clone();
    let guard = AbandonOnDrop(driven);
    let task = async move {
        let has_waited = start.is_some();
        if let Some(start) = start {
            start.await;
        }
        let (driven, node) = (&guard.0, guard.0.node());
        let send = |(id, prepare)| node.link.send(prepare).map(move |result| (id, outcome(result)));
        let mut driver = Driver {
            node,
            pending: PendingSends::new(packet_expiry),
            turn: Turn { is_late_start: has_waited, ..Turn::default() },
            link_ready: None,
            timer: None,
            timer_slack: Duration::ZERO,
            gives_up_at: None,
        };
        poll_fn(|cx| in_batch(|| driver.poll(cx, driven, send))).await;
    };
    runtime.spawn(Box::pin(tracing::Instrument::instrument(task, span)));
}

fn outcome(result: Result<Reply, SendError>) -> Outcome {
    match &result {
        Ok(Reply::Fulfill(_)) => {}
        Ok(Reply::Reject(reject)) => tracing::trace!(%reject, "a Prepare was rejected"),
        Err(error) => tracing::debug!(%error, "a Prepare got no reply"),
    }
    match result {
        Ok(reply) => Outcome::Reply(reply),
        Err(error) if error.is_in_doubt() => Outcome::Lost(error.to_string()),
        Err(error) if error.is_retryable() => Outcome::NotSent(error.to_string()),
        Err(error) => Outcome::Refused(error.to_string()),
    }
}

struct Driver<'a, F> {
    node: &'a Node,
    pending: PendingSends<F>,
    turn: Turn,
    /// `None` while the link is known to have room.
    link_ready: Option<BoxFuture<'a, ()>>,
    timer: Option<(Instant, BoxFuture<'static, ()>)>,
    /// What the next timer adds to its deadline, after one that fired early.
    timer_slack: Duration,
    gives_up_at: Option<Instant>,
}

impl<F: Future<Output = (PrepareId, Outcome)>> Driver<'_, F> {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        driven: &Arc<impl Driven>,
        send: impl Fn((PrepareId, Prepare)) -> F,
    ) -> Poll<()> {
        let turn = &mut self.turn;
        self.pending.poll_outcomes(cx, &mut turn.outcomes);
        // What a link holds for an unanswered Prepare may be the very room that we wait for.
        let woke_at = self.node.instant();
        self.pending.expire(woke_at);
        self.link_ready.take_if(|ready| ready.as_mut().poll(cx).is_ready());
        turn.link_has_room = self.link_ready.is_none();
        let status = driven.take_turn(turn, cx.waker());
        turn.is_late_start = false;
        turn.outcomes.clear();
        let mut has_more = turn.prepares.len() == BATCH;
        if !turn.prepares.is_empty() {
            self.pending.add(turn.prepares.drain(..).map(send));
            // A first poll hands each Prepare to the link, which may answer at once.
            self.pending.poll_outcomes(cx, &mut turn.outcomes);
            self.link_ready = Some(Box::pin(self.node.link.ready()));
            self.link_ready.take_if(|ready| ready.as_mut().poll(cx).is_ready());
            // The next turn tells the machine if the link has filled up.
            has_more |= !turn.outcomes.is_empty() || self.link_ready.is_some();
        }
        let deadline = match status {
            Status::Running => turn.deadline.into_iter().chain(self.pending.next_expiry()).min(),
            Status::InDoubt if has_more || !self.pending.is_empty() => {
                Some(*self.gives_up_at.get_or_insert(woke_at + LATE_REPLY_TIME))
                    .filter(|&at| at > woke_at)
            }
            _ => None,
        };
        if status != Status::Running && deadline.is_none() {
            return Poll::Ready(());
        }
        if !has_more && self.pending.is_empty() {
            // Most connections are idle most of the time, and then keep no buffers.
            (self.turn, self.pending.generations) = (Turn::default(), [None, None]);
        }
        if has_more || self.poll_timer(cx, deadline).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Deadlines mostly move later, so a timer is left to fire early rather than replaced.
    fn poll_timer(&mut self, cx: &mut Context<'_>, deadline: Option<Instant>) -> Poll<()> {
        let Some(deadline) = deadline else {
            self.timer = None;
            return Poll::Pending;
        };
        self.timer.take_if(|(armed, _)| *armed > deadline);
        let (armed, timer) = self
            .timer
            .get_or_insert_with(|| (deadline, self.node.sleep_until(deadline + self.timer_slack)));
        ready!(Pin::new(timer).poll(cx));
        // A runtime whose timers run ahead of its clock would otherwise be asked again and again.
        self.timer_slack = match armed.saturating_duration_since(self.node.instant()) {
            Duration::ZERO => Duration::ZERO,
            early => (self.timer_slack + early).clamp(MIN_TIMER_SLACK, MAX_TIMER_SLACK),
        };
        self.timer = None;
        Poll::Ready(())
    }
}

/// The link's `send` futures, in two generations. Dropping the older one now and then frees those that
/// will never be answered, with no timer for each.
struct PendingSends<F> {
    generations: [Option<FuturesUnordered<F>>; 2],
    generation_time: Duration,
    next_generation_at: Instant,
}

impl<F: Future> PendingSends<F> {
    fn new(packet_expiry: Duration) -> Self {
        Self {
            generations: [None, None],
            generation_time: packet_expiry.saturating_add(LATE_REPLY_TIME),
            next_generation_at: Instant::START,
        }
    }

    fn is_empty(&self) -> bool {
        self.generations.iter().flatten().all(FuturesUnordered::is_empty)
    }

    fn next_expiry(&self) -> Option<Instant> {
        (!self.is_empty()).then_some(self.next_generation_at)
    }

    fn expire(&mut self, now: Instant) {
        if now >= self.next_generation_at {
            self.generations = [None, self.generations[0].take()];
            self.next_generation_at = now + self.generation_time;
        }
    }

    fn add(&mut self, futures: impl Iterator<Item = F>) {
        self.generations[0].get_or_insert_default().extend(futures);
    }

    fn poll_outcomes(&mut self, cx: &mut Context<'_>, outcomes: &mut Vec<F::Output>) {
        for generation in self.generations.iter_mut().flatten() {
            while let Poll::Ready(Some(output)) = generation.poll_next_unpin(cx) {
                outcomes.push(output);
            }
        }
    }
}
