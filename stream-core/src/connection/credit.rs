//! Flow control for the connection as a whole: bytes (RFC 29 §4.5) and stream ids (§3.3).

use super::coverage::Coverage;
use crate::{
    CloseCode, Error, StreamId,
    config::{ASSUMED_CONNECTION_WINDOW, ASSUMED_MAX_STREAM_ID, Settings},
};

/// A sender this close to a limit counts as blocked: `ilp-protocol-stream` stops short of it.
pub(super) const NEARLY_FULL: u64 = 1024;

/// How many more bytes the peer takes.
pub(super) struct SendCredit {
    limit: u64,
    /// The peer's first advertisement, which is its window. Zero until there is one.
    window: u64,
    open_bytes: u64,
    closed_bytes: u64,
    /// Replies to Prepares from this sequence on were made after the limit, or the last close.
    fresh_from: u64,
    /// `ilp-protocol-stream` drops a closed stream's bytes from its limit.
    counts_open_only: bool,
}

impl SendCredit {
    pub(super) fn new() -> Self {
        Self {
            limit: ASSUMED_CONNECTION_WINDOW,
            window: 0,
            open_bytes: 0,
            closed_bytes: 0,
            fresh_from: 0,
            counts_open_only: false,
        }
    }

    pub(super) fn used(&self) -> u64 {
        self.open_bytes + if self.counts_open_only { 0 } else { self.closed_bytes }
    }

    #[inline]
    pub(super) fn room(&self) -> u64 {
        self.limit.saturating_sub(self.used())
    }

    pub(super) fn spend(&mut self, bytes: u64) {
        self.open_bytes += bytes;
    }

    /// Bytes that were never acknowledged are written off, since the peer may not have counted them.
    pub(super) fn on_stream_closed(&mut self, sent: u64, acknowledged: u64, next_sequence: u64) {
        self.open_bytes -= sent;
        self.closed_bytes += acknowledged;
        if self.counts_open_only && sent > 0 {
            self.limit = self.limit.saturating_sub(sent);
            self.fresh_from = next_sequence;
        }
    }

    /// `in_reply_to` is the sequence of our Prepare, if the frame came in its reply.
    pub(super) fn on_limit(&mut self, limit: u64, in_reply_to: Option<u64>, next_sequence: u64) {
        let is_fresh = in_reply_to.is_some_and(|sequence| sequence >= self.fresh_from);
        if self.window == 0 {
            (self.limit, self.window, self.fresh_from) = (limit, limit.max(1), next_sequence);
        } else if self.counts_open_only || (is_fresh && limit < self.limit && self.closed_bytes > 0)
        {
            // The peer lets go of a stream a moment after closing it. A limit that is more than
            // a window beyond what the open streams have sent still includes that stream.
            let is_plausible = is_fresh && limit <= self.open_bytes.saturating_add(self.window);
            let known = if self.counts_open_only {
                self.limit
            } else {
                self.limit.saturating_sub(self.closed_bytes)
            };
            self.limit = if is_plausible { known.max(limit) } else { known };
            self.counts_open_only = true;
        } else if limit > self.limit {
            (self.limit, self.fresh_from) = (limit, next_sequence);
        }
    }
}

/// How many more bytes we take.
pub(super) struct ReceiveCredit {
    /// The sum of every stream's highest offset.
    received: u64,
    consumed: u64,
    window: u64,
    advertised: u64,
}

impl ReceiveCredit {
    pub(super) fn new() -> Self {
        Self { received: 0, consumed: 0, window: 1 << 16, advertised: ASSUMED_CONNECTION_WINDOW }
    }

    pub(super) fn buffered(&self) -> u64 {
        self.received - self.consumed
    }

    /// Judged by memory and not by the advertisement, which `ilp-protocol-stream` overruns.
    pub(super) fn try_reserve(&mut self, bytes: u64, config: &Settings) -> bool {
        let fits = self.buffered() + bytes <= config.connection_window;
        self.received += if fits { bytes } else { 0 };
        fits
    }

    /// Grows with the streams' windows.
    pub(super) fn widen(&mut self, bytes: u64, config: &Settings) {
        self.window = (self.window + bytes).min(config.connection_window);
    }

    /// Returns whether the new limit is worth a packet of its own.
    pub(super) fn consume(&mut self, bytes: u64) -> bool {
        self.consumed += bytes;
        let gain = self.consumed + self.window - self.advertised;
        bytes > 0 && (gain >= self.window / 2 || self.advertised < self.received + NEARLY_FULL)
    }

    pub(super) fn advertise(&mut self) -> u64 {
        self.advertised = self.consumed + self.window;
        self.advertised
    }
}

/// Which end of the connection this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Client,
    Server,
}

impl Side {
    /// Both directions share one key, so only the sequence tells a server's packet from a client's.
    /// A client stops by 2^31, and a connector cannot pass off either end's reply as its peer's.
    pub(super) fn first_sequence(self) -> u64 {
        crate::send::FIRST_SEQUENCE + if self == Self::Server { 1 << 31 } else { 0 }
    }
}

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
    /// The peer's ids that have been used, halved. Gaps are bounded by the credit.
    seen: Coverage,
}

impl StreamIds {
    pub(super) fn new(side: Side, config: &Settings) -> Self {
        let next_local = if side == Side::Client { 1 } else { 2 };
        Self {
            next_local,
            peer_max: None,
            local_max: 2 * config.max_streams,
            seen: Coverage::default(),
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

    /// Whether a frame about `id` would open a stream.
    pub(super) fn is_new(&self, id: StreamId) -> bool {
        (1..=self.local_max).contains(&id.get())
            && !self.is_local(id)
            && !self.seen.contains((id.get() - 1) / 2)
    }

    pub(super) fn admit(&mut self, id: StreamId) -> Result<Absent, Error> {
        let index = id.get().wrapping_sub(1) / 2;
        if id.get() == 0 || self.is_local(id) {
            Ok(if (1..self.next_local).contains(&id.get()) {
                Absent::Closed
            } else {
                Absent::Unopened
            })
        } else if self.seen.contains(index) {
            Ok(Absent::Closed)
        } else if id.get() > self.local_max {
            Err(Error::Violation {
                code: CloseCode::STREAM_ID_ERROR,
                reason: "it opened more streams than allowed",
            })
        } else {
            self.seen.insert(index, index + 1);
            Ok(Absent::New)
        }
    }

    /// Returns whether the peer gained credit.
    pub(super) fn retire(&mut self, id: StreamId) -> bool {
        let is_peers = !self.is_local(id);
        self.local_max += 2 * u64::from(is_peers);
        is_peers
    }

    fn is_local(&self, id: StreamId) -> bool {
        id.get() % 2 == self.next_local % 2
    }
}
