use alloc::vec::Vec;
use core::{fmt, str::FromStr};

use bytes::Bytes;

use crate::{DecodeError, DecodeErrorKind, oer::Reader};

/// A valid ILP address (RFC 15), such as `g.wallet.alice`. Cloning one copies nothing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(Bytes);

impl Address {
    /// The most characters that an address may have.
    pub const MAX_LEN: usize = 1023;

    /// The address as text.
    pub fn as_str(&self) -> &str {
        // Validation let only ASCII through.
        str::from_utf8(&self.0).unwrap_or_default()
    }

    /// The address as ASCII bytes.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// This address with one or more segments added.
    pub fn with_suffix(&self, suffix: &str) -> Result<Self, AddressError> {
        Bytes::from([self.as_bytes(), b".", suffix.as_bytes()].concat()).try_into()
    }

    /// The segment that follows `parent`, if this address lies below it.
    #[inline]
    pub fn segment_after(&self, parent: &Self) -> Option<&[u8]> {
        let below = self.0.strip_prefix(parent.as_bytes())?.strip_prefix(b".")?;
        // Most addresses end here, which whole blocks with no early exit show fastest.
        let has_dot =
            |block: &[u8]| block.iter().fold(false, |found, &byte| found | (byte == b'.'));
        let is_last = below
            .last_chunk::<16>()
            .is_some_and(|last| !has_dot(last) && !below.chunks_exact(16).any(has_dot));
        if is_last { Some(below) } else { below.split(|&byte| byte == b'.').next() }
    }

    /// The last segment.
    pub fn last_segment(&self) -> &str {
        self.as_str().rsplit('.').next().unwrap_or_default()
    }

    pub(crate) const fn from_valid(text: &'static str) -> Self {
        Self(Bytes::from_static(text.as_bytes()))
    }

    /// Reads a length-prefixed address. `reader` must be reading `input`.
    #[inline]
    pub(crate) fn read(
        reader: &mut Reader<'_>,
        input: &Bytes,
        field: &'static str,
    ) -> Result<Self, DecodeError> {
        let offset = reader.offset();
        Self::try_from(input.slice_ref(reader.octets(field)?)).map_err(|error| {
            DecodeError::new(field, offset, DecodeErrorKind::InvalidAddress(error))
        })
    }
}

/// Why some text is not an ILP address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddressError {
    /// It has more than [`Address::MAX_LEN`] characters.
    #[error("it is longer than 1023 characters")]
    TooLong,
    /// It does not start with an allocation scheme and a dot.
    #[error("it does not start with a scheme such as `g.`, `test.` or `private.`")]
    UnknownScheme,
    /// It ends in a dot, or has two in a row.
    #[error("it has an empty segment")]
    EmptySegment,
    /// The byte at this index is not allowed.
    #[error("byte {0} is not a letter, a digit, `_`, `~` or `-`")]
    InvalidCharacter(usize),
}

fn validate(text: &[u8]) -> Result<(), AddressError> {
    if text.len() > Address::MAX_LEN {
        return Err(AddressError::TooLong);
    }
    let scheme_len = text.iter().position(|&byte| byte == b'.').unwrap_or(0);
    if !matches!(
        &text[..scheme_len],
        b"g" | b"test"
            | b"private"
            | b"example"
            | b"peer"
            | b"self"
            | b"local"
            | b"test1"
            | b"test2"
            | b"test3"
    ) {
        return Err(AddressError::UnknownScheme);
    }
    if is_well_formed(text) {
        return Ok(());
    }
    let invalid = text.iter().position(|&byte| !is_allowed(byte));
    Err(invalid.map_or(AddressError::EmptySegment, AddressError::InvalidCharacter))
}

/// Checks every byte but the first, with the one before it. Blocks of a fixed size with no early
/// exit become vector code, and the last block overlaps so that no tail is left.
#[inline]
fn is_well_formed(text: &[u8]) -> bool {
    const BLOCK: usize = 16;
    #[inline(always)]
    fn check(block: &[u8]) -> bool {
        let pairs = block.iter().zip(&block[1..]);
        pairs.fold(true, |valid, (&a, &b)| valid & is_allowed(b) & ((a != b'.') | (b != b'.')))
    }
    let blocks_pass = match text.last_chunk::<{ BLOCK + 1 }>() {
        Some(last) => {
            (0..text.len() - BLOCK).step_by(BLOCK).all(|at| check(&text[at..][..BLOCK + 1]))
                && check(last)
        }
        None => check(text),
    };
    blocks_pass && !text.ends_with(b".")
}

#[inline]
fn is_allowed(byte: u8) -> bool {
    let letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let digit = byte.wrapping_sub(b'0') < 10;
    let dash_or_dot = byte.wrapping_sub(b'-') < 2;
    letter | digit | dash_or_dot | (byte == b'_') | (byte == b'~')
}

impl TryFrom<Bytes> for Address {
    type Error = AddressError;

    #[inline]
    fn try_from(text: Bytes) -> Result<Self, AddressError> {
        validate(&text).map(|()| Self(text))
    }
}

impl TryFrom<&[u8]> for Address {
    type Error = AddressError;

    fn try_from(text: &[u8]) -> Result<Self, AddressError> {
        validate(text).map(|()| Self(Vec::from(text).into()))
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        text.as_bytes().try_into()
    }
}

impl AsRef<str> for Address {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({self})")
    }
}
