//! One HTTP/1.1 connection of the server.

use std::{convert::Infallible, pin::Pin, sync::Arc};

use bytes::Bytes;
use http::{Request, Response, header::CONNECTION};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use parking_lot::Mutex;

use super::{Answer, Handler, HttpBody, Site, Visit, report_flushed};
use crate::{
    net::{
        http_client::KEEP_ALIVE,
        hyper_io::{HyperIo, read_body},
    },
    runtime::Socket,
};

/// Serves requests, and gives the socket back. `unread` is what has been taken from it already.
pub(super) async fn converse<S: Handler>(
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

async fn respond<S: Handler>(
    site: Arc<Site<S>>,
    request: Request<Incoming>,
    visit: Arc<Mutex<Visit>>,
) -> Result<Response<HttpBody>, Infallible> {
    let (answer, wait) = match answer(&site, request, &visit).await {
        Ok(mut answer) => {
            answer.response.headers_mut().insert(KEEP_ALIVE, site.keep_alive_header.clone());
            (answer, site.timeouts.keep_alive)
        }
        Err(refusal) => (refusal.with(CONNECTION, "close"), site.timeouts.request),
    };
    let deadline = site.runtime.deadline_after(wait);
    visit.lock().deadline = Some(deadline);
    // The socket's next flush completes it.
    Ok(answer.into_response(move |on_written| visit.lock().unflushed.0.push(on_written)))
}

/// A refusal leaves the body unread, so it is the connection's last answer.
async fn answer<S: Handler>(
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
    Ok(site.handler.answer(head, body).await)
}
