//! What a link's handles and its task share. The task takes the lock once a batch.

use std::{
    collections::VecDeque,
    future::poll_fn,
    mem,
    ops::Deref,
    sync::{Arc, Weak},
    task::{Poll, Waker, ready},
};

use bytes::Bytes;
use event_listener::Event;
use ilpv4_packet::{ErrorCode, Prepare, Reject, Reply};
use parking_lot::{Mutex, MutexGuard};

use super::{
    inbox::Inbox,
    messages::{self, BATCH_LEN, Received},
    replies::Replies,
    requests::{Ending, Requests},
};
use crate::{
    Runtime,
    link::{Confirmation, Incoming, LinkError, LinkErrorKind, SendError, inbox::turned_away},
    wait::{Latch, ready_if, until},
};

/// Whether other processes may be logged in to the same account.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Alone,
    Possible,
}

pub(super) struct Queues {
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) sharing: Sharing,
    state: Mutex<State>,
    logged_in: Event,
    arrived: Event,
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
    /// No more Prepares will be received.
    shut: bool,
    /// Moves on when a socket takes no more replies: its request ids mean nothing on the next.
    socket: u64,
    requests: Requests,
    reconnections: u64,
    inbox: Inbox,
    replies: Replies,
    /// The task, while it has nothing to write.
    writer: Option<Waker>,
    /// The task, while it waits for the inbox's backlog to clear.
    reader: Option<Waker>,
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
    pub(super) async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        let (mut message, amount) = (messages::request(&prepare), prepare.amount);
        drop(prepare);
        let mut sending = Sending { queues: self, id: None };
        poll_fn(|cx| {
            let Some(id) = sending.id else {
                sending.id = Some(self.enqueue(message.take(), cx.waker())?);
                return Poll::Pending;
            };
            let ending = ready!(self.state.lock().requests.poll(id, cx.waker()));
            sending.id = None;
            Poll::Ready(ending.outcome(amount))
        })
        .await
    }

    fn enqueue(&self, message: Option<Vec<u8>>, waker: &Waker) -> Result<u32, SendError> {
        let message = message.ok_or_else(|| {
            LinkError::new(LinkErrorKind::Unsupported, "the Prepare is too large").unsent()
        })?;
        let random_id = u32::from_le_bytes(self.runtime.random_bytes());
        let mut state = self.state.lock();
        if let Some(cause) = &state.down {
            return Err(cause.clone().unsent());
        }
        let id = state.requests.add(random_id, message, waker).map_err(LinkError::unsent)?;
        let writer = state.writer.take();
        drop(state);
        writer.into_iter().for_each(Waker::wake);
        Ok(id)
    }

    pub(super) async fn receive(self: &Arc<Self>) -> Option<Incoming> {
        let next = until(&self.arrived, || {
            let mut state = self.state.lock();
            let next = state.inbox.pop().map(|request| (state.socket, request));
            let is_over = next.is_some() || state.shut;
            let reader = if state.inbox.has_backlog() { None } else { state.reader.take() };
            drop(state);
            reader.into_iter().for_each(Waker::wake);
            ready_if(is_over).map(|()| next)
        });
        let (socket, (id, prepare)) = next.await?;
        let queues = self.clone();
        Some(Incoming::new(prepare, move |reply, confirmation| {
            queues.respond(socket, id, &reply, confirmation);
        }))
    }

    fn respond(&self, socket: u64, id: u32, reply: &Reply, confirmation: Confirmation) {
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

    pub(super) fn copy_replies_to(&self, other: &Arc<Self>) {
        let mut state = self.state.lock();
        state.copied_to.retain(|link| link.strong_count() > 0);
        state.copied_to.push(Arc::downgrade(other));
    }

    /// Answers a Prepare that will never be received. With a shared token another process may be
    /// fulfilling it, and silence cannot beat that Fulfill.
    fn turn_away(&self, replies: &mut Replies, id: u32) {
        if self.sharing == Sharing::Alone
            && let Some(message) = messages::response(id, &turned_away())
        {
            replies.push(message, None);
        }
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

    pub(super) fn begin_close(&self) {
        // First, or the socket could finish closing and be taken for a broken one.
        self.closing.set();
        let mut state = self.state.lock();
        if !mem::replace(&mut state.shut, true) {
            state.down = Some(LinkError::closed());
        }
        while let Some((id, _)) = state.inbox.pop() {
            self.turn_away(&mut state.replies, id);
        }
        let task = [state.writer.take(), state.reader.take()];
        drop(state);
        task.into_iter().flatten().for_each(Waker::wake);
        self.arrived.notify(usize::MAX);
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
    let writer = state.writer.take();
    drop(state);
    writer.into_iter().for_each(Waker::wake);
}

/// Frees a request's place when its `send` is dropped.
struct Sending<'a> {
    queues: &'a Queues,
    id: Option<u32>,
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            let _waker = self.queues.state.lock().requests.withdraw(id);
            self.queues.progressed.notify(usize::MAX);
        }
    }
}

/// The task's side. Dropping it ends the link, so a runtime that shuts down leaves nobody waiting.
pub(super) struct Owner {
    queues: Arc<Queues>,
    to_wake: Vec<Waker>,
    /// Whether the inbox had a backlog when it was last looked at.
    has_backlog: bool,
}

impl Owner {
    pub(super) fn new(runtime: Arc<dyn Runtime>, sharing: Sharing) -> Self {
        let queues = Arc::new(Queues {
            runtime,
            sharing,
            state: Mutex::default(),
            logged_in: Event::new(),
            arrived: Event::new(),
            progressed: Event::new(),
            closing: Latch::default(),
            ended: Latch::default(),
        });
        Self { queues, to_wake: Vec::new(), has_backlog: false }
    }

    /// Whether the inbox has a backlog. If so, `reader` is woken when it has cleared.
    pub(super) fn has_backlog(&mut self, reader: &Waker) -> bool {
        if self.has_backlog {
            let mut state = self.queues.state.lock();
            self.has_backlog = state.inbox.has_backlog();
            state.reader = self.has_backlog.then(|| reader.clone());
        }
        self.has_backlog
    }

    /// Routes what was read. Fails if the peer has left too many replies unread.
    pub(super) fn route(&mut self, batch: &mut Vec<Received>) -> Result<(), &'static str> {
        let mut state = self.queues.state.lock();
        for received in batch.drain(..) {
            match received {
                Received::Prepare(id, prepare) => {
                    if state.shut || !state.inbox.push(id, prepare) {
                        self.queues.turn_away(&mut state.replies, id);
                    }
                }
                Received::Reply(id, reply) => {
                    self.to_wake.extend(state.requests.answer(id, Ending::Reply(reply)));
                }
                Received::BadReply(id, why) => {
                    let message = format!("the peer's reply is malformed: {why}");
                    let cause = LinkError::new(LinkErrorKind::Protocol, message);
                    self.to_wake.extend(state.requests.answer(id, Ending::Lost(cause)));
                }
                Received::Error(id, cause) => {
                    self.to_wake.extend(state.requests.answer(id, Ending::Error(cause)));
                }
                Received::Answer(message) => state.replies.push(message, None),
            }
        }
        let (has_arrivals, is_clogged) = (!state.inbox.is_empty(), state.replies.is_full());
        self.has_backlog = state.inbox.has_backlog();
        drop(state);
        self.to_wake.drain(..).for_each(Waker::wake);
        if has_arrivals {
            self.arrived.notify(usize::MAX);
        }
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
        let senders = state.requests.fail_all(&cause);
        state.down = Some(cause);
        state.socket += 1;
        state.inbox = Inbox::default();
        let unsent = (state.replies.abandon(), state.writer.take(), state.reader.take());
        drop(state);
        drop(unsent);
        senders.into_iter().for_each(Waker::wake);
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
        self.arrived.notify(usize::MAX);
    }
}

impl Deref for Owner {
    type Target = Arc<Queues>;

    fn deref(&self) -> &Arc<Queues> {
        &self.queues
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.end(LinkError::closed());
        self.ended.set();
    }
}
