//! Ties a ledger's file to its write-ahead log. SQLite itself takes a file without its log for whole,
//! and applies any log to any file.
//!
//! Before the first commit of a log, the row of the table `log` gets a new generation and the file's
//! `home`. A checkpoint puts that into the file, and the log's first commit clears `home` again. So
//! the file has a `home` only when it is read without the log that it needs, and the log knows the
//! generation of the file that it belongs to.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{
    Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior, config::DbConfig,
};

use super::{header, open::version};
use crate::{Error, books::now, store::SCHEMA_VERSION};

/// How often a checkpoint is tried while readers hold it up, a millisecond apart.
const CHECKPOINT_TRIES: usize = 10;

struct Mark {
    begun: i64,
    complete: i64,
    home: Option<String>,
}

/// `None` for a ledger of another schema.
fn read_mark(connection: &Connection) -> rusqlite::Result<Option<Mark>> {
    if version(connection)? != SCHEMA_VERSION {
        return Ok(None);
    }
    connection.query_row("SELECT begun, complete, home FROM log", [], |row| {
        Ok(Some(Mark { begun: row.get(0)?, complete: row.get(1)?, home: row.get(2)? }))
    })
}

/// The side file with this suffix, which lies beside the file itself and not beside a link to it.
pub(super) fn side_file(path: &Path, suffix: &str) -> PathBuf {
    let mut name = fs::canonicalize(path).unwrap_or_else(|_| path.into()).into_os_string();
    name.push(suffix);
    name.into()
}

fn has_log(path: &Path) -> bool {
    fs::metadata(side_file(path, "-wal")).is_ok_and(|log| log.len() > 0)
}

/// Tells a file from its copies, by its inode and time of birth. A restart may change its device.
pub(super) fn fingerprint(path: &Path) -> u64 {
    let inode = header::identity(path).map_or(0, |(_, inode)| inode);
    let born = fs::metadata(path).and_then(|file| file.created()).ok();
    let born = born.and_then(|at| at.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    inode.reverse_bits() ^ born.as_nanos() as u64
}

fn home(connection: &Connection) -> String {
    let path = connection.path().unwrap_or_default();
    format!("{:x} {path}", fingerprint(path.as_ref()))
}

/// Whether the file then has every commit of the log.
fn checkpoint(connection: &Connection, mode: &str) -> rusqlite::Result<bool> {
    connection.prepare_cached(&format!("PRAGMA wal_checkpoint({mode})"))?.query_row([], |row| {
        let (frames, copied): (i64, i64) = (row.get(1)?, row.get(2)?);
        Ok(frames >= 0 && frames == copied)
    })
}

/// Marks the file if the next commit is the first that it will lack.
pub(super) fn before_write(connection: &Connection) -> Result<(), Error> {
    // A mark that is set shows that another process is in the middle of this.
    if checkpoint(connection, "NOOP")? && read_mark(connection)?.is_some_and(|it| it.home.is_none())
    {
        begin_generation(connection)?;
    }
    Ok(())
}

fn begin_generation(connection: &Connection) -> rusqlite::Result<()> {
    let values = (now().unix_millis(), home(connection));
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    let set = "UPDATE log SET begun = max(begun + 1, ?), home = ? RETURNING begun";
    let begun: i64 = transaction.query_row(set, values, |row| row.get(0))?;
    transaction.commit()?;
    let (mut is_complete, mut tries) = (checkpoint(connection, "PASSIVE")?, 1);
    while !is_complete && tries < CHECKPOINT_TRIES {
        std::thread::sleep(Duration::from_millis(1));
        (is_complete, tries) = (checkpoint(connection, "PASSIVE")?, tries + 1);
    }
    let clear = "UPDATE log SET complete = iif(?2, ?1, complete), home = NULL WHERE begun = ?1";
    connection.execute(clear, (begun, is_complete)).map(drop)
}

/// Gives the books another id, since they may lack packets.
pub(super) fn renew(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute("UPDATE books SET seed = random()", []).map(drop)
}

fn stale_log(path: &Path) -> Error {
    Error::refused(format_args!(
        "its file was replaced, and does not belong with the log {}; stop all that use it, move it \
         away, delete its -wal and -shm files, and put it back with `ilp-stream restore`",
        side_file(path, "-wal").display()
    ))
}

/// Refuses a snapshot, as `VACUUM INTO` writes one, that lies beside a log. SQLite need not have
/// the file open. The log is looked at first, since a file is switched before it gets one.
pub(super) fn check_header(path: &Path) -> Result<(), Error> {
    if has_log(path) && header::is_snapshot(path)? { Err(stale_log(path)) } else { Ok(()) }
}

/// Refuses a file of another generation than its log's. The connection then never folds that log in.
pub(super) fn check_generation(connection: &Connection, path: &Path) -> Result<(), Error> {
    let checked = check_header(path).and_then(|()| {
        // Others may begin generations meanwhile, so the file's is read between two of the log's.
        let Some(before) = read_mark(connection)? else { return Ok(()) };
        let (Some(alone), Some(after)) = (generation_alone(path), read_mark(connection)?) else {
            return Ok(());
        };
        if (before.complete..=after.begun).contains(&alone) { Ok(()) } else { Err(stale_log(path)) }
    });
    if checked.is_err() {
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    }
    checked
}

/// Reads the file without its log. `None` if a checkpoint is under way or was cut short.
fn generation_alone(path: &Path) -> Option<i64> {
    let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let alone = Connection::open_with_flags(format!("file:{name}?immutable=1"), flags).ok()?;
    Some(read_mark(&alone).ok()?.map_or(0, |mark| mark.begun))
}

/// Refuses a file that has left its log behind, and renews the id of one that may be older than it
/// was. It does what it can on a file that cannot be written, which answers no doubt query.
pub(super) fn on_open(connection: &Connection, path: &Path) -> Result<(), Error> {
    let Some(Mark { home: marked, .. }) = read_mark(connection)? else { return Ok(()) };
    let mended = match marked {
        _ if header::is_snapshot(path)? => {
            renew(connection).and_then(|()| connection.execute_batch("UPDATE log SET home = NULL"))
        }
        None => Ok(()),
        // A process was killed while it marked the file, or is doing so now.
        Some(_) if has_log(path) => begin_generation(connection),
        // That kill can leave this too, so it proves no loss.
        Some(marked) if marked == home(connection) => {
            tracing::warn!("the ledger's -wal file is gone, and its last commits may be lost");
            renew(connection).and_then(|()| begin_generation(connection))
        }
        Some(_) => {
            return Err(Error::refused(
                "it was moved or copied without its -wal file, which has its last commits; put \
                 that beside it, or go on without them with `ilp-stream restore --from`",
            ));
        }
    };
    match mended {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::ReadOnly) => Ok(()),
        mended => Ok(mended?),
    }
}
