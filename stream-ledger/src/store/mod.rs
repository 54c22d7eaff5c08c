//! The two databases behind one set of calls.

mod location;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod rows;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
pub(crate) mod text;

use std::time::Duration;

use ilp_stream_tokio::Condition;
pub use location::Location;
use location::Place;
use rows::EventPage;

use crate::{
    BookingId, Cursor, Error, Invoice, Packet, Total,
    books::{Account, Batch, Decision},
};

/// The schema that this release writes, and the newest that it reads.
const SCHEMA_VERSION: i32 = 2;

/// The longest wait for a connection or for one step of a call.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(8);
/// The longest wait for a step that goes through a whole ledger of schema 1.
const SCAN_TIMEOUT: Duration = Duration::from_secs(3600);

/// The most rows that one step reads, or that one step marks expired.
const PAGE_LEN: usize = 1024;
/// The most rows of `events` behind one page of the feed.
const EVENTS_PER_PAGE: usize = 64;

/// What a connection is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// It changes nothing in order to open.
    Read,
    /// It migrates an older ledger.
    Write,
    /// It also makes a ledger where there is none.
    Create,
}

/// The schemas that this release knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Schema {
    /// It has no kept totals, no invoices and no feed, and is only ever read.
    Version1,
    Current,
}

impl Schema {
    fn of(version: i32) -> Result<Self, Error> {
        match version {
            ..1 => Err(Error::foreign()),
            1 => Ok(Self::Version1),
            SCHEMA_VERSION => Ok(Self::Current),
            _ => Err(Error::refused(format_args!(
                "it has schema version {version}, and this release knows up to {SCHEMA_VERSION}; \
                 it was left untouched, so use a newer ilp-stream"
            ))),
        }
    }
}

fn announce_migration() {
    tracing::warn!(
        "migrating the ledger to schema {SCHEMA_VERSION}; receivers of older releases stop booking"
    );
}

/// What became of a rehearsed booking, in a transaction that did commit.
pub(crate) enum Rehearsal {
    Passed,
    Refused(Error),
}

/// One connection to a ledger.
pub(crate) enum Store {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlite::Sqlite),
    #[cfg(feature = "postgres")]
    Postgres(Box<postgres::Postgres>),
}

/// Both stores have the same methods, and no trait could make their futures `Send` more briefly.
macro_rules! on_either {
    ($this:expr, $store:ident => $call:expr) => {
        match $this {
            #[cfg(feature = "sqlite")]
            Store::Sqlite($store) => $call,
            #[cfg(feature = "postgres")]
            Store::Postgres($store) => $call,
        }
    };
}

impl Store {
    pub(crate) async fn open(at: &Location, access: Access) -> Result<Self, Error> {
        match &at.0 {
            #[cfg(feature = "sqlite")]
            Place::File(path) => sqlite::Sqlite::open(path, access).await.map(Self::Sqlite),
            #[cfg(not(feature = "sqlite"))]
            Place::File(_) => Err(Error::missing()),
            #[cfg(feature = "postgres")]
            Place::Postgres(target) => {
                Ok(Self::Postgres(Box::new(postgres::Postgres::open(target, access).await?)))
            }
        }
    }

    /// The schema that it had when it was opened.
    pub(crate) fn schema(&self) -> Schema {
        on_either!(self, store => store.schema)
    }

    /// False once the connection is known to be lost.
    pub(crate) fn is_connected(&self) -> bool {
        on_either!(self, store => store.is_connected())
    }

    /// Books a batch in one durable commit, and gives a decision for each entry.
    pub(crate) async fn book(&mut self, batch: Batch) -> Result<Vec<Decision>, Error> {
        on_either!(self, store => store.book(batch).await)
    }

    /// Makes sure that the bookings' batches can no longer commit, marks what they did book, and
    /// gives those conditions. It can be repeated.
    pub(crate) async fn void(&mut self, voids: Vec<BookingId>) -> Result<Vec<Condition>, Error> {
        on_either!(self, store => store.void(voids).await)
    }

    /// Tests that a batch of `packets` could be booked.
    pub(crate) async fn rehearse(&mut self, packets: usize) -> Result<Rehearsal, Error> {
        on_either!(self, store => store.rehearse(packets).await)
    }

    /// Gives the invoice that the tag then has, which is an earlier one if there was one.
    pub(crate) async fn create_invoice(&mut self, invoice: Invoice) -> Result<Invoice, Error> {
        on_either!(self, store => store.create_invoice(invoice).await)
    }

    /// Marks and announces a page of the open invoices whose time is up.
    pub(crate) async fn expire_invoices(&mut self) -> Result<(), Error> {
        on_either!(self, store => store.expire_invoices().await)
    }

    pub(crate) async fn invoice(&mut self, tag: &str) -> Result<Option<Invoice>, Error> {
        match self.schema() {
            Schema::Version1 => Ok(None),
            Schema::Current => on_either!(self, store => store.invoice(tag).await),
        }
    }

    /// The highest id of a packet, or zero.
    pub(crate) async fn last_packet(&mut self) -> Result<i64, Error> {
        on_either!(self, store => store.last_packet().await)
    }

    /// The next page of packets with their ids, above the id `after` and up to `last`.
    pub(crate) async fn packets(
        &mut self,
        after: i64,
        last: i64,
    ) -> Result<Vec<(i64, Packet)>, Error> {
        on_either!(self, store => store.packets(after, last).await)
    }

    /// The next page of totals.
    pub(crate) async fn totals(&mut self, after: Option<&Total>) -> Result<Vec<Total>, Error> {
        let after = after.map(|total| Account::new(total.tag.as_deref(), &total.asset));
        // No row sorts before an empty tag with an empty code and a scale of -1.
        let after = after.map_or_else(
            || (String::new(), String::new(), -1),
            |it| (text::to_sql(&it.tag), text::to_sql(&it.code), it.scale.into()),
        );
        on_either!(self, store => store.totals(after).await)
    }

    /// The next page of the feed.
    pub(crate) async fn events(&mut self, after: Option<Cursor>) -> Result<EventPage, Error> {
        if self.schema() == Schema::Version1 {
            return Err(Error::refused(
                "it has schema 1, which has no feed; a receiver of this release migrates it",
            ));
        }
        on_either!(self, store => store.events(EventPage::after(after)).await?.checked())
    }
}
