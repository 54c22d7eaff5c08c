//! Fixed surroundings, and short ways to write frames.

use std::time::Duration;

use chacha20::ChaCha8Rng;
use ilp_stream_core::{
    CloseCode, Instant, Issuer, Now, ServerSecret, StreamId,
    packet::{Address, Asset, Timestamp, ildcp::Account},
    rand_core::SeedableRng,
    wire::Frame,
};
use proptest::{prelude::*, test_runner::RngSeed};

pub(crate) const ONE: StreamId = StreamId::new(1);
pub(crate) const THREE: StreamId = StreamId::new(3);
pub(crate) const PLENTY: u64 = 1 << 30;
pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(29);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Every width of integer is as likely as any other.
pub(crate) fn number() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..66u32)
        .prop_map(|(bits, shift)| bits.checked_shr(shift).unwrap_or(!(bits & 1)))
}

pub(crate) fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

pub(crate) fn after(elapsed: Duration) -> Now {
    let start = Timestamp::from_unix_millis(1_800_000_000_000);
    Now::new(Instant::START + elapsed, start.saturating_add(elapsed))
}

pub(crate) fn start() -> Now {
    after(Duration::ZERO)
}

pub(crate) fn address(text: &str) -> Address {
    text.parse().unwrap()
}

pub(crate) fn usd() -> Asset {
    Asset::new("USD", 2)
}

/// The bytes 00 to 1f, which are the secret of every key vector.
pub(crate) fn counting<const N: usize>() -> [u8; N] {
    std::array::from_fn(|index| index as u8)
}

pub(crate) fn issuer_with(secret: [u8; 32]) -> Issuer {
    Issuer::new(Account::new(address("test.bob"), usd()), &ServerSecret::new(secret))
}

pub(crate) fn issuer() -> Issuer {
    issuer_with(counting())
}

pub(crate) const USD: Frame<'_> = Frame::ConnectionAssetDetails { code: "USD", scale: 2 };
pub(crate) const GOODBYE: Frame<'_> =
    Frame::ConnectionClose { code: CloseCode::NO_ERROR, message: "" };

pub(crate) fn new_address(address: &str) -> Frame<'_> {
    Frame::ConnectionNewAddress { address }
}

pub(crate) fn money(stream: u64, shares: u64) -> Frame<'static> {
    Frame::StreamMoney { stream: StreamId::new(stream), shares }
}

pub(crate) fn data(stream: u64, offset: u64, data: &[u8]) -> Frame<'_> {
    Frame::StreamData { stream: StreamId::new(stream), offset, data }
}

pub(crate) fn max_money(stream: u64, receive_max: u64, total_received: u64) -> Frame<'static> {
    Frame::StreamMaxMoney { stream: StreamId::new(stream), receive_max, total_received }
}

pub(crate) fn max_data(stream: u64, max_offset: u64) -> Frame<'static> {
    Frame::StreamMaxData { stream: StreamId::new(stream), max_offset }
}

pub(crate) fn connection_max_data(max_offset: u64) -> Frame<'static> {
    Frame::ConnectionMaxData { max_offset }
}

pub(crate) fn max_stream_id(max_stream_id: u64) -> Frame<'static> {
    Frame::ConnectionMaxStreamId { max_stream_id }
}

pub(crate) fn stream_close(stream: u64) -> Frame<'static> {
    Frame::StreamClose { stream: StreamId::new(stream), code: CloseCode::NO_ERROR, message: "" }
}
