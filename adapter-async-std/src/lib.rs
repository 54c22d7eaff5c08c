//! Interledger STREAM on async-std.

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
