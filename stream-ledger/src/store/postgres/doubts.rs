//! Answers doubt queries behind the closed gate. Every booking that began has then ended, and every
//! later one sees the bars.

use ilp_stream_tokio::doubt_query::{Answer, BooksId};
use tokio_postgres::types::Type;

use super::{CLOSE_GATE, Session, column, within};
use crate::{
    Error,
    books::{Evidence, Findings, Inquiry, books_id, now},
    store::{
        CALL_TIMEOUT,
        rows::{self, Columns},
    },
};

/// A row that is restored from a dump has another table, transaction or cluster. A recovery to a
/// point in time and a failover each begin another timeline.
const LOAD_ID: &str = "
    SELECT decode(md5(concat_ws(' ', seed, tableoid, xmin, system_identifier, CASE
        WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END)), 'hex')
    FROM books, pg_control_system()";

const FIND: &str = "
    SELECT condition, amount::text, void::int::int8, batch FROM packets WHERE condition = ANY($1)";

const SAVE_BARS: &str = "
    INSERT INTO bars SELECT * FROM unnest($1, $2)
    ON CONFLICT (condition) DO UPDATE SET until = greatest(bars.until, excluded.until)";

fn id(row: &mut Columns<'_>) -> Result<BooksId, Error> {
    Ok(books_id(u128::from_be_bytes(row.bytes()?) as u64))
}

fn only(ids: &[BooksId]) -> Result<BooksId, Error> {
    ids.first().copied().ok_or_else(|| Error::damaged("id"))
}

pub(super) async fn load_id(session: &Session) -> Result<BooksId, Error> {
    only(&session.read(LOAD_ID, &[], id).await?)
}

pub(super) async fn renew(session: &Session) -> Result<(), Error> {
    within(CALL_TIMEOUT, session.begin()).await?;
    session
        .commit_after(session.client.batch_execute("UPDATE books SET seed = gen_random_uuid()"))
        .await
}

pub(super) async fn answer(
    session: &Session,
    inquiry: &Inquiry,
) -> Result<Vec<Option<Answer>>, Error> {
    let now = now();
    let sweep = format!("{CLOSE_GATE}; DELETE FROM bars WHERE until <= {}", now.unix_millis());
    let conditions = column(&inquiry.questions, |it| &it.condition.as_bytes()[..]);
    let by_condition = [(&conditions as _, Type::BYTEA_ARRAY)];
    let ((), (), ids, mut bars, packets) = tokio::try_join!(
        biased;
        within(CALL_TIMEOUT, session.begin()),
        session.run(&sweep),
        session.query(LOAD_ID, &[], id),
        session.query("SELECT count(*) FROM bars", &[], |row| row.integer()),
        session.query(FIND, &by_condition, rows::booked),
    )?;
    let (books, packets) = (only(&ids)?, packets.into_iter().collect());
    let evidence = Evidence { books, packets, bars: bars.pop().unwrap_or(0) };
    let Findings { answers, bars } = inquiry.weigh(&evidence, now);
    let conditions = column(bars.keys(), |condition| &condition.as_bytes()[..]);
    let ends = column(bars.values(), |until| until.unix_millis());
    let columns = [(&conditions as _, Type::BYTEA_ARRAY), (&ends as _, Type::INT8_ARRAY)];
    session.commit_after(session.client.query_typed(SAVE_BARS, &columns)).await.map(|_| answers)
}
