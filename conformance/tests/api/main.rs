//! The async API, on every runtime and between them.

mod cancellation;
#[expect(dead_code, reason = "the tests of links use the rest")]
#[path = "../links/clock.rs"]
mod clock;
mod clocks;
mod closing;
mod connector;
mod dropped_runtime;
mod ends;
mod environment;
mod explaining;
mod faults;
mod fitting_in;
mod flushing;
mod goodbyes;
mod hooks;
mod journals;
mod leaks;
mod limits;
mod link_details;
mod memory;
#[path = "../links/pairs.rs"]
mod pairs;
mod payments;
mod questions;
mod raw_packets;
mod rooms;
mod spans;
mod stalls;
mod streams;
mod transports;
mod wallets;

type Rt = std::sync::Arc<dyn ilp_stream_tokio::Runtime>;
