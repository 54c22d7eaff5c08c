//! The rows of invoices, and their events.

use std::{collections::HashMap, slice};

use futures_util::future::{try_join, try_join3};

use super::{
    PAGE_LEN, rows,
    sql::{Database, Statement, values},
    tables,
};
use crate::{
    Error, Invoice,
    books::{Account, now},
    invoice::TagState,
};

/// What [`rows::invoice`] reads.
pub(crate) const INVOICES: &str = "
    SELECT tag, asset_code, asset_scale, amount::text, tolerance::text, created_at, expires_at,
        status, received::text, paid_at
    FROM invoices";

/// Whether the tag `name` [is mistyped](TagState::is_mistyped), given that it has no invoice. `a`, `b`
/// and `c` are what `lower` may make of it in another case. In both stores that folds only ASCII.
///
/// Each part has one condition for an index, since a planner that does not know the tag would
/// otherwise go through all invoices in the hope of an early match.
const IS_MISTYPED: &str = "
    NOT EXISTS (SELECT 1 FROM totals WHERE tag = name) AND (
        (SELECT count(*) FROM invoices WHERE lower(tag) IN (a, b, c)) > 0
        OR EXISTS (SELECT 1 FROM invoices WHERE status = 'open' AND tag >= name || '#' AND tag < name || '$')
        OR EXISTS (SELECT 1 FROM invoices WHERE status = 'open' AND tag >= name || '?' AND tag < name || '@'))";

/// By tag. A row that is damaged fails only its own.
pub(crate) type TagStates = HashMap<String, Result<TagState, Error>>;

/// Loads the invoices of `tags`, which nobody else can then change.
pub(super) fn lock<'a>(tags: impl IntoIterator<Item = &'a str>) -> Statement {
    let sql = format!("{INVOICES} WHERE tag = ANY($1) ORDER BY tag FOR UPDATE");
    Statement::each(sql, tags.into_iter().map(|tag| values![tag]))
}

/// Adds those that are new, and writes what has changed of the others.
pub(super) fn save(invoices: &[Invoice]) -> Statement {
    let sql = "INSERT INTO invoices $ROWS ON CONFLICT (tag) DO UPDATE
               SET status = excluded.status, received = excluded.received, paid_at = excluded.paid_at
               WHERE (invoices.status, invoices.received) <> (excluded.status, excluded.received)";
    let row = |it: &Invoice| {
        values![
            &*it.tag,
            it.asset.code(),
            it.asset.scale(),
            it.amount,
            it.tolerance,
            it.created_at,
            it.expires_at,
            it.status.name(),
            it.received,
            it.paid_at,
        ]
    };
    Statement::each(sql, invoices.iter().map(row))
}

pub(super) fn announce(invoices: &[Invoice]) -> Statement {
    let sql = "INSERT INTO events (happened_at, kind, tag, status, received) $ROWS";
    let row = |it: &Invoice| {
        values![it.paid_at.unwrap_or_else(now), "invoice", &*it.tag, it.status.name(), it.received]
    };
    Statement::each(sql, invoices.iter().map(row))
}

/// It is one statement, in whose snapshot a new invoice is not its own misspelling.
pub(super) async fn tag_states<D: Database>(db: &D, tags: &[String]) -> Result<TagStates, Error> {
    let sql = format!(
        "WITH asked (name, a, b, c) AS ($ROWS)
         SELECT name, i.tag IS NULL, CASE WHEN i.tag IS NULL AND {IS_MISTYPED} THEN 1 ELSE 0 END, {}, i.*
         FROM asked LEFT JOIN ({INVOICES} WHERE tag = ANY($1)) i ON i.tag = name",
        D::UNCONFIRMED
    );
    let asked = tags.iter().map(|tag| {
        let [a, b, c] =
            [tag, &tag.to_lowercase(), &tag.to_uppercase()].map(|it| it.to_ascii_lowercase());
        values![&**tag, &*a, &*b, &*c]
    });
    let found = db.read(Statement::each(sql, asked)).await?;
    found.parse(|row| Ok((row.text()?.unwrap_or_default(), rows::tag_state(row))))
}

pub(super) async fn create(db: &impl Database, mut new: Invoice) -> Result<Invoice, Error> {
    let (earlier, totals) = (lock([&*new.tag]), tables::load_sums([&*new.tag]));
    let ((), earlier, totals) =
        try_join3(db.begin_alone(&[]), db.query(earlier), db.query(totals)).await?;
    if let Some(earlier) = earlier.first(rows::invoice)? {
        return db.commit(&[], &[]).await.map(|()| earlier);
    }
    new.received = tables::sums(&totals)?(&Account::new(Some(&new.tag), &new.asset)).received;
    new.review(now());
    let added = slice::from_ref(&new);
    db.commit(&[save(added)], &[announce(added)]).await.map(|()| new)
}

pub(super) async fn cancel(db: &impl Database, tag: &str) -> Result<Option<Invoice>, Error> {
    let mut found = try_join(db.begin(), db.query(lock([tag]))).await?.1.first(rows::invoice)?;
    let has_changed = found.as_mut().is_some_and(|invoice| invoice.cancel(now()));
    let changed = if has_changed { found.as_slice() } else { &[] };
    db.commit(&[save(changed)], &[announce(changed)]).await.map(|()| found)
}

/// It takes no lock unless there is something to write. An invoice that is locked is being booked
/// to, and that booking sees to its expiry.
pub(super) async fn expire(db: &impl Database) -> Result<bool, Error> {
    let now = now();
    let due = format!("{INVOICES} WHERE status = 'open' AND expires_at <= $1 ORDER BY expires_at");
    if db.read(Statement::new(format!("{due} LIMIT 1"), values![now])).await?.0.is_empty() {
        return Ok(false);
    }
    let page =
        Statement::new(format!("{due} LIMIT {PAGE_LEN} FOR UPDATE SKIP LOCKED"), values![now]);
    let mut page: Vec<_> = try_join(db.begin(), db.query(page)).await?.1.parse(rows::invoice)?;
    page.retain_mut(|invoice| invoice.review(now));
    db.commit(&[save(&page)], &[announce(&page)]).await.map(|()| page.len() == PAGE_LEN)
}
