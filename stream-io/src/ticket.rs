//! The `should_fulfill` hook, and the ticket that it is given.

use std::{fmt, ops::Deref, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_channel::oneshot;
use futures_util::{FutureExt, future::join};
use ilp_stream_core::{self as core, ReplyToken, Room, StreamId, TicketId, Verdict};

use crate::{
    link::Handover,
    node::Node,
    runtime::BoxFuture,
    wait::{Counted, Gauge},
};

/// The most calls of one hook that run at once. A hook is never cancelled, so without a limit
/// stuck calls would pile up for ever.
const MAX_RUNNING_HOOKS: usize = 65_536;

#[derive(Clone)]
pub(crate) struct Hook {
    call: Arc<dyn Fn(Ticket) -> BoxFuture<()> + Send + Sync>,
    pub(crate) running: Arc<Gauge>,
}

impl Hook {
    pub(crate) fn new<F: Future<Output = ()> + Send + 'static>(
        hook: impl Fn(Ticket) -> F + Send + Sync + 'static,
    ) -> Self {
        Self { call: Arc::new(move |ticket| Box::pin(hook(ticket))), running: Arc::default() }
    }

    /// A hook that asks this one first, and gives `last` the tickets that this one accepts. Both
    /// hear what became of the Fulfill.
    pub(crate) fn before(self, last: Self) -> Self {
        let running = last.running.clone();
        let both = Self::new(move |mut ticket: Ticket| {
            let (first, last) = (self.clone(), last.call.clone());
            let (decider, decided) = oneshot::channel();
            let (details, node) = (ticket.details.clone(), ticket.node.clone());
            let copy = Ticket::new(details, node, Decider::Task(decider), None);
            let pass_on = async move {
                match decided.await {
                    Ok((verdict, listener)) if verdict.is_accept() => {
                        ticket.listener = Some(listener);
                        last(ticket).await;
                    }
                    Ok((verdict, _)) => drop(ticket.decide(verdict)),
                    Err(_) => {}
                }
            };
            let running = first.running.enter();
            join(first.run(copy, running), pass_on).map(drop)
        });
        Self { running, ..both }
    }

    pub(crate) fn reserve(&self) -> Option<Counted> {
        (self.running.count() < MAX_RUNNING_HOOKS).then(|| self.running.enter())
    }

    /// A panic drops the ticket, which answers T99, and goes no further.
    pub(crate) async fn run(self, ticket: Ticket, _running: Counted) {
        if AssertUnwindSafe(async { (self.call)(ticket).await }).catch_unwind().await.is_err() {
            tracing::error!("the should_fulfill hook panicked");
        }
    }
}

/// What an accept gives: `None` if it came too late, or else what became of the Fulfill.
pub(crate) type Acceptance = Option<BoxFuture<Handover>>;

/// A connection that holds a ticket's money until it hears the verdict.
pub(crate) trait MoneyHolder: Send + Sync {
    fn decide(
        self: Arc<Self>,
        ticket: TicketId,
        token: ReplyToken,
        verdict: &Verdict,
    ) -> Acceptance;
}

/// Where a verdict goes.
pub(crate) enum Decider {
    Connection(Arc<dyn MoneyHolder>, ReplyToken),
    /// The task of a stateless server, or one that passes the ticket on to another hook.
    Task(oneshot::Sender<(Verdict, oneshot::Sender<Acceptance>)>),
}

/// Money that has passed every check, and is held until the application decides.
///
/// Its details are those of [`sans_io::Ticket`](core::Ticket), to which it dereferences.
/// Dropping it, or missing its deadline, is the same as [`defer`](Self::defer).
///
/// ```
/// # use ilp_stream_io::{Asset, Client, CredentialOptions, link::MemoryLink};
/// # smol::block_on(async {
/// # let (near, far) = MemoryLink::pair();
/// # let builder = |address| Client::builder(ilp_stream_smol::runtime()).account(address, Asset::new("USD", 2));
/// # let alice = builder("test.alice".parse()?).open(near).await?;
/// # let bob = builder("test.bob".parse()?).open(far).await?;
/// # use ilp_stream_io::{Order, Ticket};
/// # async fn book(_: &Ticket) {}
/// # async fn void(_: ilp_stream_io::Condition) {}
/// async fn hook(ticket: Ticket) {
///     if ticket.tag() != Some("invoice-7") {
///         return ticket.refuse("no such invoice");
///     }
///     // Book the money first, and take that back only if the Fulfill is known not to have left.
///     book(&ticket).await;
///     let condition = ticket.condition();
///     if ticket.accept().await.is_err_and(|error| error.is_void()) {
///         void(condition).await;
///     }
/// }
///
/// let server = bob.server().stateless().should_fulfill(hook).listen()?;
/// let invoice = |tag| server.credentials(&CredentialOptions::new().tag(tag));
/// assert!(alice.pay(&invoice("invoice-7")?, Order::send(100)).await.is_ok());
/// assert!(alice.pay(&invoice("invoice-8")?, Order::send(100)).await.is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
#[must_use = "dropping a ticket rejects its packet"]
pub struct Ticket {
    details: core::Ticket,
    node: Arc<Node>,
    decider: Option<Decider>,
    /// An earlier hook that has accepted it, and waits to hear of the Fulfill.
    listener: Option<oneshot::Sender<Acceptance>>,
    /// Keeps a closing server waiting.
    _open: Option<Counted>,
}

impl Ticket {
    pub(crate) fn new(
        details: core::Ticket,
        node: Arc<Node>,
        decider: Decider,
        open: Option<Counted>,
    ) -> Self {
        Self { details, node, decider: Some(decider), listener: None, _open: open }
    }

    /// How long there still is to decide.
    pub fn time_left(&self) -> Duration {
        self.details.deadline().saturating_duration_since(self.node.instant())
    }

    /// Fulfils the packet. This takes effect at once; the future only says whether the Fulfill
    /// reached the link, which an application that has booked the money must hear. Cancel safe.
    ///
    /// # Errors
    ///
    /// An [`AcceptError`] if the Fulfill may not have left. [`AcceptError::is_void`] says whether
    /// to take the booking back.
    pub fn accept(self) -> impl Future<Output = Result<(), AcceptError>> + Send + 'static {
        self.confirm(Verdict::Accept)
    }

    /// As [`accept`](Self::accept), and signs receipts for these totals from the application's own
    /// books, this packet included. A stateless server signs no receipt otherwise.
    ///
    /// # Errors
    ///
    /// Those of [`accept`](Self::accept).
    pub fn accept_with_totals(
        self,
        totals: Vec<(StreamId, u64)>,
    ) -> impl Future<Output = Result<(), AcceptError>> + Send + 'static {
        self.confirm(Verdict::AcceptWithTotals(totals))
    }

    /// As [`accept_with_totals`](Self::accept_with_totals), and tells the sender the `room` that is
    /// left after this packet. `totals` may be empty.
    ///
    /// # Errors
    ///
    /// Those of [`accept`](Self::accept).
    pub fn accept_with_room(
        self,
        room: Room,
        totals: Vec<(StreamId, u64)>,
    ) -> impl Future<Output = Result<(), AcceptError>> + Send + 'static {
        self.confirm(Verdict::AcceptWithRoom(room, totals))
    }

    /// Rejects the packet as too large for `room`. The sender is told how much more it may send,
    /// and fills that. A room that is [closed](Room::closed) ends the payment, with its reason.
    pub fn limit_to(mut self, room: Room) {
        drop(self.decide(Verdict::LimitTo(room)));
    }

    /// Rejects the packet with T99. The sender backs off and tries again.
    pub fn defer(self) {}

    /// Rejects the packet with F99, as one that the application has booked before. Its connection
    /// stays open. The Reject waits two seconds, since whoever booked the packet may still be
    /// writing its Fulfill.
    pub fn reject_replay(mut self) {
        drop(self.decide(Verdict::Replayed));
    }

    /// Rejects the packet and closes its connection. The sender is told `reason`.
    pub fn refuse(mut self, reason: &str) {
        drop(self.decide(Verdict::Refuse(reason.to_owned())));
    }

    fn confirm(
        mut self,
        verdict: Verdict,
    ) -> impl Future<Output = Result<(), AcceptError>> + Send + 'static {
        let acceptance = self.decide(verdict);
        async move {
            match acceptance.await.ok_or(AcceptError::TooLate)?.await {
                Handover::Sent => Ok(()),
                Handover::NotSent => Err(AcceptError::NotSent),
                Handover::Unknown => Err(AcceptError::Unknown),
            }
        }
    }

    fn decide(&mut self, verdict: Verdict) -> impl Future<Output = Acceptance> + Send + use<> {
        let (sender, receiver) = oneshot::channel();
        match self.decider.take() {
            Some(Decider::Connection(connection, token)) => {
                let mut acceptance = connection.decide(self.details.id(), token, &verdict);
                if let Some(listener) = self.listener.take().filter(|_| verdict.is_accept()) {
                    let handover = acceptance.map(FutureExt::shared);
                    drop(listener.send(handover.clone().map(FutureExt::boxed)));
                    acceptance = handover.map(FutureExt::boxed);
                }
                drop(sender.send(acceptance));
            }
            Some(Decider::Task(task)) => drop(task.send((verdict, sender))),
            None => {}
        }
        receiver.map(|acceptance| acceptance.ok().flatten())
    }
}

impl Deref for Ticket {
    type Target = core::Ticket;

    fn deref(&self) -> &core::Ticket {
        &self.details
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.decider.is_some() {
            drop(self.decide(Verdict::Defer));
        }
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.details.fmt(f)
    }
}

/// An accepted packet's Fulfill may not have reached the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AcceptError {
    /// The ticket had lapsed, and its packet was rejected.
    #[error("the ticket had lapsed, so its packet was rejected")]
    TooLate,
    /// The link was gone. The stream's totals include the money all the same.
    #[error("the link was gone, so the Fulfill never left")]
    NotSent,
    /// The link failed while writing the Fulfill.
    #[error("the link failed while writing the Fulfill")]
    Unknown,
}

impl AcceptError {
    /// Whether the Fulfill is known not to have left, so that a booking of it is void.
    pub fn is_void(self) -> bool {
        self != Self::Unknown
    }
}
