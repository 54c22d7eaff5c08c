//! Journals in a PostgreSQL ledger. A writer's lock is an advisory lock of the very session that
//! writes. That session is [held](Session::hold), so no pooler shares it.

use std::{collections::HashMap, sync::LazyLock};

use futures_util::future::try_join4;
use tokio_postgres::types::{ToSql, Type};

use super::{
    Postgres, Session, column,
    database::{Parameters, Sent, to_rows},
};
use crate::{
    Error, ErrorKind,
    journal::row::{self, COLUMNS, Change, Group, list},
};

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

impl Postgres {
    /// It takes one round trip.
    pub(in crate::store) async fn write_journals(
        &mut self,
        group: &Group,
    ) -> Result<Vec<Option<i64>>, Error> {
        let mut session = self.take_session().await.map_err(Error::busy)?;
        session.hold(|| lock(group.writer)).await.map_err(Error::busy)?;
        let (old, new): (Vec<_>, Vec<_>) =
            group.changes.iter().map(|it| &**it).partition(|it| it.expects.is_some());
        let (inserts, updates) = (write_rows(&session, &INSERT, &new, &[]), update(&session, &old));
        let steps = try_join4(session.start(), inserts, updates, release(&session, group));
        let committed = session.commit_after(steps).await;
        // The server has refused a statement or committed, and so the session is sound.
        if !committed.as_ref().is_err_and(|error| error.kind() == ErrorKind::InDoubt) {
            self.put_back(session);
        }
        let ((), inserted, updated, _) = committed?;
        let rows = to_rows(&[inserted, updated].concat())?;
        let numbers: HashMap<_, _> = rows.parse(|row| Ok((row.word()?, row.integer()?)))?;
        Ok(column(&group.changes, |change| numbers.get(&Some(&*change.id)).copied()))
    }
}

async fn update(session: &Session, changes: &[&Change]) -> Sent {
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
) -> Sent {
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let mut arrays = column(0..COLUMNS.len(), |at| column(changes, |it| it.values[at].as_deref()));
    arrays.push(column(changes, |it| Some(&*it.id)));
    let mut values = column(&arrays, |array| (array as &(dyn ToSql + Sync), Type::TEXT_ARRAY));
    values.extend_from_slice(more);
    session.client.query_typed(sql, &values).await
}

async fn release(session: &Session, Group { writer, released, .. }: &Group) -> Sent {
    if released.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "UPDATE payments SET holder = NULL WHERE id = ANY($1) AND holder = $2";
    session.client.query_typed(sql, &[(released, Type::TEXT_ARRAY), (writer, Type::INT4)]).await
}
