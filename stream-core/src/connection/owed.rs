//! What the peer is owed: news of ours that is worth a packet of its own.
//!
//! ```text
//! told ──a change, or a poll──> owed ──put in a Prepare──> told
//!                                 ^── that Prepare was lost ──┘
//! ```
//!
//! Only the fact that an update is owed is kept. Its frames are written from the state when a
//! packet leaves, so they are never stale and a repeat costs nothing.

use alloc::collections::BTreeSet;

use super::side::Side;
use crate::StreamId;

/// One piece of news for the peer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Update {
    /// Our limits on bytes and stream ids, and whether the peer's limits block us.
    ConnectionLimits,
    /// Likewise for one stream's money and bytes.
    StreamLimits(StreamId),
    /// That the application has waited for a stream id.
    IdBlocked,
    Address,
}

/// Whether the peer knows our address.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Announcement {
    /// The address that we started with, which every greeting so far has carried.
    First,
    InGreeting,
    /// It needs a Prepare of its own, since an answer may be to a greeting with an older one.
    Due,
    InPrepare,
    /// No Prepare got through, so replies carry it until one does.
    InReplies,
    Done,
}

pub(super) struct Owed {
    connection_limits: bool,
    id_blocked: bool,
    address: Announcement,
    stream_limits: BTreeSet<StreamId>,
}

impl Owed {
    /// A client has its server's address from the credentials, so only a client owes its own.
    pub(super) fn new(side: Side) -> Self {
        let address = if side == Side::Client { Announcement::First } else { Announcement::Done };
        Self {
            connection_limits: false,
            id_blocked: false,
            address,
            stream_limits: BTreeSet::new(),
        }
    }

    pub(super) fn has(&self, update: Update) -> bool {
        match update {
            Update::ConnectionLimits => self.connection_limits,
            Update::StreamLimits(stream) => self.stream_limits.contains(&stream),
            Update::IdBlocked => self.id_blocked,
            Update::Address => matches!(self.address, Announcement::First | Announcement::Due),
        }
    }

    pub(super) fn add(&mut self, update: Update) {
        match update {
            Update::ConnectionLimits => self.connection_limits = true,
            Update::StreamLimits(stream) => drop(self.stream_limits.insert(stream)),
            Update::IdBlocked => self.id_blocked = true,
            Update::Address => self.address = Announcement::Due,
        }
    }

    /// Returns whether `update` was owed. The caller puts it in a Prepare, or has no use for it.
    pub(super) fn take(&mut self, update: Update) -> bool {
        let was_owed = self.has(update);
        match update {
            Update::ConnectionLimits => self.connection_limits = false,
            Update::StreamLimits(stream) => drop(self.stream_limits.remove(&stream)),
            Update::IdBlocked => self.id_blocked = false,
            Update::Address if was_owed => self.address = Announcement::InPrepare,
            Update::Address => {}
        }
        was_owed
    }

    /// The Prepare that carried `update` has been answered by the peer, or has failed.
    pub(super) fn on_resolved(&mut self, update: Update, was_heard: bool) {
        match update {
            // The address may have changed again since. If this one was not the latest, the failure
            // of that still makes it due.
            Update::Address if was_heard && self.address == Announcement::InPrepare => {
                self.address = Announcement::Done
            }
            _ if was_heard => {}
            _ => self.add(update),
        }
    }

    pub(super) fn on_greeting_sent(&mut self) {
        if self.address == Announcement::First {
            self.address = Announcement::InGreeting;
        }
    }

    /// A greeting has ended, or another has been answered for the first time.
    pub(super) fn on_greeting_resolved(&mut self, was_heard: bool) {
        if self.address == Announcement::InGreeting {
            self.address = if was_heard { Announcement::Done } else { Announcement::First };
        }
    }

    /// Whether a reply must give our address, because no Prepare can.
    pub(super) fn needs_address_in_reply(&self, has_route: bool) -> bool {
        self.address == Announcement::InReplies || !has_route && self.address != Announcement::Done
    }

    /// The peer cannot be reached, and will hear from us only in replies.
    pub(super) fn give_up(&mut self) {
        self.connection_limits = false;
        if self.address != Announcement::Done {
            self.address = Announcement::InReplies;
        }
    }

    /// The peer has answered one of our Prepares.
    pub(super) fn on_reached(&mut self) {
        if self.address == Announcement::InReplies {
            self.address = Announcement::Due;
        }
    }
}
