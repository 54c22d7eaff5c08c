//! The real connector, our clients on it, and the books that all must agree with.

use std::{
    net::SocketAddr,
    ops::Deref,
    sync::{Arc, Mutex},
};

use ilp_stream_tokio::{
    Client, Config, Credentials, ReceiptKey, Server, Ticket,
    link::LinkConfig,
    spsp::{Query, Refusal, SpspListener, SpspListenerConfig},
};
use serde_json::{Value, json};

use crate::{
    Rt,
    node::{Node, amount, text},
};

pub(crate) const TRANSPORTS: [&str; 2] = ["btp", "http"];
/// The two asset scales. The connector takes 0.01 USD a packet, and keeps 0.5%.
pub(crate) const NANO: u8 = 9;
pub(crate) const MICRO: u8 = 6;

pub(crate) fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

pub(crate) struct Network {
    node: Node,
    pub(crate) runtime: Rt,
}

impl Deref for Network {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl Network {
    pub(crate) fn start(runtime: Rt) -> Self {
        Self { node: Node::start(), runtime }
    }

    /// A new account for a JavaScript peer.
    pub(crate) async fn account(&self, transport: &str, scale: u8) -> Value {
        self.call("account", json!({ "transport": transport, "scale": scale })).await["account"]
            .take()
    }

    /// A new account, and our client on it. Its streams take any amount.
    pub(crate) async fn client(&self, transport: &str, scale: u8) -> (Client, Value) {
        let mut account =
            self.call("account", json!({ "transport": transport, "scale": scale })).await;
        let (port, mut config) = (&account["port"], Config::new().receive_max(u64::MAX));
        let link = if transport == "http" {
            // With more room, ilp-protocol-stream builds packets that ilp-plugin-http refuses.
            config = config.stream_window(16 << 10);
            LinkConfig::new(&format!("http://127.0.0.1:{port}/ilp")).unwrap().listen(any_port())
        } else {
            LinkConfig::new(&format!("btp+ws://127.0.0.1:{port}")).unwrap()
        };
        (self.open(link, config, &account, None).await, account["account"].take())
    }

    /// `ca` is the authority of the link's listener, if that serves TLS.
    pub(crate) async fn open(
        &self,
        link: LinkConfig,
        config: Config,
        account: &Value,
        ca: Option<&str>,
    ) -> Client {
        let link = link.token(text(&account["token"]));
        let link = link.open(self.runtime.clone()).await.unwrap();
        let listener = link.local_addr();
        if let Some(listener) = listener {
            let target = json!({ "tunnel": account["tunnel"], "port": listener.port(), "ca": ca });
            self.call("aim", target).await;
        }
        Client::builder(self.runtime.clone()).config(config).open(link).await.unwrap()
    }

    /// What the connector's own books say that `account` has sent, less what it has received.
    pub(crate) async fn balance(&self, account: &Value) -> i128 {
        text(&self.call("balance", json!({ "account": account })).await).parse().unwrap()
    }

    /// Credentials from a JavaScript receiver's SPSP endpoint, and the key of their receipts.
    pub(crate) async fn query(&self, receiver: &Value, tag: &str) -> (Credentials, ReceiptKey) {
        let key = ReceiptKey::generate(&mut ilp_stream_tokio::rng());
        let endpoint = format!("{}/{tag}", text(&receiver["spsp"])).parse().unwrap();
        let query = Query::new(endpoint).allow_loopback().receipts(key.clone());
        let resolved = query.send(self.runtime.clone()).await.unwrap();
        assert!(resolved.receipts_enabled());
        (resolved.into_credentials(), key)
    }

    pub(crate) async fn serve_spsp(&self, server: &Server) -> SpspListener {
        let (server, config) = (server.clone(), SpspListenerConfig::new(any_port()));
        let listener = SpspListener::bind(self.runtime.clone(), config, move |request| {
            server.credentials(&request.options()).map_err(|_| Refusal::UnknownReceiver)
        });
        listener.await.unwrap()
    }

    /// The packets with money that a JavaScript receiver has taken.
    pub(crate) async fn packets(&self, receiver: &Value) -> Vec<Value> {
        serde_json::from_value(self.call("packets", receiver.clone()).await).unwrap()
    }

    /// What a JavaScript receiver has taken under `tag`.
    pub(crate) async fn received(&self, receiver: &Value, tag: &str) -> u64 {
        let packets = self.packets(receiver).await;
        let tagged = packets.iter().filter(|packet| packet["tag"] == tag);
        tagged.map(|packet| amount(&packet["amount"])).sum()
    }
}

/// What our hook has accepted, as a wallet's database would hold it.
#[derive(Clone, Default)]
pub(crate) struct Ledger(Arc<Mutex<Vec<ilp_stream_tokio::sans_io::Ticket>>>);

impl Ledger {
    /// Books the ticket, and signs a receipt for its tag's total.
    pub(crate) fn book(&self, ticket: Ticket) -> impl Future<Output = ()> + use<> {
        let mut tickets = self.0.lock().unwrap();
        tickets.push((*ticket).clone());
        let same_tag = tickets.iter().filter(|other| other.tag() == ticket.tag());
        let shares: Vec<_> = same_tag.flat_map(|ticket| ticket.shares()).collect();
        let total = |stream| {
            shares.iter().filter(|share| share.stream == stream).map(|share| share.amount).sum()
        };
        let totals = ticket.shares().iter().map(|share| (share.stream, total(share.stream)));
        let totals = totals.collect();
        let accepted = ticket.accept_with_totals(totals);
        async { accepted.await.unwrap() }
    }

    pub(crate) fn tickets(&self) -> Vec<ilp_stream_tokio::sans_io::Ticket> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn received(&self, tag: &str) -> u64 {
        let tickets = self.tickets();
        let tagged = tickets.iter().filter(|ticket| ticket.tag() == Some(tag));
        tagged.map(|ticket| ticket.amount()).sum()
    }
}
