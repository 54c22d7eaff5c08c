//! The flags of `ilp-stream receive`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::value_parser;
use ilp_stream_tokio::{Asset, Config};

use crate::{
    amount::Amount,
    failure::Failure,
    input::{self, Hidden},
    ledger::LedgerArg,
    link::LinkArgs,
};

/// The library's default, which a larger `--window` raises.
const CONNECTION_WINDOW: u64 = 16 << 20;
/// The library's default and its least value.
const DEFAULT_MEMORY: &str = "256MiB";
const MIN_MEMORY: u64 = 1 << 20;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Hand out credentials by SPSP here. The path of a query becomes the payment's tag
    #[arg(long, value_name = "HOST:PORT", value_parser = ilp_stream_tokio::link::parse_listen_address)]
    pub(super) spsp: Option<SocketAddr>,
    /// Tag the credentials that are printed at the start
    #[arg(long)]
    pub(super) tag: Option<String>,
    /// Keep no connections, so that many receivers can share one secret. It takes money but no data
    #[arg(long, conflicts_with_all = ["receive_max", "window", "echo", "max_connections"])]
    pub(super) stateless: bool,
    /// The most that one stream may receive [default: no limit]
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    receive_max: Option<Amount>,
    /// The most unread bytes of one stream [default: 4MiB]
    #[arg(long, value_name = "BYTES", value_parser = window)]
    window: Option<u64>,
    /// The most connections. At this limit, idle ones that never paid are closed to make way [default: 100000]
    #[arg(long, value_name = "N", value_parser = connections, allow_negative_numbers = true)]
    max_connections: Option<usize>,
    /// The most memory for buffers, which is less than the whole process takes. Near this limit
    /// data slows down, while money still flows
    #[arg(long, value_name = "BYTES", default_value = DEFAULT_MEMORY, value_parser = memory)]
    #[arg(allow_hyphen_values = true)]
    pub(super) max_memory: usize,
    /// Send each stream's data back
    #[arg(long)]
    pub(super) echo: bool,
    /// Serve /health and Prometheus /metrics here
    #[arg(long, value_name = "HOST:PORT", value_parser = ilp_stream_tokio::link::parse_listen_address)]
    pub(super) metrics: Option<SocketAddr>,
    #[command(flatten)]
    pub(super) books: BookArgs,
    #[command(flatten)]
    pub(super) secrets: SecretArgs,
    #[command(flatten)]
    pub(super) link: LinkArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Books")]
pub(super) struct BookArgs {
    /// Commit each packet to this SQLite file or postgres:// URL before fulfilling it
    #[arg(long, value_name = "PATH_OR_URL", env = "ILP_STREAM_LEDGER", hide_env_values = true)]
    pub(super) ledger: Option<LedgerArg>,
    /// Refuse SPSP queries and money for tags that have no open invoice
    #[arg(long, requires = "ledger")]
    pub(super) invoices_only: bool,
    /// The longest that a packet waits for its commit. The default fits Rafiki's hold of 5 s [default: 4]
    #[arg(long, value_name = "SECONDS")]
    #[arg(value_parser = input::positive_seconds, allow_negative_numbers = true)]
    ticket_timeout: Option<Duration>,
    /// The most packets in one commit
    #[arg(long, value_name = "PACKETS", default_value_t = 1024)]
    #[arg(value_parser = value_parser!(u16).range(1..=16_384))]
    pub(super) max_batch: u16,
    /// How long a shutdown keeps trying to store voids in a ledger that is down
    #[arg(long, value_name = "SECONDS", default_value = "15", value_parser = input::seconds)]
    pub(super) void_timeout: Duration,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Secrets")]
pub(super) struct SecretArgs {
    /// The 32 secret bytes that all credentials derive from [default: from --secret-file, or else random]
    #[arg(long, value_name = "BASE64", env = "ILP_STREAM_SERVER_SECRET")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    pub(super) server_secret: Option<Hidden>,
    /// Read the server secret from this private file. It is generated there, except for a
    /// PostgreSQL ledger, whose receivers share one [default with a SQLite ledger: PATH.secret]
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_SECRET_FILE", hide_env_values = true)]
    #[arg(conflicts_with = "server_secret")]
    pub(super) secret_file: Option<PathBuf>,
    /// Also honour credentials issued under this earlier secret. Repeat it, or separate several by commas
    #[arg(long, value_name = "BASE64", env = "ILP_STREAM_RETIRED_SECRETS", value_delimiter = ',')]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    pub(super) retired_secret: Vec<Hidden>,
}

impl Args {
    pub(super) fn config(&self, asset: &Asset) -> Result<Config, Failure> {
        let limit = self.receive_max.as_ref().map(|amount| amount.in_base_units(asset));
        let config = Config::new().receive_max(limit.transpose()?.unwrap_or(u64::MAX));
        let config = self.max_connections.into_iter().fold(config, Config::max_connections);
        let config = config.max_memory(self.max_memory);
        let config = self.books.ticket_timeout.into_iter().fold(config, Config::ticket_timeout);
        Ok(match self.window {
            Some(bytes) => {
                config.stream_window(bytes).connection_window(bytes.max(CONNECTION_WINDOW))
            }
            None => config,
        })
    }
}

fn window(text: &str) -> Result<u64, &'static str> {
    Some(input::bytes(text)?)
        .filter(|bytes| (16_384..=1 << 30).contains(bytes))
        .ok_or("expected from 16384 bytes to 1GiB")
}

fn connections(text: &str) -> Result<usize, &'static str> {
    let count = input::trim(text).parse().ok().filter(|&count| count > 0);
    count.ok_or("expected a whole number from 1 up, as in 10000")
}

fn memory(text: &str) -> Result<usize, &'static str> {
    match input::bytes(text)? {
        ..MIN_MEMORY => Err("expected at least 1MiB; a number without a unit is in bytes"),
        bytes => bytes.try_into().map_err(|_| "that is more than this machine can address"),
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    #[test]
    fn a_ticket_ends_within_rafikis_hold_as_the_help_says() {
        let mut command = Args::augment_args(Command::new("receive"));
        let args = Args::from_arg_matches(&command.clone().get_matches_from(["receive"])).unwrap();
        let timeout = args.config(&Asset::new("USD", 2)).unwrap().get_ticket_timeout();
        assert!(timeout < Duration::from_secs(5));
        command = command.term_width(1000);
        let help = command.render_help().to_string();
        assert!(help.contains(&format!("hold of 5 s [default: {}]", timeout.as_secs())), "{help}");
    }
}
