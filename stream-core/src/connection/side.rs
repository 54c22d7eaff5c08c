//! The two ends of a connection, and how each numbers its Prepares.

use crate::{send::FIRST_SEQUENCE, wire::Sealer};

/// Which end of the connection this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Client,
    Server,
}

/// A server's first sequence. A peer that counts from 1 stops short of it.
pub(super) const FIRST_SERVER_SEQUENCE: u64 = FIRST_SEQUENCE + (1 << 31);

/// The part of a sequence above its low 32 bits. A client draws one at random and keeps to it, so
/// that a server can tell the packets of two clients that use the same credentials. Other
/// implementations count from 1, which is epoch 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Epoch(u32);

impl Epoch {
    pub(super) const NONE: Self = Self(0);
    /// Sequences stay below 2^53, which any JSON log can hold.
    const MAX: u32 = (1 << 21) - 1;

    pub(super) fn of(sequence: u64) -> Self {
        Self((sequence >> u32::BITS) as u32)
    }

    pub(super) fn from_random(random: u32) -> Self {
        Self(1 + random % Self::MAX)
    }
}

impl Side {
    /// Both directions share one key, so only the sequence tells a server's packet from a client's.
    /// The two never meet, and so a connector cannot pass off either end's reply as its peer's.
    pub(super) fn first_sequence(self, sealer: &mut Sealer) -> u64 {
        match self {
            Self::Client => {
                (u64::from(Epoch::from_random(sealer.random_u32()).0) << u32::BITS) + FIRST_SEQUENCE
            }
            Self::Server => FIRST_SERVER_SEQUENCE,
        }
    }
}
