//! Values and text, read as people type, paste and save them.

use std::{
    convert::Infallible,
    fmt::{self, Display},
    fs::File,
    io::{self, Read},
    path::Path,
    str::FromStr,
    time::Duration,
};

use ilp_stream_tokio::{Address, Asset, Order, Ratio, packet::AddressError, spsp::PaymentPointer};

use crate::failure::Failure;

const MAX_TIME: Duration = Duration::from_secs(366 * 86_400);

/// Opens a file, or stdin for `-`.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// Reads UTF-8, or UTF-16 with a byte order mark, as UTF-8. Other bytes become U+FFFD.
pub(crate) fn text(file: impl Read) -> impl Read {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    decoder.encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(file)
}

/// Drops the whitespace, byte order marks and zero-width spaces around pasted text.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(is_blank)
}

pub(crate) fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

/// An argument that may hold a secret. clap repeats a value that it cannot parse, so this takes
/// any text, and is parsed later. Give its flag `hide_env_values` and `allow_hyphen_values`.
#[derive(Clone)]
pub(crate) struct Hidden(String);

impl Hidden {
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }

    /// Parses the value of `flag` with an error that must not repeat it.
    pub(crate) fn parse<T: FromStr<Err: Display>>(&self, flag: &str) -> Result<T, Failure> {
        self.0.parse().map_err(|error| Failure::usage(format_args!("{flag}: {error}")))
    }
}

impl FromStr for Hidden {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(trim(text).into()))
    }
}

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// Reads `CODE:SCALE`.
pub(crate) fn asset(text: &str) -> Result<Asset, &'static str> {
    trim(text).parse().map_err(|_| "expected an asset code and a scale from 0 to 255, as in USD:2")
}

pub(crate) fn address(text: &str) -> Result<Address, AddressError> {
    trim(text).parse()
}

/// An id that is read from a file may end in a carriage return, and must still be the same id.
pub(crate) fn payment_id(text: &str) -> Result<String, &'static str> {
    let id = Some(trim(text)).filter(|id| (1..=256).contains(&id.len()));
    id.map(str::to_owned).ok_or("expected an id of 1 to 256 bytes")
}

/// Whether a destination is meant as a payment pointer or an SPSP URL, and not as an ILP address.
pub(crate) fn is_pointer(text: &str) -> bool {
    text.starts_with('$') || text.contains("://")
}

/// Reads the URL of an Open Payments incoming payment, which has the rules of an SPSP URL.
pub(crate) fn incoming_payment(text: &str) -> Result<PaymentPointer, &'static str> {
    let url = Some(trim(text)).filter(|url| url.contains("://")).and_then(|url| url.parse().ok());
    url.ok_or("expected the https URL that is the incoming payment's `id`")
}

pub(crate) fn memo(text: &str) -> Result<String, &'static str> {
    let fits = text.len() <= Order::MAX_APPLICATION_DATA_LEN;
    fits.then(|| text.to_owned()).ok_or("a memo has at most 2,048 bytes")
}

/// Reads a decimal or a fraction, exactly.
pub(crate) fn ratio(text: &str) -> Result<Ratio, &'static str> {
    trim(text).parse().map_err(|_| {
        "expected a decimal with a point, as in 0.92, or a fraction, as in 1/3, of at most 19 digits"
    })
}

pub(crate) fn positive_ratio(text: &str) -> Result<Ratio, &'static str> {
    Some(ratio(text)?).filter(|ratio| *ratio > Ratio::ZERO).ok_or("expected more than zero")
}

/// Reads a part of a whole, as `0.05` or `5%`.
pub(crate) fn share(text: &str) -> Result<Ratio, &'static str> {
    let (number, unit) = match trim(text).strip_suffix('%') {
        Some(number) => (number, Ratio::percent(1)),
        None => (text, Ratio::ONE),
    };
    ratio(number)?
        .times(unit)
        .filter(|share| *share <= Ratio::ONE)
        .ok_or("expected a share from 0 to 1, as in 0.05, or a percentage, as in 5%")
}

/// Reads a number of bytes, as `268435456`, `256MiB`, `1.5 GB` or `512m`. `kB`, `MB`, `GB` and `TB`
/// are powers of 1,000. A letter alone is a power of 1,024, as it is for Docker and systemd.
pub(crate) fn bytes(text: &str) -> Result<u64, &'static str> {
    let (text, sizes) = (trim(text), parse_size::Config::new());
    let sizes = if text.ends_with(['b', 'B']) { sizes } else { sizes.with_binary() };
    sizes
        .parse_size(text)
        .map_err(|_| "expected a number of bytes, as in 268435456, 256MiB or 1.5GB")
}

/// Reads seconds, as `30` or `0.5`, or a time with units, as `50ms`, `2m` or `1h 30m`.
pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = match trim(text).parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(trim(text)).ok(),
    };
    let time = time.filter(|time| *time <= MAX_TIME);
    time.ok_or("expected seconds, or a time with its unit, as in 30, 0.5, 50ms or 2m, up to a year")
}

/// As [`seconds`], for a time limit that nothing could meet if it were zero.
pub(crate) fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = seconds(text)?;
    if duration.as_millis() == 0 { Err("expected at least 0.001 seconds") } else { Ok(duration) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_read_with_any_usual_unit() {
        for text in ["268435456", "268435456B", "256MiB", " 256 mib\n", "256M", "256Mi", "0.25g"] {
            assert_eq!(bytes(text), Ok(256 << 20), "{text}");
        }
        assert_eq!(["1.5GB", "2kB", "1TiB"].map(bytes), [1_500_000_000, 2000, 1 << 40].map(Ok));
        for text in ["", "MiB", "-1M", "1,5G", "5 µB", "2MiBs", "50%", "99999999T"] {
            assert!(bytes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_is_in_seconds_unless_it_has_a_unit() {
        for text in ["90", " 90.0\r\n", "90s", "90000ms", "90000 ms", "1.5m", "1m30s", "1min 30s"] {
            assert_eq!(seconds(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "-1", "-1s", "inf", "NaN", "1,5", "2 parsecs", "1m30", "400d"] {
            assert!(seconds(text).is_err(), "{text}");
        }
    }
}
