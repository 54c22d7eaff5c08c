//! Puts a stream's bytes back in order. They are copied into one ring, so that memory is bounded
//! by the window however the peer cuts them up, and no packet is kept alive.

use alloc::collections::VecDeque;

use crate::{
    config::{ASSUMED_STREAM_WINDOW, Settings},
    connection::{coverage::Coverage, credit::NEARLY_FULL},
};

const INITIAL_WINDOW: u64 = 1 << 16;

pub(super) struct ReceiveBuffer {
    /// Starts at the first unread byte. Gaps hold zeros.
    ring: VecDeque<u8>,
    arrived: Coverage,
    read: u64,
    /// The highest offset that memory has been set aside for.
    reserved: u64,
    window: u64,
    advertised: u64,
    peer_was_blocked: bool,
}

impl ReceiveBuffer {
    pub(super) fn new(config: &Settings) -> Self {
        Self {
            ring: VecDeque::new(),
            arrived: Coverage::default(),
            read: 0,
            reserved: 0,
            window: Self::initial_window(config),
            advertised: ASSUMED_STREAM_WINDOW,
            peer_was_blocked: false,
        }
    }

    pub(super) fn initial_window(config: &Settings) -> u64 {
        INITIAL_WINDOW.min(config.stream_window)
    }

    pub(super) fn limit(&self) -> u64 {
        self.read + self.window
    }

    pub(super) fn advertise(&mut self) -> u64 {
        self.advertised = self.limit();
        self.advertised
    }

    pub(super) fn is_update_due(&self) -> bool {
        self.limit() - self.advertised >= self.window / 2
    }

    /// What reaching `end` adds to the memory that is set aside.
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

    /// What is set aside and not yet read.
    pub(super) fn held(&self) -> u64 {
        self.reserved - self.read
    }

    /// The runs that would lie beyond a gap, at most, if a frame at `offset` were added.
    pub(super) fn fragments_with(&self, offset: u64) -> Option<usize> {
        (offset > self.arrived.prefix()).then(|| self.arrived.run_count() + 1)
    }

    pub(super) fn has_gap(&self) -> bool {
        self.arrived.run_count() > 0
    }

    pub(super) fn readable(&self) -> usize {
        (self.arrived.prefix() - self.read) as usize
    }

    /// Takes duplicates and overlaps too. The caller has reserved up to the frame's end.
    pub(super) fn insert(&mut self, offset: u64, data: &[u8]) {
        let known = self.arrived.prefix().saturating_sub(offset);
        let Some(data) = usize::try_from(known)
            .ok()
            .and_then(|known| data.get(known..))
            .filter(|data| !data.is_empty())
        else {
            return;
        };
        let offset = offset + known;
        self.arrived.insert(offset, offset + data.len() as u64);
        let start = (offset - self.read) as usize;
        if start > self.ring.len() {
            self.ring.resize(start, 0);
        }
        let (inside, beyond) = data.split_at(data.len().min(self.ring.len() - start));
        let (front, back) = self.ring.as_mut_slices();
        let (first, second) = inside.split_at(inside.len().min(front.len().saturating_sub(start)));
        let (front_start, back_start) = (start.min(front.len()), start.saturating_sub(front.len()));
        front[front_start..][..first.len()].copy_from_slice(first);
        back[back_start..][..second.len()].copy_from_slice(second);
        self.ring.extend(beyond);
    }

    pub(super) fn read(&mut self, out: &mut [u8]) -> usize {
        let len = out.len().min(self.readable());
        let (front, back) = self.ring.as_slices();
        let (first, second) = out[..len].split_at_mut(len.min(front.len()));
        first.copy_from_slice(&front[..first.len()]);
        second.copy_from_slice(&back[..second.len()]);
        self.skip(len);
        len
    }

    pub(super) fn skip(&mut self, len: usize) {
        self.ring.drain(..len);
        self.read += len as u64;
    }

    /// Doubles the window if it, and not the reader, held the peer back. Returns the growth.
    pub(super) fn grow(&mut self, config: &Settings) -> u64 {
        let is_bottleneck = self.readable() == 0 && core::mem::take(&mut self.peer_was_blocked);
        let growth =
            if is_bottleneck { self.window.min(config.stream_window - self.window) } else { 0 };
        self.window += growth;
        growth
    }

    pub(super) fn trim(&mut self) {
        self.ring.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use alloc::{vec, vec::Vec};

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn reassembles_like_an_array_of_options(steps in prop::collection::vec((0..60usize, 0..40usize, 0..30usize), 0..80)) {
            let byte_at = |offset: usize| (offset * 7 % 251) as u8;
            let mut buffer = ReceiveBuffer::new(&Settings::default());
            let (mut model, mut read) = (vec![None; 4000], 0usize);
            for (ahead, len, wanted) in steps {
                let offset = (read + ahead).saturating_sub(20);
                let data: Vec<u8> = (offset..offset + len).map(byte_at).collect();
                buffer.insert(offset as u64, &data);
                (offset..offset + len).for_each(|at| model[at] = Some(byte_at(at)));

                let expected: Vec<u8> = model[read..].iter().map_while(|&byte| byte).take(wanted).collect();
                let mut out = vec![0; wanted];
                let got = buffer.read(&mut out);
                prop_assert_eq!(&out[..got], expected);
                read += got;
                prop_assert_eq!(buffer.has_gap(), model.iter().skip_while(|byte| byte.is_some()).any(Option::is_some));
            }
        }
    }
}
