//! Interledger STREAM on any async runtime.

pub mod link;
pub mod runtime;
#[cfg(feature = "spsp")]
pub mod spsp;
#[cfg(feature = "tls")]
pub mod tls;

// Each transport uses only part of this module.
#[cfg_attr(not(all(feature = "btp", feature = "http", feature = "spsp")), allow(dead_code))]
mod net;
mod random;

pub use ilpv4_packet as packet;
pub use link::Link;
pub use runtime::Runtime;
