//! `net`: a connector for local development.

use std::{net::SocketAddr, str::FromStr, time::Duration};

use ilp_stream_sim::stack::{Books, Connector, ConnectorError, Fault};
use ilp_stream_tokio::{Address, Asset, Ratio, runtime_on};
use serde_json::json;

use crate::{
    amount::{Amount, real_units},
    failure::Failure,
    input,
    output::Output,
    signals::Signals,
    threads,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream net
  ilp-stream net --listen 0 --rate 0.995 --max-packet 0.01USD --delay 50ms
  ilp-stream net --account bob=EUR:2@0.92     whoever has the token `bob` is in euro cents
  ilp-stream net --reject 5% --lose 1%";

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Args {
    /// Where to listen for BTP. Port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7768")]
    #[arg(value_parser = ilp_stream_tokio::link::parse_listen_address)]
    pub(crate) listen: SocketAddr,
    /// The connector's own address. Clients get addresses below it
    #[arg(long, default_value = "test.net", value_parser = input::address)]
    pub(crate) address: Address,
    /// The clients' asset
    #[arg(long, value_name = "CODE:SCALE", default_value = "USD:9", value_parser = input::asset)]
    pub(crate) asset: Asset,
    /// Give one token another asset. One whole unit of --asset buys PRICE of it. Repeatable
    #[arg(long = "account", value_name = "TOKEN=CODE:SCALE[@PRICE]")]
    pub(crate) accounts: Vec<Account>,
    /// Multiply every forwarded amount by this, rounding down
    #[arg(long, value_name = "F", default_value = "1", value_parser = input::ratio)]
    pub(crate) rate: Ratio,
    /// Answer F08 to a packet worth more than this, in --asset
    #[arg(long, value_name = "AMOUNT")]
    pub(crate) max_packet: Option<Amount>,
    /// Hold each packet this long, and its reply as long again
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = input::seconds)]
    pub(crate) delay: Duration,
    #[command(flatten)]
    pub(crate) faults: FaultArgs,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Faults (each a share of packets, as 0.05 or 5%)")]
pub(crate) struct FaultArgs {
    /// Reject these at once, with the temporary code T00
    #[arg(long, value_name = "F", value_parser = input::share)]
    reject: Option<Ratio>,
    /// Never forward these, and reject them when they expire
    #[arg(long, value_name = "F", value_parser = input::share)]
    drop: Option<Ratio>,
    /// Withhold the Fulfills of these until a minute after they expire, so that their money is in doubt
    #[arg(long, value_name = "F", value_parser = input::share)]
    lose: Option<Ratio>,
    /// Seeds the choice of packets
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

/// A token with an asset of its own. Any token gets in, so it is a name and not a secret.
#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) token: String,
    pub(crate) asset: Asset,
    /// Whole units of `asset` for one whole unit of the network's.
    pub(crate) price: Ratio,
}

impl FromStr for Account {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let parts = input::trim(text).rsplit_once('=').filter(|(token, _)| !token.is_empty());
        let (token, terms) = parts.ok_or("expected a token and its asset, as in bob=EUR:2@0.92")?;
        let (asset, price) = terms.split_once('@').unwrap_or((terms, "1"));
        let (asset, price) = (input::asset(asset)?, input::positive_ratio(price)?);
        Ok(Self { token: token.into(), asset, price })
    }
}

/// A running connector. Dropping it frees the port.
pub(crate) struct Network {
    local_addr: SocketAddr,
    connector: Connector,
}

impl Network {
    pub(crate) async fn start(args: &Args) -> Result<Self, Failure> {
        let mut builder = Connector::builder()
            .address(args.address.clone())
            .asset(args.asset.clone())
            .rate(args.rate)
            .delay(args.delay)
            .history_len(0)
            .seed(args.faults.seed);
        if let Some(limit) = &args.max_packet {
            builder = builder.max_packet(limit.in_base_units(&args.asset)?);
        }
        for Account { token, asset, price } in &args.accounts {
            builder = builder.account(token, asset.clone(), *price);
        }
        let runtime = runtime_on(threads::for_btp().await?);
        let connector = builder.start(runtime).map_err(|error| match error {
            ConnectorError::AddressTooLong => Failure::usage(format_args!("--address: {error}")),
            ConnectorError::TooManyAccounts => Failure::usage(format_args!("--account: {error}")),
            _ => Failure::usage(error),
        })?;
        let FaultArgs { reject, drop, lose, .. } = args.faults;
        for (fault, share) in
            [(Fault::Reject, reject), (Fault::Drop, drop), (Fault::LoseFulfill, lose)]
        {
            if let Some(share) = share {
                connector.set_fault(fault, share);
            }
        }
        Ok(Self { local_addr: connector.listen_btp(args.listen).await?, connector })
    }

    pub(crate) fn url(&self) -> String {
        format!("btp+ws://{}", self.local_addr)
    }

    pub(crate) fn books(&self) -> Books {
        self.connector.books()
    }
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let mut signals = Signals::catch()?;
    let network = Network::start(&args).await?;
    if !args.listen.ip().is_loopback() {
        output.note("warning: this network lets in any token, from anyone who can reach it");
    }
    let (url, address, asset) = (network.url(), args.address.as_str(), &args.asset);
    output.event(
        "ready",
        json!({ "url": url, "address": address, "asset": asset.code(), "scale": asset.scale() }),
    );
    output.line(format_args!("ready at {url}, as {address} in {asset}"));

    signals.next().await;
    let Books { packets, rejected, sent, delivered, .. } = network.books();
    output.event(
        "stopped",
        json!({
            "packets": packets,
            "rejected": rejected,
            "sent": sent.to_string(),
            "delivered": delivered.to_string(),
        }),
    );
    output.line(format_args!("stopped after {packets} paid packets and {rejected} rejects"));
    // Sums over several assets have no unit.
    if args.accounts.is_empty() {
        output.row("sent", real_units(sent, asset));
        output.row("delivered", real_units(delivered, asset));
    }
    Ok(())
}
