//! Interledger's STREAM protocol on any async runtime: the driver, the handles and the links.
//!
//! Applications depend on an adapter crate (`ilp-stream-tokio`, `ilp-stream-smol` or
//! `ilp-stream-async-std`), which re-exports all of this. For another runtime, implement
//! [`Runtime`] and pass it to [`Client::builder`].
//!
//! ```
//! use ilp_stream_io::{Asset, Client, CredentialOptions, Order, link::MemoryLink};
//! # use ilp_stream_smol::runtime;
//!
//! # smol::block_on(async {
//! let (near, far) = MemoryLink::pair();
//! let alice = Client::builder(runtime()).account("test.alice".parse()?, Asset::new("USD", 2)).open(near).await?;
//! let bob = Client::builder(runtime()).account("test.bob".parse()?, Asset::new("USD", 2)).open(far).await?;
//!
//! let server = bob.server().stateless().listen()?;
//! let report = alice.pay(&server.credentials(&CredentialOptions::new())?, Order::deliver(1250)).await?;
//! assert_eq!(report.totals().delivered, 1250);
//! assert_eq!(server.close().await.received, 1250);
//! # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
//! ```
//!
//! Commands take effect when they are called, and futures only watch their progress.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(clippy::missing_errors_doc)]

pub mod journal;
pub mod link;
pub mod runtime;
#[cfg(feature = "spsp")]
pub mod spsp;
#[cfg(feature = "tls")]
pub mod tls;

mod budget;
mod client;
mod connection;
mod driver;
mod error;
mod exchange;
mod goodbyes;
mod handover;
mod held_rejects;
// Each transport uses only part of this module.
#[cfg_attr(not(all(feature = "btp", feature = "http", feature = "spsp")), allow(dead_code))]
mod net;
mod node;
mod payment;
mod random;
mod server;
mod ticket;
mod wait;
mod wakes;

pub use client::{Client, ClientBuilder, DefaultClient};
pub use connection::{Call, Connection, MoneyEvent, Stream};
pub use error::Error;
pub use ilp_stream_core::{
    self as sans_io, CloseCode, Config, CredentialOptions, Credentials, Decline, Doubt,
    Error as StreamError, Goal, Issuer, Limit, Order, PacketId, ParseRatioError, ParseSecretError,
    PrepareId, Quote, RateFloor, Ratio, Receipt, ReceiptError, ReceiptKey, ReceiverSays, Report,
    Room, RoomQuery, ServerSecret, Settlement, Share, SharedSecret, Stats, StreamId, Totals,
    doubt_query, wire::condition_of,
};
pub use ilpv4_packet::{
    self as packet, Address, Asset, Bytes, Condition, ErrorCode, Fulfill, Fulfillment, Prepare,
    Reject, Reply, Timestamp,
};
pub use link::Link;
pub use payment::Payment;
pub use random::rng;
pub use runtime::Runtime;
pub use server::{Server, ServerBuilder, ServerTotals};
pub use ticket::{AcceptError, Ticket};
