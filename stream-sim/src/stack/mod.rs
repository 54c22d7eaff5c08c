//! The whole stack in virtual time: your async program, the driver, and the BTP and HTTP links.
//!
//! A [`Simulation`] is a single-threaded [`Runtime`](io::Runtime) whose seed picks which task runs
//! next and what the sockets do. A [`Connector`] joins clients, on that runtime or on any other.
//!
//! ```
//! use ilp_stream_sim::stack::{Connector, Simulation, io::*};
//!
//! let delivered = Simulation::new(7).run(async |world| {
//!     let connector = Connector::builder().rate(2.into()).start(world.runtime()).unwrap();
//!     let (alice, bob) = (connector.client("alice").await?, connector.client("bob").await?);
//!     let server = bob.server().stateless().listen()?;
//!     let order = Order::send(5_000).rate_floor(RateFloor::Probed);
//!     alice.pay(&server.credentials(&CredentialOptions::new())?, order).await?;
//!     Ok::<_, Error>(connector.books().delivered)
//! })?;
//! assert_eq!(delivered?, 10_000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

/// Adds a line to the trace of this thread's simulation. The text is only made if one is kept.
macro_rules! note {
    ($($text:tt)*) => {
        $crate::stack::trace::note(format_args!($($text)*))
    };
}

mod connector;
mod scenario;
mod trace;
mod world;

pub use connector::{Books, Connector, ConnectorBuilder, ConnectorError, Fault, Transfer};
pub use ilp_stream_io as io;
pub use scenario::{run_seed, trace_seed};
pub use world::{Host, Simulation, World};
