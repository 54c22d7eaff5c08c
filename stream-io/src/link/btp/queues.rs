//! What a link's handles and its task share.

use std::{
    collections::VecDeque,
    mem,
    ops::Deref,
    sync::{Arc, Weak},
    task::Waker,
};

use bytes::Bytes;
use event_listener::Event;
use futures_channel::oneshot;
use ilpv4_packet::{ErrorCode, Prepare, Reject, Reply};
use parking_lot::{Mutex, MutexGuard};

use super::{
    messages::{self, Arrivals, BATCH_LEN},
    replies::Replies,
    requests::{Ending, Requests},
};
use crate::{
    Runtime,
    link::{Confirmation, Incoming, LinkError, LinkErrorKind, Responder, SendError, inbox::Inbox},
    wait::{Latch, ready_if, until},
    wakes::wake_after_batch,
};

/// The Prepares that may wait to be received. The socket pauses at half as many.
const MAX_UNRECEIVED: usize = 8192;

/// Whether other processes may be logged in to the same account.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Alone,
    Possible,
}

/// Where the reply to a Prepare goes.
#[derive(Clone, Copy)]
pub(super) struct ReplyTo {
    socket: u64,
    id: u32,
}

pub(super) struct Queues {
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) sharing: Sharing,
    state: Mutex<State>,
    logged_in: Event,
    pub(super) inbox: Inbox<ReplyTo>,
    /// Room for Prepares, or replies settled.
    progressed: Event,
    /// Set when the link is asked to close.
    pub(super) closing: Latch,
    /// Set when its task is gone.
    pub(super) ended: Latch,
}

#[derive(Default)]
struct State {
    /// Why nothing can be sent now.
    down: Option<LinkError>,
    /// The link is closing, or has ended.
    shut: bool,
    /// Moves on when a socket takes no more replies: its request ids mean nothing on the next.
    socket: u64,
    requests: Requests,
    reconnections: u64,
    replies: Replies,
    /// The task, while it has nothing to write.
    writer: Option<Waker>,
    /// The links that get a copy of each reply.
    copied_to: Vec<Weak<Queues>>,
}

/// Messages that are written together, and flushed once.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) messages: VecDeque<Bytes>,
    /// One for each reply among the messages.
    pub(super) replies: Vec<Option<Confirmation>>,
}

/// What the task should write next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    Batch,
    Nothing,
    CloseFrame,
}

/// The handles' side.
impl Queues {
    /// The Prepare is encoded at once, which keeps the future small. It is queued at the first poll.
    pub(super) fn send(&self, prepare: Prepare) -> impl Future<Output = Result<Reply, SendError>> {
        let (message, amount) = (messages::request(&prepare), prepare.amount);
        async move {
            let message = message.ok_or_else(|| {
                LinkError::new(LinkErrorKind::Unsupported, "the Prepare is too large").unsent()
            })?;
            let mut sending = self.enqueue(message).map_err(LinkError::unsent)?;
            (&mut sending.ending)
                .await
                .map_err(|_| SendError::lost(LinkError::closed()))?
                .outcome(amount)
        }
    }

    /// `None` means that the link is shut. Cancel safe.
    pub(super) async fn receive(self: &Arc<Self>) -> Option<Incoming> {
        self.inbox.next().await.map(|arrival| self.incoming(arrival))
    }

    fn incoming(self: &Arc<Self>, (prepare, to): (Prepare, ReplyTo)) -> Incoming {
        let queues = self.clone();
        let responder =
            Responder::new(move |reply, confirmation| queues.respond(to, &reply, confirmation));
        Incoming::from_origin(self.clone(), prepare, responder)
    }

    fn shut_inbox(self: &Arc<Self>) {
        self.inbox.shut(|arrival| self.incoming(arrival).turn_away());
    }

    fn enqueue(&self, message: Vec<u8>) -> Result<Sending<'_>, LinkError> {
        let random_id = u32::from_le_bytes(self.runtime.random_bytes());
        let (sender, ending) = oneshot::channel();
        let mut state = self.state.lock();
        if let Some(cause) = &state.down {
            return Err(cause.clone());
        }
        let id = state.requests.add(random_id, message, sender)?;
        wake_writer(state);
        Ok(Sending { queues: self, id, ending })
    }

    fn respond(&self, ReplyTo { socket, id }: ReplyTo, reply: &Reply, confirmation: Confirmation) {
        let (message, confirmation) = match messages::response(id, reply) {
            Some(message) => (Some(message), Some(confirmation)),
            None => {
                let reject = Reject::new(ErrorCode::T00_INTERNAL_ERROR, "the reply was too large");
                (messages::response(id, &reject.into()), None)
            }
        };
        let Some(message) = message else { return };
        let state = self.state.lock();
        let copies = state.copied_to.iter().filter_map(Weak::upgrade);
        let copies: Vec<_> = copies.map(|other| (other, message.clone())).collect();
        if state.socket == socket {
            write_reply(state, message, confirmation);
        } else {
            drop(state);
        }
        for (other, message) in copies {
            let state = other.state.lock();
            if !state.shut {
                write_reply(state, message, None);
            }
        }
    }

    #[cfg(feature = "connector")]
    pub(super) fn copy_replies_to(&self, other: &Arc<Self>) {
        let mut state = self.state.lock();
        state.copied_to.retain(|link| link.strong_count() > 0);
        state.copied_to.push(Arc::downgrade(other));
    }

    pub(super) fn is_up(&self) -> bool {
        self.state.lock().down.is_none()
    }

    pub(super) async fn reconnected(&self, seen: u64) -> u64 {
        until(&self.logged_in, || {
            let count = self.state.lock().reconnections;
            ready_if(count > seen).map(|()| count)
        })
        .await
    }

    pub(super) async fn ready(&self) {
        until(&self.progressed, || ready_if(self.state.lock().requests.has_room())).await;
    }

    pub(super) async fn flush(&self) {
        let given = self.state.lock().replies.given;
        let settled = || self.state.lock().replies.settled >= given;
        until(&self.progressed, || ready_if(settled())).await;
    }

    pub(super) fn begin_close(self: &Arc<Self>) {
        // First, or the socket could finish closing and be taken for a broken one.
        self.closing.set();
        // Before the task can write its close frame, so that the answers go out ahead of that.
        self.shut_inbox();
        let mut state = self.state.lock();
        if !mem::replace(&mut state.shut, true) {
            state.down = Some(LinkError::closed());
        }
        wake_writer(state);
    }
}

/// Queues a reply, unless too many are unread. Then it is not sent, and its confirmation says so.
fn write_reply(
    mut state: MutexGuard<'_, State>,
    message: Bytes,
    confirmation: Option<Confirmation>,
) {
    if state.replies.is_full() {
        return drop(state);
    }
    state.replies.push(message, confirmation);
    wake_writer(state);
}

fn wake_writer(mut state: MutexGuard<'_, State>) {
    let writer = state.writer.take();
    drop(state);
    writer.into_iter().for_each(wake_after_batch);
}

/// Frees a request's place when its `send` is dropped.
struct Sending<'a> {
    queues: &'a Queues,
    id: u32,
    ending: oneshot::Receiver<Ending>,
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        if let Ok(None) = self.ending.try_recv() {
            let _request = self.queues.state.lock().requests.withdraw(self.id);
            self.queues.progressed.notify(usize::MAX);
        }
    }
}

/// The task's side. Dropping it ends the link, so a runtime that shuts down leaves nobody waiting.
pub(super) struct Owner(Arc<Queues>);

impl Owner {
    pub(super) fn new(runtime: Arc<dyn Runtime>, sharing: Sharing) -> Self {
        Self(Arc::new(Queues {
            runtime,
            sharing,
            state: Mutex::default(),
            logged_in: Event::new(),
            inbox: Inbox::new(MAX_UNRECEIVED),
            progressed: Event::new(),
            closing: Latch::default(),
            ended: Latch::default(),
        }))
    }

    /// Routes what was read. Fails if the peer has left too many replies unread.
    pub(super) fn route(&self, arrivals: &mut Arrivals) -> Result<(), &'static str> {
        let Arrivals { prepares, endings, answers } = arrivals;
        let mut state = self.state.lock();
        answers.drain(..).for_each(|message| state.replies.push(message, None));
        let senders: Vec<_> = endings.iter().map(|it| state.requests.take_written(it.0)).collect();
        let socket = state.socket;
        drop(state);
        let prepares = prepares.drain(..).map(|(id, prepare)| (prepare, ReplyTo { socket, id }));
        for refused in self.inbox.push(prepares) {
            self.incoming(refused).turn_away();
        }
        for (sender, (_, ending)) in senders.into_iter().zip(endings.drain(..)) {
            drop(sender.map(|sender| sender.send(ending)));
        }
        let is_clogged = self.state.lock().replies.is_full();
        if is_clogged { Err("the peer does not read its replies") } else { Ok(()) }
    }

    /// Fills `batch`, replies first. If there is nothing, `writer` is woken when there is.
    pub(super) fn fill(&self, batch: &mut Batch, writer: &Waker) -> Next {
        let mut state = self.state.lock();
        let mut len = 0;
        while len < BATCH_LEN
            && let Some((message, confirmation)) = state.replies.pop()
        {
            len += message.len();
            batch.messages.push_back(message);
            batch.replies.push(confirmation);
        }
        while len < BATCH_LEN
            && !state.shut
            && let Some(message) = state.requests.next_to_write()
        {
            len += message.len();
            batch.messages.push_back(message);
        }
        if len > 0 {
            Next::Batch
        } else if state.shut {
            state.socket += 1;
            Next::CloseFrame
        } else {
            state.writer = Some(writer.clone());
            Next::Nothing
        }
    }

    /// A batch with this many replies was written out.
    pub(super) fn written(&self, replies: usize) {
        if replies > 0 {
            self.state.lock().replies.settled += replies as u64;
        }
        self.progressed.notify(usize::MAX);
    }

    /// The socket is gone, or could not be replaced. Prepares not yet received go with it: their
    /// money could be taken, but no Fulfill could claim it.
    pub(super) fn went_down(&self, cause: LinkError) {
        let mut state = self.state.lock();
        let cause = state.down.clone().filter(|_| state.shut).unwrap_or(cause);
        state.down = Some(cause.clone());
        state.socket += 1;
        let (requests, unsent) = (mem::take(&mut state.requests), state.replies.abandon());
        drop(state);
        drop(unsent);
        drop(self.inbox.take_all());
        requests.fail_all(&cause);
        self.progressed.notify(usize::MAX);
    }

    pub(super) fn came_up(&self) {
        let mut state = self.state.lock();
        if !state.shut {
            state.down = None;
            state.reconnections += 1;
        }
        drop(state);
        self.logged_in.notify(usize::MAX);
    }

    /// Ends the link for good, with `cause` unless it was already closing.
    pub(super) fn end(&self, cause: LinkError) {
        let mut state = self.state.lock();
        if !mem::replace(&mut state.shut, true) {
            state.down = Some(cause.clone());
        }
        drop(state);
        self.went_down(cause);
        self.shut_inbox();
    }
}

impl Deref for Owner {
    type Target = Arc<Queues>;

    fn deref(&self) -> &Arc<Queues> {
        &self.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.end(LinkError::closed());
        self.ended.set();
    }
}
