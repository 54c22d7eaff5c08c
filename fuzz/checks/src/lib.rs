//! The body of each fuzz target: a function that takes any bytes, and panics if a property fails.
//!
//! They live in a plain library so that stable Rust can replay the corpus through them.

mod codecs;
mod connection;
mod credentials;
mod fixtures;
mod payment;
mod remote;
mod script;
mod spsp;
mod text;

pub use codecs::{btp, ilp_packet, stream_packet};
pub use connection::connection;
pub use credentials::credentials;
pub use payment::payment;
pub use spsp::spsp;
pub use text::text;
