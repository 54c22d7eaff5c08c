//! Bytes that were written and are not yet acknowledged.

use alloc::collections::BTreeMap;

use super::ring::Ring;
use crate::{config::ASSUMED_STREAM_WINDOW, connection::coverage::Coverage};

/// The bytes of one StreamData frame.
#[derive(Clone, Copy, Debug)]
pub(in crate::connection) struct Span {
    pub(in crate::connection) offset: u64,
    pub(in crate::connection) len: u64,
}

#[derive(Default)]
pub(super) struct SendBuffer {
    /// Starts at the first byte that is not acknowledged.
    ring: Ring,
    acknowledged: Coverage,
    /// From offset to length. They go again as the same frames (RFC 29 §5.3.11).
    lost: BTreeMap<u64, u64>,
    sent: u64,
    peer_limit: Option<u64>,
    in_flight: u32,
}

impl SendBuffer {
    pub(super) fn len(&self) -> usize {
        self.ring.len()
    }

    pub(super) fn written(&self) -> u64 {
        self.acknowledged.prefix() + self.ring.len() as u64
    }

    pub(super) fn sent(&self) -> u64 {
        self.sent
    }

    pub(super) fn acknowledged_end(&self) -> u64 {
        self.acknowledged.end()
    }

    pub(super) fn unsent(&self) -> u64 {
        self.written() - self.sent
    }

    pub(super) fn credit(&self) -> u64 {
        self.peer_limit.unwrap_or(ASSUMED_STREAM_WINDOW).saturating_sub(self.sent)
    }

    pub(super) fn has_lost(&self) -> bool {
        !self.lost.is_empty()
    }

    pub(super) fn has_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    pub(super) fn footprint(&self) -> usize {
        self.ring.footprint()
    }

    /// Takes what keeps it within `capacity` bytes, and allocates about `memory` more at most.
    pub(super) fn write(&mut self, bytes: &[u8], capacity: usize, memory: usize) -> usize {
        let room =
            capacity.saturating_sub(self.len()).min(self.ring.spare().saturating_add(memory));
        let taken = bytes.len().min(room);
        self.ring.push(&bytes[..taken]);
        taken
    }

    /// Returns whether the limit rose.
    pub(super) fn on_limit(&mut self, limit: u64) -> bool {
        let rose = Some(limit) > self.peer_limit;
        self.peer_limit = self.peer_limit.max(Some(limit));
        rose
    }

    /// A frame is cut only when even an empty packet cannot hold it, after a change of address.
    pub(super) fn take_lost(&mut self, room: u64, may_cut: bool) -> Option<Span> {
        let (offset, len) =
            self.lost.first_entry().filter(|entry| may_cut || *entry.get() <= room)?.remove_entry();
        if len > room {
            self.lost.insert(offset + room, len - room);
        }
        self.in_flight += 1;
        Some(Span { offset, len: len.min(room) })
    }

    pub(super) fn take_new(&mut self, room: u64) -> Option<Span> {
        let span = Span { offset: self.sent, len: self.unsent().min(self.credit()).min(room) };
        self.sent += span.len;
        self.in_flight += u32::from(span.len > 0);
        (span.len > 0).then_some(span)
    }

    pub(super) fn bytes(&self, span: Span) -> [&[u8]; 2] {
        let start = (span.offset - self.acknowledged.prefix()) as usize;
        self.ring.slices(start..start + span.len as usize)
    }

    pub(super) fn on_resolved(&mut self, span: Span, acknowledged: bool) {
        self.in_flight -= 1;
        if acknowledged {
            let before = self.acknowledged.prefix();
            self.acknowledged.insert(span.offset, span.offset + span.len);
            self.ring.discard((self.acknowledged.prefix() - before) as usize);
        } else {
            self.lost.insert(span.offset, span.len);
        }
    }

    pub(super) fn trim(&mut self) {
        self.ring.trim();
    }
}
