//! The Prepares that have arrived and wait to be received.

use std::{collections::VecDeque, mem};

use event_listener::Event;
use parking_lot::Mutex;

use crate::{
    link::{Incoming, inbox::turned_away},
    wait::{ready_if, until},
};

/// The Prepares that may wait. Past it they get T99.
const MAX_PREPARES: usize = 4096;

/// A channel would do, but takes three more locks for each Prepare.
#[derive(Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    arrived: Event,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Incoming>,
    is_shut: bool,
    /// Whether anyone has found it empty since the last notification.
    is_awaited: bool,
}

impl Inbox {
    /// Answers the Prepare if there is no room for it.
    pub(super) fn push(&self, incoming: Incoming) {
        let mut state = self.state.lock();
        if state.is_shut || state.queue.len() >= MAX_PREPARES {
            drop(state);
            return turn_away(incoming);
        }
        state.queue.push_back(incoming);
        let is_awaited = mem::take(&mut state.is_awaited);
        drop(state);
        if is_awaited {
            self.arrived.notify(usize::MAX);
        }
    }

    /// `None` means that it is shut. Cancel safe.
    pub(super) async fn next(&self) -> Option<Incoming> {
        until(&self.arrived, || {
            let mut state = self.state.lock();
            let next = state.queue.pop_front();
            state.is_awaited |= next.is_none();
            ready_if(next.is_some() || state.is_shut).map(|()| next)
        })
        .await
    }

    /// Answers what is still in it, so that no sender is left in doubt.
    pub(super) fn shut(&self) {
        let mut state = self.state.lock();
        state.is_shut = true;
        let queue = mem::take(&mut state.queue);
        drop(state);
        queue.into_iter().for_each(turn_away);
        self.arrived.notify(usize::MAX);
    }
}

fn turn_away(incoming: Incoming) {
    incoming.into_parts().1.respond(turned_away());
}
