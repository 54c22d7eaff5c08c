use crate::send::FIRST_SEQUENCE;

/// Which end of the connection this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Client,
    Server,
}

impl Side {
    /// Both directions share one key, so only the sequence tells a server's packet from a client's.
    /// A client stops by 2^31, and a connector cannot pass off either end's reply as its peer's.
    pub(super) fn first_sequence(self) -> u64 {
        FIRST_SEQUENCE + if self == Self::Server { 1 << 31 } else { 0 }
    }
}
