//! What the connector of `ilp-stream-sim` needs of a link, and no sender or receiver does. It is
//! outside this crate's promise of stability.

use super::{BtpLink, Responder};

/// Writes a copy of each reply that `link` gives to `other` too, under the same request id, as
/// `ilp-plugin-mini-accounts` does for the sockets of one token.
pub fn copy_replies(link: &BtpLink, other: &BtpLink) {
    link.copy_replies_to(other);
}

/// Leaves a Prepare unanswered. Only BTP and HTTP links can do that.
pub fn withhold(responder: Responder) {
    responder.withhold();
}
