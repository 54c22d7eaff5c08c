//! A seeded Interledger network in virtual time, for testing STREAM applications.
//!
//! This program pays a server through a connector that doubles amounts, takes 100 at most in a
//! packet and has a bad moment. It runs in microseconds, and the same way every time:
//!
//! ```
//! use std::time::Duration;
//!
//! use ilp_stream_sim::{stream::{Config, Order, RateFloor, packet::*}, *};
//!
//! let connector = Connector::new().rate(2.into()).max_packet(100).delay(Duration::from_millis(25));
//! let mut network = Network::builder(7)
//!     .connector(connector)
//!     .receiver(Receiver::server(Config::new().receive_max(u64::MAX)))
//!     .build();
//! network.intercept(|sighting| match sighting.number() {
//!     20..30 => Action::Reject(Reject::new(ErrorCode::T00_INTERNAL_ERROR, "oops")),
//!     _ => Action::Pass,
//! });
//!
//! let payer = network.pay(Config::new(), Order::send(5_000).rate_floor(RateFloor::Probed));
//! let report = network.finish_payment(payer, Duration::from_secs(60))?;
//! assert_eq!((report.totals().delivered, report.error()), (10_000, None));
//! assert_eq!(network.books(Direction::Forward).delivered, 10_000);
//! # Ok::<(), Failure>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Run your own application over a path of your choosing | [`Network`] |
//! | Tamper with chosen packets | [`Network::intercept`] |
//! | Test the STREAM core under a random workload and faults | [`run_seed`] |
//! | Run async programs, with their links, under faults and kills | The `stack` module, behind the feature of that name |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "stack")]
pub mod stack;

mod action;
mod books;
mod connector;
mod failure;
mod network;
mod planning;
mod record;
mod scenario;
mod summary;

pub use action::{Action, Sighting};
pub use books::Books;
pub use connector::{Connector, Direction};
pub use failure::Failure;
pub use ilp_stream_core as stream;
pub use network::{Builder, Event, MoneyId, Network, Reach, Receiver, Site};
pub use planning::Planning;
pub use record::{EndId, PacketNumber, Record};
pub use scenario::{run_seed, run_steady_path, trace_seed};
pub use summary::{Digest, Summary};
