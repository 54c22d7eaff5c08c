//! Data, payments, prepaid charges and SPSP queries on each runtime, each beside a baseline.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use cpu_time::ThreadTime;
use futures_util::{AsyncReadExt, AsyncWriteExt, future::join_all};
use ilp_stream_benches::{
    measure::{Effort, heading, median},
    pair::{PACKET_AMOUNT, Pair, issuer},
    sockets::{Conditions, client_and_server, client_and_server_on, run_on, spawn, write_in_parts},
};
use ilp_stream_tokio::{
    Client, Config, CredentialOptions, Link, Order, Prepare, Reply, Runtime, Server,
    link::{HttpConfig, HttpLink, HttpVersion, Incoming, MemoryLink, SendError},
    rng,
    spsp::{Query, SpspListener, SpspListenerConfig},
};

use crate::{runtimes, servers::TOKEN};

type Rt = Arc<dyn Runtime>;

/// The bytes of a small write, and of each message of a bare exchange.
const SMALL_LEN: usize = 100;

#[derive(Clone, Copy)]
enum Transport {
    Btp,
    Http(HttpVersion),
    Memory,
}

const TRANSPORTS: [(&str, Transport); 4] = [
    ("BTP", Transport::Btp),
    ("HTTP/1.1", Transport::Http(HttpVersion::Http1)),
    ("HTTP/2", Transport::Http(HttpVersion::Http2)),
    ("memory", Transport::Memory),
];

/// Each is repeated, one after another.
#[derive(Clone, Copy)]
enum Job {
    Write(Transport, usize),
    Pay(Transport, u64),
    Debit(u64),
    /// With this many at a time.
    Query(usize),
}

/// What a job cannot do without.
#[derive(Clone, Copy)]
enum Baseline {
    /// The bare cores on one thread, for this many packets of money or data.
    Money(u64),
    Data(u64),
    RoundTrip,
    /// A TCP connection with one round trip, with this many at a time.
    Connection(usize),
}

/// The name, the job, its baseline, and how often a round repeats both.
fn rows(effort: Effort) -> Vec<(String, Job, Baseline, usize)> {
    let (chunks, packets) = effort.pick((1000, 5000), (2, 3));
    let (mut rows, len) = (Vec::new(), chunks as usize * Pair::CHUNK_LEN);
    let mut over_each = |name, job: &dyn Fn(Transport) -> Job, baseline, times| {
        let row = |(link, transport)| (format!("{name} {link}"), job(transport), baseline, times);
        rows.extend(TRANSPORTS.map(row));
    };
    over_each("Write 100 B over", &|it| Job::Write(it, SMALL_LEN), Baseline::RoundTrip, 500);
    over_each("Write 32.5 MB over", &|it| Job::Write(it, len), Baseline::Data(chunks), 1);
    over_each("Pay one packet over", &|it| Job::Pay(it, 1), Baseline::RoundTrip, 100);
    over_each("Pay 5,000 packets over", &|it| Job::Pay(it, packets), Baseline::Money(packets), 1);
    let others = [
        ("Debit one packet's worth", Job::Debit(1), Baseline::RoundTrip, 1000),
        ("Debit 5,000 packets' worth", Job::Debit(packets), Baseline::Money(packets), 4),
        ("An SPSP query", Job::Query(1), Baseline::Connection(1), 100),
        ("50 SPSP queries at once", Job::Query(50), Baseline::Connection(50), 4),
    ];
    rows.extend(others.map(|(name, job, baseline, times)| (name.into(), job, baseline, times)));
    rows
}

pub(crate) fn table(effort: Effort) {
    heading(&[&["Job", "Baseline"][..], &runtimes::NAMES].concat());
    let columns = runtimes::NAMES.map(|runtime| runtimes::output(runtime, "job", effort));
    let mut columns = columns.each_ref().map(|column| column.lines());
    for (name, _, baseline, _) in rows(effort) {
        let cells = columns.each_mut().map(|it| it.next().and_then(|it| it.split('\t').nth(1)));
        let cells = cells.map(|cell| cell.expect("a figure")).join(" | ");
        println!("| {name} | {} | {cells} |", baseline.name());
    }
}

/// Prints the time of each job with `word` in its name, and that over its baseline's time.
pub(crate) fn column(effort: Effort, runtime: &str, word: &str) {
    let ((runtime, _threads), mut pair) = (runtimes::start(runtime), Pair::new(0, 0));
    for (name, job, baseline, times) in rows(effort).into_iter().filter(|it| it.0.contains(word)) {
        let times = effort.pick(times, 1);
        let round = |_| {
            let bare = baseline.time(&runtime, &mut pair, times);
            let ours = run_on(&runtime, job.time(runtime.clone(), times));
            (ours.as_secs_f64() * 1e6 / times as f64, ours.div_duration_f64(bare))
        };
        let (micros, ratios) = (0..effort.pick(5, 1)).map(round).unzip();
        match (median(micros), median(ratios)) {
            (micros @ ..1000.0, ratio) => println!("{name}\t{micros:.1} µs ({ratio:.1} x)"),
            (micros, ratio) => println!("{name}\t{:.1} ms ({ratio:.1} x)", micros / 1000.0),
        }
    }
}

impl Job {
    async fn time(self, runtime: Rt, times: usize) -> Duration {
        match self {
            Self::Write(over, len) => {
                write_in_parts(&runtime, over.open(&runtime).await, times, len).await
            }
            Self::Pay(over, packets) => pay(over.open(&runtime).await, packets, times).await,
            Self::Debit(packets) => debit(&runtime, packets * PACKET_AMOUNT, times).await,
            Self::Query(at_once) => query(&runtime, at_once, times).await,
        }
    }
}

/// Each payment has credentials of its own.
async fn pay((client, server): (Client, Server), packets: u64, times: usize) -> Duration {
    let (amount, start) = (packets * PACKET_AMOUNT, Instant::now());
    for _ in 0..times {
        let credentials = server.credentials(&CredentialOptions::new()).expect("credentials");
        client.pay(&credentials, Order::send(amount)).await.expect("a payment");
    }
    let elapsed = start.elapsed();
    client.close().await;
    assert_eq!(server.totals().received, u128::from(amount) * times as u128);
    elapsed
}

/// The seller makes room only by its debits, and the buyer allows all that it asks for.
async fn debit(runtime: &Rt, amount: u64, times: usize) -> Duration {
    let (seller, server) = client_and_server(runtime, Conditions::default()).await;
    let credentials = server.credentials(&CredentialOptions::new()).expect("credentials");
    let connection = seller.with_config(Config::new()).open_connection(&credentials).await;
    let stream = connection.expect("a connection").open_stream().await.expect("a stream");
    stream.write_all(b"an offer").await.expect("room");
    let buyer = server.accept().await.expect("a connection").accept_stream().await;
    buyer.as_ref().expect("a stream").set_send_max(u64::MAX).expect("an allowance");
    // The first debits wait for the probes, and then for the room that they keep open.
    for _ in 0..2 {
        stream.debit(amount).await.expect("a debit");
    }
    let start = Instant::now();
    for _ in 0..times {
        stream.debit(amount).await.expect("a debit");
    }
    let elapsed = start.elapsed();
    assert!(stream.totals().received >= amount * (2 + times as u64));
    stream.connection().close().await.expect("a normal close");
    elapsed
}

async fn query(runtime: &Rt, at_once: usize, times: usize) -> Duration {
    let (config, issuer) = (SpspListenerConfig::new(([127, 0, 0, 1], 0).into()), issuer());
    let listener = SpspListener::bind(runtime.clone(), config, move |asked| {
        Ok(issuer.issue(&asked.options(), &mut rng()).expect("credentials"))
    });
    let listener = listener.await.expect("a port");
    let pointer = format!("{}/alice", listener.url()).parse().expect("a pointer");
    let (query, start) = (Query::new(pointer).allow_loopback(), Instant::now());
    for _ in 0..times {
        for resolved in join_all((0..at_once).map(|_| query.send(runtime.clone()))).await {
            resolved.expect("credentials");
        }
    }
    start.elapsed()
}

impl Baseline {
    fn name(self) -> &'static str {
        match self {
            Self::Money(_) | Self::Data(_) => "The bare cores",
            Self::RoundTrip => "A TCP round trip",
            Self::Connection(_) => "TCP connections",
        }
    }

    fn time(self, runtime: &Rt, pair: &mut Pair, times: usize) -> Duration {
        let start = ThreadTime::now();
        match self {
            Self::Money(packets) => pair.pay(packets * times as u64),
            Self::Data(packets) => pair.write(packets * times as u64),
            Self::RoundTrip => return run_on(runtime, bare_tcp(runtime.clone(), 1, 1, times)),
            Self::Connection(n) => return run_on(runtime, bare_tcp(runtime.clone(), times, n, 1)),
        }
        start.elapsed()
    }
}

/// Makes `times` sets of `at_once` connections to an echo, with `round_trips` on each.
async fn bare_tcp(runtime: Rt, times: usize, at_once: usize, round_trips: usize) -> Duration {
    let listener = runtime.listen(([127, 0, 0, 1], 0).into()).await.expect("a port");
    let (port, spawner) = (listener.local_addr().expect("an address").port(), runtime.clone());
    let echo = spawn(&runtime, async move {
        for _ in 0..times * at_once {
            let (mut socket, _) = listener.accept().await.expect("a client");
            spawner.spawn(Box::pin(async move {
                let mut message = [0; SMALL_LEN];
                while socket.read_exact(&mut message).await.is_ok() {
                    socket.write_all(&message).await.expect("a write");
                }
            }));
        }
    });
    let client = async |_| {
        let mut socket = runtime.connect("127.0.0.1", port).await.expect("a connection");
        let mut message = [7; SMALL_LEN];
        for _ in 0..round_trips {
            socket.write_all(&message).await.expect("a write");
            socket.read_exact(&mut message).await.expect("an echo");
        }
    };
    let start = Instant::now();
    for _ in 0..times {
        join_all((0..at_once).map(&client)).await;
    }
    let elapsed = start.elapsed();
    echo.await;
    elapsed
}

impl Transport {
    async fn open(self, runtime: &Rt) -> (Client, Server) {
        let conditions = Conditions::default();
        match self {
            Self::Btp => client_and_server(runtime, conditions).await,
            Self::Http(version) => {
                client_and_server_on(runtime, http_pair(runtime, version).await, conditions).await
            }
            Self::Memory => client_and_server_on(runtime, MemoryLink::pair(), conditions).await,
        }
    }
}

/// Listens first and dials afterwards, so that two ends can each learn the other's port.
struct TwoWay {
    listening: HttpLink,
    sending: HttpLink,
}

async fn http_pair(runtime: &Rt, version: HttpVersion) -> (TwoWay, TwoWay) {
    let open = async |config: HttpConfig| {
        let config = config.token(TOKEN).http_version(version);
        HttpLink::open(runtime.clone(), config).await.expect("a link")
    };
    let listen = || open(HttpConfig::receive_only(([127, 0, 0, 1], 0).into()));
    let dial = |peer: &HttpLink| {
        let url = format!("http://{}/ilp", peer.local_addr().expect("a listener"));
        open(HttpConfig::new(&url).expect("a URL"))
    };
    let (near, far) = (listen().await, listen().await);
    let (to_near, to_far) = (dial(&near).await, dial(&far).await);
    (TwoWay { listening: near, sending: to_far }, TwoWay { listening: far, sending: to_near })
}

impl Link for TwoWay {
    fn send(&self, prepare: Prepare) -> impl Future<Output = Result<Reply, SendError>> + Send {
        self.sending.send(prepare)
    }

    fn ready(&self) -> impl Future<Output = ()> + Send {
        self.sending.ready()
    }

    fn receive(&self) -> impl Future<Output = Option<Incoming>> + Send {
        self.listening.receive()
    }

    fn can_receive(&self) -> bool {
        true
    }
}
