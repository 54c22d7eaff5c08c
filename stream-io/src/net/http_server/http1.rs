//! One HTTP/1.1 connection of the server.

use std::{
    convert::Infallible,
    pin::{Pin, pin},
    sync::Arc,
};

use futures_util::future::poll_immediate;
use http::{Request, Response, header::CONNECTION};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use parking_lot::Mutex;

use super::{Answer, ClientSocket, Handler, HttpBody, Site, Visit};
use crate::net::{body::read_body, http_client::KEEP_ALIVE, hyper_io::HyperIo};

pub(super) async fn converse<S: Handler>(
    site: &Site<S>,
    socket: &mut ClientSocket,
    visit: &Arc<Mutex<Visit>>,
) {
    let service = service_fn(|request: Request<Incoming>| {
        let (head, body) = request.into_parts();
        respond(
            site,
            site.admit(head, body.size_hint().exact(), visit).map_err(Box::new),
            body,
            visit,
        )
    });
    let mut connection = http1::Builder::new()
        .max_buf_size(S::MAX_HEAD_LEN)
        // Otherwise each connection would keep a buffer as large as its largest response.
        .writev(true)
        .header_read_timeout(None)
        .serve_connection(HyperIo(socket), service);
    if site.stop.unless_set(&mut connection).await.is_none() {
        Pin::new(&mut connection).graceful_shutdown();
        let _ = connection.await;
    }
}

async fn respond<S: Handler>(
    site: &Site<S>,
    admitted: Result<S::Head, Box<Answer>>,
    body: Incoming,
    visit: &Arc<Mutex<Visit>>,
) -> Result<Response<HttpBody>, Infallible> {
    let (answer, wait) = match answer(site, admitted, body, visit).await {
        Ok(mut answer) => {
            answer.response.headers_mut().insert(KEEP_ALIVE, site.keep_alive_header.clone());
            (answer, site.timeouts.keep_alive)
        }
        Err(refusal) => (refusal.with(CONNECTION, "close"), site.timeouts.request),
    };
    let deadline = site.runtime.deadline_after(wait);
    visit.lock().deadline = Some(deadline);
    // The socket's next flush completes it.
    let visit = visit.clone();
    Ok(answer.into_response(move |on_written| visit.lock().unflushed.0.push(on_written)))
}

/// A refusal leaves the body unread, so it is the connection's last answer.
async fn answer<S: Handler>(
    site: &Site<S>,
    admitted: Result<S::Head, Box<Answer>>,
    body: Incoming,
    visit: &Mutex<Visit>,
) -> Result<Answer, Answer> {
    let head = admitted.map_err(|refusal| *refusal)?;
    let mut reading = pin!(read_body(body, S::MAX_BODY_LEN));
    // Most bodies come with their head, and need no deadline.
    let body = match poll_immediate(&mut reading).await {
        Some(body) => body?,
        None => {
            let deadline = site.runtime.deadline_after(site.timeouts.request);
            visit.lock().deadline = Some(deadline);
            reading.await?
        }
    };
    visit.lock().deadline = None;
    Ok(site.handler.answer(head, body).await)
}
