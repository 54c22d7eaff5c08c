//! Flow control of bytes for the connection as a whole (RFC 29 §4.5).

use crate::{
    Instant,
    config::{ASSUMED_CONNECTION_WINDOW, Settings},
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
    /// `None` stands for the next Prepare, whatever its sequence will be.
    fresh_from: Option<u64>,
    /// `ilp-protocol-stream` drops a closed stream's bytes from its limit.
    counts_open_only: bool,
    /// Since when every fresh reply has stated a limit below what has been sent.
    regressed_at: Option<Instant>,
}

impl SendCredit {
    pub(super) fn new() -> Self {
        Self {
            limit: ASSUMED_CONNECTION_WINDOW,
            window: 0,
            open_bytes: 0,
            closed_bytes: 0,
            fresh_from: Some(0),
            counts_open_only: false,
            regressed_at: None,
        }
    }

    pub(super) fn used(&self) -> u64 {
        self.open_bytes + if self.counts_open_only { 0 } else { self.closed_bytes }
    }

    pub(super) fn room(&self) -> u64 {
        self.limit.saturating_sub(self.used())
    }

    /// Whether the peer has just been found to know nothing of the bytes that we have sent. A lower
    /// limit is ignored at first (RFC 29 §4.5), and counts once it has blocked us for the stall timeout.
    pub(super) fn take_regression(&mut self, now: Instant, config: &Settings) -> bool {
        let is_blocked = self.room() == 0;
        self.regressed_at
            .take_if(|since| is_blocked && *since + config.stall_timeout <= now)
            .is_some()
    }

    pub(super) fn on_prepare_sent(&mut self, sequence: u64) {
        self.fresh_from.get_or_insert(sequence);
    }

    pub(super) fn spend(&mut self, bytes: u64) {
        self.open_bytes += bytes;
    }

    /// Bytes that were never acknowledged are written off, since the peer may not have counted them.
    pub(super) fn on_stream_closed(&mut self, sent: u64, acknowledged: u64) {
        self.open_bytes -= sent;
        self.closed_bytes += acknowledged;
        if self.counts_open_only && sent > 0 {
            self.limit = self.limit.saturating_sub(sent);
            self.fresh_from = None;
        }
    }

    /// `in_reply_to` is the sequence of our Prepare, if the frame came in its reply.
    pub(super) fn on_limit(&mut self, now: Instant, limit: u64, in_reply_to: Option<u64>) {
        let is_fresh =
            in_reply_to.zip(self.fresh_from).is_some_and(|(sequence, from)| sequence >= from);
        if is_fresh {
            let has_regressed = self.window > 0 && limit < self.used().min(self.limit);
            self.regressed_at = has_regressed.then(|| self.regressed_at.unwrap_or(now));
        }
        if self.window == 0 {
            (self.limit, self.window, self.fresh_from) = (limit, limit.max(1), None);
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
            (self.limit, self.fresh_from) = (limit, None);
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

#[cfg(test)]
mod tests;
