use std::{
    future::poll_fn,
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    time::Instant,
};

use ilp_stream_io::runtime::{Accept, BoxFuture, Listener, Runtime, Socket};
use tokio::{
    net::{TcpListener, TcpStream, lookup_host},
    runtime::Handle,
};
use tokio_util::compat::TokioAsyncReadCompatExt;

#[derive(Debug)]
pub(crate) struct Tokio(pub(crate) Handle);

impl Runtime for Tokio {
    fn spawn(&self, task: BoxFuture<()>) {
        self.0.spawn(task);
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<()> {
        let _context = self.0.enter();
        Box::pin(tokio::time::sleep_until(deadline.into()))
    }

    fn now(&self) -> Instant {
        // Unlike the system's clock, this one follows `tokio::time::pause`, as the timers do.
        tokio::time::Instant::now().into_std()
    }

    fn connect(&self, host: &str, port: u16) -> BoxFuture<io::Result<Box<dyn Socket>>> {
        let target = (host.to_owned(), port);
        Box::pin(within(self.0.clone(), async { socket(TcpStream::connect(target).await?) }))
    }

    fn resolve(&self, name: &str) -> BoxFuture<io::Result<Vec<IpAddr>>> {
        let lookup = within(self.0.clone(), lookup_host((name.to_owned(), 0)));
        Box::pin(async { Ok(lookup.await?.map(|found| found.ip()).collect()) })
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<io::Result<Box<dyn Listener>>> {
        let handle = self.0.clone();
        Box::pin(async move {
            let listener = within(handle.clone(), TcpListener::bind(address)).await?;
            Ok(Box::new(Port { listener, handle }) as Box<dyn Listener>)
        })
    }
}

struct Port {
    listener: TcpListener,
    handle: Handle,
}

impl Listener for Port {
    fn accept(&self) -> Accept<'_> {
        Box::pin(within(self.handle.clone(), async {
            let (stream, peer) = self.listener.accept().await?;
            Ok((socket(stream)?, peer))
        }))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

fn socket(stream: TcpStream) -> io::Result<Box<dyn Socket>> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream.compat()))
}

/// A new socket registers with the polling thread's runtime, and that thread may have none.
async fn within<F: Future>(handle: Handle, future: F) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|cx| {
        let _context = handle.enter();
        future.as_mut().poll(cx)
    })
    .await
}
