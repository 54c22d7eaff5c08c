//! Books a batch in two round trips: one locks and loads, and the other writes and commits.

use std::{collections::HashMap, sync::LazyLock};

use tokio_postgres::types::Type;

use super::{
    LOCK_FEED, SHARE_GATE, Session, column,
    database::{Parameters, Sent, to_rows},
    within,
};
use crate::{
    Error,
    books::{Batch, Decision, Loaded, Posting, now},
    store::{
        CALL_TIMEOUT, invoices, known_schema, rows,
        sql::{Database, Statement, values},
        tables::{self, NEW_PACKET},
        text::to_sql,
    },
};

const LOCK_COUNTERS: &str = "
    INSERT INTO receipt_counters AS c (counter) SELECT unnest($1::bytea[]) ORDER BY 1
    ON CONFLICT (counter) DO UPDATE SET serial = c.serial WHERE false";

/// A statement of its own, so that its snapshot is taken with the locks held. A copy of a packet
/// has the same tag and counters, so no other receiver can be booking one of those that need this
/// check. The others are checked too if any tag has an invoice. Bars change only behind the closed gate.
const FIND_KNOWN: &str = "
    SELECT condition, void::int FROM packets WHERE condition = ANY($1::bytea[])
        AND ($2 OR EXISTS (SELECT FROM invoices WHERE tag = ANY($3::text[])))
    UNION ALL SELECT condition, 1 FROM bars WHERE condition = ANY($1) AND EXISTS (SELECT FROM bars)";

/// Each step reads all that the one before gives, which fixes their order: the feed is locked last.
/// It gives the conditions that were there already, and whether each is void. One that this
/// statement cannot see was booked just now, and no void has passed the gate since.
static INSERT_PACKETS: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH inserted AS (
             INSERT INTO packets ({NEW_PACKET})
             SELECT condition, packet_id, amount, asset_code, asset_scale, tag, receipt_nonce,
                 timestamptz 'epoch' + booked_at * interval '1 millisecond', connection_id, memo,
                 shares, batch
             FROM ($ROWS) AS new ({NEW_PACKET}) ORDER BY condition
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
             SELECT tag, $15, sum(amount) FROM inserted WHERE tag = ANY($14::text[]) GROUP BY tag),
         locked AS (SELECT {LOCK_FEED} FROM added HAVING count(*) > 0),
         announced AS (
             INSERT INTO events (happened_at, kind, first_packet, last_packet, batch, heeds_bars)
             SELECT $13::int8, 'packets', min(id), max(id), $15, true FROM inserted, locked
             HAVING count(*) > 0)
         SELECT condition,
             (SELECT count(*) FROM packets p WHERE p.condition = sent.condition AND void)
         FROM unnest($1) AS sent (condition)
         WHERE (SELECT count(*) FROM inserted) < cardinality($1)
             AND condition NOT IN (SELECT condition FROM inserted)"
    )
});

pub(super) async fn book(session: &Session, batch: &Batch) -> Result<Vec<Decision>, Error> {
    let mut posting = batch.post(begin_and_load(session, batch).await?, now());
    let replays = session.commit_after(write(session, batch, &posting)).await?;
    let replays: HashMap<_, _> =
        to_rows(&replays).and_then(|it| it.parse(rows::known)).map_err(Error::in_doubt)?;
    for (entry, decision) in batch.entries.iter().zip(&mut posting.decisions) {
        if let Some(known) = replays.get(&entry.condition) {
            *decision = known.decision();
        }
    }
    Ok(posting.decisions)
}

/// The row that it rewrites makes the commit wait for the disk and the standby, as a booking's
/// does.
pub(super) async fn rehearse(session: &Session) -> Result<Result<(), Error>, Error> {
    let batch = Batch::for_rehearsal();
    session.begin().await?;
    let rewrite = "UPDATE ilp_stream_ledger SET version = version RETURNING version";
    known_schema(
        session.query(Statement::new(rewrite, values![])).await?.only(|it| it.integer())?,
    )?;
    let posting = batch.post(Loaded::default(), now());
    let mark = format!("{SHARE_GATE}; SAVEPOINT rehearsal; SET CONSTRAINTS ALL IMMEDIATE");
    let booked = tokio::try_join!(
        biased;
        session.run(&mark),
        within(CALL_TIMEOUT, write(session, &batch, &posting)),
    );
    session.commit_after(session.client.batch_execute("ROLLBACK TO rehearsal")).await?;
    Ok(booked.map(drop))
}

async fn begin_and_load<'a>(session: &Session, batch: &'a Batch) -> Result<Loaded<'a>, Error> {
    let lock = format!("SELECT pg_advisory_xact_lock({}); {SHARE_GATE}", batch.id.0);
    let (tags, keys) = (batch.tags(), batch.counter_keys());
    let unconfirmed =
        format!("SELECT tag, {} FROM invoices i WHERE tag = ANY($1)", Session::UNCONFIRMED);
    let find = Statement::each(FIND_KNOWN, column(&batch.entries, |it| values![it.condition]));
    let needs_check = batch.entries.iter().any(|entry| batch.needs_check(entry, false));
    let more: &Parameters<'_> =
        &[(&needs_check, Type::BOOL), (&column(&tags, |tag| to_sql(tag)), Type::TEXT_ARRAY)];
    let ((), (), invoices, unconfirmed, _, counters, known) = tokio::try_join!(
        biased;
        session.begin(),
        session.run(&lock),
        session.query(invoices::lock(tags.clone())),
        session.query(Statement::each(unconfirmed, column(tags, |tag| values![tag]))),
        session.query(Statement::each(LOCK_COUNTERS, column(&keys, |key| values![key.as_bytes()]))),
        session.query(tables::load_counters(&keys)),
        within(CALL_TIMEOUT, session.send(&find, more)),
    )?;
    Ok(Loaded {
        invoices: invoices.parse(rows::invoice)?,
        counters: tables::counters(&keys, &counters)?,
        known: to_rows(&known)?.parse(rows::known)?,
        unconfirmed: unconfirmed
            .parse(|row| Ok((row.text()?.unwrap_or_default(), row.amount()?)))?,
    })
}

/// Gives the conditions that the insert found to be replays.
async fn write(session: &Session, batch: &Batch, posting: &Posting<'_>) -> Sent {
    let saves = [invoices::save(&posting.invoices), tables::save_counters(&posting.counters)];
    let packets = column(&posting.rows, |row| tables::new_packet(batch, row));
    let insert = Statement::each(&*INSERT_PACKETS, packets);
    let more: &Parameters<'_> = &[
        (&now().unix_millis(), Type::INT8),
        (&column(&posting.invoices, |invoice| to_sql(&invoice.tag)), Type::TEXT_ARRAY),
        (&batch.id.0, Type::INT8),
    ];
    let events = [invoices::announce(&posting.announced)];
    let ((), replays, ()) = tokio::try_join!(
        biased;
        session.write(&saves, &[]),
        session.send(&insert, more),
        session.write(&[], &events),
    )?;
    Ok(replays)
}
