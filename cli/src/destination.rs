//! Whom to reach, and how long to keep trying.

use std::time::Duration;

use ilp_stream_tokio::{
    Config, Credentials, ReceiptKey, runtime,
    spsp::{PaymentPointer, Query},
};

use crate::{
    failure::Failure,
    input::{self, Hidden},
    link::LinkArgs,
};

#[derive(Debug, clap::Args)]
pub(crate) struct DestinationArgs {
    /// A payment pointer, an SPSP URL, or an ILP address with --secret
    #[arg(value_name = "DEST")]
    destination: String,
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

pub(crate) enum Destination {
    Spsp { pointer: PaymentPointer, query: Box<Query> },
    Known(Credentials),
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

    pub(crate) fn parse(&self) -> Result<Destination, Failure> {
        let text = input::trim(&self.destination);
        if text.starts_with('$') || text.contains("://") {
            let pointer: PaymentPointer = text.parse()?;
            let query = Query::new(pointer.clone());
            let query = match (self.allow_private, self.public_only) {
                (true, _) => query.allow_private(),
                (false, true) => query,
                // Whoever typed a loopback host meant it, which cannot be said of a redirect.
                (false, false) => query.allow_loopback(),
            };
            return Ok(Destination::Spsp { pointer, query: Box::new(query) });
        }
        let address = input::address(text).map_err(|error| {
            Failure::usage(format_args!(
                "DEST is not a payment pointer or a URL, nor an ILP address: {error}"
            ))
            .hint(
                "put a pointer in single quotes, as '$wallet.example/bob', or the shell eats its $",
            )
        })?;
        let secret = self.secret.as_ref().ok_or_else(|| {
            Failure::usage("an ILP address needs its shared secret")
                .hint("give --secret BASE64, or set ILP_STREAM_SECRET")
        })?;
        Ok(Destination::Known(Credentials::new(address, secret.parse("--secret")?)))
    }
}

impl Destination {
    /// Gets the credentials, from a receiver that agrees to sign with `receipts` if that is given.
    pub(crate) async fn resolve(
        self,
        link: &LinkArgs,
        receipts: Option<&ReceiptKey>,
    ) -> Result<Receiver, Failure> {
        let mut query = match self {
            Self::Spsp { query, .. } => *query,
            Self::Known(_) if receipts.is_some() => {
                return Err(Failure::usage(
                    "--receipts needs a payment pointer or an SPSP URL, to hand over the key",
                ));
            }
            Self::Known(credentials) => {
                return Ok(Receiver { name: credentials.address().to_string(), credentials });
            }
        };
        if let Some(key) = receipts {
            query = query.receipts(key.clone());
        }
        if let Some(tls) = link.client_tls()? {
            query = query.tls(tls);
        }
        let resolved = query.send(runtime()).await?;
        if receipts.is_some() && !resolved.receipts_enabled() {
            return Err(Failure::new("the receiver does not sign receipts, so nothing was sent")
                .hint("leave out --receipts to pay without them"));
        }
        let name = resolved.endpoint().to_string();
        Ok(Receiver { name, credentials: resolved.into_credentials() })
    }
}
