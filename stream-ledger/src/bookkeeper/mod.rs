//! The `should_fulfill` hook: commit, then fulfil, then record a Fulfill that never left.

mod queries;
mod queue;
mod writer;

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, Mutex, PoisonError, atomic::Ordering::Relaxed},
    time::Instant,
};

use ilp_stream_tokio::{
    Asset, Decline, Room, ServerBuilder, Ticket,
    doubt_query::{Answer, BooksId, Question},
};
use queries::{Queries, Query};
use queue::{Booking, MAX_OPEN_BOOKINGS, NotBooked, Request, Shared, Waiter};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use writer::Writer;

use crate::{
    BookingId, Error, Ledger,
    books::{Admission, Entry},
    invoice::TagState,
};

/// Sets up a [`Bookkeeper`].
#[derive(Debug)]
#[must_use]
pub struct BookkeeperBuilder {
    ledger: Ledger,
    max_batch: usize,
    admission: Admission,
}

impl Ledger {
    /// Sets up the booking of a receiver's packets.
    pub fn bookkeeper(&self) -> BookkeeperBuilder {
        BookkeeperBuilder { ledger: self.clone(), max_batch: 1024, admission: Admission::AnyTag }
    }
}

impl BookkeeperBuilder {
    /// The most packets in one commit, from 1 to 16,384. Default: 1,024.
    pub fn max_batch(self, packets: usize) -> Self {
        Self { max_batch: packets.clamp(1, MAX_OPEN_BOOKINGS as usize), ..self }
    }

    /// Refuses money for tags that have no invoice. By default those have no limit.
    pub fn invoices_only(self) -> Self {
        Self { admission: Admission::InvoicesOnly, ..self }
    }

    /// Starts the task that writes, on a connection of its own.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be opened for writing, or is [corrupt](crate::ErrorKind::Corrupt). A
    /// file is checked for up to a second.
    pub async fn start(self) -> Result<Bookkeeper, Error> {
        let Self { ledger, max_batch, admission } = self;
        let (mut store, shared) = (ledger.connect().await?, Shared::new());
        store.inspect().await?;
        let (books, (queries, asked)) = (store.books_id().await?, Queries::channel());
        let (requests, inbox) = mpsc::channel(MAX_OPEN_BOOKINGS as usize);
        let writer = Writer::new(store, shared.clone(), inbox, asked, max_batch, admission);
        let task = Mutex::new(Some(tokio::spawn(writer.run())));
        Ok(Bookkeeper(Arc::new(Inner {
            ledger,
            admission,
            books,
            requests,
            queries,
            shared,
            task,
        })))
    }
}

/// What became of a packet that a [`Bookkeeper`] was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It is booked, and its Fulfill has left.
    Fulfilled,
    /// The link failed while writing its Fulfill. The booking stands, and a warning names it.
    Unconfirmed,
    /// Its Fulfill never left, so its booking is marked void.
    Void,
    /// A packet with its condition stands in the books already.
    Replay,
    /// Its deadline passed while it waited for a commit.
    Lapsed,
    /// Too many packets were waiting.
    Busy,
    /// The ledger could not be written.
    Unavailable,
    /// Its invoice could not take it, or it needed one and had none.
    Declined,
    /// It is a copy of a void packet, or a doubt query has barred it, or its invoice is filled by a
    /// booking that another receiver may be about to void. Its sender tries again.
    Deferred,
}

impl Outcome {
    /// Whether the packet's money stands in the books.
    pub fn is_received(self) -> bool {
        matches!(self, Self::Fulfilled | Self::Unconfirmed)
    }
}

/// Commits each packet durably before it is fulfilled. Packets that arrive during one commit share
/// the next. Clones share one writer.
///
/// It outlasts faults of the database: packets then get T99, so senders back off, until a write
/// works again. Await [`close`](Self::close) after the server's, before the program exits.
///
/// A commit waits 2 s for SQLite's lock and 8 s for any step. If its outcome is unknown, its
/// packets are rejected, and whatever it booked is voided before anything else is booked. For up to
/// a minute, other receivers then answer T99 to a packet that needs that room of an invoice, and do
/// not call the invoice paid.
///
/// Receipt totals run by nonce and stream within one tag, so that someone who has seen a nonce
/// cannot raise its total by paying another tag. They never fall. If a receipt has included money
/// that became void, the total stands still until real money has caught up.
#[derive(Clone)]
pub struct Bookkeeper(Arc<Inner>);

struct Inner {
    ledger: Ledger,
    admission: Admission,
    books: BooksId,
    queries: mpsc::Sender<Query>,
    /// The writer ends when this is dropped and it has stored every void.
    requests: mpsc::Sender<Request>,
    shared: Arc<Shared>,
    task: Mutex<Option<JoinHandle<()>>>,
}

type Call = Pin<Box<dyn Future<Output = ()> + Send>>;

impl Bookkeeper {
    /// Has a server book each packet, tell senders the room of their invoices, and answer their
    /// doubt queries. That takes the server's one hook and its one lookup, so with another of
    /// either it does not listen.
    ///
    /// Nor does it listen on a PostgreSQL ledger without a [secret](ServerBuilder::secret), since
    /// the receivers that share the ledger could not take each other's payers.
    pub fn attach(&self, server: ServerBuilder) -> ServerBuilder {
        self.attach_with(server, self.hook())
    }

    /// As [`attach`](Self::attach), with a `hook` that has more to do. It refuses a ticket, or gives
    /// it to [`book`](Self::book).
    pub fn attach_with<F: Future<Output = ()> + Send + 'static>(
        &self,
        mut server: ServerBuilder,
        hook: impl Fn(Ticket) -> F + Send + Sync + 'static,
    ) -> ServerBuilder {
        if self.0.ledger.location().path().is_none() {
            server = server.require_secret(
                "the receivers on a PostgreSQL ledger must share one secret; give it to `secret`",
            );
        }
        let this = self.clone();
        self.answer_doubts(server).should_fulfill(hook).room(move |query| {
            let this = this.clone();
            async move { this.room(query.tag(), query.asset()).await }
        })
    }

    /// Has a server answer doubt queries from these books, as [`attach`](Self::attach) does. Its
    /// hook must accept no packet but through [`book`](Self::book).
    pub fn answer_doubts(&self, server: ServerBuilder) -> ServerBuilder {
        let this = self.clone();
        server.answer_doubts(self.0.books, move |questions| {
            let this = this.clone();
            async move { this.answer(questions).await }
        })
    }

    /// The id under which these books vouch for packets, as it was at the start.
    pub fn books_id(&self) -> BooksId {
        self.0.books
    }

    /// Says what became of each packet. One that is absent is barred durably before that is said.
    /// Cancel safe.
    ///
    /// A void packet is barred too. One that was sent to other books is unknown, and so is one that
    /// was sent before a migration, a restore or a failover. A ledger holds up to 65,536 bars, and
    /// answers unknown beyond that. Bookings wait while queries are answered, so many are answered
    /// in one commit, with a pause after it.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be written, too many queries wait, or this receiver has yet to fulfil or
    /// void one of the packets. Ask again.
    pub async fn answer(&self, questions: Vec<Question>) -> Result<Vec<Answer>, Error> {
        let unavailable = || Error::failed("the ledger cannot take a doubt query now");
        if !self.0.shared.is_reachable.load(Relaxed) {
            return Err(unavailable());
        }
        let (reply, answers) = oneshot::channel();
        self.0.queries.try_send(Query { questions, reply }).map_err(|_| unavailable())?;
        answers.await.map_err(|_| unavailable())?
    }

    /// What `tag` still takes from a link in `asset`. A new tag takes nothing if it is what a
    /// mistyped path makes of an invoice's, as `Order-0` is of `order-0`, and `no` of `no#12`.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read, or a void that may give the invoice room has yet to be stored.
    pub async fn room(&self, tag: Option<&str>, asset: &Asset) -> Result<Room, Error> {
        let has_voids = self.pending_voids() > 0;
        let state = match tag {
            Some(tag) => self.0.ledger.tag_state(tag).await,
            None => Ok(TagState::default()),
        };
        let TagState { invoice, unconfirmed, is_mistyped } =
            state.inspect_err(|it| self.0.shared.note_if_corrupt(it))?;
        match invoice {
            Some(it) if it.received > 0 && has_voids => Err(Error::failed("a void is pending")),
            Some(invoice) => Ok(invoice.room_without(unconfirmed, asset)),
            None if is_mistyped => Ok(Room::closed(Decline::Unknown)),
            None => Ok(self.0.admission.room_without_invoice()),
        }
    }

    /// A hook for `should_fulfill` that does nothing but [`book`](Self::book).
    pub fn hook(&self) -> impl Fn(Ticket) -> Call + Send + Sync + use<> {
        let this = self.clone();
        move |ticket| {
            let this = this.clone();
            Box::pin(async move {
                this.book(ticket).await;
            })
        }
    }

    /// Books a packet and answers it, for a hook that has more to do before or after. Cancel safe:
    /// the packet is then either booked and accepted, or rejected and void.
    pub async fn book(&self, ticket: Ticket) -> Outcome {
        // A ticket that is dropped gets T99, and its connection stays open.
        let mut booking = match self.commit(&ticket).await {
            Ok(booking) => booking,
            Err(NotBooked::Replay) => {
                ticket.reject_replay();
                return Outcome::Replay;
            }
            Err(NotBooked::Declined(room)) => {
                ticket.limit_to(room);
                return Outcome::Declined;
            }
            Err(NotBooked::Deferred) => return Outcome::Deferred,
            Err(NotBooked::Lapsed) => return Outcome::Lapsed,
            Err(NotBooked::TooLate) => return Outcome::Void,
            Err(NotBooked::Busy) => return Outcome::Busy,
            Err(NotBooked::Unavailable) => return Outcome::Unavailable,
        };
        let condition = ticket.condition();
        let totals = std::mem::take(&mut booking.totals);
        // An accept takes effect at once, with no wait in between at which this could be cancelled.
        booking.is_void = false;
        let accepted = match booking.room {
            Some(room) => ticket.accept_with_room(room, totals).await,
            None => ticket.accept_with_totals(totals).await,
        };
        match accepted {
            Ok(()) => Outcome::Fulfilled,
            Err(error) if error.is_void() => {
                booking.is_void = true;
                Outcome::Void
            }
            Err(_) => {
                tracing::warn!(
                    condition = %BookingId::from(condition),
                    "the link failed while writing a Fulfill; its booking stands, so reconcile it"
                );
                Outcome::Unconfirmed
            }
        }
    }

    async fn commit(&self, ticket: &Ticket) -> Result<Booking, NotBooked> {
        let Inner { requests, shared, .. } = &*self.0;
        if !shared.is_reachable.load(Relaxed) {
            return Err(NotBooked::Unavailable);
        }
        let permit = shared.permits.clone().try_acquire_owned().map_err(|_| NotBooked::Busy)?;
        let (reply, outcome) = oneshot::channel();
        let deadline = Instant::now() + ticket.time_left();
        let request =
            Request { entry: Entry::of(ticket), waiter: Waiter { deadline, reply, permit } };
        requests.try_send(request).map_err(|_| NotBooked::Unavailable)?;
        outcome.await.unwrap_or(Err(NotBooked::Unavailable))
    }

    /// The ledger that it writes to.
    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    /// Whether the last write worked. An idle ledger is tested every 5 s, with a real write.
    pub fn is_healthy(&self) -> bool {
        self.0.shared.is_healthy.load(Relaxed)
    }

    /// Whether the database has reported damage. It then books nothing more.
    pub fn is_corrupt(&self) -> bool {
        self.0.shared.corruption.get().is_some()
    }

    /// The batches that it has committed.
    pub fn commits(&self) -> u64 {
        self.0.shared.commits.load(Relaxed)
    }

    /// The packets that wait for a commit, for their Fulfill to leave, or for their void. Past
    /// 16,384, packets get T99.
    pub fn open_bookings(&self) -> usize {
        MAX_OPEN_BOOKINGS as usize - self.0.shared.permits.available_permits()
    }

    /// The voids that are still to be stored.
    pub fn pending_voids(&self) -> usize {
        self.0.shared.voids().len()
    }

    /// Keeps writing until every booking is settled and every void stored, or until `give_up`
    /// ends. Packets get T99 from then on.
    ///
    /// # Errors
    ///
    /// If it gave up, the rejected packets that may stand in the books.
    pub async fn close(&self, give_up: impl Future<Output = ()>) -> Result<(), Unsettled> {
        let Inner { ledger, shared, task, .. } = &*self.0;
        let is_settled = tokio::select! {
            biased;
            _ = shared.permits.acquire_many(MAX_OPEN_BOOKINGS) => true,
            () = give_up => false,
        };
        shared.is_reachable.store(false, Relaxed);
        let task = task.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(task) = task {
            task.abort();
            // The writer closes its store as it is dropped.
            task.await.ok();
        }
        shared.is_healthy.store(false, Relaxed);
        ledger.close_idle_connections();
        if is_settled {
            return Ok(());
        }
        let mut bookings = shared.committing().clone();
        bookings.extend(shared.voids().iter().map(|(id, _)| id));
        Err(Unsettled(bookings))
    }
}

impl fmt::Debug for Bookkeeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bookkeeper").field("ledger", &self.0.ledger).finish_non_exhaustive()
    }
}

/// Rejected packets may stand in the books, because their voids were never stored.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the ledger could not be written, and may hold packets that were rejected")]
pub struct Unsettled(Vec<BookingId>);

impl Unsettled {
    /// Give these to [`Ledger::void`] when the ledger is back.
    pub fn bookings(&self) -> &[BookingId] {
        &self.0
    }
}
