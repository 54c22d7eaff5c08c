//! Alice, who connects, and Bob, who listens.

use std::{fmt::Debug, time::Duration};

use futures_channel::{mpsc, oneshot};
use futures_util::StreamExt;
use ilp_stream_tokio::{
    Asset, Client, Config, CredentialOptions, Credentials, Error, Link, Prepare, Server,
    ServerBuilder, Stream, StreamError, StreamId, Ticket, condition_of,
    link::MemoryLink,
    packet::PacketType,
    sans_io::wire::{Frame, Keys, StreamPacket},
};

use crate::{Rt, faults::capped};

pub(crate) fn usd() -> Asset {
    Asset::new("USD", 2)
}

pub(crate) async fn client(runtime: &Rt, address: &str, link: impl Link) -> Client {
    let builder = Client::builder(runtime.clone()).account(address.parse().unwrap(), usd());
    builder.open(link).await.unwrap()
}

pub(crate) struct Ends {
    pub(crate) alice: Client,
    pub(crate) bob: Client,
}

impl Ends {
    pub(crate) async fn new(runtime: &Rt) -> Self {
        Self::over(runtime, MemoryLink::pair()).await
    }

    pub(crate) async fn over(runtime: &Rt, (near, far): (impl Link, impl Link)) -> Self {
        let alice = client(runtime, "test.alice", near).await;
        Self { alice, bob: client(runtime, "test.bob", far).await }
    }

    /// Alice's packets carry 100 at most, and she sends them one at a time.
    pub(crate) async fn in_hundreds(runtime: &Rt) -> Self {
        let (near, far) = MemoryLink::pair();
        let Self { alice, bob } = Self::over(runtime, (capped(near, 100), far)).await;
        Self { alice: alice.with_config(Config::new().max_in_flight(1)), bob }
    }

    pub(crate) fn server(&self) -> ServerBuilder {
        self.bob.server().linger(Duration::ZERO)
    }

    /// A server whose streams take any amount.
    pub(crate) fn open_server(&self) -> ServerBuilder {
        self.server().config(Config::new().receive_max(u64::MAX))
    }

    pub(crate) async fn connect(&self, server: &Server) -> Stream {
        let connection = self.alice.open_connection(&credentials(server)).await.unwrap();
        connection.open_stream().await.unwrap()
    }

    /// Alice's and Bob's ends of one stream.
    pub(crate) async fn streams(&self) -> (Stream, Stream, Server) {
        let server = self.server().listen().unwrap();
        (self.connect(&server).await, accept(&server).await, server)
    }
}

pub(crate) fn credentials(server: &Server) -> Credentials {
    server.credentials(&CredentialOptions::new()).unwrap()
}

pub(crate) async fn accept(server: &Server) -> Stream {
    server.accept().await.unwrap().accept_stream().await.unwrap()
}

/// Where a hook leaves its tickets, for the test to decide on.
pub(crate) struct Desk(mpsc::UnboundedReceiver<Ticket>);

impl Desk {
    pub(crate) fn listen(builder: ServerBuilder) -> (Server, Self) {
        let (sender, tickets) = mpsc::unbounded();
        let hook = move |ticket| {
            drop(sender.unbounded_send(ticket));
            std::future::ready(())
        };
        (builder.should_fulfill(hook).listen().unwrap(), Self(tickets))
    }

    pub(crate) async fn next(&mut self) -> Ticket {
        self.0.next().await.unwrap()
    }

    pub(crate) async fn accept(&mut self, packets: usize) {
        for _ in 0..packets {
            self.next().await.accept().await.unwrap();
        }
    }

    pub(crate) fn is_empty(&mut self) -> bool {
        futures_util::FutureExt::now_or_never(self.0.next()).is_none()
    }
}

/// A fulfillable Prepare for stream 1, from a sender that keeps to no limit.
pub(crate) fn money(runtime: &Rt, to: &Credentials, sequence: u64, amount: u64) -> Prepare {
    let frames = [Frame::StreamMoney { stream: StreamId::new(1), shares: 1 }];
    forge(runtime, to, sequence, amount, &frames)
}

/// A fulfillable Prepare with any frames.
pub(crate) fn forge(
    runtime: &Rt,
    to: &Credentials,
    sequence: u64,
    amount: u64,
    frames: &[Frame<'_>],
) -> Prepare {
    let packet = StreamPacket::new(PacketType::Prepare, sequence, amount, frames);
    let keys = Keys::derive(to.secret());
    let data = keys.seal(&packet.to_vec(), &mut ilp_stream_tokio::rng());
    Prepare {
        destination: to.address().clone(),
        amount,
        condition: condition_of(&keys.fulfillment(&data)),
        expires_at: runtime.timestamp().saturating_add(Duration::from_secs(60)),
        data,
    }
}

/// Runs `future` in a task of its own.
pub(crate) fn spawn<F>(runtime: &Rt, future: F) -> impl Future<Output = F::Output> + use<F>
where
    F: Future<Output: Send> + Send + 'static,
{
    let (sender, output) = oneshot::channel();
    runtime.spawn(Box::pin(async { drop(sender.send(future.await)) }));
    async { output.await.expect("the task panicked") }
}

/// Sends a raw packet in the background, and gives "fulfilled" or its Reject's code.
pub(crate) fn send(
    runtime: &Rt,
    from: &Client,
    prepare: Prepare,
) -> impl Future<Output = String> + use<> {
    let from = from.clone();
    spawn(runtime, async move {
        match from.send_packet(prepare).await {
            Ok(_) => "fulfilled".to_owned(),
            Err(error) => error.reject().unwrap_or_else(|| panic!("{error}")).code().to_string(),
        }
    })
}

#[track_caller]
pub(crate) fn cause(result: Result<impl Debug, Error>) -> StreamError {
    let error = result.unwrap_err();
    error.stream_error().unwrap_or_else(|| panic!("{error}")).clone()
}

/// The reason that the peer closed with.
#[track_caller]
pub(crate) fn peer_reason(result: Result<impl Debug, Error>) -> String {
    match cause(result) {
        StreamError::ClosedByPeer { reason, .. } => reason.to_string(),
        other => panic!("{other}"),
    }
}
