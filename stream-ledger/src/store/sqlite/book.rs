//! Books a batch in one transaction.

use std::collections::BTreeMap;

use rusqlite::{Connection, params};

use super::{Sqlite, begin, commit, execute, invoices, log, query, tables};
use crate::{
    Error, Sums,
    books::{Account, Batch, Decision, Known, Loaded, Posting, now},
    store::{Rehearsal, rows, text::to_sql},
};

/// The pages that a commit writes apart from those of the index of conditions, of which each packet
/// may dirty one.
const PAGES_PER_COMMIT: usize = 8;
const PAGE_SIZE: usize = 4096;

const FIND_BOOKED: &str = "SELECT condition, void FROM packets WHERE condition = ?";

impl Sqlite {
    pub(crate) async fn rehearse(&self, packets: usize) -> Result<Rehearsal, Error> {
        let path = self.file().path().to_owned();
        self.write(move |connection| {
            log::check_generation(connection, &path)?;
            rehearse(connection, packets)
        })
        .await
    }
}

pub(super) fn book(connection: &mut Connection, batch: &Batch) -> Result<Vec<Decision>, Error> {
    let transaction = begin(connection)?;
    let decisions = write(&transaction, batch)?;
    commit(transaction).map(|()| decisions)
}

/// One packet dirties fewer pages than a batch does, so it also commits as many bytes as a batch of
/// `packets` would.
fn rehearse(connection: &mut Connection, packets: usize) -> Result<Rehearsal, Error> {
    let mut transaction = begin(connection)?;
    let savepoint = transaction.savepoint()?;
    let booked = write(&savepoint, &Batch::for_rehearsal());
    savepoint.finish()?;
    let len = if packets == 0 { 16 } else { (PAGES_PER_COMMIT + packets) * PAGE_SIZE };
    execute(&transaction, "REPLACE INTO ballast VALUES (1, randomblob(?))", [len as i64])?;
    commit(transaction)?;
    Ok(booked.map_or_else(Rehearsal::Refused, |_| Rehearsal::Passed))
}

fn write(connection: &Connection, batch: &Batch) -> Result<Vec<Decision>, Error> {
    let mut posting = batch.post(load(connection, batch)?, now());
    insert_packets(connection, batch, &mut posting)?;
    for (key, counter) in posting.counters {
        tables::save_counter(connection, key, counter)?;
    }
    posting.invoices.iter().try_for_each(|invoice| invoices::save(connection, invoice))?;
    posting.announced.iter().try_for_each(|invoice| invoices::announce(connection, invoice))?;
    Ok(posting.decisions)
}

fn load<'a>(connection: &Connection, batch: &'a Batch) -> Result<Loaded<'a>, Error> {
    let mut loaded = Loaded::default();
    for tag in batch.tags() {
        loaded.invoices.extend(invoices::load(connection, tag)?.map(|it| (tag.to_owned(), it)));
    }
    for key in batch.counter_keys() {
        loaded.counters.insert(key, tables::load_counter(connection, key)?);
    }
    let now = now().unix_millis();
    let has_bars =
        connection.prepare_cached("SELECT 1 FROM bars WHERE until > ?")?.exists([now])?;
    let mut find = connection.prepare_cached(FIND_BOOKED)?;
    let mut find_bar = connection.prepare_cached("SELECT 1 FROM bars WHERE condition = ?")?;
    for entry in &batch.entries {
        let has_invoice = entry.tag.as_ref().is_some_and(|tag| loaded.invoices.contains_key(tag));
        let key = [entry.condition.as_bytes()];
        if has_bars && find_bar.exists(key)? {
            loaded.known.insert(entry.condition, Known::Barred);
        } else if batch.needs_check(entry, has_invoice) && find.exists(key)? {
            loaded.known.extend(query(connection, FIND_BOOKED, key, rows::known)?);
        }
    }
    Ok(loaded)
}

/// Also adds them to the totals and to the feed.
fn insert_packets(
    connection: &Connection,
    batch: &Batch,
    posting: &mut Posting<'_>,
) -> Result<(), Error> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO packets (condition, packet_id, amount, asset_code, asset_scale, tag,
                              receipt_nonce, booked_at, batch, connection_id, memo, shares)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (condition) DO NOTHING",
    )?;
    let (mut added, mut ids) = (BTreeMap::<Account, Sums>::new(), None);
    for (at, shares) in &posting.rows {
        let entry = &batch.entries[*at];
        let inserted = insert.execute(params![
            entry.condition.as_bytes(),
            entry.packet_id,
            entry.amount.to_string(),
            to_sql(entry.asset.code()),
            entry.asset.scale(),
            entry.tag.as_deref().map(to_sql),
            entry.receipt_nonce,
            entry.time.unix_millis(),
            batch.id.0,
            entry.connection_id,
            entry.memo.as_deref().map(to_sql),
            shares,
        ])?;
        if inserted == 0 {
            let found = query(connection, FIND_BOOKED, [entry.condition.as_bytes()], rows::known)?;
            posting.decisions[*at] = found.first().map_or(Decision::Replay, |it| it.1.decision());
            continue;
        }
        let id = connection.last_insert_rowid();
        ids.get_or_insert((id, id)).1 = id;
        *added.entry(Account::new(entry.tag.as_deref(), &entry.asset)).or_default() +=
            Sums { received: entry.amount.into(), packets: 1, ..Sums::default() };
    }
    for (account, mut sums) in added {
        sums += tables::load_sums(connection, &account)?;
        tables::save_sums(connection, &account, sums)?;
    }
    ids.map_or(Ok(()), |ids| tables::announce_packets(connection, "packets", ids))
}
