//! STREAM on the wire (RFC 29 §5 and §6): frames, packets, encryption and conditions.
//!
//! Applications do not need this module. It serves tools that explain, fuzz or forge packets.

mod crypto;
mod frame;
mod packet;
mod query;
mod sealer;

pub(crate) use crypto::{Cipher, KeyedHmac, Scratch, hmac};
pub use crypto::{ENVELOPE_LEN, Keys, condition_of};
pub use frame::{CloseCode, Frame, StreamId};
pub use packet::StreamPacket;
pub(crate) use query::{MAX_QUESTIONS, is_query, query_condition};
pub(crate) use sealer::{Draft, Sealer};
