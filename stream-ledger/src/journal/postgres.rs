//! Journals in a PostgreSQL ledger. A writer's lock is an advisory lock of the very session that
//! writes. That session is [held](Session::hold), so no pooler shares it.

use std::{collections::HashMap, sync::LazyLock};

use futures_util::future::try_join4;
use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};

use super::{
    Payment,
    row::{self, COLUMNS, Change, Group, Reader, list},
};
use crate::{
    Error, ErrorKind,
    store::postgres::{Postgres, Session, column, parse_all},
};

static BY_IDS: LazyLock<String> = LazyLock::new(|| row::select("WHERE id = ANY($1)"));

/// The arrays `$1` and on are the columns, and the next is the ids.
static INSERT: LazyLock<String> = LazyLock::new(|| {
    let (names, values) = (list(|_, it, _| it.into()), list(|_, it, kind| format!("{it}::{kind}")));
    let (arrays, ids) = (list(|at, _, _| format!("${}", at + 1)), COLUMNS.len() + 1);
    format!(
        "INSERT INTO payments ({names}, id)
         SELECT {values}, id FROM unnest({arrays}, ${ids}) AS new ({names}, id)
         ON CONFLICT (id) DO NOTHING RETURNING id, number"
    )
});

/// After the ids come the stamps that are expected, and then the records. No record changes unless
/// its payment's row does.
static UPDATE: LazyLock<String> = LazyLock::new(|| {
    let names = list(|_, name, _| name.into());
    let values = list(|_, name, kind| format!("{name} = new.{name}::{kind}"));
    let arrays = |from: usize, count: usize| {
        (from..from + count).map(|at| format!("${}", at + 1)).collect::<Vec<_>>().join(", ")
    };
    let len = COLUMNS.len() + 2;
    let (rows, closed, saved) = (arrays(0, len), arrays(len, 2), arrays(len + 2, 7));
    format!(
        "WITH fence AS (
             UPDATE payments p SET {values} FROM unnest({rows}) AS new ({names}, id, expected)
             WHERE p.id = new.id AND p.stamp IN (new.expected, new.stamp::int8)
             RETURNING p.id, p.number
         ), closed AS (
             DELETE FROM open_records r USING unnest({closed}) AS old (payment, condition)
             WHERE (r.payment, r.condition) = (old.payment, old.condition)
                 AND (old.payment IN (SELECT number FROM fence)) IS TRUE
         ), saved AS (
             INSERT INTO open_records
             SELECT payment, condition, amount::numeric, minimum::numeric, expiry, books, says
             FROM unnest({saved}) AS new (payment, condition, amount, minimum, expiry, books, says)
             WHERE (payment IN (SELECT number FROM fence)) IS TRUE
             ON CONFLICT (payment, condition) DO UPDATE SET receiver_says = excluded.receiver_says
         )
         SELECT id, number FROM fence"
    )
});

type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];
type Rows = Result<Vec<Row>, tokio_postgres::Error>;

pub(super) async fn page(store: &mut Postgres, after: i64) -> Result<Vec<Payment>, Error> {
    select(store, &row::PAGE, &[(&after, Type::INT8)]).await
}

pub(super) async fn read(store: &mut Postgres, ids: Vec<String>) -> Result<Vec<Payment>, Error> {
    select(store, &BY_IDS, &[(&ids, Type::TEXT_ARRAY)]).await
}

async fn select(
    store: &mut Postgres,
    sql: &str,
    values: &Parameters<'_>,
) -> Result<Vec<Payment>, Error> {
    let (session, mut reader) = (store.take_session().await?, Reader::default());
    // A damaged row is no reason to give up the session, and with it the lock.
    let rows = session.read(sql, values, |row| Ok(reader.push(row))).await?;
    store.put_back(session);
    rows.into_iter().collect::<Result<(), _>>().map(|()| reader.0)
}

/// Those of `writers` that still have their locks.
pub(super) async fn alive(store: &mut Postgres, writers: Vec<i32>) -> Result<Vec<i32>, Error> {
    const PROBE: &str = "
        SELECT writer::int8 FROM unnest($1) AS writer
        WHERE NOT pg_try_advisory_xact_lock('payments'::regclass::int4, writer)";
    let session = store.take_session().await?;
    let alive = session.read(PROBE, &[(&writers, Type::INT4_ARRAY)], |row| row.integer()).await?;
    store.put_back(session);
    Ok(alive)
}

/// The lock is shared, so that a writer which has lost its connection need not wait until the server
/// notices. That takes half a minute if its machine has gone.
fn lock(writer: i32) -> String {
    format!(
        "SELECT pg_advisory_lock_shared('payments'::regclass::int4, {writer}),
             set_config('tcp_keepalives_idle', '10', false),
             set_config('tcp_keepalives_interval', '5', false),
             set_config('tcp_keepalives_count', '3', false)"
    )
}

/// Gives for each change its payment's number, or `None` if it was fenced off. It is one durable
/// transaction, in one round trip.
pub(super) async fn write(store: &mut Postgres, group: Group) -> Result<Vec<Option<i64>>, Error> {
    let mut session = store.take_session().await.map_err(Error::busy)?;
    session.hold(|| lock(group.writer)).await.map_err(Error::busy)?;
    let (old, new): (Vec<_>, Vec<_>) =
        group.changes.iter().map(|it| &**it).partition(|it| it.expects.is_some());
    let (inserts, updates) = (insert(&session, &new), update(&session, &old));
    let steps = try_join4(session.begin(), inserts, updates, release(&session, &group));
    let committed = session.commit_after(steps).await;
    // The server has refused a statement or committed, and so the session is sound.
    if !committed.as_ref().is_err_and(|error| error.kind() == ErrorKind::InDoubt) {
        store.put_back(session);
    }
    let ((), mut rows, updated, _) = committed?;
    rows.extend(updated);
    let numbers = parse_all(&rows, |row| Ok((row.word()?.map(String::from), row.integer()?)))?;
    let numbers: HashMap<_, i64> =
        numbers.into_iter().filter_map(|(id, it)| Some((id?, it))).collect();
    Ok(group.changes.iter().map(|change| numbers.get(&change.id).copied()).collect())
}

async fn insert(session: &Session, changes: &[&Change]) -> Rows {
    write_rows(session, &INSERT, changes, &[]).await
}

async fn update(session: &Session, changes: &[&Change]) -> Rows {
    let number = |change: &Change| change.expects.map(|(number, _)| number);
    let closed = changes.iter().flat_map(|&it| it.closed.iter().map(move |old| (number(it), old)));
    let saved = changes.iter().flat_map(|&it| it.saved.iter().map(move |new| (number(it), new)));
    let (closed, saved): (Vec<_>, Vec<_>) = (closed.collect(), saved.collect());
    let more: &Parameters<'_> = &[
        (&column(changes, |it| it.expects.map(|(_, stamp)| stamp)), Type::INT8_ARRAY),
        (&column(&closed, |it| it.0), Type::INT8_ARRAY),
        (&column(&closed, |it| &it.1.as_bytes()[..]), Type::BYTEA_ARRAY),
        (&column(&saved, |it| it.0), Type::INT8_ARRAY),
        (&column(&saved, |it| &it.1.condition.as_bytes()[..]), Type::BYTEA_ARRAY),
        (&column(&saved, |it| it.1.amount.to_string()), Type::TEXT_ARRAY),
        (&column(&saved, |it| it.1.min_delivery.to_string()), Type::TEXT_ARRAY),
        (&column(&saved, |it| it.1.expires_at.unix_millis()), Type::INT8_ARRAY),
        (&column(&saved, |it| row::evidence(it.1).0), Type::INT8_ARRAY),
        (&column(&saved, |it| row::evidence(it.1).1), Type::TEXT_ARRAY),
    ];
    write_rows(session, &UPDATE, changes, more).await
}

/// Runs `sql` on the changes' columns, their ids, and `more`.
async fn write_rows(
    session: &Session,
    sql: &str,
    changes: &[&Change],
    more: &Parameters<'_>,
) -> Rows {
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let mut arrays = column(0..COLUMNS.len(), |at| column(changes, |it| it.values[at].as_deref()));
    arrays.push(column(changes, |it| Some(&*it.id)));
    let mut values = column(&arrays, |array| (array as &(dyn ToSql + Sync), Type::TEXT_ARRAY));
    values.extend_from_slice(more);
    session.client.query_typed(sql, &values).await
}

async fn release(session: &Session, Group { writer, released, .. }: &Group) -> Rows {
    if released.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "UPDATE payments SET holder = NULL WHERE id = ANY($1) AND holder = $2";
    session.client.query_typed(sql, &[(released, Type::TEXT_ARRAY), (writer, Type::INT4)]).await
}
