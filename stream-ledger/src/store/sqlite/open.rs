//! Opens or creates the file, and changes no byte of one that is not ours.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

use super::{
    file,
    header::{self, Header},
    log, migrate,
};
use crate::{
    Error,
    store::{Opening, known_schema},
};

/// How long a commit waits for another process's lock before its packets are rejected.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// Before 3.51.3, a checkpoint beside another connection's commit could corrupt a file. Another
/// crate of the program can hold SQLite back, as sqlx 0.8 does, and PostgreSQL still works then.
const OLDEST_SQLITE: i32 = 3_051_003;

/// Gives the connection, and the schema that it found.
pub(super) fn open(path: &Path, opening: Opening) -> Result<(Connection, i32), Error> {
    if rusqlite::version_number() < OLDEST_SQLITE {
        return Err(Error::refused(format_args!(
            "this program was built with SQLite {}, and a ledger is safe only from 3.51.3 on; run \
             `cargo update libsqlite3-sys`, after upgrading what holds that back, such as sqlx 0.8",
            rusqlite::version()
        )));
    }
    match (header::check(path)?, opening) {
        (Header::Absent, Opening::New) => file::create(path)?,
        (Header::Absent, _) => return Err(Error::missing(path.display())),
        (Header::Ours, Opening::New) => return Err(Error::exists(path.display())),
        (Header::Ours, _) => log::check_header(path)?,
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(64);
    // A newer version may be in the log alone, and closing would copy that into the file.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    if opening == Opening::New && !migrate::create(&connection)? {
        return Err(Error::exists(path.display()));
    }
    let schema = opening.accept(known_schema(version(&connection)?)?)?;
    log::check_generation(&connection, path)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    // Conditions are random, so each batch dirties index pages all over the file.
    connection.execute_batch(
        "PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 8000;
         PRAGMA journal_size_limit = 67108864",
    )?;
    if opening != Opening::New {
        log::on_open(&connection, path)?;
    }
    switch_to_wal(&connection)?;
    // Only a read opens the log, and a write begins with a checkpoint, which needs it open.
    version(&connection)?;
    Ok((connection, schema))
}

pub(super) fn version(connection: &Connection) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// The switch raises a read lock to a write lock, for which SQLite never waits by itself.
fn switch_to_wal(connection: &Connection) -> rusqlite::Result<()> {
    let began = Instant::now();
    loop {
        match connection.execute_batch("PRAGMA journal_mode = WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && began.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            // A backup is not in WAL mode, and can be read without the right to write.
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::ReadOnly) => return Ok(()),
            switched => return switched,
        }
    }
}
