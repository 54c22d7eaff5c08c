//! Where a ledger is.

use std::{ffi::OsStr, fmt, path::Path, sync::Arc};

use crate::Error;

const EXPECTED: &str = match (cfg!(feature = "sqlite"), cfg!(feature = "postgres")) {
    (true, true) => {
        "it must be a postgres://USER:PASSWORD@HOST/DATABASE URL, or the path of a file whose name \
         does not look like a database's login"
    }
    (true, false) => {
        "it must be a file's path; a URL needs the feature `postgres` of ilp-stream-ledger"
    }
    _ => "it must be a postgres:// URL; a file needs the feature `sqlite` of ilp-stream-ledger",
};

/// A SQLite file or a PostgreSQL database. It displays without user and password.
///
/// # PostgreSQL
///
/// The crate is tested on PostgreSQL 15. The password may come from `PGPASSWORD`, and
/// `?options=-csearch_path%3Dbooks` chooses a schema.
///
/// - TLS is required beyond loopback, and with `sslmode=require` or `verify-full`.
///   `sslmode=disable` turns it off. The certificate and the host name are always verified, against
///   `sslrootcert` or the system's roots. `sslcert` and `sslkey` name our own certificate and key.
/// - Of several hosts the first that allows writes is used, unless `target_session_attrs` says
///   otherwise. Each gets 2.5 s to log in and the last gets 8 s, unless `connect_timeout` is set.
/// - These parameters are refused by name: `service`, `passfile`, `sslpassword`, `sslcrl`,
///   `sslcrldir`, `require_auth`, `requirepeer`, `replication`, `gssencmode=require`, and any
///   `sslcertmode` but `allow`.
/// - Transactions raise `synchronous_commit` to `on`, unless it is `remote_apply`. A commit counts
///   as unknown if its wait for a standby is cancelled, or if a pooler answers it with an error of
///   its own.
/// - A [`Ledger`](crate::Ledger) holds up to four connections for short calls, and one more for
///   each bookkeeper and report. All its journals share another, which shows as `idle in
///   transaction` and keeps no snapshot.
/// - The server may send 256 KiB during a login, and 32 MiB after each request.
#[derive(Clone)]
pub struct Location(pub(super) Place);

#[derive(Clone)]
pub(super) enum Place {
    #[cfg(feature = "sqlite")]
    File(Arc<super::sqlite::LedgerFile>),
    #[cfg(feature = "postgres")]
    Postgres(Arc<super::postgres::Target>),
}

impl Location {
    /// Reads a file path, or a `postgres://` URL as libpq would.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if it is neither, or needs a feature that is off.
    /// The error never repeats `text`, which may hold a password.
    pub fn parse(text: impl AsRef<OsStr>) -> Result<Self, Error> {
        let lossy = text.as_ref().to_string_lossy();
        let url =
            lossy.trim().split_once("://").map(|(scheme, rest)| (scheme.to_lowercase(), rest));
        let place = match url.as_ref().map(|(scheme, rest)| (scheme.as_str(), *rest)) {
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", rest)) => {
                Place::Postgres(super::postgres::Target::parse(rest)?.into())
            }
            #[cfg(feature = "sqlite")]
            None if !Self::may_hold_password(text.as_ref()) => {
                Place::File(super::sqlite::LedgerFile::at(text.as_ref())?.into())
            }
            _ => return Err(Error::invalid(EXPECTED)),
        };
        Ok(Self(place))
    }

    /// Whether `text` looks like a database's login, however mistyped, and so must not be shown.
    ///
    /// ```
    /// use ilp_stream_ledger::Location;
    ///
    /// assert!(Location::may_hold_password("postgres:/ann:secret@db/books"));
    /// assert!(Location::may_hold_password("user=ann password = secret"));
    /// assert!(!Location::may_hold_password("backups/books-12:00.db"));
    /// ```
    pub fn may_hold_password(text: impl AsRef<OsStr>) -> bool {
        // What is on the disk has its name for a reason, so only the rest is judged.
        let path = Path::new(text.as_ref());
        let there = path.ancestors().find(|it| it.exists()).unwrap_or(Path::new(""));
        let rest = path.strip_prefix(there).unwrap_or(path).to_string_lossy().to_lowercase();
        let is_before = |mark, later| rest.split_once(mark).is_some_and(|it| it.1.contains(later));
        rest.contains('=')
            || [(':', '@'), (':', '/'), ('@', '/')].into_iter().any(|(a, b)| is_before(a, b))
            || (rest.contains("postgres") && rest.contains(':'))
    }

    /// The absolute path of a SQLite ledger.
    pub fn path(&self) -> Option<&Path> {
        match &self.0 {
            #[cfg(feature = "sqlite")]
            Place::File(file) => Some(&file.path),
            #[cfg(feature = "postgres")]
            Place::Postgres(_) => None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            #[cfg(feature = "sqlite")]
            Place::File(file) => file.path.display().fmt(f),
            #[cfg(feature = "postgres")]
            Place::Postgres(target) => target.fmt(f),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
