//! A connector's settings.

use std::{sync::Arc, time::Duration};

use ilp_stream_io::{Address, Asset, Ratio, Runtime};
use parking_lot::Mutex;

use super::{
    Connector,
    books::Ledger,
    faults::Faults,
    rates::{Account, Rates},
    switch::Business,
};

const MAX_ACCOUNTS: usize = 64;
/// A client's address must leave room for STREAM's token.
const MAX_ADDRESS_LEN: usize = 256;

/// Sets up a [`Connector`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ConnectorBuilder {
    address: Address,
    asset: Asset,
    accounts: Vec<Account>,
    rate: Ratio,
    max_packet: Option<u64>,
    delay: Duration,
    history_len: usize,
    seed: Option<u64>,
}

/// Why a [`Connector`] cannot start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectorError {
    /// Its address leaves too little room for those of its clients.
    #[error("the connector's address is over {MAX_ADDRESS_LEN} bytes")]
    AddressTooLong,
    /// Too many tokens have an asset of their own.
    #[error("a connector takes at most {MAX_ACCOUNTS} accounts")]
    TooManyAccounts,
    /// A price is zero, or the rate between two accounts does not fit in a [`Ratio`].
    #[error("these scales, prices and rate make an exchange rate beyond 64 bits")]
    RateOverflow,
}

impl ConnectorBuilder {
    pub(super) fn new() -> Self {
        Self {
            address: "test.net".parse().expect("the default address is valid"),
            asset: Asset::new("USD", 9),
            accounts: Vec::new(),
            rate: Ratio::ONE,
            max_packet: None,
            delay: Duration::ZERO,
            history_len: 1_000_000,
            seed: None,
        }
    }

    /// Its own address. Clients get addresses below it. Default: `test.net`.
    pub fn address(self, address: Address) -> Self {
        Self { address, ..self }
    }

    /// The asset of every token that has no [`account`](Self::account). Default: USD at scale 9.
    pub fn asset(self, asset: Asset) -> Self {
        Self { asset, ..self }
    }

    /// Gives `token` another asset, of which `price` whole units are worth one of the connector's.
    pub fn account(mut self, token: &str, asset: Asset, price: Ratio) -> Self {
        self.accounts.push(Account { token: token.into(), asset, price });
        self
    }

    /// Multiplies every forwarded amount, rounding down. Default: 1.
    pub fn rate(self, rate: Ratio) -> Self {
        Self { rate, ..self }
    }

    /// Answers F08 to a packet that is worth more than `amount` base units of the connector's asset.
    pub fn max_packet(self, amount: u64) -> Self {
        Self { max_packet: Some(amount), ..self }
    }

    /// Holds each packet this long, and its reply as long again. Default: no time.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// How many of the latest [transfers](Connector::transfers) it keeps. Default: a million.
    pub fn history_len(self, history_len: usize) -> Self {
        Self { history_len, ..self }
    }

    /// Seeds the choice of the packets that faults strike. Default: a number from the runtime,
    /// which in a simulation follows that one's seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Makes the connector. Its tasks will run on `runtime`.
    ///
    /// # Errors
    ///
    /// If a setting is out of range.
    pub fn start(self, runtime: Arc<dyn Runtime>) -> Result<Connector, ConnectorError> {
        if self.address.as_bytes().len() > MAX_ADDRESS_LEN {
            return Err(ConnectorError::AddressTooLong);
        }
        if self.accounts.len() > MAX_ACCOUNTS {
            return Err(ConnectorError::TooManyAccounts);
        }
        let rates = Rates::new(&self.asset, &self.accounts, self.rate, self.max_packet);
        let business = Business {
            address: self.address,
            rates: rates.ok_or(ConnectorError::RateOverflow)?,
            delay: self.delay,
            faults: Arc::new(Faults::new(self.seed.unwrap_or_else(|| runtime.random_u64())).into()),
            ledger: Mutex::new(Ledger::new(self.history_len)),
        };
        Ok(Connector::new(runtime, Arc::new(business)))
    }
}
