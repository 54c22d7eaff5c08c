use alloc::vec::Vec;
use core::time::Duration;

use ilpv4_packet::ErrorCode;

/// A connector can make up codes, so only this many are told apart.
const MAX_CODES: usize = 32;

/// How sending is going, to explain a slow payment. Money moves at about
/// [`window`](Self::window) times [`packet_size`](Self::packet_size) for each
/// [`round_trip`](Self::round_trip), and the [`rejects`](Self::rejects) say what holds those down.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub(crate) round_trip: Option<Duration>,
    pub(crate) window: u64,
    pub(crate) packet_size: Option<u64>,
    pub(crate) prepares: u64,
    pub(crate) probes: u64,
    pub(crate) fulfills: u64,
    pub(crate) unanswered: u64,
    rejects: Vec<(ErrorCode, u64)>,
}

impl Stats {
    /// The smoothed time from a Prepare to the peer's reply, once there has been one.
    pub fn round_trip(&self) -> Option<Duration> {
        self.round_trip
    }

    /// How many packets with money may be in flight. Zero is one in several round trips, or that
    /// nothing has been sent yet.
    pub fn window(&self) -> u64 {
        self.window
    }

    /// The most that a packet carries now, if the path's limit or its liquidity has shown one.
    pub fn packet_size(&self) -> Option<u64> {
        self.packet_size
    }

    /// All the Prepares that have left, probes and empty ones included.
    pub fn prepares(&self) -> u64 {
        self.prepares
    }

    /// Those that were probes.
    pub fn probes(&self) -> u64 {
        self.probes
    }

    /// Those that were fulfilled.
    pub fn fulfills(&self) -> u64 {
        self.fulfills
    }

    /// Those that got no valid reply in time, or that the link did not take.
    pub fn unanswered(&self) -> u64 {
        self.unanswered
    }

    /// The Rejects by code, for the first 32 codes that were seen. A probe that reached the
    /// receiver is meant to be rejected, and is not counted here.
    pub fn rejects(&self) -> impl Iterator<Item = (ErrorCode, u64)> {
        self.rejects.iter().copied()
    }

    pub(crate) fn count_reject(&mut self, code: ErrorCode) {
        if let Some((_, count)) = self.rejects.iter_mut().find(|(known, _)| *known == code) {
            *count += 1;
        } else if self.rejects.len() < MAX_CODES {
            self.rejects.push((code, 1));
        }
    }
}
