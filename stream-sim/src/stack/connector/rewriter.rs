//! The errors that a proxy or a plugin gives after forwarding, as each protocol writes them.

use std::{io, sync::Arc};

use ilp_stream_io::{Bytes, ErrorCode, Timestamp, packet::btp};
use parking_lot::Mutex;

use super::faults::Faults;

/// What proxies answer after they have forwarded a request.
const STATUSES: [u16; 10] = [302, 400, 403, 404, 408, 409, 500, 502, 503, 504];
const BTP_CODES: [ErrorCode; 2] = [ErrorCode::T00_INTERNAL_ERROR, ErrorCode::F00_BAD_REQUEST];

/// The first byte of a whole binary WebSocket message (RFC 6455 §5.2).
const BINARY_FRAME: u8 = 0x82;
/// The second byte of a frame whose length follows in two bytes. A lower one is the length itself.
const TWO_BYTE_LEN: u8 = 126;

/// An HTTP/2 frame's length, type, flags and stream (RFC 9113 §4.1).
const FRAME_HEAD_LEN: usize = 9;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const REFUSED_STREAM: u32 = 7;

/// What a socket speaks.
#[derive(Clone, Copy, Debug)]
pub(super) enum Protocol {
    Btp,
    /// Its first write shows the version.
    Http,
    Http1,
    /// This much of a frame's payload is still to be written.
    Http2 {
        payload_left: usize,
    },
    /// It has refused a stream. The headers that it left out would spoil all later ones.
    HungUp,
}

#[derive(Clone)]
pub(super) struct Rewriter {
    protocol: Protocol,
    faults: Arc<Mutex<Faults>>,
}

impl Rewriter {
    pub(super) fn new(protocol: Protocol, faults: Arc<Mutex<Faults>>) -> Self {
        Self { protocol, faults }
    }

    pub(super) fn check_open(&self) -> io::Result<()> {
        match self.protocol {
            Protocol::HungUp => Err(io::ErrorKind::BrokenPipe.into()),
            _ => Ok(()),
        }
    }

    /// What to write in place of `bytes`, if anything. A socket that takes each write whole is
    /// given whole WebSocket frames, whole heads of HTTP/2 frames, and each HTTP/1.1 response's
    /// head at the start of a write.
    pub(super) fn rewrite(&mut self, bytes: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.check_open()?;
        if let Protocol::Http = self.protocol {
            let is_http2 = bytes.get(3) == Some(&SETTINGS);
            self.protocol =
                if is_http2 { Protocol::Http2 { payload_left: 0 } } else { Protocol::Http1 };
        }
        let mut faults = self.faults.lock();
        Ok(match &mut self.protocol {
            Protocol::Http2 { payload_left } => refuse_stream(bytes, payload_left, &mut faults)
                .inspect(|_| self.protocol = Protocol::HungUp),
            _ if !faults.has_errors() => None,
            Protocol::Btp => rewrite_frames(bytes, &mut faults),
            _ => rewrite_status(bytes, &mut faults),
        })
    }
}

/// The frames before a response that is refused, and the reset that takes its place.
fn refuse_stream(bytes: &[u8], payload_left: &mut usize, faults: &mut Faults) -> Option<Vec<u8>> {
    let mut at = *payload_left;
    while let Some(head) = bytes.get(at..at + FRAME_HEAD_LEN) {
        if head[3] == HEADERS && faults.draw_refusal() {
            note!("FAULT an answer becomes REFUSED_STREAM");
            let (stream, code) = (&head[5..], REFUSED_STREAM.to_be_bytes());
            return Some([&bytes[..at], &[0, 0, 4, RST_STREAM, 0], stream, &code].concat());
        }
        at += FRAME_HEAD_LEN + u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize;
    }
    *payload_left = at.saturating_sub(bytes.len());
    None
}

fn rewrite_status(bytes: &[u8], faults: &mut Faults) -> Option<Vec<u8>> {
    let rest = bytes.strip_prefix(b"HTTP/1.1 2")?;
    let headers = &rest[rest.iter().position(|&byte| byte == b'\r')?..];
    let status = faults.draw_error(&STATUSES)?;
    note!("FAULT an answer becomes the status {status}");
    Some([format!("HTTP/1.1 {status} Fault").as_bytes(), headers].concat())
}

fn rewrite_frames(mut bytes: &[u8], faults: &mut Faults) -> Option<Vec<u8>> {
    let mut rewritten = Vec::new();
    // Anything but a binary frame, such as the handshake or a ping, ends the rewriting.
    while let Some((frame, message)) = first_frame(bytes) {
        bytes = &bytes[frame.len()..];
        let reply = btp::split_ilp(message).filter(|(_, kind, _)| *kind == btp::Kind::Response);
        match reply.and_then(|(id, ..)| Some((id, faults.draw_error(&BTP_CODES)?))) {
            Some((request_id, code)) => {
                note!("FAULT an answer becomes the BTP error {code}");
                let error = error_message(request_id, code);
                rewritten.extend([BINARY_FRAME, error.len() as u8]);
                rewritten.extend(error);
            }
            None => rewritten.extend(frame),
        }
    }
    (!rewritten.is_empty()).then(|| [&rewritten, bytes].concat())
}

/// A server's binary frame, which has no mask, and the message in it.
fn first_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (head_len, len) = match *bytes {
        [BINARY_FRAME, len @ ..TWO_BYTE_LEN, ..] => (2, len.into()),
        [BINARY_FRAME, TWO_BYTE_LEN, high, low, ..] => (4, u16::from_be_bytes([high, low])),
        _ => return None,
    };
    let frame = bytes.get(..head_len + usize::from(len))?;
    Some((frame, &frame[head_len..]))
}

/// It is shorter than [`TWO_BYTE_LEN`].
fn error_message(request_id: u32, code: ErrorCode) -> Bytes {
    let (name, data) = ("Error".into(), "a test fault".into());
    let error = btp::Error { code, name, triggered_at: Timestamp::default(), data };
    btp::Packet { request_id, kind: btp::Kind::Error(error), entries: Vec::new() }.to_bytes()
}
