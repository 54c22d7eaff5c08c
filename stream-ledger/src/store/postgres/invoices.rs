//! The rows of invoices, and their events.

use futures_util::future::try_join;
use tokio_postgres::{Client, types::Type};

use super::{CLOSE_GATE, LOCK_FEED, Session, column, within};
use crate::{
    Error, Invoice,
    books::now,
    invoice::TagState,
    store::{CALL_TIMEOUT, IS_MISTYPED, PAGE_LEN, rows, spellings, text::to_sql},
};

pub(super) const SELECT: &str = "
    SELECT tag, asset_code, asset_scale::int8, amount::text, tolerance::text, created_at,
        expires_at, status, received::text, paid_at
    FROM invoices";

/// The money of the invoice `i` that its receivers have yet to confirm.
pub(super) const UNCONFIRMED: &str = "
    (SELECT coalesce(sum(u.amount), 0)::text FROM unconfirmed u WHERE u.tag = i.tag AND until > now())";

const SAVE: &str = "
    UPDATE invoices i SET status = new.status, received = new.received, paid_at = new.paid_at
    FROM unnest($1, $2, $3::numeric[], $4) AS new (tag, status, received, paid_at)
    WHERE i.tag = new.tag AND (i.status, i.received) <> (new.status, new.received)";

/// One statement, so that all of it is from one snapshot.
pub(super) async fn tag_state(session: &Session, tag: &str) -> Result<TagState, Error> {
    let sql = format!(
        "SELECT (i.tag IS NULL)::int::int8, CASE WHEN i.tag IS NULL AND {IS_MISTYPED} THEN 1 ELSE 0 END::int8,
             {UNCONFIRMED}, i.*
         FROM (SELECT) AS one LEFT JOIN ({SELECT} WHERE tag = $1) i ON true"
    );
    let spellings = spellings(tag);
    let parameters = spellings.each_ref().map(|it| (it as _, Type::TEXT));
    let found = session.read(&sql, &parameters, |row| {
        let (is_absent, is_mistyped, unconfirmed) = (row.flag()?, row.flag()?, row.amount()?);
        let invoice = (!is_absent).then(|| rows::invoice(row)).transpose()?;
        Ok(TagState { invoice, unconfirmed, is_mistyped })
    });
    Ok(found.await?.pop().unwrap_or_default())
}

pub(super) async fn page(session: &Session, after: &str) -> Result<Vec<Invoice>, Error> {
    let sql = format!("{SELECT} WHERE tag > $1 ORDER BY tag LIMIT {PAGE_LEN}");
    session.read(&sql, &[(&after, Type::TEXT)], rows::invoice).await
}

pub(super) async fn cancel(session: &Session, tag: &str) -> Result<Option<Invoice>, Error> {
    within(CALL_TIMEOUT, session.begin()).await?;
    let locking = format!("{SELECT} WHERE tag = $1 FOR UPDATE");
    let mut found =
        session.query(&locking, &[(&to_sql(tag), Type::TEXT)], rows::invoice).await?.pop();
    let has_changed = found.as_mut().is_some_and(|invoice| invoice.cancel(now()));
    let (client, changed) = (&session.client, if has_changed { found.as_slice() } else { &[] });
    session.commit_after(try_join(save(client, changed), announce(client, changed))).await?;
    Ok(found)
}

pub(super) async fn save(
    client: &Client,
    invoices: &[Invoice],
) -> Result<(), tokio_postgres::Error> {
    if invoices.is_empty() {
        return Ok(());
    }
    let tags = column(invoices, |invoice| to_sql(&invoice.tag));
    let statuses = column(invoices, |invoice| invoice.status.name().to_owned());
    let received = column(invoices, |invoice| invoice.received.to_string());
    let paid_at = column(invoices, |invoice| invoice.paid_at.map(|at| at.unix_millis()));
    let mut columns = [&tags, &statuses, &received].map(|it| (it as _, Type::TEXT_ARRAY)).to_vec();
    columns.push((&paid_at as _, Type::INT8_ARRAY));
    client.query_typed(SAVE, &columns).await.map(drop)
}

/// Adds an event for each invoice as it has been saved. Nothing but the commit may follow.
pub(super) async fn announce(
    client: &Client,
    invoices: &[Invoice],
) -> Result<(), tokio_postgres::Error> {
    if invoices.is_empty() {
        return Ok(());
    }
    let insert = "INSERT INTO events (happened_at, kind, tag, status, received)
                  SELECT coalesce(paid_at, $1), 'invoice', tag, status, received
                  FROM invoices WHERE tag = ANY($2)";
    let (now, tags) = (now().unix_millis(), column(invoices, |invoice| to_sql(&invoice.tag)));
    try_join(
        client.batch_execute(&format!("SELECT {LOCK_FEED}")),
        client.query_typed(insert, &[(&now, Type::INT8), (&tags, Type::TEXT_ARRAY)]),
    )
    .await
    .map(drop)
}

pub(super) async fn create(session: &Session, mut invoice: Invoice) -> Result<Invoice, Error> {
    let (tag, code) = (to_sql(&invoice.tag), to_sql(invoice.asset.code()));
    let scale = i16::from(invoice.asset.scale());
    let account = [(&tag as _, Type::TEXT), (&code as _, Type::TEXT), (&scale as _, Type::INT2)];
    let total =
        "SELECT received::text FROM totals WHERE (tag, asset_code, asset_scale) = ($1, $2, $3)";
    let by_tag = format!("{SELECT} WHERE tag = $1");
    let ((), (), mut earlier, mut received) = tokio::try_join!(
        biased;
        within(CALL_TIMEOUT, session.begin()),
        session.run(CLOSE_GATE),
        session.query(&by_tag, &account[..1], rows::invoice),
        session.query(total, &account, |row| row.amount()),
    )?;
    if let Some(earlier) = earlier.pop() {
        return session.run("ROLLBACK").await.map(|()| earlier);
    }
    invoice.received = received.pop().unwrap_or(0);
    invoice.review(now());
    let (amount, tolerance) = (invoice.amount.to_string(), invoice.tolerance.to_string());
    let (status, received) = (invoice.status.name(), invoice.received.to_string());
    let created_at = invoice.created_at.unix_millis();
    let expires_at = invoice.expires_at.map(|expiry| expiry.unix_millis());
    let paid_at = invoice.paid_at.map(|at| at.unix_millis());
    let mut values = account.to_vec();
    values.extend([
        (&amount as _, Type::TEXT),
        (&tolerance as _, Type::TEXT),
        (&created_at as _, Type::INT8),
        (&expires_at as _, Type::INT8),
        (&status as _, Type::TEXT),
        (&received as _, Type::TEXT),
        (&paid_at as _, Type::INT8),
    ]);
    let insert = "INSERT INTO invoices
                  VALUES ($1, $2, $3, $4::numeric, $5::numeric, $6, $7, $8, $9::numeric, $10)";
    let client = &session.client;
    let announcing = announce(client, std::slice::from_ref(&invoice));
    session.commit_after(try_join(client.query_typed(insert, &values), announcing)).await?;
    Ok(invoice)
}

/// An invoice that is locked is being booked to, and that booking sees to its expiry.
pub(super) async fn expire(session: &Session) -> Result<bool, Error> {
    let now = now();
    let due = format!(
        "{SELECT} WHERE status = 'open' AND expires_at <= {} ORDER BY expires_at LIMIT {PAGE_LEN}",
        now.unix_millis()
    );
    if session.read(&due, &[], |_| Ok(())).await?.is_empty() {
        return Ok(false);
    }
    within(CALL_TIMEOUT, session.begin()).await?;
    let locking = format!("{due} FOR UPDATE SKIP LOCKED");
    let mut invoices = session.query(&locking, &[], rows::invoice).await?;
    invoices.retain_mut(|invoice| invoice.review(now));
    let client = &session.client;
    let saving = try_join(save(client, &invoices), announce(client, &invoices));
    session.commit_after(saving).await.map(|_| invoices.len() == PAGE_LEN)
}
