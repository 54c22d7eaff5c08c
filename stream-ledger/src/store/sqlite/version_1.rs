//! Reads a ledger of schema 1 as it is, and migrates it.

use std::time::Duration;

use rusqlite::Connection;

use super::{
    begin, commit,
    open::{self, BUSY_TIMEOUT, NEW_TABLES},
    query, read, tables,
};
use crate::{
    Error, Sums,
    books::Account,
    store::{SCHEMA_VERSION, announce_migration, rows},
};

/// How long to wait for another process's migration.
const MIGRATION_WAIT: Duration = Duration::from_secs(600);

/// A void share is covered if a packet that stands was booked while it still counted.
pub(super) const PACKET: &str = "
    p.id, p.tag, p.asset_code, p.asset_scale, p.amount, p.void, p.booked_at, p.condition,
    p.packet_id, p.receipt_nonce, NULL, NULL,
    CASE WHEN p.void THEN (
        SELECT group_concat(r.amount) FROM receipts r
        WHERE r.condition = p.condition AND EXISTS (
            SELECT 1 FROM receipts later
            WHERE later.counter = r.counter AND later.voided_after IS NULL
                AND later.serial BETWEEN r.serial AND r.voided_after))
    END";

/// One transaction, so a kill leaves the ledger whole in one schema or the other.
pub(super) fn migrate(connection: &mut Connection) -> Result<(), Error> {
    connection.busy_timeout(MIGRATION_WAIT)?;
    let transaction = begin(connection)?;
    if open::version(&transaction)? == 1 {
        announce_migration();
        transaction.execute_batch(NEW_TABLES)?;
        add_up(&transaction)?;
        let last_packet = read::last_packet(&transaction)?.to_string();
        let changes = include_str!("from_version_1.sql").replace("{last_packet}", &last_packet);
        transaction.execute_batch(&changes)?;
        transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
    }
    commit(transaction)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // The log is now as large as the ledger. If a reader holds this up, a later commit shrinks it.
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").ok();
    Ok(())
}

/// Gives this connection a table of totals outside the file, unless it has one.
pub(super) fn add_up_for_reading(connection: &mut Connection) -> Result<(), Error> {
    if connection.table_exists(Some("temp"), "totals")? {
        return Ok(());
    }
    let transaction = connection.transaction()?;
    transaction.execute_batch(
        "CREATE TEMP TABLE totals (
             tag, asset_code, asset_scale, received, packets, void, void_packets, covered,
             PRIMARY KEY (tag, asset_code, asset_scale))",
    )?;
    add_up(&transaction)?;
    Ok(transaction.commit()?)
}

/// Adds up here, since SQLite's `sum` overflows at 63 bits.
fn add_up(connection: &Connection) -> Result<(), Error> {
    let save = |total: Option<(Account, Sums)>| {
        total.map_or(Ok(()), |(account, sums)| tables::save_sums(connection, &account, sums))
    };
    let mut current = None;
    let sql = format!("SELECT {PACKET} FROM packets p ORDER BY tag, asset_code, asset_scale");
    query(connection, &sql, [], |row| {
        let (_, packet) = rows::packet(row)?;
        let account = Account::new(packet.tag.as_deref(), &packet.asset);
        save(current.take_if(|(current, _)| *current != account))?;
        current.get_or_insert((account, Sums::default())).1 += Sums::from(&packet);
        Ok(())
    })?;
    save(current)
}
