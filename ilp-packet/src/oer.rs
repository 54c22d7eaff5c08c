//! The subset of the Octet Encoding Rules that Interledger uses (RFC 30).

use alloc::vec::Vec;

use bytes::BytesMut;

use crate::{DecodeError, DecodeErrorKind};

/// Reads fields from a slice. Each method takes the field's name, for its error.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
    /// Where `rest` ends in the outermost input.
    end: usize,
}

impl<'a> Reader<'a> {
    /// Starts at the first byte of `input`.
    #[inline]
    pub fn new(input: &'a [u8]) -> Self {
        Self { rest: input, end: input.len() }
    }

    /// How far into the outermost input the next field starts.
    #[inline]
    pub fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    /// The bytes not yet read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Reads one byte.
    #[inline]
    pub fn u8(&mut self, field: &'static str) -> Result<u8, DecodeError> {
        self.array(field).map(|&[byte]| byte)
    }

    /// Reads a fixed number of bytes.
    #[inline]
    pub fn array<const N: usize>(
        &mut self,
        field: &'static str,
    ) -> Result<&'a [u8; N], DecodeError> {
        let Some((head, rest)) = self.rest.split_first_chunk() else {
            return Err(self.truncated(field));
        };
        self.rest = rest;
        Ok(head)
    }

    /// Reads a length prefix and that many bytes.
    #[inline]
    pub fn octets(&mut self, field: &'static str) -> Result<&'a [u8], DecodeError> {
        let len = match self.u8(field)? {
            short @ 0..0x80 => usize::from(short),
            long => self.long_length(field, long & 0x7f)?,
        };
        self.take(field, len)
    }

    /// Reads a length prefix and that many bytes, which may be at most `limit`.
    #[inline]
    pub fn octets_up_to(
        &mut self,
        field: &'static str,
        limit: usize,
    ) -> Result<&'a [u8], DecodeError> {
        let offset = self.offset();
        let octets = self.octets(field)?;
        if octets.len() > limit {
            return Err(DecodeError::new(field, offset, DecodeErrorKind::TooLong(limit)));
        }
        Ok(octets)
    }

    /// Reads a length prefix and returns a reader over that many bytes.
    #[inline]
    pub fn nested(&mut self, field: &'static str) -> Result<Self, DecodeError> {
        let rest = self.octets(field)?;
        Ok(Self { rest, end: self.offset() })
    }

    /// Reads length-prefixed UTF-8.
    pub fn text(&mut self, field: &'static str) -> Result<&'a str, DecodeError> {
        let offset = self.offset();
        str::from_utf8(self.octets(field)?)
            .map_err(|_| DecodeError::new(field, offset, DecodeErrorKind::InvalidText))
    }

    /// Reads a variable-length integer. Leading zeros are accepted, as other implementations do.
    #[inline]
    pub fn var_uint(&mut self, field: &'static str) -> Result<u64, DecodeError> {
        self.short_uint().map_or_else(|| self.padded_uint(field), Ok)
    }

    #[cold]
    fn padded_uint(&mut self, field: &'static str) -> Result<u64, DecodeError> {
        let offset = self.offset();
        self.wide_uint(field)?
            .ok_or_else(|| DecodeError::new(field, offset, DecodeErrorKind::IntegerTooLarge))
    }

    /// Reads a variable-length integer, taking one that needs more than 64 bits as `u64::MAX`.
    #[inline]
    pub fn saturating_var_uint(&mut self, field: &'static str) -> Result<u64, DecodeError> {
        self.short_uint().map_or_else(|| Ok(self.wide_uint(field)?.unwrap_or(u64::MAX)), Ok)
    }

    /// The usual case: a whole integer of one to eight bytes.
    #[inline(always)]
    fn short_uint(&mut self) -> Option<u64> {
        let [width @ 1..=8, rest @ ..] = self.rest else { return None };
        let (digits, after) = rest.split_at_checked(usize::from(*width))?;
        self.rest = after;
        Some(match rest.first_chunk() {
            Some(&eight) => u64::from_be_bytes(eight) >> (64 - 8 * width),
            None => big_endian(digits),
        })
    }

    #[cold]
    fn wide_uint(&mut self, field: &'static str) -> Result<Option<u64>, DecodeError> {
        let offset = self.offset();
        let digits = self.octets(field)?;
        if digits.is_empty() {
            return Err(DecodeError::new(field, offset, DecodeErrorKind::EmptyInteger));
        }
        let (excess, digits) = digits.split_at(digits.len().saturating_sub(8));
        Ok(excess.iter().all(|&byte| byte == 0).then(|| big_endian(digits)))
    }

    #[inline]
    fn long_length(&mut self, field: &'static str, width: u8) -> Result<usize, DecodeError> {
        let offset = self.offset() - 1;
        let digits = self.take(field, width.into())?;
        if matches!(digits, [] | [0, ..] | [0..0x80]) {
            return Err(DecodeError::new(field, offset, DecodeErrorKind::NonCanonicalLength));
        }
        let len = (digits.len() <= 8).then(|| usize::try_from(big_endian(digits)).ok());
        len.flatten().ok_or_else(|| self.truncated(field))
    }

    #[inline]
    fn take(&mut self, field: &'static str, len: usize) -> Result<&'a [u8], DecodeError> {
        let Some((head, rest)) = self.rest.split_at_checked(len) else {
            return Err(self.truncated(field));
        };
        self.rest = rest;
        Ok(head)
    }

    #[inline]
    fn truncated(&self, field: &'static str) -> DecodeError {
        DecodeError::new(field, self.offset(), DecodeErrorKind::Truncated)
    }
}

/// A growing buffer that fields are appended to. Only [`put`](Self::put) needs implementing.
pub trait Writer {
    /// Appends bytes as they are.
    fn put(&mut self, bytes: &[u8]);

    /// Appends the first `len` of `bytes`. A buffer with spare room can copy all of them and
    /// count only those, which is faster than a copy of varying length.
    #[inline(always)]
    fn put_first(&mut self, bytes: &[u8; 9], len: usize) {
        self.put(&bytes[..len]);
    }

    /// Appends a length prefix.
    #[inline(always)]
    fn put_length(&mut self, len: usize) {
        match len {
            0..0x80 => self.put(&[len as u8]),
            0x80..0x100 => self.put(&[0x81, len as u8]),
            _ => put_counted(self, 0x80, len as u64),
        }
    }

    /// Appends bytes behind their length prefix.
    #[inline(always)]
    fn put_octets(&mut self, bytes: &[u8]) {
        self.put_length(bytes.len());
        self.put(bytes);
    }

    /// Appends a variable-length integer.
    #[inline(always)]
    fn put_var_uint(&mut self, value: u64) {
        put_counted(self, 0, value);
    }
}

/// Appends the number of `value`'s digits, with `flag` set in it, and then the digits.
#[inline(always)]
fn put_counted(out: &mut (impl Writer + ?Sized), flag: u8, value: u64) {
    let width = width(value);
    let mut bytes = [flag | width as u8; 9];
    bytes[1..].copy_from_slice(&(value << (64 - 8 * width)).to_be_bytes());
    out.put_first(&bytes, 1 + width);
}

impl Writer for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl Writer for BytesMut {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// The encoded size of `len` bytes with their length prefix.
#[inline]
pub fn octets_len(len: usize) -> usize {
    if len < 0x80 { 1 + len } else { 1 + width(len as u64) + len }
}

/// The encoded size of a variable-length integer.
#[inline]
pub fn var_uint_len(value: u64) -> usize {
    1 + width(value)
}

#[inline]
fn width(value: u64) -> usize {
    8 - (value | 1).leading_zeros() as usize / 8
}

#[inline]
fn big_endian(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |value, &digit| value << 8 | u64::from(digit))
}
