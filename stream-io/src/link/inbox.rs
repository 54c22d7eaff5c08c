//! The Prepares that have arrived on a link and wait to be received.

use std::{collections::VecDeque, mem};

use event_listener::Event;
use ilpv4_packet::Prepare;
use parking_lot::Mutex;

use crate::wait::{ready_if, until};

/// The most bytes of Prepares that may wait.
const MAX_BYTES: usize = 12 << 20;

/// From here on a socket should pause. One more batch of the largest packets still fits.
const BACKLOG_PREPARES: usize = 4096;
const BACKLOG_BYTES: usize = 1 << 20;

/// Each Prepare comes with an `R`, from which its link can answer it.
pub(super) struct Inbox<R> {
    max_prepares: usize,
    state: Mutex<State<R>>,
    arrived: Event,
    caught_up: Event,
}

struct State<R> {
    queue: VecDeque<(Prepare, R)>,
    bytes: usize,
    is_shut: bool,
    /// Whether anyone has found it empty since the last notification.
    is_awaited: bool,
}

impl<R> State<R> {
    fn has_backlog(&self) -> bool {
        self.queue.len() >= BACKLOG_PREPARES || self.bytes >= BACKLOG_BYTES
    }
}

impl<R> Inbox<R> {
    pub(super) fn new(max_prepares: usize) -> Self {
        let state = State { queue: VecDeque::new(), bytes: 0, is_shut: false, is_awaited: false };
        Self {
            max_prepares,
            state: Mutex::new(state),
            arrived: Event::new(),
            caught_up: Event::new(),
        }
    }

    /// Gives back those for which there is no room, to be turned away.
    #[must_use]
    pub(super) fn push(&self, all: impl IntoIterator<Item = (Prepare, R)>) -> Vec<(Prepare, R)> {
        let (mut state, mut refused) = (self.state.lock(), Vec::new());
        for arrival in all {
            let bytes = state.bytes + arrival.0.encoded_len();
            if state.is_shut || state.queue.len() >= self.max_prepares || bytes > MAX_BYTES {
                refused.push(arrival);
            } else {
                state.bytes = bytes;
                state.queue.push_back(arrival);
            }
        }
        let is_awaited = !state.queue.is_empty() && mem::take(&mut state.is_awaited);
        drop(state);
        if is_awaited {
            self.arrived.notify(usize::MAX);
        }
        refused
    }

    /// `None` means that it is shut. Cancel safe.
    pub(super) async fn next(&self) -> Option<(Prepare, R)> {
        until(&self.arrived, || {
            let mut state = self.state.lock();
            let (had_backlog, next) = (state.has_backlog(), state.queue.pop_front());
            state.bytes -= next.as_ref().map_or(0, |next| next.0.encoded_len());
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

    pub(super) fn take_all(&self) -> VecDeque<(Prepare, R)> {
        let mut state = self.state.lock();
        state.bytes = 0;
        let queue = mem::take(&mut state.queue);
        drop(state);
        self.caught_up.notify(usize::MAX);
        queue
    }

    /// Gives what is still in it to `turn_away`, and refuses all that comes later.
    pub(super) fn shut(&self, turn_away: impl FnMut((Prepare, R))) {
        self.state.lock().is_shut = true;
        self.take_all().into_iter().for_each(turn_away);
        self.arrived.notify(usize::MAX);
    }
}
