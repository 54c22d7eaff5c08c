use core::{fmt, num::NonZeroU64};

use ilpv4_packet::{
    DecodeError, Timestamp,
    oer::{Reader, Writer, octets_len},
};

use crate::doubt::{Answer, BooksId};

/// A stream's number: odd if the client opened it, even if the server did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(u64);

impl StreamId {
    /// The stream numbered `id`.
    pub const fn new(id: u64) -> Self {
        Self(id)
    }

    /// The number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Why a stream or connection was closed (RFC 29 §5.4).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CloseCode(u8);

impl CloseCode {
    /// A normal close.
    pub const NO_ERROR: Self = Self(1);
    /// The endpoint failed.
    pub const INTERNAL_ERROR: Self = Self(2);
    /// The endpoint is overloaded.
    pub const ENDPOINT_BUSY: Self = Self(3);
    /// The peer sent more than it was allowed to.
    pub const FLOW_CONTROL_ERROR: Self = Self(4);
    /// The peer opened more streams than it was allowed to.
    pub const STREAM_ID_ERROR: Self = Self(5);
    /// The peer used a stream that is closed.
    pub const STREAM_STATE_ERROR: Self = Self(6);
    /// The peer sent a malformed frame.
    pub const FRAME_FORMAT_ERROR: Self = Self(7);
    /// The peer broke another rule.
    pub const PROTOCOL_VIOLATION: Self = Self(8);
    /// The application gave up or refused.
    pub const APPLICATION_ERROR: Self = Self(9);

    /// Any code, known or not.
    pub const fn new(code: u8) -> Self {
        Self(code)
    }

    /// The code's byte.
    pub const fn get(self) -> u8 {
        self.0
    }
}

impl fmt::Display for CloseCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::NO_ERROR => "NoError",
            Self::INTERNAL_ERROR => "InternalError",
            Self::ENDPOINT_BUSY => "EndpointBusy",
            Self::FLOW_CONTROL_ERROR => "FlowControlError",
            Self::STREAM_ID_ERROR => "StreamIdError",
            Self::STREAM_STATE_ERROR => "StreamStateError",
            Self::FRAME_FORMAT_ERROR => "FrameFormatError",
            Self::PROTOCOL_VIOLATION => "ProtocolViolation",
            Self::APPLICATION_ERROR => "ApplicationError",
            Self(other) => return write!(f, "code {other}"),
        })
    }
}

impl fmt::Debug for CloseCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One frame of a STREAM packet (RFC 29 §5.3), borrowing from the plaintext. Its fields are
/// the RFC's; amounts are in the units of the end that sends the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are named as in the RFC")]
pub enum Frame<'a> {
    /// Ends the connection.
    ConnectionClose { code: CloseCode, message: &'a str },
    /// Where to reach the sender. It is empty from a client that cannot be reached.
    ConnectionNewAddress { address: &'a str },
    /// The most bytes that the sender takes on all streams together.
    ConnectionMaxData { max_offset: u64 },
    /// The sender has data beyond the connection's limit.
    ConnectionDataBlocked { max_offset: u64 },
    /// The highest stream id that the sender accepts.
    ConnectionMaxStreamId { max_stream_id: u64 },
    /// The sender wants to open a stream beyond that limit.
    ConnectionStreamIdBlocked { max_stream_id: u64 },
    /// What the sender's amounts count.
    ConnectionAssetDetails { code: &'a str, scale: u8 },
    /// Ends a stream.
    StreamClose { stream: StreamId, code: CloseCode, message: &'a str },
    /// A stream's part of the Prepare's amount.
    StreamMoney { stream: StreamId, shares: u64 },
    /// The most money that the sender takes on a stream, and what it has so far.
    StreamMaxMoney { stream: StreamId, receive_max: u64, total_received: u64 },
    /// The sender has money beyond a stream's limit.
    StreamMoneyBlocked { stream: StreamId, send_max: u64, total_sent: u64 },
    /// Bytes of a stream.
    StreamData { stream: StreamId, offset: u64, data: &'a [u8] },
    /// The most bytes that the sender takes on a stream.
    StreamMaxData { stream: StreamId, max_offset: u64 },
    /// The sender has data beyond a stream's limit.
    StreamDataBlocked { stream: StreamId, max_offset: u64 },
    /// An encoded [`Receipt`](crate::Receipt) (RFC 39).
    StreamReceipt { stream: StreamId, receipt: &'a [u8] },
    /// The receiver answers [doubt queries](crate::doubt_query) from these books. This frame and
    /// the next two are this library's own.
    ConnectionBooks { books: BooksId },
    /// Asks what became of the packet with this condition.
    DoubtQuestion { condition: &'a [u8; 32], books: Option<BooksId>, expires_at: Timestamp },
    /// What the receiver's books say of that packet.
    DoubtAnswer { condition: &'a [u8; 32], answer: Answer },
}

const CONNECTION_BOOKS: u8 = 0xD0;
const DOUBT_QUESTION: u8 = 0xD1;
const DOUBT_ANSWER: u8 = 0xD2;

pub(super) const STREAM_DATA: u8 = 0x14;

impl<'a> Frame<'a> {
    /// Reads one frame, or skips it if its type is unknown.
    #[inline(always)]
    pub(super) fn read(reader: &mut Reader<'a>) -> Result<Option<Self>, DecodeError> {
        let frame_type = reader.u8("frame type")?;
        let body = &mut reader.nested("frame")?;
        let stream = |body: &mut Reader<'a>| body.var_uint("stream id").map(StreamId);
        let code = |body: &mut Reader<'a>| body.u8("close code").map(CloseCode);
        Ok(Some(match frame_type {
            0x01 => {
                Self::ConnectionClose { code: code(body)?, message: body.text("close message")? }
            }
            0x02 => Self::ConnectionNewAddress { address: body.text("new address")? },
            0x03 => Self::ConnectionMaxData { max_offset: body.var_uint("max offset")? },
            0x04 => Self::ConnectionDataBlocked { max_offset: body.var_uint("max offset")? },
            0x05 => Self::ConnectionMaxStreamId { max_stream_id: body.var_uint("max stream id")? },
            0x06 => {
                Self::ConnectionStreamIdBlocked { max_stream_id: body.var_uint("max stream id")? }
            }
            0x07 => Self::ConnectionAssetDetails {
                code: body.text("asset code")?,
                scale: body.u8("asset scale")?,
            },
            0x10 => Self::StreamClose {
                stream: stream(body)?,
                code: code(body)?,
                message: body.text("close message")?,
            },
            0x11 => Self::StreamMoney { stream: stream(body)?, shares: body.var_uint("shares")? },
            0x12 => Self::StreamMaxMoney {
                stream: stream(body)?,
                receive_max: body.saturating_var_uint("receive max")?,
                total_received: body.var_uint("total received")?,
            },
            0x13 => Self::StreamMoneyBlocked {
                stream: stream(body)?,
                send_max: body.saturating_var_uint("send max")?,
                total_sent: body.var_uint("total sent")?,
            },
            STREAM_DATA => Self::StreamData {
                stream: stream(body)?,
                offset: body.var_uint("offset")?,
                data: body.octets("stream data")?,
            },
            0x15 => Self::StreamMaxData {
                stream: stream(body)?,
                max_offset: body.var_uint("max offset")?,
            },
            0x16 => Self::StreamDataBlocked {
                stream: stream(body)?,
                max_offset: body.var_uint("max offset")?,
            },
            0x17 => Self::StreamReceipt { stream: stream(body)?, receipt: body.octets("receipt")? },
            _ => return Ok(Self::read_extension(frame_type, body)),
        }))
    }

    /// Others may come to use the same types, so a frame that does not read is skipped as unknown.
    #[cold]
    fn read_extension(frame_type: u8, body: &mut Reader<'a>) -> Option<Self> {
        let number = |body: &mut Reader<'a>| body.var_uint("number").ok();
        let books = |body: &mut Reader<'a>| number(body).map(|it| NonZeroU64::new(it).map(BooksId));
        let condition = |body: &mut Reader<'a>| body.octets("condition").ok()?.try_into().ok();
        Some(match frame_type {
            CONNECTION_BOOKS => Self::ConnectionBooks { books: books(body)?? },
            DOUBT_QUESTION => Self::DoubtQuestion {
                books: books(body)?,
                expires_at: Timestamp::from_unix_millis(number(body)?.try_into().ok()?),
                condition: condition(body)?,
            },
            DOUBT_ANSWER => Self::DoubtAnswer {
                answer: match (number(body)?, number(body)?) {
                    (1, amount) => Answer::Arrived(amount),
                    (2, _) => Answer::Barred,
                    _ => Answer::Unknown,
                },
                condition: condition(body)?,
            },
            _ => return None,
        })
    }

    /// Appends the frame, with its type and length, to `out`.
    #[inline(always)]
    pub fn encode(&self, out: &mut impl Writer) {
        let mut len = Length(0);
        out.put(&[self.write_body(&mut len)]);
        out.put_length(len.0);
        self.write_body(out);
    }

    /// The number of bytes that [`encode`](Self::encode) appends.
    #[inline(always)]
    pub fn encoded_len(&self) -> usize {
        let mut len = Length(0);
        self.write_body(&mut len);
        1 + octets_len(len.0)
    }

    /// Returns the frame's type.
    #[inline(always)]
    fn write_body<W: Writer>(&self, out: &mut W) -> u8 {
        #[inline(always)]
        fn put<const N: usize>(
            out: &mut impl Writer,
            frame_type: u8,
            numbers: [u64; N],
            octets: Option<&[u8]>,
        ) -> u8 {
            for number in numbers {
                out.put_var_uint(number);
            }
            if let Some(octets) = octets {
                out.put_octets(octets);
            }
            frame_type
        }
        match *self {
            Self::ConnectionClose { code, message } => {
                out.put(&[code.0]);
                put(out, 0x01, [], Some(message.as_bytes()))
            }
            Self::ConnectionNewAddress { address } => put(out, 0x02, [], Some(address.as_bytes())),
            Self::ConnectionMaxData { max_offset } => put(out, 0x03, [max_offset], None),
            Self::ConnectionDataBlocked { max_offset } => put(out, 0x04, [max_offset], None),
            Self::ConnectionMaxStreamId { max_stream_id } => put(out, 0x05, [max_stream_id], None),
            Self::ConnectionStreamIdBlocked { max_stream_id } => {
                put(out, 0x06, [max_stream_id], None)
            }
            Self::ConnectionAssetDetails { code, scale } => {
                out.put_octets(code.as_bytes());
                out.put(&[scale]);
                0x07
            }
            Self::StreamClose { stream, code, message } => {
                out.put_var_uint(stream.0);
                out.put(&[code.0]);
                put(out, 0x10, [], Some(message.as_bytes()))
            }
            Self::StreamMoney { stream, shares } => put(out, 0x11, [stream.0, shares], None),
            Self::StreamMaxMoney { stream, receive_max, total_received } => {
                put(out, 0x12, [stream.0, receive_max, total_received], None)
            }
            Self::StreamMoneyBlocked { stream, send_max, total_sent } => {
                put(out, 0x13, [stream.0, send_max, total_sent], None)
            }
            Self::StreamData { stream, offset, data } => {
                put(out, STREAM_DATA, [stream.0, offset], Some(data))
            }
            Self::StreamMaxData { stream, max_offset } => {
                put(out, 0x15, [stream.0, max_offset], None)
            }
            Self::StreamDataBlocked { stream, max_offset } => {
                put(out, 0x16, [stream.0, max_offset], None)
            }
            Self::StreamReceipt { stream, receipt } => put(out, 0x17, [stream.0], Some(receipt)),
            Self::ConnectionBooks { books } => put(out, CONNECTION_BOOKS, [books.0.get()], None),
            Self::DoubtQuestion { condition, books, expires_at } => {
                let books = books.map_or(0, |books| books.0.get());
                let expires_at = expires_at.unix_millis().try_into().unwrap_or(0);
                put(out, DOUBT_QUESTION, [books, expires_at], Some(condition))
            }
            Self::DoubtAnswer { condition, answer } => {
                let numbers = match answer {
                    Answer::Unknown => [0, 0],
                    Answer::Arrived(amount) => [1, amount],
                    Answer::Barred => [2, 0],
                };
                put(out, DOUBT_ANSWER, numbers, Some(condition))
            }
        }
    }
}

/// Counts what would be written.
struct Length(usize);

impl Writer for Length {
    fn put(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }
}
