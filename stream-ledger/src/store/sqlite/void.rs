//! Marks bookings void in one transaction.

use ilp_stream_tokio::Condition;
use rusqlite::{Connection, params};

use super::{begin, commit, execute, invoices, query, tables};
use crate::{
    BookingId, Error, Sums,
    books::{CounterKey, Reversal, VoidShare, now},
    store::rows,
};

const MARK: &str = "
    UPDATE packets SET void = 1 WHERE condition = ? AND batch = coalesce(?, batch) AND NOT void
    RETURNING id, condition, tag, asset_code, asset_scale, amount, receipt_nonce, shares";

/// A counter's void shares, from the start of the last run that begins below a serial.
const EARLIER_SHARES: &str = "
    SELECT serial, s.amount, total_before, packet, voided_after, covered, tag, asset_code, asset_scale
    FROM void_shares s JOIN packets p ON p.id = s.packet
    WHERE counter = ?1 AND serial >= coalesce((
        SELECT serial FROM void_shares a WHERE counter = ?1 AND serial < ?2 AND NOT EXISTS (
            SELECT 1 FROM void_shares b WHERE b.counter = ?1 AND b.serial = a.serial - 1)
        ORDER BY serial DESC LIMIT 1), ?2)";

pub(super) fn void(
    connection: &mut Connection,
    voids: &[BookingId],
) -> Result<Vec<Condition>, Error> {
    let transaction = begin(connection)?;
    // A commit whose sync failed may lie in the log, where recovery would find it. Any write
    // overwrites it.
    execute(&transaction, "REPLACE INTO ballast VALUES (1, randomblob(16))", [])?;
    let mut packets = Vec::new();
    for void in voids {
        let key = (void.condition.as_bytes(), void.batch.map(|batch| batch.0));
        packets.extend(query(&transaction, MARK, key, rows::void_packet)?);
    }
    for packet in &packets {
        tables::announce_packets(&transaction, "void", (packet.id, packet.id))?;
    }
    let mut reversal = Reversal::new(&packets);
    for (key, lowest) in reversal.counters() {
        revise_counter(&transaction, &mut reversal, key, lowest)?;
    }
    for (account, change) in &reversal.totals {
        let before = tables::load_sums(&transaction, account)?;
        let sums = Sums {
            received: before.received.saturating_sub(change.void),
            packets: before.packets.saturating_sub(change.void_packets),
            void: before.void.saturating_add(change.void),
            void_packets: before.void_packets.saturating_add(change.void_packets),
            covered: before.covered.saturating_add_signed(change.covered),
        };
        tables::save_sums(&transaction, account, sums)?;
    }
    for tag in reversal.tags() {
        let Some(mut invoice) = invoices::load(&transaction, tag)? else { continue };
        let has_new_status = reversal.revise_invoice(&mut invoice, now());
        invoices::save(&transaction, &invoice)?;
        if has_new_status {
            invoices::announce(&transaction, &invoice)?;
        }
    }
    commit(transaction).map(|()| packets.iter().map(|packet| packet.condition).collect())
}

fn revise_counter(
    connection: &Connection,
    reversal: &mut Reversal<'_>,
    key: &CounterKey,
    lowest: i64,
) -> Result<(), Error> {
    let mut counter = tables::load_counter(connection, key)?;
    let earlier = query(connection, EARLIER_SHARES, (key.as_bytes(), lowest), |row| {
        rows::void_share(row, key)
    })?;
    for void in reversal.revise_counter(key, &mut counter, earlier) {
        let VoidShare { share, packet, voided_after, is_covered } = void;
        let (amount, before) = (share.amount.to_string(), share.total_before.to_string());
        let values =
            params![key.as_bytes(), share.serial, amount, before, packet, voided_after, is_covered];
        execute(connection, "REPLACE INTO void_shares VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
    }
    tables::save_counter(connection, key, counter)
}
