//! Marks bookings void in one transaction, behind the closed gate.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use ilp_stream_tokio::Condition;
use tokio_postgres::{
    Client,
    types::{ToSql, Type},
};

use super::{
    CLOSE_GATE, LOCK_FEED, Session,
    book::{LOAD_COUNTERS, save_counters},
    column, invoices, within,
};
use crate::{
    BookingId, Error,
    books::{Account, Counter, CounterKey, Reversal, VoidPacket, VoidShare, now},
    store::{CALL_TIMEOUT, rows, text::to_sql},
};

/// A batch holds its lock before its `COMMIT` is sent, and until it has ended one way or the other.
const AWAIT_BATCHES: &str = "
    SELECT pg_advisory_xact_lock(batch) FROM (SELECT DISTINCT unnest($1) ORDER BY 1) AS b (batch)";

/// Rows that have run out were left by receivers that were killed.
const FORGET_BATCHES: &str = "DELETE FROM unconfirmed WHERE batch = ANY($1) OR until <= now()";

const MARK: &str = "
    UPDATE packets p SET void = true FROM unnest($1, $2) AS v (condition, batch)
    WHERE p.condition = v.condition AND p.batch = coalesce(v.batch, p.batch) AND NOT void
    RETURNING id, p.condition, tag, asset_code, asset_scale::int8, amount::text, receipt_nonce, shares";

/// A counter's void shares, from the start of the last run that begins below a serial.
const EARLIER_SHARES: &str = "
    SELECT serial, s.amount::text, total_before::text, packet, voided_after, covered::int::int8,
        tag, asset_code, asset_scale::int8
    FROM void_shares s, LATERAL (SELECT * FROM packets WHERE id = s.packet OFFSET 0) p
    WHERE counter = $1 AND serial >= coalesce((
        SELECT serial FROM void_shares a WHERE counter = $1 AND serial < $2 AND NOT EXISTS (
            SELECT FROM void_shares b WHERE b.counter = $1 AND b.serial = a.serial - 1)
        ORDER BY serial DESC LIMIT 1), $2)";

const SAVE_SHARES: &str = "
    INSERT INTO void_shares SELECT * FROM unnest($1, $2, $3::numeric[], $4::numeric[], $5, $6, $7)
    ON CONFLICT (counter, serial) DO UPDATE SET covered = excluded.covered";

const CHANGE_TOTALS: &str = "
    UPDATE totals t SET received = received - c.void, packets = packets - c.void_packets,
        void = t.void + c.void, void_packets = t.void_packets + c.void_packets,
        covered = t.covered + c.covered
    FROM unnest($1, $2, $3, $4::numeric[], $5, $6::numeric[])
        AS c (tag, code, scale, void, void_packets, covered)
    WHERE (t.tag, asset_code, asset_scale) = (c.tag, c.code, c.scale)";

const ANNOUNCE: &str = "
    INSERT INTO events (happened_at, kind, first_packet, last_packet)
    SELECT $1, 'void', id, id FROM unnest($2) AS id ORDER BY id";

pub(super) async fn void(session: &Session, voids: &[BookingId]) -> Result<Vec<Condition>, Error> {
    let (client, packets) = (&session.client, begin_and_mark(session, voids).await?);
    let mut reversal = Reversal::new(&packets);
    let touched = reversal.counters();
    let locking = format!("{} WHERE tag = ANY($1) ORDER BY tag FOR UPDATE", invoices::SELECT);
    let tags = column(reversal.tags(), to_sql);
    let by_tag = [(&tags as _, Type::TEXT_ARRAY)];
    let (mut invoices, loaded) = tokio::try_join!(
        biased;
        session.query(&locking, &by_tag, rows::invoice),
        try_join_all(touched.iter().map(|&(key, lowest)| load_counter(session, key, lowest))),
    )?;

    let (mut counters, mut shares) = (BTreeMap::new(), Vec::new());
    for ((key, _), (mut counter, earlier)) in touched.into_iter().zip(loaded) {
        let revised = reversal.revise_counter(key, &mut counter, earlier);
        shares.extend(revised.into_iter().map(|void| (key, void)));
        counters.insert(key, counter);
    }
    let now = now();
    let announced = invoices
        .iter_mut()
        .filter_map(|invoice| reversal.revise_invoice(invoice, now).then(|| invoice.clone()));
    let announced: Vec<_> = announced.collect();

    let (now, ids) = (now.unix_millis(), column(&packets, |packet| packet.id));
    let (lock_feed, events) =
        (format!("SELECT {LOCK_FEED}"), [(&now as _, Type::INT8), (&ids as _, Type::INT8_ARRAY)]);
    let writing = async {
        tokio::try_join!(
            biased;
            invoices::save(client, &invoices),
            save_counters(client, &counters),
            save_shares(client, &shares),
            change_totals(client, &reversal),
            client.batch_execute(&lock_feed),
            client.query_typed(ANNOUNCE, &events),
            invoices::announce(client, &announced),
        )
    };
    session.commit_after(writing).await?;
    Ok(column(&packets, |packet| packet.condition))
}

async fn begin_and_mark(session: &Session, voids: &[BookingId]) -> Result<Vec<VoidPacket>, Error> {
    let conditions = column(voids, |void| &void.condition.as_bytes()[..]);
    let batches = column(voids, |void| void.batch.map(|batch| batch.0));
    let keys = [(&conditions as _, Type::BYTEA_ARRAY), (&batches as _, Type::INT8_ARRAY)];
    let ((), _, (), _, packets) = tokio::try_join!(
        biased;
        within(CALL_TIMEOUT, session.begin()),
        session.query(AWAIT_BATCHES, &keys[1..], |_| Ok(())),
        session.run(CLOSE_GATE),
        session.query(FORGET_BATCHES, &keys[1..], |_| Ok(())),
        session.query(MARK, &keys, rows::void_packet),
    )?;
    Ok(packets)
}

async fn load_counter(
    session: &Session,
    key: &CounterKey,
    lowest: i64,
) -> Result<(Counter, Vec<(VoidShare, Account)>), Error> {
    let keys = vec![key.as_bytes()];
    let by_key = [(&keys as _, Type::BYTEA_ARRAY)];
    let from_serial = [(&keys[0] as _, Type::BYTEA), (&lowest as _, Type::INT8)];
    let (mut counters, earlier) = tokio::try_join!(
        biased;
        session.query(LOAD_COUNTERS, &by_key, rows::counter),
        session.query(EARLIER_SHARES, &from_serial, |row| rows::void_share(row, key)),
    )?;
    Ok((counters.pop().ok_or_else(|| Error::damaged("receipt counter"))?, earlier))
}

async fn save_shares(
    client: &Client,
    shares: &[(&CounterKey, VoidShare)],
) -> Result<(), tokio_postgres::Error> {
    let columns: [(&(dyn ToSql + Sync), _); 7] = [
        (&column(shares, |(key, _)| key.as_bytes()), Type::BYTEA_ARRAY),
        (&column(shares, |(_, void)| void.share.serial), Type::INT8_ARRAY),
        (&column(shares, |(_, void)| void.share.amount.to_string()), Type::TEXT_ARRAY),
        (&column(shares, |(_, void)| void.share.total_before.to_string()), Type::TEXT_ARRAY),
        (&column(shares, |(_, void)| void.packet), Type::INT8_ARRAY),
        (&column(shares, |(_, void)| void.voided_after), Type::INT8_ARRAY),
        (&column(shares, |(_, void)| void.is_covered), Type::BOOL_ARRAY),
    ];
    client.query_typed(SAVE_SHARES, &columns).await.map(drop)
}

async fn change_totals(
    client: &Client,
    Reversal { totals, .. }: &Reversal<'_>,
) -> Result<(), tokio_postgres::Error> {
    let columns: [(&(dyn ToSql + Sync), _); 6] = [
        (&column(totals.keys(), |account| to_sql(&account.tag)), Type::TEXT_ARRAY),
        (&column(totals.keys(), |account| to_sql(&account.code)), Type::TEXT_ARRAY),
        (&column(totals.keys(), |account| i16::from(account.scale)), Type::INT2_ARRAY),
        (&column(totals.values(), |change| change.void.to_string()), Type::TEXT_ARRAY),
        (&column(totals.values(), |change| change.void_packets.cast_signed()), Type::INT8_ARRAY),
        (&column(totals.values(), |change| change.covered.to_string()), Type::TEXT_ARRAY),
    ];
    client.query_typed(CHANGE_TOTALS, &columns).await.map(drop)
}
