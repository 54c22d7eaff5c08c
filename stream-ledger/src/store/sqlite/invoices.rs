//! The rows of invoices, and their events.

use rusqlite::{Connection, params};

use super::{Sqlite, begin, commit, execute, query, tables};
use crate::{
    Error, Invoice,
    books::{Account, now},
    invoice::TagState,
    store::{IS_MISTYPED, PAGE_LEN, rows, spellings, text::to_sql},
};

const SELECT: &str = "
    SELECT tag, asset_code, asset_scale, amount, tolerance, created_at, expires_at, status,
        received, paid_at
    FROM invoices";

impl Sqlite {
    pub(crate) async fn create_invoice(&self, invoice: Invoice) -> Result<Invoice, Error> {
        self.write(move |connection| create(connection, invoice)).await
    }

    pub(crate) async fn cancel_invoice(&self, tag: &str) -> Result<Option<Invoice>, Error> {
        let tag = tag.to_owned();
        self.write(move |connection| cancel(connection, &tag)).await
    }

    pub(crate) async fn expire_invoices(&self) -> Result<bool, Error> {
        self.write(expire).await
    }

    pub(crate) async fn tag_state(&self, tag: &str) -> Result<TagState, Error> {
        let tag = tag.to_owned();
        self.read(move |connection| tag_state(connection, &tag)).await
    }

    pub(crate) async fn invoices(&self, after: String) -> Result<Vec<Invoice>, Error> {
        let sql = format!("{SELECT} WHERE tag > ? ORDER BY tag LIMIT {PAGE_LEN}");
        self.read(move |connection| query(connection, &sql, [after], rows::invoice)).await
    }
}

/// One snapshot, in which an invoice that is being created is not its own misspelling.
fn tag_state(connection: &mut Connection, tag: &str) -> Result<TagState, Error> {
    let snapshot = connection.transaction()?;
    let (invoice, sql) = (load(&snapshot, tag)?, format!("SELECT {IS_MISTYPED}"));
    let is_mistyped =
        invoice.is_none() && query(&snapshot, &sql, spellings(tag), |row| row.flag())? == [true];
    Ok(TagState { invoice, unconfirmed: 0, is_mistyped })
}

pub(super) fn load(connection: &Connection, tag: &str) -> Result<Option<Invoice>, Error> {
    let sql = format!("{SELECT} WHERE tag = ?");
    Ok(query(connection, &sql, [to_sql(tag)], rows::invoice)?.pop())
}

pub(super) fn save(connection: &Connection, invoice: &Invoice) -> Result<(), Error> {
    let sql = "UPDATE invoices SET status = ?2, received = ?3, paid_at = ?4
               WHERE tag = ?1 AND (status, received) <> (?2, ?3)";
    let paid_at = invoice.paid_at.map(|at| at.unix_millis());
    let values =
        (to_sql(&invoice.tag), invoice.status.name(), invoice.received.to_string(), paid_at);
    execute(connection, sql, values).map(drop)
}

/// Adds an event for an invoice as it has been saved.
pub(super) fn announce(connection: &Connection, invoice: &Invoice) -> Result<(), Error> {
    let sql = "INSERT INTO events (happened_at, kind, tag, status, received)
               SELECT coalesce(paid_at, ?), 'invoice', tag, status, received
               FROM invoices WHERE tag = ?";
    execute(connection, sql, (now().unix_millis(), to_sql(&invoice.tag))).map(drop)
}

fn create(connection: &mut Connection, mut invoice: Invoice) -> Result<Invoice, Error> {
    let transaction = begin(connection)?;
    if let Some(earlier) = load(&transaction, &invoice.tag)? {
        return Ok(earlier);
    }
    let account = Account::new(Some(&invoice.tag), &invoice.asset);
    invoice.received = tables::load_sums(&transaction, &account)?.received;
    invoice.review(now());
    let values = params![
        to_sql(&invoice.tag),
        to_sql(invoice.asset.code()),
        invoice.asset.scale(),
        invoice.amount.to_string(),
        invoice.tolerance.to_string(),
        invoice.created_at.unix_millis(),
        invoice.expires_at.map(|expiry| expiry.unix_millis()),
        invoice.status.name(),
        invoice.received.to_string(),
        invoice.paid_at.map(|at| at.unix_millis()),
    ];
    execute(&transaction, "INSERT INTO invoices VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)?;
    announce(&transaction, &invoice)?;
    commit(transaction).map(|()| invoice)
}

fn cancel(connection: &mut Connection, tag: &str) -> Result<Option<Invoice>, Error> {
    let transaction = begin(connection)?;
    let Some(mut invoice) = load(&transaction, tag)? else { return Ok(None) };
    if invoice.cancel(now()) {
        save(&transaction, &invoice)?;
        announce(&transaction, &invoice)?;
    }
    commit(transaction).map(|()| Some(invoice))
}

/// It takes the write lock only when there is something to write.
fn expire(connection: &mut Connection) -> Result<bool, Error> {
    let sql = format!(
        "SELECT tag FROM invoices WHERE status = 'open' AND expires_at <= ?
         ORDER BY expires_at LIMIT {PAGE_LEN}"
    );
    let now = now();
    let tags = query(connection, &sql, [now.unix_millis()], |row| row.text())?;
    if tags.is_empty() {
        return Ok(false);
    }
    let (transaction, is_full) = (begin(connection)?, tags.len() == PAGE_LEN);
    for tag in tags.into_iter().flatten() {
        if let Some(mut invoice) = load(&transaction, &tag)?
            && invoice.review(now)
        {
            save(&transaction, &invoice)?;
            announce(&transaction, &invoice)?;
        }
    }
    commit(transaction).map(|()| is_full)
}
