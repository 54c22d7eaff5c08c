//! Durable books for Interledger STREAM on tokio, in SQLite (the default feature `sqlite`) or in
//! PostgreSQL (the feature `postgres`).
//!
//! A [`Bookkeeper`] commits each packet before it is fulfilled, rejects replays and keeps receipt
//! totals. The [`Ledger`] reads the books, holds [invoices](Invoice), and has a [`Feed`] of what
//! happens. A [`PaymentJournal`] lets a payer be killed and started again without paying twice,
//! and [`payouts`] pays any number of them. The command `ilp-stream` uses the same files and databases.
//!
//! ```
//! use ilp_stream_ledger::Ledger;
//! use ilp_stream_tokio::{CredentialOptions, Order};
//! # use ilp_stream_tokio::{Asset, Client, link::MemoryLink, runtime};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (near, far) = MemoryLink::pair();
//! # let builder = |address| Client::builder(runtime()).account(address, Asset::new("USD", 2));
//! # let alice = builder("test.alice".parse()?).open(near).await?;
//! # let bob = builder("test.bob".parse()?).open(far).await?;
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("books.db");
//! # #[cfg(feature = "sqlite")] {
//! let ledger = Ledger::create(path).await?; // once; from then on, `Ledger::open`
//! let bookkeeper = ledger.bookkeeper().start().await?;
//! let server = bookkeeper.attach(bob.server().stateless()).listen()?;
//!
//! let credentials = server.credentials(&CredentialOptions::new().tag("alice"))?;
//! alice.pay(&credentials, Order::send(1250)).await?;
//!
//! let total = ledger.totals().await?.next().await?.unwrap();
//! assert_eq!((total.tag.as_deref(), total.sums.received), (Some("alice"), 1250));
//! # }
//! # Ok(()) }
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(clippy::missing_errors_doc)]

#[cfg(not(any(feature = "sqlite", feature = "postgres")))]
compile_error!("ilp-stream-ledger needs the feature `sqlite`, the feature `postgres`, or both");

pub mod payouts;

mod backup;
mod bookkeeper;
mod books;
mod error;
mod event;
mod feed;
mod invoice;
mod invoicing;
mod journal;
mod ledger;
mod lookups;
mod records;
mod reports;
mod store;

pub use bookkeeper::{Bookkeeper, BookkeeperBuilder, Outcome, Unsettled};
pub use error::{Error, ErrorKind};
pub use event::{Cursor, Event};
pub use feed::Feed;
pub use invoice::{Invoice, InvoiceStatus, Terms};
pub use journal::*;
pub use ledger::Ledger;
pub use records::{BookingId, Packet, Sums, Total};
pub use reports::{Invoices, Listing, Packets, Payments, Totals};
pub use store::Location;
