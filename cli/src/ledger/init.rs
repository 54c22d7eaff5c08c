//! `ilp-stream init`: the one command that makes an empty ledger.

use serde_json::json;

use super::LedgerArg;
use crate::{failure::Failure, output::Output};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream init --ledger books.db
  ilp-stream init --ledger postgres://localhost/shop

No other command makes an empty ledger, so a wrong path is never taken for a first run.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A new SQLite file, or the postgres:// URL of an empty schema
    #[arg(long, value_name = "PATH_OR_URL", env = "ILP_STREAM_LEDGER", hide_env_values = true)]
    ledger: LedgerArg,
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let location = args.ledger.create().await?.location().to_string();
    output.row("created", &location);
    output.event("done", json!({ "ledger": location }));
    Ok(())
}
