//! BTP 2.0 (RFC 23): the framing that carries ILP packets over a WebSocket.

use alloc::{string::String, vec, vec::Vec};
use core::{fmt, time::Duration};

use bytes::Bytes;

use crate::{
    DecodeError, DecodeErrorKind, ErrorCode, Prepare, Printable, Reply, Timestamp,
    oer::{Reader, Writer, octets_len, var_uint_len},
    packet::to_bytes,
};

/// The most entries that are read from one packet. Real ones have three at most.
pub const MAX_ENTRIES: usize = 64;

const RESPONSE: u8 = 1;
const ERROR: u8 = 2;
const MESSAGE: u8 = 6;
const TRANSFER: u8 = 7;
/// The type and the request id, which come before the body's length.
const HEAD_LEN: usize = 5;
/// An entry count of one, the name `ilp`, and the content type of raw bytes.
const ONE_ILP_ENTRY: &[u8] = b"\x01\x01\x03ilp\x00";

/// One BTP packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    /// Pairs a response or an error with its request.
    pub request_id: u32,
    /// What it is.
    pub kind: Kind,
    /// What it carries. The first entry is the primary one.
    pub entries: Vec<Entry>,
}

/// The type of a [`Packet`], with the fields that only this type has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Answers a request.
    Response,
    /// Refuses a request.
    Error(Error),
    /// A request.
    Message,
    /// A request that reports a settlement of this amount.
    Transfer(u64),
}

/// Why a request was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// BTP has codes of its own, so [`ErrorCode::name`] does not apply.
    pub code: ErrorCode,
    /// Such as `NotAcceptedError`. Peers send names that RFC 23 does not list.
    pub name: Bytes,
    /// When it happened.
    pub triggered_at: Timestamp,
    /// Usually an explanation in UTF-8.
    pub data: Bytes,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, data) =
            (String::from_utf8_lossy(&self.name), String::from_utf8_lossy(&self.data));
        write!(f, "{} {}: {}", self.code, Printable(&name), Printable(&data))
    }
}

impl core::error::Error for Error {}

/// The data of one subprotocol. `Debug` leaves the data out, since it may be a token.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// The subprotocol's name, such as `ilp`.
    pub name: Bytes,
    /// How to read the data.
    pub content_type: ContentType,
    /// The data.
    pub data: Bytes,
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Entry({:?}, {:?}, {} bytes)", self.name, self.content_type, self.data.len())
    }
}

/// How to read an [`Entry`]'s data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentType(pub u8);

impl ContentType {
    /// Raw bytes.
    pub const BYTES: Self = Self(0);
    /// UTF-8.
    pub const TEXT: Self = Self(1);
    /// JSON.
    pub const JSON: Self = Self(2);
}

impl Entry {
    fn new(name: &'static str, content_type: ContentType, data: Bytes) -> Self {
        Self { name: name.into(), content_type, data }
    }
}

impl Packet {
    /// The Message with which a client logs in.
    pub fn auth(request_id: u32, username: &str, token: &str) -> Self {
        let text = |name, value: &str| {
            Entry::new(name, ContentType::TEXT, Bytes::copy_from_slice(value.as_bytes()))
        };
        let auth = Entry::new("auth", ContentType::BYTES, Bytes::new());
        let entries = vec![auth, text("auth_username", username), text("auth_token", token)];
        Self { request_id, kind: Kind::Message, entries }
    }

    /// A Message or Response that carries an encoded ILP packet.
    pub fn ilp(request_id: u32, kind: Kind, packet: Bytes) -> Self {
        Self { request_id, kind, entries: vec![Entry::new("ilp", ContentType::BYTES, packet)] }
    }

    /// The data of the first entry called `name`.
    pub fn entry(&self, name: &str) -> Option<&Bytes> {
        self.entries.iter().find(|entry| entry.name == name).map(|entry| &entry.data)
    }

    /// Decodes one WebSocket message.
    pub fn decode(input: Bytes) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(&input);
        let type_byte = reader.u8("BTP type")?;
        if !matches!(type_byte, RESPONSE | ERROR | MESSAGE | TRANSFER) {
            return Err(DecodeError::new(
                "BTP type",
                0,
                DecodeErrorKind::UnexpectedValue(type_byte),
            ));
        }
        let request_id = u32::from_be_bytes(*reader.array("BTP request id")?);
        let mut body = reader.nested("BTP body")?;
        let kind = match type_byte {
            RESPONSE => Kind::Response,
            ERROR => Kind::Error(read_error(&mut body, &input)?),
            MESSAGE => Kind::Message,
            _ => Kind::Transfer(u64::from_be_bytes(*body.array("BTP amount")?)),
        };
        Ok(Self { request_id, kind, entries: read_entries(&mut body, &input)? })
    }

    /// Appends the packet to `out`.
    pub fn encode(&self, out: &mut impl Writer) {
        let type_byte = match self.kind {
            Kind::Response => RESPONSE,
            Kind::Error(_) => ERROR,
            Kind::Message => MESSAGE,
            Kind::Transfer(_) => TRANSFER,
        };
        put_head(out, type_byte, self.request_id, self.body_len());
        match &self.kind {
            Kind::Response | Kind::Message => {}
            Kind::Transfer(amount) => out.put(&amount.to_be_bytes()),
            Kind::Error(error) => {
                out.put(error.code.as_str().as_bytes());
                out.put_octets(&error.name);
                out.put_octets(&generalized_time(error.triggered_at));
                out.put_octets(&error.data);
            }
        }
        out.put_var_uint(self.entries.len() as u64);
        for entry in &self.entries {
            out.put_octets(&entry.name);
            out.put(&[entry.content_type.0]);
            out.put_octets(&entry.data);
        }
    }

    /// The number of bytes that [`encode`](Self::encode) appends.
    pub fn encoded_len(&self) -> usize {
        HEAD_LEN + octets_len(self.body_len())
    }

    to_bytes!();

    fn body_len(&self) -> usize {
        let head = match &self.kind {
            Kind::Response | Kind::Message => 0,
            Kind::Transfer(_) => 8,
            Kind::Error(error) => {
                let time = generalized_time(error.triggered_at).len();
                3 + octets_len(error.name.len()) + octets_len(time) + octets_len(error.data.len())
            }
        };
        let entries = self
            .entries
            .iter()
            .map(|entry| octets_len(entry.name.len()) + 1 + octets_len(entry.data.len()));
        head + var_uint_len(self.entries.len() as u64) + entries.sum::<usize>()
    }
}

/// Encodes a Message that carries `prepare`, in one allocation where [`Packet::ilp`] takes three.
pub fn ilp_message(request_id: u32, prepare: &Prepare) -> Vec<u8> {
    let mut message = begin_ilp(MESSAGE, request_id, prepare.encoded_len());
    prepare.encode(&mut message);
    message
}

/// Encodes a Response that carries `reply`, as [`ilp_message`] does a Message.
pub fn ilp_response(request_id: u32, reply: &Reply) -> Vec<u8> {
    let mut message = begin_ilp(RESPONSE, request_id, reply.encoded_len());
    reply.encode(&mut message);
    message
}

/// Changes the request id of an encoded packet, so that it can be encoded before its id is known.
/// Bytes that are too few to hold an id stay as they are.
pub fn set_request_id(packet: &mut [u8], request_id: u32) {
    if let Some([_, id @ ..]) = packet.first_chunk_mut::<HEAD_LEN>() {
        *id = request_id.to_be_bytes();
    }
}

/// The request id, the kind and the encoded ILP packet of a Message or Response that carries
/// nothing else. Nearly all are such, and this reads them with no allocation. `None` means that
/// [`Packet::decode`] must judge the input.
pub fn split_ilp(input: &[u8]) -> Option<(u32, Kind, &[u8])> {
    let (&[type_byte, request_id @ ..], rest) = input.split_first_chunk::<HEAD_LEN>()?;
    let kind = match type_byte {
        MESSAGE => Kind::Message,
        RESPONSE => Kind::Response,
        _ => return None,
    };
    let whole = |input| {
        let mut reader = Reader::new(input);
        reader.octets("").ok().filter(|_| reader.rest().is_empty())
    };
    let packet = whole(whole(rest)?.strip_prefix(ONE_ILP_ENTRY)?)?;
    Some((u32::from_be_bytes(request_id), kind, packet))
}

/// All that comes before an ILP packet of `packet_len` bytes, with room for the packet.
fn begin_ilp(type_byte: u8, request_id: u32, packet_len: usize) -> Vec<u8> {
    let body_len = ONE_ILP_ENTRY.len() + octets_len(packet_len);
    let mut out = Vec::with_capacity(HEAD_LEN + octets_len(body_len));
    put_head(&mut out, type_byte, request_id, body_len);
    out.put(ONE_ILP_ENTRY);
    out.put_length(packet_len);
    out
}

fn put_head(out: &mut impl Writer, type_byte: u8, request_id: u32, body_len: usize) {
    out.put(&[type_byte]);
    out.put(&request_id.to_be_bytes());
    out.put_length(body_len);
}

fn read_entries(body: &mut Reader<'_>, input: &Bytes) -> Result<Vec<Entry>, DecodeError> {
    let offset = body.offset();
    let count = body.var_uint("BTP entry count")?;
    if count > MAX_ENTRIES as u64 {
        return Err(DecodeError::new(
            "BTP entry count",
            offset,
            DecodeErrorKind::TooMany(MAX_ENTRIES),
        ));
    }
    let mut entries = Vec::with_capacity(count as usize);
    for _ in 0..count {
        entries.push(Entry {
            name: input.slice_ref(body.octets("BTP entry name")?),
            content_type: ContentType(body.u8("BTP content type")?),
            data: input.slice_ref(body.octets("BTP entry data")?),
        });
    }
    Ok(entries)
}

fn read_error(body: &mut Reader<'_>, input: &Bytes) -> Result<Error, DecodeError> {
    let offset = body.offset();
    let code = ErrorCode::new(*body.array("BTP error code")?)
        .ok_or_else(|| DecodeError::new("BTP error code", offset, DecodeErrorKind::InvalidText))?;
    let name = input.slice_ref(body.octets("BTP error name")?);
    let offset = body.offset();
    let triggered_at = parse_generalized_time(body.octets("BTP error time")?)
        .ok_or_else(|| DecodeError::new("BTP error time", offset, DecodeErrorKind::InvalidTime))?;
    let data = input.slice_ref(body.octets("BTP error data")?);
    Ok(Error { code, name, triggered_at, data })
}

/// Accepts trailing zeros in the fraction: RFC 30 forbids them, but JavaScript peers send them.
fn parse_generalized_time(text: &[u8]) -> Option<Timestamp> {
    let (seconds, rest) = text.strip_suffix(b"Z")?.split_at_checked(14)?;
    let fraction = match rest {
        [] => rest,
        [b'.', fraction @ ..] if (1..=3).contains(&fraction.len()) => fraction,
        _ => return None,
    };
    let mut digits = [b'0'; 17];
    digits[..14].copy_from_slice(seconds);
    digits[14..14 + fraction.len()].copy_from_slice(fraction);
    // Unlike an expiry, this form may name a leap second. It reads as the second that follows.
    let is_leap = digits[12..14] == *b"60";
    if is_leap {
        digits[12..14].copy_from_slice(b"59");
    }
    Some(Timestamp::from_digits(&digits)?.saturating_add(Duration::from_secs(is_leap.into())))
}

fn generalized_time(time: Timestamp) -> Vec<u8> {
    let digits = time.to_digits();
    let (seconds, mut fraction) = digits.split_at(14);
    while let [rest @ .., b'0'] = fraction {
        fraction = rest;
    }
    let point: &[u8] = if fraction.is_empty() { b"" } else { b"." };
    [seconds, point, fraction, b"Z"].concat()
}
