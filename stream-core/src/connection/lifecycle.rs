//! How a connection ends.
//!
//! ```text
//! Open ──close──> Closing ──its streams have finished──> Ended: Settling
//!   └────────────────┴── an error, an abort, the peer's close ──^   │ totals are final: `Closed`
//!                                                                   v
//!                                   Finished <──── Lingering, if a server closed first
//! ```

use alloc::boxed::Box;
use core::time::Duration;

use crate::{CloseCode, Error, Instant};

/// How long a closed server connection stays, to tell a client that has not heard.
const LINGER_TIME: Duration = Duration::from_secs(10);

pub(super) enum Phase {
    Open,
    /// Its streams are finishing what they have queued.
    Closing,
    Ended(Box<End>),
}

/// Nothing new is sent or taken. Tickets and packets in flight may still change the totals.
pub(super) struct End {
    pub(super) error: Option<Error>,
    /// Whether this end closed it, and the peer may not have heard.
    pub(super) is_news_to_peer: bool,
    /// Whether a stream was aborted without the peer hearing of it.
    pub(super) has_hidden_abort: bool,
    pub(super) stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Settling,
    LingeringUntil(Instant),
    Finished,
}

impl End {
    /// What to tell the peer. It takes a normal close to mean that its streams are whole.
    pub(super) fn close_reason(&self) -> (CloseCode, &str) {
        match &self.error {
            Some(Error::ClosedByPeer { .. }) => (CloseCode::NO_ERROR, ""),
            Some(error) => error.as_close(),
            None if self.has_hidden_abort => (CloseCode::APPLICATION_ERROR, "a stream was aborted"),
            None => (CloseCode::NO_ERROR, ""),
        }
    }

    pub(super) fn linger(&mut self, now: Instant) {
        self.stage = Stage::LingeringUntil(now + LINGER_TIME);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        if let Stage::LingeringUntil(until) = self.stage { Some(until) } else { None }
    }
}

/// What ends a connection, which decides whether the peer must be told.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ClosedBy {
    Us,
    Peer,
    /// Silence or a failed path, over which nothing can be told.
    Path,
}
