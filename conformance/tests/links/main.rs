//! Links, TLS and SPSP over loopback sockets, on every runtime.

mod btp;
mod btp_faults;
mod buffers;
mod cleartext;
mod clock;
mod contract;
mod fates;
mod http;
mod http2_client;
mod http2_listener;
mod http2_payments;
mod http_auth;
mod http_callback;
mod http_pacing;
mod http_service;
mod logins;
mod packets;
mod pairs;
mod public_only;
mod raw;
mod raw_http2;
mod rhyza;
mod setup;
mod sharing;
mod spsp;
mod variables;
mod wrappers;

type Rt = std::sync::Arc<dyn ilp_stream_tokio::Runtime>;
