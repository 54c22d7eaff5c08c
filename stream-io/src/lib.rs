//! Interledger STREAM on any async runtime.

pub mod link;
pub mod runtime;

mod random;

pub use ilpv4_packet as packet;
pub use link::Link;
pub use runtime::Runtime;
