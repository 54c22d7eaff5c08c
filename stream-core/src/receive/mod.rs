//! The receiving parts that the stateful and the stateless receiver share.

pub(crate) mod check;
mod issuer;
mod receipt_totals;
mod reply;
mod room_query;
mod shares;
mod stateless;
mod ticket;

pub use issuer::Issuer;
pub(crate) use issuer::{Grant, TokenName};
pub(crate) use receipt_totals::ReceiptTotals;
pub(crate) use reply::{ReplyDraft, Request};
pub use room_query::RoomQuery;
pub use shares::Share;
pub(crate) use shares::Shares;
pub use stateless::{Examined, PendingMoney, PendingRoom, Received, StatelessReceiver};
pub(crate) use ticket::reply_deadline;
pub use ticket::{PacketId, Ticket, TicketId, Verdict};
