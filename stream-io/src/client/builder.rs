//! Setting up a client: its link, and the account that it has there.

use std::sync::Arc;

use ilp_stream_core::Config;
use ilpv4_packet::{Address, Asset, ildcp::Account};

use super::Client;
use crate::{
    Error, Link, Runtime,
    exchange::fetch_account,
    link::{LinkVariables, SharedLink},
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

    /// Starts the client on the link that the environment names, with the address and asset that
    /// it gives, if any: see [`LinkVariables`]. Cancel safe.
    ///
    /// # Errors
    ///
    /// [`Error::Link`] if a variable is malformed or the link cannot be opened, and those of
    /// [`open`](Self::open).
    pub async fn open_from_env(mut self) -> Result<Client, Error> {
        let variables = LinkVariables::from_env();
        self.account = self.account.or(variables.account()?);
        let link = variables.link()?.open(self.runtime.clone()).await?;
        self.open(link).await
    }
}
