//! Setting up a client: its link, and the account that it has there.

use std::sync::Arc;

use ilp_stream_core::Config;
use ilpv4_packet::{Address, Asset, ildcp::Account};

use super::Client;
use crate::{
    Error, Link, Runtime,
    exchange::fetch_account,
    link::{LinkConfig, SharedLink},
    node::Node,
};

/// Sets up a [`Client`].
#[derive(Debug)]
#[must_use]
pub struct ClientBuilder {
    runtime: Arc<dyn Runtime>,
    config: Config,
    account: Option<Account>,
}

impl ClientBuilder {
    pub(super) fn new(runtime: Arc<dyn Runtime>) -> Self {
        Self { runtime, config: Config::new(), account: None }
    }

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
    ///
    /// # Errors
    ///
    /// Only the ILDCP query can fail: with [`Error::Send`] if the link could not send it,
    /// [`Expired`](crate::StreamError::Expired) if it expired on its way, and otherwise
    /// [`Error::Ildcp`].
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
    ///
    /// # Errors
    ///
    /// [`Error::Environment`] if the address or the asset is malformed, [`Error::Link`] if the
    /// link's variables are or it cannot be opened, and those of [`open`](Self::open).
    pub async fn open_from_env(mut self) -> Result<Client, Error> {
        self.account = self.account.or(account_from_env()?);
        let link = LinkConfig::from_env()?.open(self.runtime.clone()).await?;
        self.open(link).await
    }
}

/// The account of `ILP_STREAM_ADDRESS` and `ILP_STREAM_ASSET`, if they are set.
fn account_from_env() -> Result<Option<Account>, Error> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let (address, asset) = match (variable("ILP_STREAM_ADDRESS"), variable("ILP_STREAM_ASSET")) {
        (None, None) => return Ok(None),
        (Some(address), Some(asset)) => (address, asset),
        _ => return Err(Error::Environment("ILP_STREAM_ADDRESS and ILP_STREAM_ASSET go together")),
    };
    let address = address
        .trim()
        .parse()
        .map_err(|_| Error::Environment("ILP_STREAM_ADDRESS is not an ILP address"))?;
    let asset = asset.parse().map_err(|_| {
        Error::Environment("ILP_STREAM_ASSET must be a code and a scale, such as USD:2")
    })?;
    Ok(Some(Account::new(address, asset)))
}
