//! One HTTP/1.1 connection of the server.

use std::{
    convert::Infallible,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response, header::CONNECTION};
use hyper::{
    body::{Body, Frame, Incoming, SizeHint},
    server::conn::http1,
    service::service_fn,
};
use parking_lot::Mutex;

use super::{Answer, OnWritten, Service, Site, Visit, report_flushed};
use crate::{
    net::{
        http_client::KEEP_ALIVE,
        hyper_io::{HyperIo, read_body},
    },
    runtime::Socket,
};

/// Serves requests, and gives the socket back. `unread` is what has been taken from it already.
pub(super) async fn converse<S: Service>(
    site: &Arc<Site<S>>,
    socket: Box<dyn Socket>,
    unread: Bytes,
    visit: &Arc<Mutex<Visit>>,
) -> Box<dyn Socket> {
    let io = HyperIo { socket, unread, on_flushed: || report_flushed(visit) };
    let service = service_fn(|request| Box::pin(respond(site.clone(), request, visit.clone())));
    let mut connection = http1::Builder::new()
        .max_buf_size(S::MAX_HEAD_LEN)
        // Otherwise each connection would keep a buffer as large as its largest response.
        .writev(true)
        .header_read_timeout(None)
        .serve_connection(io, service);
    if site.stop.unless_set(&mut connection).await.is_none() {
        Pin::new(&mut connection).graceful_shutdown();
        let _ = (&mut connection).await;
    }
    connection.into_parts().io.socket
}

async fn respond<S: Service>(
    site: Arc<Site<S>>,
    request: Request<Incoming>,
    visit: Arc<Mutex<Visit>>,
) -> Result<Response<AnswerBody>, Infallible> {
    let (Answer { response, on_written }, wait) = match answer(&site, request, &visit).await {
        Ok(mut answer) => {
            answer.response.headers_mut().insert(KEEP_ALIVE, site.keep_alive_header.clone());
            (answer, site.timeouts.keep_alive)
        }
        Err(refusal) => (refusal.with(CONNECTION, "close"), site.timeouts.request),
    };
    let deadline = site.runtime.deadline_after(wait);
    visit.lock().deadline = Some(deadline);
    Ok(response.map(|data| AnswerBody { data, on_written, visit }))
}

/// A refusal leaves the body unread, so it is the connection's last answer.
async fn answer<S: Service>(
    site: &Site<S>,
    request: Request<Incoming>,
    visit: &Mutex<Visit>,
) -> Result<Answer, Answer> {
    let (head, body) = request.into_parts();
    let deadline = site.runtime.deadline_after(site.timeouts.request);
    visit.lock().deadline = Some(deadline);
    let head = site.admit(head, body.size_hint().exact(), visit)?;
    let body = read_body(body, S::MAX_BODY_LEN).await?;
    visit.lock().deadline = None;
    Ok(site.service.answer(head, body).await)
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
