//! How each end numbers its Prepares.
//!
//! | From | Up to | Whose |
//! |---|---|---|
//! | 1 | 2^27 | Other implementations', which count from 1 |
//! | 2^27 | 3 × 2^29 | Our clients' and payments', each from a random start |
//! | 3 × 2^29 | 2^31 | Our servers' |
//!
//! Both directions share one key, so only the sequence tells a server's packet from a client's.
//! The ranges never meet, and so a connector cannot pass off either end's reply as its peer's.
//! None reaches 2^31, at which Quilt closes the connection.

use crate::wire::Sealer;

/// Where other implementations start.
pub(crate) const FIRST_SEQUENCE: u64 = 1;
pub(crate) const FIRST_SERVER_SEQUENCE: u64 = CLIENTS_END + FIRST_SEQUENCE;
const CLIENTS_START: u64 = 1 << 27;
const CLIENTS_END: u64 = 3 << 29;
const SERVERS_END: u64 = 1 << 31;

/// The starts that a client draws from. The last leaves it 400 million sequences.
const EPOCH_COUNT: u64 = 1 << 17;
const EPOCH_LEN: u64 = 1 << 13;

/// How many Prepares an end may still send, if `next` is its next sequence.
pub(super) fn sequences_left(next: u64) -> u64 {
    let end = if next < FIRST_SERVER_SEQUENCE { CLIENTS_END } else { SERVERS_END };
    end.saturating_sub(next)
}

/// Whether a client or a payment of this library could have used `sequence`.
pub(crate) fn is_drawn(sequence: u64) -> bool {
    (CLIENTS_START..CLIENTS_END).contains(&sequence)
}

/// A run of sequences. Each client and payment starts at the first of a random one, so that a
/// server can tell apart the packets of two that use the same credentials.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Epoch(u64);

impl Epoch {
    /// That of other implementations, which has all of their range.
    pub(crate) const NONE: Self = Self(0);

    pub(crate) fn of(sequence: u64) -> Self {
        if sequence < CLIENTS_START { Self::NONE } else { Self(sequence / EPOCH_LEN) }
    }

    pub(crate) fn random(sealer: &mut Sealer) -> Self {
        Self(CLIENTS_START / EPOCH_LEN + u64::from(sealer.random_u32()) % EPOCH_COUNT)
    }

    pub(crate) const fn first_sequence(self) -> u64 {
        (self.0 * EPOCH_LEN).saturating_add(FIRST_SEQUENCE)
    }
}

#[cfg(test)]
mod tests;
