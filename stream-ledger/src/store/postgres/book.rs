//! Bookings in two round trips, and voids in one.
//!
//! Every transaction locks its batches, then its receipt counters in order, then its packets in
//! order, so receivers cannot deadlock.

use std::collections::{BTreeMap, HashSet};

use futures_util::future::{try_join3, try_join4};
use tokio_postgres::{
    Client, Error, Row, Statement,
    types::{ToSql, Type},
};

use super::{Session, within};
use crate::ledger::{
    entry::{BatchId, Entry, ReceiptTotals, Void},
    receipts::{Counter, CounterKey, Tally},
    store::{CALL_TIMEOUT, StoreError, amount},
    text::to_sql,
};

const LOCK_COUNTERS: &str = "
    INSERT INTO receipt_counters AS c (counter) SELECT unnest($1::bytea[]) ORDER BY 1
    ON CONFLICT (counter) DO UPDATE SET serial = c.serial WHERE false";

/// A statement of its own, so that its snapshot is taken with the locks held.
const LOAD_COUNTERS: &str = "
    SELECT serial, booked::text, coalesce(
        (SELECT total FROM receipts r WHERE r.counter = c.counter AND voided_after IS NULL
         ORDER BY serial DESC LIMIT 1), 0)::text
    FROM receipt_counters c WHERE counter = ANY($1) ORDER BY counter";

const INSERT_PACKETS: &str = "
    INSERT INTO packets (condition, packet_id, amount, asset_code, asset_scale, tag,
                         receipt_nonce, booked_at, batch)
    SELECT condition, packet_id, amount::numeric, code, scale, tag, nonce,
        timestamptz 'epoch' + millis * interval '1 millisecond', $9
    FROM unnest($1::bytea[], $2::bytea[], $3::text[], $4::text[], $5::int2[], $6::text[],
                $7::bytea[], $8::int8[])
        AS new (condition, packet_id, amount, code, scale, tag, nonce, millis)
    ORDER BY condition
    ON CONFLICT (condition) DO NOTHING RETURNING condition";

const SAVE_RECEIPTS: &str = "
    WITH lines AS (
        INSERT INTO receipts SELECT * FROM unnest($1::bytea[], $2::int8[], $3::bytea[],
                                                  $4::text[]::numeric[], $5::text[]::numeric[]))
    INSERT INTO receipt_counters
    SELECT * FROM unnest($6::bytea[], $7::int8[], $8::text[]::numeric[])
    ON CONFLICT (counter) DO UPDATE SET serial = excluded.serial, booked = excluded.booked";

/// A batch holds its lock before its `COMMIT` is sent, and until it has ended one way or the other.
const AWAIT_BATCHES: &str = "
    SELECT pg_advisory_xact_lock(batch) FROM (SELECT DISTINCT unnest($1) ORDER BY 1) AS b (batch)";

const LOCK_VOIDED_COUNTERS: &str = "
    SELECT FROM receipt_counters
    WHERE counter IN (SELECT counter FROM receipts WHERE condition = ANY($1))
    ORDER BY counter FOR UPDATE";

const MARK_VOID: &str = "
    WITH voided AS (
        UPDATE packets p SET void = true FROM unnest($1, $2) AS v (condition, batch)
        WHERE p.condition = v.condition AND p.batch = coalesce(v.batch, p.batch) AND NOT void
        RETURNING p.condition),
    shares AS (
        UPDATE receipts r SET voided_after = c.serial FROM voided v, receipt_counters c
        WHERE r.condition = v.condition AND c.counter = r.counter
        RETURNING r.counter, r.amount),
    counters AS (
        UPDATE receipt_counters c SET booked = booked - s.amount
        FROM (SELECT counter, sum(amount) AS amount FROM shares GROUP BY counter) s
        WHERE c.counter = s.counter)
    SELECT count(*) FROM voided";

#[derive(Clone)]
pub(super) struct Statements {
    lock_counters: Statement,
    load_counters: Statement,
    insert_packets: Statement,
    save_receipts: Statement,
}

impl Statements {
    async fn prepare(client: &Client) -> Result<Self, Error> {
        let (lock_counters, load_counters, insert_packets, save_receipts) = try_join4(
            client.prepare(LOCK_COUNTERS),
            client.prepare(LOAD_COUNTERS),
            client.prepare(INSERT_PACKETS),
            client.prepare(SAVE_RECEIPTS),
        )
        .await?;
        Ok(Self { lock_counters, load_counters, insert_packets, save_receipts })
    }
}

// The driver sends each request when its future is first polled, and the joins poll in order.
// So each join is one pipelined round trip, as long as no future waits before it has sent.
pub(super) async fn book(
    session: &mut Session,
    batch: BatchId,
    entries: &[Entry],
) -> Result<Vec<Option<ReceiptTotals>>, StoreError> {
    let client = &session.client;
    let statements = &*match &mut session.statements {
        Some(statements) => statements,
        none => none.insert(within(CALL_TIMEOUT, Statements::prepare(client)).await?),
    };
    let begin = format!("BEGIN; SELECT pg_advisory_xact_lock({})", batch.0);
    let staging = try_join3(
        async { Ok(client.batch_execute(&begin).await?) },
        lock_counters(client, statements, entries),
        insert_packets(client, statements, batch, entries),
    );
    let ((), counters, inserted) = within(CALL_TIMEOUT, staging).await?;

    let inserted = inserted.iter().map(|row| row.try_get(0));
    let inserted: HashSet<&[u8]> = inserted.collect::<Result<_, _>>()?;
    let mut tally = Tally::new(counters);
    let outcomes = entries
        .iter()
        .map(|entry| inserted.contains(&entry.condition[..]).then(|| tally.add(entry)));
    let outcomes = outcomes.collect();

    let saving = save_receipts(client, statements, &tally);
    let commit = futures_util::future::try_join(saving, client.batch_execute("COMMIT"));
    within(CALL_TIMEOUT, commit).await.map_err(StoreError::in_doubt)?;
    Ok(outcomes)
}

async fn lock_counters<'a>(
    client: &Client,
    statements: &Statements,
    entries: &'a [Entry],
) -> Result<BTreeMap<&'a CounterKey, Counter>, StoreError> {
    let keys = Tally::keys(entries);
    if keys.is_empty() {
        return Ok(BTreeMap::new());
    }
    let bytes: Vec<_> = keys.iter().map(|key| key.as_bytes()).collect();
    let (_, rows) = futures_util::future::try_join(
        client.execute(&statements.lock_counters, &[&bytes]),
        client.query(&statements.load_counters, &[&bytes]),
    )
    .await?;
    if rows.len() != keys.len() {
        return Err(StoreError::damaged("receipt counter"));
    }
    let counters = keys.into_iter().zip(rows).map(|(key, row)| {
        let (booked, signed) = (amount(row.try_get(1)?)?, amount(row.try_get(2)?)?);
        Ok((key, Counter { serial: row.try_get(0)?, booked, signed }))
    });
    counters.collect()
}

async fn insert_packets(
    client: &Client,
    statements: &Statements,
    batch: BatchId,
    entries: &[Entry],
) -> Result<Vec<Row>, StoreError> {
    let columns: [&(dyn ToSql + Sync); 9] = [
        &column(entries, |entry| &entry.condition[..]),
        &column(entries, |entry| &entry.packet_id[..]),
        &column(entries, |entry| entry.amount.to_string()),
        &column(entries, |entry| to_sql(entry.asset.code())),
        &column(entries, |entry| i16::from(entry.asset.scale())),
        &column(entries, |entry| entry.tag.as_deref().map(to_sql)),
        &column(entries, |entry| entry.receipt_nonce.as_ref().map(|nonce| &nonce[..])),
        &column(entries, |entry| entry.time.unix_millis()),
        &batch.0,
    ];
    Ok(client.query(&statements.insert_packets, &columns).await?)
}

async fn save_receipts(
    client: &Client,
    statements: &Statements,
    Tally { counters, lines }: &Tally<'_>,
) -> Result<(), Error> {
    if lines.is_empty() {
        return Ok(());
    }
    let columns: [&(dyn ToSql + Sync); 8] = [
        &column(lines, |line| line.key.as_bytes()),
        &column(lines, |line| line.serial),
        &column(lines, |line| line.condition),
        &column(lines, |line| line.amount.to_string()),
        &column(lines, |line| line.total.to_string()),
        &column(counters.keys(), |key| key.as_bytes()),
        &column(counters.values(), |counter| counter.serial),
        &column(counters.values(), |counter| counter.booked.to_string()),
    ];
    client.execute(&statements.save_receipts, &columns).await.map(drop)
}

pub(super) async fn void(client: &Client, voids: &[Void]) -> Result<u64, Error> {
    let conditions = column(voids, |void| &void.condition[..]);
    let batches = column(voids, |void| void.batch.map(|batch| batch.0));
    let (_, _, _, marked, _) = futures_util::future::try_join5(
        client.batch_execute("BEGIN"),
        client.query_typed(AWAIT_BATCHES, &[(&batches, Type::INT8_ARRAY)]),
        client.query_typed(LOCK_VOIDED_COUNTERS, &[(&conditions, Type::BYTEA_ARRAY)]),
        client.query_typed_one(
            MARK_VOID,
            &[(&conditions, Type::BYTEA_ARRAY), (&batches, Type::INT8_ARRAY)],
        ),
        client.batch_execute("COMMIT"),
    )
    .await?;
    Ok(marked.try_get::<_, i64>(0)?.unsigned_abs())
}

fn column<R, T>(rows: impl IntoIterator<Item = R>, field: impl FnMut(R) -> T) -> Vec<T> {
    rows.into_iter().map(field).collect()
}
