//! The sockets and listeners that programs hold.

use std::{
    future::{pending, poll_fn},
    io::{self, ErrorKind},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    pin::Pin,
    task::{Context, Poll},
};

use ilp_stream_io::runtime::{Accept, AsyncRead, AsyncWrite, Listener, Socket};

use super::{
    State, World,
    agenda::End,
    sleep::Sleep,
    tasks::{HostId, Life},
    tcp::{Binding, ip_of},
    weather::Fault,
};

/// Takes a round trip, and reaches nothing but the hosts of `world`.
pub(super) async fn connect(
    world: World,
    life: Life,
    name: String,
    port: u16,
) -> io::Result<Box<dyn Socket>> {
    let (path, is_unanswered, is_refused) = world.with(|State { weather, .. }| {
        let is_unanswered = weather.strikes(Fault::NoAnswer);
        (weather.path(), is_unanswered, !is_unanswered && weather.strikes(Fault::Refusal))
    });
    if is_unanswered {
        pending::<()>().await;
    }
    let travel = || Sleep::new(world.clone(), world.elapsed() + path.0);
    travel().await;
    let end = world.with(|state| {
        let to = resolve(state, life.host, &name)?;
        if is_refused || !state.tasks.is_alive(life) {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        state.tcp.connect(&mut state.agenda, [life.host, to], port, path)
    });
    let socket = end.map(|end| SimSocket { world: world.clone(), end });
    travel().await;
    Ok(Box::new(socket?))
}

pub(super) fn addresses_of(world: &World, life: Life, name: &str) -> io::Result<Vec<IpAddr>> {
    if name == "localhost" {
        return Ok(vec![Ipv4Addr::LOCALHOST.into()]);
    }
    world.with(|state| resolve(state, life.host, name)).map(|host| vec![ip_of(host)])
}

fn resolve(state: &State, own: HostId, name: &str) -> io::Result<HostId> {
    let host = match name.parse::<IpAddr>() {
        Ok(ip) if ip.is_loopback() => Some(own),
        Ok(ip) => (0..state.tasks.hosts.len()).map(HostId).find(|&host| ip_of(host) == ip),
        Err(_) if name == "localhost" => Some(own),
        Err(_) => state.tasks.find_host(name),
    };
    host.ok_or_else(|| io::Error::new(ErrorKind::HostUnreachable, "no such simulated host"))
}

pub(super) fn listen(
    world: &World,
    life: Life,
    address: SocketAddr,
) -> io::Result<Box<dyn Listener>> {
    let binding = world.with(|state| match state.tasks.is_alive(life) {
        true => state.tcp.bind(life.host, address),
        false => Err(io::Error::other("the host was killed")),
    })?;
    Ok(Box::new(SimListener { world: world.clone(), binding }))
}

struct SimListener {
    world: World,
    binding: Binding,
}

impl Listener for SimListener {
    fn accept(&self) -> Accept<'_> {
        Box::pin(async {
            let client =
                poll_fn(|cx| self.world.with(|state| state.tcp.accept(self.binding, cx.waker())));
            let (end, peer) = client.await?;
            Ok((Box::new(SimSocket { world: self.world.clone(), end }) as _, peer))
        })
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.binding.address)
    }
}

impl Drop for SimListener {
    fn drop(&mut self) {
        self.world.with(|state| state.tcp.unbind(&mut state.agenda, self.binding));
    }
}

struct SimSocket {
    world: World,
    end: End,
}

impl AsyncRead for SimSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.world.with(|State { tcp, agenda, weather, .. }| {
            tcp.read((agenda, weather), self.end, cx.waker(), out)
        })
    }
}

impl AsyncWrite for SimSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.world.with(|State { tcp, agenda, weather, .. }| {
            tcp.write((agenda, weather), self.end, cx.waker(), bytes)
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.world.with(|state| state.tcp.shut_down(&mut state.agenda, self.end));
        Poll::Ready(Ok(()))
    }
}

impl Drop for SimSocket {
    fn drop(&mut self) {
        self.world.with(|state| state.tcp.close(&mut state.agenda, self.end));
    }
}
