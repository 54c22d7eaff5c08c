use ilp_stream_core::{Config, packet::Asset};

use super::{Network, Receiver};
use crate::Connector;

/// Describes a [`Network`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(super) seed: u64,
    pub(super) connectors: Vec<Connector>,
    pub(super) receiver: Receiver,
    pub(super) client_asset: Asset,
    pub(super) receiver_asset: Asset,
    pub(super) is_traced: bool,
}

impl Builder {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            seed,
            connectors: Vec::new(),
            receiver: Receiver::server(Config::new()),
            client_asset: Asset::new("USD", 2),
            receiver_asset: Asset::new("USD", 2),
            is_traced: false,
        }
    }

    /// Adds a connector on the receiver's side of the earlier ones. With none, the path is one
    /// [`Connector::new`].
    pub fn connector(mut self, connector: Connector) -> Self {
        self.connectors.push(connector);
        self
    }

    /// Default: a server with the default settings, which takes no money until told to.
    pub fn receiver(self, receiver: Receiver) -> Self {
        Self { receiver, ..self }
    }

    /// The assets of the clients' links and of the receiver's. Default: USD at scale 2 for both.
    pub fn assets(self, client_asset: Asset, receiver_asset: Asset) -> Self {
        Self { client_asset, receiver_asset, ..self }
    }

    /// Keeps a line for each packet and event, for [`Network::trace`] and for failures.
    pub fn traced(self) -> Self {
        Self { is_traced: true, ..self }
    }

    /// Starts the network, with no clients yet.
    pub fn build(mut self) -> Network {
        if self.connectors.is_empty() {
            self.connectors.push(Connector::new());
        }
        Network::new(self)
    }
}
