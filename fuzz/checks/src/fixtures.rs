//! The fixed world that every check starts from.

use std::{fmt::Display, time::Duration};

use chacha20::ChaCha8Rng;
use ilp_stream_core::{
    Instant, Issuer, Now, ServerSecret,
    packet::{Asset, Timestamp, ildcp::Account},
    rand_core::SeedableRng,
};

/// More Prepares at one instant than any window allows.
pub(crate) const MAX_POLLS: usize = 1000;
/// More timers than fit in the longest timeout of a check.
pub(crate) const MAX_WAKEUPS: usize = 100_000;

pub(crate) fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

pub(crate) fn at(instant: Instant) -> Now {
    let start = Timestamp::from_unix_millis(1_800_000_000_000);
    Now::new(instant, start.saturating_add(instant.since_start()))
}

pub(crate) fn expiry(now: Now) -> Timestamp {
    now.wall().saturating_add(Duration::from_secs(30))
}

pub(crate) fn usd() -> Asset {
    Asset::new("USD", 2)
}

pub(crate) fn issuer() -> Issuer {
    let account = Account::new("test.bob".parse().unwrap(), usd());
    Issuer::new(account, &ServerSecret::new([9; 32]))
}

/// Whatever came from a peer must be safe to print on a terminal.
pub(crate) fn assert_printable(value: &impl Display) {
    let text = value.to_string();
    assert!(!text.contains(char::is_control), "a control character in {text:?}");
}
