//! An SPSP query against a server that is only a buffer. No socket is opened.

use std::{
    future::{pending, ready},
    io,
    net::{IpAddr, SocketAddr},
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, Waker},
    time::Instant,
};

use futures_util::io::Cursor;
use ilp_stream_io::{
    Runtime,
    runtime::{AsyncRead, AsyncWrite, BoxFuture, Listener, Socket},
    spsp::Query,
};

use crate::{fixtures::assert_printable, text::assert_secure};

/// Answers a query with the input: as a whole response if it starts like one, or else as a body.
pub fn spsp(input: &[u8]) {
    let is_body = !input.starts_with(b"HTTP");
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", input.len());
    let response = if is_body { [head.as_bytes(), input].concat() } else { input.to_vec() };
    let server = Arc::new(CannedServer { response, connections: AtomicUsize::new(0) });
    let query = Query::new("http://localhost/alice".parse().unwrap()).allow_private();
    let mut query = pin!(query.send(server.clone()));
    let mut cx = Context::from_waker(Waker::noop());
    let outcome = (0..100 + 8 * input.len())
        .find_map(|_| match query.as_mut().poll(&mut cx) {
            Poll::Ready(outcome) => Some(outcome),
            Poll::Pending => None,
        })
        .expect("the query hangs though the server has closed");
    assert!(server.connections.load(Ordering::Relaxed) <= 6, "too many redirects were followed");
    match outcome {
        Ok(resolved) => {
            assert_secure(resolved.endpoint().url());
            if let (true, Ok(json)) = (is_body, serde_json::from_slice::<serde_json::Value>(input))
            {
                let credentials = resolved.credentials();
                assert_eq!(json["destination_account"], credentials.address().as_str());
                let secret = json["shared_secret"].as_str().unwrap();
                assert_eq!(secret.parse().as_ref(), Ok(credentials.secret()));
            }
        }
        Err(error) => assert_printable(&error),
    }
}

#[derive(Debug)]
struct CannedServer {
    response: Vec<u8>,
    connections: AtomicUsize,
}

impl Runtime for CannedServer {
    fn spawn(&self, _: BoxFuture<()>) {
        unreachable!("a query needs no task");
    }

    fn sleep_until(&self, _: Instant) -> BoxFuture<()> {
        Box::pin(pending())
    }

    fn connect(&self, _: &str, _: u16) -> BoxFuture<io::Result<Box<dyn Socket>>> {
        self.connections.fetch_add(1, Ordering::Relaxed);
        let socket = CannedSocket { response: Cursor::new(self.response.clone()), asked: false };
        Box::pin(ready(Ok(Box::new(socket) as Box<dyn Socket>)))
    }

    fn resolve(&self, _: &str) -> BoxFuture<io::Result<Vec<IpAddr>>> {
        Box::pin(ready(Ok(vec![[127, 0, 0, 1].into()])))
    }

    fn listen(&self, _: SocketAddr) -> BoxFuture<io::Result<Box<dyn Listener>>> {
        unreachable!("a query listens on nothing");
    }
}

/// Gives its response once it has been written to, and then closes.
struct CannedSocket {
    response: Cursor<Vec<u8>>,
    asked: bool,
}

impl AsyncRead for CannedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        if self.asked { Pin::new(&mut self.response).poll_read(cx, buffer) } else { Poll::Pending }
    }
}

impl AsyncWrite for CannedSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.asked = true;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
