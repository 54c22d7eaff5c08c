//! HTTP/2 client connections, each shared by many requests and driven by a task of its own.
//!
//! h2 is used without hyper, which does not tell whether a GOAWAY came for a request or only for its
//! connection.

use std::{
    future::{pending, poll_fn},
    io,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{FutureExt, future::select};
use h2::{
    Ping, PingPong,
    client::{Builder, SendRequest},
};
use http::{
    Request, Response, Uri,
    header::{CONTENT_LENGTH, HOST},
};
use parking_lot::Mutex;
use tokio_util::compat::FuturesAsyncReadCompatExt;

use super::{
    MAX_STREAMS,
    body::{declared_len, read_http2_body},
    http_client::{Answered, MAX_BUFFER_LEN, MAX_IDLE, Unanswered},
    target::Target,
};
use crate::{
    Runtime,
    error::{LinkError, LinkErrorKind},
    runtime::Socket,
    wait::Latch,
};

/// The bytes of response bodies that a server may send before we have taken them.
const CONNECTION_WINDOW: u32 = 1024 * 1024;

/// The time that a connection gets to write its GOAWAY, once nobody uses it.
const GOODBYE_TIME: Duration = Duration::from_secs(1);

/// A connection that has owed an answer for this long, and given none, takes no more requests. It
/// may be dead without our knowing, and then each would end in doubt. No payer gives a packet up
/// sooner, so the packets that follow a lost one never share its fate.
const MAX_SILENCE: Duration = Duration::from_secs(1);

/// How often a silent connection is pinged, and the time that it has to answer.
const PING_TIME: Duration = Duration::from_secs(3);

/// The connections to one server that can take more requests.
#[derive(Default)]
pub(crate) struct Connections(Mutex<Vec<Arc<Connection>>>);

impl Connections {
    /// A place on the oldest connection that has one, so that spare connections fall idle.
    pub(crate) fn slot(&self, now: Instant) -> Option<Slot> {
        let mut all = self.0.lock();
        let spent: Vec<_> = all.extract_if(.., |connection| connection.is_spent(now)).collect();
        let slot = all.iter().find(|connection| connection.has_room()).cloned().map(Slot::take);
        drop(all);
        drop(spent);
        slot
    }

    /// Starts HTTP/2 on `socket`, and gives the first place on it. The caller limits the time.
    pub(crate) async fn open(
        &self,
        runtime: &Arc<dyn Runtime>,
        target: &Target,
        socket: Box<dyn Socket>,
    ) -> Result<Slot, LinkError> {
        let connection = Arc::new(Connection::open(runtime, target, socket).await?);
        let slot = Slot::take(connection.clone());
        self.0.lock().push(connection);
        Ok(slot)
    }

    /// Each connection ends with its last request.
    pub(crate) fn clear(&self) {
        let _all = std::mem::take(&mut *self.0.lock());
    }
}

struct Connection {
    runtime: Arc<dyn Runtime>,
    sender: SendRequest<Bytes>,
    uri: Uri,
    usage: Arc<Mutex<Usage>>,
    /// Set when a ping goes unanswered.
    unresponsive: Latch,
    dropped: Latch,
}

struct Usage {
    slots: usize,
    /// The end of the last request, or the start of one that found the connection idle.
    quiet_since: Instant,
    /// A request was given up unanswered.
    is_suspect: bool,
}

impl Usage {
    fn has_been_quiet_too_long(&self, now: Instant) -> bool {
        let limit = if self.slots == 0 { MAX_IDLE } else { MAX_SILENCE };
        now.saturating_duration_since(self.quiet_since) >= limit
    }
}

impl Connection {
    /// Waits for the server's settings. No request is put in doubt by a server that turns out not
    /// to speak HTTP/2, or to refuse our certificate, and none is sent past its limit on streams.
    async fn open(
        runtime: &Arc<dyn Runtime>,
        target: &Target,
        socket: Box<dyn Socket>,
    ) -> Result<Self, LinkError> {
        let uri = target.url().as_str().parse().map_err(LinkError::invalid)?;
        let handshake = Builder::new()
            .initial_max_send_streams(0)
            .enable_push(false)
            .max_header_list_size(MAX_BUFFER_LEN as u32)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(socket.compat());
        let (sender, mut driver) = handshake.await.map_err(|error| broken(target, error))?;
        poll_fn(|cx| match driver.poll_unpin(cx) {
            Poll::Ready(Ok(())) => Poll::Ready(Err(target.disconnected("the peer closed it"))),
            Poll::Ready(Err(error)) => Poll::Ready(Err(not_started(target, error))),
            Poll::Pending if driver.max_concurrent_send_streams() > 0 => Poll::Ready(Ok(())),
            Poll::Pending => Poll::Pending,
        })
        .await?;

        let usage = Usage { slots: 0, quiet_since: runtime.now(), is_suspect: false };
        let (usage, unresponsive, dropped) =
            (Arc::new(Mutex::new(usage)), Latch::default(), Latch::default());
        let watch = watch(runtime.clone(), driver.ping_pong(), usage.clone(), unresponsive.clone());
        let (unused, timers) = (dropped.clone(), runtime.clone());
        runtime.spawn(Box::pin(async move {
            if unused.unless_set(select(&mut driver, pin!(watch))).await.is_none() {
                timers.timeout(GOODBYE_TIME, driver).await;
            }
        }));
        Ok(Self { runtime: runtime.clone(), sender, uri, usage, unresponsive, dropped })
    }

    /// h2 would queue a request past the server's limit, and not say afterwards whether it left.
    fn has_room(&self) -> bool {
        let limit = self.sender.current_max_send_streams().min(MAX_STREAMS);
        self.usage.lock().slots < limit
    }

    /// Whether it has broken, or the server has sent a GOAWAY.
    fn has_ended(&self) -> bool {
        let ready = self.sender.clone().poll_ready(&mut Context::from_waker(Waker::noop()));
        matches!(ready, Poll::Ready(Err(_)))
    }

    fn is_spent(&self, now: Instant) -> bool {
        let has_ended = self.has_ended();
        let usage = self.usage.lock();
        has_ended
            || usage.has_been_quiet_too_long(now)
            || usage.is_suspect
            || self.unresponsive.is_set()
    }
}

/// Tells a server that is slow from one that is gone. It never ends, since the connection is kept
/// either way: a reply that comes late still settles its money.
async fn watch(
    runtime: Arc<dyn Runtime>,
    mut pings: Option<PingPong>,
    usage: Arc<Mutex<Usage>>,
    unresponsive: Latch,
) {
    while let Some(pings) = &mut pings {
        runtime.sleep(PING_TIME).await;
        let now = runtime.now();
        let (is_quiet, is_idle) = {
            let usage = usage.lock();
            (usage.has_been_quiet_too_long(now), usage.slots == 0)
        };
        if is_quiet && is_idle {
            break;
        }
        if is_quiet && runtime.timeout(PING_TIME, pings.ping(Ping::opaque())).await.is_none() {
            unresponsive.set();
            break;
        }
    }
    pending().await
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.dropped.set();
    }
}

/// The right to one stream of a connection.
pub(crate) struct Slot {
    connection: Arc<Connection>,
    awaits_answer: bool,
}

impl Slot {
    fn take(connection: Arc<Connection>) -> Self {
        let now = connection.runtime.now();
        let mut usage = connection.usage.lock();
        if usage.slots == 0 {
            usage.quiet_since = now;
        }
        usage.slots += 1;
        drop(usage);
        Self { connection, awaits_answer: false }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.connection.has_ended()
    }

    /// Set once the server has left a ping unanswered.
    pub(crate) fn unresponsive(&self) -> Latch {
        self.connection.unresponsive.clone()
    }

    /// Makes one request, which is given in the form for HTTP/1.1. The caller limits the time.
    pub(crate) async fn exchange(
        &mut self,
        target: &Target,
        request: Request<Bytes>,
        max_body_len: usize,
    ) -> Result<Answered, Unanswered> {
        let (head, body) = for_http2(self.connection.uri.clone(), request);
        let started = self.connection.sender.clone().send_request(head, false);
        let (response, mut stream) =
            started.map_err(|error| Unanswered::NotSent(broken(target, error)))?;
        // This fails only if the stream has ended already, and then the response says how.
        let _ = stream.send_data(body, true);
        self.awaits_answer = true;
        let outcome = match response.await.map(Response::into_parts) {
            Ok((head, body)) => {
                let body = read_http2_body(body, declared_len(&head.headers), max_body_len).await;
                Ok(Response::from_parts(head, body))
            }
            Err(error) if proves_not_taken(&error) => {
                let message = format!("{target} did not take the request: {error}");
                let cause = LinkError::new(LinkErrorKind::Unavailable, message);
                Err(Unanswered::NotSent(cause.caused_by(error)))
            }
            Err(error) => Err(Unanswered::Lost(broken(target, error))),
        };
        self.awaits_answer = false;
        outcome
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let now = self.connection.runtime.now();
        let mut usage = self.connection.usage.lock();
        usage.slots -= 1;
        usage.quiet_since = now;
        usage.is_suspect |= self.awaits_answer;
    }
}

/// The one proof is a GOAWAY whose last stream is below ours: HAProxy, nginx and Envoy all name a
/// stream at or past the last that they have read. h2 fails a response with the server's GOAWAY only
/// in that case. A stream at or below the last one goes on, and fails with an I/O error if the socket
/// ends first. This holds only for a response's own error: h2 gives the same GOAWAY as the connection's.
///
/// RFC 9113 §8.7 makes REFUSED_STREAM a proof too. But HAProxy sends that whenever it gives up a
/// stream before the response's head, even if the server behind it has had the whole request.
fn proves_not_taken(error: &h2::Error) -> bool {
    error.is_remote() && error.is_go_away()
}

fn broken(target: &Target, error: h2::Error) -> LinkError {
    target.disconnected(&error).caused_by(error)
}

fn not_started(target: &Target, error: h2::Error) -> LinkError {
    let message = match error.get_io() {
        // This is how TLS fails. In TLS 1.3 a client learns only now that it was turned away.
        Some(cause) if cause.kind() == io::ErrorKind::InvalidData => {
            format!("the TLS handshake with {target} failed: {cause}")
        }
        None if error.is_library() => format!("{target} does not speak HTTP/2: {error}"),
        _ => return broken(target, error),
    };
    LinkError::new(LinkErrorKind::Protocol, message).caused_by(error)
}

/// HTTP/2 has the scheme and the host in the URI, and no `Host` header.
fn for_http2(uri: Uri, request: Request<Bytes>) -> (Request<()>, Bytes) {
    let (mut head, body) = request.into_parts();
    head.headers.remove(HOST);
    head.uri = uri;
    head.headers.insert(CONTENT_LENGTH, body.len().into());
    (Request::from_parts(head, ()), body)
}
