//! Ports, and the bytes on their way between two sockets.
//!
//! Closing follows Linux. What was written still arrives, and then the end of the stream. But a
//! socket that is closed with unread input, or gets input later, answers with a reset, and that
//! overtakes bytes which are being held up.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, ErrorKind},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    task::{Poll, Waker},
    time::Duration,
};

use ilp_stream_io::Bytes;

use super::{
    agenda::{Agenda, Alarm, End},
    tasks::HostId,
    weather::{Fault, Weather},
};

/// The address of the first host. The others follow it.
const FIRST_IP: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const EPHEMERAL_PORTS: std::ops::RangeInclusive<u16> = 32_768..=60_999;
/// How long bytes can be held up, in milliseconds. The longest outlasts a packet and BTP's pings.
const HOLD_UP_MILLIS: std::ops::RangeInclusive<u64> = 100..=45_000;

pub(super) fn ip_of(host: HostId) -> IpAddr {
    Ipv4Addr::from_bits(FIRST_IP.to_bits() + host.0 as u32).into()
}

/// Names one binding of a port, so that a listener from before a kill cannot touch a later one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Binding {
    host: HostId,
    pub(super) address: SocketAddr,
    number: u64,
}

struct Port {
    binding: Binding,
    backlog: VecDeque<(End, SocketAddr)>,
    acceptors: Vec<Waker>,
}

struct Connection {
    delay: Duration,
    buffer_len: usize,
    sides: [Side; 2],
}

/// A socket, and all that is on its way to it.
struct Side {
    host: HostId,
    /// Bytes in order, each run with the time when it arrives.
    input: VecDeque<(Duration, Bytes)>,
    /// What the peer has written and this side has not read, lost bytes included.
    unread: usize,
    ends_at: Option<Duration>,
    reset_at: Option<Duration>,
    /// Nothing more reaches this side.
    is_cut_off: bool,
    /// Until then it can write nothing.
    full_until: Duration,
    has_shut_down: bool,
    is_closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

#[derive(Default)]
pub(super) struct Tcp {
    ports: BTreeMap<(HostId, u16), Port>,
    connections: BTreeMap<u64, Connection>,
    opened: u64,
    /// All that was ever read or written.
    pub(super) bytes_moved: u64,
}

impl Tcp {
    pub(super) fn bind(&mut self, host: HostId, wanted: SocketAddr) -> io::Result<Binding> {
        let ip = if wanted.ip().is_unspecified() { ip_of(host) } else { wanted.ip() };
        if !ip.is_loopback() && ip != ip_of(host) {
            return Err(ErrorKind::AddrNotAvailable.into());
        }
        let is_free = |port: &u16| !self.ports.contains_key(&(host, *port));
        let port = match wanted.port() {
            0 => (self.ephemeral_port()..=u16::MAX).find(is_free),
            port => Some(port).filter(is_free),
        };
        let address = SocketAddr::new(ip, port.ok_or(ErrorKind::AddrInUse)?);
        self.opened += 1;
        let binding = Binding { host, address, number: self.opened };
        let port = Port { binding, backlog: VecDeque::new(), acceptors: Vec::new() };
        self.ports.insert((host, address.port()), port);
        Ok(binding)
    }

    fn ephemeral_port(&self) -> u16 {
        EPHEMERAL_PORTS.start() + (self.opened % EPHEMERAL_PORTS.len() as u64) as u16
    }

    fn port(&mut self, binding: Binding) -> Option<&mut Port> {
        let port = self.ports.get_mut(&(binding.host, binding.address.port()));
        port.filter(|port| port.binding == binding)
    }

    pub(super) fn unbind(&mut self, agenda: &mut Agenda, binding: Binding) {
        let Some(port) = self.port(binding) else { return };
        agenda.woken.append(&mut port.acceptors);
        for (end, _) in std::mem::take(&mut port.backlog) {
            self.close(agenda, end);
        }
        self.ports.remove(&(binding.host, binding.address.port()));
    }

    pub(super) fn connect(
        &mut self,
        agenda: &mut Agenda,
        [from, to]: [HostId; 2],
        port: u16,
        (delay, buffer_len): (Duration, usize),
    ) -> io::Result<End> {
        let own_port = self.ephemeral_port();
        let port = self.ports.get_mut(&(to, port));
        let port = port.filter(|port| from == to || !port.binding.address.ip().is_loopback());
        let port = port.ok_or(ErrorKind::ConnectionRefused)?;
        let ip = if from == to { port.binding.address.ip() } else { ip_of(from) };
        self.opened += 1;
        let end = End { connection: self.opened, side: 0 };
        let sides = [from, to].map(Side::new);
        self.connections.insert(end.connection, Connection { delay, buffer_len, sides });
        port.backlog.push_back((end.peer(), SocketAddr::new(ip, own_port)));
        agenda.woken.append(&mut port.acceptors);
        Ok(end)
    }

    pub(super) fn accept(
        &mut self,
        binding: Binding,
        waker: &Waker,
    ) -> Poll<io::Result<(End, SocketAddr)>> {
        let port = self.port(binding).ok_or(ErrorKind::NotConnected).map_err(io::Error::from)?;
        let Some(client) = port.backlog.pop_front() else {
            if !port.acceptors.iter().any(|known| known.will_wake(waker)) {
                port.acceptors.push(waker.clone());
            }
            return Poll::Pending;
        };
        Poll::Ready(Ok(client))
    }

    /// Fails for a socket that outlived its host.
    fn open(&mut self, end: End) -> io::Result<&mut Connection> {
        let connection = self.connections.get_mut(&end.connection);
        connection.filter(|it| !it.sides[end.side].is_closed).ok_or(ErrorKind::NotConnected.into())
    }

    pub(super) fn read(
        &mut self,
        (agenda, weather): (&mut Agenda, &mut Weather),
        end: End,
        waker: &Waker,
        out: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let (connection, now) = (self.open(end)?, agenda.now());
        let side = &mut connection.sides[end.side];
        let arrived = side.input.iter().take_while(|(at, _)| *at <= now);
        let len = arrived.map(|(_, bytes)| bytes.len()).sum::<usize>().min(out.len());
        if len == 0 {
            return if out.is_empty() || side.ends_at.is_some_and(|at| at <= now) {
                Poll::Ready(Ok(0))
            } else if side.is_reset(now) {
                Poll::Ready(Err(ErrorKind::ConnectionReset.into()))
            } else {
                side.reader = Some(waker.clone());
                Poll::Pending
            };
        }
        let len = weather.shorten(Fault::ShortRead, len);
        side.take(&mut out[..len]);
        agenda.woken.extend(connection.sides[end.peer().side].writer.take());
        self.bytes_moved += len as u64;
        Poll::Ready(Ok(len))
    }

    pub(super) fn write(
        &mut self,
        (agenda, weather): (&mut Agenda, &mut Weather),
        end: End,
        waker: &Waker,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let (connection, now) = (self.open(end)?, agenda.now());
        if connection.room(end, now)? > 0 {
            connection.suffer(agenda, weather, end);
        }
        let room = connection.room(end, now)?;
        if room == 0 {
            connection.sides[end.side].writer = Some(waker.clone());
            return Poll::Pending;
        }
        let mut len = weather.shorten(Fault::ShortWrite, bytes.len().min(room));
        let is_last = len > 1 && weather.strikes(Fault::ResetInWrite);
        if is_last {
            len = weather.dice.within(len as u64 / 2..=len as u64 - 1) as usize;
        }
        let mut delay = connection.delay + weather.dice.up_to(connection.delay);
        if weather.strikes(Fault::Delay) {
            delay += weather.dice.millis(HOLD_UP_MILLIS);
        }
        let peer = &mut connection.sides[end.peer().side];
        peer.unread += len;
        if peer.is_closed && !peer.is_cut_off {
            connection.reset(agenda, end);
        } else if !peer.is_cut_off && len > 0 {
            let at = peer.behind_input(now + delay);
            peer.input.push_back((at, Bytes::copy_from_slice(&bytes[..len])));
            agenda.set(at, Alarm::Readable(end.peer()));
        }
        if is_last {
            connection.reset(agenda, end.peer());
            connection.sides[end.side].reset(agenda, end, now);
        }
        self.bytes_moved += len as u64;
        Poll::Ready(Ok(len))
    }

    /// Ends the stream that `end` writes.
    pub(super) fn shut_down(&mut self, agenda: &mut Agenda, end: End) {
        let Ok(connection) = self.open(end) else { return };
        connection.sides[end.side].has_shut_down = true;
        let peer = &mut connection.sides[end.peer().side];
        if !peer.is_cut_off && peer.ends_at.is_none() {
            let at = peer.behind_input(agenda.now() + connection.delay);
            peer.ends_at = Some(at);
            agenda.set(at, Alarm::Readable(end.peer()));
        }
    }

    pub(super) fn close(&mut self, agenda: &mut Agenda, end: End) {
        let Ok(connection) = self.open(end) else { return };
        if connection.sides[end.side].unread > 0 {
            connection.reset(agenda, end.peer());
        }
        self.shut_down(agenda, end);
        let Ok(connection) = self.open(end) else { return };
        let side = &mut connection.sides[end.side];
        side.is_closed = true;
        side.input.clear();
        agenda.woken.extend(side.reader.take().into_iter().chain(side.writer.take()));
        if connection.sides.iter().all(|side| side.is_closed) {
            self.connections.remove(&end.connection);
        }
    }

    /// Closes all that `host` has open. Unless `are_peers_told`, they hear nothing of it.
    pub(super) fn close_host(&mut self, agenda: &mut Agenda, host: HostId, are_peers_told: bool) {
        let mut ends = Vec::new();
        for (&connection, Connection { sides, .. }) in &mut self.connections {
            for side in 0..2 {
                if sides[side].host == host && !sides[side].is_closed {
                    sides[1 - side].is_cut_off |= !are_peers_told;
                    ends.push(End { connection, side });
                }
            }
        }
        ends.into_iter().for_each(|end| self.close(agenda, end));
        let bindings = self.ports.values().map(|port| port.binding);
        for binding in bindings.filter(|binding| binding.host == host).collect::<Vec<_>>() {
            self.unbind(agenda, binding);
        }
    }

    pub(super) fn take_reader(&mut self, end: End) -> Option<Waker> {
        self.open(end).ok()?.sides[end.side].reader.take()
    }

    pub(super) fn take_writer(&mut self, end: End) -> Option<Waker> {
        self.open(end).ok()?.sides[end.side].writer.take()
    }
}

impl Connection {
    /// The bytes that `end` can write now.
    fn room(&self, end: End, now: Duration) -> io::Result<usize> {
        let side = &self.sides[end.side];
        if side.is_reset(now) || side.has_shut_down {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let room = self.buffer_len - self.sides[end.peer().side].unread;
        Ok(if now < side.full_until { 0 } else { room })
    }

    /// Lets faults strike a connection on which `end` is about to write.
    fn suffer(&mut self, agenda: &mut Agenda, weather: &mut Weather, end: End) {
        if weather.strikes(Fault::FullBuffer) {
            let until = agenda.now() + weather.dice.millis(HOLD_UP_MILLIS);
            self.sides[end.side].full_until = until;
            agenda.set(until, Alarm::Writable(end));
        } else if weather.strikes(Fault::Reset) {
            self.reset(agenda, end);
            self.reset(agenda, end.peer());
        } else if weather.strikes(Fault::ResetOneEnd) {
            let told = weather.dice.pick(&[end, end.peer()]);
            self.reset(agenda, told);
            self.sides[told.peer().side].is_cut_off = true;
        } else if weather.strikes(Fault::Silence) {
            self.sides.iter_mut().for_each(|side| side.is_cut_off = true);
        } else if weather.strikes(Fault::SilenceOneWay) {
            self.sides[weather.dice.index(2)].is_cut_off = true;
        }
    }

    /// Sends a reset to `end`. It is no faster than any bytes that are not held up.
    fn reset(&mut self, agenda: &mut Agenda, end: End) {
        let at = agenda.now() + 2 * self.delay;
        self.sides[end.side].reset(agenda, end, at);
    }
}

impl Side {
    fn new(host: HostId) -> Self {
        Self {
            host,
            input: VecDeque::new(),
            unread: 0,
            ends_at: None,
            reset_at: None,
            is_cut_off: false,
            full_until: Duration::ZERO,
            has_shut_down: false,
            is_closed: false,
            reader: None,
            writer: None,
        }
    }

    /// A reset reaches this side, which is `end`, unless nothing does any more.
    fn reset(&mut self, agenda: &mut Agenda, end: End, at: Duration) {
        if !std::mem::replace(&mut self.is_cut_off, true) {
            self.input.retain(|(arrival, _)| *arrival <= at);
            self.ends_at.take_if(|ends_at| *ends_at > at);
            self.reset_at = Some(at);
            agenda.set(at, Alarm::Readable(end));
            agenda.set(at, Alarm::Writable(end));
        }
    }

    fn is_reset(&self, now: Duration) -> bool {
        self.reset_at.is_some_and(|at| at <= now)
    }

    /// `at`, or later if that would overtake the input.
    fn behind_input(&self, at: Duration) -> Duration {
        self.input.back().map_or(at, |(last, _)| at.max(*last))
    }

    fn take(&mut self, mut out: &mut [u8]) {
        self.unread -= out.len();
        while !out.is_empty()
            && let Some((_, bytes)) = self.input.front_mut()
        {
            let (filled, rest) = out.split_at_mut(bytes.len().min(out.len()));
            filled.copy_from_slice(&bytes.split_to(filled.len()));
            out = rest;
            if bytes.is_empty() {
                self.input.pop_front();
            }
        }
    }
}
