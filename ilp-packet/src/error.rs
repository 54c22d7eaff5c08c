use core::{error::Error, fmt};

use crate::AddressError;

/// Bytes that are not the packet they should be: what was wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodeError {
    field: &'static str,
    offset: usize,
    kind: DecodeErrorKind,
}

impl DecodeError {
    /// An error in `field`, which starts `offset` bytes into the input.
    #[cold]
    pub fn new(field: &'static str, offset: usize, kind: DecodeErrorKind) -> Self {
        Self { field, offset, kind }
    }

    /// The field that could not be read.
    pub fn field(&self) -> &'static str {
        self.field
    }

    /// How far into the input the fault lies.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// What was wrong with the field.
    pub fn kind(&self) -> &DecodeErrorKind {
        &self.kind
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at byte {} {}", self.field, self.offset, self.kind)
    }
}

impl Error for DecodeError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.kind.source()
    }
}

/// What was wrong with a field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeErrorKind {
    /// The input ends inside the field.
    #[error("is cut short")]
    Truncated,
    /// The length prefix is not in its shortest form (RFC 30).
    #[error("has a length prefix that is not canonical")]
    NonCanonicalLength,
    /// The field is longer than this many bytes.
    #[error("is longer than {0} bytes")]
    TooLong(usize),
    /// A list has more than this many items.
    #[error("is more than {0}")]
    TooMany(usize),
    /// A variable-length integer has no bytes.
    #[error("is an integer with no digits")]
    EmptyInteger,
    /// An integer needs more than 64 bits.
    #[error("does not fit in 64 bits")]
    IntegerTooLarge,
    /// A type or version byte has a value that does not belong here.
    #[error("has the unexpected value {0}")]
    UnexpectedValue(u8),
    /// Text is not in its required encoding.
    #[error("is not valid text")]
    InvalidText,
    /// A time is malformed, or names a day that does not exist.
    #[error("is not a valid time")]
    InvalidTime,
    /// An ILP address is malformed.
    #[error("is not an ILP address: {0}")]
    InvalidAddress(#[source] AddressError),
}
