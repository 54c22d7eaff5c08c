//! Reports. Each is one statement, and so sees one snapshot.

use ilp_stream_tokio::{Asset, Timestamp};
use rusqlite::{Connection, Row};

use crate::ledger::{
    entry::{Record, Sums, TagTotal},
    store::{ReadError, Sink, StoreError, amount},
    text::from_sql,
};

/// A void share is covered if a packet that stands was booked while it still counted.
const RECORDS: &str = "
    SELECT tag, asset_code, asset_scale, amount, void, booked_at, condition, packet_id,
        receipt_nonce,
        CASE WHEN void THEN (
            SELECT group_concat(r.amount) FROM receipts r
            WHERE r.condition = packets.condition AND EXISTS (
                SELECT 1 FROM receipts later
                WHERE later.counter = r.counter AND later.voided_after IS NULL
                    AND later.serial BETWEEN r.serial AND r.voided_after))
        END
    FROM packets";

pub(super) fn records(connection: &Connection, sink: Sink<'_, Record>) -> Result<(), ReadError> {
    scan(connection, "id", sink)
}

/// Adds up here, since SQLite's `sum` overflows at 63 bits.
pub(super) fn totals(connection: &Connection, sink: Sink<'_, TagTotal>) -> Result<(), ReadError> {
    let mut current: Option<TagTotal> = None;
    scan(connection, "tag, asset_code, asset_scale", &mut |record| {
        let sums = Sums::of(&record);
        match &mut current {
            Some(total) if total.tag == record.tag && total.asset == record.asset => {
                total.sums.add(sums);
                Ok(())
            }
            _ => current
                .replace(TagTotal { tag: record.tag, asset: record.asset, sums })
                .map_or(Ok(()), &mut *sink),
        }
    })?;
    current.map_or(Ok(()), sink).map_err(ReadError::Output)
}

fn scan(connection: &Connection, order: &str, sink: Sink<'_, Record>) -> Result<(), ReadError> {
    let mut statement = connection.prepare(&format!("{RECORDS} ORDER BY {order}"))?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        sink(record(row)?).map_err(ReadError::Output)?;
    }
    Ok(())
}

fn record(row: &Row<'_>) -> Result<Record, StoreError> {
    let mut covered = 0u64;
    for share in row.get::<_, Option<String>>(9)?.iter().flat_map(|list| list.split(',')) {
        covered = covered.saturating_add(amount(share)?);
    }
    Ok(Record {
        tag: row.get::<_, Option<String>>(0)?.as_deref().map(from_sql),
        asset: Asset::new(&from_sql(&row.get::<_, String>(1)?), row.get(2)?),
        amount: amount(&row.get::<_, String>(3)?)?,
        is_void: row.get(4)?,
        time: Timestamp::from_unix_millis(row.get(5)?),
        condition: row.get(6)?,
        packet_id: row.get(7)?,
        receipt_nonce: row.get(8)?,
        covered,
    })
}
