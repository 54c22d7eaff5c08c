//! Whom to reach, and how long to keep trying.

use std::time::Duration;

use ilp_stream_ledger::payouts::Payee;
use ilp_stream_tokio::{Config, Credentials, ReceiptKey, SharedSecret, runtime, spsp::Query};

use crate::{
    failure::Failure,
    input::{self, Hidden},
    link::LinkArgs,
};

#[derive(Debug, clap::Args)]
pub(crate) struct DestinationArgs {
    /// A payment pointer, an SPSP URL, or an ILP address with --secret
    #[arg(value_name = "DEST", required = true)]
    destination: Option<String>,
    /// The shared secret of an ILP address
    #[arg(long, value_name = "BASE64", env = "ILP_STREAM_SECRET", hide_env_values = true)]
    #[arg(allow_hyphen_values = true)]
    secret: Option<Hidden>,
    /// Let an SPSP query, or its redirects, go to private and other special addresses
    #[arg(long)]
    allow_private: bool,
    /// Make no SPSP query even to a loopback host that DEST itself names
    #[arg(long, conflicts_with = "allow_private")]
    public_only: bool,
    /// How long each packet is good for
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    #[arg(value_parser = input::positive_seconds)]
    expiry: Duration,
    /// Give up after this long without progress
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    #[arg(value_parser = input::positive_seconds)]
    timeout: Duration,
}

pub(crate) struct Receiver {
    pub(crate) credentials: Credentials,
    /// The SPSP endpoint that answered, or else the address.
    pub(crate) name: String,
}

impl DestinationArgs {
    pub(crate) fn config(&self) -> Config {
        Config::new().packet_expiry(self.expiry).stall_timeout(self.timeout)
    }

    pub(crate) fn parse(&self) -> Result<Payee, Failure> {
        let text = input::trim(self.destination.as_deref().unwrap_or_default());
        if input::is_pointer(text) {
            return Ok(Payee::Pointer(text.parse()?));
        }
        let address = input::address(text).map_err(|error| {
            Failure::usage(format_args!(
                "DEST is not a payment pointer or a URL, nor an ILP address: {error}"
            ))
            .hint(
                "put a pointer in single quotes, as '$wallet.example/bob', or the shell eats its $",
            )
        })?;
        Ok(Payee::Credentials(Credentials::new(address, self.secret()?)))
    }

    pub(crate) fn secret(&self) -> Result<SharedSecret, Failure> {
        let secret = self.secret.as_ref().ok_or_else(|| {
            Failure::usage("an ILP address needs its shared secret")
                .hint("give --secret BASE64, or set ILP_STREAM_SECRET")
        })?;
        secret.parse("--secret")
    }

    /// Gives a query the addresses that it may dial, and the authorities that it trusts.
    pub(crate) fn queries(
        &self,
        link: &LinkArgs,
    ) -> Result<impl Fn(Query) -> Query + Send + Sync + use<>, Failure> {
        let reach = match (self.allow_private, self.public_only, &self.destination) {
            (true, ..) => Query::allow_private,
            // Whoever typed a loopback host meant it, which cannot be said of a redirect or a file.
            (false, false, Some(_)) => Query::allow_loopback,
            _ => Query::public_only,
        };
        let tls = link.variables().client_tls()?;
        Ok(move |query| tls.iter().cloned().fold(reach(query), Query::tls))
    }

    /// Gets the credentials, from a receiver that agrees to sign with `receipts` if that is given.
    pub(crate) async fn resolve(
        &self,
        link: &LinkArgs,
        receipts: Option<&ReceiptKey>,
    ) -> Result<Receiver, Failure> {
        let destination = self.parse()?;
        check_for_receipts(&destination, receipts)?;
        let query = match destination {
            Payee::Pointer(pointer) => self.queries(link)?(Query::new(pointer)),
            Payee::Credentials(credentials) => {
                return Ok(Receiver { name: credentials.address().to_string(), credentials });
            }
        };
        let query = receipts.into_iter().cloned().fold(query, Query::receipts);
        let resolved = query.send(runtime()).await?;
        if receipts.is_some() && !resolved.receipts_enabled() {
            return Err(Failure::no_receipts());
        }
        let name = resolved.endpoint().to_string();
        Ok(Receiver { name, credentials: resolved.into_credentials() })
    }
}

pub(crate) fn check_for_receipts(to: &Payee, receipts: Option<&ReceiptKey>) -> Result<(), Failure> {
    match (to, receipts) {
        (Payee::Credentials(_), Some(_)) => Err(Failure::usage(
            "--receipts needs a payment pointer or an SPSP URL, to hand over the key",
        )),
        _ => Ok(()),
    }
}
