//! The two databases behind one set of calls.

mod doubts;
mod events;
pub(crate) mod invoices;
mod location;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod rows;
pub(crate) mod sql;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
pub(crate) mod tables;
pub(crate) mod text;
mod voids;

use std::time::Duration;

use events::EventPage;
use ilp_stream_tokio::{
    Condition,
    doubt_query::{Answer, BooksId},
};
use invoices::TagStates;
pub use location::Location;
use location::Place;
use rows::Rows;
use sql::{Database, Statement};

use crate::{
    BookingId, Cursor, Error, Invoice,
    books::{Batch, Decision, Inquiry},
    journal::row::Group,
    records::BatchId,
};

/// The schema that this release writes, and the newest that it reads.
const SCHEMA_VERSION: i32 = 3;

/// The longest wait for a connection or for one step of a call.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(8);
/// The longest wait for a migration, which may go through a whole ledger.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(3600);

/// The most rows that one step reads, or that one step marks expired.
pub(crate) const PAGE_LEN: usize = 1024;

/// What a connection expects to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opening {
    /// A ledger, which it migrates if that is older.
    Existing,
    /// A ledger that needs no migration.
    Current,
    /// Nothing, so that it can make a ledger.
    New,
}

impl Opening {
    /// Gives `schema` back, unless it would take a migration that is not wanted.
    fn accept(self, schema: i32) -> Result<i32, Error> {
        if self == Self::Current && schema < SCHEMA_VERSION {
            return Err(Error::refused(format_args!(
                "it has schema {schema}, and was left untouched; migrate it to schema \
                 {SCHEMA_VERSION} by opening it once with `Ledger::open` or `ilp-stream ledger`"
            )));
        }
        Ok(schema)
    }
}

/// Gives `version` back if this release can open it.
fn known_schema(version: i32) -> Result<i32, Error> {
    match version {
        ..1 => Err(Error::foreign()),
        1..=SCHEMA_VERSION => Ok(version),
        _ => Err(Error::refused(format_args!(
            "it has schema version {version}, and this release knows up to {SCHEMA_VERSION}; \
             it was left untouched, so use a newer ilp-stream"
        ))),
    }
}

fn announce_migration() {
    tracing::warn!("migrating the ledger to schema {SCHEMA_VERSION}, which older releases refuse");
}

/// One connection to a ledger.
pub(crate) enum Store {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlite::Sqlite),
    #[cfg(feature = "postgres")]
    Postgres(Box<postgres::Postgres>),
}

/// Awaits `$work` with `$db` as the store's [`Database`]. `$access` is `read` if it changes nothing,
/// and otherwise `write`.
macro_rules! on_store {
    ($store:ident, $access:ident, $db:ident => $work:expr) => {
        match $store {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(store) => store.$access(move |$db| sqlite::finish($work)).await,
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => {
                let session = store.take_session().await?;
                let $db = &session;
                let result = $work.await?;
                store.put_back(session);
                Ok(result)
            }
        }
    };
}

impl Store {
    pub(crate) async fn open(at: &Location, opening: Opening) -> Result<Self, Error> {
        match &at.0 {
            #[cfg(feature = "sqlite")]
            Place::File(file) => sqlite::Sqlite::open(file, opening).await.map(Self::Sqlite),
            #[cfg(feature = "postgres")]
            Place::Postgres(target) => {
                Ok(Self::Postgres(Box::new(postgres::Postgres::open(target, opening).await?)))
            }
        }
    }

    /// False once the connection is known to be lost.
    pub(crate) fn is_connected(&self) -> bool {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => true,
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => store.is_connected(),
        }
    }

    /// Tells the other receivers that this one has heard of its commit of `batch`, and so will not
    /// void it for that. A file's receivers hear at once.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables, reason = "a file needs none"))]
    pub(crate) async fn confirm(&mut self, batch: BatchId) -> Result<(), Error> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => Ok(()),
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => store.confirm(batch).await,
        }
    }

    /// Gives for each change its payment's number, or `None` if it was fenced off. It is one durable
    /// transaction, and the store holds the group's writer's lock from then on.
    pub(crate) async fn write_journals(&mut self, group: Group) -> Result<Vec<Option<i64>>, Error> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(store) => store.write(move |file| file.write_journals(&group)).await,
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => store.write_journals(&group).await,
        }
    }

    pub(crate) async fn live_writers(&mut self, writers: Vec<i32>) -> Result<Vec<i32>, Error> {
        on_store!(self, read, db => db.live_writers(writers))
    }

    pub(crate) async fn read(&mut self, statement: Statement) -> Result<Rows, Error> {
        on_store!(self, read, db => db.read(statement))
    }

    pub(crate) async fn book(&mut self, batch: Batch) -> Result<Vec<Decision>, Error> {
        on_store!(self, write, db => db.book(&batch))
    }

    pub(crate) async fn rehearse(&mut self, packets: usize) -> Result<Result<(), Error>, Error> {
        on_store!(self, write, db => db.rehearse(packets))
    }

    pub(crate) async fn books_id(&mut self) -> Result<BooksId, Error> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(store) => store.read(|file| sqlite::finish(file.books_id())).await,
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => store.books_id().await,
        }
    }

    pub(crate) async fn renew_books(&mut self) -> Result<(), Error> {
        on_store!(self, write, db => db.renew_books())
    }

    pub(crate) async fn inspect(&mut self) -> Result<(), Error> {
        on_store!(self, read, db => db.inspect())
    }

    /// Gives an answer for each question, once the bars that they promise are durable.
    pub(crate) async fn answer(&mut self, inquiry: Inquiry) -> Result<Vec<Option<Answer>>, Error> {
        on_store!(self, write, db => doubts::answer(db, &inquiry))
    }

    /// Makes sure that the bookings' batches can no longer commit, marks what they did book, and
    /// gives those conditions. It can be repeated.
    pub(crate) async fn void(&mut self, voids: Vec<BookingId>) -> Result<Vec<Condition>, Error> {
        on_store!(self, write, db => voids::void(db, &voids))
    }

    /// Gives the invoice that the tag then has, which is an earlier one if there was one.
    pub(crate) async fn create_invoice(&mut self, invoice: Invoice) -> Result<Invoice, Error> {
        on_store!(self, write, db => invoices::create(db, invoice))
    }

    /// Gives the invoice as it then stands.
    pub(crate) async fn cancel_invoice(&mut self, tag: String) -> Result<Option<Invoice>, Error> {
        on_store!(self, write, db => invoices::cancel(db, &tag))
    }

    /// Marks and announces a page of the open invoices whose time is up, and says if it was full.
    pub(crate) async fn expire_invoices(&mut self) -> Result<bool, Error> {
        on_store!(self, write, db => invoices::expire(db))
    }

    pub(crate) async fn tag_states(&mut self, tags: Vec<String>) -> Result<TagStates, Error> {
        on_store!(self, read, db => invoices::tag_states(db, &tags))
    }

    pub(crate) async fn events(&mut self, after: Option<Cursor>) -> Result<EventPage, Error> {
        on_store!(self, read, db => events::page(db, after))
    }
}
