//! The rows that several kinds of transaction read and write.

use rusqlite::{Connection, params};

use super::{execute, query};
use crate::{
    Error, Sums,
    books::{Account, Counter, CounterKey, now},
    store::{rows, text::to_sql},
};

pub(super) fn load_counter(connection: &Connection, key: &CounterKey) -> Result<Counter, Error> {
    let sql = "SELECT serial, booked, signed FROM receipt_counters WHERE counter = ?";
    Ok(query(connection, sql, [key.as_bytes()], rows::counter)?.pop().unwrap_or_default())
}

pub(super) fn save_counter(
    connection: &Connection,
    key: &CounterKey,
    Counter { serial, booked, signed }: Counter,
) -> Result<(), Error> {
    let values = params![key.as_bytes(), serial, booked.to_string(), signed.to_string()];
    execute(connection, "REPLACE INTO receipt_counters VALUES (?, ?, ?, ?)", values).map(drop)
}

pub(super) fn load_sums(connection: &Connection, account: &Account) -> Result<Sums, Error> {
    let sql = "SELECT received, packets, void, void_packets, covered FROM totals
               WHERE tag = ? AND asset_code = ? AND asset_scale = ?";
    let key = (to_sql(&account.tag), to_sql(&account.code), account.scale);
    Ok(query(connection, sql, key, rows::sums)?.pop().unwrap_or_default())
}

pub(super) fn save_sums(
    connection: &Connection,
    account: &Account,
    sums: Sums,
) -> Result<(), Error> {
    let values = params![
        to_sql(&account.tag),
        to_sql(&account.code),
        account.scale,
        sums.received.to_string(),
        sums.packets.cast_signed(),
        sums.void.to_string(),
        sums.void_packets.cast_signed(),
        sums.covered.to_string(),
    ];
    execute(connection, "REPLACE INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values).map(drop)
}

/// Adds an event of `kind` for the packets with the ids from `first` to `last`.
pub(super) fn announce_packets(
    connection: &Connection,
    kind: &str,
    (first, last): (i64, i64),
) -> Result<(), Error> {
    let sql =
        "INSERT INTO events (happened_at, kind, first_packet, last_packet) VALUES (?, ?, ?, ?)";
    execute(connection, sql, (now().unix_millis(), kind, first, last)).map(drop)
}
