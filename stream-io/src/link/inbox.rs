//! What every link does with a Prepare that its application will not receive.

use async_channel::Receiver;
use ilpv4_packet::{ErrorCode, Reject, Reply};

use super::Incoming;

/// Closes `inbox` and answers what is still in it, so that no sender is left in doubt.
pub(super) fn shut_inbox(inbox: &Receiver<Incoming>) {
    inbox.close();
    while let Ok(incoming) = inbox.try_recv() {
        incoming.into_parts().1.respond(turned_away());
    }
}

/// The answer to a Prepare that finds an inbox full or closed.
pub(super) fn turned_away() -> Reply {
    Reject::new(ErrorCode::T99_APPLICATION_ERROR, "the receiver is busy or closing").into()
}
