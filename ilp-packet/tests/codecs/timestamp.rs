use std::time::Duration;

use ilpv4_packet::{DecodeErrorKind, Prepare, Timestamp};

use crate::strategies::{FIRST_MILLI, LAST_MILLI, prepare};

/// Where the expiry lies in a short Prepare.
const EXPIRY: std::ops::Range<usize> = 10..27;

fn read(digits: &str) -> Result<Timestamp, DecodeErrorKind> {
    let mut wire = prepare().to_bytes().to_vec();
    wire[EXPIRY].copy_from_slice(digits.as_bytes());
    let decoded = Prepare::decode(wire.into());
    decoded.map(|prepare| prepare.expires_at).map_err(|error| error.kind().clone())
}

/// Walks the calendar a month at a time, with no formula in common with the codec.
#[test]
fn the_first_and_last_moment_of_every_month_of_ten_thousand_years() {
    let mut millis = FIRST_MILLI;
    let check = |millis, digits: String| {
        let expires_at = Timestamp::from_unix_millis(millis);
        let wire = Prepare { expires_at, ..prepare() }.to_bytes();
        assert_eq!(&wire[EXPIRY], digits.as_bytes());
        assert_eq!(Prepare::decode(wire).unwrap().expires_at.unix_millis(), millis);
    };
    for year in 0..=9999 {
        let february = if year % 400 == 0 || (year % 4 == 0 && year % 100 != 0) { 29 } else { 28 };
        for (month, days) in (1..).zip([31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) {
            check(millis, format!("{year:04}{month:02}01000000000"));
            millis += days * 86_400_000;
            check(millis - 1, format!("{year:04}{month:02}{days}235959999"));
        }
        assert!(read(&format!("{year:04}02{}000000000", february + 1)).is_err());
    }
    assert_eq!(millis - 1, LAST_MILLI);
}

#[test]
fn known_moments() {
    assert_eq!(read("19700101000000000").unwrap().unix_millis(), 0);
    assert_eq!(read("20010909014640123").unwrap().unix_millis(), 1_000_000_000_123);
    assert_eq!(read("20010909014640123").unwrap().to_string(), "2001-09-09T01:46:40.123Z");
}

#[test]
fn an_expiry_that_does_not_exist_is_refused() {
    for digits in [
        "20251301000000000",
        "20250001000000000",
        "20250100000000000",
        "20250431000000000",
        "20250101240000000",
        "20250101006000000",
        "2025010100000000Z",
        "-0250101000000000",
    ] {
        assert_eq!(read(digits), Err(DecodeErrorKind::InvalidTime), "{digits}");
    }
}

#[test]
fn an_expiry_has_no_leap_second() {
    assert_eq!(read("20150630235960000"), Err(DecodeErrorKind::InvalidTime));
}

#[test]
fn arithmetic_saturates_at_the_ends_of_the_range() {
    let [first, last] = [i64::MIN, i64::MAX].map(Timestamp::from_unix_millis);
    assert_eq!((first.unix_millis(), last.unix_millis()), (FIRST_MILLI, LAST_MILLI));
    assert_eq!(first.saturating_add(Duration::MAX), last);
    assert_eq!(first.saturating_add(last.saturating_duration_since(first)), last);
    assert_eq!(first.saturating_duration_since(last), Duration::ZERO);
}
