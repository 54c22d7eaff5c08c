//! Answers doubt queries under the file's one write lock, which no booking can share.

use std::{fs, path::Path, time::UNIX_EPOCH};

use ilp_stream_tokio::doubt_query::{Answer, BooksId};
use rusqlite::Connection;

use super::{Sqlite, begin, commit, execute, header, query};
use crate::{
    Error,
    books::{Evidence, Findings, Inquiry, books_id, now},
    store::rows,
};

impl Sqlite {
    pub(crate) async fn books_id(&self) -> Result<BooksId, Error> {
        let path = self.file().path().to_owned();
        self.read(move |connection| load_id(connection, &path)).await
    }

    pub(crate) async fn answer(&self, inquiry: Inquiry) -> Result<Vec<Option<Answer>>, Error> {
        let path = self.file().path().to_owned();
        self.write(move |connection| answer(connection, &path, &inquiry)).await
    }
}

/// A copy has another inode or time of birth. The device is left out, since a restart may change it.
fn load_id(connection: &Connection, path: &Path) -> Result<BooksId, Error> {
    let seed: i64 = connection.query_row("SELECT seed FROM books", [], |row| row.get(0))?;
    let inode = header::identity(path).map_or(0, |(_, inode)| inode);
    let born = fs::metadata(path).map_err(Error::failed)?.created().ok();
    let born = born.and_then(|at| at.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Ok(books_id(seed.cast_unsigned() ^ inode.reverse_bits() ^ born.as_nanos() as u64))
}

fn answer(
    connection: &mut Connection,
    path: &Path,
    inquiry: &Inquiry,
) -> Result<Vec<Option<Answer>>, Error> {
    let (transaction, now) = (begin(connection)?, now());
    execute(&transaction, "DELETE FROM bars WHERE until <= ?", [now.unix_millis()])?;
    let bars = query(&transaction, "SELECT count(*) FROM bars", [], |row| row.integer())?.pop();
    let books = load_id(&transaction, path)?;
    let mut evidence = Evidence { books, packets: Default::default(), bars: bars.unwrap_or(0) };
    let find = "SELECT condition, amount, void, batch FROM packets WHERE condition = ?";
    for question in &inquiry.questions {
        let key = [question.condition.as_bytes()];
        evidence.packets.extend(query(&transaction, find, key, rows::booked)?);
    }
    let Findings { answers, bars } = inquiry.weigh(&evidence, now);
    let save = "INSERT INTO bars VALUES (?1, ?2) ON CONFLICT DO UPDATE SET until = max(until, ?2)";
    for (condition, until) in bars {
        execute(&transaction, save, (condition.as_bytes(), until.unix_millis()))?;
    }
    commit(transaction).map(|()| answers)
}
