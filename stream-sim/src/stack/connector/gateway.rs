//! Turns some of the connector's answers into errors, on their way out.
//!
//! The links never give such an answer, so it is done beneath them, as a proxy would do it. They
//! get a runtime whose accepted sockets rewrite what is written to them.

use std::{
    fmt, io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Instant, SystemTime},
};

use futures_util::TryFutureExt;
use ilp_stream_io::{
    Bytes, ErrorCode, Timestamp,
    packet::btp,
    runtime::{Accept, AsyncRead, AsyncWrite, BoxFuture, Listener, Runtime, Socket},
};
use parking_lot::Mutex;

use super::faults::Faults;

/// What proxies answer after they have forwarded a request.
const STATUSES: [u16; 10] = [302, 400, 403, 404, 408, 409, 500, 502, 503, 504];
const BTP_CODES: [ErrorCode; 2] = [ErrorCode::T00_INTERNAL_ERROR, ErrorCode::F00_BAD_REQUEST];

/// The first byte of a whole binary WebSocket message (RFC 6455 §5.2).
const BINARY_FRAME: u8 = 0x82;
/// The second byte of a frame whose length follows in two bytes. A lower one is the length itself.
const TWO_BYTE_LEN: u8 = 126;

#[derive(Clone, Copy, Debug)]
pub(super) enum Protocol {
    Btp,
    Http,
}

#[derive(Clone)]
struct Rewriter {
    protocol: Protocol,
    faults: Arc<Mutex<Faults>>,
}

impl Rewriter {
    /// What to write in place of `bytes`, if anything. A socket that takes each write whole is
    /// given whole frames, and each response's head at the start of a write.
    fn rewrite(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut faults = self.faults.lock();
        match self.protocol {
            _ if !faults.has_errors() => None,
            Protocol::Btp => rewrite_frames(bytes, &mut faults),
            Protocol::Http => rewrite_status(bytes, &mut faults),
        }
    }
}

fn rewrite_status(bytes: &[u8], faults: &mut Faults) -> Option<Vec<u8>> {
    let rest = bytes.strip_prefix(b"HTTP/1.1 2")?;
    let headers = &rest[rest.iter().position(|&byte| byte == b'\r')?..];
    let status = faults.draw_error(&STATUSES)?;
    note!("FAULT an answer becomes the status {status}");
    Some([format!("HTTP/1.1 {status} Fault").as_bytes(), headers].concat())
}

fn rewrite_frames(mut bytes: &[u8], faults: &mut Faults) -> Option<Vec<u8>> {
    let mut rewritten = Vec::new();
    // Anything but a binary frame, such as the handshake or a ping, ends the rewriting.
    while let Some((frame, message)) = first_frame(bytes) {
        bytes = &bytes[frame.len()..];
        let reply = btp::split_ilp(message).filter(|(_, kind, _)| *kind == btp::Kind::Response);
        match reply.and_then(|(id, ..)| Some((id, faults.draw_error(&BTP_CODES)?))) {
            Some((request_id, code)) => {
                note!("FAULT an answer becomes the BTP error {code}");
                let error = error_message(request_id, code);
                rewritten.extend([BINARY_FRAME, error.len() as u8]);
                rewritten.extend(error);
            }
            None => rewritten.extend(frame),
        }
    }
    (!rewritten.is_empty()).then(|| [&rewritten, bytes].concat())
}

/// A server's binary frame, which has no mask, and the message in it.
fn first_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (head_len, len) = match *bytes {
        [BINARY_FRAME, len @ ..TWO_BYTE_LEN, ..] => (2, len.into()),
        [BINARY_FRAME, TWO_BYTE_LEN, high, low, ..] => (4, u16::from_be_bytes([high, low])),
        _ => return None,
    };
    let frame = bytes.get(..head_len + usize::from(len))?;
    Some((frame, &frame[head_len..]))
}

/// It is shorter than [`TWO_BYTE_LEN`].
fn error_message(request_id: u32, code: ErrorCode) -> Bytes {
    let (name, data) = ("Error".into(), "a test fault".into());
    let error = btp::Error { code, name, triggered_at: Timestamp::default(), data };
    btp::Packet { request_id, kind: btp::Kind::Error(error), entries: Vec::new() }.to_bytes()
}

pub(super) struct Gateway {
    runtime: Arc<dyn Runtime>,
    rewriter: Rewriter,
}

impl Gateway {
    pub(super) fn new(
        runtime: Arc<dyn Runtime>,
        protocol: Protocol,
        faults: Arc<Mutex<Faults>>,
    ) -> Self {
        Self { runtime, rewriter: Rewriter { protocol, faults } }
    }
}

impl Runtime for Gateway {
    fn spawn(&self, task: BoxFuture<()>) {
        self.runtime.spawn(task);
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<()> {
        self.runtime.sleep_until(deadline)
    }

    fn now(&self) -> Instant {
        self.runtime.now()
    }

    fn wall_time(&self) -> SystemTime {
        self.runtime.wall_time()
    }

    fn random_u64(&self) -> u64 {
        self.runtime.random_u64()
    }

    fn connect(&self, host: &str, port: u16) -> BoxFuture<io::Result<Box<dyn Socket>>> {
        self.runtime.connect(host, port)
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<io::Result<Box<dyn Listener>>> {
        let rewriter = self.rewriter.clone();
        let wrap = |listener| Box::new(GatewayListener { listener, rewriter }) as _;
        Box::pin(self.runtime.listen(address).map_ok(wrap))
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gateway").field(&self.runtime).finish()
    }
}

struct GatewayListener {
    listener: Box<dyn Listener>,
    rewriter: Rewriter,
}

impl Listener for GatewayListener {
    fn accept(&self) -> Accept<'_> {
        Box::pin(self.listener.accept().map_ok(|(socket, peer)| {
            let rewriter = self.rewriter.clone();
            (Box::new(GatewaySocket { socket, rewriter, unwritten: Bytes::new() }) as _, peer)
        }))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

struct GatewaySocket {
    socket: Box<dyn Socket>,
    rewriter: Rewriter,
    /// What is left of the last write. It goes out before the next, or at a flush.
    unwritten: Bytes,
}

impl GatewaySocket {
    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unwritten.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.unwritten))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                len => self.unwritten = self.unwritten.slice(len..),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for GatewaySocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_read(cx, out)
    }
}

impl AsyncWrite for GatewaySocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_drain(cx))?;
        self.unwritten = self.rewriter.rewrite(bytes).unwrap_or_else(|| bytes.to_vec()).into();
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.socket).poll_close(cx)
    }
}
