//! Answers doubt queries in a transaction that meets no booking. Every booking that began has then
//! ended, and every later one sees the bars.

use ilp_stream_tokio::doubt_query::Answer;

use super::{
    rows,
    sql::{Database, Statement, values},
};
use crate::{
    Error,
    books::{Evidence, Findings, Inquiry, now},
};

const FIND: &str =
    "SELECT condition, amount::text, void, batch FROM packets WHERE condition = ANY($1)";

const SAVE_BARS: &str = "
    INSERT INTO bars $ROWS ON CONFLICT (condition) DO UPDATE
    SET until = CASE WHEN bars.until > excluded.until THEN bars.until ELSE excluded.until END";

pub(super) async fn answer(
    db: &impl Database,
    inquiry: &Inquiry,
) -> Result<Vec<Option<Answer>>, Error> {
    let now = now();
    let find = Statement::each(FIND, inquiry.questions.iter().map(|it| values![it.condition]));
    let ((), _, books, bars, packets) = tokio::try_join!(
        biased;
        db.begin_alone(&[]),
        db.query(Statement::new("DELETE FROM bars WHERE until <= $1", values![now])),
        db.books_id(),
        db.query(Statement::new("SELECT count(*) FROM bars", values![])),
        db.query(find),
    )?;
    let (packets, bars) = (packets.parse(rows::booked)?, bars.only(|row| row.integer())?);
    let Findings { answers, bars } = inquiry.weigh(&Evidence { books, packets, bars }, now);
    let bars = bars.into_iter().map(|(condition, until)| values![condition, until]);
    db.commit(&[Statement::each(SAVE_BARS, bars)], &[]).await.map(|()| answers)
}
