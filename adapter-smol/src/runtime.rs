use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Instant,
};

use ilp_stream_io::runtime::{Accept, BoxFuture, Listener, Runtime, Socket};
use smol::net::{TcpListener, TcpStream};

#[derive(Debug)]
pub(crate) struct Smol;

impl Runtime for Smol {
    fn spawn(&self, task: BoxFuture<()>) {
        smol::spawn(task).detach();
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<()> {
        Box::pin(async move {
            smol::Timer::at(deadline).await;
        })
    }

    fn connect(&self, host: &str, port: u16) -> BoxFuture<io::Result<Box<dyn Socket>>> {
        let target = (host.to_owned(), port);
        Box::pin(async { socket(TcpStream::connect(target).await?) })
    }

    fn resolve(&self, name: &str) -> BoxFuture<io::Result<Vec<IpAddr>>> {
        let lookup = smol::net::resolve((name.to_owned(), 0));
        Box::pin(async { Ok(lookup.await?.iter().map(SocketAddr::ip).collect()) })
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<io::Result<Box<dyn Listener>>> {
        Box::pin(async move { Ok(Box::new(Port(TcpListener::bind(address).await?)) as _) })
    }
}

struct Port(TcpListener);

impl Listener for Port {
    fn accept(&self) -> Accept<'_> {
        Box::pin(async { self.0.accept().await.and_then(|(tcp, peer)| Ok((socket(tcp)?, peer))) })
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

fn socket(stream: TcpStream) -> io::Result<Box<dyn Socket>> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}
