//! Turns some of the connector's answers into errors, on their way out.
//!
//! The links never give such an answer, so it is done beneath them, as a proxy would do it. They
//! get a runtime whose accepted sockets rewrite what is written to them.

use std::{
    fmt, io,
    net::{IpAddr, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Instant, SystemTime},
};

use futures_util::TryFutureExt;
use ilp_stream_io::{
    Bytes,
    runtime::{Accept, AsyncRead, AsyncWrite, BoxFuture, Listener, Runtime, Socket},
};
use parking_lot::Mutex;

use super::{
    faults::Faults,
    rewriter::{Protocol, Rewriter},
};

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
        Self { runtime, rewriter: Rewriter::new(protocol, faults) }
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

    fn resolve(&self, name: &str) -> BoxFuture<io::Result<Vec<IpAddr>>> {
        self.runtime.resolve(name)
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
        self.unwritten = self.rewriter.rewrite(bytes)?.unwrap_or_else(|| bytes.to_vec()).into();
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        self.rewriter.check_open()?;
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.socket).poll_close(cx)
    }
}
