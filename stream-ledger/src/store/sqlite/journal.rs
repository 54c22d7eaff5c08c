//! Journals in a SQLite ledger.

use std::sync::LazyLock;

use rusqlite::{Connection, Params, ToSql, params, params_from_iter};

use super::Opened;
use crate::{
    Error,
    journal::row::{self, COLUMNS, Change, Group, list},
};

static INSERT: LazyLock<String> = LazyLock::new(|| {
    format!(
        "INSERT INTO payments ({}, id, number) VALUES ({}, ?, ?) ON CONFLICT (id) DO NOTHING",
        list(|_, name, _| name.into()),
        list(|_, _, _| "?".into()),
    )
});

static UPDATE: LazyLock<String> = LazyLock::new(|| {
    let columns = list(|_, name, _| format!("{name} = ?"));
    format!("UPDATE payments SET {columns} WHERE id = ? AND stamp IN (?, CAST(?1 AS INTEGER))")
});

impl Opened {
    pub(in crate::store) fn write_journals(
        &self,
        group: &Group,
    ) -> Result<Vec<Option<i64>>, Error> {
        let connection = &self.connection;
        self.lock()?;
        if self.writer_lock.get().is_none() {
            let taken = self.file.add_writer(group.writer).map_err(|error| {
                Error::failed(format_args!("cannot lock a file beside it: {error}")).because(error)
            })?;
            self.writer_lock.get_or_init(|| taken);
        }
        let last = "SELECT coalesce(max(number), 0) FROM payments";
        let mut last = connection.prepare_cached(last)?.query_row([], |row| row.get(0))?;
        let numbers = group.changes.iter().map(|change| apply(connection, change, &mut last));
        let numbers = numbers.collect::<Result<_, _>>()?;
        for id in &group.released {
            let release = "UPDATE payments SET holder = NULL WHERE id = ? AND holder = ?";
            execute(connection, release, (id, group.writer))?;
        }
        self.end().map(|()| numbers)
    }
}

fn execute(connection: &Connection, sql: &str, parameters: impl Params) -> Result<usize, Error> {
    Ok(connection.prepare_cached(sql)?.execute(parameters)?)
}

/// `last` is the highest number that a payment has.
fn apply(connection: &Connection, change: &Change, last: &mut i64) -> Result<Option<i64>, Error> {
    let (sql, number, key) = match change.expects {
        Some((number, stamp)) => (&*UPDATE, number, stamp),
        None => (&*INSERT, *last + 1, *last + 1),
    };
    let values: [&dyn ToSql; COLUMNS.len()] = change.values.each_ref().map(|it| it as _);
    let values = values.into_iter().chain([&change.id as &dyn ToSql, &key]);
    if execute(connection, sql, params_from_iter(values))? == 0 {
        return Ok(None);
    }
    *last = number.max(*last);
    let mut delete = connection
        .prepare_cached("DELETE FROM open_records WHERE payment = ? AND condition = ?")?;
    for condition in &change.closed {
        delete.execute((number, condition.as_bytes()))?;
    }
    let mut save =
        connection.prepare_cached("REPLACE INTO open_records VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    for it in &change.saved {
        let [amount, minimum] = [it.amount, it.min_delivery].map(|it| it.to_string());
        let (expiry, (books, says)) = (it.expires_at.unix_millis(), row::evidence(it));
        let values = params![number, it.condition.as_bytes(), amount, minimum, expiry, books, says];
        save.execute(values)?;
    }
    Ok(Some(number))
}
