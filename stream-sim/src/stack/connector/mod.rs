//! A connector for tests and local development, on any runtime.

mod books;
mod builder;
mod faults;
mod gateway;
mod rates;
mod rewriter;
mod routes;
mod switch;

use std::{fmt, net::SocketAddr, sync::Arc};

pub use books::{Books, Transfer};
pub use builder::{ConnectorBuilder, ConnectorError};
pub use faults::Fault;
use futures_channel::oneshot;
use futures_util::{
    FutureExt,
    future::{Shared, select},
};
use gateway::Gateway;
use ilp_stream_io::{
    Client, Condition, Error, Ratio, Runtime,
    link::{
        BtpListener, BtpListenerConfig, HttpConfig, HttpLink, LinkError, MemoryLink, SharedLink,
    },
    packet::ildcp::Account,
};
use rewriter::Protocol;
use routes::{Attachment, Kind};
use switch::{Business, Switch};

/// A connector with exchange rates, a packet limit, faults and books. `ilp-stream net` runs one.
///
/// It lets in any token, gives each an address, answers ILDCP and keeps no balances. As on moneyd,
/// the sockets of one token each get a copy of its messages, and the first answer counts.
///
/// Dropping it frees its ports and closes its links.
#[must_use = "dropping a connector stops it"]
pub struct Connector {
    switch: Arc<Switch>,
    /// Ends when the sender beside it is dropped.
    dropped: Shared<oneshot::Receiver<()>>,
    _alive: oneshot::Sender<()>,
}

impl Connector {
    /// Starts setting one up.
    pub fn builder() -> ConnectorBuilder {
        ConnectorBuilder::new()
    }

    fn new(runtime: Arc<dyn Runtime>, business: Arc<Business>) -> Self {
        let (_alive, dropped) = oneshot::channel();
        Self { switch: Switch::new(runtime, business), dropped: dropped.shared(), _alive }
    }

    /// A client of the account `token`, on the connector's runtime and a [`link`](Self::link).
    ///
    /// # Errors
    ///
    /// Those of [`ClientBuilder::open`](ilp_stream_io::ClientBuilder::open), if 1,024 links are open.
    pub async fn client(&self, token: &str) -> Result<Client, Error> {
        Client::builder(self.switch.runtime.clone()).open(self.link(token)).await
    }

    /// A link in memory to the account `token`, which no socket's fault can touch.
    pub fn link(&self, token: &str) -> MemoryLink {
        let (near, far) = MemoryLink::pair();
        self.attach(token, Attachment { link: SharedLink::new(far), kind: Kind::Memory });
        near
    }

    /// Takes BTP clients, each for the account of its token, and gives the address that was bound.
    ///
    /// # Errors
    ///
    /// [`Listen`](ilp_stream_io::link::LinkErrorKind::Listen) if `address` cannot be bound.
    pub async fn listen_btp(&self, address: SocketAddr) -> Result<SocketAddr, LinkError> {
        let config = BtpListenerConfig::new(address).any_token();
        let listener = BtpListener::bind(self.gateway(Protocol::Btp), config).await?;
        let (local_addr, switch, dropped) =
            (listener.local_addr(), self.switch.clone(), self.dropped.clone());
        spawn_until(&self.switch, self.dropped.clone(), async move {
            while let Ok((link, login)) = listener.accept().await {
                let attachment =
                    Attachment { link: SharedLink::new(link.clone()), kind: Kind::Btp(link) };
                spawn_until(
                    &switch,
                    dropped.clone(),
                    switch.admit(login.expose_token(), attachment),
                );
            }
        });
        Ok(local_addr)
    }

    /// Serves the account `token` over ILP over HTTP. `config` is the connector's end of that link:
    /// where it listens for the client, and the client's URL. It gives the address that was bound.
    ///
    /// # Errors
    ///
    /// Those of [`HttpLink::open`].
    pub async fn peer_http(
        &self,
        token: &str,
        config: HttpConfig,
    ) -> Result<Option<SocketAddr>, LinkError> {
        let link = HttpLink::open(self.gateway(Protocol::Http), config.token(token)).await?;
        let local_addr = link.local_addr();
        self.attach(token, Attachment { link: SharedLink::new(link), kind: Kind::Http });
        Ok(local_addr)
    }

    /// From now on `fault` strikes this share of the packets. Zero ends it.
    pub fn set_fault(&self, fault: Fault, share: Ratio) {
        self.switch.business.faults.lock().shares.insert(fault, share);
    }

    /// Its totals so far.
    pub fn books(&self) -> Books {
        self.switch.business.ledger.lock().books
    }

    /// The packets with money that it has paid, oldest first.
    pub fn transfers(&self) -> Vec<Transfer> {
        self.switch.business.ledger.lock().transfers.iter().cloned().collect()
    }

    /// The one of its [`transfers`](Self::transfers) that has `condition`, to settle a doubt by.
    /// `None` proves that a packet is unpaid only once it has expired.
    pub fn transfer(&self, condition: Condition) -> Option<Transfer> {
        let ledger = self.switch.business.ledger.lock();
        ledger.transfers.iter().rfind(|transfer| transfer.condition == condition).cloned()
    }

    /// A new process of the same connector, with its accounts, faults and books, and no links.
    pub(super) fn restarted_on(&self, runtime: Arc<dyn Runtime>) -> Self {
        Self::new(runtime, self.switch.business.clone())
    }

    pub(super) fn account_of(&self, token: &str) -> Account {
        self.switch.business.account_of(token)
    }

    /// The base units that the token `to` gets for each of `from`.
    pub(super) fn rate_between(&self, from: &str, to: &str) -> Ratio {
        let rates = &self.switch.business.rates;
        rates.rate(rates.denomination(from), rates.denomination(to))
    }

    pub(super) fn strikes_of(&self, fault: Fault) -> u64 {
        self.switch.business.faults.lock().counts.get(&fault).copied().unwrap_or(0)
    }

    pub(super) fn copied_prepares(&self) -> u64 {
        self.switch.business.ledger.lock().copied
    }

    fn attach(&self, token: &str, attachment: Attachment) {
        spawn_until(&self.switch, self.dropped.clone(), self.switch.admit(token, attachment));
    }

    fn gateway(&self, protocol: Protocol) -> Arc<dyn Runtime> {
        let (runtime, faults) = (self.switch.runtime.clone(), self.switch.business.faults.clone());
        Arc::new(Gateway::new(runtime, protocol, faults))
    }
}

fn spawn_until(
    switch: &Switch,
    dropped: Shared<oneshot::Receiver<()>>,
    task: impl Future<Output = ()> + Send + 'static,
) {
    switch.runtime.spawn(Box::pin(select(dropped, Box::pin(task)).map(drop)));
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector")
            .field("address", &self.switch.business.address)
            .field("books", &self.books())
            .finish_non_exhaustive()
    }
}
