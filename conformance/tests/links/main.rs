//! Links, TLS and SPSP over loopback sockets, on every runtime.

mod btp;
mod btp_faults;
mod clock;
mod contract;
mod http;
mod http_callback;
mod packets;
mod pairs;
mod raw;
mod setup;
mod spsp;

type Rt = std::sync::Arc<dyn ilp_stream_tokio::Runtime>;
