//! `net`: a connector for local development.

mod connector;
mod faults;
mod rates;
mod routes;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use ilp_stream_tokio::{
    Address, Asset, Ratio,
    link::{BtpListener, BtpListenerConfig},
    runtime,
};
use serde_json::json;
use tokio::task::JoinHandle;

pub(crate) use self::{connector::Books, faults::FaultArgs, rates::Account};
use self::{connector::Connector, rates::Rates};
use crate::{
    amount::{Amount, real_units},
    failure::Failure,
    input,
    output::Output,
    signals::Signals,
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
    #[arg(value_parser = input::listen_address)]
    pub(crate) listen: SocketAddr,
    /// The connector's own address. Clients get addresses below it
    #[arg(long, default_value = "test.net", value_parser = input::address)]
    pub(crate) address: Address,
    /// The clients' asset
    #[arg(long, value_name = "CODE:SCALE", default_value = "USD:9", value_parser = input::asset)]
    pub(crate) asset: Asset,
    /// Give one token another asset, of which PRICE are worth one of --asset. Repeatable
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

/// A running connector. Dropping it frees the port.
pub(crate) struct Network {
    local_addr: SocketAddr,
    connector: Arc<Connector>,
    accepting: JoinHandle<()>,
}

impl Network {
    pub(crate) async fn start(args: &Args) -> Result<Self, Failure> {
        let max_packet = args.max_packet.as_ref().map(|limit| limit.in_base_units(&args.asset));
        let rates = Rates::new(&args.asset, &args.accounts, args.rate, max_packet.transpose()?)?;
        let connector = Connector::new(args.address.clone(), rates, args.delay, &args.faults)?;
        let listener = BtpListener::bind(runtime(), BtpListenerConfig::new(args.listen)).await?;
        let (local_addr, connector) = (listener.local_addr(), Arc::new(connector));
        let accepting = tokio::spawn({
            let connector = connector.clone();
            async move {
                while let Ok((link, login)) = listener.accept().await {
                    tokio::spawn(connector.clone().serve(link, login));
                }
            }
        });
        Ok(Self { local_addr, connector, accepting })
    }

    pub(crate) fn url(&self) -> String {
        format!("btp+ws://{}", self.local_addr)
    }

    pub(crate) fn books(&self) -> Books {
        self.connector.books()
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.accepting.abort();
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
    let Books { packets, rejected, sent, delivered } = network.books();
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
