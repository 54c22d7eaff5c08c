//! The receiving parts that the stateful and the stateless receiver share.

mod inbound;
mod issuer;
mod ticket;

pub(crate) use inbound::{Refusal, ReplyDraft, Request, authenticate, plain_reject};
pub(crate) use issuer::Grant;
pub use issuer::Issuer;
pub use ticket::{PacketId, Share, Ticket, TicketId, Verdict};
pub(crate) use ticket::{Shares, ticket_deadline};
