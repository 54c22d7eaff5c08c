//! The rows of invoices, and their events.

use std::slice;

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

/// Whether the tag `$1` [is mistyped](TagState::is_mistyped), given that it has no invoice. `$2` to
/// `$4` are what `lower` may make of it in another case. In both stores that folds only ASCII.
const IS_MISTYPED: &str = "
    NOT EXISTS (SELECT 1 FROM totals WHERE tag = $1) AND (
        EXISTS (SELECT 1 FROM invoices WHERE lower(tag) IN ($2, $3, $4))
        OR EXISTS (SELECT 1 FROM invoices WHERE status = 'open' AND (
            tag >= $1 || '#' AND tag < $1 || '$' OR tag >= $1 || '?' AND tag < $1 || '@')))";

pub(crate) fn find(tag: &str) -> Statement {
    Statement::new(format!("{INVOICES} WHERE tag = $1"), values![tag])
}

/// Loads the invoices of `tags`, which nobody else can then change.
pub(super) fn lock<'a>(tags: impl IntoIterator<Item = &'a str>) -> Statement {
    let sql = format!("{INVOICES} WHERE tag = ANY($1) ORDER BY tag FOR UPDATE");
    Statement::each(sql, tags.into_iter().map(|tag| values![tag]))
}

pub(super) fn save(invoices: &[Invoice]) -> Statement {
    let sql = "WITH new (its_tag, its_status, its_money, its_time) AS ($ROWS)
               UPDATE invoices SET status = its_status, received = its_money, paid_at = its_time
               FROM new WHERE tag = its_tag AND (status, received) <> (its_status, its_money)";
    let row = |it: &Invoice| values![&*it.tag, it.status.name(), it.received, it.paid_at];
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
pub(super) async fn tag_state<D: Database>(db: &D, tag: &str) -> Result<TagState, Error> {
    let sql = format!(
        "SELECT i.tag IS NULL, CASE WHEN i.tag IS NULL AND {IS_MISTYPED} THEN 1 ELSE 0 END, {}, i.*
         FROM (SELECT 1) AS one LEFT JOIN ({INVOICES} WHERE tag = $1) i ON true",
        D::UNCONFIRMED
    );
    let [a, b, c] = [tag, &tag.to_lowercase(), &tag.to_uppercase()].map(str::to_ascii_lowercase);
    db.read(Statement::new(sql, values![tag, &*a, &*b, &*c])).await?.only(|row| {
        let (is_absent, is_mistyped, unconfirmed) = (row.flag()?, row.flag()?, row.amount()?);
        let invoice = (!is_absent).then(|| rows::invoice(row)).transpose()?;
        Ok(TagState { invoice, unconfirmed, is_mistyped })
    })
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
    let row = values![
        &*new.tag,
        new.asset.code(),
        new.asset.scale(),
        new.amount,
        new.tolerance,
        new.created_at,
        new.expires_at,
        new.status.name(),
        new.received,
        new.paid_at,
    ];
    let insert = Statement::each("INSERT INTO invoices $ROWS", [row]);
    db.commit(&[insert], &[announce(slice::from_ref(&new))]).await.map(|()| new)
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
