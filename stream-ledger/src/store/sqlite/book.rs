//! Bookings and voids, each call in one transaction.

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, ffi, params};

use crate::ledger::{
    entry::{BatchId, Entry, ReceiptTotals, Void},
    receipts::{Counter, Tally},
    store::{StoreError, amount},
    text::to_sql,
};

pub(super) fn book(
    connection: &mut Connection,
    batch: BatchId,
    entries: &[Entry],
) -> Result<Vec<Option<ReceiptTotals>>, StoreError> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let counters = Tally::keys(entries)
        .into_iter()
        .map(|key| Ok((key, load_counter(&transaction, key.as_bytes())?)));
    let mut tally = Tally::new(counters.collect::<Result<_, StoreError>>()?);
    let mut insert = transaction.prepare_cached(
        "INSERT INTO packets (condition, packet_id, amount, asset_code, asset_scale, tag,
                              receipt_nonce, booked_at, batch)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (condition) DO NOTHING",
    )?;
    let mut outcomes = Vec::with_capacity(entries.len());
    for entry in entries {
        let inserted = insert.execute(params![
            entry.condition,
            entry.packet_id,
            entry.amount.to_string(),
            to_sql(entry.asset.code()),
            entry.asset.scale(),
            entry.tag.as_deref().map(to_sql),
            entry.receipt_nonce,
            entry.time.unix_millis(),
            batch.0,
        ])?;
        outcomes.push((inserted == 1).then(|| tally.add(entry)));
    }
    drop(insert);
    for line in &tally.lines {
        let (amount, total) = (line.amount.to_string(), line.total.to_string());
        transaction
            .prepare_cached("INSERT INTO receipts VALUES (?, ?, ?, ?, ?, NULL)")?
            .execute(params![line.key.as_bytes(), line.serial, line.condition, amount, total])?;
    }
    for (key, counter) in &tally.counters {
        save_counter(&transaction, key.as_bytes(), counter)?;
    }
    commit(transaction).map(|()| outcomes)
}

pub(super) fn void(connection: &mut Connection, voids: &[Void]) -> Result<u64, StoreError> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // A commit whose sync failed may lie in the log, where recovery would find it. Any write
    // overwrites it, and also shows that the disk has room.
    let version = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    StoreError::check_version(version)?;
    transaction.pragma_update(None, "user_version", version)?;
    let mut count = 0;
    for void in voids {
        let marked = transaction
            .prepare_cached(
                "UPDATE packets SET void = 1
                 WHERE condition = ? AND batch = coalesce(?, batch) AND NOT void",
            )?
            .execute(params![void.condition, void.batch.map(|batch| batch.0)])?;
        if marked == 1 {
            count += 1;
            void_shares(&transaction, &void.condition)?;
        }
    }
    commit(transaction).map(|()| count)
}

fn void_shares(connection: &Connection, condition: &[u8]) -> Result<(), StoreError> {
    let shares: Vec<(Vec<u8>, String, String)> = connection
        .prepare_cached(
            "UPDATE receipts SET voided_after =
                 (SELECT serial FROM receipt_counters c WHERE c.counter = receipts.counter)
             WHERE condition = ?
             RETURNING counter, amount,
                 (SELECT booked FROM receipt_counters c WHERE c.counter = receipts.counter)",
        )?
        .query_map([condition], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    for (key, share, booked) in shares {
        let booked = amount::<u128>(&booked)?.saturating_sub(amount(&share)?);
        connection
            .prepare_cached("UPDATE receipt_counters SET booked = ? WHERE counter = ?")?
            .execute(params![booked.to_string(), key])?;
    }
    Ok(())
}

fn load_counter(connection: &Connection, key: &[u8]) -> Result<Counter, StoreError> {
    let row: Option<(i64, String, String)> = connection
        .prepare_cached(
            "SELECT serial, booked, coalesce(
                 (SELECT total FROM receipts WHERE counter = ?1 AND voided_after IS NULL
                  ORDER BY serial DESC LIMIT 1), '0')
             FROM receipt_counters WHERE counter = ?1",
        )?
        .query_row([key], |row| row.try_into())
        .optional()?;
    let Some((serial, booked, signed)) = row else { return Ok(Counter::default()) };
    Ok(Counter { serial, booked: amount(&booked)?, signed: amount(&signed)? })
}

fn save_counter(connection: &Connection, key: &[u8], counter: &Counter) -> rusqlite::Result<usize> {
    connection
        .prepare_cached("INSERT OR REPLACE INTO receipt_counters VALUES (?, ?, ?)")?
        .execute(params![key, counter.serial, counter.booked.to_string()])
}

/// The commit record is the last thing written, so a failed write leaves none. A failed sync may.
fn commit(transaction: Transaction<'_>) -> Result<(), StoreError> {
    transaction.commit().map_err(|error| {
        match error.sqlite_error().map(|e| e.extended_code.get()) {
            Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE | ffi::SQLITE_BUSY) => error.into(),
            _ => StoreError::from(error).in_doubt(),
        }
    })
}
