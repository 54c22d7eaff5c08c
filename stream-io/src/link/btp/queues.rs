//! What a link's handles and its task share. The task takes the lock once a batch.

use std::{
    collections::VecDeque,
    future::poll_fn,
    mem,
    ops::Deref,
    sync::Arc,
    task::{Poll, Waker, ready},
};

use bytes::Bytes;
use event_listener::Event;
use ilpv4_packet::{ErrorCode, Prepare, Reject, Reply};
use parking_lot::Mutex;

use super::{
    requests::{Ending, Requests},
    wire::{self, BATCH_LEN, Received},
};
use crate::{
    link::{Confirmation, Incoming, LinkError, LinkErrorKind, SendError, memory::turned_away},
    wait::{Latch, ready_if, until},
};

/// The Prepares that may wait to be received. Past it they get T99.
const MAX_INBOX: usize = 8192;

/// The most bytes of replies that may wait for a peer to read. Past it the socket is cut.
const MAX_REPLY_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Queues {
    state: Mutex<State>,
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
    inbox: VecDeque<(u32, Prepare)>,
    replies: Replies,
    /// The task, while it has nothing to write.
    writer: Option<Waker>,
}

#[derive(Default)]
struct Replies {
    queue: VecDeque<(Bytes, Option<Confirmation>)>,
    bytes: usize,
    given: u64,
    settled: u64,
}

impl Replies {
    fn push(&mut self, message: Bytes, confirmation: Option<Confirmation>) {
        self.bytes += message.len();
        self.given += 1;
        self.queue.push_back((message, confirmation));
    }

    fn turn_away(&mut self, id: u32) {
        if let Some(message) = wire::response(id, &turned_away()) {
            self.push(message, None);
        }
    }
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
        let (mut message, amount) = (wire::request(&prepare), prepare.amount);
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
        let mut state = self.state.lock();
        if let Some(cause) = &state.down {
            return Err(cause.clone().unsent());
        }
        let id = state.requests.add(message, waker).map_err(LinkError::unsent)?;
        let writer = state.writer.take();
        drop(state);
        writer.into_iter().for_each(Waker::wake);
        Ok(id)
    }

    pub(super) async fn receive(self: &Arc<Self>) -> Option<Incoming> {
        let next = until(&self.arrived, || {
            let mut state = self.state.lock();
            let next = state.inbox.pop_front().map(|request| (state.socket, request));
            ready_if(next.is_some() || state.shut).map(|()| next)
        });
        let (socket, (id, prepare)) = next.await?;
        let queues = self.clone();
        Some(Incoming::new(prepare, move |reply, confirmation| {
            queues.respond(socket, id, &reply, confirmation);
        }))
    }

    fn respond(&self, socket: u64, id: u32, reply: &Reply, confirmation: Confirmation) {
        let (message, confirmation) = match wire::response(id, reply) {
            Some(message) => (Some(message), Some(confirmation)),
            None => {
                let reject = Reject::new(ErrorCode::T00_INTERNAL_ERROR, "the reply was too large");
                (wire::response(id, &reject.into()), None)
            }
        };
        let mut state = self.state.lock();
        let Some(message) = message.filter(|_| state.socket == socket) else { return };
        state.replies.push(message, confirmation);
        let writer = state.writer.take();
        drop(state);
        writer.into_iter().for_each(Waker::wake);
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
        while let Some((id, _)) = state.inbox.pop_front() {
            state.replies.turn_away(id);
        }
        let writer = state.writer.take();
        drop(state);
        writer.into_iter().for_each(Waker::wake);
        self.arrived.notify(usize::MAX);
    }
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
}

impl Owner {
    pub(super) fn new() -> Self {
        Self { queues: Arc::default(), to_wake: Vec::new() }
    }

    /// Routes what was read. Fails if the peer has left too many replies unread.
    pub(super) fn route(&mut self, batch: &mut Vec<Received>) -> Result<(), &'static str> {
        let mut state = self.queues.state.lock();
        for received in batch.drain(..) {
            match received {
                Received::Prepare(id, _) if state.shut || state.inbox.len() >= MAX_INBOX => {
                    state.replies.turn_away(id);
                }
                Received::Prepare(id, prepare) => state.inbox.push_back((id, prepare)),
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
        let (has_arrivals, unread) = (!state.inbox.is_empty(), state.replies.bytes);
        drop(state);
        self.to_wake.drain(..).for_each(Waker::wake);
        if has_arrivals {
            self.arrived.notify(usize::MAX);
        }
        if unread > MAX_REPLY_BYTES { Err("the peer does not read its replies") } else { Ok(()) }
    }

    /// Fills `batch`, replies first. If there is nothing, `writer` is woken when there is.
    pub(super) fn fill(&self, batch: &mut Batch, writer: &Waker) -> Next {
        let mut state = self.state.lock();
        let mut len = 0;
        while len < BATCH_LEN
            && let Some((message, confirmation)) = state.replies.queue.pop_front()
        {
            len += message.len();
            batch.messages.push_back(message);
            batch.replies.push(confirmation);
        }
        state.replies.bytes -= len;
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
        state.inbox.clear();
        let given = state.replies.given;
        let emptied = Replies { given, settled: given, ..Replies::default() };
        let unsent = (mem::replace(&mut state.replies, emptied), state.writer.take());
        drop(state);
        drop(unsent);
        senders.into_iter().for_each(Waker::wake);
        self.progressed.notify(usize::MAX);
    }

    pub(super) fn came_up(&self) {
        let mut state = self.state.lock();
        if !state.shut {
            state.down = None;
        }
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
