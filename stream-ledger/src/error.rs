//! Why a call on a ledger failed.

use std::{error::Error as StdError, fmt, sync::Arc};

/// Why a ledger could not be opened, read or written. It never holds a password.
///
/// Its [`source`](StdError::source) is the error of the database's driver or of the system, if any.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    is_busy: bool,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// What an [`Error`] means for its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call had no effect, and may work later.
    Failed,
    /// The call may have committed, or may yet. Every call can safely be repeated.
    InDoubt,
    /// The call had no effect, and will not work until someone changes the set-up.
    Refused,
    /// An argument is malformed, or contradicts what the ledger holds.
    Invalid,
    /// There is no ledger at the location. Only [`Ledger::create`](crate::Ledger::create) makes one.
    Missing,
    /// The database has found its own pages damaged. Restore a backup.
    Corrupt,
}

impl Error {
    /// What it means for the caller.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the same call could work later.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::Failed | ErrorKind::InDoubt)
    }

    fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), is_busy: false, source: None }
    }

    pub(crate) fn because(self, source: impl StdError + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Whether it comes of a lock or of a database that is away, so that waiting is the remedy.
    pub(crate) fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub(crate) fn busy(self) -> Self {
        Self { is_busy: true, ..self }
    }

    pub(crate) fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn timed_out() -> Self {
        Self::failed("the database did not answer in time").busy()
    }

    pub(crate) fn foreign() -> Self {
        Self::refused("it holds something other than a ledger, and was left untouched")
    }

    pub(crate) fn missing(at: impl fmt::Display) -> Self {
        let message = format!(
            "there is no ledger at {at}; name the one that earlier runs used, or if there has never \
             been one, create it once with `ilp-stream init --ledger` or `Ledger::create`"
        );
        Self::new(ErrorKind::Missing, message)
    }

    pub(crate) fn exists(at: impl fmt::Display) -> Self {
        Self::invalid(format_args!("there is a ledger at {at} already, and it was left untouched"))
    }

    /// A ledger that has to be migrated by somebody who may write to it.
    pub(crate) fn unmigrated(version: i32, cause: Self) -> Self {
        let message = format!(
            "it has schema {version} and could not be migrated ({cause}); open it once as its \
             owner, with the right to write, as `ilp-stream ledger` does"
        );
        Self { message, is_busy: false, ..cause }
    }

    pub(crate) fn corrupt(found: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, format_args!("it is corrupt ({found}); restore a backup"))
    }

    pub(crate) fn damaged(what: &str) -> Self {
        Self::refused(format_args!("the ledger holds a malformed {what}"))
    }

    /// The same fault, with `secret` left out of its text and its source.
    #[cfg(feature = "postgres")]
    pub(crate) fn without(self, secret: &str) -> Self {
        let source = self.source.filter(|source| !format!("{source:?}").contains(secret));
        Self { message: self.message.replace(secret, "..."), source, ..self }
    }

    /// The same fault, met during a commit.
    pub(crate) fn in_doubt(self) -> Self {
        let message = format!("{self} (during a commit, whose outcome is unknown)");
        Self { kind: ErrorKind::InDoubt, message, is_busy: false, ..self }
    }
}
