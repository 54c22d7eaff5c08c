//! ILPv4 packets (RFC 27).

use alloc::vec::Vec;
use core::fmt;

use bytes::Bytes;

use crate::{
    Address, DecodeError, DecodeErrorKind, Reject, Timestamp,
    oer::{Reader, Writer, octets_len},
};

/// The most data that RFC 27 lets a packet carry.
pub const MAX_DATA_LEN: usize = 32_767;

/// The most data that is read from a packet. It exceeds [`MAX_DATA_LEN`] because
/// `ilp-protocol-stream` overfills its packets and connectors forward them.
pub const MAX_INCOMING_DATA_LEN: usize = 33_792;

/// The size of the largest packet that decodes: a Reject with every field at its limit.
pub const MAX_INCOMING_PACKET_LEN: usize =
    4 + 3 + (3 + Address::MAX_LEN) + (3 + Reject::MAX_MESSAGE_LEN) + (3 + MAX_INCOMING_DATA_LEN);

macro_rules! hash_sized {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name([u8; 32]);

        impl $name {
            /// Wraps 32 bytes.
            #[inline]
            pub const fn new(bytes: [u8; 32]) -> Self {
                Self(bytes)
            }

            /// The 32 bytes.
            #[inline]
            pub const fn as_bytes(&self) -> &[u8; 32] {
                &self.0
            }
        }

        impl From<[u8; 32]> for $name {
            fn from(bytes: [u8; 32]) -> Self {
                Self(bytes)
            }
        }

        /// Writes lower-case hex.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }
    };
}

hash_sized! {
    /// The SHA-256 hash of the [`Fulfillment`] that releases a Prepare's money.
    Condition
}

hash_sized! {
    /// The preimage of a [`Condition`]: the proof that a Prepare was paid.
    Fulfillment
}

/// The first byte of an ILP packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum PacketType {
    /// A [`Prepare`].
    Prepare = 12,
    /// A [`Fulfill`].
    Fulfill = 13,
    /// A [`Reject`].
    Reject = 14,
}

impl PacketType {
    /// Reads a type byte.
    #[inline]
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let offset = reader.offset();
        match reader.u8("packet type")? {
            12 => Ok(Self::Prepare),
            13 => Ok(Self::Fulfill),
            14 => Ok(Self::Reject),
            other => Err(DecodeError::new(
                "packet type",
                offset,
                DecodeErrorKind::UnexpectedValue(other),
            )),
        }
    }

    fn unexpected(self) -> DecodeError {
        DecodeError::new("packet type", 0, DecodeErrorKind::UnexpectedValue(self as u8))
    }
}

/// Gives a type that has `encode` and `encoded_len` its `to_bytes`.
macro_rules! to_bytes {
    () => {
        /// Encodes into a new buffer.
        pub fn to_bytes(&self) -> Bytes {
            let mut buffer = Vec::with_capacity(self.encoded_len());
            self.encode(&mut buffer);
            buffer.into()
        }
    };
}
pub(crate) use to_bytes;

/// An offer of money, good until it expires, to whoever can fulfil its condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepare {
    /// Where it is going.
    pub destination: Address,
    /// The money, in the base units of the link that carries it.
    pub amount: u64,
    /// The hash whose preimage releases the money.
    pub condition: Condition,
    /// When the offer lapses.
    pub expires_at: Timestamp,
    /// For the receiver. Peers may refuse more than [`MAX_DATA_LEN`] bytes.
    pub data: Bytes,
}

impl Prepare {
    /// Decodes a packet that must be a Prepare.
    #[inline]
    pub fn decode(input: Bytes) -> Result<Self, DecodeError> {
        let mut body = match open(&input)? {
            (PacketType::Prepare, body) => body,
            (other, _) => return Err(other.unexpected()),
        };
        let amount = u64::from_be_bytes(*body.array("amount")?);
        let offset = body.offset();
        let expires_at = Timestamp::from_digits(body.array("expiry")?)
            .ok_or_else(|| DecodeError::new("expiry", offset, DecodeErrorKind::InvalidTime))?;
        let condition = Condition(*body.array("condition")?);
        let destination = Address::read(&mut body, &input, "destination")?;
        let span = data_span(&mut body)?;
        Ok(Self { destination, amount, condition, expires_at, data: narrow(input, span) })
    }

    /// Appends the packet to `out`.
    #[inline]
    pub fn encode(&self, out: &mut impl Writer) {
        out.put(&[PacketType::Prepare as u8]);
        out.put_length(self.body_len());
        out.put(&self.amount.to_be_bytes());
        out.put(&self.expires_at.to_digits());
        out.put(&self.condition.0);
        out.put_octets(self.destination.as_bytes());
        out.put_octets(&self.data);
    }

    /// The number of bytes that [`encode`](Self::encode) appends.
    #[inline]
    pub fn encoded_len(&self) -> usize {
        1 + octets_len(self.body_len())
    }

    to_bytes!();

    #[inline]
    fn body_len(&self) -> usize {
        8 + 17 + 32 + octets_len(self.destination.as_bytes().len()) + octets_len(self.data.len())
    }
}

/// The answer that takes a Prepare's money.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fulfill {
    /// The preimage of the Prepare's condition. Decoding does not check it.
    pub fulfillment: Fulfillment,
    /// For the sender. Peers may refuse more than [`MAX_DATA_LEN`] bytes.
    pub data: Bytes,
}

impl Fulfill {
    /// Appends the packet to `out`.
    #[inline]
    pub fn encode(&self, out: &mut impl Writer) {
        out.put(&[PacketType::Fulfill as u8]);
        out.put_length(32 + octets_len(self.data.len()));
        out.put(&self.fulfillment.0);
        out.put_octets(&self.data);
    }

    /// The number of bytes that [`encode`](Self::encode) appends.
    #[inline]
    pub fn encoded_len(&self) -> usize {
        1 + octets_len(32 + octets_len(self.data.len()))
    }

    to_bytes!();
}

/// The answer to a [`Prepare`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The money was taken.
    Fulfill(Fulfill),
    /// The money was refused.
    Reject(Reject),
}

impl Reply {
    /// Decodes a packet that must be a Fulfill or a Reject.
    #[inline]
    pub fn decode(input: Bytes) -> Result<Self, DecodeError> {
        match open(&input)? {
            (PacketType::Fulfill, mut body) => {
                let fulfillment = Fulfillment(*body.array("fulfillment")?);
                let span = data_span(&mut body)?;
                Ok(Self::Fulfill(Fulfill { fulfillment, data: narrow(input, span) }))
            }
            (PacketType::Reject, body) => Reject::read(body, &input).map(Self::Reject),
            (other, _) => Err(other.unexpected()),
        }
    }

    /// Appends the packet to `out`.
    #[inline]
    pub fn encode(&self, out: &mut impl Writer) {
        match self {
            Self::Fulfill(fulfill) => fulfill.encode(out),
            Self::Reject(reject) => reject.encode(out),
        }
    }

    /// The number of bytes that [`encode`](Self::encode) appends.
    pub fn encoded_len(&self) -> usize {
        match self {
            Self::Fulfill(fulfill) => fulfill.encoded_len(),
            Self::Reject(reject) => reject.encoded_len(),
        }
    }

    to_bytes!();

    /// The data that it carries for the sender.
    #[inline]
    pub fn data(&self) -> &Bytes {
        match self {
            Self::Fulfill(fulfill) => &fulfill.data,
            Self::Reject(reject) => reject.data(),
        }
    }
}

impl From<Fulfill> for Reply {
    fn from(fulfill: Fulfill) -> Self {
        Self::Fulfill(fulfill)
    }
}

impl From<Reject> for Reply {
    fn from(reject: Reject) -> Self {
        Self::Reject(reject)
    }
}

/// Any ILP packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Packet {
    /// A request.
    Prepare(Prepare),
    /// An answer.
    Reply(Reply),
}

impl Packet {
    /// Decodes a packet of any type. Bytes after its last field are ignored.
    pub fn decode(input: Bytes) -> Result<Self, DecodeError> {
        match PacketType::read(&mut Reader::new(&input))? {
            PacketType::Prepare => Prepare::decode(input).map(Self::Prepare),
            PacketType::Fulfill | PacketType::Reject => Reply::decode(input).map(Self::Reply),
        }
    }

    /// Appends the packet to `out`.
    pub fn encode(&self, out: &mut impl Writer) {
        match self {
            Self::Prepare(prepare) => prepare.encode(out),
            Self::Reply(reply) => reply.encode(out),
        }
    }

    /// The number of bytes that [`encode`](Self::encode) appends.
    pub fn encoded_len(&self) -> usize {
        match self {
            Self::Prepare(prepare) => prepare.encoded_len(),
            Self::Reply(reply) => reply.encoded_len(),
        }
    }

    to_bytes!();
}

#[inline]
fn open(input: &[u8]) -> Result<(PacketType, Reader<'_>), DecodeError> {
    let mut reader = Reader::new(input);
    Ok((PacketType::read(&mut reader)?, reader.nested("packet body")?))
}

#[inline]
fn data_span(body: &mut Reader<'_>) -> Result<core::ops::Range<usize>, DecodeError> {
    let len = body.octets_up_to("data", MAX_INCOMING_DATA_LEN)?.len();
    Ok(body.offset() - len..body.offset())
}

/// Slices by consuming `input`, which saves touching its reference count twice.
#[inline(always)]
fn narrow(mut input: Bytes, span: core::ops::Range<usize>) -> Bytes {
    input.truncate(span.end);
    bytes::Buf::advance(&mut input, span.start);
    input
}
