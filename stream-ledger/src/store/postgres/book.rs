//! Books a batch in two round trips: one locks and loads, and the other writes and commits.
//!
//! The driver sends each request when its future is first polled, and the joins poll in order. So
//! each join is one pipelined round trip, as long as no future waits before it has sent.

use std::collections::{BTreeMap, HashSet};

use tokio_postgres::{
    Client, Row, Statement,
    types::{ToSql, Type},
};

use super::{LOCK_FEED, SHARE_GATE, Session, column, invoices, parse_all, within};
use crate::{
    Error,
    books::{Batch, Counter, CounterKey, Decision, Entry, Loaded, Posting, now},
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
/// check. The others are checked too if any tag has an invoice.
const FIND_BOOKED: &str = "
    SELECT condition FROM packets WHERE condition = ANY($1::bytea[])
        AND ($2 OR EXISTS (SELECT FROM invoices WHERE tag = ANY($3::text[])))";

/// Each step reads all that the one before gives, which fixes their order: the feed is locked last.
/// It gives the conditions that were there already.
fn insert_packets() -> String {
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
         locked AS (SELECT {LOCK_FEED} FROM added HAVING count(*) > 0),
         announced AS (
             INSERT INTO events (happened_at, kind, first_packet, last_packet, batch)
             SELECT $13::int8, 'packets', min(id), max(id), $12 FROM inserted, locked
             HAVING count(*) > 0)
         SELECT condition FROM unnest($1) AS condition
         WHERE (SELECT count(*) FROM inserted) < cardinality($1)
             AND condition NOT IN (SELECT condition FROM inserted)"
    )
}

#[derive(Clone)]
pub(super) struct Statements {
    lock_invoices: Statement,
    lock_counters: Statement,
    load_counters: Statement,
    find_booked: Statement,
    insert_packets: Statement,
}

impl Statements {
    async fn of(session: &mut Session) -> Result<Self, Error> {
        if let Some(statements) = &session.statements {
            return Ok(statements.clone());
        }
        let select = invoices::SELECT;
        let lock_invoices = format!("{select} WHERE tag = ANY($1::text[]) ORDER BY tag FOR UPDATE");
        let prepare = async |sql: &str| within(CALL_TIMEOUT, session.client.prepare(sql)).await;
        let statements = Self {
            lock_invoices: prepare(&lock_invoices).await?,
            lock_counters: prepare(LOCK_COUNTERS).await?,
            load_counters: prepare(LOAD_COUNTERS).await?,
            find_booked: prepare(FIND_BOOKED).await?,
            insert_packets: prepare(&insert_packets()).await?,
        };
        Ok(session.statements.insert(statements).clone())
    }
}

pub(super) async fn book(session: &mut Session, batch: &Batch) -> Result<Vec<Decision>, Error> {
    let statements = Statements::of(session).await?;
    let loaded = within(CALL_TIMEOUT, begin_and_load(&session.client, &statements, batch)).await?;
    let mut posting = batch.post(loaded, now());
    let replays =
        session.commit_after(write(&session.client, &statements, batch, &posting)).await?;
    let replays = parse_all(&replays, |row| row.condition()).map_err(Error::in_doubt)?;
    let replays: HashSet<_> = replays.into_iter().collect();
    for (entry, decision) in batch.entries.iter().zip(&mut posting.decisions) {
        if replays.contains(&entry.condition) {
            *decision = Decision::Replay;
        }
    }
    Ok(posting.decisions)
}

/// The row that it rewrites makes the commit wait for the disk and the standby, as a booking's
/// does.
pub(super) async fn rehearse(session: &mut Session) -> Result<Rehearsal, Error> {
    let (statements, batch) = (Statements::of(session).await?, Batch::for_rehearsal());
    session.run("START TRANSACTION").await?;
    let rewrite = "UPDATE ilp_stream_ledger SET version = version RETURNING version::int8";
    for version in session.query(rewrite, &[], |row| row.integer()).await? {
        known_schema(version)?;
    }
    let posting = batch.post(Loaded::default(), now());
    let mark = format!("{SHARE_GATE}; SAVEPOINT rehearsal; SET CONSTRAINTS ALL IMMEDIATE");
    let booked = tokio::try_join!(
        biased;
        session.run(&mark),
        within(CALL_TIMEOUT, write(&session.client, &statements, &batch, &posting)),
    );
    session.commit_after(session.client.batch_execute("ROLLBACK TO rehearsal")).await?;
    Ok(booked.map_or_else(Rehearsal::Refused, |_| Rehearsal::Passed))
}

async fn begin_and_load<'a>(
    client: &Client,
    statements: &Statements,
    batch: &'a Batch,
) -> Result<Loaded<'a>, Error> {
    let begin = format!("BEGIN; SELECT pg_advisory_xact_lock({}); {SHARE_GATE}", batch.id.0);
    let (tags, keys) = (column(batch.tags(), to_sql), batch.counter_keys());
    let counters = column(&keys, |key| key.as_bytes());
    let conditions = column(&batch.entries, |entry| &entry.condition.as_bytes()[..]);
    let needs_check = batch.entries.iter().any(|entry| batch.needs_check(entry, false));
    let query = async |is_needed, statement, parameters: &[&(dyn ToSql + Sync)]| match is_needed {
        true => client.query(statement, parameters).await,
        false => Ok(Vec::new()),
    };
    let (by_tag, by_key) = ([&tags as _], [&counters as _]);
    let by_condition = [&conditions as _, &needs_check as _, &tags as _];
    let ((), invoices, _, counters, booked) = tokio::try_join!(
        biased;
        client.batch_execute(&begin),
        query(!tags.is_empty(), &statements.lock_invoices, &by_tag),
        query(!keys.is_empty(), &statements.lock_counters, &by_key),
        query(!keys.is_empty(), &statements.load_counters, &by_key),
        query(needs_check || !tags.is_empty(), &statements.find_booked, &by_condition),
    )?;
    if counters.len() != keys.len() {
        return Err(Error::damaged("receipt counter"));
    }
    let invoices = parse_all(&invoices, rows::invoice)?.into_iter();
    Ok(Loaded {
        invoices: invoices.map(|invoice| (invoice.tag.clone(), invoice)).collect(),
        counters: keys.into_iter().zip(parse_all(&counters, rows::counter)?).collect(),
        booked: parse_all(&booked, |row| row.condition())?.into_iter().collect(),
    })
}

/// Gives the conditions that the insert found to be replays.
async fn write(
    client: &Client,
    statements: &Statements,
    batch: &Batch,
    posting: &Posting<'_>,
) -> Result<Vec<Row>, tokio_postgres::Error> {
    let entries: Vec<&Entry> = column(&posting.rows, |(at, _)| &batch.entries[*at]);
    let columns: [&(dyn ToSql + Sync); 13] = [
        &column(&entries, |entry| &entry.condition.as_bytes()[..]),
        &column(&entries, |entry| &entry.packet_id[..]),
        &column(&entries, |entry| entry.amount.to_string()),
        &column(&entries, |entry| to_sql(entry.asset.code())),
        &column(&entries, |entry| i16::from(entry.asset.scale())),
        &column(&entries, |entry| entry.tag.as_deref().map(to_sql)),
        &column(&entries, |entry| entry.receipt_nonce.as_ref().map(|nonce| &nonce[..])),
        &column(&entries, |entry| entry.time.unix_millis()),
        &column(&entries, |entry| &entry.connection_id),
        &column(&entries, |entry| entry.memo.as_deref().map(to_sql)),
        &column(&posting.rows, |(_, shares)| shares.as_deref()),
        &batch.id.0,
        &now().unix_millis(),
    ];
    let ((), (), replays, ()) = tokio::try_join!(
        biased;
        invoices::save(client, &posting.invoices),
        save_counters(client, &posting.counters),
        client.query(&statements.insert_packets, &columns),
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
