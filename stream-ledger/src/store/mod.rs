//! The two databases behind one set of calls.

mod location;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod rows;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
pub(crate) mod text;

use std::time::Duration;

use ilp_stream_tokio::{
    Condition,
    doubt_query::{Answer, BooksId},
};
pub use location::Location;
use location::Place;
use rows::EventPage;

use crate::{
    BookingId, Cursor, Error, Invoice, Packet, Total,
    books::{Account, Batch, Decision, Inquiry},
    invoice::TagState,
    records::BatchId,
};

/// The schema that this release writes, and the newest that it reads.
/// Each store has one step of migration for every earlier schema.
const SCHEMA_VERSION: i32 = 3;

/// The longest wait for a connection or for one step of a call.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(8);
/// The longest wait for a migration, which may go through a whole ledger.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(3600);

/// The most rows that one step reads, or that one step marks expired.
const PAGE_LEN: usize = 1024;
/// The most rows of `events` behind one page of the feed.
const EVENTS_PER_PAGE: usize = 64;

/// The latest row of `events`, as a cursor that lies past all its packets.
const LATEST_CURSOR: &str = "
    SELECT position, coalesce(last_packet, 0), happened_at FROM events ORDER BY 1 DESC LIMIT 1";

/// Whether the tag `$1` [is mistyped](TagState::is_mistyped), given that it has no invoice. `$2` to
/// `$4` are its other [`spellings`].
const IS_MISTYPED: &str = "
    NOT EXISTS (SELECT 1 FROM totals WHERE tag = $1) AND (
        EXISTS (SELECT 1 FROM invoices WHERE lower(tag) IN ($2, $3, $4))
        OR EXISTS (SELECT 1 FROM invoices WHERE status = 'open' AND (
            tag >= $1 || '#' AND tag < $1 || '$' OR tag >= $1 || '?' AND tag < $1 || '@')))";

/// A tag as it is stored, and then as `lower` may give it. In both stores that folds only ASCII.
fn spellings(tag: &str) -> [String; 4] {
    let fold = |tag: &str| text::to_sql(&tag.to_ascii_lowercase());
    [text::to_sql(tag), fold(tag), fold(&tag.to_lowercase()), fold(&tag.to_uppercase())]
}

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

/// Those of a store's `steps` that a ledger of a [known](known_schema) `version` has yet to take.
fn steps_from<T>(version: i32, steps: &[T; SCHEMA_VERSION as usize - 1]) -> &[T] {
    &steps[version as usize - 1..]
}

fn announce_migration() {
    tracing::warn!("migrating the ledger to schema {SCHEMA_VERSION}, which older releases refuse");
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

/// A ledger that has been opened. Another file that later has its name is not the same ledger.
pub(crate) enum Origin {
    #[cfg(feature = "sqlite")]
    File(sqlite::LedgerFile),
    #[cfg(feature = "postgres")]
    Postgres(Box<postgres::Target>),
}

impl Origin {
    pub(crate) async fn connect(&self) -> Result<Store, Error> {
        Ok(match self {
            #[cfg(feature = "sqlite")]
            Self::File(file) => Store::Sqlite(sqlite::Sqlite::reopen(file).await?),
            #[cfg(feature = "postgres")]
            Self::Postgres(target) => {
                let store = postgres::Postgres::open(target, Opening::Existing).await?;
                Store::Postgres(Box::new(store))
            }
        })
    }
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
    pub(crate) async fn open(at: &Location, opening: Opening) -> Result<Self, Error> {
        match &at.0 {
            #[cfg(feature = "sqlite")]
            Place::File(path) => sqlite::Sqlite::open(path, opening).await.map(Self::Sqlite),
            #[cfg(not(feature = "sqlite"))]
            Place::File(_) => Err(Error::missing(at)),
            #[cfg(feature = "postgres")]
            Place::Postgres(target) => {
                Ok(Self::Postgres(Box::new(postgres::Postgres::open(target, opening).await?)))
            }
        }
    }

    /// The way to more connections to this very ledger.
    pub(crate) fn origin(&self) -> Origin {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(store) => Origin::File(store.file().clone()),
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => Origin::Postgres(Box::new(store.target.clone())),
        }
    }

    /// False once the connection is known to be lost.
    pub(crate) fn is_connected(&self) -> bool {
        on_either!(self, store => store.is_connected())
    }

    /// Books a batch in one durable commit, and gives a decision for each entry.
    pub(crate) async fn book(&mut self, batch: Batch) -> Result<Vec<Decision>, Error> {
        on_either!(self, store => store.book(batch).await)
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

    pub(crate) async fn books_id(&mut self) -> Result<BooksId, Error> {
        on_either!(self, store => store.books_id().await)
    }

    pub(crate) async fn renew_books(&mut self) -> Result<(), Error> {
        on_either!(self, store => store.renew_books().await)
    }

    /// Looks for damage, for a short while. A PostgreSQL server sees to its own pages.
    pub(crate) async fn inspect(&mut self) -> Result<(), Error> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(store) => store.inspect().await,
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => Ok(()),
        }
    }

    /// Gives an answer for each question, once the bars that they promise are durable.
    pub(crate) async fn answer(&mut self, inquiry: Inquiry) -> Result<Vec<Option<Answer>>, Error> {
        on_either!(self, store => store.answer(inquiry).await)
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

    /// Gives the invoice as it then stands.
    pub(crate) async fn cancel_invoice(&mut self, tag: &str) -> Result<Option<Invoice>, Error> {
        on_either!(self, store => store.cancel_invoice(tag).await)
    }

    pub(crate) async fn tag_state(&mut self, tag: &str) -> Result<TagState, Error> {
        on_either!(self, store => store.tag_state(tag).await)
    }

    /// The next page of invoices, whose tags lie above `after`.
    pub(crate) async fn invoices(&mut self, after: &str) -> Result<Vec<Invoice>, Error> {
        on_either!(self, store => store.invoices(text::to_sql(after)).await)
    }

    pub(crate) async fn latest_cursor(&mut self) -> Result<Option<Cursor>, Error> {
        on_either!(self, store => store.latest_cursor().await)
    }

    /// Marks and announces a page of the open invoices whose time is up, and says if it was full.
    pub(crate) async fn expire_invoices(&mut self) -> Result<bool, Error> {
        on_either!(self, store => store.expire_invoices().await)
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
        on_either!(self, store => store.events(EventPage::after(after)).await?.checked())
    }
}
