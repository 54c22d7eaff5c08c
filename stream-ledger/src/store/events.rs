//! Reads the feed a page at a time.

use super::{
    rows::{self, Columns},
    sql::Database,
};
use crate::{Cursor, Error, Event, Packet};

/// The most rows of `events` behind one page.
pub(super) const EVENTS_PER_PAGE: usize = 64;

/// What [`rows::invoice`] reads of the invoice `i`, as it was at the event `e`.
pub(super) const INVOICE_THEN: &str = "
    i.tag, i.asset_code, i.asset_scale, i.amount::text, i.tolerance::text, i.created_at, i.expires_at,
    e.status, e.received::text, CASE WHEN e.status = 'paid' THEN e.happened_at END";

/// The columns that [`rows::packet`] reads.
const PACKET_COLUMNS: usize = 13;

/// The events after a cursor.
pub(crate) struct EventPage {
    pub(crate) events: Vec<(Cursor, Event)>,
    /// Where the next page starts.
    pub(crate) end: Option<Cursor>,
}

/// The query starts at the cursor's own position, which gives at least one row for each position,
/// and so shows whether this ledger gave the cursor.
///
/// A row has a position, its time, its kind, and the columns of a packet and of an invoice.
pub(super) async fn page(db: &impl Database, start: Option<Cursor>) -> Result<EventPage, Error> {
    const UNKNOWN: &str = "the cursor is not one of this ledger's: it is cut short, is from \
                           another ledger, or is newer than the backup that this one came from";
    let (position, packet) = start.map_or((0, 0), |cursor| (cursor.position, cursor.packet));
    let (mut page, mut is_known) = (EventPage { events: Vec::new(), end: start }, start.is_none());
    for values in db.events(position, packet).await?.0 {
        let row = &mut Columns(&values);
        let (position, stamp, kind) = (row.integer()?, row.integer()?, row.word()?);
        let start = start.filter(|start| start.position == position);
        is_known |= start.is_some_and(|start| start.stamp == stamp);
        let has_packet = Columns(row.0).optional_integer()?.is_some();
        let (packet, event) = match kind {
            Some("packets") if has_packet => {
                let (id, packet) = rows::packet(row)?;
                (id, Some(Event::Packet(Packet { is_void: false, covered: 0, ..packet })))
            }
            Some("void") if has_packet => {
                rows::packet(row).map(|(id, it)| (id, Some(Event::Void(it))))?
            }
            _ if start.is_some() => continue,
            Some("invoice") => {
                (0, Some(Event::Invoice(rows::invoice(&mut Columns(&row.0[PACKET_COLUMNS..]))?)))
            }
            _ => (0, None),
        };
        let cursor = Cursor { position, packet, stamp };
        page.end = Some(cursor);
        page.events.extend(event.map(|event| (cursor, event)));
    }
    if is_known { Ok(page) } else { Err(Error::invalid(UNKNOWN)) }
}
