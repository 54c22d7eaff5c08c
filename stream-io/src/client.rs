use std::{fmt, sync::Arc, time::Duration};

use ilp_stream_core::{Config, Credentials, Error as StreamError, Order, Quote, SharedSecret};
use ilpv4_packet::{
    Address, Asset, ErrorCode, Fulfill, MAX_DATA_LEN, Prepare, Reject, ildcp::Account,
};

use crate::{
    Connection, Error, Link, Payment, Runtime, ServerBuilder, Stream,
    exchange::{exchange, fetch_account},
    link::{LinkConfig, SharedLink},
    node::Node,
};

/// A connector answers an expired Prepare with R00, which takes a moment to come back.
const EXPIRY_GRACE: Duration = Duration::from_secs(1);

/// Sets up a [`Client`].
#[derive(Debug)]
#[must_use]
pub struct ClientBuilder {
    runtime: Arc<dyn Runtime>,
    config: Config,
    account: Option<Account>,
}

impl ClientBuilder {
    /// The settings of its connections, payments and server.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Its address and asset, for a link that does not answer ILDCP.
    pub fn account(mut self, address: Address, asset: Asset) -> Self {
        self.account = Some(Account::new(address, asset));
        self
    }

    /// Starts the client on `link`, asking it for an address and asset unless they were given.
    /// Cancel safe: the link is dropped.
    pub async fn open(self, link: impl Link) -> Result<Client, Error> {
        let link = SharedLink::new(link);
        let is_account_given = self.account.is_some();
        let account = match self.account {
            Some(account) => account,
            None => fetch_account(&self.runtime, &link, &self.config).await?,
        };
        let node = Node::start(self.runtime, link, account);
        if !is_account_given {
            node.watch_account(self.config.clone());
        }
        Ok(Client { node, config: self.config })
    }

    /// Starts the client on the link of [`LinkConfig::from_env`]. `ILP_STREAM_ADDRESS` and
    /// `ILP_STREAM_ASSET` (such as `USD:2`) stand in for ILDCP. Cancel safe.
    pub async fn open_from_env(mut self) -> Result<Client, Error> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        match (variable("ILP_STREAM_ADDRESS"), variable("ILP_STREAM_ASSET")) {
            (None, None) => {}
            (Some(address), Some(asset)) => {
                let address = address
                    .trim()
                    .parse()
                    .map_err(|_| Error::Environment("ILP_STREAM_ADDRESS is not an ILP address"))?;
                let asset = asset.parse().ok().ok_or(Error::Environment(
                    "ILP_STREAM_ASSET must be a code and a scale, such as USD:2",
                ))?;
                self.account.get_or_insert(Account::new(address, asset));
            }
            _ => {
                return Err(Error::Environment(
                    "ILP_STREAM_ADDRESS and ILP_STREAM_ASSET go together",
                ));
            }
        }
        let link = LinkConfig::from_env()?.open(self.runtime.clone()).await?;
        self.open(link).await
    }
}

/// This node on one link. Connections, payments, raw packets and a server all start here, and
/// clones share the link. It stays up until they have all gone.
#[derive(Clone)]
pub struct Client {
    pub(crate) node: Arc<Node>,
    pub(crate) config: Config,
}

impl Client {
    /// Starts setting up a client. Each adapter's `runtime()` gives the argument.
    pub fn builder(runtime: Arc<dyn Runtime>) -> ClientBuilder {
        ClientBuilder { runtime, config: Config::new(), account: None }
    }

    /// A client on the same link, with other settings for what it starts.
    #[must_use]
    pub fn with_config(&self, config: Config) -> Self {
        Self { node: self.node.clone(), config }
    }

    /// Our address on the link.
    pub fn address(&self) -> &Address {
        self.node.account.address()
    }

    /// The asset that our amounts count.
    pub fn asset(&self) -> &Asset {
        self.node.account.asset()
    }

    /// The address and asset that the connector gave when the link logged in again, if they are
    /// not this client's. Its connections have then been aborted and its server has stopped, and
    /// the application must open a new client on a new link.
    pub fn new_account(&self) -> Option<&Account> {
        self.node.new_account.get()
    }

    /// Connects to a receiver and opens a stream. Cancel safe: the connection is closed.
    pub async fn connect(&self, address: Address, secret: SharedSecret) -> Result<Stream, Error> {
        self.open_connection(&Credentials::new(address, secret)).await?.open_stream().await
    }

    /// Connects to a receiver, and waits for its first answer. Cancel safe: the connection is closed.
    pub async fn open_connection(&self, credentials: &Credentials) -> Result<Connection, Error> {
        Connection::dial(self, credentials).await
    }

    /// Probes the path and says what `order` would cost and deliver. It moves no money. Cancel safe.
    pub async fn quote(
        &self,
        credentials: &Credentials,
        order: impl Into<Order>,
    ) -> Result<Quote, Error> {
        let payment =
            Payment::start(self, credentials, order.into(), ilp_stream_core::Payment::quote_only);
        payment.finished().await?;
        payment.quote().ok_or(StreamError::Cancelled.into())
    }

    /// Starts a one-shot payment of an [`Order`] or a [`Quote`]. Await it for its report.
    pub fn pay(&self, credentials: &Credentials, order: impl Into<Order>) -> Payment {
        Payment::start(self, credentials, order.into(), |payment| payment)
    }

    /// Sends one Prepare as it is, once, and gives its Fulfill after checking the fulfillment.
    /// A Reject is in [`Error::reject`]. With no reply, or a wrong fulfillment, the packet
    /// [is in doubt](Error::is_in_doubt).
    ///
    /// Not cancel safe: dropping the future leaves the packet's fate unknown.
    pub async fn send_packet(&self, prepare: Prepare) -> Result<Fulfill, Error> {
        if prepare.data.len() > MAX_DATA_LEN {
            return Err(StreamError::TooLarge("the packet's data").into());
        }
        let runtime = &self.node.runtime;
        let time_left = || prepare.expires_at.saturating_duration_since(runtime.timestamp());
        runtime.timeout(time_left(), self.node.link.ready()).await;
        match time_left() {
            Duration::ZERO => {
                let reject = Reject::new(
                    ErrorCode::R00_TRANSFER_TIMED_OUT,
                    "the packet expired before it was sent",
                );
                Err(StreamError::Expired(Arc::new(
                    reject.with_triggered_by(self.address().clone()),
                ))
                .into())
            }
            left => {
                exchange(runtime, &self.node.link, prepare, left.saturating_add(EXPIRY_GRACE)).await
            }
        }
    }

    /// Starts setting up the link's server.
    pub fn server(&self) -> ServerBuilder {
        ServerBuilder::new(self.clone())
    }

    /// Writes out the replies that are waiting and closes the link, which ends every connection
    /// on it. Close connections and the server first. Cancel safe.
    pub async fn close(&self) {
        self.node.link.flush().await;
        self.node.close_link().await;
        self.node.go_down();
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("account", &self.node.account).finish_non_exhaustive()
    }
}

/// The client behind an adapter's `connect` and `send_packet`.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct DefaultClient(futures_util::lock::Mutex<Option<Client>>);

impl DefaultClient {
    pub async fn get(&self, runtime: Arc<dyn Runtime>) -> Result<Client, Error> {
        let mut slot = self.0.lock().await;
        if let Some(client) = slot.as_ref().filter(|client| !client.node.is_down()) {
            return Ok(client.clone());
        }
        // The old link goes first, since it may hold the port that the new one listens on.
        *slot = None;
        Ok(slot.insert(Client::builder(runtime).open_from_env().await?).clone())
    }
}

/// Defines an adapter's free functions on top of its `runtime()`.
#[doc(hidden)]
#[macro_export]
macro_rules! adapter_functions {
    () => {
        /// Connects to a receiver over the [`default_client`] and opens a stream.
        /// Cancel safe: the connection is closed.
        pub async fn connect(
            address: $crate::Address,
            secret: $crate::SharedSecret,
        ) -> Result<$crate::Stream, $crate::Error> {
            default_client().await?.connect(address, secret).await
        }

        /// Sends one raw Prepare over the [`default_client`]. Not cancel safe: see
        /// [`Client::send_packet`].
        pub async fn send_packet(
            prepare: $crate::Prepare,
        ) -> Result<$crate::Fulfill, $crate::Error> {
            default_client().await?.send_packet(prepare).await
        }

        /// A client on your own link, which must answer ILDCP. [`Client::builder`] takes a static
        /// address and settings. Cancel safe.
        pub async fn client(link: impl $crate::Link) -> Result<$crate::Client, $crate::Error> {
            $crate::Client::builder(runtime()).open(link).await
        }

        /// The process's shared client. Its link comes from `ILP_STREAM_LINK` and
        /// `ILP_STREAM_TOKEN`, or is the local moneyd. Cancel safe.
        pub async fn default_client() -> Result<$crate::Client, $crate::Error> {
            static CLIENT: ::std::sync::LazyLock<$crate::DefaultClient> =
                ::std::sync::LazyLock::new(Default::default);
            CLIENT.get(runtime()).await
        }
    };
}
