use std::{fmt, sync::Arc};

use futures_channel::oneshot;
use futures_util::future::BoxFuture;
use ilpv4_packet::{ErrorCode, Prepare, Reject, Reply};

use crate::handover::Handover;

/// A Prepare that arrived on a link, and the way to answer it.
///
/// One from a link of this crate knows that link. So a client holds its Rejects and flushes its
/// replies as that link needs, even through a wrapper that passes on only `receive`.
pub struct Incoming {
    prepare: Prepare,
    responder: Responder,
    origin: Option<Arc<dyn Origin>>,
}

/// What a reply's safety depends on, in the link that a Prepare came by.
pub(super) trait Origin: Send + Sync {
    /// As [`Link::may_be_shared`](super::Link::may_be_shared).
    fn is_shared(&self) -> bool;

    /// As [`Link::flush`](super::Link::flush).
    fn flush_replies(&self) -> BoxFuture<'_, ()>;
}

impl Incoming {
    /// For a link that writes replies itself. `deliver` is called exactly once and must not
    /// block. It tells the [`Confirmation`] what became of the reply. On a link that
    /// [may be shared](super::Link::may_be_shared) it can be dropped instead, for no answer at all.
    pub fn new(
        prepare: Prepare,
        deliver: impl FnOnce(Reply, Confirmation) + Send + 'static,
    ) -> Self {
        Self { prepare, responder: Responder::new(deliver), origin: None }
    }

    /// For a link that awaits each reply, as an HTTP handler does. The reply counts as sent
    /// when the future gives it, and as not sent if the future is dropped first.
    pub fn awaited(prepare: Prepare) -> (Self, impl Future<Output = Reply> + Send + 'static) {
        let (sender, receiver) = oneshot::channel();
        let incoming =
            Self::new(prepare, move |reply, confirmation| drop(sender.send((reply, confirmation))));
        let reply = async move {
            let Ok((reply, confirmation)) = receiver.await else {
                return unanswered();
            };
            confirmation.report(Handover::Sent);
            reply
        };
        (incoming, reply)
    }

    /// For a link that wraps another, to see or change the reply on its way out. Unlike an
    /// `Incoming` that is built anew, this one still knows its link.
    #[must_use]
    pub fn map_reply(mut self, map: impl FnOnce(Reply) -> Reply + Send + 'static) -> Self {
        if let Some(deliver) = self.responder.0.take() {
            self.responder.0 =
                Some(Box::new(|reply, confirmation| deliver(map(reply), confirmation)));
        }
        self
    }

    #[cfg(any(feature = "btp", feature = "http"))]
    pub(super) fn from_origin(
        origin: Arc<dyn Origin>,
        prepare: Prepare,
        responder: Responder,
    ) -> Self {
        Self { prepare, responder, origin: Some(origin) }
    }

    pub(super) fn origin(&self) -> Option<&Arc<dyn Origin>> {
        self.origin.as_ref()
    }

    /// Whether its own link says that other processes may have a copy.
    pub(crate) fn may_be_shared(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.is_shared())
    }

    /// For a Prepare that will never be received. T99 leaves no sender in doubt. But on a shared link
    /// another process may be fulfilling it, and silence cannot beat that Fulfill.
    pub(super) fn turn_away(self) {
        if self.may_be_shared() { self.responder.withhold() } else { self.responder.turn_away() }
    }

    /// The Prepare.
    pub fn prepare(&self) -> &Prepare {
        &self.prepare
    }

    /// Separates the Prepare from the way to answer it.
    pub fn into_parts(self) -> (Prepare, Responder) {
        (self.prepare, self.responder)
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("prepare", &self.prepare).finish_non_exhaustive()
    }
}

type Deliver = Box<dyn FnOnce(Reply, Confirmation) + Send>;

/// Answers one Prepare. Dropping it answers T00, so that no sender is left in doubt. That says that
/// the money was not taken, so whoever forwards a Prepare must keep this until the outcome is known.
pub struct Responder(Option<Deliver>);

impl Responder {
    pub(crate) fn new(deliver: impl FnOnce(Reply, Confirmation) + Send + 'static) -> Self {
        Self(Some(Box::new(deliver)))
    }

    /// As [`Incoming::turn_away`], on a link that is not shared.
    pub(super) fn turn_away(self) {
        let reject =
            Reject::new(ErrorCode::T99_APPLICATION_ERROR, "the receiver is busy or closing");
        self.respond(reject.into());
    }

    /// Hands `reply` to the link.
    pub fn respond(mut self, reply: Reply) {
        self.deliver(reply, Confirmation(None));
    }

    /// Hands `reply` to the link at once. The future says what became of it, and may be dropped.
    pub fn respond_confirmed(
        mut self,
        reply: Reply,
    ) -> impl Future<Output = Handover> + Send + 'static {
        let (sender, receiver) = oneshot::channel();
        self.deliver(reply, Confirmation(Some(sender)));
        async move { receiver.await.unwrap_or(Handover::NotSent) }
    }

    /// Hands the link a reply that was given to another responder.
    pub(crate) fn relay(mut self, reply: Reply, confirmation: Confirmation) {
        self.deliver(reply, confirmation);
    }

    /// Leaves the Prepare unanswered. Only BTP and HTTP links can do that.
    pub(crate) fn withhold(mut self) {
        self.0 = None;
    }

    fn deliver(&mut self, reply: Reply, confirmation: Confirmation) {
        if let Some(deliver) = self.0.take() {
            deliver(reply, confirmation);
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.deliver(unanswered(), Confirmation(None));
        }
    }
}

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").finish_non_exhaustive()
    }
}

fn unanswered() -> Reply {
    Reject::new(ErrorCode::T00_INTERNAL_ERROR, "the receiver dropped the packet").into()
}

/// How a link reports a reply's [`Handover`]. Dropping it reports [`Handover::NotSent`], so a
/// link that has begun to write must call [`report`](Self::report).
#[derive(Debug)]
pub struct Confirmation(Option<oneshot::Sender<Handover>>);

impl Confirmation {
    /// Says what became of the reply.
    pub fn report(self, handover: Handover) {
        if let Some(sender) = self.0 {
            // Whoever asked may have stopped waiting.
            let _ = sender.send(handover);
        }
    }
}
