//! Copies a ledger into a new file, and looks for damage.

use std::{
    fs::{self, File},
    path::Path,
    sync::mpsc,
    thread,
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags};
use tempfile::NamedTempFile;

use super::{
    file,
    header::{self, Header},
    log,
    open::{self, BUSY_TIMEOUT},
};
use crate::{Error, store::Opening};

/// How long a receiver looks for damage before it starts. Payers wait meanwhile.
const INSPECTION_TIME: Duration = Duration::from_secs(1);

/// Reads the whole file, or as much as it has time for.
pub(super) fn inspect(connection: &Connection) -> Result<(), Error> {
    let (handle, (ended, end)) = (connection.get_interrupt_handle(), mpsc::channel::<()>());
    let checked = thread::scope(|scope| {
        scope.spawn(move || end.recv_timeout(INSPECTION_TIME).map_err(|_| handle.interrupt()));
        let checked = verdict(connection, "PRAGMA quick_check(1)");
        ended.send(()).ok();
        checked
    });
    match checked {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => Ok(()),
        checked => checked?,
    }
}

fn verdict(connection: &Connection, check: &str) -> rusqlite::Result<Result<(), Error>> {
    let found: String = connection.query_row(check, [], |row| row.get(0))?;
    let fault = found.lines().last().unwrap_or_default();
    Ok(if found == "ok" { Ok(()) } else { Err(Error::corrupt(fault)) })
}

pub(crate) fn back_up(ledger: &Path, to: &Path) -> Result<(), Error> {
    copy(&open::open(ledger, Opening::Existing)?.0, to)
}

/// It changes nothing in `backup`, and takes one that lacks its log, which is only older.
pub(crate) fn restore(backup: &Path, to: &Path) -> Result<(), Error> {
    if let Header::Absent = header::check(backup)? {
        return Err(Error::invalid(format_args!("there is no backup at {}", backup.display())));
    }
    log::check_header(backup)?;
    let source = Connection::open_with_flags(backup, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    source.busy_timeout(BUSY_TIMEOUT)?;
    log::check_generation(&source, backup)?;
    copy(&source, to)
}

/// The copy is one snapshot, and gets its name only once it is checked and durable.
fn copy(source: &Connection, to: &Path) -> Result<(), Error> {
    if fs::metadata(to).is_ok_and(|found| found.len() > 0) {
        return Err(Error::invalid(format_args!(
            "{} exists, and was left untouched; move it away with its -wal file, if it has one",
            to.display()
        )));
    }
    let cannot_write = |error: std::io::Error| {
        Error::refused(format_args!("cannot write {}: {error}", to.display())).because(error)
    };
    let folder = to.parent().unwrap_or(to);
    let draft = NamedTempFile::new_in(folder).map_err(cannot_write)?;
    let name = draft.path().as_os_str().as_encoded_bytes();
    source.execute("VACUUM INTO CAST(? AS TEXT)", [name])?;
    verdict(&Connection::open(draft.path())?, "PRAGMA integrity_check(1)")??;
    draft.as_file().sync_all().map_err(cannot_write)?;
    file::create(to)?;
    // A process that still has the former file open keeps this index of its log alive.
    fs::remove_file(log::side_file(to, "-shm")).ok();
    draft.persist(to).map_err(|failed| cannot_write(failed.error))?;
    if cfg!(unix) {
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(cannot_write)?;
    }
    Ok(())
}
