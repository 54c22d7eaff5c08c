//! Books a batch, in a transaction that has begun.

use std::collections::{BTreeMap, BTreeSet};

use super::{Opened, database::parameters};
use crate::{
    Error, Sums,
    books::{Account, Batch, Decision, Loaded, Posting, now},
    store::{
        invoices, rows,
        sql::{Statement, values},
        tables::{self, NEW_PACKET},
    },
};

/// The pages that a commit writes apart from those of the index of conditions, of which each packet
/// may dirty one.
const PAGES_PER_COMMIT: usize = 8;
const PAGE_SIZE: usize = 4096;

const FIND_BOOKED: &str = "SELECT condition, void FROM packets WHERE condition = $1";
const FIND_BAR: &str = "SELECT condition, 1 FROM bars WHERE condition = $1";

/// Writes as many bytes as a batch of `packets` would, or a few for none.
pub(super) fn write_ballast(db: &Opened, packets: usize) -> Result<(), Error> {
    let len = if packets == 0 { 16 } else { (PAGES_PER_COMMIT + packets) * PAGE_SIZE };
    let sql = "REPLACE INTO ballast VALUES (1, randomblob($1))";
    db.run(&Statement::new(sql, values![len as i64])).map(drop)
}

pub(super) fn write(db: &Opened, batch: &Batch) -> Result<Vec<Decision>, Error> {
    let mut posting = batch.post(load(db, batch)?, now());
    insert_packets(db, batch, &mut posting)?;
    db.run(&tables::save_counters(&posting.counters))?;
    db.run(&invoices::save(&posting.invoices))?;
    db.run(&invoices::announce(&posting.announced))?;
    Ok(posting.decisions)
}

fn load<'a>(db: &Opened, batch: &'a Batch) -> Result<Loaded<'a>, Error> {
    let invoices: Vec<_> = db.run(&invoices::lock(batch.tags()))?.parse(rows::invoice)?;
    let keys = batch.counter_keys();
    let counters = tables::counters(&keys, &db.run(&tables::load_counters(&keys))?)?;

    let invoiced: BTreeSet<_> = invoices.iter().map(|it| Some(&*it.tag)).collect();
    let all = batch.entries.iter();
    let checked =
        all.clone().filter(|it| batch.needs_check(it, invoiced.contains(&it.tag.as_deref())));
    let mut known =
        db.run(&Statement::each(FIND_BOOKED, checked.map(|it| values![it.condition])))?;
    let any_bar = Statement::new("SELECT 1 FROM bars WHERE until > $1 LIMIT 1", values![now()]);
    if !db.run(&any_bar)?.0.is_empty() {
        known.0.extend(db.run(&Statement::each(FIND_BAR, all.map(|it| values![it.condition])))?.0);
    }
    Ok(Loaded { invoices, counters, known: known.parse(rows::known)?, ..Loaded::default() })
}

/// Also adds them to the totals and to the feed.
fn insert_packets(db: &Opened, batch: &Batch, posting: &mut Posting<'_>) -> Result<(), Error> {
    let mut insert = db.connection.prepare_cached(&format!(
        "INSERT INTO packets ({NEW_PACKET}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
         ON CONFLICT (condition) DO NOTHING"
    ))?;
    let (mut totals, mut ids) = (BTreeMap::<Account, Sums>::new(), None);
    for row @ &(at, _) in &posting.rows {
        let entry = &batch.entries[at];
        if insert.execute(parameters(&tables::new_packet(batch, row)))? == 0 {
            let found = db.run(&Statement::new(FIND_BOOKED, values![entry.condition]))?;
            posting.decisions[at] = found.only(rows::known)?.1.decision();
            continue;
        }
        let id = db.connection.last_insert_rowid();
        ids.get_or_insert((id, id)).1 = id;
        *totals.entry(Account::new(entry.tag.as_deref(), &entry.asset)).or_default() +=
            Sums { received: entry.amount.into(), packets: 1, ..Sums::default() };
    }
    let before = tables::sums(&db.run(&tables::load_sums(totals.keys().map(|it| &*it.tag)))?)?;
    totals.iter_mut().for_each(|(account, sums)| *sums += before(account));
    db.run(&tables::save_sums(totals))?;
    db.run(&tables::announce_packets("packets", ids)).map(drop)
}
