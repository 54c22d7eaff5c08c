//! Workloads over real loopback sockets, on any runtime.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_tungstenite::tungstenite::{Message, protocol::WebSocketConfig};
use futures_channel::oneshot;
use futures_util::{FutureExt, SinkExt, StreamExt, future::join, stream::FuturesUnordered};
use ilp_stream_tokio::{
    Bytes, Client, Config, CredentialOptions, ErrorCode, Fulfill, Fulfillment, Link, Order,
    Prepare, Reject, Reply, Runtime, Server,
    link::{BtpConfig, BtpLink, BtpListener, BtpListenerConfig, Incoming, SendError},
    packet::{AmountTooLarge, btp, ildcp},
    runtime::BoxFuture,
};

use crate::pair::{PACKET_AMOUNT, asset};

/// Runs `task` on `runtime`'s own threads, and blocks until it ends.
pub fn run_on<T: Send + 'static>(
    runtime: &Arc<dyn Runtime>,
    task: impl Future<Output = T> + Send + 'static,
) -> T {
    let (sender, receiver) = std::sync::mpsc::channel();
    runtime.spawn(Box::pin(task.map(move |output| drop(sender.send(output)))));
    receiver.recv().expect("the task's result")
}

/// Starts `task` on `runtime`, and gives its result.
pub fn spawn<T: Send + 'static>(
    runtime: &Arc<dyn Runtime>,
    task: impl Future<Output = T> + Send + 'static,
) -> BoxFuture<T> {
    let (sender, receiver) = oneshot::channel();
    runtime.spawn(Box::pin(task.map(move |output| drop(sender.send(output)))));
    Box::pin(receiver.map(|output| output.expect("the task's result")))
}

/// Two ends of one BTP socket.
pub async fn btp_pair(runtime: &Arc<dyn Runtime>) -> (BtpLink, BtpLink) {
    let listener = BtpListener::bind(
        runtime.clone(),
        BtpListenerConfig::new(([127, 0, 0, 1], 0).into()).any_token(),
    )
    .await
    .expect("a port");
    let config = BtpConfig::new(&format!("btp+ws://{}", listener.local_addr())).expect("a URL");
    let near = BtpLink::connect(runtime.clone(), config).await.expect("a login");
    (near, listener.accept().await.expect("a client").0)
}

/// A money packet and its Fulfill, in size.
fn typical_packets(runtime: &Arc<dyn Runtime>) -> (Prepare, Fulfill) {
    let destination = format!("test.receiver.{}", "x".repeat(39)).parse().expect("an address");
    let prepare =
        Prepare { destination, data: vec![0; 44].into(), ..ildcp::request(runtime.timestamp()) };
    (prepare, Fulfill { fulfillment: Fulfillment::new([0; 32]), data: vec![0; 58].into() })
}

/// When a bare WebSocket writes to its socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// As `SinkExt::send` does.
    EachMessage,
    /// When it has nothing more to read, which is the fastest that it can go.
    EachBatch,
}

/// Round trips a second of a bare WebSocket echo, with messages the size of BTP's.
pub async fn bare_echo(
    runtime: Arc<dyn Runtime>,
    packets: u64,
    in_flight: u64,
    flush: Flush,
) -> f64 {
    let (prepare, fulfill) = typical_packets(&runtime);
    let framed =
        |packet: Bytes| Message::Binary(btp::Packet::ilp(1, btp::Kind::Message, packet).to_bytes());
    let (request, response) = (framed(prepare.to_bytes()), framed(fulfill.to_bytes()));
    let config = Some(WebSocketConfig::default().read_buffer_size(32 << 10));
    let listener = runtime.listen(([127, 0, 0, 1], 0).into()).await.expect("a port");
    let port = listener.local_addr().expect("an address").port();
    let echo = spawn(&runtime, async move {
        let mut socket = async_tungstenite::accept_async_with_config(
            listener.accept().await.expect("a client").0,
            config,
        )
        .await
        .expect("a handshake");
        let mut next = socket.next().await;
        while let Some(Ok(_)) = next {
            socket.feed(response.clone()).await.expect("a write");
            next = match (flush == Flush::EachBatch).then(|| socket.next().now_or_never()).flatten()
            {
                Some(next) => next,
                None if socket.flush().await.is_ok() => socket.next().await,
                None => None,
            };
        }
    });
    let tcp = runtime.connect("127.0.0.1", port).await.expect("a connection");
    let (mut socket, _) =
        async_tungstenite::client_async_with_config("ws://127.0.0.1", tcp, config)
            .await
            .expect("a handshake");
    let (start, mut sent, mut answered) = (Instant::now(), 0, 0);
    while answered < packets {
        while sent < packets.min(answered + in_flight) {
            socket.feed(request.clone()).await.expect("a write");
            if flush == Flush::EachMessage {
                socket.flush().await.expect("a flush");
            }
            sent += 1;
        }
        socket.flush().await.expect("a flush");
        socket.next().await.expect("an open socket").expect("a response");
        answered +=
            1 + std::iter::from_fn(|| socket.next().now_or_never().flatten()).count() as u64;
    }
    let rate = packets as f64 / start.elapsed().as_secs_f64();
    drop(socket);
    echo.await;
    rate
}

/// Round trips a second of ILP packets over BTP, encoded and decoded at both ends.
pub async fn btp_echo(runtime: Arc<dyn Runtime>, packets: u64, in_flight: u64) -> f64 {
    let ((near, far), (prepare, fulfill)) = (btp_pair(&runtime).await, typical_packets(&runtime));
    let echo = spawn(&runtime, async move {
        while let Some(incoming) = far.receive().await {
            incoming.into_parts().1.respond(fulfill.clone().into());
        }
    });
    let (start, mut sent, mut flights) = (Instant::now(), 0, FuturesUnordered::new());
    for answered in 0..packets {
        while sent < packets.min(answered + in_flight) {
            flights.push(near.send(prepare.clone()));
            sent += 1;
        }
        assert!(matches!(flights.next().await, Some(Ok(Reply::Fulfill(_)))));
    }
    let rate = packets as f64 / start.elapsed().as_secs_f64();
    join(near.close(), echo).await;
    rate
}

/// What a connector would do to the packets of a link.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    /// Added to each round trip.
    pub delay: Duration,
    /// Given to 5% of Prepares, at random.
    pub reject: Option<ErrorCode>,
}

struct Conditioned<L> {
    link: L,
    runtime: Arc<dyn Runtime>,
    conditions: Conditions,
}

impl<L: Link> Link for Conditioned<L> {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        if !self.conditions.delay.is_zero() {
            self.runtime.sleep(self.conditions.delay).await;
        }
        // A condition is a hash, and so as good as a die.
        let die = u32::from_le_bytes(std::array::from_fn(|at| prepare.condition.as_bytes()[at]));
        match self.conditions.reject {
            Some(code) if die.is_multiple_of(20) => Ok(Reject::new(code, "").into()),
            _ if prepare.amount > PACKET_AMOUNT => Ok(Reject::from(AmountTooLarge {
                received: prepare.amount,
                maximum: PACKET_AMOUNT,
            })
            .into()),
            _ => self.link.send(prepare).await,
        }
    }

    fn can_receive(&self) -> bool {
        true
    }

    fn receive(&self) -> impl Future<Output = Option<Incoming>> + Send {
        self.link.receive()
    }

    fn ready(&self) -> impl Future<Output = ()> + Send {
        self.link.ready()
    }

    fn flush(&self) -> impl Future<Output = ()> + Send {
        self.link.flush()
    }

    fn close(&self) -> impl Future<Output = ()> + Send {
        self.link.close()
    }
}

/// A client, and a server that takes any money, on one BTP socket under `conditions`.
pub async fn client_and_server(
    runtime: &Arc<dyn Runtime>,
    conditions: Conditions,
) -> (Client, Server) {
    client_and_server_on(runtime, btp_pair(runtime).await, conditions).await
}

/// The same, on the two ends of any link.
pub async fn client_and_server_on<L: Link>(
    runtime: &Arc<dyn Runtime>,
    (near, far): (L, L),
    conditions: Conditions,
) -> (Client, Server) {
    let conditioned = |link| Conditioned { link, runtime: runtime.clone(), conditions };
    let builder = |address: &str| {
        Client::builder(runtime.clone()).account(address.parse().expect("an address"), asset())
    };
    let client = builder("test.sender").open(conditioned(near)).await.expect("a client");
    let receiver = builder("test.receiver").open(conditioned(far)).await.expect("a client");
    (
        client,
        receiver
            .server()
            .config(Config::new().receive_max(u64::MAX))
            .linger(Duration::ZERO)
            .listen()
            .expect("a server"),
    )
}

/// How long a payment of `packets` packets takes, from its first probe to its goodbye.
pub async fn pay(runtime: Arc<dyn Runtime>, packets: u64, conditions: Conditions) -> Duration {
    let (client, server) = client_and_server(&runtime, conditions).await;
    let (credentials, amount) = (
        server.credentials(&CredentialOptions::new()).expect("credentials"),
        packets * PACKET_AMOUNT,
    );
    let start = Instant::now();
    let report = client.pay(&credentials, Order::send(amount)).await.expect("a payment");
    let elapsed = start.elapsed();
    assert_eq!((report.totals().delivered, server.close().await.received), (amount, amount.into()));
    elapsed
}

/// How long `bytes` take from the connect to their last acknowledgement.
pub async fn write(runtime: Arc<dyn Runtime>, bytes: usize, conditions: Conditions) -> Duration {
    write_in_parts(&runtime, client_and_server(&runtime, conditions).await, 1, bytes).await
}

/// The same for `parts` of `len` bytes, each acknowledged before the next is written.
pub async fn write_in_parts(
    runtime: &Arc<dyn Runtime>,
    (client, server): (Client, Server),
    parts: usize,
    len: usize,
) -> Duration {
    let credentials = server.credentials(&CredentialOptions::new()).expect("credentials");
    let reader = spawn(runtime, async move {
        let stream =
            server.accept().await.expect("a connection").accept_stream().await.expect("a stream");
        let (mut buffer, mut total) = (vec![0; 1 << 16], 0);
        while let len @ 1.. = stream.read(&mut buffer).await.expect("bytes") {
            total += len;
        }
        (total, server)
    });
    let (payload, start) = (vec![7; len], Instant::now());
    let stream = client
        .connect(credentials.address().clone(), credentials.secret().clone())
        .await
        .expect("a stream");
    for _ in 0..parts {
        stream.write_all(&payload).await.expect("room");
        stream.flush().await.expect("an acknowledgement");
    }
    let elapsed = start.elapsed();
    stream.connection().close().await.expect("a normal close");
    assert_eq!(reader.await.0, parts * len);
    elapsed
}
