//! The one sender that both [`Connection`](crate::Connection) and [`Payment`](crate::Payment) use.
//!
//! An owner decides what each Prepare carries. Everything else about sending is here:
//!
//! | Part | Its job |
//! |---|---|
//! | `session` | Numbers and seals Prepares, matches replies to them, and runs the timers |
//! | `sequence`, `greeting`, `goodbye` | Where the numbering starts, and the first and the last packet |
//! | `packet`, `response`, `traffic` | The Prepares that have left, what came back for each, and what that does to its money |
//! | `recovery` | Learns from each response: `policy` classifies it, `backoff` and `congestion` slow down |
//! | `path` | What each amount delivers, the packet limit, and the probes that find them |
//! | `plan` | Cuts money into packets that are known to pass (money rule 10) |
//! | `budget` | What one pay, allowance or payment may still send (money rules 1 and 6) |
//! | `questions` | Asks the receiver what became of packets in doubt (money rule 3) |
//! | `trust` | Stops the money when the path does not deliver (money rule 9) |
//! | `write_ahead` | Holds money back until a journal has its record (money rule 1) |

mod backoff;
mod budget;
mod congestion;
mod goodbye;
mod greeting;
mod packet;
mod path;
mod peer_asset;
pub(crate) mod plan;
mod policy;
mod questions;
mod recovery;
mod response;
mod sequence;
mod session;
mod traffic;
mod trust;
mod write_ahead;

pub(crate) use budget::{Budget, Room, receiver_room};
pub(crate) use greeting::{GreetingPolicy, PLACEHOLDER_ADDRESS, ReturnAddress};
pub(crate) use packet::{Lane, PacketKind};
pub(crate) use path::{Aim, Obstacle, Path, RateBounds};
pub(crate) use peer_asset::learn_asset;
pub(crate) use plan::{Portion, Rounding, Terms};
pub(crate) use questions::Ruling;
pub use response::Outcome;
pub(crate) use response::{Resolved, Response};
pub(crate) use sequence::{Epoch, FIRST_SEQUENCE, FIRST_SERVER_SEQUENCE, is_drawn};
pub(crate) use session::Session;

#[cfg(test)]
pub(crate) use path::tests::{Chain, sampled, terms};
#[cfg(test)]
mod rig;
