//! The one task, connection and lock that all journals of a [`Ledger`] share.
//!
//! What is asked for during one commit goes into the next. Writes wait out other processes' locks
//! and a database that is away, even when nobody waits for them any more, since they hold outcomes
//! that nothing else knows.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ilp_stream_tokio::{rng, sans_io::rand_core::Rng};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, timeout_at},
};

use super::{
    Payment,
    row::{self, Change, Group},
};
use crate::{
    Error, ErrorKind, Ledger,
    ledger::WeakLedger,
    store::{
        Store,
        sql::{Statement, values},
        text::to_sql,
    },
};

/// The most reads in one query, and the most writes in one commit.
const MAX_GROUP: usize = 1024;
/// How long a request waits for a lock, or for a database that is away.
const PATIENCE: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long a release waits for a commit to join. A process that exits meanwhile needs none.
const RELEASE_DELAY: Duration = Duration::from_millis(20);
/// How long the connection and the lock are kept with no journal open.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Writer {
    /// Names its lock, and stands in the rows that it holds.
    id: i32,
    /// The ids of the journals that are open. Each has at most one request, which bounds the queue.
    seated: Mutex<HashSet<String>>,
    requests: Mutex<Option<mpsc::UnboundedSender<Request>>>,
    /// It is here and not in the task, so that it closes as soon as the last handle has gone.
    store: Mutex<Option<Store>>,
}

type Reply<T> = oneshot::Sender<Result<T, Error>>;

enum Request {
    Read(String, Reply<Option<Payment>>),
    Write(Arc<Change>, Reply<Option<i64>>),
    Release(String),
}

impl Writer {
    pub(crate) fn new() -> Self {
        let id = (rng().next_u32() >> 1).cast_signed();
        Self { id, seated: Mutex::default(), requests: Mutex::default(), store: Mutex::default() }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The payment has a holder only if that is another writer, and alive.
pub(super) async fn read(ledger: &Ledger, id: &str) -> Result<Option<Payment>, Error> {
    ask(ledger, |reply| Request::Read(id.into(), reply)).await
}

/// Starts the task if there is none, as when the runtime of the last one has been shut down.
async fn ask<T>(ledger: &Ledger, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, Error> {
    let (reply, answer) = oneshot::channel();
    {
        let mut requests = locked(&ledger.writer().requests);
        requests.take_if(|requests| requests.is_closed());
        let start = || {
            let (requests, inbox) = mpsc::unbounded_channel();
            tokio::spawn(serve(ledger.downgrade(), inbox));
            requests
        };
        requests.get_or_insert_with(start).send(request(reply)).ok();
    }
    answer.await.unwrap_or_else(|_| Err(Error::failed("the journals' task has stopped").in_doubt()))
}

/// The right to write one payment, among the journals of one [`Ledger`].
pub(super) struct Seat {
    ledger: Ledger,
    id: String,
    /// Whether the payment's row may name our writer as its holder.
    pub(super) is_named: bool,
}

impl Seat {
    pub(super) fn take(ledger: &Ledger, id: &str) -> Option<Self> {
        let is_free = locked(&ledger.writer().seated).insert(id.into());
        is_free.then(|| Self { ledger: ledger.clone(), id: id.into(), is_named: false })
    }

    pub(super) fn writer(&self) -> i32 {
        self.ledger.writer().id
    }

    /// Gives the payment's number, or `None` if the change was fenced off.
    pub(super) async fn write(&mut self, change: Change) -> Result<Option<i64>, Error> {
        self.is_named = true;
        ask(&self.ledger, |reply| Request::Write(Arc::new(change), reply)).await
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let writer = self.ledger.writer();
        locked(&writer.seated).remove(&self.id);
        if let Some(requests) = locked(&writer.requests).as_ref().filter(|_| self.is_named) {
            requests.send(Request::Release(mem::take(&mut self.id))).ok();
        }
    }
}

/// A request that has been taken in.
struct Waiting {
    request: Request,
    since: Instant,
    /// Its group has failed, so it is tried by itself to find whose fault that was.
    goes_alone: bool,
    may_have_committed: bool,
}

/// What is to be done next, in the order of arrival.
#[derive(Default)]
struct Queues {
    reads: VecDeque<Waiting>,
    writes: VecDeque<Waiting>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    Query,
    Commit,
}

/// What a call gave.
#[derive(Default)]
struct Answers {
    payments: HashMap<String, Payment>,
    numbers: Vec<Option<i64>>,
}

async fn serve(weak: WeakLedger, mut inbox: mpsc::UnboundedReceiver<Request>) {
    let mut queues = Queues::default();
    // An outcome that waits for a lock keeps the ledger open, until its next try.
    let mut kept: Option<Ledger> = None;
    loop {
        while let Ok(request) = inbox.try_recv() {
            queues.push(request);
        }
        let calls = [Call::Query, Call::Commit].map(|call| queues.is_due(call).then_some(call));
        if calls == [None; 2] {
            let release = queues.writes.front().map(|it| it.since + RELEASE_DELAY);
            match timeout_at(release.unwrap_or_else(|| Instant::now() + LINGER), inbox.recv()).await
            {
                Ok(Some(request)) => queues.push(request),
                Ok(None) => return,
                Err(_) if release.is_some() => {}
                Err(_) => drop(weak.upgrade().inspect(close_if_unused)),
            }
        }
        for call in calls.into_iter().flatten() {
            let Some(ledger) = weak.upgrade() else { return };
            let group = queues.next_group(call);
            let result = make(call, &ledger, &group).await;
            let should_wait = result.as_ref().is_err_and(may_pass);
            if call == Call::Commit {
                kept = should_wait.then(|| ledger.clone());
            }
            // Whoever hears the answer may drop the last handle, and expect the file to be closed.
            drop(ledger);
            match result {
                Ok(answers) => answers.give(group),
                Err(error) => queues.fail(call, group, &error),
            }
            if should_wait {
                sleep(RETRY_PAUSE).await;
            }
        }
        kept.take_if(|_| queues.writes.is_empty());
    }
}

fn close_if_unused(ledger: &Ledger) {
    let writer = ledger.writer();
    if locked(&writer.seated).is_empty() {
        locked(&writer.store).take();
    }
}

fn may_pass(error: &Error) -> bool {
    error.kind() == ErrorKind::InDoubt || error.is_busy() && error.is_retryable()
}

impl Queues {
    fn of(&mut self, call: Call) -> &mut VecDeque<Waiting> {
        if call == Call::Query { &mut self.reads } else { &mut self.writes }
    }

    fn push(&mut self, request: Request) {
        let call = if matches!(request, Request::Read(..)) { Call::Query } else { Call::Commit };
        let since = Instant::now();
        self.of(call).push_back(Waiting {
            request,
            since,
            goes_alone: false,
            may_have_committed: false,
        });
    }

    fn is_due(&mut self, call: Call) -> bool {
        let can_wait = |it: &Waiting| {
            matches!(it.request, Request::Release(_)) && it.since.elapsed() < RELEASE_DELAY
        };
        !self.of(call).iter().all(can_wait)
    }

    /// The requests at the front that can share one call. A payment is written once in each.
    fn next_group(&mut self, call: Call) -> Vec<Waiting> {
        let (queue, mut ids) = (self.of(call), HashSet::new());
        let len = queue.iter().take(MAX_GROUP).take_while(|waiting| match &waiting.request {
            _ if waiting.goes_alone => false,
            Request::Write(change, _) => ids.insert(&change.id),
            _ => true,
        });
        let len = len.count().max(1);
        queue.drain(..len).collect()
    }

    /// Puts back what should be tried again, and fails the rest.
    fn fail(&mut self, call: Call, group: Vec<Waiting>, error: &Error) {
        let (is_in_doubt, may_pass) = (error.kind() == ErrorKind::InDoubt, may_pass(error));
        // A row that cannot be read is refused. Any other failure of a query is not one row's fault.
        let is_common = error.is_busy() || call == Call::Query && error.is_retryable();
        let should_split = group.len() > 1 && !is_common && !may_pass;
        for mut waiting in group.into_iter().rev() {
            let was_in_doubt = waiting.may_have_committed;
            if should_split || may_pass && waiting.since.elapsed() < PATIENCE {
                waiting.goes_alone |= should_split;
                waiting.may_have_committed |= is_in_doubt;
                self.of(call).push_front(waiting);
                continue;
            }
            let error = match error.kind() {
                ErrorKind::Failed if was_in_doubt => error.clone().in_doubt(),
                _ => error.clone(),
            };
            match waiting.request {
                Request::Read(_, reply) => drop(reply.send(Err(error))),
                Request::Write(_, reply) => drop(reply.send(Err(error))),
                Request::Release(_) => {}
            }
        }
    }
}

impl Answers {
    fn give(self, group: Vec<Waiting>) {
        let mut numbers = self.numbers.into_iter();
        for waiting in group {
            match waiting.request {
                Request::Read(id, reply) => drop(reply.send(Ok(self.payments.get(&id).cloned()))),
                Request::Write(_, reply) => drop(reply.send(Ok(numbers.next().flatten()))),
                Request::Release(_) => {}
            }
        }
    }
}

async fn make(call: Call, ledger: &Ledger, group: &[Waiting]) -> Result<Answers, Error> {
    let (writer, mut answers) = (ledger.writer(), Answers::default());
    let store = locked(&writer.store).take().filter(Store::is_connected);
    let mut store = match (store, call) {
        (Some(store), _) => store,
        (None, Call::Query) => ledger.connect().await?,
        // Only a write is worth waiting for a database that is away.
        (None, Call::Commit) => ledger.connect().await.map_err(Error::busy)?,
    };
    let result = match call {
        Call::Query => query(writer, &mut store, group).await.map(|it| answers.payments = it),
        Call::Commit => commit(writer, &mut store, group).await.map(|it| answers.numbers = it),
    };
    *locked(&writer.store) = Some(store);
    result.map(|()| answers)
}

async fn query(
    writer: &Writer,
    store: &mut Store,
    group: &[Waiting],
) -> Result<HashMap<String, Payment>, Error> {
    let ids = group.iter().filter_map(|waiting| match &waiting.request {
        Request::Read(id, _) => Some(id.as_str()),
        _ => None,
    });
    let ids = ids.collect::<HashSet<_>>().into_iter().map(|id| values![id]);
    let by_ids = Statement::each(row::select("WHERE id = ANY($1)"), ids);
    let mut payments = row::payments(&store.read(by_ids).await?)?;
    let others = payments.iter().filter_map(|it| it.holder).filter(|&it| it != writer.id);
    let mut alive = Vec::from_iter(others.collect::<HashSet<_>>());
    if !alive.is_empty() {
        alive = store.live_writers(alive).await?;
    }
    payments.iter_mut().for_each(|it| it.holder = it.holder.filter(|it| alive.contains(it)));
    Ok(payments.into_iter().map(|payment| (payment.id.clone(), payment)).collect())
}

async fn commit(
    writer: &Writer,
    store: &mut Store,
    waiting: &[Waiting],
) -> Result<Vec<Option<i64>>, Error> {
    let mut group = Group { writer: writer.id, changes: Vec::new(), released: Vec::new() };
    for waiting in waiting {
        match &waiting.request {
            Request::Write(change, _) => group.changes.push(change.clone()),
            // One that has been opened again since stays ours.
            Request::Release(id) if !locked(&writer.seated).contains(id) => {
                group.released.push(to_sql(id));
            }
            _ => {}
        }
    }
    store.write_journals(group).await
}
