//! Runs statements on a session.
//!
//! The driver sends each request when its future is first polled, and the joins poll in order. So
//! each join is one pipelined round trip, as long as no future waits before it has sent.

use std::{
    sync::Once,
    time::{SystemTime, UNIX_EPOCH},
};

use bytes::BytesMut;
use futures_util::future::{FutureExt, TryFutureExt, try_join_all, try_join3};
use ilp_stream_tokio::{doubt_query::BooksId, rng, sans_io::rand_core::Rng};
use tokio_postgres::{
    Row,
    types::{IsNull, ToSql, Type, to_sql_checked},
};

use super::{CLOSE_GATE, LOCK_FEED, Session, book, column, session::refusal, within};
use crate::{
    BookingId, Error,
    books::{Batch, Decision, books_id},
    store::{
        CALL_TIMEOUT, PAGE_LEN,
        events::{EVENTS_PER_PAGE, INVOICE_THEN},
        rows::Rows,
        sql::{Database, Statement, Value, values},
        tables::PACKET,
    },
};

/// A batch holds its lock before its `COMMIT` is sent, and until it has ended one way or the other.
const AWAIT_BATCHES: &str = "
    SELECT pg_advisory_xact_lock(batch) FROM (SELECT DISTINCT unnest($1) ORDER BY 1) AS b (batch)";

/// Rows that have run out were left by receivers that were killed.
const FORGET_BATCHES: &str = "DELETE FROM unconfirmed WHERE batch = ANY($1) OR until <= now()";

/// A row that is restored from a dump has another table, transaction or cluster. A recovery to a
/// point in time and a failover each begin another timeline.
const LOAD_ID: &str = "
    SELECT decode(md5(concat_ws(' ', seed, tableoid, xmin, system_identifier, CASE
        WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END)), 'hex')
    FROM books, pg_control_system()";

pub(super) type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];
pub(super) type Sent = Result<Vec<Row>, tokio_postgres::Error>;

impl Session {
    /// `more` are parameters that follow those of the statement's own values.
    pub(super) async fn send(&self, statement: &Statement, more: &Parameters<'_>) -> Sent {
        let Some(first) = statement.rows.first() else { return Ok(Vec::new()) };
        let arrays = column(0..first.len(), |at| column(&statement.rows, |row| &row[at]));
        let (mut parameters, mut table) = (Vec::<(&(dyn ToSql + Sync), _)>::new(), Vec::new());
        for (value, array) in first.iter().zip(&arrays) {
            let (one, many, cast) = match value {
                Value::Integer(_) => (Type::INT8, Type::INT8_ARRAY, ""),
                Value::Text(_) => (Type::TEXT, Type::TEXT_ARRAY, ""),
                Value::Bytes(_) => (Type::BYTEA, Type::BYTEA_ARRAY, ""),
                Value::Amount(_) => (Type::TEXT, Type::TEXT_ARRAY, "::numeric[]"),
                Value::Flag(_) => (Type::BOOL, Type::BOOL_ARRAY, ""),
            };
            parameters.push(if statement.has_arrays { (array, many) } else { (value, one) });
            table.push(format!("${}{cast}", parameters.len()));
        }
        parameters.extend_from_slice(more);
        let table = format!("SELECT * FROM unnest({})", table.join(", "));
        self.client.query_typed(&statement.sql.replace("$ROWS", &table), &parameters).await
    }

    /// Sends `writes`, and then `events` with the feed locked. Nothing but the commit may follow.
    pub(super) async fn write(
        &self,
        writes: &[Statement],
        events: &[Statement],
    ) -> Result<(), tokio_postgres::Error> {
        let has_events = events.iter().any(|it| !it.rows.is_empty());
        let lock = has_events.then(|| Statement::new(format!("SELECT {LOCK_FEED}"), values![]));
        let mut sent = Vec::new();
        for statement in writes.iter().chain(&lock).chain(events) {
            sent.push(self.send(statement, &[]));
        }
        try_join_all(sent).await.map(drop)
    }
}

impl ToSql for Value {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Send + Sync>> {
        match self {
            Self::Integer(number) => number.to_sql(kind, out),
            Self::Text(text) => text.to_sql(kind, out),
            Self::Bytes(bytes) => bytes.to_sql(kind, out),
            Self::Amount(digits) => digits.to_sql(kind, out),
            Self::Flag(flag) => flag.to_sql(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

pub(super) fn to_rows(rows: &[Row]) -> Result<Rows, Error> {
    let values = |row: &Row| (0..row.len()).map(|at| value(row, at)).collect();
    Ok(Rows(rows.iter().map(values).collect::<Result<_, _>>()?))
}

/// A time becomes Unix milliseconds, to the nearest.
fn value(row: &Row, at: usize) -> Result<Value, tokio_postgres::Error> {
    let micros = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
    Ok(Value::Integer(match *row.columns()[at].type_() {
        Type::INT8 => row.try_get(at)?,
        Type::INT4 => row.try_get::<_, Option<i32>>(at)?.map(i64::from),
        Type::INT2 => row.try_get::<_, Option<i16>>(at)?.map(i64::from),
        Type::BOOL => row.try_get::<_, Option<bool>>(at)?.map(i64::from),
        Type::TIMESTAMPTZ => {
            row.try_get::<_, Option<_>>(at)?.map(|it| ((micros(it) + 500) / 1000) as i64)
        }
        Type::VOID => None,
        Type::BYTEA => return row.try_get(at).map(Value::Bytes),
        _ => return row.try_get(at).map(Value::Text),
    }))
}

impl Database for Session {
    const UNCONFIRMED: &str = "
        (SELECT coalesce(sum(u.amount), 0)::text FROM unconfirmed u WHERE u.tag = i.tag AND until > now())";

    async fn read(&self, statement: Statement) -> Result<Rows, Error> {
        let steps = try_join3(self.start(), self.send(&statement, &[]), self.end());
        to_rows(&within(CALL_TIMEOUT, steps.map_err(refusal)).await?.1)
    }

    async fn begin(&self) -> Result<(), Error> {
        within(CALL_TIMEOUT, self.start()).await
    }

    async fn begin_alone(&self, voids: &[BookingId]) -> Result<(), Error> {
        let batches = column(voids, |void| values![void.batch.map(|batch| batch.0)]);
        tokio::try_join!(
            biased;
            self.begin(),
            self.query(Statement::each(AWAIT_BATCHES, batches.clone())),
            self.run(CLOSE_GATE),
            self.query(Statement::each(FORGET_BATCHES, batches)),
        )
        .map(drop)
    }

    async fn query(&self, statement: Statement) -> Result<Rows, Error> {
        to_rows(&within(CALL_TIMEOUT, self.send(&statement, &[])).await?)
    }

    async fn commit(&self, writes: &[Statement], events: &[Statement]) -> Result<(), Error> {
        self.commit_after(self.write(writes, events)).await
    }

    async fn book(&self, batch: &Batch) -> Result<Vec<Decision>, Error> {
        book::book(self, batch).await
    }

    /// The size of a batch makes no difference here.
    async fn rehearse(&self, _: usize) -> Result<Result<(), Error>, Error> {
        book::rehearse(self).await
    }

    /// `OFFSET 0` keeps the planner from joining in any other way than by each event's range of ids.
    async fn events(&self, position: i64, packet: i64) -> Result<Rows, Error> {
        let sql = format!(
            "SELECT e.position, e.happened_at, e.kind, {PACKET}, {INVOICE_THEN}
             FROM (SELECT * FROM events WHERE position >= $1 ORDER BY position LIMIT {EVENTS_PER_PAGE}) e
             LEFT JOIN LATERAL (
                 SELECT * FROM packets p
                 WHERE id > greatest(e.first_packet - 1, CASE WHEN e.position = $1 THEN $2 END)
                     AND id <= e.last_packet AND p.batch = coalesce(e.batch, p.batch)
                 ORDER BY id LIMIT {PAGE_LEN}) p ON true
             LEFT JOIN LATERAL (SELECT * FROM invoices WHERE tag = e.tag OFFSET 0) i ON true
             ORDER BY e.position, p.id LIMIT {PAGE_LEN}"
        );
        self.read(Statement::new(sql, values![position, packet])).await
    }

    /// A hosted server may withhold what the id is drawn from. Such books cannot notice a failover,
    /// so they have a new id each time, and never vouch for a packet's absence.
    async fn books_id(&self) -> Result<BooksId, Error> {
        static WARNING: Once = Once::new();
        let loading = self.query(Statement::new(LOAD_ID, values![])).map(Ok);
        let ((), loaded, ()) =
            try_join3(self.run("SAVEPOINT id"), loading, self.run("ROLLBACK TO id")).await?;
        Ok(books_id(match loaded {
            Ok(digest) => u128::from_be_bytes(digest.only(|row| row.bytes())?) as u64,
            Err(error) => {
                WARNING.call_once(|| {
                    tracing::warn!(
                        "senders will be told which packets arrived, but not which never did, since \
                         the database does not tell its cluster and timeline: {error}"
                    );
                });
                rng().next_u64()
            }
        }))
    }

    async fn renew_books(&self) -> Result<(), Error> {
        self.begin().await?;
        self.commit(&[Statement::new("UPDATE books SET seed = gen_random_uuid()", values![])], &[])
            .await
    }

    /// The server sees to its own pages.
    async fn inspect(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn live_writers(&self, writers: Vec<i32>) -> Result<Vec<i32>, Error> {
        let sql = "SELECT writer FROM unnest($1) AS writer
                   WHERE NOT pg_try_advisory_xact_lock('payments'::regclass::int4, writer::int4)";
        let writers = column(writers, |writer| values![i64::from(writer)]);
        self.read(Statement::each(sql, writers)).await?.parse(|row| row.integer())
    }
}
