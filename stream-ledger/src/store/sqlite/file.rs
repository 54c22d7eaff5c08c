//! The ledger's file: made for its owner alone, and told from any that later has its name.

use std::{
    ffi::OsString,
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

/// Shows other processes that a writer of journals is alive. It is a file beside the ledger, which
/// the operating system unlocks when the process dies.
pub(crate) struct WriterLock {
    path: PathBuf,
    _file: File,
}

impl WriterLock {
    /// Also removes the files of writers that were killed. The caller has the ledger's write lock,
    /// so no other writer is between making its file and locking it.
    pub(crate) fn take(ledger: &LedgerFile, writer: i32) -> io::Result<Self> {
        let (folder, prefix) = Self::place(ledger)?;
        // A folder may allow writing and no listing, and the files that stay there do no harm.
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let rest = name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes());
            let number = rest.and_then(|it| str::from_utf8(it).ok()?.strip_suffix(".lock"));
            if number.is_some_and(|it| it.parse::<i32>().is_ok()) && !is_locked(&entry.path()) {
                fs::remove_file(entry.path()).ok();
            }
        }
        let path = Self::path(ledger, writer)?;
        let file = private_file().read(true).create(true).truncate(false).open(&path)?;
        file.lock_shared().map(|()| Self { path, _file: file })
    }

    pub(crate) fn is_held(ledger: &LedgerFile, writer: i32) -> bool {
        Self::path(ledger, writer).map_or(true, |path| is_locked(&path))
    }

    fn path(ledger: &LedgerFile, writer: i32) -> io::Result<PathBuf> {
        let (folder, mut name) = Self::place(ledger)?;
        name.push(format!("{writer}.lock"));
        Ok(folder.join(name))
    }

    /// The folder, and how the names begin. Every name of the ledger leads to the same.
    fn place(ledger: &LedgerFile) -> io::Result<(PathBuf, OsString)> {
        let mut path = fs::canonicalize(&ledger.path)?;
        let mut prefix = path.file_name().unwrap_or_default().to_owned();
        prefix.push("-payer-");
        path.pop();
        Ok((path, prefix))
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => file.try_lock().is_err(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// Options to write a file which, if they create it, only its owner can open.
fn private_file() -> OpenOptions {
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
