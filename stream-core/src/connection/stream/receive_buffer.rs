//! Puts a stream's bytes back in order, and keeps its flow-control window (RFC 29 §4.4.4).
//!
//! Bytes are copied out of their packets, so no small slice keeps a large packet alive. Gaps take
//! no room: memory follows the bytes that arrived, whatever offsets the peer names.

use alloc::collections::BTreeMap;

use super::ring::Ring;
use crate::{
    config::{ASSUMED_STREAM_WINDOW, Settings},
    connection::credit::NEARLY_FULL,
};

const INITIAL_WINDOW: u64 = 1 << 16;
/// What a run costs beyond its bytes: its place in the map, and its allocation.
const RUN_OVERHEAD: usize = 128;
/// What the map costs as soon as it has a run.
const MAP_OVERHEAD: usize = 512;

pub(super) struct ReceiveBuffer {
    /// The bytes that can be read now, starting at offset `read`.
    in_order: Ring,
    /// The runs of bytes beyond a gap, by offset. None touches another or `in_order`.
    runs: BTreeMap<u64, Ring>,
    runs_footprint: usize,
    read: u64,
    /// The highest offset that has counted against the connection's window.
    reserved: u64,
    window: u64,
    /// The highest offset that the peer may send. It never falls, even when the window shrinks.
    limit: u64,
    advertised: u64,
    peer_was_blocked: bool,
}

impl ReceiveBuffer {
    pub(super) fn new(config: &Settings) -> Self {
        Self {
            in_order: Ring::default(),
            runs: BTreeMap::new(),
            runs_footprint: 0,
            read: 0,
            reserved: 0,
            window: Self::initial_window(config),
            limit: Self::initial_window(config),
            advertised: ASSUMED_STREAM_WINDOW,
            peer_was_blocked: false,
        }
    }

    pub(super) fn initial_window(config: &Settings) -> u64 {
        INITIAL_WINDOW.min(config.stream_window)
    }

    pub(super) fn limit(&self) -> u64 {
        self.limit
    }

    pub(super) fn advertise(&mut self) -> u64 {
        self.advertised = self.limit;
        self.advertised
    }

    pub(super) fn is_update_due(&self) -> bool {
        self.limit - self.advertised >= self.window / 2
    }

    /// What reaching `end` adds to the stream's part of the connection's window.
    pub(super) fn growth_to(&self, end: u64) -> u64 {
        end.saturating_sub(self.reserved)
    }

    pub(super) fn reserve(&mut self, end: u64) {
        self.reserved = self.reserved.max(end);
        self.peer_was_blocked |= end + NEARLY_FULL > self.advertised;
    }

    pub(super) fn on_peer_blocked(&mut self) {
        self.peer_was_blocked = true;
    }

    /// The stream's part of the connection's window: all that is unread, gaps included.
    pub(super) fn held(&self) -> u64 {
        self.reserved - self.read
    }

    /// The memory that it has allocated.
    pub(super) fn footprint(&self) -> usize {
        self.in_order.footprint() + self.runs_footprint + usize::from(self.has_gap()) * MAP_OVERHEAD
    }

    /// About what a frame would add to the [`footprint`](Self::footprint).
    pub(super) fn cost_of(&self, offset: u64, len: usize) -> usize {
        match self.in_order_end().checked_sub(offset) {
            Some(known) => {
                let new = (len as u64).saturating_sub(known) as usize;
                new.saturating_sub(self.in_order.spare())
            }
            None => len + RUN_OVERHEAD + usize::from(!self.has_gap()) * MAP_OVERHEAD,
        }
    }

    /// The runs that would lie beyond a gap, at most, if a frame at `offset` were added.
    pub(super) fn fragments_with(&self, offset: u64) -> Option<usize> {
        (offset > self.in_order_end()).then(|| self.runs.len() + 1)
    }

    pub(super) fn has_gap(&self) -> bool {
        !self.runs.is_empty()
    }

    pub(super) fn readable(&self) -> usize {
        self.in_order.len()
    }

    fn in_order_end(&self) -> u64 {
        self.read + self.in_order.len() as u64
    }

    /// Takes duplicates and overlaps too. The caller has checked the frame against the limit.
    pub(super) fn insert(&mut self, offset: u64, data: &[u8]) {
        if data.is_empty() {
            return;
        }
        let is_in_order = offset <= self.in_order_end();
        let (start, mut run) = if is_in_order {
            (self.read, core::mem::take(&mut self.in_order))
        } else {
            self.take_run_reaching(offset).unwrap_or((offset, Ring::default()))
        };
        let end_of = |run: &Ring| start + run.len() as u64;
        run.push(&data[(end_of(&run) - offset).min(data.len() as u64) as usize..]);
        while let Some((next_start, mut next)) = self.take_run_within(start, end_of(&run)) {
            next.discard((end_of(&run) - next_start).min(next.len() as u64) as usize);
            run.append(next);
        }
        if is_in_order {
            self.in_order = run;
        } else {
            self.runs_footprint += run.footprint() + RUN_OVERHEAD;
            self.runs.insert(start, run);
        }
    }

    /// Takes out the run that `offset` lies in or follows directly.
    fn take_run_reaching(&mut self, offset: u64) -> Option<(u64, Ring)> {
        let (&start, run) = self.runs.range(..=offset).next_back()?;
        (start + run.len() as u64 >= offset).then(|| self.take_run_within(start, start))?
    }

    /// Takes out the first run that starts from `first` to `last`.
    fn take_run_within(&mut self, first: u64, last: u64) -> Option<(u64, Ring)> {
        let start = *self.runs.range(first..=last).next()?.0;
        let run = self.runs.remove(&start)?;
        self.runs_footprint -= run.footprint() + RUN_OVERHEAD;
        if self.runs.is_empty() {
            // An emptied map keeps its root node.
            self.runs = BTreeMap::new();
        }
        Some((start, run))
    }

    pub(super) fn read(&mut self, out: &mut [u8]) -> usize {
        let len = out.len().min(self.readable());
        let [first, second] = self.in_order.slices(0..len);
        out[..first.len()].copy_from_slice(first);
        out[first.len()..len].copy_from_slice(second);
        self.skip(len);
        len
    }

    pub(super) fn skip(&mut self, len: usize) {
        self.in_order.discard(len);
        self.read += len as u64;
    }

    /// Slides the window after a read, and returns what it grew by. It doubles if it, and not the
    /// reader, held the peer back. It halves if less `memory` is left than it could take.
    pub(super) fn slide_window(&mut self, config: &Settings, memory: usize) -> u64 {
        let is_bottleneck = self.readable() == 0 && core::mem::take(&mut self.peer_was_blocked);
        let affordable = (memory as u64).saturating_add(self.footprint() as u64);
        let before = self.window;
        if memory == 0 || affordable < self.window {
            self.window = (self.window / 2).max(ASSUMED_STREAM_WINDOW);
        } else if is_bottleneck {
            self.window = (self.window * 2).min(config.stream_window).min(affordable);
        }
        self.limit = self.limit.max(self.read + self.window);
        self.window.saturating_sub(before)
    }

    pub(super) fn trim(&mut self) {
        self.in_order.trim();
    }
}

#[cfg(test)]
mod tests;
