//! What the conformance tests share.

mod runtimes;

#[doc(hidden)]
pub use runtimes::{on_async_std, on_smol, on_tokio};
