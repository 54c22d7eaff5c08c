//! A link's receiving side, inside a web server of the application's.

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use http::{Request, Response};
use hyper::body::Body;

use super::inbound::Inbound;
use crate::{
    Runtime,
    link::Handover,
    net::{
        body::read_body,
        http_server::{Admission, Answer, Handler, HttpBody},
    },
    runtime::BoxFuture,
};

/// A tower `Service` that takes a link's incoming packets, at any path. It comes from
/// [`HttpLink::with_service`](super::HttpLink::with_service), and answers as a listener does.
///
/// Only the web server sees the socket. So a reply counts as [sent](Handover::Sent) once that has
/// taken the response's body, and as [not sent](Handover::NotSent) if it drops the request or the
/// body first. Close the link first, and then let the web server finish its connections.
///
/// A payer takes 401, 413 and 429 as proof that its Prepare was not taken. A layer may give those
/// in place of calling this service, but never after it has.
#[derive(Clone)]
pub struct HttpService {
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) inbound: Arc<Inbound>,
    pub(super) request_timeout: Duration,
}

impl HttpService {
    async fn answer(&self, request: Request<impl Body>) -> Result<Answer, Answer> {
        let (head, body) = request.into_parts();
        let head = match self.inbound.admit(head, body.size_hint().exact()) {
            Admission::Peer(head) | Admission::Anyone(head) => head,
            Admission::Refused(answer) => return Err(answer),
        };
        let body = read_body(body, Inbound::MAX_BODY_LEN);
        let body = self.runtime.timeout(self.request_timeout, body).await;
        Ok(self.inbound.answer(head, body.ok_or_else(Answer::body_is_late)??).await)
    }
}

impl<B: Body + Send + 'static> tower_service::Service<Request<B>> for HttpService {
    type Response = Response<HttpBody>;
    type Error = Infallible;
    type Future = BoxFuture<Result<Self::Response, Infallible>>;

    /// Always ready, since a link that is full answers 429 or T99.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let service = self.clone();
        Box::pin(async move {
            let (Ok(answer) | Err(answer)) = service.answer(request).await;
            Ok(answer.into_response(|on_written| on_written(Handover::Sent)))
        })
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpService").finish_non_exhaustive()
    }
}
