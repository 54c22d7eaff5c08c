//! Makes the tables of a new ledger, and brings those of an older one up to date.

use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};

use super::{
    begin, commit,
    header::APPLICATION_ID,
    open::{BUSY_TIMEOUT, version},
    query, read, tables,
};
use crate::{
    Error, Sums,
    books::Account,
    store::{SCHEMA_VERSION, announce_migration, rows, steps_from},
};

type Step = fn(&Connection) -> Result<(), Error>;

/// Each leads to the next schema, from schema 1 on.
const STEPS: [Step; SCHEMA_VERSION as usize - 1] =
    [to_version_2, |connection| Ok(connection.execute_batch(VERSION_3_CHANGES)?)];

const VERSION_3_CHANGES: &str =
    concat!(include_str!("to_version_3.sql"), include_str!("../../journal/sqlite_3.sql"));

/// The tables that came with schema 2.
const VERSION_2_TABLES: &str =
    concat!(include_str!("schema.sql"), include_str!("../../journal/sqlite.sql"));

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
pub(super) fn create(connection: &mut Connection) -> Result<bool, Error> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if version(&transaction)? != 0 {
        return Ok(false);
    }
    transaction.execute_batch(include_str!("packets.sql"))?;
    transaction.execute_batch(VERSION_2_TABLES)?;
    transaction.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION_ID))?;
    take_steps(&transaction, 2)?;
    commit(transaction).map(|()| true)
}

/// One transaction, so a kill leaves the ledger whole in one schema or the other.
pub(super) fn migrate(connection: &mut Connection) -> Result<(), Error> {
    connection.busy_timeout(MIGRATION_WAIT)?;
    let transaction = begin(connection)?;
    let version = version(&transaction)?;
    if version < SCHEMA_VERSION {
        announce_migration();
        take_steps(&transaction, version)?;
    }
    commit(transaction)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // The log is now as large as the ledger. If a reader holds this up, a later commit shrinks it.
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").ok();
    Ok(())
}

fn take_steps(connection: &Connection, version: i32) -> Result<(), Error> {
    steps_from(version, &STEPS).iter().try_for_each(|step| step(connection))?;
    Ok(connection.pragma_update(None, "user_version", SCHEMA_VERSION)?)
}

fn to_version_2(connection: &Connection) -> Result<(), Error> {
    connection.execute_batch(VERSION_2_TABLES)?;
    add_up(connection)?;
    let last_packet = read::last_packet(connection)?.to_string();
    let changes = include_str!("to_version_2.sql").replace("{last_packet}", &last_packet);
    Ok(connection.execute_batch(&changes)?)
}

/// Adds up here, since SQLite's `sum` overflows at 63 bits.
fn add_up(connection: &Connection) -> Result<(), Error> {
    let save = |total: Option<(Account, Sums)>| {
        total.map_or(Ok(()), |(account, sums)| tables::save_sums(connection, &account, sums))
    };
    let mut current = None;
    let sql =
        format!("SELECT {VERSION_1_PACKET} FROM packets p ORDER BY tag, asset_code, asset_scale");
    query(connection, &sql, [], |row| {
        let (_, packet) = rows::packet(row)?;
        let account = Account::new(packet.tag.as_deref(), &packet.asset);
        save(current.take_if(|(current, _)| *current != account))?;
        current.get_or_insert((account, Sums::default())).1 += Sums::from(&packet);
        Ok(())
    })?;
    save(current)
}
