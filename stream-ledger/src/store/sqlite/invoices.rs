//! The rows of invoices, and their events.

use rusqlite::{Connection, params};

use super::{begin, commit, execute, query, tables};
use crate::{
    Error, Invoice,
    books::{Account, now},
    store::{PAGE_LEN, rows, text::to_sql},
};

pub(super) fn load(connection: &Connection, tag: &str) -> Result<Option<Invoice>, Error> {
    let sql = "SELECT tag, asset_code, asset_scale, amount, tolerance, created_at, expires_at,
                   status, received
               FROM invoices WHERE tag = ?";
    Ok(query(connection, sql, [to_sql(tag)], rows::invoice)?.pop())
}

pub(super) fn save(connection: &Connection, invoice: &Invoice) -> Result<(), Error> {
    let sql = "UPDATE invoices SET status = ?2, received = ?3
               WHERE tag = ?1 AND (status, received) <> (?2, ?3)";
    let values = (to_sql(&invoice.tag), invoice.status.name(), invoice.received.to_string());
    execute(connection, sql, values).map(drop)
}

/// Adds an event for an invoice as it has been saved.
pub(super) fn announce(connection: &Connection, invoice: &Invoice) -> Result<(), Error> {
    let sql = "INSERT INTO events (happened_at, kind, tag, status, received)
               SELECT ?, 'invoice', tag, status, received FROM invoices WHERE tag = ?";
    execute(connection, sql, (now().unix_millis(), to_sql(&invoice.tag))).map(drop)
}

pub(super) fn create(connection: &mut Connection, mut invoice: Invoice) -> Result<Invoice, Error> {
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
    ];
    execute(&transaction, "INSERT INTO invoices VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)?;
    announce(&transaction, &invoice)?;
    commit(transaction).map(|()| invoice)
}

/// It takes the write lock only when there is something to write.
pub(super) fn expire(connection: &mut Connection) -> Result<(), Error> {
    let sql = format!(
        "SELECT tag FROM invoices WHERE status = 'open' AND expires_at <= ?
         ORDER BY expires_at LIMIT {PAGE_LEN}"
    );
    let now = now();
    let tags = query(connection, &sql, [now.unix_millis()], |row| row.text())?;
    if tags.is_empty() {
        return Ok(());
    }
    let transaction = begin(connection)?;
    for tag in tags.into_iter().flatten() {
        if let Some(mut invoice) = load(&transaction, &tag)?
            && invoice.review(now)
        {
            save(&transaction, &invoice)?;
            announce(&transaction, &invoice)?;
        }
    }
    commit(transaction)
}
