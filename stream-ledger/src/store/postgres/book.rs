//! Books a batch in two round trips: one locks and loads, and the other writes and commits.
//!
//! The driver sends each request when its future is first polled, and the joins poll in order. So
//! each join is one pipelined round trip, as long as no future waits before it has sent.

use std::{
    collections::{BTreeMap, HashMap},
    sync::LazyLock,
};

use futures_util::future::try_join;
use tokio_postgres::{
    Client, Row,
    types::{ToSql, Type},
};

use super::{LOCK_FEED, SHARE_GATE, Session, column, invoices, parse_all, within};
use crate::{
    Error,
    books::{Batch, Counter, CounterKey, Decision, Entry, Loaded, Posting, now},
    records::BatchId,
    store::{CALL_TIMEOUT, Rehearsal, known_schema, rows, text::to_sql},
};

const LOCK_COUNTERS: &str = "
    INSERT INTO receipt_counters AS c (counter) SELECT unnest($1::bytea[]) ORDER BY 1
    ON CONFLICT (counter) DO UPDATE SET serial = c.serial WHERE false";

pub(super) const LOAD_COUNTERS: &str = "
    SELECT serial, booked::text, signed::text FROM receipt_counters
    WHERE counter = ANY($1::bytea[]) ORDER BY counter";

const SAVE_COUNTERS: &str = "
    INSERT INTO receipt_counters SELECT * FROM unnest($1, $2, $3::numeric[], $4::numeric[])
    ON CONFLICT (counter) DO UPDATE
    SET serial = excluded.serial, booked = excluded.booked, signed = excluded.signed";

/// A statement of its own, so that its snapshot is taken with the locks held. A copy of a packet
/// has the same tag and counters, so no other receiver can be booking one of those that need this
/// check. The others are checked too if any tag has an invoice. Bars change only behind the closed gate.
const FIND_KNOWN: &str = "
    SELECT condition, void::int::int8 FROM packets WHERE condition = ANY($1::bytea[])
        AND ($2 OR EXISTS (SELECT FROM invoices WHERE tag = ANY($3::text[])))
    UNION ALL SELECT condition, 1 FROM bars WHERE condition = ANY($1) AND EXISTS (SELECT FROM bars)";

/// Each step reads all that the one before gives, which fixes their order: the feed is locked last.
/// It gives the conditions that were there already, and whether each is void. One that this
/// statement cannot see was booked just now, and no void has passed the gate since.
static INSERT_PACKETS: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH inserted AS (
             INSERT INTO packets (condition, packet_id, amount, asset_code, asset_scale, tag,
                                  receipt_nonce, booked_at, connection_id, memo, shares, batch)
             SELECT condition, packet_id, amount::numeric, code, scale, tag, nonce,
                 timestamptz 'epoch' + millis * interval '1 millisecond', connection, memo, shares,
                 $12::int8
             FROM unnest($1::bytea[], $2::bytea[], $3::text[], $4::text[], $5::int2[], $6::text[],
                         $7::bytea[], $8::int8[], $9::text[], $10::text[], $11::text[])
                 AS new (condition, packet_id, amount, code, scale, tag, nonce, millis, connection,
                         memo, shares)
             ORDER BY condition
             ON CONFLICT (condition) DO NOTHING
             RETURNING id, condition, amount, tag, asset_code, asset_scale),
         added AS (
             INSERT INTO totals AS t (tag, asset_code, asset_scale, received, packets)
             SELECT coalesce(tag, ''), asset_code, asset_scale, sum(amount), count(*)
             FROM inserted GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
             ON CONFLICT (tag, asset_code, asset_scale) DO UPDATE
             SET received = t.received + excluded.received, packets = t.packets + excluded.packets
             RETURNING 1),
         marked AS (
             INSERT INTO unconfirmed (tag, batch, amount)
             SELECT tag, $12, sum(amount) FROM inserted WHERE tag = ANY($14::text[]) GROUP BY tag),
         locked AS (SELECT {LOCK_FEED} FROM added HAVING count(*) > 0),
         announced AS (
             INSERT INTO events (happened_at, kind, first_packet, last_packet, batch, heeds_bars)
             SELECT $13::int8, 'packets', min(id), max(id), $12, true FROM inserted, locked
             HAVING count(*) > 0)
         SELECT condition,
             (SELECT count(*) FROM packets p WHERE p.condition = sent.condition AND void)
         FROM unnest($1) AS sent (condition)
         WHERE (SELECT count(*) FROM inserted) < cardinality($1)
             AND condition NOT IN (SELECT condition FROM inserted)"
    )
});

pub(super) async fn book(session: &Session, batch: &Batch) -> Result<Vec<Decision>, Error> {
    let loaded = within(CALL_TIMEOUT, begin_and_load(session, batch)).await?;
    let mut posting = batch.post(loaded, now());
    let replays = session.commit_after(write(&session.client, batch, &posting)).await?;
    let replays = parse_all(&replays, rows::known).map_err(Error::in_doubt)?;
    let replays: HashMap<_, _> = replays.into_iter().collect();
    for (entry, decision) in batch.entries.iter().zip(&mut posting.decisions) {
        if let Some(known) = replays.get(&entry.condition) {
            *decision = known.decision();
        }
    }
    Ok(posting.decisions)
}

/// It waits for no disk, since a row that a crash brings back runs out by itself.
pub(super) async fn confirm(session: &Session, BatchId(batch): BatchId) -> Result<(), Error> {
    let delete = format!(
        "SET LOCAL synchronous_commit = off; DELETE FROM unconfirmed WHERE batch = {batch}"
    );
    let deleting = try_join(session.begin(), session.client.batch_execute(&delete));
    session.commit_after(deleting).await.map(drop)
}

/// The row that it rewrites makes the commit wait for the disk and the standby, as a booking's
/// does.
pub(super) async fn rehearse(session: &Session) -> Result<Rehearsal, Error> {
    let batch = Batch::for_rehearsal();
    within(CALL_TIMEOUT, session.begin()).await?;
    let rewrite = "UPDATE ilp_stream_ledger SET version = version RETURNING version::int8";
    for version in session.query(rewrite, &[], |row| row.integer()).await? {
        known_schema(version)?;
    }
    let posting = batch.post(Loaded::default(), now());
    let mark = format!("{SHARE_GATE}; SAVEPOINT rehearsal; SET CONSTRAINTS ALL IMMEDIATE");
    let booked = tokio::try_join!(
        biased;
        session.run(&mark),
        within(CALL_TIMEOUT, write(&session.client, &batch, &posting)),
    );
    session.commit_after(session.client.batch_execute("ROLLBACK TO rehearsal")).await?;
    Ok(booked.map_or_else(Rehearsal::Refused, |_| Rehearsal::Passed))
}

async fn begin_and_load<'a>(session: &Session, batch: &'a Batch) -> Result<Loaded<'a>, Error> {
    let lock = format!("SELECT pg_advisory_xact_lock({}); {SHARE_GATE}", batch.id.0);
    let lock_invoices = format!("{} WHERE tag = ANY($1) ORDER BY tag FOR UPDATE", invoices::SELECT);
    let unconfirmed =
        format!("SELECT tag, {} FROM invoices i WHERE tag = ANY($1)", invoices::UNCONFIRMED);
    let (tags, keys) = (column(batch.tags(), to_sql), batch.counter_keys());
    let counters = column(&keys, |key| key.as_bytes());
    let conditions = column(&batch.entries, |entry| &entry.condition.as_bytes()[..]);
    let needs_check = batch.entries.iter().any(|entry| batch.needs_check(entry, false));
    let query = async |is_needed, sql, parameters: &[(&(dyn ToSql + Sync), Type)]| match is_needed {
        true => session.client.query_typed(sql, parameters).await,
        false => Ok(Vec::new()),
    };
    let by_tag = [(&tags as _, Type::TEXT_ARRAY)];
    let by_key = [(&counters as _, Type::BYTEA_ARRAY)];
    let by_condition = [
        (&conditions as _, Type::BYTEA_ARRAY),
        (&needs_check as _, Type::BOOL),
        (&tags as _, Type::TEXT_ARRAY),
    ];
    let ((), (), invoices, unconfirmed, _, counters, known) = tokio::try_join!(
        biased;
        session.begin(),
        session.client.batch_execute(&lock),
        query(!tags.is_empty(), &*lock_invoices, &by_tag),
        query(!tags.is_empty(), &*unconfirmed, &by_tag),
        query(!keys.is_empty(), LOCK_COUNTERS, &by_key),
        query(!keys.is_empty(), LOAD_COUNTERS, &by_key),
        query(true, FIND_KNOWN, &by_condition),
    )?;
    if counters.len() != keys.len() {
        return Err(Error::damaged("receipt counter"));
    }
    let invoices = parse_all(&invoices, rows::invoice)?.into_iter();
    let unconfirmed =
        parse_all(&unconfirmed, |row| Ok((row.text()?.unwrap_or_default(), row.amount()?)))?;
    Ok(Loaded {
        invoices: invoices.map(|invoice| (invoice.tag.clone(), invoice)).collect(),
        counters: keys.into_iter().zip(parse_all(&counters, rows::counter)?).collect(),
        known: parse_all(&known, rows::known)?.into_iter().collect(),
        unconfirmed: unconfirmed.into_iter().collect(),
    })
}

/// Gives the conditions that the insert found to be replays.
async fn write(
    client: &Client,
    batch: &Batch,
    posting: &Posting<'_>,
) -> Result<Vec<Row>, tokio_postgres::Error> {
    let entries: Vec<&Entry> = column(&posting.rows, |(at, _)| &batch.entries[*at]);
    let columns: [(&(dyn ToSql + Sync), _); 14] = [
        (&column(&entries, |it| &it.condition.as_bytes()[..]), Type::BYTEA_ARRAY),
        (&column(&entries, |it| &it.packet_id[..]), Type::BYTEA_ARRAY),
        (&column(&entries, |it| it.amount.to_string()), Type::TEXT_ARRAY),
        (&column(&entries, |it| to_sql(it.asset.code())), Type::TEXT_ARRAY),
        (&column(&entries, |it| i16::from(it.asset.scale())), Type::INT2_ARRAY),
        (&column(&entries, |it| it.tag.as_deref().map(to_sql)), Type::TEXT_ARRAY),
        (
            &column(&entries, |it| it.receipt_nonce.as_ref().map(|nonce| &nonce[..])),
            Type::BYTEA_ARRAY,
        ),
        (&column(&entries, |it| it.time.unix_millis()), Type::INT8_ARRAY),
        (&column(&entries, |it| &it.connection_id), Type::TEXT_ARRAY),
        (&column(&entries, |it| it.memo.as_deref().map(to_sql)), Type::TEXT_ARRAY),
        (&column(&posting.rows, |(_, shares)| shares.as_deref()), Type::TEXT_ARRAY),
        (&batch.id.0, Type::INT8),
        (&now().unix_millis(), Type::INT8),
        (&column(&posting.invoices, |invoice| to_sql(&invoice.tag)), Type::TEXT_ARRAY),
    ];
    let ((), (), replays, ()) = tokio::try_join!(
        biased;
        invoices::save(client, &posting.invoices),
        save_counters(client, &posting.counters),
        client.query_typed(&INSERT_PACKETS, &columns),
        invoices::announce(client, &posting.announced),
    )?;
    Ok(replays)
}

pub(super) async fn save_counters(
    client: &Client,
    counters: &BTreeMap<&CounterKey, Counter>,
) -> Result<(), tokio_postgres::Error> {
    if counters.is_empty() {
        return Ok(());
    }
    let columns: [(&(dyn ToSql + Sync), _); 4] = [
        (&column(counters.keys(), |key| key.as_bytes()), Type::BYTEA_ARRAY),
        (&column(counters.values(), |counter| counter.serial), Type::INT8_ARRAY),
        (&column(counters.values(), |counter| counter.booked.to_string()), Type::TEXT_ARRAY),
        (&column(counters.values(), |counter| counter.signed.to_string()), Type::TEXT_ARRAY),
    ];
    client.query_typed(SAVE_COUNTERS, &columns).await.map(drop)
}
