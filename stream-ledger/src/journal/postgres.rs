//! A journal in a PostgreSQL ledger. Its lock is an advisory lock of the very session that writes,
//! so the two are lost together. That session is [held](Session::hold), so no pooler shares it.

use futures_util::future::try_join;
use tokio_postgres::types::{ToSql, Type};

use super::payment::{Change, Intent, Payment, Reader, Selection, taken_over};
use crate::{
    Error,
    books::now,
    store::{
        postgres::{Session, column, parse_all},
        text::to_sql,
    },
};

/// The server finds out within half a minute that a payer's machine has gone, and frees its lock.
/// Keys wrap after 2^31 payments, when two that share one would only take turns.
const TRY_LOCK: &str = "
    SELECT pg_try_advisory_lock('payments'::regclass::int4, ($1 % 2147483648)::int4)::int4::int8,
        set_config('tcp_keepalives_idle', '10', false),
        set_config('tcp_keepalives_interval', '5', false),
        set_config('tcp_keepalives_count', '3', false)";

/// No record changes unless the payment's row does.
const WRITE: &str = "
    WITH fence AS (
        UPDATE payments SET sent = $1::numeric, delivered = $2::numeric, assumed = $3::numeric,
            rate_floor = $4, high_rate = $5, breach = $6, delivered_code = $7,
            delivered_scale = $8, updated_at = $9
        WHERE number = $10 AND attempt = $11 RETURNING number
    ), closed AS (
        DELETE FROM open_records
        WHERE payment = (SELECT number FROM fence) AND condition = ANY($12)
    ), opened AS (
        INSERT INTO open_records
        SELECT number, new.* FROM fence, unnest($13, $14::numeric[], $15::numeric[], $16) AS new
    )
    SELECT number FROM fence";

type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

pub(super) async fn read(session: &Session, selection: &Selection) -> Result<Vec<Payment>, Error> {
    let ((sql, value), mut reader) = (selection.query(), Reader::default());
    session.read(&sql, &[(&value, Type::TEXT)], |row| reader.push(row)).await?;
    Ok(reader.0)
}

/// It does nothing if the id is taken.
pub(super) async fn create(session: &Session, id: &str, intent: &Intent) -> Result<(), Error> {
    const INSERT: &str = "
        INSERT INTO payments (id, destination, goal, amount, sent_code, sent_scale, updated_at)
        VALUES ($1, $2, $3, $4::numeric, $5, $6, $7) ON CONFLICT (id) DO NOTHING";
    let ((goal, amount), asset) = (intent.goal_columns(), &intent.asset);
    let texts =
        [to_sql(id), to_sql(&intent.destination), goal.into(), amount, to_sql(asset.code())];
    let (scale, time) = (i16::from(asset.scale()), now().unix_millis());
    let mut values = column(&texts, |text| (text as _, Type::TEXT));
    values.extend([(&scale as &(dyn ToSql + Sync), Type::INT2), (&time, Type::INT8)]);
    commit(session, INSERT, &values).await.map(drop)
}

pub(super) async fn try_lock(session: &mut Session, number: i64) -> Result<bool, Error> {
    session.hold().await?;
    let taken = session.read(TRY_LOCK, &[(&number, Type::INT8)], |row| row.integer::<u8>()).await?;
    Ok(taken == [1])
}

/// Fences off the writes of earlier attempts, and gives the number of the new one.
pub(super) async fn begin_attempt(session: &Session, number: i64) -> Result<Option<i64>, Error> {
    let update = "UPDATE payments SET attempt = attempt + 1 WHERE number = $1 RETURNING attempt";
    commit(session, update, &[(&number, Type::INT8)]).await
}

pub(super) async fn write(session: &Session, change: Change) -> Result<Payment, Error> {
    let (Change { after, opened, closed }, (texts, scale)) = (&change, change.columns());
    let time = after.updated_at.unix_millis();
    let closed = column(closed, |it| &it.as_bytes()[..]);
    let conditions = column(opened, |it| &it.condition.as_bytes()[..]);
    let amounts = column(opened, |it| it.amount.to_string());
    let minimums = column(opened, |it| it.min_delivery.to_string());
    let expiries = column(opened, |it| it.expires_at.unix_millis());
    let mut values = column(&texts, |text| (text as _, Type::TEXT));
    values.extend([
        (&scale as &(dyn ToSql + Sync), Type::INT2),
        (&time, Type::INT8),
        (&after.number, Type::INT8),
        (&after.attempt, Type::INT8),
        (&closed, Type::BYTEA_ARRAY),
        (&conditions, Type::BYTEA_ARRAY),
        (&amounts, Type::TEXT_ARRAY),
        (&minimums, Type::TEXT_ARRAY),
        (&expiries, Type::INT8_ARRAY),
    ]);
    commit(session, WRITE, &values).await?.ok_or_else(taken_over)?;
    Ok(change.after)
}

/// Runs one statement as a durable transaction, in one round trip. Gives the number that it returns.
async fn commit(
    session: &Session,
    sql: &str,
    values: &Parameters<'_>,
) -> Result<Option<i64>, Error> {
    let steps = try_join(session.begin(), session.client.query_typed(sql, values));
    let ((), rows) = session.commit_after(steps).await?;
    Ok(parse_all(&rows, |row| row.integer())?.pop())
}
