//! One HTTP/1.1 client connection. Whoever makes a request drives it, so it needs no task.

use std::{
    error::Error,
    future::poll_fn,
    iter,
    pin::pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderName, Method, Request, Response, header::HOST};
use http_body_util::Full;
use hyper::client::conn::http1;
use url::Position;

use super::{
    body::{BodyError, read_body},
    hyper_io::HyperIo,
    target::Target,
    tls,
};
use crate::{error::LinkError, runtime::Socket};

/// The most bytes that hyper buffers for a connection, and so the largest head.
pub(super) const MAX_BUFFER_LEN: usize = 64 * 1024;

/// An older idle connection is not used again. Node closes its end after 5 seconds, and a request
/// that crosses that close is in doubt.
pub(super) const MAX_IDLE: Duration = Duration::from_secs(4);

pub(super) const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

/// The status and headers stand even when the body could not be read.
pub(crate) type Answered = Response<Result<Bytes, BodyError>>;

/// A request that got no response.
pub(crate) enum Unanswered {
    /// Not a byte of it was written, or the server has said that it did not take it.
    NotSent(LinkError),
    Lost(LinkError),
}

type Driver = http1::Connection<HyperIo<Box<dyn Socket>>, Full<Bytes>>;

pub(crate) struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once the connection has ended.
    driver: Option<Box<Driver>>,
}

impl Connection {
    pub(crate) async fn start(target: &Target, socket: Box<dyn Socket>) -> Result<Self, LinkError> {
        let io = HyperIo(socket);
        let handshake = http1::Builder::new().max_buf_size(MAX_BUFFER_LEN).handshake(io);
        let (sender, driver) =
            handshake.await.map_err(|error| target.disconnected(&error).caused_by(error))?;
        Ok(Self { sender, driver: Some(Box::new(driver)) })
    }

    /// Whether another request can go out. It looks for a close that came while it was idle.
    pub(crate) fn is_usable(&mut self) -> bool {
        drive(&mut self.driver, &mut Context::from_waker(Waker::noop()));
        self.driver.is_some() && self.sender.is_ready()
    }

    /// Makes one request. The caller limits the time.
    pub(crate) async fn exchange(
        &mut self,
        target: &Target,
        request: Request<Bytes>,
        max_body_len: usize,
    ) -> Result<Answered, Unanswered> {
        let broken = |error: hyper::Error| {
            let cause = error.source().unwrap_or(&error);
            let refusal = iter::successors(Some(cause), |&cause| cause.source())
                .find_map(|cause| tls::late_refusal(target, cause.downcast_ref()?));
            refusal.unwrap_or_else(|| target.disconnected(cause)).caused_by(error)
        };
        let response = self.sender.try_send_request(request.map(Full::new));
        let mut exchange = pin!(async {
            let (head, body) = match response.await {
                Ok(response) => response.into_parts(),
                Err(error) if error.message().is_some() => {
                    return Err(Unanswered::NotSent(broken(error.into_error())));
                }
                Err(error) => return Err(Unanswered::Lost(broken(error.into_error()))),
            };
            Ok(Response::from_parts(head, read_body(body, max_body_len).await))
        });
        poll_fn(|cx| {
            drive(&mut self.driver, cx);
            exchange.as_mut().poll(cx)
        })
        .await
    }
}

/// Dropping a driver that has ended is what fails the request in it.
fn drive(driver: &mut Option<Box<Driver>>, cx: &mut Context<'_>) {
    if let Some(Poll::Ready(_)) = driver.as_mut().map(|driver| driver.poll_unpin(cx)) {
        *driver = None;
    }
}

/// How long a connection may idle after a response with these headers: [`MAX_IDLE`], or a second
/// less than the server's `Keep-Alive: timeout` if that is shorter.
pub(crate) fn max_idle(headers: &HeaderMap) -> Duration {
    let parameters = headers.get(KEEP_ALIVE).and_then(|value| value.to_str().ok());
    let seconds = (parameters.unwrap_or_default().split(','))
        .find_map(|parameter| parameter.trim().strip_prefix("timeout=")?.parse::<u64>().ok());
    seconds.map_or(MAX_IDLE, |seconds| Duration::from_secs(seconds.saturating_sub(1)).min(MAX_IDLE))
}

/// A request for `target`, with `headers` and a `Host`.
pub(crate) fn request(
    method: Method,
    target: &Target,
    headers: HeaderMap,
) -> Result<Request<Bytes>, LinkError> {
    let url = target.url();
    let mut builder = Request::builder().method(method).uri(&url[Position::BeforePath..]);
    if let Some(all) = builder.headers_mut() {
        *all = headers;
    }
    let builder = builder.header(HOST, &url[Position::BeforeHost..Position::AfterPort]);
    builder.body(Bytes::new()).map_err(|error| {
        LinkError::invalid(format_args!("the URL of {target} cannot be requested: {error}"))
            .caused_by(error)
    })
}
