//! Interledger STREAM on smol.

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
