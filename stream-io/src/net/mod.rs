//! Sockets, TLS and HTTP/1.1, as BTP, ILP over HTTP and SPSP share them.

pub(crate) mod acceptor;
pub(crate) mod jobs;
pub(crate) mod target;
#[cfg_attr(not(feature = "tls"), path = "tls_off.rs")]
pub(crate) mod tls;
pub(crate) mod token;
pub(crate) mod url;

#[cfg(any(feature = "http", feature = "spsp"))]
pub(crate) mod http_client;
#[cfg(any(feature = "http", feature = "spsp"))]
pub(crate) mod http_server;
#[cfg(any(feature = "http", feature = "spsp"))]
mod hyper_io;
