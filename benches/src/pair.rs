//! A client's core and a server's core, joined from bytes to bytes.

use std::{collections::BTreeMap, hint::black_box, task::Poll, time::Duration};

use bytes::{Bytes, BytesMut};
use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    Config, Connection, ConnectionId, CredentialOptions, Credentials, Handling, Instant, Issuer,
    Now, PrepareId, ReplyToken, Route, Server, ServerSecret, StreamId,
    packet::{AmountTooLarge, Asset, Prepare, Reject, Reply, Timestamp, ildcp::Account},
    rand_core::{CryptoRng, SeedableRng},
};

use crate::floor::Sizes;

/// The path's packet limit, and so the money in each packet.
pub const PACKET_AMOUNT: u64 = 1000;

/// The asset of both ends.
pub fn asset() -> Asset {
    Asset::new("USD", 9)
}

/// A moment that every workload shares.
pub fn start() -> Now {
    Now::new(Instant::START, Timestamp::from_unix_millis(1_800_000_000_000))
}

/// The receiver of every workload.
pub fn issuer() -> Issuer {
    Issuer::new(
        Account::new("test.connector.receiver".parse().expect("an address"), asset()),
        &ServerSecret::new([7; 32]),
    )
}

/// A socket's buffer: each packet is encoded into it and decoded from a slice of it.
#[derive(Debug, Default)]
pub struct Wire(BytesMut);

impl Wire {
    /// The bytes that `encode` writes.
    #[inline]
    pub fn carry(&mut self, encode: impl FnOnce(&mut BytesMut)) -> Bytes {
        if self.0.capacity() < 256 {
            self.0.reserve(1 << 16);
        }
        encode(&mut self.0);
        self.0.split().freeze()
    }
}

/// A server and all its connections.
#[derive(Debug)]
pub struct Receiver {
    server: Server,
    connections: BTreeMap<ConnectionId, Box<Connection>>,
    latest: Option<ConnectionId>,
    rng: ChaCha12Rng,
    wire: Wire,
}

impl Receiver {
    /// Takes any money, on any number of streams and connections.
    pub fn new() -> Self {
        let config =
            Config::new().receive_max(u64::MAX).max_streams(1 << 20).max_connections(usize::MAX);
        Self {
            server: Server::new(config, issuer()),
            connections: BTreeMap::new(),
            latest: None,
            rng: ChaCha12Rng::seed_from_u64(1),
            wire: Wire::default(),
        }
    }

    /// New credentials.
    pub fn issue(&mut self) -> Credentials {
        self.server.issuer().issue(&CredentialOptions::new(), &mut self.rng).expect("short options")
    }

    /// Answers one encoded Prepare, with a packet limit in front as a connector would have.
    pub fn answer<R: CryptoRng + Send + 'static>(
        &mut self,
        now: Now,
        bytes: Bytes,
        new_rng: impl FnOnce(&mut ChaCha12Rng) -> R,
    ) -> Bytes {
        let prepare = Prepare::decode(bytes).expect("a Prepare");
        if prepare.amount > PACKET_AMOUNT {
            return Reject::from(AmountTooLarge {
                received: prepare.amount,
                maximum: PACKET_AMOUNT,
            })
            .to_bytes();
        }
        let id = match self.server.route(now, &prepare, || new_rng(&mut self.rng)) {
            Route::Existing(id) => id,
            Route::New(id, connection) => {
                self.connections.insert(id, connection);
                *self.latest.insert(id)
            }
            Route::Refused(reply) => panic!("refused: {reply:?}"),
        };
        let connection = self.connections.get_mut(&id).expect("a routed connection");
        assert_eq!(connection.handle_prepare(now, ReplyToken(0), &prepare), Handling::Taken);
        let (_, reply) = connection.poll_reply().expect("a reply");
        drain_events(connection);
        self.wire.carry(|out| reply.encode(out))
    }

    /// Drops its socket buffer, which would hide the size of its connections.
    pub fn without_wire(self) -> Self {
        Self { wire: Wire::default(), ..self }
    }

    /// Lets every connection fall silent for long enough to give back its buffers.
    pub fn rest(&mut self) {
        self.connections.values_mut().for_each(|connection| rest(connection));
    }
}

impl Default for Receiver {
    fn default() -> Self {
        Self::new()
    }
}

/// Runs a connection's timers for ten seconds on.
pub fn rest(connection: &mut Connection) {
    connection
        .handle_timeout(Now::new(start().instant() + Duration::from_secs(10), start().wall()));
}

#[inline]
fn drain_events(connection: &mut Connection) {
    while let Some(event) = connection.poll_event() {
        black_box(event);
    }
}

/// A send-only client with one stream in use.
#[derive(Debug)]
pub struct Sender {
    /// Its core.
    pub connection: Connection,
    stream: StreamId,
    wire: Wire,
    /// The envelopes of the latest packet.
    pub sizes: Sizes,
}

impl Sender {
    /// Connects to `receiver`, and opens `idle_streams` half before and half after its own.
    pub fn connect(receiver: &mut Receiver, idle_streams: usize) -> Self {
        let (credentials, rng) = (receiver.issue(), ChaCha12Rng::from_rng(&mut receiver.rng));
        let connection =
            Connection::client(start(), Config::new(), &credentials, asset(), None, rng);
        let mut sender = Self {
            connection,
            stream: StreamId::new(0),
            wire: Wire::default(),
            sizes: Sizes::default(),
        };
        sender.exchange(receiver);
        let streams: Vec<_> =
            (0..=idle_streams).map(|_| ready(sender.connection.open_stream())).collect();
        sender.stream = streams[idle_streams / 2];
        sender.exchange(receiver);
        sender
    }

    /// Builds and encodes the next Prepare.
    #[inline]
    pub fn send(&mut self) -> Option<(PrepareId, Bytes)> {
        let (id, prepare) = self.connection.poll_prepare(black_box(start()))?;
        self.sizes.prepare = prepare.data.len();
        Some((id, self.wire.carry(|out| prepare.encode(out))))
    }

    /// Decodes and books a reply.
    #[inline]
    pub fn land(&mut self, id: PrepareId, bytes: Bytes) {
        let reply = Reply::decode(bytes).expect("a reply");
        self.sizes.fulfill = reply.data().len();
        self.connection.handle_reply(black_box(start()), id, &reply.into());
        drain_events(&mut self.connection);
    }

    /// Queues the money of `packets` packets.
    pub fn queue(&mut self, packets: u64) {
        self.connection.pay(self.stream, packets * PACKET_AMOUNT).expect("an open stream");
    }

    /// Carries packets until the client has none.
    pub fn exchange(&mut self, receiver: &mut Receiver) {
        while let Some((id, prepare)) = self.send() {
            self.land(id, receiver.answer(black_box(start()), prepare, ChaCha12Rng::from_rng));
        }
    }
}

fn ready<T>(polled: Poll<Result<T, ilp_stream_core::Error>>) -> T {
    match polled {
        Poll::Ready(result) => result.expect("no error"),
        Poll::Pending => panic!("nothing to wait for here"),
    }
}

/// A connected client and server.
#[derive(Debug)]
pub struct Pair {
    /// The client.
    pub sender: Sender,
    /// The server.
    pub receiver: Receiver,
    id: ConnectionId,
    chunk: Vec<u8>,
    read: Vec<u8>,
}

impl Pair {
    /// The bytes of stream data in one packet of [`write`](Self::write).
    pub const CHUNK_LEN: usize = 32_500;

    /// A pair that has found its rate and packet size, among idle streams and connections.
    pub fn new(idle_streams: usize, idle_connections: usize) -> Self {
        let mut receiver = Receiver::new();
        let add_idle = |receiver: &mut Receiver| {
            (0..idle_connections / 2).for_each(|_| drop(Sender::connect(receiver, 0)))
        };
        add_idle(&mut receiver);
        let sender = Sender::connect(&mut receiver, idle_streams);
        let id = receiver.latest.expect("a connection");
        add_idle(&mut receiver);
        let chunk: Vec<u8> = (0..Self::CHUNK_LEN).map(|at| (at % 251) as u8).collect();
        let mut pair = Self { sender, receiver, id, read: chunk.clone(), chunk };
        pair.pay(300);
        pair
    }

    /// Pays in `packets` packets.
    pub fn pay(&mut self, packets: u64) {
        let before = self.sender.connection.totals().delivered;
        self.sender.queue(packets);
        self.sender.exchange(&mut self.receiver);
        let expected = before + packets * PACKET_AMOUNT;
        assert_eq!(
            (
                self.sender.connection.totals().delivered,
                self.receiver.connections[&self.id].totals().received
            ),
            (expected, expected)
        );
    }

    /// Writes, carries and reads `packets` packets of data.
    pub fn write(&mut self, packets: u64) {
        let stream = self.sender.stream;
        for _ in 0..packets {
            assert_eq!(ready(self.sender.connection.write(stream, &self.chunk)), self.chunk.len());
            self.sender.exchange(&mut self.receiver);
            let connection = self.receiver.connections.get_mut(&self.id).expect("the connection");
            assert_eq!(ready(connection.read(stream, &mut self.read)), self.chunk.len());
        }
        assert!(self.read == self.chunk);
    }
}
