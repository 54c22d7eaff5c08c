//! Interledger STREAM on tokio.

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
