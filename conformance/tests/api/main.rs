//! The async API, on every runtime and between them.

mod ends;
#[path = "../links/pairs.rs"]
mod pairs;
mod transports;

type Rt = std::sync::Arc<dyn ilp_stream_tokio::Runtime>;
