//! Runs statements on a file. A transaction has the file's one write lock, and so needs no other.

use ilp_stream_tokio::doubt_query::BooksId;
use rusqlite::{ErrorCode, Params, ToSql, params_from_iter, types::ValueRef};

use super::{Opened, backup, book, is_failed_write, log, open};
use crate::{
    BookingId, Error,
    books::{Batch, Decision, books_id},
    store::{
        PAGE_LEN,
        events::{EVENTS_PER_PAGE, INVOICE_THEN},
        known_schema,
        rows::Rows,
        sql::{Database, Statement, Value, values},
        tables::PACKET,
    },
};

impl Opened {
    /// Takes the write lock at once, so that nothing that is read can change.
    pub(super) fn lock(&self) -> Result<(), Error> {
        log::before_write(&self.connection)?;
        self.connection.execute_batch("BEGIN IMMEDIATE")?;
        // A newer release may have migrated the file since it was opened.
        known_schema(open::version(&self.connection)?).map(drop)
    }

    /// The commit record is the last thing written, so a failed write leaves none. A failed sync may.
    pub(super) fn end(&self) -> Result<(), Error> {
        self.connection.execute_batch("COMMIT").map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::DatabaseBusy) => error.into(),
            _ if is_failed_write(&error) => error.into(),
            _ => Error::from(error).in_doubt(),
        })
    }

    pub(super) fn run(&self, statement: &Statement) -> Result<Rows, Error> {
        let mut rows = Rows::default();
        self.scan(statement, |row| {
            rows.0.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    /// Gives each row of the result to `take`.
    pub(super) fn scan(
        &self,
        Statement { sql, rows, .. }: &Statement,
        mut take: impl FnMut(Vec<Value>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(first) = rows.first() else { return Ok(()) };
        let mut prepared = self.connection.prepare_cached(&translate(sql, first.len()))?;
        for values in rows {
            let mut results = prepared.query(parameters(values))?;
            while let Some(row) = results.next()? {
                let len = row.as_ref().column_count();
                let mut columns = Vec::with_capacity(len);
                for at in 0..len {
                    columns.push(value(row.get_ref(at)?)?);
                }
                take(columns)?;
            }
        }
        Ok(())
    }
}

/// SQLite's form of a statement with so many parameters.
fn translate(sql: &str, parameters: usize) -> String {
    let row = format!("VALUES ({})", vec!["?"; parameters].join(", "));
    let sql = sql.replace("$ROWS", &row).replace("ANY($1)", "$1");
    let sql =
        ["::text", "FOR UPDATE", "SKIP LOCKED"].iter().fold(sql, |sql, it| sql.replace(it, ""));
    (1..=parameters).fold(sql, |sql, at| sql.replace(&format!("${at}"), &format!("?{at}")))
}

fn value(column: ValueRef<'_>) -> Result<Value, Error> {
    Ok(match column {
        ValueRef::Null => Value::Integer(None),
        ValueRef::Integer(number) => number.into(),
        ValueRef::Blob(bytes) => bytes.into(),
        text => Value::Text(Some(text.as_str().map_err(|_| Error::damaged("text"))?.into())),
    })
}

pub(super) fn parameters(values: &[Value]) -> impl Params {
    params_from_iter(values.iter().map(|value| match value {
        Value::Integer(number) => number as &dyn ToSql,
        Value::Text(text) => text,
        Value::Bytes(bytes) => bytes,
        Value::Amount(digits) => digits,
        Value::Flag(flag) => flag,
    }))
}

impl Database for Opened {
    const UNCONFIRMED: &str = "'0'";

    async fn read(&self, statement: Statement) -> Result<Rows, Error> {
        let _snapshot = self.connection.unchecked_transaction()?;
        self.run(&statement)
    }

    async fn begin(&self) -> Result<(), Error> {
        self.lock()
    }

    /// A commit whose sync failed may lie in the log, where recovery would find it. Any write
    /// overwrites it.
    async fn begin_alone(&self, voids: &[BookingId]) -> Result<(), Error> {
        self.lock()?;
        if voids.is_empty() { Ok(()) } else { book::write_ballast(self, 0) }
    }

    async fn query(&self, statement: Statement) -> Result<Rows, Error> {
        self.run(&statement)
    }

    async fn commit(&self, writes: &[Statement], events: &[Statement]) -> Result<(), Error> {
        writes.iter().chain(events).try_for_each(|statement| self.run(statement).map(drop))?;
        self.end()
    }

    async fn book(&self, batch: &Batch) -> Result<Vec<Decision>, Error> {
        self.lock()?;
        let decisions = book::write(self, batch)?;
        self.end().map(|()| decisions)
    }

    async fn rehearse(&self, packets: usize) -> Result<Result<(), Error>, Error> {
        log::check_generation(&self.connection, &self.file.path)?;
        self.lock()?;
        self.connection.execute_batch("SAVEPOINT rehearsal")?;
        let booked = book::write(self, &Batch::for_rehearsal());
        // A fault of the disk may have ended the whole transaction.
        if self.connection.is_autocommit() {
            return booked.map(|_| Ok(()));
        }
        self.connection.execute_batch("ROLLBACK TO rehearsal")?;
        book::write_ballast(self, packets)?;
        self.end().map(|()| booked.map(drop))
    }

    /// A connection sees nothing of a file that was overwritten under it, and would wait for ever.
    async fn events(&self, position: i64, packet: i64) -> Result<Rows, Error> {
        log::check_generation(&self.connection, &self.file.path)?;
        let sql = format!(
            "SELECT e.position, e.happened_at, e.kind, {PACKET}, {INVOICE_THEN} FROM events e
             LEFT JOIN packets p ON p.id > max(e.first_packet - 1, iif(e.position = $1, $2, 0))
                 AND p.id <= e.last_packet
             LEFT JOIN invoices i ON i.tag = e.tag
             WHERE e.position BETWEEN $1 AND (SELECT max(position) FROM (
                 SELECT position FROM events WHERE position >= $1 ORDER BY 1 LIMIT {EVENTS_PER_PAGE}))
             ORDER BY e.position, p.id LIMIT {PAGE_LEN}"
        );
        self.run(&Statement::new(sql, values![position, packet]))
    }

    async fn books_id(&self) -> Result<BooksId, Error> {
        let seed: i64 =
            self.connection.query_row("SELECT seed FROM books", [], |row| row.get(0))?;
        Ok(books_id(seed.cast_unsigned() ^ log::fingerprint(&self.file.path)))
    }

    async fn renew_books(&self) -> Result<(), Error> {
        self.lock()?;
        log::renew(&self.connection)?;
        self.end()
    }

    async fn inspect(&self) -> Result<(), Error> {
        backup::inspect(&self.connection)
    }

    async fn live_writers(&self, mut writers: Vec<i32>) -> Result<Vec<i32>, Error> {
        writers.retain(|&writer| self.file.has_writer(writer));
        Ok(writers)
    }
}
