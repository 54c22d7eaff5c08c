//! How each end numbers its Prepares.
//!
//! Both directions share one key, so only the sequence tells a server's packet from a client's.
//! The two ranges never meet, and so a connector cannot pass off either end's reply as its peer's.

use crate::wire::Sealer;

/// Where other implementations start.
pub(crate) const FIRST_SEQUENCE: u64 = 1;
/// One secret encrypts fewer packets than these bits count (RFC 29 §5.1.3).
const COUNTER_BITS: u32 = 31;
pub(crate) const FIRST_SERVER_SEQUENCE: u64 = Epoch::SERVER.first_sequence();

/// The part of a sequence above its counter. Each client and payment draws one at random, so
/// that a server can tell apart the packets of two that use the same credentials.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Epoch(u64);

impl Epoch {
    /// That of other implementations.
    pub(crate) const NONE: Self = Self(0);
    const SERVER: Self = Self(1);
    /// Sequences stay within six bytes. One more would cost most Fulfills another cipher block, and
    /// two clients that draw the same epoch are still told apart as other implementations are.
    const COUNT: u64 = 1 << (48 - COUNTER_BITS);

    pub(crate) fn of(sequence: u64) -> Self {
        Self(sequence >> COUNTER_BITS)
    }

    /// Whether [`random`](Self::random) could have given it.
    pub(crate) fn is_drawn(self) -> bool {
        (Self::SERVER.0 + 1..Self::COUNT).contains(&self.0)
    }

    pub(crate) fn random(sealer: &mut Sealer) -> Self {
        let first = Self::SERVER.0 + 1;
        Self(first + u64::from(sealer.random_u32()) % (Self::COUNT - first))
    }

    pub(crate) const fn first_sequence(self) -> u64 {
        (self.0 << COUNTER_BITS) + FIRST_SEQUENCE
    }
}

#[cfg(test)]
mod tests;
