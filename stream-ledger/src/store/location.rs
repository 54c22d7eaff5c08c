//! Where a ledger is.

use std::{
    ffi::OsStr,
    fmt,
    path::{Path, PathBuf},
};

use crate::Error;

/// A SQLite file or a PostgreSQL database. It displays without user and password.
#[derive(Clone)]
pub struct Location(pub(super) Place);

#[derive(Clone)]
pub(super) enum Place {
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code, reason = "parsing refuses files"))]
    File(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<super::postgres::Target>),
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
        let place = match lossy.trim().split_once("://") {
            Some((scheme, rest))
                if matches!(&*scheme.to_lowercase(), "postgres" | "postgresql") =>
            {
                database(rest)
            }
            None if !Self::may_hold_password(text.as_ref()) => file(text.as_ref()),
            _ => Err(Error::invalid(
                "it must be a postgres://USER:PASSWORD@HOST/DATABASE URL, or the path of a file \
                 whose name does not look like a database's login",
            )),
        };
        place.map(Self)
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
            Place::File(path) => Some(path),
            #[cfg(feature = "postgres")]
            Place::Postgres(_) => None,
        }
    }
}

/// SQLite gives some relative names, such as `:memory:`, a meaning of their own.
#[cfg(feature = "sqlite")]
fn file(path: &OsStr) -> Result<Place, Error> {
    std::path::absolute(path).map(Place::File).map_err(Error::invalid)
}

#[cfg(not(feature = "sqlite"))]
fn file(_: &OsStr) -> Result<Place, Error> {
    Err(Error::invalid("a file needs the feature `sqlite` of ilp-stream-ledger"))
}

#[cfg(feature = "postgres")]
fn database(url: &str) -> Result<Place, Error> {
    super::postgres::Target::parse(url).map(|target| Place::Postgres(Box::new(target)))
}

#[cfg(not(feature = "postgres"))]
fn database(_: &str) -> Result<Place, Error> {
    Err(Error::invalid("a postgres:// URL needs the feature `postgres` of ilp-stream-ledger"))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::File(path) => path.display().fmt(f),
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
