//! Pages of packets, totals and events. Each is one statement.

use tokio_postgres::types::Type;

use super::Session;
use crate::{
    Error, Packet, Total,
    store::{
        EVENTS_PER_PAGE, PAGE_LEN,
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

pub(super) async fn last_packet(session: &Session) -> Result<i64, Error> {
    let sql = "SELECT coalesce(max(id), 0) FROM packets";
    Ok(session.read(sql, &[], |row| row.integer()).await?.pop().unwrap_or(0))
}

pub(super) async fn packets(
    session: &Session,
    after: i64,
    last: i64,
) -> Result<Vec<(i64, Packet)>, Error> {
    let sql = format!(
        "SELECT {PACKET}, {REST_OF_PACKET} FROM packets p WHERE id > $1 AND id <= $2
         ORDER BY id LIMIT {PAGE_LEN}"
    );
    session.read(&sql, &[(&after, Type::INT8), (&last, Type::INT8)], rows::packet).await
}

pub(super) async fn totals(
    session: &Session,
    (tag, code, scale): (String, String, i16),
) -> Result<Vec<Total>, Error> {
    const ORDER: &str = "t.tag, t.asset_code, t.asset_scale";
    let sql = format!(
        "SELECT {TOTAL} FROM totals t WHERE ({ORDER}) > ($1, $2, $3) ORDER BY {ORDER} LIMIT {PAGE_LEN}"
    );
    let after = [(&tag as _, Type::TEXT), (&code as _, Type::TEXT), (&scale as _, Type::INT2)];
    session.read(&sql, &after, rows::total).await
}

/// `OFFSET 0` keeps the planner from joining in any other way than by each event's range of ids.
pub(super) async fn events(session: &Session, mut page: EventPage) -> Result<EventPage, Error> {
    let sql = format!(
        "SELECT e.position, e.happened_at, e.kind, {PACKET}, {REST_OF_PACKET}, i.tag, i.asset_code,
             i.asset_scale::int8, i.amount::text, i.tolerance::text, i.created_at, i.expires_at,
             e.status, e.received::text, CASE WHEN e.status = 'paid' THEN e.happened_at END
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
    session.read(&sql, &start, |row| page.push(row)).await?;
    Ok(page)
}
