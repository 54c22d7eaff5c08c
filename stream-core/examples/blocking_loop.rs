//! The bare core with no async at all: two threads, each in a blocking loop around a UDP socket.
//! A datagram is a request number of eight bytes, and then an ILP packet.

use std::{
    collections::HashMap,
    io::ErrorKind,
    net::UdpSocket,
    task::Poll,
    time::{Duration, SystemTime},
};

use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    Config, Connection, CredentialOptions, Credentials, Event, Instant, Issuer, Now, ReplyToken,
    Route, Server, ServerSecret, Totals,
    packet::{Asset, Packet, Timestamp, ildcp::Account},
    rand_core::SeedableRng,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Both ends encrypt under one key, so a seed must never repeat.
fn rng() -> ChaCha12Rng {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).expect("the operating system has randomness");
    ChaCha12Rng::from_seed(seed)
}

/// All that the core leaves to its caller: a socket and a clock.
struct Host {
    socket: UdpSocket,
    started: std::time::Instant,
}

impl Host {
    fn now(&self) -> Now {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Now::new(
            Instant::START + self.started.elapsed(),
            Timestamp::default().saturating_add(since_1970),
        )
    }

    fn send(&self, number: u64, packet: &[u8]) -> Result<usize> {
        Ok(self.socket.send(&[&number.to_be_bytes(), packet].concat())?)
    }

    /// `None` once `deadline` has come.
    fn receive(&self, deadline: Option<Instant>) -> Result<Option<(u64, Packet)>> {
        let wait = deadline.map(|at| at.saturating_duration_since(self.now().instant()));
        self.socket.set_read_timeout(wait.map(|wait| wait.max(Duration::from_millis(1))))?;
        let mut buffer = vec![0; 1 << 16];
        let len = match self.socket.recv(&mut buffer) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                return Ok(None);
            }
            result => result?,
        };
        let (number, packet) =
            buffer[..len].split_first_chunk().ok_or("a datagram is too short")?;
        Ok(Some((u64::from_be_bytes(*number), Packet::decode(packet.to_vec().into())?)))
    }

    /// The whole driver: outputs go out, and then one input comes in.
    fn run(
        &self,
        mut connection: Connection,
        mut on_event: impl FnMut(&mut Connection, Event) -> Result<()>,
    ) -> Result<Totals> {
        let (mut in_flight, mut requests) = (HashMap::new(), 0);
        loop {
            while let Some(event) = connection.poll_event() {
                on_event(&mut connection, event)?;
            }
            while let Some((ReplyToken(number), reply)) = connection.poll_reply() {
                self.send(number, &reply.to_bytes())?;
            }
            while let Some((id, prepare)) = connection.poll_prepare(self.now()) {
                requests += 1;
                in_flight.insert(requests, id);
                self.send(requests, &prepare.to_bytes())?;
            }
            if let Poll::Ready(outcome) = connection.outcome() {
                return Ok(outcome.map(|()| connection.totals())?);
            }
            match self.receive(connection.next_deadline())? {
                Some((number, Packet::Prepare(prepare))) => {
                    let _ = connection.handle_prepare(self.now(), ReplyToken(number), &prepare);
                }
                Some((number, Packet::Reply(reply))) => {
                    let id = in_flight.remove(&number).ok_or("a reply to no request")?;
                    connection.handle_reply(self.now(), id, &reply.into());
                }
                None => {}
            }
            connection.handle_timeout(self.now());
        }
    }
}

fn pay(host: &Host, credentials: &Credentials, asset: Asset) -> Result<Totals> {
    let mut connection =
        Connection::client(host.now(), Config::new(), credentials, asset, None, rng());
    let Poll::Ready(stream) = connection.open_stream()? else { return Err("no stream id".into()) };
    connection.pay(stream, 1000)?;
    host.run(connection, |connection, event| {
        if let Event::CallEnded(..) = event {
            connection.close(host.now());
        }
        Ok(())
    })
}

fn get_paid(host: &Host, issuer: Issuer) -> Result<Totals> {
    let Some((number, Packet::Prepare(first))) = host.receive(None)? else {
        return Err("a client begins with a Prepare".into());
    };
    let mut server = Server::new(Config::new(), issuer);
    let Route::New(_, mut connection) = server.route(host.now(), &first, rng) else {
        return Err("the client has the wrong credentials".into());
    };
    let _ = connection.handle_prepare(host.now(), ReplyToken(number), &first);
    host.run(*connection, |connection, event| match event {
        Event::StreamOpened(stream) => Ok(connection.charge_up_to(stream, 1000)?),
        _ => Ok(()),
    })
}

fn main() -> Result<()> {
    let (near, far) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
    near.connect(far.local_addr()?)?;
    far.connect(near.local_addr()?)?;
    let [alice, bob] =
        [near, far].map(|socket| Host { socket, started: std::time::Instant::now() });

    let usd = Asset::new("USD", 2);
    let account = Account::new("test.bob".parse()?, usd.clone());
    let issuer = Issuer::new(account, &ServerSecret::generate(&mut rng()));
    let credentials = issuer.issue(&CredentialOptions::new(), &mut rng())?;

    let (ours, theirs) = std::thread::scope(|scope| {
        let receiver = scope.spawn(|| get_paid(&bob, issuer));
        (pay(&alice, &credentials, usd), receiver.join().expect("the receiver panicked"))
    });
    assert_eq!((ours?.sent, theirs?.received), (1000, 1000));
    println!("1000 were sent and received");
    Ok(())
}
