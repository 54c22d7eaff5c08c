//! Statements that both databases run, and what each must do in its own way.

use ilp_stream_tokio::{Condition, Timestamp, doubt_query::BooksId};

use super::{rows::Rows, text::to_sql};
use crate::{
    BookingId, Error,
    books::{Batch, Decision},
};

/// A parameter, or a column of a result. `None` is a NULL of that type.
#[derive(Clone, Debug)]
pub(crate) enum Value {
    Integer(Option<i64>),
    /// As it is stored, with [its escapes](to_sql).
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
    /// Decimal digits, since SQL's integers are too small. It is read back as text.
    Amount(String),
    /// It is read back as an integer.
    Flag(bool),
}

macro_rules! convert {
    ($($it:ident: $type:ty => $value:expr,)*) => {
        $(impl From<$type> for Value {
            fn from($it: $type) -> Self {
                $value
            }
        })*
    };
}

convert! {
    it: i64 => Self::Integer(Some(it)),
    it: Option<i64> => Self::Integer(it),
    it: u8 => i64::from(it).into(),
    it: Timestamp => it.unix_millis().into(),
    it: Option<Timestamp> => it.map(Timestamp::unix_millis).into(),
    it: &str => Some(it).into(),
    it: Option<&str> => Self::Text(it.map(to_sql)),
    it: &[u8] => Self::Bytes(Some(it.into())),
    it: Condition => it.as_bytes()[..].into(),
    it: u64 => Self::Amount(it.to_string()),
    it: u128 => Self::Amount(it.to_string()),
    it: bool => Self::Flag(it),
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::sql::Value::from($value)),*] };
}
pub(crate) use values;

/// SQL with its values. It is written for PostgreSQL, and SQLite leaves out `::text` and the locks
/// of rows.
pub(crate) struct Statement {
    pub(super) sql: String,
    pub(super) rows: Vec<Vec<Value>>,
    /// Whether PostgreSQL gets each column of `rows` as an array, or the one row as it is.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "SQLite has no arrays"))]
    pub(super) has_arrays: bool,
}

impl Statement {
    pub(crate) fn new(sql: impl Into<String>, values: Vec<Value>) -> Self {
        Self { sql: sql.into(), rows: vec![values], has_arrays: false }
    }

    /// A statement about any number of rows, in which `$ROWS` is their table and `= ANY($1)` matches
    /// their first column. PostgreSQL runs it once for all of them, and SQLite once for each.
    pub(crate) fn each(sql: impl Into<String>, rows: impl IntoIterator<Item = Vec<Value>>) -> Self {
        Self { sql: sql.into(), rows: rows.into_iter().collect(), has_arrays: true }
    }
}

/// A connection, for the time of one call. A transaction that the call leaves open is rolled back.
///
/// Each method sends its statements when it is first polled, so a join of them is one round trip.
pub(crate) trait Database {
    /// The money of the invoice `i` that its receivers have yet to confirm, as SQL.
    const UNCONFIRMED: &str;

    /// Runs one statement that changes no row, as a whole transaction.
    async fn read(&self, statement: Statement) -> Result<Rows, Error>;

    async fn begin(&self) -> Result<(), Error>;

    /// Begins a transaction that meets no booking, once the batches of `voids` can no longer commit.
    async fn begin_alone(&self, voids: &[BookingId]) -> Result<(), Error>;

    /// Runs one statement of the transaction that has begun.
    async fn query(&self, statement: Statement) -> Result<Rows, Error>;

    /// Runs the last statements, then those that add to the feed, and commits durably.
    async fn commit(&self, writes: &[Statement], events: &[Statement]) -> Result<(), Error>;

    /// Books a batch in one durable commit, and gives a decision for each entry.
    async fn book(&self, batch: &Batch) -> Result<Vec<Decision>, Error>;

    /// Tests that a batch of `packets` could be booked, in a transaction that commits another write.
    /// The inner error is that of the booking.
    async fn rehearse(&self, packets: usize) -> Result<Result<(), Error>, Error>;

    /// The rows of an [`EventPage`](super::events::EventPage), from this position and packet on.
    async fn events(&self, position: i64, packet: i64) -> Result<Rows, Error>;

    /// On PostgreSQL it is a part of the transaction that has begun.
    async fn books_id(&self) -> Result<BooksId, Error>;

    async fn renew_books(&self) -> Result<(), Error>;

    /// Looks for damage, for a short while.
    async fn inspect(&self) -> Result<(), Error>;

    /// Those of the journals' `writers` that still have their locks.
    async fn live_writers(&self, writers: Vec<i32>) -> Result<Vec<i32>, Error>;
}
