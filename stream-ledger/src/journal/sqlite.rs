//! Journals in a SQLite ledger.

use std::sync::LazyLock;

use rusqlite::{Connection, ToSql, params, params_from_iter};

use super::{
    Payment,
    row::{self, COLUMNS, Change, Group, Reader, list},
};
use crate::{
    Error,
    store::sqlite::{Sqlite, WriterLock, begin, commit, execute, query},
};

static BY_ID: LazyLock<String> = LazyLock::new(|| row::select("WHERE id = ?"));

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

pub(super) async fn page(store: &Sqlite, after: i64) -> Result<Vec<Payment>, Error> {
    let reading = move |connection: &mut Connection| {
        let mut reader = Reader::default();
        query(connection, &row::PAGE, [after], |row| reader.push(row)).map(|_| reader.0)
    };
    store.read(reading).await
}

pub(super) async fn read(store: &Sqlite, ids: Vec<String>) -> Result<Vec<Payment>, Error> {
    let reading = move |connection: &mut Connection| {
        let (snapshot, mut reader) = (connection.transaction()?, Reader::default());
        for id in ids {
            query(&snapshot, &BY_ID, [id], |row| reader.push(row))?;
        }
        Ok(reader.0)
    };
    store.read(reading).await
}

/// Those of `writers` that still have their locks.
pub(super) async fn alive(store: &Sqlite, mut writers: Vec<i32>) -> Result<Vec<i32>, Error> {
    let file = store.file().clone();
    let probing = move |_: &mut Connection| {
        writers.retain(|&writer| WriterLock::is_held(&file, writer));
        Ok(writers)
    };
    store.read(probing).await
}

/// Gives for each change its payment's number, or `None` if it was fenced off.
pub(super) async fn write(store: &Sqlite, group: Group) -> Result<Vec<Option<i64>>, Error> {
    let (file, lock) = (store.file().clone(), store.writer_lock.clone());
    let writing = move |connection: &mut Connection| {
        let transaction = begin(connection)?;
        if lock.get().is_none() {
            let taken = WriterLock::take(&file, group.writer).map_err(|error| {
                Error::failed(format_args!("cannot lock a file beside it: {error}"))
            })?;
            lock.get_or_init(|| taken);
        }
        let last = "SELECT coalesce(max(number), 0) FROM payments";
        let mut last = query(&transaction, last, [], |row| row.integer())?.pop().unwrap_or(0);
        let numbers = group.changes.iter().map(|change| apply(&transaction, change, &mut last));
        let numbers = numbers.collect::<Result<_, _>>()?;
        for id in &group.released {
            let release = "UPDATE payments SET holder = NULL WHERE id = ? AND holder = ?";
            execute(&transaction, release, (id, group.writer))?;
        }
        commit(transaction).map(|()| numbers)
    };
    store.write(writing).await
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
    for condition in &change.closed {
        let delete = "DELETE FROM open_records WHERE payment = ? AND condition = ?";
        execute(connection, delete, (number, condition.as_bytes()))?;
    }
    for it in &change.saved {
        let [amount, minimum] = [it.amount, it.min_delivery].map(|it| it.to_string());
        let (expiry, (books, says)) = (it.expires_at.unix_millis(), row::evidence(it));
        let values = params![number, it.condition.as_bytes(), amount, minimum, expiry, books, says];
        execute(connection, "REPLACE INTO open_records VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
    }
    Ok(Some(number))
}
