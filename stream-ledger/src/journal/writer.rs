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
    time::{Instant, sleep, timeout},
};

use super::{
    Payment, on_store,
    row::{Change, Group},
};
use crate::{
    Error, ErrorKind, Ledger,
    ledger::WeakLedger,
    store::{Store, text::to_sql},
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

/// Requests in the order of their arrival.
#[derive(Default)]
struct Queue(VecDeque<Waiting>);

/// The replies of one round. They are given once the task has let go of the ledger.
type Replies = Vec<Box<dyn FnOnce() + Send>>;

fn reply<T: Send + 'static>(replies: &mut Replies, to: Reply<T>, result: Result<T, Error>) {
    replies.push(Box::new(|| drop(to.send(result))));
}

impl Queue {
    /// The requests at the front that can share one call. A payment is written once in each.
    fn next_group(&mut self) -> Vec<Waiting> {
        let mut ids = HashSet::new();
        let fits = |waiting: &&Waiting| match &waiting.request {
            _ if waiting.goes_alone => false,
            Request::Write(change, _) => ids.insert(change.id.clone()),
            _ => true,
        };
        let len = self.0.iter().take(MAX_GROUP).take_while(fits).count();
        self.0.drain(..len.max(1).min(self.0.len())).collect()
    }

    /// Puts back what should be tried again, fails the rest, and says whether to pause first.
    fn fail(&mut self, group: Vec<Waiting>, error: &Error, replies: &mut Replies) -> bool {
        let is_in_doubt = error.kind() == ErrorKind::InDoubt;
        let may_pass = is_in_doubt || error.is_busy() && error.is_retryable();
        // A row that cannot be read is refused. Any other failure of a query is not one row's fault.
        let is_query = matches!(group.first(), Some(Waiting { request: Request::Read(..), .. }));
        let may_be_one = group.len() > 1 && !error.is_busy() && !(is_query && error.is_retryable());
        for mut waiting in group.into_iter().rev() {
            waiting.may_have_committed |= is_in_doubt;
            if if may_pass { waiting.since.elapsed() < PATIENCE } else { may_be_one } {
                waiting.goes_alone |= !may_pass;
                self.0.push_front(waiting);
                continue;
            }
            let error = match waiting.may_have_committed && !is_in_doubt && error.is_retryable() {
                true => error.clone().in_doubt(),
                false => error.clone(),
            };
            match waiting.request {
                Request::Read(_, to) => reply(replies, to, Err(error)),
                Request::Write(_, to) => reply(replies, to, Err(error)),
                Request::Release(_) => {}
            }
        }
        may_pass
    }
}

async fn serve(weak: WeakLedger, mut inbox: mpsc::UnboundedReceiver<Request>) {
    let (mut reads, mut writes) = (Queue::default(), Queue::default());
    // An outcome that waits for a lock keeps the ledger open.
    let mut kept = None;
    loop {
        let is_release = |it: &Waiting| matches!(it.request, Request::Release(_));
        let is_idle = reads.0.is_empty() && writes.0.iter().all(is_release);
        let mut next = inbox.try_recv().ok();
        if is_idle && next.is_none() {
            let wait = writes.0.front().map(|it| RELEASE_DELAY.saturating_sub(it.since.elapsed()));
            match timeout(wait.unwrap_or(LINGER), inbox.recv()).await {
                Ok(None) => return,
                Ok(request) => next = request,
                Err(_) if wait.is_some() => {}
                Err(_) => {
                    weak.upgrade().inspect(close_if_unused);
                    continue;
                }
            }
        }
        let (has_news, since) = (next.is_some(), Instant::now());
        while let Some(request) = next.take().or_else(|| inbox.try_recv().ok()) {
            let queue = if matches!(request, Request::Read(..)) { &mut reads } else { &mut writes };
            queue.0.push_back(Waiting {
                request,
                since,
                goes_alone: false,
                may_have_committed: false,
            });
        }
        let is_due = |it: &Waiting| !is_release(it) || it.since.elapsed() >= RELEASE_DELAY;
        let has_writes = writes.0.iter().any(is_due);
        if has_news && reads.0.is_empty() && !has_writes {
            continue;
        }
        let (mut replies, mut should_pause) = (Replies::new(), false);
        for (queue, is_wanted) in [(&mut reads, true), (&mut writes, has_writes)] {
            if queue.0.is_empty() || !is_wanted {
                continue;
            }
            let Some(ledger) = kept.take().or_else(|| weak.upgrade()) else { return };
            should_pause |= round(&ledger, queue, &mut replies).await;
            kept = should_pause.then_some(ledger);
            replies.drain(..).for_each(|give| give());
        }
        if should_pause && kept.as_ref().is_some() {
            sleep(RETRY_PAUSE).await;
        }
        kept.take_if(|_| writes.0.iter().all(is_release));
    }
}

fn close_if_unused(ledger: &Ledger) {
    let writer = ledger.writer();
    if locked(&writer.seated).is_empty() {
        locked(&writer.store).take();
    }
}

/// Serves the next group of `queue`, and says whether to pause before another try.
async fn round(ledger: &Ledger, queue: &mut Queue, replies: &mut Replies) -> bool {
    let (writer, group) = (ledger.writer(), queue.next_group());
    let is_query = matches!(group.first(), Some(Waiting { request: Request::Read(..), .. }));
    let store = locked(&writer.store).take().filter(Store::is_connected);
    let mut store = match store {
        Some(store) => store,
        None => match ledger.connect().await {
            Ok(store) => store,
            // Only a write is worth waiting for a database that is away.
            Err(error) if is_query => return queue.fail(group, &error, replies),
            Err(error) => return queue.fail(group, &error.busy(), replies),
        },
    };
    let served = match is_query {
        true => query(writer, &mut store, &group).await.map(|found| (found, Vec::new())),
        false => commit(writer, &mut store, &group).await.map(|numbers| (HashMap::new(), numbers)),
    };
    *locked(&writer.store) = Some(store);
    let (found, mut numbers) = match served {
        Ok((found, numbers)) => (found, numbers.into_iter()),
        Err(error) => return queue.fail(group, &error, replies),
    };
    for waiting in group {
        match waiting.request {
            Request::Read(id, to) => reply(replies, to, Ok(found.get(&id).cloned())),
            Request::Write(_, to) => reply(replies, to, Ok(numbers.next().flatten())),
            Request::Release(_) => {}
        }
    }
    false
}

async fn query(
    writer: &Writer,
    store: &mut Store,
    group: &[Waiting],
) -> Result<HashMap<String, Payment>, Error> {
    let ids = group.iter().filter_map(|waiting| match &waiting.request {
        Request::Read(id, _) => Some(to_sql(id)),
        _ => None,
    });
    let ids = Vec::from_iter(ids.collect::<HashSet<_>>());
    let mut payments = on_store!(&mut *store, read(ids))?;
    let others = payments.iter().filter_map(|it| it.holder).filter(|&it| it != writer.id);
    let mut alive = Vec::from_iter(others.collect::<HashSet<_>>());
    if !alive.is_empty() {
        alive = on_store!(store, alive(alive))?;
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
    on_store!(store, write(group))
}
