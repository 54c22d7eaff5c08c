//! The life of one socket that is logged in: reading, writing, pings and closing.

use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use async_tungstenite::tungstenite::{Error as SocketError, Message};
use bytes::Bytes;
use futures_util::{
    AsyncWriteExt, FutureExt, SinkExt, StreamExt,
    future::{self, Fuse, FusedFuture},
};

use super::{
    messages::{Arrivals, WebSocket},
    queues::{Batch, Next, Owner},
};
use crate::{Runtime, link::Handover, runtime::BoxFuture};

/// A socket is dead after this many whole ping intervals with nothing read, or one write stuck.
const QUIET_INTERVALS: u8 = 3;

/// The time to write the last replies and hear the peer's close frame.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// The messages that are read before writing gets its turn.
const READ_BATCH: usize = 256;

/// How long reading pauses for a backlog of Prepares to be received. If it is still there, reading
/// goes on, since replies must get through even to a program that receives nothing.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(1);

/// Runs `socket` until it ends, and says why it did.
pub(super) async fn run(
    runtime: &Arc<dyn Runtime>,
    socket: WebSocket,
    owner: &Owner,
    ping_interval: Duration,
) -> String {
    let ping_interval = ping_interval.max(Duration::from_millis(1));
    let mut close_deadline = pin!(async {
        owner.closing.wait().await;
        runtime.sleep(CLOSE_TIMEOUT).await;
    });
    let mut session = Session {
        runtime,
        socket,
        owner,
        received: Arrivals::default(),
        pause: None,
        batch: Batch::default(),
        writing: Writing::Idle,
        pulse: Pulse::new(runtime, ping_interval),
    };
    let ending = poll_fn(|cx| match close_deadline.poll_unpin(cx) {
        Poll::Ready(()) => Poll::Ready("the peer did not answer the close frame".into()),
        Poll::Pending => session.poll(cx),
    });
    let why = ending.await;
    // Answers a close frame and ends TLS, if the socket takes that without waiting.
    let _ = session.socket.flush().now_or_never();
    let _ = session.socket.get_mut().close().now_or_never();
    why
}

struct Session<'a> {
    runtime: &'a Arc<dyn Runtime>,
    socket: WebSocket,
    owner: &'a Owner,
    received: Arrivals,
    /// Runs from when the inbox got a backlog until that has cleared.
    pause: Option<Fuse<future::BoxFuture<'a, Option<()>>>>,
    batch: Batch,
    writing: Writing,
    pulse: Pulse,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Writing {
    Idle,
    Batch,
    /// Our close frame is out. Reading goes on until the peer's comes: dropping a socket with
    /// unread data resets it, which can destroy replies that the peer has yet to read.
    Closed,
}

impl Session<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<String> {
        // Reading comes first, so that nothing is put in doubt on a socket known to be dead.
        let read = if self.is_paused(cx) { Ok(false) } else { self.read(cx) };
        let more_to_read = match read {
            Ok(more) => more,
            Err(why) => return Poll::Ready(why),
        };
        if let Poll::Ready(why) = self.pulse.poll(self.runtime, self.writing, cx) {
            return Poll::Ready(why.into());
        }
        let more_to_write = match self.poll_write(cx) {
            Poll::Ready(Ok(())) => true,
            Poll::Pending => false,
            Poll::Ready(Err(error)) => {
                // Replies that came before the failure still settle their money.
                while self.read(cx) == Ok(true) {}
                return Poll::Ready(error.to_string());
            }
        };
        if more_to_read || more_to_write {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn is_paused(&mut self, cx: &mut Context<'_>) -> bool {
        if !self.owner.inbox.has_backlog() {
            self.pause = None;
            return false;
        }
        let (runtime, inbox) = (self.runtime, &self.owner.inbox);
        let wait = || runtime.timeout(BACKLOG_PATIENCE, inbox.caught_up()).boxed().fuse();
        let pause = self.pause.get_or_insert_with(wait);
        if pause.is_terminated() {
            return false;
        }
        match pause.poll_unpin(cx) {
            Poll::Pending => return true,
            Poll::Ready(Some(())) => self.pause = None,
            Poll::Ready(None) => {}
        }
        false
    }

    /// Reads and routes one batch, and says whether there may be more.
    fn read(&mut self, cx: &mut Context<'_>) -> Result<bool, String> {
        let mut outcome = Ok(true);
        for _ in 0..READ_BATCH {
            outcome = match self.socket.poll_next_unpin(cx) {
                Poll::Pending => Ok(false),
                Poll::Ready(None | Some(Ok(Message::Close(_)))) => Err("the peer closed it".into()),
                Poll::Ready(Some(Err(error))) => Err(error.to_string()),
                Poll::Ready(Some(Ok(message))) => {
                    self.pulse.silent_ticks = 0;
                    if let Message::Binary(message) = message {
                        self.received.add(message, || self.runtime.timestamp());
                    }
                    continue;
                }
            };
            break;
        }
        if !self.received.is_empty() {
            self.owner.route(&mut self.received)?;
        }
        outcome
    }

    /// Writes one batch. Ready means that there may be another.
    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), SocketError>> {
        if self.writing == Writing::Idle {
            let next = self.owner.fill(&mut self.batch, cx.waker());
            if next == Next::Nothing && !self.pulse.ping_due {
                return Poll::Pending;
            }
            self.writing = if next == Next::CloseFrame { Writing::Closed } else { Writing::Batch };
        }
        if self.writing == Writing::Closed {
            ready!(self.socket.poll_close_unpin(cx))?;
            return Poll::Pending;
        }
        while self.pulse.ping_due || !self.batch.messages.is_empty() {
            ready!(self.socket.poll_ready_unpin(cx))?;
            let message = self.batch.messages.pop_front().map(Message::Binary);
            self.pulse.ping_due &= message.is_some();
            self.socket.start_send_unpin(message.unwrap_or(Message::Ping(Bytes::new())))?;
        }
        ready!(self.socket.poll_flush_unpin(cx))?;
        let replies = self.batch.replies.len();
        self.report(Handover::Sent);
        self.owner.written(replies);
        self.writing = Writing::Idle;
        self.pulse.stuck_ticks = 0;
        // Finding the queue empty now saves a turn through the scheduler.
        self.writing = match self.owner.fill(&mut self.batch, cx.waker()) {
            Next::Nothing => return Poll::Pending,
            Next::Batch => Writing::Batch,
            Next::CloseFrame => Writing::Closed,
        };
        Poll::Ready(Ok(()))
    }

    fn report(&mut self, handover: Handover) {
        self.batch.replies.drain(..).flatten().for_each(|reply| reply.report(handover));
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.report(Handover::Unknown);
    }
}

/// The socket's only timer. It asks for pings, and notices a peer that has stopped.
struct Pulse {
    interval: Duration,
    tick: BoxFuture<()>,
    ping_due: bool,
    silent_ticks: u8,
    stuck_ticks: u8,
}

impl Pulse {
    fn new(runtime: &Arc<dyn Runtime>, interval: Duration) -> Self {
        let tick = runtime.sleep(interval);
        Self { interval, tick, ping_due: false, silent_ticks: 0, stuck_ticks: 0 }
    }

    fn poll(
        &mut self,
        runtime: &Arc<dyn Runtime>,
        writing: Writing,
        cx: &mut Context<'_>,
    ) -> Poll<&'static str> {
        loop {
            ready!(self.tick.poll_unpin(cx));
            self.tick = runtime.sleep(self.interval);
            self.ping_due = true;
            self.silent_ticks += 1;
            self.stuck_ticks += u8::from(writing == Writing::Batch);
            if self.silent_ticks > QUIET_INTERVALS {
                return Poll::Ready("the peer stopped answering pings");
            }
            if self.stuck_ticks > QUIET_INTERVALS {
                return Poll::Ready("the peer stopped reading");
            }
        }
    }
}
