//! Sockets, TLS and HTTP, as BTP, ILP over HTTP and SPSP share them.

pub(crate) mod acceptor;
pub(crate) mod jobs;
pub(crate) mod reach;
pub(crate) mod target;
#[cfg_attr(not(feature = "tls"), path = "tls_off.rs")]
pub(crate) mod tls;
pub(crate) mod token;

#[cfg(feature = "http")]
#[cfg_attr(not(feature = "http2"), path = "http2_client_off.rs")]
pub(crate) mod http2_client;
#[cfg(feature = "http2")]
mod http2_io;
#[cfg(any(feature = "http", feature = "spsp"))]
pub(crate) mod http_client;
#[cfg(any(feature = "http", feature = "spsp"))]
#[cfg_attr(not(feature = "http"), allow(unreachable_pub))]
pub(crate) mod http_server;
#[cfg(any(feature = "http", feature = "spsp"))]
pub(crate) mod hyper_io;
