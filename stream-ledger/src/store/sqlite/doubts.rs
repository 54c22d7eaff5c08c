//! Answers doubt queries under the file's one write lock, which no booking can share.

use std::path::Path;

use ilp_stream_tokio::doubt_query::{Answer, BooksId};
use rusqlite::Connection;

use super::{Sqlite, begin, commit, execute, log, query};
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

    pub(crate) async fn renew_books(&self) -> Result<(), Error> {
        self.write(|connection| {
            let transaction = begin(connection)?;
            log::renew(&transaction)?;
            commit(transaction)
        })
        .await
    }

    pub(crate) async fn answer(&self, inquiry: Inquiry) -> Result<Vec<Option<Answer>>, Error> {
        let path = self.file().path().to_owned();
        self.write(move |connection| answer(connection, &path, &inquiry)).await
    }
}

fn load_id(connection: &Connection, path: &Path) -> Result<BooksId, Error> {
    let seed: i64 = connection.query_row("SELECT seed FROM books", [], |row| row.get(0))?;
    Ok(books_id(seed.cast_unsigned() ^ log::fingerprint(path)))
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
