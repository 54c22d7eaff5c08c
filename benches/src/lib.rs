//! The workloads behind the benchmarks. Each checks the amounts or bytes that it delivers.

pub mod bottlenecks;
pub mod floor;
pub mod growth;
pub mod measure;
pub mod memory;
pub mod pair;
pub mod paths;
#[cfg(feature = "peers")]
pub mod peers;
pub mod round_trips;
#[cfg(feature = "sockets")]
pub mod sockets;
pub mod stateless;
