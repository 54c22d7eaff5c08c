//! The health check and the metrics, on a listener of their own.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use hyper::{Method, Request, Response, StatusCode, header, server::conn::http1, service};
use hyper_util::rt::TokioIo;
use ilp_stream_ledger::Bookkeeper;
use ilp_stream_tokio::{Client, Server};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{JoinHandle, yield_now},
    time::{sleep, timeout},
};

use super::{hook::Hook, metrics};

/// Past this many sockets the oldest is cut off, so idle ones cannot starve a health check.
const MAX_SOCKETS: usize = 64;
/// The newest sockets that are kept when descriptors run out.
const MIN_SOCKETS: usize = 4;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_LEN: usize = 16 * 1024;
/// The pause after a failed accept, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Monitor {
    pub(super) client: Client,
    pub(super) server: Server,
    pub(super) hook: Arc<Hook>,
    pub(super) is_stopping: AtomicBool,
}

impl Monitor {
    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut sockets = VecDeque::<JoinHandle<()>>::new();
        loop {
            let accepted = listener.accept().await;
            sockets.retain(|task| !task.is_finished());
            let (keep, pause) = match accepted {
                Ok((socket, _)) => {
                    sockets.push_back(tokio::spawn(self.clone().serve_one(socket)));
                    (MAX_SOCKETS, None)
                }
                // Our own idle sockets may be what holds the descriptors.
                Err(_) => (MIN_SOCKETS, Some(ACCEPT_PAUSE)),
            };
            sockets.drain(..sockets.len().saturating_sub(keep)).for_each(|task| task.abort());
            match pause {
                Some(pause) => sleep(pause).await,
                // A socket that was cut off frees its descriptor only when its task gets a turn.
                None => yield_now().await,
            }
        }
    }

    async fn serve_one(self: Arc<Self>, socket: TcpStream) {
        let service = service::service_fn(|request| {
            std::future::ready(Ok::<_, Infallible>(self.answer(&request)))
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(MAX_HEAD_LEN)
            .serve_connection(TokioIo::new(socket), service);
        if let Ok(Err(error)) = timeout(REQUEST_TIMEOUT, connection).await {
            tracing::debug!(%error, "a request for health or metrics failed");
        }
    }

    fn answer<B>(&self, request: &Request<B>) -> Response<String> {
        let (status, body) = match (request.method(), request.uri().path()) {
            (&Method::GET | &Method::HEAD, "/health") => match self.trouble() {
                None => (StatusCode::OK, "ok\n".into()),
                Some(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
            },
            (&Method::GET | &Method::HEAD, "/metrics") => match metrics::exposition(self) {
                Ok(text) => (StatusCode::OK, text),
                Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            },
            _ => (StatusCode::NOT_FOUND, "GET /health or /metrics\n".into()),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let media_type =
            header::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(header::CONTENT_TYPE, media_type);
        response
    }

    fn trouble(&self) -> Option<&'static str> {
        if self.is_stopping.load(Relaxed) {
            Some("the receiver is shutting down")
        } else if !self.client.is_link_up() {
            Some("the link is down")
        } else if self.hook.bookkeeper.as_ref().is_some_and(Bookkeeper::is_corrupt) {
            Some("the ledger is corrupt")
        } else if self.hook.bookkeeper.as_ref().is_some_and(|it| !it.is_healthy()) {
            Some("the ledger cannot be written")
        } else {
            None
        }
    }
}
