//! Tells a server's client from others that use the same credentials, before it and after it.
//!
//! Money is safe whoever sends it. Bytes are not: those of two connections would be spliced, and
//! those that continue a forgotten connection would wait for ever behind a gap.

use ilpv4_packet::{Prepare, Timestamp};

use super::replay::fingerprint;
use crate::{
    receive::check::is_greeting,
    send::{Epoch, FIRST_SEQUENCE},
    wire::{Frame, StreamPacket},
};

/// How far past the client's latest packet its next may be: twice the most that it has in flight.
/// With [`MAX_LATENESS`], another client falls this near by a chance of about 1 in 100,000.
const MAX_GAP: u64 = 8192;
/// A packet that is further behind the latest may be another client's.
const MAX_LATENESS: u64 = 1024;

/// Whose a Prepare is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sender {
    Client,
    /// Another client, which is starting out.
    Newcomer,
    /// Another client, which has been replaced.
    Stranger,
    /// It is either another client's, or a late one of the client's or of one before it. Whoever is
    /// told to try again does so, which settles it.
    Unclear,
}

pub(super) struct Identity {
    /// That of the first packet to arrive.
    epoch: Epoch,
    /// The client's highest sequence so far.
    latest: u64,
    /// The sequence and fingerprint of the client's first greeting to arrive.
    greeting: Option<(u64, u64)>,
    /// The lowest sequence that the client has used after its greetings.
    greeted_by: u64,
    /// The expiry of the client's first packet. One that expires sooner was likely sent sooner.
    began: Timestamp,
    /// The expiry of the first such packet that was told to try again.
    challenged: Option<Timestamp>,
    /// Whether the client's first packets went to an earlier connection.
    is_continuing: bool,
}

impl Identity {
    /// `first` is the packet that made the connection.
    pub(super) fn new(prepare: &Prepare, first: &StreamPacket<'_>) -> Self {
        let is_continuing = !is_greeting(first) && first.sequence() > FIRST_SEQUENCE;
        Self {
            epoch: Epoch::of(first.sequence()),
            latest: first.sequence(),
            greeting: None,
            greeted_by: u64::MAX,
            began: prepare.expires_at,
            challenged: None,
            is_continuing,
        }
    }

    pub(super) fn is_continuing(&self) -> bool {
        self.is_continuing
    }

    /// `has_carried_data` says whether a mistake could splice bytes.
    pub(super) fn identify(
        &mut self,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
        has_carried_data: bool,
    ) -> Sender {
        let sequence = packet.sequence();
        if !is_introduction(packet) {
            if let Some(sender) = self.judge_distance(packet) {
                return sender;
            }
        } else if Epoch::of(sequence) != self.epoch {
            return self.challenge(prepare.expires_at);
        }
        self.latest = self.latest.max(sequence);
        if !is_greeting(packet) {
            if !packet.frames().is_empty() {
                self.greeted_by = self.greeted_by.min(sequence);
            }
            return Sender::Client;
        }
        // One sender never uses a sequence twice, and never introduces itself after it has gone on.
        let greeting = (sequence, fingerprint(&prepare.condition));
        let first = *self.greeting.get_or_insert(greeting);
        let is_in_question = has_carried_data && is_introduction(packet);
        if greeting != first && sequence == first.0 || is_in_question && sequence >= self.greeted_by
        {
            return Sender::Newcomer;
        }
        // Packets of a peer that greets several times at once can overtake its greetings.
        self.is_continuing &= self.epoch != Epoch::NONE || has_carried_data;
        let has_gone_on = self.greeted_by < u64::MAX;
        if is_in_question && has_gone_on && greeting != first {
            Sender::Unclear
        } else {
            Sender::Client
        }
    }

    /// Whose a packet is that lies too far from the client's latest to be surely the client's.
    fn judge_distance(&self, packet: &StreamPacket<'_>) -> Option<Sender> {
        let sequence = packet.sequence();
        // Other implementations all count from 1, so their sequences tell nothing.
        if self.epoch == Epoch::NONE && Epoch::of(sequence) == Epoch::NONE {
            return None;
        }
        let is_money = |frame: &Frame<'_>| matches!(frame, Frame::StreamMoney { .. });
        if sequence.saturating_add(MAX_LATENESS) < self.epoch.first_sequence()
            || sequence > self.latest.saturating_add(MAX_GAP)
        {
            Some(Sender::Stranger)
        } else if sequence.saturating_add(MAX_LATENESS) >= self.latest {
            None
        } else if packet.frames().iter().all(is_money) {
            Some(Sender::Client)
        } else {
            Some(Sender::Unclear)
        }
    }

    /// A dead client's packet that was held up on its way must not displace its successor.
    pub(super) fn challenge(&mut self, expires_at: Timestamp) -> Sender {
        if expires_at >= self.began || self.challenged.is_some_and(|first| expires_at > first) {
            return Sender::Newcomer;
        }
        self.challenged.get_or_insert(expires_at);
        Sender::Unclear
    }
}

/// A change of address alone is no introduction.
fn is_introduction(packet: &StreamPacket<'_>) -> bool {
    packet.frames().iter().any(|frame| matches!(frame, Frame::ConnectionAssetDetails { .. }))
}
