//! The Prepares that have arrived and wait to be received.

use std::collections::VecDeque;

use ilpv4_packet::Prepare;

/// The most Prepares that may wait, and the most bytes of them.
const MAX_PREPARES: usize = 8192;
const MAX_BYTES: usize = 12 << 20;

/// From here on the socket should pause. One more batch of the largest packets still fits.
const BACKLOG_PREPARES: usize = MAX_PREPARES / 2;
const BACKLOG_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Inbox {
    queue: VecDeque<(u32, Prepare)>,
    bytes: usize,
}

impl Inbox {
    /// Says whether there was room.
    pub(super) fn push(&mut self, id: u32, prepare: Prepare) -> bool {
        let bytes = self.bytes + prepare.encoded_len();
        let fits = self.queue.len() < MAX_PREPARES && bytes <= MAX_BYTES;
        if fits {
            self.bytes = bytes;
            self.queue.push_back((id, prepare));
        }
        fits
    }

    pub(super) fn pop(&mut self) -> Option<(u32, Prepare)> {
        let (id, prepare) = self.queue.pop_front()?;
        self.bytes -= prepare.encoded_len();
        Some((id, prepare))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.queue.len() >= BACKLOG_PREPARES || self.bytes >= BACKLOG_BYTES
    }
}
