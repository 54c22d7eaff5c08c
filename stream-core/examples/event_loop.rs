//! Both ends in one thread's event loop, with no async and one timer. A client pays a server and
//! reads its answer, over a wire that has latency and is down at first.

use std::{
    collections::{BTreeMap, VecDeque},
    error::Error,
    task::Poll,
    time::{self, Duration, SystemTime},
};

use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    Config, Connection, ConnectionId, CredentialOptions, Event, Handling, Instant, Issuer, Now,
    Outcome, PrepareId, ReplyToken, Route, Server, ServerSecret, StreamId,
    packet::{Asset, Prepare, Reply, Timestamp, ildcp::Account},
    rand_core::SeedableRng,
};

const PRICE: u64 = 1000;
const ANSWER: &[u8] = b"thank you";
const LATENCY: Duration = Duration::from_millis(5);
const OUTAGE: Duration = Duration::from_millis(50);

fn main() -> Result<(), Box<dyn Error>> {
    let start = time::Instant::now();
    let usd = Asset::new("USD", 2);
    let account = Account::new("test.shop".parse()?, usd.clone());
    let issuer = Issuer::new(account, &ServerSecret::generate(&mut fresh_rng()));
    let credentials = issuer.issue(&CredentialOptions::new(), &mut fresh_rng())?;
    let server = Server::new(Config::new(), issuer);
    let mut shop = Shop { server, connections: BTreeMap::new(), received: 0 };

    // Data travels only in Prepares, so a client that reads needs an address.
    let address = Some("test.customer".parse()?);
    let mut client =
        Connection::client(now(start), Config::new(), &credentials, usd, address, fresh_rng());
    let Poll::Ready(stream) = client.open_stream()? else { return Err("no stream id".into()) };
    client.pay(stream, PRICE)?;

    let mut wire = Wire::default();
    let mut answer = Vec::new();
    while client.outcome().is_pending() {
        let now = now(start);
        while let Some(message) = wire.receive(now) {
            match message {
                Message::Prepare(End::Client, token, prepare) => {
                    shop.handle_prepare(now, token, &prepare, &mut wire)
                }
                Message::Prepare(End::Shop(_), token, prepare) => {
                    _ = client.handle_prepare(now, token, &prepare)
                }
                Message::Reply(End::Client, id, reply) => {
                    client.handle_reply(now, id, &reply.into())
                }
                Message::Reply(End::Shop(connection), id, reply) => {
                    if let Some(connection) = shop.connections.get_mut(&connection) {
                        connection.handle_reply(now, id, &reply.into());
                    }
                }
            }
        }
        shop.turn(now, &mut wire)?;

        client.handle_timeout(now);
        loop {
            read_answer(now, &mut client, stream, &mut answer)?;
            wire.drain(now, End::Client, &mut client);
            match client.poll_event() {
                Some(Event::MoneySent(_, amount)) => {
                    println!("paid {amount} after {:?}", start.elapsed())
                }
                Some(_) => {}
                None => break,
            }
        }

        let deadlines = shop.connections.values().map(|connection| connection.next_deadline());
        let wake = deadlines.chain([client.next_deadline(), wire.next_arrival()]).flatten().min();
        if let (Some(wake), Poll::Pending) = (wake, client.outcome()) {
            std::thread::sleep(wake.since_start().saturating_sub(start.elapsed()));
        }
    }

    assert_eq!(client.outcome(), Poll::Ready(Ok(())));
    assert_eq!((client.totals().sent, shop.received), (PRICE, PRICE));
    assert_eq!(answer, ANSWER);
    Ok(())
}

/// Reads what has arrived, and closes the connection once the shop has closed the stream.
fn read_answer(
    now: Now,
    client: &mut Connection,
    stream: StreamId,
    answer: &mut Vec<u8>,
) -> Result<(), ilp_stream_core::Error> {
    let mut buffer = [0; 1024];
    while let Poll::Ready(len) = client.read(stream, &mut buffer)? {
        if len == 0 {
            client.close(now);
            break;
        }
        answer.extend_from_slice(&buffer[..len]);
    }
    Ok(())
}

struct Shop {
    server: Server,
    connections: BTreeMap<ConnectionId, Box<Connection>>,
    received: u64,
}

impl Shop {
    fn handle_prepare(&mut self, now: Now, token: ReplyToken, prepare: &Prepare, wire: &mut Wire) {
        loop {
            let id = match self.server.route(now, prepare, fresh_rng) {
                Route::Refused(reply) => return wire.send_reply(now, token, reply),
                Route::Existing(id) => id,
                Route::New(id, connection) => {
                    self.connections.insert(id, connection);
                    // In a full server, an idle connection has made way for this one.
                    let evicted = self.server.poll_evicted();
                    if let Some(idle) = evicted.and_then(|id| self.connections.get_mut(&id)) {
                        idle.terminate(now, ilp_stream_core::Error::IdleTimeout);
                    }
                    id
                }
            };
            let connection = self.connections.get_mut(&id).expect("it is kept until it is removed");
            match connection.handle_prepare(now, token, prepare) {
                Handling::Taken => return,
                Handling::Reroute => self.server.remove(id),
            }
        }
    }

    /// Charges each new stream, and answers it once it has paid.
    fn turn(&mut self, now: Now, wire: &mut Wire) -> Result<(), ilp_stream_core::Error> {
        let mut finished = Vec::new();
        for (&id, connection) in &mut self.connections {
            connection.handle_timeout(now);
            // An event leads to commands, and those to packets and more events.
            loop {
                wire.drain(now, End::Shop(id), connection);
                let Some(event) = connection.poll_event() else { break };
                match event {
                    Event::StreamOpened(stream) => _ = connection.charge(stream, PRICE)?,
                    Event::CallEnded(call, report) => {
                        self.received += report.totals().received;
                        if report.error().is_none() {
                            // A longer answer would go on at `Event::Writable`.
                            let written = connection.write(call.stream(), ANSWER)?;
                            assert_eq!(written, Poll::Ready(ANSWER.len()));
                        }
                        connection.release_stream(call.stream());
                    }
                    Event::Finished => finished.push(id),
                    _ => {}
                }
            }
        }
        for id in finished {
            self.server.remove(id);
            self.connections.remove(&id);
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum End {
    Client,
    Shop(ConnectionId),
}

/// Each names the end that made the Prepare.
enum Message {
    Prepare(End, ReplyToken, Prepare),
    Reply(End, PrepareId, Reply),
}

/// Delays messages, and pairs each reply with its Prepare as a link's request ids do.
#[derive(Default)]
struct Wire {
    messages: VecDeque<(Instant, Message)>,
    requests: BTreeMap<ReplyToken, (End, PrepareId)>,
    request_count: u64,
}

impl Wire {
    /// Takes all that `connection` has to send.
    fn drain(&mut self, now: Now, end: End, connection: &mut Connection) {
        while let Some((id, prepare)) = connection.poll_prepare(now) {
            if now.instant().since_start() < OUTAGE {
                connection.handle_reply(now, id, &Outcome::NotSent("the wire is down".into()));
                continue;
            }
            self.request_count += 1;
            let token = ReplyToken(self.request_count);
            self.requests.insert(token, (end, id));
            self.messages
                .push_back((now.instant() + LATENCY, Message::Prepare(end, token, prepare)));
        }
        while let Some((token, reply)) = connection.poll_reply() {
            self.send_reply(now, token, reply);
        }
    }

    fn send_reply(&mut self, now: Now, token: ReplyToken, reply: Reply) {
        if let Some((end, id)) = self.requests.remove(&token) {
            self.messages.push_back((now.instant() + LATENCY, Message::Reply(end, id, reply)));
        }
    }

    fn next_arrival(&self) -> Option<Instant> {
        self.messages.front().map(|(arrival, _)| *arrival)
    }

    fn receive(&mut self, now: Now) -> Option<Message> {
        self.next_arrival().filter(|&arrival| arrival <= now.instant())?;
        self.messages.pop_front().map(|(_, message)| message)
    }
}

fn now(start: time::Instant) -> Now {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Now::new(
        Instant::START + start.elapsed(),
        Timestamp::from_unix_millis(0).saturating_add(since_1970),
    )
}

/// Both ends share one key, so no two generators may share a seed.
fn fresh_rng() -> ChaCha12Rng {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).expect("the operating system has randomness");
    ChaCha12Rng::from_seed(seed)
}
