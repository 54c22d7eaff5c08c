//! Who is at the other end, and whether packets are known to reach it (RFC 29 §4.3).

use alloc::boxed::Box;

use ilpv4_packet::{Address, Asset, Condition};

use super::replay::fingerprint;
use crate::{Error, Instant, send::GREETING_PATIENCE};

pub(super) struct Peer {
    pub(super) address: Option<Address>,
    pub(super) asset: Option<Asset>,
    proof: Proof,
    /// The last address that worked, while a new one is unproven.
    previous: Option<Box<Address>>,
    /// Our first sequence that went to the current address.
    since_sequence: u64,
    /// The peer's sequence that named the current address.
    named_at: u64,
    /// The sequence and fingerprint of the first Prepare that introduced the peer.
    first_greeting: Option<(u64, u64)>,
}

/// Only empty packets go to an address until it answers, so that a peer cannot aim us at others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Proof {
    Needed,
    AwaitedUntil(Instant),
    Given,
}

impl Peer {
    pub(super) fn new(address: Option<Address>) -> Self {
        Self {
            address,
            asset: None,
            proof: Proof::Needed,
            previous: None,
            since_sequence: 0,
            named_at: 0,
            first_greeting: None,
        }
    }

    #[inline]
    pub(super) fn is_proven(&self) -> bool {
        self.proof == Proof::Given
    }

    pub(super) fn needs_greeting(&self) -> bool {
        self.proof == Proof::Needed
    }

    pub(super) fn on_greeting_sent(&mut self, now: Instant) {
        self.proof = Proof::AwaitedUntil(now + GREETING_PATIENCE);
    }

    pub(super) fn on_greeting_failed(&mut self) {
        if !self.is_proven() {
            self.proof = Proof::Needed;
        }
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        if let Proof::AwaitedUntil(deadline) = self.proof { Some(deadline) } else { None }
    }

    /// Whether our Prepare numbered `sequence` went to the current address.
    #[inline]
    pub(super) fn is_current(&self, sequence: u64) -> bool {
        sequence >= self.since_sequence
    }

    #[inline]
    pub(super) fn on_answer(&mut self, sequence: u64) {
        if !self.is_proven() && self.is_current(sequence) {
            (self.proof, self.previous) = (Proof::Given, None);
        }
    }

    /// `named_at` is the sequence of the peer's Prepare, or `None` for a frame in a reply.
    /// An empty or invalid address means that the peer only sends.
    pub(super) fn on_new_address(
        &mut self,
        address: &str,
        named_at: Option<u64>,
        next_sequence: u64,
    ) {
        let is_stale = named_at.is_some_and(|sequence| sequence < self.named_at);
        let Some(address) = address.parse::<Address>().ok().filter(|_| !is_stale) else { return };
        self.named_at = named_at.unwrap_or(self.named_at);
        if self.address.as_ref() != Some(&address) {
            let old = self.address.replace(address);
            if self.is_proven() {
                self.previous = old.map(Box::new);
            }
            (self.proof, self.since_sequence) = (Proof::Needed, next_sequence);
        }
    }

    /// Goes back to the last address that worked, if the current one never did.
    pub(super) fn revert(&mut self, next_sequence: u64) -> bool {
        let Some(previous) = self.previous.take() else { return false };
        (self.address, self.proof, self.since_sequence) =
            (Some(*previous), Proof::Given, next_sequence);
        true
    }

    pub(super) fn was_introduced(&self) -> bool {
        self.first_greeting.is_some()
    }

    /// Notes an introduction. One sender never uses a sequence twice, so another introduction
    /// under the first one's sequence comes from a peer that has started over.
    pub(super) fn has_restarted(&mut self, sequence: u64, condition: &Condition) -> bool {
        let (first_sequence, first_print) =
            *self.first_greeting.get_or_insert((sequence, fingerprint(condition)));
        sequence == first_sequence && fingerprint(condition) != first_print
    }
}

/// The longest asset code that is kept from a peer.
const MAX_ASSET_CODE_LEN: usize = 255;

/// Records a peer's asset details, which may never change (RFC 29 §4.3.3).
pub(crate) fn learn_asset(known: &mut Option<Asset>, code: &str, scale: u8) -> Result<(), Error> {
    match known {
        Some(asset) if asset.code() == code && asset.scale() == scale => Ok(()),
        _ if code.len() > MAX_ASSET_CODE_LEN => Err(Error::Violation {
            code: crate::CloseCode::PROTOCOL_VIOLATION,
            reason: "its asset code is longer than 255 bytes",
        }),
        Some(asset) => {
            Err(Error::AssetConflict { expected: asset.clone(), found: Asset::new(code, scale) })
        }
        None => {
            *known = Some(Asset::new(code, scale));
            Ok(())
        }
    }
}
