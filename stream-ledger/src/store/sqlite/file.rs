//! The ledger's file: made for its owner alone, and told from any that later has its name.

use std::{
    fs::{self, File, OpenOptions},
    io,
    path::{Path, PathBuf},
};

use rusqlite::Connection;

use super::header::{self, Identity};
use crate::Error;

/// The file that a path led to when its ledger was opened.
#[derive(Clone)]
pub(crate) struct LedgerFile {
    path: PathBuf,
    identity: Option<Identity>,
}

impl LedgerFile {
    pub(super) fn at(path: &Path) -> Self {
        Self { path: path.into(), identity: header::identity(path) }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Fails for good once the path leads elsewhere. SQLite would go on committing to a file that
    /// nobody opens again, and a retry would find books that lack what was paid.
    pub(super) fn check(&self) -> Result<(), Error> {
        if header::identity(&self.path) == self.identity {
            return Ok(());
        }
        Err(Error::refused(
            "its file was moved, replaced or deleted; put that very file back before going on",
        ))
    }
}

/// A connection, with the file that it has open.
pub(super) struct Opened {
    pub(super) connection: Connection,
    pub(super) file: LedgerFile,
}

/// The log stays behind when the file is moved, and SQLite then closes without folding it in. The
/// file would lack its last commits, and a payer that followed it would pay those again.
impl Drop for Opened {
    fn drop(&mut self) {
        if !self.file.path.exists() {
            self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").ok();
        }
    }
}

/// Options to write a file which, if they create it, only its owner can open.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// Makes the empty file of a new ledger, or takes over an empty one. SQLite gives its side files the
/// same mode.
pub(super) fn create(path: &Path) -> Result<(), Error> {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    // SQLite would delete it.
    if fs::metadata(&log).is_ok_and(|log| log.len() > 0) {
        return Err(Error::refused(format_args!(
            "{} has the last commits of a ledger that was moved or deleted; move it beside that \
             ledger, or delete it too",
            log.display()
        )));
    }
    let created = match private_file().create_new(true).open(path) {
        #[cfg(unix)]
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
        }
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    };
    created.map_err(|error| Error::refused(format_args!("cannot create its file: {error}")))
}
