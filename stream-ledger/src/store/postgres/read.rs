//! Pages of packets, totals and events. Each is one statement.
//!
//! Schema 1 has no index to go on from, so the server keeps its whole report behind a cursor.

use tokio_postgres::types::Type;

use super::{Session, parse_all, within};
use crate::{
    Error, Packet, Total,
    store::{
        EVENTS_PER_PAGE, PAGE_LEN, SCAN_TIMEOUT, Schema,
        rows::{self, EventPage},
    },
};

const PACKET: &str = "
    p.id, p.tag, p.asset_code, p.asset_scale::int8, p.amount::text, p.void::int::int8,
    (extract(epoch FROM p.booked_at) * 1000)::int8, p.condition, p.packet_id, p.receipt_nonce";

const REST_OF_PACKET: &str = "
    p.connection_id, p.memo, CASE WHEN p.void THEN
        (SELECT sum(s.amount)::text FROM void_shares s WHERE s.packet = p.id AND s.covered)
    END";

const TOTAL: &str = "
    tag, asset_code, asset_scale::int8, received::text, packets, void::text, void_packets,
    covered::text";

/// A void share is covered if a packet that stands was booked while it still counted.
macro_rules! version_1_covered {
    () => {
        "coalesce(CASE WHEN p.void THEN (
            SELECT sum(r.amount) FROM receipts r
            WHERE r.condition = p.condition AND EXISTS (
                SELECT FROM receipts later
                WHERE later.counter = r.counter AND later.voided_after IS NULL
                    AND later.serial BETWEEN r.serial AND r.voided_after))
        END, 0)"
    };
}

/// The rows that the table of totals would have.
pub(super) const VERSION_1_TOTALS: &str = concat!(
    "SELECT coalesce(tag, '') AS tag, asset_code, asset_scale,
         coalesce(sum(amount) FILTER (WHERE NOT void), 0) AS received,
         count(*) FILTER (WHERE NOT void) AS packets,
         coalesce(sum(amount) FILTER (WHERE void), 0) AS void,
         count(*) FILTER (WHERE void) AS void_packets, sum(",
    version_1_covered!(),
    ") AS covered FROM packets p GROUP BY 1, 2, 3"
);

pub(super) async fn last_packet(session: &Session, schema: Schema) -> Result<i64, Error> {
    if schema == Schema::Version1 {
        return Ok(i64::MAX);
    }
    let sql = "SELECT coalesce(max(id), 0) FROM packets";
    Ok(session.query(sql, &[], |row| row.integer()).await?.pop().unwrap_or(0))
}

pub(super) async fn packets(
    session: &mut Session,
    schema: Schema,
    after: i64,
    last: i64,
) -> Result<Vec<(i64, Packet)>, Error> {
    if schema == Schema::Version1 {
        let covered = version_1_covered!();
        let sql = format!("SELECT {PACKET}, '', '', {covered}::text FROM packets p ORDER BY id");
        return parse_all(&fetch(session, &sql).await?, rows::packet);
    }
    let sql = format!(
        "SELECT {PACKET}, {REST_OF_PACKET} FROM packets p WHERE id > $1 AND id <= $2
         ORDER BY id LIMIT {PAGE_LEN}"
    );
    session.query(&sql, &[(&after, Type::INT8), (&last, Type::INT8)], rows::packet).await
}

pub(super) async fn totals(
    session: &mut Session,
    schema: Schema,
    (tag, code, scale): (String, String, i16),
) -> Result<Vec<Total>, Error> {
    const ORDER: &str = "t.tag, t.asset_code, t.asset_scale";
    if schema == Schema::Version1 {
        let sql = format!("SELECT {TOTAL} FROM ({VERSION_1_TOTALS}) t ORDER BY {ORDER}");
        return parse_all(&fetch(session, &sql).await?, rows::total);
    }
    let sql = format!(
        "SELECT {TOTAL} FROM totals t WHERE ({ORDER}) > ($1, $2, $3) ORDER BY {ORDER} LIMIT {PAGE_LEN}"
    );
    let after = [(&tag as _, Type::TEXT), (&code as _, Type::TEXT), (&scale as _, Type::INT2)];
    session.query(&sql, &after, rows::total).await
}

/// `OFFSET 0` keeps the planner from joining in any other way than by each event's range of ids.
pub(super) async fn events(session: &Session, mut page: EventPage) -> Result<EventPage, Error> {
    let sql = format!(
        "SELECT e.position, e.happened_at, e.kind, {PACKET}, {REST_OF_PACKET}, i.tag, i.asset_code,
             i.asset_scale::int8, i.amount::text, i.tolerance::text, i.created_at, i.expires_at,
             e.status, e.received::text
         FROM (SELECT * FROM events WHERE position >= $1 ORDER BY position LIMIT {EVENTS_PER_PAGE}) e
         LEFT JOIN LATERAL (
             SELECT * FROM packets p
             WHERE id > greatest(e.first_packet - 1, CASE WHEN e.position = $1 THEN $2 END)
                 AND id <= e.last_packet AND p.batch = coalesce(e.batch, p.batch)
             ORDER BY id LIMIT {PAGE_LEN}) p ON true
         LEFT JOIN LATERAL (SELECT * FROM invoices WHERE tag = e.tag OFFSET 0) i ON true
         ORDER BY e.position, p.id LIMIT {PAGE_LEN}"
    );
    let (position, packet) = page.start();
    let start = [(&position as _, Type::INT8), (&packet as _, Type::INT8)];
    session.query(&sql, &start, |row| page.push(row)).await?;
    Ok(page)
}

/// A cursor `WITH HOLD` outlives its transaction, so a slow reader keeps no snapshot and no lock.
async fn fetch(session: &mut Session, sql: &str) -> Result<Vec<tokio_postgres::Row>, Error> {
    if !session.has_cursor {
        let declare = format!(
            "BEGIN READ ONLY; SET LOCAL statement_timeout = 0; SET LOCAL enable_seqscan = on;
             DECLARE report NO SCROLL CURSOR WITH HOLD FOR {sql}; COMMIT"
        );
        within(SCAN_TIMEOUT, session.client.batch_execute(&declare)).await?;
        session.has_cursor = true;
    }
    let fetch = format!("FETCH {PAGE_LEN} FROM report");
    within(SCAN_TIMEOUT, session.client.query_typed(&fetch, &[])).await
}
