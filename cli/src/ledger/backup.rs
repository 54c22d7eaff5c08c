//! `ilp-stream backup` and `ilp-stream restore`.

use std::path::PathBuf;

use ilp_stream_ledger::{ErrorKind, Ledger};
use serde_json::json;

use super::{LedgerArg, cannot_use};
use crate::{failure::Failure, output::Output};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream backup --ledger books.db --to monday.db
  ilp-stream restore --ledger books.db --from monday.db    (once books.db is moved away)

For PostgreSQL, use pg_dump and pg_restore.";

#[derive(Debug, clap::Args)]
pub(crate) struct BackupArgs {
    /// A SQLite file, which may be in use
    #[arg(long, value_name = "PATH", env = "ILP_STREAM_LEDGER", hide_env_values = true)]
    ledger: LedgerArg,
    /// The new file to write
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
}

#[derive(Debug, clap::Args)]
pub(crate) struct RestoreArgs {
    /// The SQLite file to make; with --renew, any ledger
    #[arg(long, value_name = "PATH_OR_URL", env = "ILP_STREAM_LEDGER", hide_env_values = true)]
    ledger: LedgerArg,
    /// The backup, which stays as it is
    #[arg(long, value_name = "FILE", required_unless_present = "renew")]
    from: Option<PathBuf>,
    /// Tell a ledger that it was rolled back in another way, as with its disk
    #[arg(long, conflicts_with = "from")]
    renew: bool,
}

pub(crate) async fn back_up(args: BackupArgs, output: Output) -> Result<(), Failure> {
    let location = args.ledger.locate()?;
    Ledger::backup(&args.ledger.0, &args.to).await.map_err(|it| cannot_use(&location, &it))?;
    output.row("written", args.to.display());
    output.event("done", json!({ "backup": args.to.to_string_lossy() }));
    Ok(())
}

pub(crate) async fn restore(args: RestoreArgs, output: Output) -> Result<(), Failure> {
    let location = args.ledger.locate()?;
    if let Some(backup) = &args.from {
        Ledger::restore(backup, &args.ledger.0).await.map_err(|error| match error.kind() {
            ErrorKind::Invalid => Failure::usage(error),
            _ => Failure::new(format_args!("cannot restore {}: {error}", backup.display())),
        })?;
    } else {
        args.ledger.open().await?.renew_books().await.map_err(|it| cannot_use(&location, &it))?;
    }
    output.row("restored", &location);
    output.note("warning: what was paid after the backup is paid again if its id is run again");
    output.event("done", json!({ "ledger": location.to_string() }));
    Ok(())
}
