//! A journal in a SQLite ledger. Its lock is a file beside the ledger, which the operating system
//! unlocks when the process dies.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use rusqlite::params;

use super::payment::{Change, Intent, Payment, Reader, Selection, taken_over};
use crate::{
    Error,
    books::now,
    store::{
        sqlite::{Sqlite, begin, commit, execute, private_file, query},
        text::to_sql,
    },
};

pub(super) async fn read(store: &Sqlite, selection: &Selection) -> Result<Vec<Payment>, Error> {
    let (sql, value) = selection.query();
    let reading = move |connection: &mut rusqlite::Connection| {
        let mut reader = Reader::default();
        query(connection, &sql, [value], |row| reader.push(row)).map(|_| reader.0)
    };
    store.read(reading).await
}

/// It does nothing if the id is taken.
pub(super) async fn create(store: &Sqlite, id: &str, intent: &Intent) -> Result<(), Error> {
    const INSERT: &str = "
        INSERT INTO payments (id, number, destination, goal, amount, sent_code, sent_scale, sent,
            delivered, assumed, attempt, updated_at)
        VALUES (?, (SELECT coalesce(max(number), 0) + 1 FROM payments), ?, ?, ?, ?, ?, '0', '0', '0',
            0, ?)
        ON CONFLICT (id) DO NOTHING";
    let ((goal, amount), asset) = (intent.goal_columns(), &intent.asset);
    let (destination, code) = (to_sql(&intent.destination), to_sql(asset.code()));
    let values = (to_sql(id), destination, goal, amount, code, asset.scale(), now().unix_millis());
    store
        .write(move |connection| {
            let transaction = begin(connection)?;
            execute(&transaction, INSERT, values)?;
            commit(transaction)
        })
        .await
}

/// Fences off the writes of earlier attempts, and gives the number of the new one.
pub(super) async fn begin_attempt(store: &Sqlite, number: i64) -> Result<Option<i64>, Error> {
    const UPDATE: &str =
        "UPDATE payments SET attempt = attempt + 1 WHERE number = ? RETURNING attempt";
    store
        .write(move |connection| {
            let transaction = begin(connection)?;
            let attempt = query(&transaction, UPDATE, [number], |row| row.integer())?.pop();
            commit(transaction).map(|()| attempt)
        })
        .await
}

pub(super) async fn write(store: &Sqlite, change: Change) -> Result<Payment, Error> {
    const UPDATE: &str = "
        UPDATE payments SET sent = ?, delivered = ?, assumed = ?, rate_floor = ?, high_rate = ?,
            breach = ?, delivered_code = ?, delivered_scale = ?, updated_at = ?
        WHERE number = ? AND attempt = ?";
    let writing = move |connection: &mut rusqlite::Connection| {
        let (transaction, Payment { number, attempt, updated_at, .. }) =
            (begin(connection)?, &change.after);
        let (([sent, delivered, assumed, floor, high, breach, code], scale), time) =
            (change.columns(), updated_at.unix_millis());
        let values = params![
            sent, delivered, assumed, floor, high, breach, code, scale, time, number, attempt
        ];
        if execute(&transaction, UPDATE, values)? == 0 {
            return Err(taken_over());
        }
        for condition in &change.closed {
            let delete = "DELETE FROM open_records WHERE payment = ? AND condition = ?";
            execute(&transaction, delete, (number, condition.as_bytes()))?;
        }
        for it in &change.opened {
            let [amount, minimum] = [it.amount, it.min_delivery].map(|it| it.to_string());
            let values =
                (number, it.condition.as_bytes(), amount, minimum, it.expires_at.unix_millis());
            execute(&transaction, "INSERT INTO open_records VALUES (?, ?, ?, ?, ?)", values)?;
        }
        commit(transaction).map(|()| change.after)
    };
    store.write(writing).await
}

/// The lock on one payment. Its file is removed with it, or else by the next process to have it.
pub(super) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// `None` if another has it.
    pub(super) async fn try_take(store: &Sqlite, number: i64) -> Result<Option<Self>, Error> {
        let ledger = store.file().path().to_owned();
        let taking = move |_: &mut rusqlite::Connection| {
            Self::try_take_beside(&ledger, number).map_err(|error| {
                Error::failed(format_args!("cannot lock a file beside it: {error}"))
            })
        };
        store.read(taking).await
    }

    fn try_take_beside(ledger: &Path, number: i64) -> io::Result<Option<Self>> {
        // Every name of the ledger must lead to one lock.
        let mut path = fs::canonicalize(ledger)?.into_os_string();
        path.push(format!("-payment-{number}.lock"));
        let file = private_file().create(true).truncate(false).open(&path)?;
        match file.try_lock() {
            // Its last holder may have removed it since it was opened.
            Ok(()) => {
                Ok(is_named(&file, path.as_ref()).then(|| Self { path: path.into(), _file: file }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Only on Unix can a process tell that the file which it has locked is no longer there.
        if cfg!(unix) {
            fs::remove_file(&self.path).ok();
        }
    }
}

#[cfg(unix)]
fn is_named(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    let identity =
        |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| (it.dev(), it.ino()));
    identity(file.metadata()).is_some_and(|ours| identity(fs::metadata(path)) == Some(ours))
}

#[cfg(not(unix))]
fn is_named(_: &File, _: &Path) -> bool {
    true
}
