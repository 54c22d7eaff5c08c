//! Makes the tables of a new ledger, and brings those of an older one up to date.

use std::time::Duration;

use rusqlite::Connection;

use super::{
    Opened,
    header::APPLICATION_ID,
    open::{BUSY_TIMEOUT, version},
};
use crate::{
    Error, Sums,
    books::Account,
    store::{
        SCHEMA_VERSION, announce_migration,
        rows::{self, Columns},
        sql::Statement,
        tables,
    },
};

const VERSION_2_TABLES: &str = include_str!("schema.sql");

/// How long to wait for another process's migration.
const MIGRATION_WAIT: Duration = Duration::from_secs(600);

/// A void share is covered if a packet that stands was booked while it still counted.
const VERSION_1_PACKET: &str = "
    p.id, p.tag, p.asset_code, p.asset_scale, p.amount, p.void, p.booked_at, p.condition,
    p.packet_id, p.receipt_nonce, NULL, NULL,
    CASE WHEN p.void THEN (
        SELECT group_concat(r.amount) FROM receipts r
        WHERE r.condition = p.condition AND EXISTS (
            SELECT 1 FROM receipts later
            WHERE later.counter = r.counter AND later.voided_after IS NULL
                AND later.serial BETWEEN r.serial AND r.voided_after))
    END";

/// Gives `false` if another process was first. It runs before the switch to WAL, so that the file's
/// own header names it a ledger from the start.
pub(super) fn create(connection: &Connection) -> Result<bool, Error> {
    connection.execute_batch("BEGIN IMMEDIATE")?;
    if version(connection)? != 0 {
        return Ok(false);
    }
    connection.execute_batch(include_str!("packets.sql"))?;
    connection.execute_batch(VERSION_2_TABLES)?;
    connection.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION_ID))?;
    to_version_3(connection)?;
    Ok(connection.execute_batch("COMMIT").map(|()| true)?)
}

/// One transaction, so a kill leaves the ledger whole in one schema or the other.
pub(super) fn migrate(db: &Opened) -> Result<(), Error> {
    let connection = &db.connection;
    connection.busy_timeout(MIGRATION_WAIT)?;
    db.lock()?;
    let version = version(connection)?;
    if version < SCHEMA_VERSION {
        announce_migration();
        if version < 2 {
            to_version_2(db)?;
        }
        to_version_3(connection)?;
    }
    db.end()?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // The log is now as large as the ledger. If a reader holds this up, a later commit shrinks it.
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").ok();
    Ok(())
}

/// It adds the totals up here, since SQLite's `sum` overflows at 63 bits.
fn to_version_2(db: &Opened) -> Result<(), Error> {
    db.connection.execute_batch(VERSION_2_TABLES)?;
    let (mut total, mut last_packet) = (None::<(Account, Sums)>, 0);
    let sql =
        format!("SELECT {VERSION_1_PACKET} FROM packets p ORDER BY tag, asset_code, asset_scale");
    db.scan(&Statement::new(sql, Vec::new()), |row| {
        let (id, packet) = rows::packet(&mut Columns(&row))?;
        let account = Account::new(packet.tag.as_deref(), &packet.asset);
        db.run(&tables::save_sums(total.take_if(|(current, _)| *current != account)))?;
        total.get_or_insert((account, Sums::default())).1 += Sums::from(&packet);
        last_packet = id.max(last_packet);
        Ok(())
    })?;
    db.run(&tables::save_sums(total))?;
    let changes =
        include_str!("to_version_2.sql").replace("{last_packet}", &last_packet.to_string());
    Ok(db.connection.execute_batch(&changes)?)
}

fn to_version_3(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(include_str!("to_version_3.sql"))?;
    connection.pragma_update(None, "user_version", SCHEMA_VERSION)
}
