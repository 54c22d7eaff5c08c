//! The host of a URL: a name, or an IP address in any notation that a resolver would take for one.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr},
};

use percent_encoding::percent_decode_str;

use super::{UrlError, punycode};

const FORBIDDEN_IN_NAME: &str = "#%/:<>?@[\\]^|";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    /// In lower-case ASCII.
    Name(String),
    Address(IpAddr),
}

impl Host {
    pub(super) fn parse(text: &str) -> Result<Self, UrlError> {
        if let Some(rest) = text.strip_prefix('[') {
            let address = rest.strip_suffix(']').and_then(|address| address.parse().ok());
            return Ok(Self::Address(IpAddr::V6(address.ok_or(UrlError::Ipv6)?)));
        }
        let name = percent_decode_str(text).decode_utf8().map_err(|_| UrlError::Name)?;
        let name = to_ascii(&name).ok_or(UrlError::Name)?;
        let labels = name.strip_suffix('.').unwrap_or(&name);
        if name.is_empty() {
            Err(UrlError::EmptyHost)
        } else if labels.rsplit('.').next().is_some_and(is_numeric) {
            Ok(Self::Address(parse_ipv4(labels).ok_or(UrlError::Ipv4)?.into()))
        } else {
            Ok(Self::Name(name))
        }
    }
}

/// The name as DNS knows it.
///
/// Without Unicode's tables, a name cannot be normalized. One that is spelt as it was registered, in
/// either case, comes out as UTS 46 has it. Any other spelling, such as a letter with its accent
/// apart, gives an `xn--` label that IDNA forbids. So it is not found, and is never another's name.
fn to_ascii(name: &str) -> Option<String> {
    let name: String = name.chars().filter_map(as_typed).flat_map(char::to_lowercase).collect();
    if name.contains(|c: char| c.is_control() || c.is_whitespace() || FORBIDDEN_IN_NAME.contains(c))
    {
        return None;
    }
    let labels: Option<Vec<_>> = name.split('.').map(punycode::encode_label).collect();
    Some(labels?.join("."))
}

/// Undoes what keyboards and pasting do to a name: wide forms of ASCII, and invisible characters.
fn as_typed(c: char) -> Option<char> {
    const WIDE_OFFSET: u32 = '！' as u32 - '!' as u32;
    match c {
        '。' | '｡' => Some('.'),
        '！'..='～' => char::from_u32(u32::from(c) - WIDE_OFFSET),
        '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' => None,
        _ => Some(c),
    }
}

fn is_numeric(label: &str) -> bool {
    match label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|digit| digit.is_ascii_hexdigit()),
        None => !label.is_empty() && label.bytes().all(|digit| digit.is_ascii_digit()),
    }
}

/// Up to four numbers. The last fills all the bytes that are left, so `127.1` is `127.0.0.1`.
fn parse_ipv4(text: &str) -> Option<Ipv4Addr> {
    let numbers: Vec<u32> = text.split('.').map(parse_number).collect::<Option<_>>()?;
    let (last, leading) = numbers.split_last().filter(|_| numbers.len() <= 4)?;
    let mut octets = last.to_be_bytes();
    for (octet, &number) in octets.iter_mut().zip(leading) {
        *octet = u8::try_from(number).ok().filter(|_| *octet == 0)?;
    }
    Some(octets.into())
}

fn parse_number(text: &str) -> Option<u32> {
    match text.strip_prefix("0x") {
        _ if !is_numeric(text) => None,
        Some("") => Some(0),
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// Writes the host as a URL has it.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => match address.segments() {
                // The standard library would write these two with dots.
                [0, 0, 0, 0, 0, 0xffff, high, low] => write!(f, "[::ffff:{high:x}:{low:x}]"),
                _ => write!(f, "[{address}]"),
            },
        }
    }
}
