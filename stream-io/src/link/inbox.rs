//! The Prepares that have arrived on a link and wait to be received.

use std::{collections::VecDeque, mem};

use event_listener::Event;
use parking_lot::Mutex;

use super::Incoming;
use crate::wait::{ready_if, until};

/// The most bytes of Prepares that may wait.
const MAX_BYTES: usize = 12 << 20;

/// From here on a socket should pause. One more batch of the largest packets still fits.
const BACKLOG_PREPARES: usize = 4096;
const BACKLOG_BYTES: usize = 1 << 20;

pub(super) struct Inbox {
    max_prepares: usize,
    state: Mutex<State>,
    arrived: Event,
    caught_up: Event,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Incoming>,
    bytes: usize,
    is_shut: bool,
    /// Whether anyone has found it empty since the last notification.
    is_awaited: bool,
}

impl State {
    fn has_backlog(&self) -> bool {
        self.queue.len() >= BACKLOG_PREPARES || self.bytes >= BACKLOG_BYTES
    }
}

impl Inbox {
    pub(super) fn new(max_prepares: usize) -> Self {
        Self {
            max_prepares,
            state: Mutex::default(),
            arrived: Event::new(),
            caught_up: Event::new(),
        }
    }

    /// Turns the Prepare away if there is no room for it.
    pub(super) fn push(&self, incoming: Incoming) {
        let mut state = self.state.lock();
        let bytes = state.bytes + incoming.prepare().encoded_len();
        if state.is_shut || state.queue.len() >= self.max_prepares || bytes > MAX_BYTES {
            drop(state);
            return incoming.turn_away();
        }
        state.bytes = bytes;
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
            let (had_backlog, next) = (state.has_backlog(), state.queue.pop_front());
            state.bytes -= next.as_ref().map_or(0, |next| next.prepare().encoded_len());
            state.is_awaited |= next.is_none();
            let (is_shut, has_caught_up) = (state.is_shut, had_backlog && !state.has_backlog());
            drop(state);
            if has_caught_up {
                self.caught_up.notify(usize::MAX);
            }
            ready_if(next.is_some() || is_shut).map(|()| next)
        })
        .await
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.state.lock().has_backlog()
    }

    pub(super) async fn caught_up(&self) {
        until(&self.caught_up, || ready_if(!self.has_backlog())).await;
    }

    pub(super) fn take_all(&self) -> VecDeque<Incoming> {
        let mut state = self.state.lock();
        state.bytes = 0;
        let queue = mem::take(&mut state.queue);
        drop(state);
        self.caught_up.notify(usize::MAX);
        queue
    }

    /// Turns away what is still in it, and all that comes later.
    pub(super) fn shut(&self) {
        self.state.lock().is_shut = true;
        self.take_all().into_iter().for_each(Incoming::turn_away);
        self.arrived.notify(usize::MAX);
    }
}
