//! How each end numbers its Prepares.
//!
//! Both directions share one key, so only the sequence tells a server's packet from a client's.
//! The two ranges never meet, and so a connector cannot pass off either end's reply as its peer's.

use crate::wire::Sealer;

/// Where other implementations start.
pub(crate) const FIRST_SEQUENCE: u64 = 1;
/// A peer that counts from 1 has used up its secret before it gets here.
pub(crate) const FIRST_SERVER_SEQUENCE: u64 = FIRST_SEQUENCE + (1 << 31);

/// The part of a sequence above its low 32 bits. Each client and payment draws one at random, so
/// that a server can tell apart the packets of two that use the same credentials.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Epoch(u32);

impl Epoch {
    /// That of other implementations.
    pub(crate) const NONE: Self = Self(0);
    /// Sequences stay below 2^53, which any JSON log can hold.
    const MAX: u32 = (1 << 21) - 1;

    pub(crate) fn of(sequence: u64) -> Self {
        Self((sequence >> u32::BITS) as u32)
    }

    pub(crate) fn random(sealer: &mut Sealer) -> Self {
        Self(1 + sealer.random_u32() % Self::MAX)
    }

    pub(crate) fn first_sequence(self) -> u64 {
        (u64::from(self.0) << u32::BITS) + FIRST_SEQUENCE
    }
}
