//! Generators and builders that the other modules share.

use ilpv4_packet::{
    Address, Bytes, Condition, DecodeError, DecodeErrorKind, ErrorCode, Prepare, Timestamp,
    oer::Writer,
};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

pub(crate) const FIRST_MILLI: i64 = -62_167_219_200_000;
pub(crate) const LAST_MILLI: i64 = 253_402_300_799_999;

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(29), failure_persistence: None, ..Config::default() }
}

/// Every width of integer is as likely as any other.
pub(crate) fn amount() -> impl Strategy<Value = u64> {
    prop_oneof![1 => Just(u64::MAX), 9 => (any::<u64>(), 0..64).prop_map(|(n, shift)| n >> shift)]
}

/// Lengths on both sides of each change in the length prefix.
pub(crate) fn bytes() -> impl Strategy<Value = Bytes> {
    vec(any::<u8>(), 0..300).prop_map(Bytes::from)
}

pub(crate) fn address() -> impl Strategy<Value = Address> {
    "(g|private|example|peer|self|test[1-3]?|local)(\\.[a-zA-Z0-9_~-]{1,50}){1,6}"
        .prop_map(|text| text.parse().unwrap())
}

pub(crate) fn timestamp() -> impl Strategy<Value = Timestamp> {
    (FIRST_MILLI..=LAST_MILLI).prop_map(Timestamp::from_unix_millis)
}

pub(crate) fn error_code() -> impl Strategy<Value = ErrorCode> {
    [0..128u8, 0..128, 0..128].prop_map(|code| ErrorCode::new(code).unwrap())
}

pub(crate) fn prepare() -> Prepare {
    Prepare {
        destination: "test.a".parse().unwrap(),
        amount: 1,
        condition: Condition::new([7; 32]),
        expires_at: Timestamp::default(),
        data: Bytes::new(),
    }
}

/// `head`, and then `parts` behind a length prefix each.
pub(crate) fn fields(head: &[u8], parts: &[&[u8]]) -> Bytes {
    let mut out = head.to_vec();
    parts.iter().for_each(|part| out.put_octets(part));
    out.into()
}

/// Cuts a packet of `head_len` bytes and a length-prefixed body at every length, both with its
/// length prefix as it was and with one that owns up to the cut.
pub(crate) fn assert_every_cut_is_truncated<T: std::fmt::Debug>(
    wire: &Bytes,
    head_len: usize,
    decode: impl Fn(Bytes) -> Result<T, DecodeError>,
) {
    let body = ilpv4_packet::oer::Reader::new(&wire[head_len..]).octets("body").unwrap();
    let outer = (0..wire.len()).map(|len| wire.slice(..len));
    let inner = (0..body.len()).map(|len| fields(&wire[..head_len], &[&body[..len]]));
    for cut in outer.chain(inner) {
        let error = decode(cut.clone()).unwrap_err();
        assert_eq!(error.kind(), &DecodeErrorKind::Truncated, "{error}");
        assert!(error.offset() <= cut.len());
    }
}

pub(crate) fn is_slice_of(part: &[u8], whole: &[u8]) -> bool {
    part.is_empty() || whole.as_ptr_range().contains(&part.as_ptr())
}
