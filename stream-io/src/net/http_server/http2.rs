//! One HTTP/2 connection of the server. Its streams all run in the connection's task.
//!
//! h2 is used without hyper, which does not tell when a response's last byte has been written.

use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bytes::{Buf, Bytes};
use futures_channel::oneshot;
use futures_util::{
    FutureExt, StreamExt,
    future::{Either, select},
    stream::FuturesUnordered,
};
use h2::{
    Reason, RecvStream,
    server::{Builder, Connection, SendResponse},
};
use http::{Method, Request, header::CONTENT_LENGTH};
use parking_lot::Mutex;
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt};

use super::{Answer, CLOSE_TIMEOUT, ClientSocket, Handler, OnWritten, Site, Visit};
use crate::{
    handover::Handover,
    net::{
        MAX_STREAMS,
        body::{declared_len, read_http2_body},
    },
};

/// The bytes of request bodies that a client may send before we have taken them.
const CONNECTION_WINDOW: u32 = 256 * 1024;

/// The streams that are shared out among a server's connections.
const SHARED_STREAMS: usize = 4096;
/// A new connection gets one in this many of those that are left.
const SHARE: usize = 8;
/// What it gets however few are left.
const MIN_STREAMS: usize = 2;

/// A stream takes memory before its token has been read, and a connection's limit is fixed when it
/// starts. So each connection gets a share of what is left, and a client that is given few streams
/// opens more connections, which have a limit of their own.
pub(super) async fn converse<S: Handler>(
    site: &Site<S>,
    socket: &mut ClientSocket,
    visit: &Arc<Mutex<Visit>>,
) {
    let left = SHARED_STREAMS.saturating_sub(site.streams.used());
    let max_streams = (left / SHARE).clamp(MIN_STREAMS, MAX_STREAMS);
    let _share = site.streams.charge(max_streams, usize::MAX);
    let handshake = Builder::new()
        .max_concurrent_streams(max_streams as u32)
        .max_header_list_size(S::MAX_HEAD_LEN as u32)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .handshake(socket.compat());
    if let Ok(connection) = handshake.await {
        serve_streams(site, connection, max_streams, visit).await;
    }
}

/// A connection that idles or is to stop gets a GOAWAY before it is cut, which tells the client
/// exactly which requests were taken. So the visit's deadline is [`CLOSE_TIMEOUT`] later than that.
async fn serve_streams<S: Handler>(
    site: &Site<S>,
    mut connection: Connection<Compat<&mut ClientSocket>, AnswerData>,
    max_streams: usize,
    visit: &Arc<Mutex<Visit>>,
) {
    let runtime = &site.runtime;
    let cut_after = |wait| Some(runtime.deadline_after(wait) + CLOSE_TIMEOUT);
    let deadline = cut_after(site.timeouts.request);
    visit.lock().deadline = deadline;
    let go_away_at = || visit.lock().deadline.map(|cut_at: Instant| cut_at - CLOSE_TIMEOUT);
    let mut time_to_go = pin!(site.stop.unless_set(site.watch(go_away_at)));
    let (mut streams, mut is_going_away) = (FuturesUnordered::new(), false);
    poll_fn(|cx| {
        // h2 stops counting a stream when the client resets it, and we only when its future ends.
        while streams.len() < max_streams {
            match connection.poll_accept(cx) {
                Poll::Ready(Some(Ok((request, responder)))) => {
                    streams.push(respond(site, request, responder, visit));
                }
                Poll::Ready(_) => return Poll::Ready(()),
                Poll::Pending => break,
            }
        }
        let open = streams.len();
        if open == max_streams && connection.poll_closed(cx).is_ready() {
            return Poll::Ready(());
        }
        while let Poll::Ready(Some(())) = streams.poll_next_unpin(cx) {}
        let has_answered = streams.len() < open;
        if has_answered && open == max_streams {
            cx.waker().wake_by_ref();
        }

        // Only a peer's requests put the deadline off. Anyone else leaves after the first answer.
        let is_peer = visit.lock().peer.is_some();
        if is_peer && open > 0 {
            let idle_time = if is_going_away { Duration::ZERO } else { site.timeouts.keep_alive };
            let deadline = if streams.is_empty() { cut_after(idle_time) } else { None };
            visit.lock().deadline = deadline;
        }
        if !is_going_away && (has_answered && !is_peer || time_to_go.poll_unpin(cx).is_ready()) {
            is_going_away = true;
            connection.graceful_shutdown();
            let deadline = cut_after(Duration::ZERO).filter(|_| !is_peer || streams.is_empty());
            visit.lock().deadline = deadline;
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await;
}

/// Ends when the answer has been written, or never will be. A stream that ends with no answer is
/// reset with CANCEL, which claims nothing about its request.
async fn respond<S: Handler>(
    site: &Site<S>,
    request: Request<RecvStream>,
    mut responder: SendResponse<AnswerData>,
    visit: &Arc<Mutex<Visit>>,
) {
    let wants_body = request.method() != Method::HEAD;
    let answer = pin!(answer(site, request, visit));
    let Answer { response, on_written } =
        match select(poll_fn(|cx| responder.poll_reset(cx)), answer).await {
            Either::Left(_) => return,
            Either::Right((Ok(answer) | Err(answer), _)) => answer,
        };
    let (mut head, data) = response.into_parts();
    head.headers.insert(CONTENT_LENGTH, data.len().into());
    let has_body = wants_body && !data.is_empty();
    let sent = responder.send_response(http::Response::from_parts(head, ()), !has_body);
    let Some(mut stream) = sent.ok().filter(|_| has_body) else { return };
    let (_held, released) = oneshot::channel();
    let data = AnswerData { data, is_begun: false, on_written, visit: visit.clone(), _held };
    if stream.send_data(data, true).is_ok()
        && site.runtime.timeout(site.timeouts.keep_alive, released).await.is_none()
    {
        stream.send_reset(Reason::CANCEL);
    }
}

/// A refusal, as a slow body, costs only its own stream.
async fn answer<S: Handler>(
    site: &Site<S>,
    request: Request<RecvStream>,
    visit: &Mutex<Visit>,
) -> Result<Answer, Answer> {
    let (head, body) = request.into_parts();
    let declared = declared_len(&head.headers);
    let head = site.admit(head, declared, visit)?;
    let mut body = pin!(read_http2_body(body, declared, S::MAX_BODY_LEN));
    // Most bodies come with their head, and need no timer.
    let body = match poll_fn(|cx: &mut Context<'_>| Poll::Ready(body.poll_unpin(cx))).await {
        Poll::Ready(body) => Some(body),
        Poll::Pending => site.runtime.timeout(site.timeouts.request, body).await,
    };
    let body = body.ok_or_else(Answer::body_is_late)?;
    Ok(site.handler.answer(head, body?).await)
}

/// An answer's body, which h2 takes as the client's flow control allows. Once h2 has taken all of
/// it, the socket's next flush completes it.
struct AnswerData {
    data: Bytes,
    is_begun: bool,
    on_written: Option<OnWritten>,
    visit: Arc<Mutex<Visit>>,
    /// Its drop tells the stream that h2 is done with the answer.
    _held: oneshot::Sender<()>,
}

impl Buf for AnswerData {
    fn remaining(&self) -> usize {
        self.data.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.data
    }

    fn advance(&mut self, len: usize) {
        self.data.advance(len);
        self.is_begun |= len > 0;
        if let Some(on_written) = self.on_written.take_if(|_| self.data.is_empty()) {
            self.visit.lock().unflushed.0.push(on_written);
        }
    }
}

impl Drop for AnswerData {
    fn drop(&mut self) {
        if let Some(on_written) = self.on_written.take_if(|_| self.is_begun) {
            on_written(Handover::Unknown);
        }
    }
}
