//! Which stream ids are in use, and how many more each end may open (RFC 29 §3.3).

use super::{coverage::Coverage, side::Side};
use crate::{
    CloseCode, Error, StreamId,
    config::{ASSUMED_MAX_STREAM_ID, Settings},
};

/// What a stream id that is not in the table stands for.
pub(super) enum Absent {
    /// The peer has just opened it.
    New,
    /// It has come and gone.
    Closed,
    /// One of ours that we have not opened.
    Unopened,
}

pub(super) struct StreamIds {
    next_local: u64,
    peer_max: Option<u64>,
    local_max: u64,
    /// The peer's ids that have been used, halved.
    seen: Coverage,
    /// How many of them are open.
    open_count: u32,
    /// Whether the peer still has the credit and the streams of a connection that we have forgotten.
    is_continued: bool,
}

impl StreamIds {
    pub(super) fn new(side: Side, config: &Settings) -> Self {
        let next_local = if side == Side::Client { 1 } else { 2 };
        Self {
            next_local,
            peer_max: None,
            local_max: 2 * config.max_streams,
            seen: Coverage::default(),
            open_count: 0,
            is_continued: false,
        }
    }

    pub(super) fn next_local(&self) -> u64 {
        self.next_local
    }

    pub(super) fn local_max(&self) -> u64 {
        self.local_max
    }

    /// Until the peer has been heard, only the first stream is sure to be welcome.
    pub(super) fn open(&mut self, peer_was_heard: bool) -> Option<StreamId> {
        let limit = self.peer_max.unwrap_or(if peer_was_heard { ASSUMED_MAX_STREAM_ID } else { 2 });
        let id = Some(self.next_local).filter(|&id| id <= limit)?;
        self.next_local = id.checked_add(2)?;
        Some(StreamId::new(id))
    }

    /// Returns whether the limit rose.
    pub(super) fn on_limit(&mut self, max: u64) -> bool {
        let rose = Some(max) > self.peer_max;
        self.peer_max = self.peer_max.max(Some(max));
        rose
    }

    pub(super) fn on_continued(&mut self) {
        self.is_continued = true;
    }

    /// The peer uses `id`, or wants to. One that continues an earlier connection is given credit
    /// from there on, since we cannot know how far it had come.
    pub(super) fn catch_up(&mut self, id: u64, config: &Settings) {
        if self.is_continued && id > self.local_max {
            let free = config.max_streams.saturating_sub(self.open_count.into());
            let limit = id.saturating_add(2 * free).saturating_sub(2);
            self.local_max = self.local_max.max(limit);
        }
    }

    /// Whether a frame about `id` would open a stream.
    pub(super) fn is_new(&self, id: StreamId) -> bool {
        id.get() > 0
            && (self.is_continued || id.get() <= self.local_max)
            && !self.is_local(id)
            && !self.seen.contains((id.get() - 1) / 2)
    }

    pub(super) fn admit(&mut self, id: StreamId, config: &Settings) -> Result<Absent, Error> {
        let index = id.get().wrapping_sub(1) / 2;
        if id.get() == 0 || self.is_local(id) {
            let was_ours = id.get() > 0 && (self.is_continued || id.get() < self.next_local);
            return Ok(if was_ours { Absent::Closed } else { Absent::Unopened });
        }
        if self.seen.contains(index) {
            return Ok(Absent::Closed);
        }
        // The credit of an earlier connection comes on top of ours, and leaves gaps among the ids.
        let used = u64::from(self.open_count).max(self.seen.gap_count() as u64);
        if !self.is_new(id) || used >= 2 * config.max_streams {
            return Err(Error::Violation {
                code: CloseCode::STREAM_ID_ERROR,
                reason: "it opened more streams than allowed",
            });
        }
        self.catch_up(id.get(), config);
        self.seen.insert(index, index + 1);
        self.open_count += 1;
        Ok(Absent::New)
    }

    /// Returns whether the peer gained credit.
    pub(super) fn retire(&mut self, id: StreamId) -> bool {
        let is_peers = !self.is_local(id);
        self.local_max = self.local_max.saturating_add(2 * u64::from(is_peers));
        self.open_count -= u32::from(is_peers);
        is_peers
    }

    fn is_local(&self, id: StreamId) -> bool {
        id.get() % 2 == self.next_local % 2
    }
}

#[cfg(test)]
mod tests;
