//! Interledger STREAM on tokio.
//!
//! Bob listens and charges; Alice connects, pays and reads his answer. Here their link is in memory:
//!
//! ```
//! use ilp_stream_tokio::{self as ilp, Asset, Client, CredentialOptions, link::MemoryLink};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let (near, far) = MemoryLink::pair();
//!     let builder = |address| Client::builder(ilp::runtime()).account(address, Asset::new("USD", 2));
//!     let alice = builder("test.alice".parse()?).open(near).await?;
//!     let server = builder("test.bob".parse()?).open(far).await?.server().listen()?;
//!
//!     let bob = server.credentials(&CredentialOptions::new())?;
//!     let ours = alice.connect(bob.address().clone(), bob.secret().clone()).await?;
//!     let theirs = server.accept().await.unwrap().accept_stream().await.unwrap();
//!
//!     let pay = ours.pay(1000);
//!     theirs.charge(1000).await?;
//!     theirs.write_all(b"thanks").await?;
//!     assert_eq!(pay.await?.totals().delivered, 1000);
//!
//!     let mut buffer = [0; 16];
//!     let len = ours.read(&mut buffer).await?;
//!     assert_eq!(&buffer[..len], b"thanks");
//!     assert_eq!(server.close().await.received, 1000);
//!     Ok(())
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

/// The tokio runtime that the caller is running on. The result works from any thread.
///
/// That runtime needs its I/O and time drivers, which `#[tokio::main]` turns on.
///
/// # Panics
///
/// Outside a tokio runtime. Use [`runtime_on`] there.
#[track_caller]
pub fn runtime() -> Arc<dyn Runtime> {
    runtime_on(tokio::runtime::Handle::current())
}

/// The tokio runtime behind `handle`.
pub fn runtime_on(handle: tokio::runtime::Handle) -> Arc<dyn Runtime> {
    Arc::new(adapter::Tokio(handle))
}

ilp_stream_io::adapter_functions!();
