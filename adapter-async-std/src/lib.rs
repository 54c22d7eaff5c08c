//! Interledger STREAM on async-std.
//!
//! Alice quotes and pays an invoice of Bob's. Here their link is in memory:
//!
//! ```
//! use ilp_stream_async_std::{self as ilp, Asset, Client, CredentialOptions, link::MemoryLink};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     async_std::task::block_on(async {
//!         let (near, far) = MemoryLink::pair();
//!         let builder = |address| Client::builder(ilp::runtime()).account(address, Asset::new("USD", 2));
//!         let alice = builder("test.alice".parse()?).open(near).await?;
//!         let server = builder("test.bob".parse()?).open(far).await?.server().stateless().listen()?;
//!
//!         let bob = server.credentials(&CredentialOptions::new().tag("invoice-7"))?;
//!         let quote = alice.quote(&bob, ilp::Order::deliver(1250)).await?;
//!         assert_eq!(alice.pay(&bob, quote).await?.totals().delivered, 1250);
//!         assert_eq!(server.close().await.received, 1250);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Open a stream on the link that the environment names | [`connect`] |
//! | Send one raw packet | [`send_packet`] |
//! | Use a link of your own | [`client`], [`Link`], [`link::LinkConfig`] |
//! | Quote and make one payment | [`Client::quote`], [`Client::pay`] |
//! | Receive, and approve each packet | [`Client::server`], [`ServerBuilder::should_fulfill`] |
//!
//! async-std is discontinued (RUSTSEC-2025-0052). New programs should prefer the smol adapter,
//! which has the same API.

#![cfg_attr(docsrs, feature(doc_cfg))]

// Named apart from its file, so that it does not hide the re-exported `runtime` module.
#[path = "runtime.rs"]
mod adapter;

use std::sync::Arc;

pub use ilp_stream_io::*;

/// async-std's global executor.
pub fn runtime() -> Arc<dyn Runtime> {
    Arc::new(adapter::AsyncStd)
}

ilp_stream_io::adapter_functions!();
