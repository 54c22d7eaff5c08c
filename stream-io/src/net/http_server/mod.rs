//! A small HTTP server that limits its clients' time, size and number.

mod body;
mod http1;
#[cfg(feature = "http2")]
mod http2;
mod socket;

use std::{
    mem,
    net::SocketAddr,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

pub use body::HttpBody;
use bytes::Bytes;
use futures_util::{AsyncReadExt, AsyncWriteExt, future::select, io};
use http::{HeaderValue, Response, StatusCode, header, request::Parts};
use parking_lot::Mutex;
use socket::ClientSocket;

use super::{
    acceptor::{Acceptor, Arrival, MAX_STRANGERS, Stranger},
    body::BodyError,
    jobs::{Job, Jobs},
    tls::Alpn,
};
use crate::{Runtime, error::LinkError, handover::Handover, runtime::Socket, wait::Latch};

/// How every HTTP/2 connection starts (RFC 9113 §3.4), with TLS or without. No HTTP/1.1 request
/// starts so.
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A client that offers protocols by ALPN is turned away unless one of them is here.
pub(crate) const ALPN_WITH_HTTP2: Alpn = &[b"h2", b"http/1.1", b"http/1.0"];

/// The connections that have shown the token. Past it a new one gets 429.
const MAX_PEER_CONNECTIONS: usize = 1024;

/// The time that open requests get when the server stops.
pub(crate) const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// How long, and how much, input is discarded after the last response. Dropping a socket with
/// unread input resets it, and the client might never see that response.
const LINGER: (Duration, u64) = (Duration::from_secs(2), 1 << 20);

/// What a server does with a request, whichever version of HTTP it came by.
pub(crate) trait Handler: Send + Sync + 'static {
    /// This is also the most input that a connection buffers.
    const MAX_HEAD_LEN: usize;
    const MAX_BODY_LEN: usize;

    /// What is kept of a head while its body is read.
    type Head: Send;

    fn wants_http2(&self) -> bool {
        false
    }

    /// Judges a request by its head, before any of its body is read.
    fn admit(&self, head: Parts, declared_len: Option<u64>) -> Admission<Self::Head>;

    /// The answer to a request for which there is no room now.
    fn busy(&self, _: &Self::Head) -> Answer {
        Answer::text(StatusCode::TOO_MANY_REQUESTS, "too many connections")
    }

    fn answer(&self, head: Self::Head, body: Bytes) -> impl Future<Output = Answer> + Send;
}

pub(crate) enum Admission<H> {
    /// It has shown the token, so its connection may idle and is never cut off for room.
    Peer(H),
    Anyone(H),
    Refused(Answer),
}

type OnWritten = Box<dyn FnOnce(Handover) + Send>;

pub(crate) struct Answer {
    pub(crate) response: Response<Bytes>,
    /// Dropped without a call if writing never began.
    pub(crate) on_written: Option<OnWritten>,
}

impl Answer {
    pub(crate) fn text(status: StatusCode, text: impl Into<Bytes>) -> Self {
        Self::new(status, HeaderValue::from_static("text/plain"), text.into())
    }

    pub(crate) fn body_is_late() -> Self {
        Self::text(StatusCode::REQUEST_TIMEOUT, "the body is late")
    }

    pub(crate) fn new(status: StatusCode, content_type: HeaderValue, body: Bytes) -> Self {
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, content_type);
        Self { response, on_written: None }
    }

    /// For hyper. Once that has taken the body, `on_taken` gets whoever waits for it to be written.
    pub(crate) fn into_response(
        self,
        on_taken: impl FnOnce(OnWritten) + Send + 'static,
    ) -> Response<HttpBody> {
        let on_taken = self.on_written.map(|waiting| Box::new(|| on_taken(waiting)) as _);
        self.response.map(|data| HttpBody { data, on_taken })
    }

    pub(crate) fn with(mut self, name: header::HeaderName, value: &'static str) -> Self {
        self.response.headers_mut().insert(name, HeaderValue::from_static(value));
        self
    }
}

impl From<BodyError> for Answer {
    fn from(error: BodyError) -> Self {
        let status = match error {
            BodyError::TooLong(_) => StatusCode::PAYLOAD_TOO_LARGE,
            BodyError::Broken => StatusCode::BAD_REQUEST,
        };
        Self::text(status, error.to_string())
    }
}

/// The time that a client has.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// For its first head, and for each body.
    request: Duration,
    /// From an answer to the end of its next head.
    keep_alive: Duration,
}

impl Timeouts {
    pub(crate) fn new(request: Duration, keep_alive: Duration) -> Result<Self, LinkError> {
        // The header that announces it counts whole seconds.
        if keep_alive.as_secs() == 0 {
            return Err(LinkError::invalid("the keep-alive time must be at least 1 second"));
        }
        Ok(Self { request, keep_alive })
    }
}

/// Serves until it is dropped or closed.
#[derive(Debug)]
pub(crate) struct HttpServer {
    pub(crate) local_addr: SocketAddr,
    stop: Latch,
    tasks: Jobs,
}

impl HttpServer {
    pub(crate) fn start<S: Handler>(
        acceptor: Acceptor,
        timeouts: Timeouts,
        handler: Arc<S>,
    ) -> Self {
        let serves_http2 = cfg!(feature = "http2") && handler.wants_http2();
        let announcement = format!("timeout={}", timeouts.keep_alive.as_secs());
        let (stop, tasks) = (Latch::default(), Jobs::default());
        let server =
            Self { local_addr: acceptor.local_addr, stop: stop.clone(), tasks: tasks.clone() };
        let runtime = acceptor.runtime.clone();
        let site = Arc::new(Site {
            runtime: runtime.clone(),
            handler,
            timeouts,
            keep_alive_header: announcement.try_into().expect("it is a word and a number"),
            serves_http2,
            stop: stop.clone(),
            peers: Jobs::default(),
            #[cfg(feature = "http2")]
            streams: Default::default(),
        });
        let accepting = tasks.start();
        runtime.spawn(Box::pin(async move {
            let serve =
                move |arrival, stranger| site.clone().serve(arrival, stranger, tasks.start());
            acceptor.run(stop, MAX_STRANGERS, serve).await;
            drop(accepting);
        }));
        server
    }

    /// Frees the port, and lets open requests finish within [`CLOSE_TIMEOUT`].
    pub(crate) fn stop(&self) {
        self.stop.set();
    }

    pub(crate) async fn close(&self) {
        self.stop();
        self.tasks.finish_current().await;
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.stop();
    }
}

struct Site<S> {
    runtime: Arc<dyn Runtime>,
    handler: Arc<S>,
    timeouts: Timeouts,
    keep_alive_header: HeaderValue,
    serves_http2: bool,
    stop: Latch,
    peers: Jobs,
    /// The HTTP/2 streams that its connections may have open.
    #[cfg(feature = "http2")]
    streams: crate::budget::Budget,
}

/// What one connection's requests, socket and watchdog share.
struct Visit {
    /// `None` while the handler has a request.
    deadline: Option<Instant>,
    stranger: Option<Stranger>,
    peer: Option<Job>,
    unflushed: Unflushed,
}

/// Responses that hyper or h2 has taken and not yet flushed.
#[derive(Default)]
struct Unflushed(Vec<OnWritten>);

impl Unflushed {
    fn report(&mut self, handover: Handover) {
        self.0.drain(..).for_each(|on_written| on_written(handover));
    }
}

impl Drop for Unflushed {
    fn drop(&mut self) {
        self.report(Handover::Unknown);
    }
}

impl<S: Handler> Site<S> {
    async fn serve(self: Arc<Self>, arrival: Arrival, stranger: Stranger, task: Job) {
        let visit = Arc::new(Mutex::new(Visit {
            deadline: Some(self.runtime.deadline_after(self.timeouts.request)),
            stranger: Some(stranger),
            peer: None,
            unflushed: Unflushed::default(),
        }));
        let mut socket = None;
        let out_of_time = async {
            if self.stop.unless_set(self.watch(|| visit.lock().deadline)).await.is_none() {
                self.runtime.sleep(CLOSE_TIMEOUT).await;
            }
        };
        select(pin!(self.converse(arrival, &visit, &mut socket)), pin!(out_of_time)).await;
        let unflushed = mem::take(&mut visit.lock().unflushed);
        drop((unflushed, task));
        if let Some(mut socket) = socket {
            let linger = async {
                socket.close().await?;
                io::copy(socket.take(LINGER.1), &mut io::sink()).await
            };
            self.runtime.timeout(LINGER.0, linger).await;
        }
    }

    /// Serves requests. Unless it is cut short, it leaves the socket in `finished`.
    async fn converse(
        self: &Arc<Self>,
        arrival: Arrival,
        visit: &Arc<Mutex<Visit>>,
        finished: &mut Option<Box<dyn Socket>>,
    ) {
        let opening = async {
            let mut socket = arrival.handshake().await?;
            let unread =
                if self.serves_http2 { read_preface(&mut socket).await? } else { Bytes::new() };
            io::Result::Ok((socket, unread))
        };
        let Some(Ok((socket, unread))) = self.stop.unless_set(Box::pin(opening)).await else {
            return;
        };
        let mut client = ClientSocket { socket, unread, visit: visit.clone() };
        match client.unread == HTTP2_PREFACE {
            // Boxed, so that an HTTP/1.1 connection does not carry its size.
            #[cfg(feature = "http2")]
            true => Box::pin(http2::converse(self, &mut client, visit)).await,
            _ => http1::converse(self, &mut client, visit).await,
        }
        *finished = Some(client.socket);
    }

    /// Ends when `deadline` has passed. That may move, and one timer serves all its values.
    async fn watch(&self, deadline: impl Fn() -> Option<Instant>) {
        let shortest_wait = self.timeouts.request.min(self.timeouts.keep_alive);
        loop {
            let next_look = self.runtime.deadline_after(shortest_wait);
            match deadline() {
                Some(deadline) if deadline <= self.runtime.now() => return,
                Some(deadline) => self.runtime.sleep_until(deadline.min(next_look)).await,
                None => self.runtime.sleep_until(next_look).await,
            }
        }
    }

    /// Judges a request by its head, and makes its connection a peer's if it has shown the token.
    fn admit(
        &self,
        head: Parts,
        declared_len: Option<u64>,
        visit: &Mutex<Visit>,
    ) -> Result<S::Head, Answer> {
        match self.handler.admit(head, declared_len) {
            Admission::Refused(answer) => Err(answer),
            Admission::Peer(head) if visit.lock().peer.is_none() => {
                if self.peers.count() >= MAX_PEER_CONNECTIONS {
                    return Err(self.handler.busy(&head));
                }
                let mut visit = visit.lock();
                (visit.peer, visit.stranger) = (Some(self.peers.start()), None);
                Ok(head)
            }
            Admission::Peer(head) | Admission::Anyone(head) => Ok(head),
        }
    }
}

/// Reads until the input is [`HTTP2_PREFACE`] or cannot become it, and gives what it has read.
async fn read_preface(socket: &mut Box<dyn Socket>) -> io::Result<Bytes> {
    let (mut start, mut len) = ([0; HTTP2_PREFACE.len()], 0);
    while len < start.len() && HTTP2_PREFACE.starts_with(&start[..len]) {
        match socket.read(&mut start[len..]).await? {
            0 => break,
            more => len += more,
        }
    }
    Ok(Bytes::copy_from_slice(&start[..len]))
}
