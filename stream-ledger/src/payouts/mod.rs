//! Pays any number of payouts, each exactly once, however often the job is killed and run again.
//!
//! ```no_run
//! use ilp_stream_ledger::{Ledger, payouts::{Payout, Payouts}};
//! use ilp_stream_tokio::{Client, Order, spsp::PaymentPointer};
//!
//! # async fn job(client: &Client, bob: PaymentPointer) -> Result<(), ilp_stream_ledger::Error> {
//! let ledger = Ledger::open("payouts.db").await?;
//! let payouts = [Payout::new("may-bob", bob, Order::send(1250))];
//! let mut run = Payouts::new(&ledger, client).run(payouts);
//! while let Some(outcome) = run.next().await {
//!     println!("{outcome}");
//! }
//! # Ok(()) }
//! ```
//!
//! A payout that is complete is reported from the ledger alone. Any other is recorded before its
//! receiver is asked for anything. Its doubts are put to its receiver, and to its
//! [incoming payment](Payout::incoming_payment). What may pass is tried again after a pause, and a
//! payout that pauses or waits for a slow host or ILP node leaves its slot to the next. Money is
//! sent only with a slot.

mod attempt;
mod gate;
mod outcome;
mod payout;
mod task;

use std::{
    fmt,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use futures_util::{
    FutureExt, Stream, StreamExt, TryFutureExt,
    future::BoxFuture,
    stream::{self, Fuse},
};
use gate::{Gate, Key, Shared};
use ilp_stream_tokio::{Client, spsp::Query};
pub use outcome::{Cause, Outcome, Progress};
pub use payout::{Payee, Payout, Watch};
use task::Task;
use tokio::{
    sync::{OnceCell, OwnedSemaphorePermit, Semaphore, watch},
    task::JoinSet,
    time::timeout,
};

use crate::Ledger;

/// The most payouts that wait without a slot: for a retry, for packets to expire, for a slow
/// host, or for their payee's turn. No more are taken in until one of them has ended.
const MAX_WAITING: usize = 10_000;
/// How long a query may keep its slot while it has no answer.
const SLOW_QUERY: Duration = Duration::from_secs(1);

type Connect = dyn Fn() -> BoxFuture<'static, Result<Client, Cause>> + Send + Sync;

/// How payouts are to be paid: from which ledger, over which link, and how many at once.
#[must_use]
pub struct Payouts {
    ledger: Ledger,
    connect: Box<Connect>,
    client: OnceCell<Client>,
    jobs: usize,
    attempts: u32,
    max_wait: Duration,
    trusts_receiver: bool,
    queries: Box<dyn Fn(Query) -> Query + Send + Sync>,
}

/// What the payouts of one run share.
struct Job {
    settings: Payouts,
    slots: Arc<Semaphore>,
    gates: Shared<Gate>,
    /// Each lets as many queries at once go to its host or node as there are slots.
    hosts: Shared<Semaphore>,
    phase: watch::Sender<Phase>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Running,
    Stopping,
    Terminating,
}

/// Payouts under way. Dropping it cancels them, which can leave packets in doubt, so
/// [`stop`](Self::stop) it and take the last outcomes.
#[must_use = "payouts start only while `next` is awaited"]
pub struct Run<S> {
    job: Arc<Job>,
    input: Pin<Box<Fuse<S>>>,
    /// It has been taken from the input, and has no slot yet.
    pending: Option<Payout>,
    tasks: JoinSet<Outcome>,
    progress: Progress,
}

impl Payouts {
    /// Pays over `client`, with its [`Config`](ilp_stream_tokio::Config).
    pub fn new(ledger: &Ledger, client: &Client) -> Self {
        let (known, client) = (OnceCell::from(client.clone()), client.clone());
        let connect = move || std::future::ready(Ok::<_, Cause>(client.clone()));
        Self { client: known, ..Self::connecting(ledger, connect) }
    }

    /// Opens the link only once a payout needs it. A failure is recorded as that of the payouts
    /// which were waiting, and their next attempt calls `connect` again.
    pub fn connecting<F, E>(
        ledger: &Ledger,
        connect: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Client, E>> + Send + 'static,
        E: Into<Cause> + 'static,
    {
        Self {
            ledger: ledger.clone(),
            connect: Box::new(move || connect().map_err(E::into).boxed()),
            client: OnceCell::new(),
            jobs: 50,
            attempts: 4,
            max_wait: Duration::from_secs(60),
            trusts_receiver: false,
            queries: Box::new(|query| query),
        }
    }

    /// How many payouts are paid at once. Default: 50. Those with the same credentials or the same
    /// incoming payment take turns, and a pointer gets one slot until it has proved to be there.
    pub fn jobs(self, jobs: usize) -> Self {
        Self { jobs: jobs.clamp(1, Semaphore::MAX_PERMITS), ..self }
    }

    /// How many attempts in a row may fail for a cause that can pass, with nothing sent in between.
    /// The pauses are about 1, 2 and 4 seconds, and so on up to a minute. Default: 4.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// The longest that a payout waits for packets to expire, when its incoming payment's total
    /// would then decide them. Default: 60 s.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// Sends money in doubt again once the receiver's books or its total say that it never arrived.
    /// A receiver that lies is then paid twice. Default: off.
    pub fn trust_receiver(self, trusts_receiver: bool) -> Self {
        Self { trusts_receiver, ..self }
    }

    /// Changes each query of a pointer or an incoming payment, as with
    /// [`Query::allow_private`]. By default they go only to public addresses.
    pub fn queries(self, adjust: impl Fn(Query) -> Query + Send + Sync + 'static) -> Self {
        Self { queries: Box::new(adjust), ..self }
    }

    /// Pays `payouts`, which are taken one at a time as slots come free.
    pub fn run<I: IntoIterator<Item = Payout>>(self, payouts: I) -> Run<stream::Iter<I::IntoIter>> {
        self.run_stream(stream::iter(payouts))
    }

    /// As [`run`](Self::run), for payouts that come from a query or a queue.
    pub fn run_stream<S: Stream<Item = Payout>>(self, payouts: S) -> Run<S> {
        let (slots, phase) =
            (Arc::new(Semaphore::new(self.jobs)), watch::Sender::new(Phase::Running));
        Run {
            job: Arc::new(Job {
                settings: self,
                slots,
                gates: Shared::new(),
                hosts: Shared::new(),
                phase,
            }),
            input: Box::pin(payouts.fuse()),
            pending: None,
            tasks: JoinSet::new(),
            progress: Progress::default(),
        }
    }
}

impl Job {
    async fn reaches(&self, phase: Phase) {
        self.phase.subscribe().wait_for(|now| *now >= phase).await.ok();
    }

    /// Waits for a slot, unless there is one in `slot` already.
    async fn fill(&self, slot: &mut Option<OwnedSemaphorePermit>) {
        if slot.is_none() {
            *slot = self.slots.clone().acquire_owned().await.ok();
        }
    }

    /// Waits for a turn to query `host`, and holds no slot while that has all the queries it may.
    async fn turn_at(
        &self,
        host: Key,
        slot: &mut Option<OwnedSemaphorePermit>,
    ) -> Option<OwnedSemaphorePermit> {
        let host = self.hosts.get(host, || Semaphore::new(self.settings.jobs));
        if let Ok(turn) = host.clone().try_acquire_owned() {
            return Some(turn);
        }
        *slot = None;
        host.acquire_owned().await.ok()
    }

    /// Gives the slot up while `query` is slow, so that the payees of a dead host or node hold up no
    /// others. It has one again at the end.
    async fn await_answer<T>(
        &self,
        turn: Option<OwnedSemaphorePermit>,
        slot: &mut Option<OwnedSemaphorePermit>,
        query: impl Future<Output = T>,
    ) -> T {
        let mut query = pin!(query);
        let answer = match timeout(SLOW_QUERY, &mut query).await {
            Ok(answer) => answer,
            Err(_) => {
                *slot = None;
                query.await
            }
        };
        drop(turn);
        self.fill(slot).await;
        answer
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Cause> {
        tokio::select! {
            biased;
            () = self.reaches(Phase::Stopping) => Err(Cause::Stopped),
            result = work => Ok(result),
        }
    }
}

impl<S: Stream<Item = Payout>> Run<S> {
    /// The next payout to end, or `None` once all have. Cancel safe.
    ///
    /// # Panics
    ///
    /// If a function that you gave has panicked.
    pub async fn next(&mut self) -> Option<Outcome> {
        loop {
            let is_open = *self.job.phase.borrow() == Phase::Running
                && self.tasks.len() < self.job.settings.jobs + MAX_WAITING;
            let wants_input = is_open && self.pending.is_none() && !self.input.is_done();
            let wants_slot = is_open && self.pending.is_some();
            tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next() => match ended {
                    Ok(outcome) => {
                        self.progress.count(&outcome);
                        return Some(outcome);
                    }
                    Err(error) => std::panic::resume_unwind(error.try_into_panic().ok()?),
                },
                payout = self.input.next(), if wants_input => self.pending = payout,
                Ok(slot) = self.job.slots.clone().acquire_owned(), if wants_slot => {
                    if let Some(payout) = self.pending.take() {
                        self.progress.started += 1;
                        self.tasks.spawn(Task::new(self.job.clone(), payout, slot).run());
                    }
                }
                else => return None,
            }
        }
    }
}

impl<S> Run<S> {
    /// How many payouts have started, and how those have ended that [`next`](Self::next) has given.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// Starts no more payouts and sends no more packets. Those in flight are waited for, so nothing
    /// falls into doubt, and [`next`](Self::next) still gives every payout that had started.
    pub fn stop(&mut self) {
        self.job.phase.send_modify(|phase| *phase = Phase::Stopping.max(*phase));
    }

    /// As [`stop`](Self::stop), for a program that must exit: the packets in flight become doubts.
    pub fn terminate(&mut self) {
        self.job.phase.send_replace(Phase::Terminating);
    }

    /// The link, if it has been opened.
    pub fn client(&self) -> Option<Client> {
        self.job.settings.client.get().cloned()
    }
}

impl fmt::Debug for Payouts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payouts").field("ledger", &self.ledger).finish_non_exhaustive()
    }
}

impl<S> fmt::Debug for Run<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("progress", &self.progress).finish_non_exhaustive()
    }
}
