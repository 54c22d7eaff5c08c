//! Interledger STREAM on smol.
//!
//! Alice allows up to 1000, and Bob charges 400 of it. Here their link is in memory:
//!
//! ```
//! use ilp_stream_smol::{self as ilp, Asset, Client, CredentialOptions, link::MemoryLink};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     smol::block_on(async {
//!         let (near, far) = MemoryLink::pair();
//!         let builder = |address| Client::builder(ilp::runtime()).account(address, Asset::new("USD", 2));
//!         let alice = builder("test.alice".parse()?).open(near).await?;
//!         let server = builder("test.bob".parse()?).open(far).await?.server().listen()?;
//!
//!         let connection = alice.open_connection(&server.credentials(&CredentialOptions::new())?).await?;
//!         let ours = connection.open_stream().await?;
//!         ours.pay_up_to(1000)?;
//!
//!         let theirs = server.accept().await.unwrap().accept_stream().await.unwrap();
//!         theirs.charge(400).await?;
//!         assert_eq!(connection.close().await?.sent, 400);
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

#![cfg_attr(docsrs, feature(doc_cfg))]

// Named apart from its file, so that it does not hide the re-exported `runtime` module.
#[path = "runtime.rs"]
mod adapter;

use std::sync::Arc;

pub use ilp_stream_io::*;

/// smol's global executor, which has one thread unless `SMOL_THREADS` asks for more.
pub fn runtime() -> Arc<dyn Runtime> {
    Arc::new(adapter::Smol)
}

ilp_stream_io::adapter_functions!();
