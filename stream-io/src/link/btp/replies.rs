//! The answers that wait to be written.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::link::Confirmation;

/// The most memory that answers may take while the peer does not read them.
const MAX_BYTES: usize = 32 << 20;
/// What an answer takes beyond its message, so that tiny ones are bounded in number.
const ENTRY_COST: usize = 128;

#[derive(Default)]
pub(super) struct Replies {
    queue: VecDeque<(Bytes, Option<Confirmation>)>,
    bytes: usize,
    /// How many there have ever been.
    pub(super) given: u64,
    /// How many of those were written, or never will be.
    pub(super) settled: u64,
}

impl Replies {
    pub(super) fn push(&mut self, message: Bytes, confirmation: Option<Confirmation>) {
        self.bytes += ENTRY_COST + message.len();
        self.given += 1;
        self.queue.push_back((message, confirmation));
    }

    pub(super) fn pop(&mut self) -> Option<(Bytes, Option<Confirmation>)> {
        let (message, confirmation) = self.queue.pop_front()?;
        self.bytes -= ENTRY_COST + message.len();
        Some((message, confirmation))
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    /// Settles them all as never to be written, and gives them, to be dropped outside the lock.
    pub(super) fn abandon(&mut self) -> Self {
        std::mem::replace(self, Self { given: self.given, settled: self.given, ..Self::default() })
    }
}
