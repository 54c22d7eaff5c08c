//! A queue of bytes whose memory stays close to its contents.

use alloc::collections::VecDeque;
use core::ops::Range;

/// A full ring grows by one part in this many. Doubling would copy less, but could overshoot a
/// memory budget by as much as the ring already holds.
const GROWTH_DIVISOR: usize = 4;

#[derive(Default)]
pub(super) struct Ring(VecDeque<u8>);

impl Ring {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The memory that it has allocated.
    pub(super) fn footprint(&self) -> usize {
        self.0.capacity()
    }

    /// The bytes that fit without another allocation.
    pub(super) fn spare(&self) -> usize {
        self.0.capacity() - self.0.len()
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        if bytes.len() > self.spare() {
            self.0.reserve_exact(bytes.len().max(self.0.len() / GROWTH_DIVISOR));
        }
        self.0.extend(bytes);
    }

    /// Joins `later` on behind. Only the shorter of the two is copied, so that joining many
    /// pieces in any order stays cheap.
    pub(super) fn append(&mut self, mut later: Self) {
        if self.len() >= later.len() {
            later.slices(0..later.len()).into_iter().for_each(|slice| self.push(slice));
        } else {
            self.slices(0..self.len()).into_iter().for_each(|slice| later.push(slice));
            later.0.rotate_right(self.len());
            *self = later;
        }
    }

    /// The bytes of `range`, in the two parts that the ring's wrapping may cut them into.
    pub(super) fn slices(&self, Range { start, end }: Range<usize>) -> [&[u8]; 2] {
        let (front, back) = self.0.as_slices();
        let split = front.len();
        [
            &front[start.min(split)..end.min(split)],
            &back[start.saturating_sub(split)..end.saturating_sub(split)],
        ]
    }

    pub(super) fn discard(&mut self, len: usize) {
        self.0.drain(..len);
    }

    /// Gives memory back if most of it is unused. The threshold keeps a ring that drains slowly
    /// from being copied at every step.
    pub(super) fn trim(&mut self) {
        if self.spare() > self.len() {
            self.0.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests;
