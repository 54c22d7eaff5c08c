//! Money and data in both directions on the streams of `ilp-protocol-stream`, in both roles.

use futures_util::{
    AsyncReadExt,
    future::{join, join_all, join4},
};
use ilp_stream_conformance::pattern;
use ilp_stream_tokio::{Client, Connection, Server, Stream, StreamError};
use serde_json::{Value, json};

use crate::{
    Rt,
    network::{Ledger, MICRO, NANO, Network},
    node::{amount, text},
};

with_node!(
    ten_mib_cross_on_five_streams_at_once,
    ten_mib_cross_on_ten_streams_in_turn,
    one_mib_crosses_over_http,
    an_abort_reaches_the_peer_with_its_reason,
    packet_ids_equal_theirs,
);

const MIB: usize = 1 << 20;
/// What each end pays on each stream, in its own units: four packets or more.
const WE_PAY: u64 = 35_000_001;
const THEY_PAY: u64 = 25_001;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    Us,
    Them,
}

const SIDES: [Side; 2] = [Side::Us, Side::Them];

/// Both ends of one connection.
pub(crate) struct Peers<'a> {
    network: &'a Network,
    ours: Connection,
    theirs: Value,
    accounts: [Value; 2],
    _server: Option<Server>,
}

impl<'a> Peers<'a> {
    async fn connect(network: &'a Network, transport: &str, dialler: Side) -> Self {
        let (client, account) = network.client(transport, NANO).await;
        Self::connect_from(network, &client, account, transport, dialler == Side::Us).await
    }

    pub(crate) async fn connect_from(
        network: &'a Network,
        client: &Client,
        our_account: Value,
        transport: &str,
        we_dial: bool,
    ) -> Self {
        println!("{transport}, we dial: {we_dial}");
        let account = network.account(transport, MICRO).await;
        let (ours, theirs, server) = if we_dial {
            let receiver = network.call("streamServer", json!({ "account": account })).await;
            let credentials = network.query(&receiver, "streams").await.0;
            let ours = client.open_connection(&credentials).await.unwrap();
            (ours, network.call("acceptConnection", receiver).await, None)
        } else {
            let server = client.server().listen().unwrap();
            let spsp = network.serve_spsp(&server).await;
            let params = json!({ "account": account, "spsp": spsp.url() });
            let theirs = network.call("connect", params).await;
            (server.accept().await.unwrap(), theirs, Some(server))
        };
        let (theirs, accounts) = (json!({ "connection": theirs }), [our_account, account]);
        Self { network, ours, theirs, accounts, _server: server }
    }

    async fn open(&self, opener: Side) -> (Stream, Value) {
        let (ours, theirs) = if opener == Side::Us {
            let ours = self.ours.open_stream().await.unwrap();
            (ours, self.network.call("acceptStream", self.theirs.clone()).await)
        } else {
            let theirs = self.network.call("openStream", self.theirs.clone()).await;
            (self.ours.accept_stream().await.unwrap(), theirs)
        };
        (ours, json!({ "stream": theirs }))
    }

    /// Both ends pay and write at once, and then `closer` closes the stream.
    async fn exchange(&self, (ours, theirs): (Stream, Value), len: usize, closer: Side) {
        let (up, down) = (ours.id().get() as u32 * 2, ours.id().get() as u32 * 2 + 1);
        let params = |seed| {
            let amount = THEY_PAY.to_string();
            json!({ "stream": theirs["stream"], "amount": amount, "seed": seed, "length": len })
        };
        let we_send = async {
            let (paid, written) = join(ours.pay(WE_PAY), ours.write_all(&pattern(up, len))).await;
            written.unwrap();
            ours.flush().await.unwrap();
            paid.unwrap().totals().delivered
        };
        let we_receive = async {
            let mut bytes = vec![0; len];
            ours.clone().read_exact(&mut bytes).await.unwrap();
            assert!(bytes == pattern(down, len), "stream {} is corrupt", ours.id());
        };
        let they_send = self.network.call("send", params(down));
        let they_receive = self.network.call("receive", params(up));
        let (delivered, ..) = join4(we_send, we_receive, they_send, they_receive).await;

        match closer {
            Side::Us => drop(ours.close().await.unwrap()),
            Side::Them => drop(self.network.call("endStream", theirs.clone()).await),
        }
        assert_eq!(ours.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(ours.closed().await.unwrap().sent, WE_PAY);
        let ended = self.network.call("streamEnded", theirs).await;
        assert_eq!((amount(&ended["sent"]), &ended["error"]), (THEY_PAY, &Value::Null));
        // In a packet for several streams, each end rounds the shares in its own way.
        assert!(amount(&ended["received"]).abs_diff(delivered) <= 8, "{ended}, {delivered}");
    }

    /// One stream, with `len` bytes each way.
    pub(crate) async fn exchange_and_close(self, len: usize) {
        self.exchange(self.open(Side::Us).await, len, Side::Them).await;
        self.close(Side::Us, 1).await;
    }

    /// Closes the connection, and compares both ends with the connector's books.
    async fn close(self, closer: Side, streams: u64) {
        match closer {
            Side::Us => drop(self.ours.close().await.unwrap()),
            Side::Them => drop(self.network.call("endConnection", self.theirs.clone()).await),
        }
        let ours = self.ours.closed().await.unwrap();
        let theirs = self.network.call("connectionClosed", self.theirs).await;
        assert_eq!(theirs["error"], Value::Null);
        let [sent, delivered, received] =
            ["sent", "delivered", "received"].map(|total| amount(&theirs[total]));
        assert_eq!((ours.sent, sent), (streams * WE_PAY, streams * THEY_PAY));
        assert_eq!((ours.delivered, ours.received), (received, delivered));
        assert_eq!(self.network.balance(&self.accounts[0]).await, -ours.balance());
        let their_balance = i128::from(sent) - i128::from(received);
        assert_eq!(self.network.balance(&self.accounts[1]).await, their_balance);
    }
}

async fn ten_mib_cross_on_five_streams_at_once(runtime: Rt) {
    let network = Network::start(runtime);
    for dialler in SIDES {
        let peers = Peers::connect(&network, "btp", dialler).await;
        let mut exchanges = Vec::new();
        for index in 0..5 {
            let streams = peers.open(SIDES[index % 2]).await;
            exchanges.push(peers.exchange(streams, 2 * MIB, SIDES[index / 2 % 2]));
        }
        join_all(exchanges).await;
        peers.close(dialler, 5).await;
    }
}

async fn ten_mib_cross_on_ten_streams_in_turn(runtime: Rt) {
    let network = Network::start(runtime);
    for (dialler, listener) in [(Side::Us, Side::Them), (Side::Them, Side::Us)] {
        let peers = Peers::connect(&network, "btp", dialler).await;
        for index in 0..10 {
            peers.exchange(peers.open(SIDES[index % 2]).await, MIB, SIDES[index / 2 % 2]).await;
        }
        peers.close(listener, 10).await;
    }
}

async fn one_mib_crosses_over_http(runtime: Rt) {
    let network = Network::start(runtime);
    for dialler in SIDES {
        Peers::connect(&network, "http", dialler).await.exchange_and_close(MIB).await;
    }
}

async fn an_abort_reaches_the_peer_with_its_reason(runtime: Rt) {
    let network = Network::start(runtime);
    for dialler in SIDES {
        let peers = Peers::connect(&network, "btp", dialler).await;
        let (ours, theirs) = peers.open(dialler).await;
        ours.abort("out of stock");
        assert_eq!(network.call("streamEnded", theirs).await["error"], "out of stock");

        let (ours, mut theirs) = peers.open(dialler).await;
        theirs["reason"] = "out of money".into();
        network.call("abortStream", theirs).await;
        let error = ours.read(&mut [0]).await.unwrap_err();
        let Some(StreamError::ClosedByPeer { reason, .. }) = error.stream_error() else {
            panic!("{error}");
        };
        assert_eq!(&**reason, "out of money");

        peers.ours.abort("closing time");
        let closed = network.call("connectionClosed", peers.theirs).await;
        assert!(text(&closed["error"]).contains("closing time"), "{closed}");
    }
}

/// The Prepares that our hook accepted are shown to their receiving code, whose hook names them too.
async fn packet_ids_equal_theirs(runtime: Rt) {
    let network = Network::start(runtime);
    let peers = Peers::connect(&network, "btp", Side::Them).await;
    let ledger = Ledger::default();
    let books = ledger.clone();
    peers.ours.should_fulfill(move |ticket| books.book(ticket));
    peers.exchange(peers.open(Side::Them).await, 0, Side::Us).await;

    let ours: Vec<_> =
        ledger.tickets().iter().map(|ticket| ticket.packet_id().to_string()).collect();
    assert!(ours.len() >= 3);
    assert_eq!(network.call("idsOfSentPackets", peers.theirs.clone()).await, json!(ours));
}
