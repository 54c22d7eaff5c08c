//! How a connection reports upwards, without knowing to whom.

use ilp_stream_core::{Room, RoomQuery};
use ilpv4_packet::Reply;
use tracing::{Instrument, Span};

use crate::{
    node::{ClientKey, Node},
    ticket::{Hook, Ticket},
    wait::Counted,
};

/// Whoever routes Prepares to a connection. No call is made under the connection's lock.
pub(crate) trait Owner: Send + Sync + 'static {
    /// The reply to a Prepare of `amount` is about to go to the link.
    fn on_reply(&self, _reply: &Reply, _amount: u64) {}

    /// The hook that all money must pass, whatever hook the connection has of its own.
    fn hook(&self) -> Option<Hook> {
        None
    }

    /// A ticket has opened. It keeps what this gives until it is decided.
    fn on_ticket(&self) -> Option<Counted> {
        None
    }

    /// Calls `hook` in a task of its own, or drops the ticket if there is no room for the call.
    fn spawn_hook(&self, node: &Node, hook: Hook, ticket: Ticket, span: Span);

    /// Has the application look up the connection's room, and gives `answer` what it says.
    fn look_up_room(&self, _query: &RoomQuery, answer: Box<dyn FnOnce(Option<Room>) + Send>) {
        answer(None);
    }

    /// While the application takes no connections from its server: the streams that the peer may
    /// have at once.
    fn max_unattended_streams(&self) -> Option<u64> {
        None
    }

    /// The connection takes no more Prepares. It holds `memory` bytes until it is dropped.
    fn on_finished(&self, node: &Node, memory: usize);
}

/// The owner of a connection that we opened: its entry in the node's routes.
pub(super) struct ClientRoute(pub(super) ClientKey);

impl Owner for ClientRoute {
    fn spawn_hook(&self, node: &Node, hook: Hook, ticket: Ticket, span: Span) {
        if let Some(running) = hook.reserve() {
            node.runtime.spawn(Box::pin(hook.run(ticket, running).instrument(span)));
        }
    }

    fn on_finished(&self, node: &Node, _: usize) {
        node.remove_client(&self.0);
    }
}
