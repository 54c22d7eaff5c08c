//! Pages of packets, totals and events. Each is one statement.

use rusqlite::Connection;

use super::{Sqlite, log, query};
use crate::{
    Cursor, Error, Packet, Total,
    store::{
        EVENTS_PER_PAGE, LATEST_CURSOR, PAGE_LEN,
        rows::{self, EventPage},
    },
};

const PACKET: &str = "
    p.id, p.tag, p.asset_code, p.asset_scale, p.amount, p.void, p.booked_at, p.condition,
    p.packet_id, p.receipt_nonce, p.connection_id, p.memo,
    CASE WHEN p.void THEN
        (SELECT group_concat(s.amount) FROM void_shares s WHERE s.packet = p.id AND s.covered)
    END";

impl Sqlite {
    pub(crate) async fn latest_cursor(&self) -> Result<Option<Cursor>, Error> {
        self.read(|connection| Ok(query(connection, LATEST_CURSOR, [], rows::cursor)?.pop())).await
    }

    /// A connection sees nothing of a file that was overwritten under it, and would wait for ever.
    pub(crate) async fn events(&self, page: EventPage) -> Result<EventPage, Error> {
        let path = self.file().path().to_owned();
        self.read(move |connection| {
            log::check_generation(connection, &path)?;
            events(connection, page)
        })
        .await
    }
}

pub(super) fn last_packet(connection: &Connection) -> Result<i64, Error> {
    Ok(connection.query_row("SELECT coalesce(max(id), 0) FROM packets", [], |row| row.get(0))?)
}

pub(super) fn packets(
    connection: &Connection,
    after: i64,
    last: i64,
) -> Result<Vec<(i64, Packet)>, Error> {
    let sql = format!(
        "SELECT {PACKET} FROM packets p WHERE id > ? AND id <= ? ORDER BY id LIMIT {PAGE_LEN}"
    );
    query(connection, &sql, [after, last], rows::packet)
}

pub(super) fn totals(
    connection: &Connection,
    after: (String, String, i16),
) -> Result<Vec<Total>, Error> {
    let sql = format!(
        "SELECT tag, asset_code, asset_scale, received, packets, void, void_packets, covered
         FROM totals WHERE (tag, asset_code, asset_scale) > (?, ?, ?)
         ORDER BY 1, 2, 3 LIMIT {PAGE_LEN}"
    );
    query(connection, &sql, after, rows::total)
}

fn events(connection: &Connection, mut page: EventPage) -> Result<EventPage, Error> {
    let sql = format!(
        "SELECT e.position, e.happened_at, e.kind, {PACKET}, i.tag, i.asset_code, i.asset_scale,
             i.amount, i.tolerance, i.created_at, i.expires_at, e.status, e.received,
             iif(e.status = 'paid', e.happened_at, NULL)
         FROM events e
         LEFT JOIN packets p ON p.id > max(e.first_packet - 1, iif(e.position = ?1, ?2, 0))
             AND p.id <= e.last_packet
         LEFT JOIN invoices i ON i.tag = e.tag
         WHERE e.position BETWEEN ?1 AND (SELECT max(position) FROM (
             SELECT position FROM events WHERE position >= ?1 ORDER BY 1 LIMIT {EVENTS_PER_PAGE}))
         ORDER BY e.position, p.id LIMIT {PAGE_LEN}"
    );
    query(connection, &sql, page.start(), |row| page.push(row))?;
    Ok(page)
}
