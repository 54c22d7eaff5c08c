//! What BTP messages mean to a link.

use async_tungstenite::{WebSocketStream, tungstenite::protocol::WebSocketConfig};
use bytes::{Buf, Bytes};
use ilpv4_packet::{
    ErrorClass, ErrorCode, MAX_INCOMING_PACKET_LEN, PacketType, Prepare, Reject, Reply, Timestamp,
    btp::{self, Kind},
};

use super::requests::Ending;
use crate::{
    link::{LinkError, LinkErrorKind},
    runtime::Socket,
};

pub(super) type WebSocket = WebSocketStream<Box<dyn Socket>>;

/// The largest WebSocket message that is read: any ILP packet, and room for other subprotocols.
pub(super) const MAX_MESSAGE_LEN: usize = 64 * 1024;

/// A batch of writes takes no more messages once it has this many bytes.
pub(super) const BATCH_LEN: usize = 64 * 1024;

pub(super) fn socket_config() -> WebSocketConfig {
    WebSocketConfig::default()
        .read_buffer_size(32 * 1024)
        .write_buffer_size(BATCH_LEN + MAX_MESSAGE_LEN)
        .max_write_buffer_size(4 * (BATCH_LEN + MAX_MESSAGE_LEN))
        .max_message_size(Some(MAX_MESSAGE_LEN))
        .max_frame_size(Some(MAX_MESSAGE_LEN))
}

/// A Message whose request id is yet to be set, or `None` if peers would cut the socket over its
/// size.
pub(super) fn request(prepare: &Prepare) -> Option<Vec<u8>> {
    (prepare.encoded_len() <= MAX_INCOMING_PACKET_LEN).then(|| btp::ilp_message(0, prepare))
}

/// A Response, or `None` if peers would cut the socket over its size.
pub(super) fn response(id: u32, reply: &Reply) -> Option<Bytes> {
    (reply.encoded_len() <= MAX_INCOMING_PACKET_LEN).then(|| btp::ilp_response(id, reply).into())
}

pub(super) fn empty_response(request_id: u32) -> Bytes {
    btp::Packet { request_id, kind: Kind::Response, entries: Vec::new() }.to_bytes()
}

pub(super) fn not_accepted(request_id: u32, why: &'static str, now: Timestamp) -> Bytes {
    let error = btp::Error {
        code: ErrorCode::F00_BAD_REQUEST,
        name: "NotAcceptedError".into(),
        triggered_at: now,
        data: why.into(),
    };
    btp::Packet { request_id, kind: Kind::Error(error), entries: Vec::new() }.to_bytes()
}

/// The messages of one batch of reads, by what becomes of them.
#[derive(Default)]
pub(super) struct Arrivals {
    pub(super) prepares: Vec<(u32, Prepare)>,
    pub(super) endings: Vec<(u32, Ending)>,
    pub(super) answers: Vec<Bytes>,
}

impl Arrivals {
    pub(super) fn add(&mut self, message: Bytes, now: impl FnOnce() -> Timestamp) {
        match interpret(message, now) {
            Some(Received::Prepare(id, prepare)) => self.prepares.push((id, prepare)),
            Some(Received::Ending(id, ending)) => self.endings.push((id, ending)),
            Some(Received::Answer(message)) => self.answers.push(message),
            None => {}
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.prepares.is_empty() && self.endings.is_empty() && self.answers.is_empty()
    }
}

enum Received {
    Prepare(u32, Prepare),
    /// The peer answered a request.
    Ending(u32, Ending),
    /// The link answers by itself, with this message.
    Answer(Bytes),
}

/// `None` for a message that is not BTP, which RFC 23 says to ignore.
fn interpret(mut message: Bytes, now: impl FnOnce() -> Timestamp) -> Option<Received> {
    if let Some((id, kind, packet)) = btp::split_ilp(&message) {
        message.advance(message.len() - packet.len());
        return interpret_ilp(id, message, kind == Kind::Message);
    }
    let btp::Packet { request_id: id, kind, entries } = btp::Packet::decode(message).ok()?;
    let ilp = entries.into_iter().find(|entry| entry.name == "ilp").map(|entry| entry.data);
    Some(match (kind, ilp) {
        (Kind::Error(error), _) => Received::Ending(id, Ending::Error(peer_error(&error))),
        (Kind::Message, Some(packet)) => interpret_ilp(id, packet, true)?,
        (Kind::Response, Some(packet)) => interpret_ilp(id, packet, false)?,
        (Kind::Message, None) => Received::Answer(empty_response(id)),
        (Kind::Response, None) => bad_reply(id, "it has no ILP packet"),
        _ => Received::Answer(not_accepted(id, "this link takes no transfers", now())),
    })
}

/// The ILP type decides where it can, because interledger-rs swaps the BTP types.
fn interpret_ilp(id: u32, packet: Bytes, in_message: bool) -> Option<Received> {
    let is = |packet_type| packet.first() == Some(&(packet_type as u8));
    let is_reply = is(PacketType::Fulfill) || is(PacketType::Reject);
    if is_reply || !(in_message || is(PacketType::Prepare)) {
        return Some(match Reply::decode(packet) {
            Ok(reply) => Received::Ending(id, Ending::Reply(reply)),
            Err(error) => bad_reply(id, error),
        });
    }
    // A Prepare may be kept for long, and a slice of the socket's buffer would keep all of that.
    match Prepare::decode(Bytes::copy_from_slice(&packet)) {
        Ok(prepare) => Some(Received::Prepare(id, prepare)),
        Err(error) => {
            let reject = Reject::new(ErrorCode::F01_INVALID_PACKET, error.to_string());
            response(id, &reject.into()).map(Received::Answer)
        }
    }
}

fn bad_reply(id: u32, why: impl std::fmt::Display) -> Received {
    let message = format_args!("the peer's reply is malformed: {why}");
    Received::Ending(id, Ending::Lost(LinkError::new(LinkErrorKind::Protocol, message)))
}

/// A BTP Error is no Reject. `ilp-plugin-btp` sends one for any exception, even one that is thrown
/// after the Prepare was forwarded.
fn peer_error(error: &btp::Error) -> LinkError {
    let kind = match error.code.class() {
        ErrorClass::Temporary => LinkErrorKind::Unavailable,
        ErrorClass::Final | ErrorClass::Relative => LinkErrorKind::PeerError,
    };
    LinkError::new(kind, format_args!("the peer answered with the BTP error {error}"))
}
