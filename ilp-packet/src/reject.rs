use alloc::{borrow::Cow, string::String, vec::Vec};
use core::fmt;

use bytes::Bytes;

use crate::{
    Address, DecodeError, DecodeErrorKind, MAX_INCOMING_DATA_LEN, PacketType, Printable,
    oer::{Reader, Writer, octets_len},
    packet::to_bytes,
};

/// The answer that refuses a Prepare's money.
#[derive(Clone, Debug, Eq)]
pub struct Reject {
    code: ErrorCode,
    triggered_by: Option<Address>,
    message: Bytes,
    data: Bytes,
    grounds: Grounds,
}

/// What a [`Reject`]'s maker knows of its Prepare, should others have a copy of that. It stays in
/// this process: it is not encoded, and Rejects that differ only in it are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grounds {
    /// Another receiver might fulfil the Prepare.
    Other,
    /// The refusal follows from the Prepare alone, so nobody can fulfil it.
    Unfulfillable,
    /// It is how a sender learns a limit, in the ordinary course of a payment.
    Limit,
    /// The Prepare has been fulfilled before.
    Replay,
}

impl PartialEq for Reject {
    fn eq(&self, other: &Self) -> bool {
        (self.code, self.origin(), &self.message, &self.data)
            == (other.code, other.origin(), &other.message, &other.data)
    }
}

impl Reject {
    /// The most bytes that a message may have.
    pub const MAX_MESSAGE_LEN: usize = 8191;

    /// A Reject with no origin and no data. A message that is too long is cut short.
    pub fn new(code: ErrorCode, message: impl Into<Cow<'static, str>>) -> Self {
        let message = message.into();
        let fitting = (0..=Self::MAX_MESSAGE_LEN.min(message.len()))
            .rfind(|&at| message.is_char_boundary(at));
        let mut message = match message {
            Cow::Borrowed(text) => Bytes::from(text),
            Cow::Owned(text) => Bytes::from(text),
        };
        message.truncate(fitting.unwrap_or(0));
        Self { code, triggered_by: None, message, data: Bytes::new(), grounds: Grounds::Other }
    }

    /// Names the node that refuses.
    #[must_use]
    pub fn with_triggered_by(mut self, address: Address) -> Self {
        self.triggered_by = Some(address);
        self
    }

    /// Attaches data for the sender.
    #[must_use]
    pub fn with_data(mut self, data: Bytes) -> Self {
        self.data = data;
        self
    }

    /// Notes what its maker knows of the Prepare.
    #[must_use]
    pub fn with_grounds(self, grounds: Grounds) -> Self {
        Self { grounds, ..self }
    }

    /// What its maker has noted. A decoded Reject has [`Grounds::Other`].
    pub fn grounds(&self) -> Grounds {
        self.grounds
    }

    /// Why the Prepare was refused.
    #[inline]
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// The node that claims to have refused it, if the packet names a valid address.
    pub fn triggered_by(&self) -> Option<&Address> {
        self.triggered_by.as_ref()
    }

    /// The explanation, with anything that is not UTF-8 replaced. Show it through [`Printable`].
    pub fn message(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.message)
    }

    /// The data for the sender.
    #[inline]
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// The details of an F08, if it has any.
    pub fn amount_too_large(&self) -> Option<AmountTooLarge> {
        let mut reader = Reader::new(&self.data);
        let mut amount = || reader.array("amount").ok().map(|&bytes| u64::from_be_bytes(bytes));
        let details = AmountTooLarge { received: amount()?, maximum: amount()? };
        (self.code == ErrorCode::F08_AMOUNT_TOO_LARGE).then_some(details)
    }

    /// Appends the packet to `out`.
    pub fn encode(&self, out: &mut impl Writer) {
        out.put(&[PacketType::Reject as u8]);
        out.put_length(self.body_len());
        out.put(&self.code.0);
        out.put_octets(self.origin());
        out.put_octets(&self.message);
        out.put_octets(&self.data);
    }

    /// The number of bytes that [`encode`](Self::encode) appends.
    pub fn encoded_len(&self) -> usize {
        1 + octets_len(self.body_len())
    }

    to_bytes!();

    /// A bad origin or message is tolerated: a Reject that failed to decode would leave its
    /// Prepare's money in doubt.
    pub(crate) fn read(mut body: Reader<'_>, input: &Bytes) -> Result<Self, DecodeError> {
        let offset = body.offset();
        let code = ErrorCode::new(*body.array("error code")?)
            .ok_or_else(|| DecodeError::new("error code", offset, DecodeErrorKind::InvalidText))?;
        let mut slice =
            |field, limit| body.octets_up_to(field, limit).map(|part| input.slice_ref(part));
        Ok(Self {
            code,
            triggered_by: slice("triggered by", Address::MAX_LEN)?.try_into().ok(),
            message: slice("message", Self::MAX_MESSAGE_LEN)?,
            data: slice("data", MAX_INCOMING_DATA_LEN)?,
            grounds: Grounds::Other,
        })
    }

    fn origin(&self) -> &[u8] {
        self.triggered_by.as_ref().map_or(&[], Address::as_bytes)
    }

    fn body_len(&self) -> usize {
        3 + octets_len(self.origin().len())
            + octets_len(self.message.len())
            + octets_len(self.data.len())
    }
}

/// Writes, for example, `F02 (Unreachable) from test.conn: no route`.
impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.code)?;
        if let Some(name) = self.code.name() {
            write!(f, " ({name})")?;
        }
        if let Some(origin) = &self.triggered_by {
            write!(f, " from {origin}")?;
        }
        if !self.message.is_empty() {
            write!(f, ": {}", Printable(&self.message()))?;
        }
        Ok(())
    }
}

impl core::error::Error for Reject {}

/// The details of an F08, both in the units of the connector that refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AmountTooLarge {
    /// The amount that reached it.
    pub received: u64,
    /// The most that it takes in one packet.
    pub maximum: u64,
}

impl From<AmountTooLarge> for Reject {
    fn from(details: AmountTooLarge) -> Self {
        let data = [details.received.to_be_bytes(), details.maximum.to_be_bytes()].concat();
        Self::new(ErrorCode::F08_AMOUNT_TOO_LARGE, "the amount exceeds the packet limit")
            .with_data(data.into())
    }
}

/// What a sender should make of an [`ErrorCode`], by its first letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorClass {
    /// `F`, or an unknown letter: the same packet would fail again.
    Final,
    /// `T`: the same packet may succeed later.
    Temporary,
    /// `R`: it may succeed with more money or more time.
    Relative,
}

/// The three characters that say why a Prepare was refused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ErrorCode([u8; 3]);

macro_rules! error_codes {
    ($($constant:ident $code:literal $name:literal,)*) => {
        impl ErrorCode {
            $(
                #[doc = concat!($name, ".")]
                pub const $constant: Self = Self(*$code);
            )*

            /// The name that RFC 27 gives this code.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$constant => Some($name),)*
                    _ => None,
                }
            }
        }
    };
}

error_codes! {
    F00_BAD_REQUEST b"F00" "Bad Request",
    F01_INVALID_PACKET b"F01" "Invalid Packet",
    F02_UNREACHABLE b"F02" "Unreachable",
    F03_INVALID_AMOUNT b"F03" "Invalid Amount",
    F04_INSUFFICIENT_DESTINATION_AMOUNT b"F04" "Insufficient Destination Amount",
    F05_WRONG_CONDITION b"F05" "Wrong Condition",
    F06_UNEXPECTED_PAYMENT b"F06" "Unexpected Payment",
    F07_CANNOT_RECEIVE b"F07" "Cannot Receive",
    F08_AMOUNT_TOO_LARGE b"F08" "Amount Too Large",
    F99_APPLICATION_ERROR b"F99" "Application Error",
    T00_INTERNAL_ERROR b"T00" "Internal Error",
    T01_PEER_UNREACHABLE b"T01" "Peer Unreachable",
    T02_PEER_BUSY b"T02" "Peer Busy",
    T03_CONNECTOR_BUSY b"T03" "Connector Busy",
    T04_INSUFFICIENT_LIQUIDITY b"T04" "Insufficient Liquidity",
    T05_RATE_LIMITED b"T05" "Rate Limited",
    T99_APPLICATION_ERROR b"T99" "Application Error",
    R00_TRANSFER_TIMED_OUT b"R00" "Transfer Timed Out",
    R01_INSUFFICIENT_SOURCE_AMOUNT b"R01" "Insufficient Source Amount",
    R02_INSUFFICIENT_TIMEOUT b"R02" "Insufficient Timeout",
    R99_APPLICATION_ERROR b"R99" "Application Error",
}

impl ErrorCode {
    /// Any code of three ASCII characters, known or not.
    pub fn new(code: [u8; 3]) -> Option<Self> {
        code.is_ascii().then_some(Self(code))
    }

    /// The three characters.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    /// Whether trying again could help.
    pub fn class(self) -> ErrorClass {
        match self.0[0] {
            b'T' => ErrorClass::Temporary,
            b'R' => ErrorClass::Relative,
            _ => ErrorClass::Final,
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(self.as_str()).fmt(f)
    }
}

impl fmt::Debug for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
