//! Reports, fetched in pages from a cursor over one snapshot.

use std::time::Duration;

use ilp_stream_tokio::{Asset, Timestamp};
use tokio_postgres::{Client, Row};

use super::within;
use crate::ledger::{
    entry::{Record, Sums, TagTotal},
    store::{CALL_TIMEOUT, ReadError, Sink, StoreError, amount},
    text::from_sql,
};

/// The first page waits for a scan of the whole ledger.
const PAGE_TIMEOUT: Duration = Duration::from_secs(3600);

/// A void share is covered if a packet that stands was booked while it still counted.
const COVERED: &str = "
    coalesce(CASE WHEN void THEN (
        SELECT sum(r.amount) FROM receipts r
        WHERE r.condition = packets.condition AND EXISTS (
            SELECT FROM receipts later
            WHERE later.counter = r.counter AND later.voided_after IS NULL
                AND later.serial BETWEEN r.serial AND r.voided_after))
    END, 0)";

pub(super) async fn records(client: &Client, sink: Sink<'_, Record>) -> Result<(), ReadError> {
    let query = format!(
        "SELECT tag, asset_code, asset_scale, amount::text, void, {COVERED}::text,
             (extract(epoch FROM booked_at) * 1000)::int8, condition, packet_id, receipt_nonce
         FROM packets ORDER BY id"
    );
    scan(client, &query, sink, |row| {
        let (tag, asset) = tag_and_asset(row)?;
        Ok(Record {
            tag,
            asset,
            amount: amount(row.try_get(3)?)?,
            is_void: row.try_get(4)?,
            covered: amount(row.try_get(5)?)?,
            time: Timestamp::from_unix_millis(row.try_get(6)?),
            condition: row.try_get(7)?,
            packet_id: row.try_get(8)?,
            receipt_nonce: row.try_get(9)?,
        })
    })
    .await
}

pub(super) async fn totals(client: &Client, sink: Sink<'_, TagTotal>) -> Result<(), ReadError> {
    let query = format!(
        "SELECT tag, asset_code, asset_scale,
             coalesce(sum(amount) FILTER (WHERE NOT void), 0)::text,
             count(*) FILTER (WHERE NOT void),
             coalesce(sum(amount) FILTER (WHERE void), 0)::text,
             count(*) FILTER (WHERE void), sum({COVERED})::text
         FROM packets GROUP BY 1, 2, 3 ORDER BY 1 NULLS FIRST, 2, 3"
    );
    scan(client, &query, sink, |row| {
        let (tag, asset) = tag_and_asset(row)?;
        let sums = Sums {
            received: amount(row.try_get(3)?)?,
            packets: row.try_get::<_, i64>(4)?.unsigned_abs(),
            void: amount(row.try_get(5)?)?,
            void_packets: row.try_get::<_, i64>(6)?.unsigned_abs(),
            covered: amount(row.try_get(7)?)?,
        };
        Ok(TagTotal { tag, asset, sums })
    })
    .await
}

fn tag_and_asset(row: &Row) -> Result<(Option<String>, Asset), StoreError> {
    let scale = row.try_get::<_, i16>(2)?.try_into().map_err(|_| StoreError::damaged("scale"))?;
    let asset = Asset::new(&from_sql(row.try_get(1)?), scale);
    Ok((row.try_get::<_, Option<&str>>(0)?.map(from_sql), asset))
}

async fn scan<T>(
    client: &Client,
    query: &str,
    sink: Sink<'_, T>,
    parse: impl Fn(&Row) -> Result<T, StoreError>,
) -> Result<(), ReadError> {
    // A pager may hold the output for as long as it likes.
    let declare = format!(
        "BEGIN READ ONLY;
         SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = 0;
         DECLARE report NO SCROLL CURSOR FOR {query}",
        PAGE_TIMEOUT.as_millis()
    );
    within(CALL_TIMEOUT, client.batch_execute(&declare)).await?;
    loop {
        let page = within(PAGE_TIMEOUT, client.query_typed("FETCH 4096 FROM report", &[])).await?;
        if page.is_empty() {
            return Ok(within(CALL_TIMEOUT, client.batch_execute("COMMIT")).await?);
        }
        for row in &page {
            sink(parse(row)?).map_err(ReadError::Output)?;
        }
    }
}
