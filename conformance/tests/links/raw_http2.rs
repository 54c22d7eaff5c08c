//! An HTTP/2 peer that a test scripts frame by frame (RFC 9113).

use std::net::SocketAddr;

use futures_util::{AsyncReadExt, AsyncWriteExt};

use crate::{
    Rt,
    raw::{Port, Tcp},
};

pub(crate) const PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub(crate) const DATA: u8 = 0;
pub(crate) const HEADERS: u8 = 1;
pub(crate) const RST_STREAM: u8 = 3;
pub(crate) const SETTINGS: u8 = 4;
const PING: u8 = 6;
pub(crate) const GOAWAY: u8 = 7;
pub(crate) const WINDOW_UPDATE: u8 = 8;

const ACK: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

pub(crate) const MAX_CONCURRENT_STREAMS: u16 = 3;
pub(crate) const INITIAL_WINDOW_SIZE: u16 = 4;

pub(crate) const NO_ERROR: u32 = 0;
pub(crate) const INTERNAL_ERROR: u32 = 2;
pub(crate) const REFUSED_STREAM: u32 = 7;
pub(crate) const CANCEL: u32 = 8;

#[derive(Debug)]
pub(crate) struct Frame {
    pub(crate) kind: u8,
    flags: u8,
    pub(crate) stream: u32,
    pub(crate) payload: Vec<u8>,
}

impl Frame {
    /// The code of a reset, or the last stream of a GOAWAY.
    pub(crate) fn number(&self) -> u32 {
        u32::from_be_bytes(self.payload[..4].try_into().unwrap())
    }
}

pub(crate) struct Http2(pub(crate) Tcp);

impl Http2 {
    pub(crate) async fn accept(port: &Port, settings: &[(u16, u32)]) -> Self {
        let (mut socket, mut preface) = (port.accept().await, [0; 24]);
        socket.0.read_exact(&mut preface).await.unwrap();
        assert_eq!(&preface, PREFACE);
        Self(socket).with_settings(settings).await
    }

    pub(crate) async fn connect(runtime: &Rt, to: SocketAddr, settings: &[(u16, u32)]) -> Self {
        let mut socket = Tcp::connect(runtime, to).await;
        socket.write(PREFACE).await;
        Self(socket).with_settings(settings).await
    }

    async fn with_settings(mut self, settings: &[(u16, u32)]) -> Self {
        let entry =
            |&(id, value): &(u16, u32)| [&id.to_be_bytes()[..], &value.to_be_bytes()].concat();
        self.write(SETTINGS, 0, 0, &settings.iter().flat_map(entry).collect::<Vec<_>>()).await;
        self
    }

    /// The other end may have left, which the next read shows.
    pub(crate) async fn write(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let len = (payload.len() as u32).to_be_bytes();
        let frame = [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat();
        let _ = self.0.0.write_all(&frame).await;
    }

    /// Acknowledges settings and pings on the way. `None` means that the socket has ended.
    pub(crate) async fn read(&mut self) -> Option<Frame> {
        let mut head = [0; 9];
        self.0.0.read_exact(&mut head).await.ok()?;
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        self.0.0.read_exact(&mut payload).await.ok()?;
        let stream = u32::from_be_bytes(head[5..].try_into().unwrap());
        match (head[3], head[4]) {
            (SETTINGS, 0) => self.write(SETTINGS, ACK, 0, &[]).await,
            (PING, 0) => self.write(PING, ACK, 0, &payload).await,
            _ => {}
        }
        Some(Frame { kind: head[3], flags: head[4], stream, payload })
    }

    /// Skips to the next frame of this kind.
    pub(crate) async fn next(&mut self, kind: u8) -> Frame {
        loop {
            let frame = self.read().await.expect("the socket has ended");
            if frame.kind == kind {
                return frame;
            }
        }
    }

    /// The next whole body, of a request or a response, and its stream.
    pub(crate) async fn body(&mut self) -> (u32, Vec<u8>) {
        self.try_body().await.expect("the socket has ended")
    }

    pub(crate) async fn try_body(&mut self) -> Option<(u32, Vec<u8>)> {
        let mut body = Vec::new();
        loop {
            let frame = self.read().await?;
            if frame.kind == DATA {
                body.extend(frame.payload);
                if frame.flags & END_STREAM != 0 {
                    return Some((frame.stream, body));
                }
            }
        }
    }

    /// A round trip. After it, the other end has read everything that was written before.
    pub(crate) async fn sync(&mut self) {
        self.write(PING, 0, 0, &[0; 8]).await;
        while self.next(PING).await.flags != ACK {}
    }

    /// Headers are written as literals that enter no table (RFC 7541 §6.2.2).
    async fn head(&mut self, stream: u32, headers: &[(&str, &str)]) {
        let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let field = |(name, value): &(&str, &str)| [vec![0], text(name), text(value)].concat();
        let block: Vec<u8> = headers.iter().flat_map(field).collect();
        self.write(HEADERS, END_HEADERS, stream, &block).await;
    }

    pub(crate) async fn start_post(&mut self, stream: u32, token: &str) {
        let target =
            [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", "/")];
        self.head(stream, &[&target[..], &[("authorization", token)]].concat()).await;
    }

    pub(crate) async fn post(&mut self, stream: u32, token: &str, body: &[u8]) {
        self.start_post(stream, token).await;
        self.end_with(stream, body).await;
    }

    pub(crate) async fn start_answer(&mut self, stream: u32, status: u16) {
        self.head(stream, &[(":status", &status.to_string())]).await;
    }

    pub(crate) async fn answer(&mut self, stream: u32, status: u16, body: &[u8]) {
        self.start_answer(stream, status).await;
        self.end_with(stream, body).await;
    }

    pub(crate) async fn end_with(&mut self, stream: u32, body: &[u8]) {
        let mut chunks = body.chunks(16 << 10);
        let last = chunks.next_back().unwrap_or_default();
        for chunk in chunks {
            self.write(DATA, 0, stream, chunk).await;
        }
        self.write(DATA, END_STREAM, stream, last).await;
    }

    pub(crate) async fn reset(&mut self, stream: u32, code: u32) {
        self.write(RST_STREAM, 0, stream, &code.to_be_bytes()).await;
    }

    pub(crate) async fn go_away(&mut self, last_stream: u32, code: u32) {
        self.write(GOAWAY, 0, 0, &[last_stream, code].map(u32::to_be_bytes).concat()).await;
    }

    /// Ends our half of the socket, and waits for the other.
    pub(crate) async fn hang_up(mut self) {
        let _ = self.0.0.close().await;
        self.0.ended().await;
    }
}
