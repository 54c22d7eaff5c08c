//! `ilp-stream ledger`: totals, the export, and voiding by hand.

use std::{fmt, io, path::PathBuf};

use serde_json::json;

use super::{
    Location, StoreError,
    entry::Void,
    report,
    store::{IfMissing, ReadError, Store},
};
use crate::{failure::Failure, output::Output};

/// The value of `--ledger`, which may hold a password.
#[derive(Clone)]
pub(crate) struct LedgerArg(PathBuf);

impl From<std::ffi::OsString> for LedgerArg {
    fn from(text: std::ffi::OsString) -> Self {
        Self(text.into())
    }
}

impl LedgerArg {
    pub(crate) fn locate(&self) -> Result<Location, Failure> {
        Location::parse(&self.0).map_err(|why| Failure::usage(format_args!("--ledger: {why}")))
    }
}

impl fmt::Debug for LedgerArg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A SQLite file or a postgres:// URL
    #[arg(long, value_name = "PATH_OR_URL", env = "ILP_STREAM_LEDGER", hide_env_values = true)]
    ledger: LedgerArg,
    /// Export every packet as CSV; with --json, as `packet` events
    #[arg(long)]
    csv: bool,
    /// Mark these packets void, once you know that they were never paid
    #[arg(long, value_name = "CONDITION", num_args = 1.., value_delimiter = ',')]
    #[arg(conflicts_with = "csv")]
    void: Vec<Void>,
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let location = args.ledger.locate()?;
    let failed = |error| cannot_use(&location, &error);
    let mut store = Store::open(&location, IfMissing::Fail).await.map_err(failed)?;
    if !args.void.is_empty() {
        let given = args.void.len() as u64;
        let marked = store.void(args.void).await.map_err(failed)?;
        output.line(format_args!("marked {marked} of {given} packets void"));
        if marked < given {
            output.note("note: the others are not in this ledger, or were void already");
        }
        output.event("done", json!({ "voided": marked, "given": given }));
        return Ok(());
    }
    let reported = match args.csv {
        true => report::packets(&mut store, output).await,
        false => report::totals(&mut store, output).await,
    };
    match reported {
        Ok(()) => Ok(()),
        Err(ReadError::Store(error)) => Err(failed(error)),
        Err(ReadError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(ReadError::Output(error)) => {
            Err(Failure::new(format_args!("cannot write the report: {error}")))
        }
    }
}

pub(crate) fn cannot_use(location: &Location, error: &StoreError) -> Failure {
    Failure::new(format_args!("cannot use the ledger {location}: {error}"))
        .retryable(!matches!(error, StoreError::Refused(_)))
}
