//! The ledger's file: made for its owner alone, and told from any that later has its name.

use std::{
    cell::OnceCell,
    ffi::OsStr,
    fs::{self, File, OpenOptions},
    io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use rusqlite::Connection;

use super::{
    header::{self, Identity},
    log::side_file,
    open,
};
use crate::{Error, store::Opening};

/// A path, and the file that it led to when it was first opened.
pub(crate) struct LedgerFile {
    pub(in crate::store) path: PathBuf,
    identity: OnceLock<Option<Identity>>,
}

impl LedgerFile {
    /// The path is made absolute, since SQLite gives some names, such as `:memory:`, its own meaning.
    pub(in crate::store) fn at(path: &OsStr) -> Result<Self, Error> {
        let path = std::path::absolute(path).map_err(Error::invalid)?;
        Ok(Self { path, identity: OnceLock::new() })
    }

    /// Gives a connection, and the schema that it found.
    pub(super) fn open(self: Arc<Self>, opening: Opening) -> Result<(Opened, i32), Error> {
        self.check()?;
        let (connection, schema) = open::open(&self.path, opening)?;
        self.identity.get_or_init(|| header::identity(&self.path));
        Ok((Opened { connection, file: self, writer_lock: OnceCell::new() }, schema))
    }

    /// Fails for good once the path leads elsewhere. SQLite would go on committing to a file that
    /// nobody opens again, and a retry would find books that lack what was paid.
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.identity.get().is_none_or(|first| *first == header::identity(&self.path)) {
            return Ok(());
        }
        Err(Error::refused(
            "its file was moved, replaced or deleted; put that very file back before going on",
        ))
    }

    /// Also removes the files of writers that were killed. The caller has the ledger's write lock,
    /// so no other writer is between making its file and locking it.
    pub(super) fn add_writer(&self, writer: i32) -> io::Result<WriterLock> {
        let (path, prefix) = (self.lock_of(writer), side_file(&self.path, "-payer-"));
        // A folder may allow writing and no listing, and the files that stay there do no harm.
        for entry in path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
            let other = entry.path();
            let rest = other
                .as_os_str()
                .as_encoded_bytes()
                .strip_prefix(prefix.as_os_str().as_encoded_bytes());
            let number = rest.and_then(|it| str::from_utf8(it).ok()?.strip_suffix(".lock"));
            if number.is_some_and(|it| it.parse::<i32>().is_ok()) && !is_locked(&other) {
                fs::remove_file(other).ok();
            }
        }
        let file = private_file().read(true).create(true).truncate(false).open(&path)?;
        file.lock_shared().map(|()| WriterLock { path, _file: file })
    }

    pub(super) fn has_writer(&self, writer: i32) -> bool {
        is_locked(&self.lock_of(writer))
    }

    fn lock_of(&self, writer: i32) -> PathBuf {
        side_file(&self.path, &format!("-payer-{writer}.lock"))
    }
}

/// A connection, with the file that it has open.
pub(crate) struct Opened {
    pub(super) connection: Connection,
    pub(super) file: Arc<LedgerFile>,
    /// It has one once journals have been written through it.
    pub(super) writer_lock: OnceCell<WriterLock>,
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
pub(super) struct WriterLock {
    path: PathBuf,
    _file: File,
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
    let log = side_file(path, "-wal");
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
    created.map_err(|error| {
        Error::refused(format_args!("cannot create its file: {error}")).because(error)
    })
}
