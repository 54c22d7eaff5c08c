use std::{
    io,
    net::{IpAddr, Shutdown, SocketAddr},
    pin::Pin,
    task::{Context, Poll},
    time::Instant,
};

use async_std::{
    net::{TcpListener, TcpStream, ToSocketAddrs},
    task,
};
use ilp_stream_io::runtime::{Accept, AsyncRead, AsyncWrite, BoxFuture, Listener, Runtime, Socket};

#[derive(Debug)]
pub(crate) struct AsyncStd;

impl Runtime for AsyncStd {
    fn spawn(&self, future: BoxFuture<()>) {
        task::spawn(future);
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<()> {
        Box::pin(async move { task::sleep(deadline.duration_since(Instant::now())).await })
    }

    fn connect(&self, host: &str, port: u16) -> BoxFuture<io::Result<Box<dyn Socket>>> {
        let host = host.to_owned();
        Box::pin(async move { Tcp::boxed(TcpStream::connect((&*host, port)).await?) })
    }

    fn resolve(&self, name: &str) -> BoxFuture<io::Result<Vec<IpAddr>>> {
        let name = name.to_owned();
        Box::pin(async move {
            Ok((&*name, 0).to_socket_addrs().await?.map(|found| found.ip()).collect())
        })
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<io::Result<Box<dyn Listener>>> {
        Box::pin(
            async move { TcpListener::bind(address).await.map(|tcp| Box::new(Port(tcp)) as _) },
        )
    }
}

struct Port(TcpListener);

impl Listener for Port {
    fn accept(&self) -> Accept<'_> {
        Box::pin(async {
            let (stream, peer) = self.0.accept().await?;
            Ok((Tcp::boxed(stream)?, peer))
        })
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// async-std's own `poll_close` only flushes, so the peer would never see the end of the stream.
struct Tcp(TcpStream);

impl Tcp {
    fn boxed(stream: TcpStream) -> io::Result<Box<dyn Socket>> {
        stream.set_nodelay(true)?;
        Ok(Box::new(Self(stream)))
    }
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Tcp {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut [u8]) -> Polled<usize> {
        Pin::new(&mut self.0).poll_read(cx, out)
    }
}

impl AsyncWrite for Tcp {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.0).poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Polled<()> {
        Poll::Ready(self.0.shutdown(Shutdown::Write))
    }
}
