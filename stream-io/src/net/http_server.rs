//! A small HTTP/1.1 server that limits its clients' time, size and number.

use std::{
    convert::Infallible,
    mem,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{AsyncReadExt, AsyncWriteExt, future::select, io};
use http::{HeaderValue, Request, Response, StatusCode, header, request::Parts};
use hyper::{
    body::{Body, Frame, Incoming, SizeHint},
    server::conn::http1,
    service::service_fn,
};
use parking_lot::Mutex;

use super::{
    acceptor::{Acceptor, Arrival, MAX_STRANGERS, Stranger},
    hyper_io::{BodyError, HyperIo, read_body},
    jobs::{Job, Jobs},
};
use crate::{Runtime, handover::Handover, runtime::Socket, wait::Latch};

/// How long a peer may keep a connection idle. It outlasts the 60 seconds of common load
/// balancers, since a close that crosses a request leaves that request in doubt.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);

/// The connections that have shown the token. Past it a new one gets 429.
const MAX_PEER_CONNECTIONS: usize = 1024;

/// The time that open requests get when the server stops.
pub(crate) const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// How long, and how much, input is discarded after the last response. Dropping a socket with
/// unread input resets it, and the client might never see that response.
const LINGER: (Duration, u64) = (Duration::from_secs(2), 1 << 20);

pub(crate) trait Service: Send + Sync + 'static {
    /// This is also the most input that a connection buffers.
    const MAX_HEAD_LEN: usize;
    const MAX_BODY_LEN: usize;

    /// What is kept of a head while its body is read.
    type Head: Send;

    /// Judges a request by its head, before any of its body is read. At most `body_len` bytes will be.
    fn admit(&self, head: Parts, body_len: usize) -> Admission<Self::Head>;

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
        let mut response = Response::new(text.into());
        *response.status_mut() = status;
        Self { response, on_written: None }.with(header::CONTENT_TYPE, "text/plain")
    }

    pub(crate) fn with(mut self, name: header::HeaderName, value: &'static str) -> Self {
        self.response.headers_mut().insert(name, HeaderValue::from_static(value));
        self
    }

    fn last(self) -> Self {
        self.with(header::CONNECTION, "close")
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
    pub(crate) fn start<S: Service>(
        acceptor: Acceptor,
        request_timeout: Duration,
        service: Arc<S>,
    ) -> Self {
        let (stop, tasks) = (Latch::default(), Jobs::default());
        let server =
            Self { local_addr: acceptor.local_addr, stop: stop.clone(), tasks: tasks.clone() };
        let runtime = acceptor.runtime.clone();
        let site = Arc::new(Site {
            runtime: runtime.clone(),
            service,
            request_timeout,
            stop: stop.clone(),
            peers: Jobs::default(),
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
    service: Arc<S>,
    request_timeout: Duration,
    stop: Latch,
    peers: Jobs,
}

/// What one connection's requests, socket and watchdog share.
struct Visit {
    /// `None` while the service has the request.
    deadline: Option<Instant>,
    stranger: Option<Stranger>,
    peer: Option<Job>,
    unflushed: Unflushed,
}

/// Responses that hyper has taken and not yet flushed.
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

impl<S: Service> Site<S> {
    async fn serve(self: Arc<Self>, arrival: Arrival, stranger: Stranger, task: Job) {
        let visit = Arc::new(Mutex::new(Visit {
            deadline: Some(self.runtime.deadline_after(self.request_timeout)),
            stranger: Some(stranger),
            peer: None,
            unflushed: Unflushed::default(),
        }));
        let mut socket = None;
        let out_of_time = async {
            if self.stop.unless_set(self.watch(&visit)).await.is_none() {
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
        let Some(Ok(socket)) = self.stop.unless_set(arrival.handshake()).await else { return };
        let on_flushed = || {
            let mut flushed = mem::take(&mut visit.lock().unflushed);
            flushed.report(Handover::Sent);
        };
        let service = service_fn(|request| Box::pin(self.clone().respond(request, visit.clone())));
        let mut connection = http1::Builder::new()
            .max_buf_size(S::MAX_HEAD_LEN)
            // Otherwise each connection would keep a buffer as large as its largest response.
            .writev(true)
            .header_read_timeout(None)
            .serve_connection(HyperIo { socket, on_flushed }, service);
        if self.stop.unless_set(&mut connection).await.is_none() {
            Pin::new(&mut connection).graceful_shutdown();
            let _ = (&mut connection).await;
        }
        *finished = Some(connection.into_parts().io.socket);
    }

    /// Ends when the client has missed its deadline. One timer serves all its requests.
    async fn watch(&self, visit: &Mutex<Visit>) {
        loop {
            let latest = self.runtime.deadline_after(self.request_timeout);
            let deadline = visit.lock().deadline.unwrap_or(latest);
            if deadline <= self.runtime.now() {
                return;
            }
            self.runtime.sleep_until(deadline.min(latest)).await;
        }
    }

    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
        visit: Arc<Mutex<Visit>>,
    ) -> Result<Response<AnswerBody>, Infallible> {
        let Answer { response, on_written } = self.answer(request, &visit).await;
        let wait = if visit.lock().peer.is_some() { IDLE_TIMEOUT } else { self.request_timeout };
        let deadline = self.runtime.deadline_after(wait);
        visit.lock().deadline = Some(deadline);
        Ok(response.map(|data| AnswerBody { data, on_written, visit }))
    }

    async fn answer(&self, request: Request<Incoming>, visit: &Mutex<Visit>) -> Answer {
        let (head, body) = request.into_parts();
        let deadline = self.runtime.deadline_after(self.request_timeout);
        visit.lock().deadline = Some(deadline);
        let declared = body.size_hint().exact().and_then(|len| usize::try_from(len).ok());
        let body_len = declared.unwrap_or(usize::MAX).min(S::MAX_BODY_LEN);
        let head = match self.service.admit(head, body_len) {
            Admission::Refused(answer) => return answer.last(),
            Admission::Peer(head) if visit.lock().peer.is_none() => {
                if self.peers.count() >= MAX_PEER_CONNECTIONS {
                    return self.service.busy(&head).last();
                }
                let mut visit = visit.lock();
                (visit.peer, visit.stranger) = (Some(self.peers.start()), None);
                head
            }
            Admission::Peer(head) | Admission::Anyone(head) => head,
        };
        match read_body(body, S::MAX_BODY_LEN).await {
            Ok(body) => {
                visit.lock().deadline = None;
                self.service.answer(head, body).await
            }
            Err(error) => {
                let status = match error {
                    BodyError::TooLong(_) => StatusCode::PAYLOAD_TOO_LARGE,
                    BodyError::Broken => StatusCode::BAD_REQUEST,
                };
                Answer::text(status, error.to_string()).last()
            }
        }
    }
}

/// One chunk. Once hyper has taken it, the socket's next flush completes it.
struct AnswerBody {
    data: Bytes,
    on_written: Option<OnWritten>,
    visit: Arc<Mutex<Visit>>,
}

impl Body for AnswerBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if let Some(on_written) = self.on_written.take() {
            self.visit.lock().unflushed.0.push(on_written);
        }
        let data = mem::take(&mut self.data);
        Poll::Ready((!data.is_empty()).then(|| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.data.len() as u64)
    }
}
