//! The statements that several kinds of transaction share.

use std::collections::{BTreeMap, HashMap};

use super::{
    rows::{self, Rows},
    sql::{Statement, Value, values},
};
use crate::{
    Error, Sums,
    books::{Account, Batch, Counter, CounterKey, now},
};

/// What [`rows::packet`] reads of the packet `p`.
pub(crate) const PACKET: &str = "
    p.id, p.tag, p.asset_code, p.asset_scale, p.amount::text, p.void, p.booked_at, p.condition,
    p.packet_id, p.receipt_nonce, p.connection_id, p.memo,
    CASE WHEN p.void THEN (
        SELECT string_agg(s.amount::text, ',') FROM void_shares s WHERE s.packet = p.id AND s.covered)
    END";

/// What [`rows::total`] reads.
pub(crate) const TOTALS: &str = "
    SELECT tag, asset_code, asset_scale, received::text, packets, void::text, void_packets, covered::text
    FROM totals";

pub(crate) const LAST_PACKET: &str = "SELECT coalesce(max(id), 0) FROM packets";

/// The columns of a [`new_packet`].
pub(super) const NEW_PACKET: &str = "
    condition, packet_id, amount, asset_code, asset_scale, tag, receipt_nonce, booked_at,
    connection_id, memo, shares, batch";

pub(super) fn new_packet(batch: &Batch, (at, shares): &(usize, Option<String>)) -> Vec<Value> {
    let entry = &batch.entries[*at];
    values![
        entry.condition,
        &entry.packet_id[..],
        entry.amount,
        entry.asset.code(),
        entry.asset.scale(),
        entry.tag.as_deref(),
        Value::Bytes(entry.receipt_nonce.map(Vec::from)),
        entry.time,
        &*entry.connection_id,
        entry.memo.as_deref(),
        shares.as_deref(),
        batch.id.0,
    ]
}

/// Adds an event of `kind` for each range of packets' ids.
pub(super) fn announce_packets(kind: &str, ids: impl IntoIterator<Item = (i64, i64)>) -> Statement {
    let sql = "INSERT INTO events (happened_at, kind, first_packet, last_packet) $ROWS";
    Statement::each(sql, ids.into_iter().map(|(first, last)| values![now(), kind, first, last]))
}

pub(super) fn load_counters(keys: &[&CounterKey]) -> Statement {
    let sql = "SELECT counter, serial, booked::text, signed::text FROM receipt_counters
               WHERE counter = ANY($1)";
    Statement::each(sql, keys.iter().map(|key| values![key.as_bytes()]))
}

/// The counters of `keys`, from what [`load_counters`] gave. One that has no row is new.
pub(super) fn counters<'a>(
    keys: &[&'a CounterKey],
    loaded: &Rows,
) -> Result<BTreeMap<&'a CounterKey, Counter>, Error> {
    let found: HashMap<_, _> = loaded.parse(|row| Ok((row.blob()?, rows::counter(row)?)))?;
    let counter = |key: &CounterKey| found.get(&Some(key.as_bytes())).copied().unwrap_or_default();
    Ok(keys.iter().map(|&key| (key, counter(key))).collect())
}

pub(super) fn save_counters(counters: &BTreeMap<&CounterKey, Counter>) -> Statement {
    let sql = "INSERT INTO receipt_counters $ROWS ON CONFLICT (counter) DO UPDATE
               SET serial = excluded.serial, booked = excluded.booked, signed = excluded.signed";
    let rows =
        counters.iter().map(|(key, it)| values![key.as_bytes(), it.serial, it.booked, it.signed]);
    Statement::each(sql, rows)
}

/// The totals of `tags`, in every asset.
pub(super) fn load_sums<'a>(tags: impl IntoIterator<Item = &'a str>) -> Statement {
    Statement::each(
        format!("{TOTALS} WHERE tag = ANY($1)"),
        tags.into_iter().map(|tag| values![tag]),
    )
}

/// Looks an account up in what [`load_sums`] gave.
pub(super) fn sums(loaded: &Rows) -> Result<impl Fn(&Account) -> Sums + use<>, Error> {
    let found: BTreeMap<_, _> = loaded.parse(|row| Ok((row.account()?, rows::sums(row)?)))?;
    Ok(move |account: &Account| found.get(account).copied().unwrap_or_default())
}

/// Only a transaction that meets no booking may write totals whole.
pub(super) fn save_sums(totals: impl IntoIterator<Item = (Account, Sums)>) -> Statement {
    let sql = "INSERT INTO totals $ROWS ON CONFLICT (tag, asset_code, asset_scale) DO UPDATE
               SET received = excluded.received, packets = excluded.packets, void = excluded.void,
                   void_packets = excluded.void_packets, covered = excluded.covered";
    let rows = totals.into_iter().map(|(Account { tag, code, scale }, it)| {
        let (packets, void_packets) = (it.packets.cast_signed(), it.void_packets.cast_signed());
        values![&*tag, &*code, scale, it.received, packets, it.void, void_packets, it.covered]
    });
    Statement::each(sql, rows)
}
