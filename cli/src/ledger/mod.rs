//! The commands that read and change a ledger.

pub(crate) mod backup;
pub(crate) mod command;
mod follow;
pub(crate) mod init;
pub(crate) mod invoice;
mod listing;
pub(crate) mod payments;
pub(crate) mod report;
pub(crate) mod text;

use std::{ffi::OsString, fmt};

use ilp_stream_ledger::{Error, ErrorKind, Ledger, Location};

use crate::failure::Failure;

/// The value of `--ledger`, which may hold a password.
#[derive(Clone)]
pub(crate) struct LedgerArg(OsString);

impl From<OsString> for LedgerArg {
    fn from(text: OsString) -> Self {
        Self(text)
    }
}

impl LedgerArg {
    /// Opens a ledger that `init` has made, and migrates it if need be.
    pub(crate) async fn open(&self) -> Result<Ledger, Failure> {
        let location = self.locate()?;
        Ledger::open(&self.0).await.map_err(|error| cannot_use(&location, &error))
    }

    async fn create(&self) -> Result<Ledger, Failure> {
        let location = self.locate()?;
        Ledger::create(&self.0).await.map_err(|error| cannot_use(&location, &error))
    }

    fn locate(&self) -> Result<Location, Failure> {
        Location::parse(&self.0).map_err(|why| Failure::usage(format_args!("--ledger: {why}")))
    }
}

impl fmt::Debug for LedgerArg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

pub(crate) fn cannot_use(location: &Location, error: &Error) -> Failure {
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::Missing => Failure::usage(error),
        _ => Failure::new(format_args!("cannot use the ledger {location}: {error}"))
            .retryable(error.is_retryable()),
    }
}
