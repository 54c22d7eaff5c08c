//! The async API, on every runtime and between them.

mod cancellation;
mod clocks;
mod closing;
mod ends;
mod environment;
mod faults;
mod hooks;
mod memory;
#[path = "../links/pairs.rs"]
mod pairs;
mod payments;
mod questions;
mod raw_packets;
mod spans;
mod streams;
mod transports;

type Rt = std::sync::Arc<dyn ilp_stream_tokio::Runtime>;
