//! Opens or creates the file, and changes no byte of one that is not ours.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, TransactionBehavior, config::DbConfig};

use crate::ledger::store::{IfMissing, SCHEMA_VERSION, StoreError};

const APPLICATION_ID: [u8; 4] = *b"ILPS";

/// How long a commit waits for another process's lock before its packets are rejected.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) fn open(path: &Path, if_missing: IfMissing) -> Result<Connection, StoreError> {
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    match (check_header(path)?, if_missing) {
        (Header::Absent, IfMissing::Fail) => return Err(StoreError::missing()),
        (Header::Absent, IfMissing::Create) => flags |= OpenFlags::SQLITE_OPEN_CREATE,
        (Header::Ours, _) => {}
    }
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // A newer version may be in the log alone, and closing would copy that into the file.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    if if_missing == IfMissing::Create && version(&connection)? == 0 {
        create(&mut connection)?;
    }
    StoreError::check_version(version(&connection)?)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    if if_missing == IfMissing::Create {
        // Conditions are random, so each batch dirties index pages all over the file.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA cache_size = -65536;
             PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864",
        )?;
    }
    Ok(connection)
}

enum Header {
    Absent,
    Ours,
}

/// SQLite may replay a journal or make side files as soon as it reads, so this looks first.
fn check_header(path: &Path) -> Result<Header, StoreError> {
    let failed = |error: io::Error| StoreError::Failed(error.to_string());
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Header::Absent),
        Ok(found) if !found.is_file() => {
            return Err(StoreError::Refused("it is not a regular file".into()));
        }
        other => other.map_err(failed)?,
    };
    let mut header = Vec::new();
    File::open(path).and_then(|file| file.take(100).read_to_end(&mut header)).map_err(failed)?;
    let field = |at: usize| header.get(at..)?.first_chunk::<4>().copied();
    match (field(60), field(68)) {
        _ if header.is_empty() => Ok(Header::Absent),
        (Some(version), Some(APPLICATION_ID)) if header.starts_with(b"SQLite format 3\0") => {
            StoreError::check_version(i32::from_be_bytes(version)).map(|()| Header::Ours)
        }
        _ => Err(StoreError::foreign()),
    }
}

fn version(connection: &Connection) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Runs before the switch to WAL, so that the file's own header names it from the start.
fn create(connection: &mut Connection) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if version(&transaction)? == 0 {
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION_ID))?;
        transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
    }
    transaction.commit()
}
