//! A ledger in PostgreSQL, which any number of receivers share.
//!
//! Every transaction takes its locks in this order, so none can deadlock:
//!
//! | Lock | Why |
//! |---|---|
//! | Its batch | A void waits for it, and so knows that a commit in doubt has ended |
//! | The gate | Bookings share it. A void, a new invoice or a doubt query has it alone, and so meets no booking |
//! | Invoices, then receipt counters, each in order | What is decided from them stays true |
//! | Packets, then totals, each in order | |
//! | The feed | Held from drawing a position until the commit, so positions appear in order |

mod book;
mod connect;
mod doubts;
mod invoices;
mod read;
mod schema;
mod session;
mod socket;
mod target;
mod void;

use std::{error::Error as _, time::Duration};

use ilp_stream_tokio::{
    Condition,
    doubt_query::{Answer, BooksId},
};
pub(crate) use session::Session;
pub(crate) use target::Target;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    LATEST_CURSOR, Opening, Rehearsal,
    rows::{self, Columns, EventPage, Row},
};
use crate::{
    BookingId, Cursor, Error, Invoice, Packet, Total,
    books::{Batch, Decision, Inquiry},
    invoice::TagState,
    records::BatchId,
};

/// The advisory locks of one ledger. Keys of two parts never collide with batch ids.
const SHARE_GATE: &str = "SELECT pg_advisory_xact_lock_shared('events'::regclass::int4, 1)";
const CLOSE_GATE: &str = "SELECT pg_advisory_xact_lock('events'::regclass::int4, 1)";
const LOCK_FEED: &str = "pg_advisory_xact_lock('events'::regclass::int4, 2)";

/// A call that fails or is cancelled drops its session, which rolls back whatever it had begun, and
/// the next call makes a new one.
pub(crate) struct Postgres {
    pub(super) target: Target,
    tls: MakeRustlsConnect,
    session: Option<Session>,
}

/// Runs a call on the store's session, and keeps that only if the call works.
macro_rules! on_session {
    ($store:ident, $session:ident => $call:expr) => {{
        let $session = $store.take_session().await?;
        let result = $call.await?;
        $store.put_back($session);
        Ok(result)
    }};
}

impl Postgres {
    pub(super) async fn open(target: &Target, opening: Opening) -> Result<Self, Error> {
        let tls = connect::tls(target)?;
        let session = connect::connect(target, &tls, opening).await?;
        schema::prepare(&session, target, opening).await?;
        Ok(Self { target: target.clone(), tls, session: Some(session) })
    }

    pub(crate) async fn take_session(&mut self) -> Result<Session, Error> {
        if let Some(session) = self.session.take().filter(|session| !session.client.is_closed()) {
            return Ok(session);
        }
        let session = connect::connect(&self.target, &self.tls, Opening::Existing).await?;
        schema::prepare(&session, &self.target, Opening::Existing).await.map(|()| session)
    }

    pub(crate) fn put_back(&mut self, session: Session) {
        self.session = Some(session);
    }

    pub(super) fn is_connected(&self) -> bool {
        self.session.as_ref().is_some_and(|session| !session.client.is_closed())
    }

    pub(super) async fn book(&mut self, batch: Batch) -> Result<Vec<Decision>, Error> {
        on_session!(self, session => book::book(&session, &batch))
    }

    pub(super) async fn confirm(&mut self, batch: BatchId) -> Result<(), Error> {
        on_session!(self, session => book::confirm(&session, batch))
    }

    pub(super) async fn books_id(&mut self) -> Result<BooksId, Error> {
        on_session!(self, session => doubts::load_id(&session))
    }

    pub(super) async fn renew_books(&mut self) -> Result<(), Error> {
        on_session!(self, session => doubts::renew(&session))
    }

    pub(super) async fn answer(&mut self, inquiry: Inquiry) -> Result<Vec<Option<Answer>>, Error> {
        on_session!(self, session => doubts::answer(&session, &inquiry))
    }

    /// The size of a batch makes no difference here.
    pub(super) async fn rehearse(&mut self, _packets: usize) -> Result<Rehearsal, Error> {
        on_session!(self, session => book::rehearse(&session))
    }

    pub(super) async fn void(&mut self, voids: Vec<BookingId>) -> Result<Vec<Condition>, Error> {
        on_session!(self, session => void::void(&session, &voids))
    }

    pub(super) async fn create_invoice(&mut self, invoice: Invoice) -> Result<Invoice, Error> {
        on_session!(self, session => invoices::create(&session, invoice))
    }

    pub(super) async fn expire_invoices(&mut self) -> Result<bool, Error> {
        on_session!(self, session => invoices::expire(&session))
    }

    pub(super) async fn cancel_invoice(&mut self, tag: &str) -> Result<Option<Invoice>, Error> {
        on_session!(self, session => invoices::cancel(&session, tag))
    }

    pub(super) async fn tag_state(&mut self, tag: &str) -> Result<TagState, Error> {
        on_session!(self, session => invoices::tag_state(&session, tag))
    }

    pub(super) async fn invoices(&mut self, after: String) -> Result<Vec<Invoice>, Error> {
        on_session!(self, session => invoices::page(&session, &after))
    }

    pub(super) async fn latest_cursor(&mut self) -> Result<Option<Cursor>, Error> {
        on_session!(self, session => session.read(LATEST_CURSOR, &[], rows::cursor))
            .map(|mut found| found.pop())
    }

    pub(super) async fn last_packet(&mut self) -> Result<i64, Error> {
        on_session!(self, session => read::last_packet(&session))
    }

    pub(super) async fn packets(
        &mut self,
        after: i64,
        last: i64,
    ) -> Result<Vec<(i64, Packet)>, Error> {
        on_session!(self, session => read::packets(&session, after, last))
    }

    pub(super) async fn totals(
        &mut self,
        after: (String, String, i16),
    ) -> Result<Vec<Total>, Error> {
        on_session!(self, session => read::totals(&session, after))
    }

    pub(super) async fn events(&mut self, page: EventPage) -> Result<EventPage, Error> {
        on_session!(self, session => read::events(&session, page))
    }
}

pub(crate) async fn within<T, E: Into<Error>>(
    limit: Duration,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, call).await.map_err(|_| Error::timed_out())?.map_err(E::into)
}

pub(crate) fn parse_all<T>(
    rows: &[tokio_postgres::Row],
    mut parse: impl FnMut(&mut Columns<'_>) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    rows.iter().map(|row| parse(&mut Columns::of(row))).collect()
}

/// One field of many rows, to be sent as an array.
pub(crate) fn column<R, T>(rows: impl IntoIterator<Item = R>, field: impl FnMut(R) -> T) -> Vec<T> {
    rows.into_iter().map(field).collect()
}

impl Row for tokio_postgres::Row {
    fn integer(&self, column: usize) -> Result<Option<i64>, Error> {
        Ok(self.try_get(column)?)
    }

    fn text(&self, column: usize) -> Result<Option<&str>, Error> {
        Ok(self.try_get(column)?)
    }

    fn bytes(&self, column: usize) -> Result<Option<&[u8]>, Error> {
        Ok(self.try_get(column)?)
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        // The SQLSTATE classes of a wrong login, database, schema or privilege.
        let is_lasting = |code: &str| matches!(code.get(..2), Some("28" | "3D" | "3F" | "42"));
        match (error.as_db_error(), error.source()) {
            (Some(why), _) if is_lasting(why.code().code()) => Self::refused(why.message()),
            (Some(why), _) if matches!(why.code().code(), "XX001" | "XX002") => {
                Self::corrupt(why.message())
            }
            (Some(why), _) => Self::failed(why.message()),
            (None, Some(cause)) => Self::failed(format_args!("{error}: {cause}")),
            (None, None) => Self::failed(error),
        }
    }
}
