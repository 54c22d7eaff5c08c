//! Opens or creates the file, and changes no byte of one that is not ours.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, config::DbConfig};

use super::header::{self, APPLICATION_ID, Header};
use crate::{
    Error,
    store::{Access, SCHEMA_VERSION, Schema},
};

/// How long a commit waits for another process's lock before its packets are rejected.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// What both a new ledger and a migrated one get.
pub(super) const NEW_TABLES: &str =
    concat!(include_str!("schema.sql"), include_str!("../../journal/sqlite.sql"));

pub(super) fn open(path: &Path, access: Access) -> Result<(Connection, Schema), Error> {
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    match (header::check(path)?, access) {
        (Header::Absent, Access::Create) => flags |= OpenFlags::SQLITE_OPEN_CREATE,
        (Header::Absent, _) => return Err(Error::missing()),
        (Header::Ours, _) => {}
    }
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(64);
    // A newer version may be in the log alone, and closing would copy that into the file.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    if access == Access::Create && version(&connection)? == 0 {
        create(&mut connection)?;
    }
    let schema = Schema::of(version(&connection)?)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    // Conditions are random, so each batch dirties index pages all over the file.
    connection.execute_batch(
        "PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 8000;
         PRAGMA journal_size_limit = 67108864",
    )?;
    if access != Access::Read {
        switch_to_wal(&connection)?;
    }
    Ok((connection, schema))
}

pub(super) fn version(connection: &Connection) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Runs before the switch to WAL, so that the file's own header names it from the start.
fn create(connection: &mut Connection) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if version(&transaction)? == 0 {
        transaction.execute_batch(include_str!("packets.sql"))?;
        transaction.execute_batch(NEW_TABLES)?;
        transaction.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION_ID))?;
        transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
    }
    transaction.commit()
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
            switched => return switched,
        }
    }
}
