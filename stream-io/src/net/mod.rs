//! Sockets, TLS and HTTP, as BTP, ILP over HTTP and SPSP share them.

pub(crate) mod acceptor;
pub(crate) mod jobs;
pub(crate) mod reach;
pub(crate) mod target;
#[cfg_attr(not(feature = "tls"), path = "tls_off.rs")]
pub(crate) mod tls;
pub(crate) mod token;

#[cfg(any(feature = "http", feature = "spsp"))]
pub(crate) mod body;
#[cfg(feature = "http")]
#[cfg_attr(not(feature = "http2"), path = "http2_client_off.rs")]
pub(crate) mod http2_client;
#[cfg(any(feature = "http", feature = "spsp"))]
pub(crate) mod http_client;
#[cfg(any(feature = "http", feature = "spsp"))]
#[cfg_attr(not(feature = "http"), allow(unreachable_pub))]
pub(crate) mod http_server;
#[cfg(any(feature = "http", feature = "spsp"))]
mod hyper_io;

/// The most requests under way on one HTTP/2 connection, in either direction.
#[cfg(feature = "http2")]
const MAX_STREAMS: usize = 256;
