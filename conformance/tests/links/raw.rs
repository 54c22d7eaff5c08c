//! Peers that a test scripts by hand.

use std::{net::SocketAddr, sync::Arc};

use async_tungstenite::{WebSocketStream, accept_async, client_async, tungstenite::Message};
use futures_rustls::{TlsAcceptor, rustls};
use futures_util::{AsyncReadExt, AsyncWriteExt, StreamExt};
use ilp_stream_tokio::{
    packet::{
        Bytes, Prepare,
        btp::{Kind, Packet},
    },
    runtime::{Listener, Socket},
};

use crate::{Rt, pairs::any_port};

pub(crate) struct Port(Box<dyn Listener>);

impl Port {
    pub(crate) async fn bind(runtime: &Rt) -> Self {
        Self(runtime.listen(any_port()).await.unwrap())
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub(crate) async fn accept(&self) -> Tcp {
        Tcp(self.0.accept().await.unwrap().0)
    }

    /// Takes a client as far as its login, and gives that.
    pub(crate) async fn accept_btp(&self) -> (Btp, Packet) {
        let mut peer = Btp(accept_async(self.accept().await.0).await.unwrap());
        let login = peer.read().await;
        (peer, login)
    }

    pub(crate) async fn let_in(&self, token: &str) -> Btp {
        let (mut peer, login) = self.accept_btp().await;
        assert_eq!(login.entry("auth_token").unwrap(), token);
        peer.write(Packet { kind: Kind::Response, entries: Vec::new(), ..login }).await;
        peer
    }
}

/// The server's side of TLS for `host`, and its certificate as PEM.
pub(crate) fn self_signed(host: &str) -> (TlsAcceptor, String) {
    let made = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let server = rustls::ServerConfig::builder_with_provider(provider);
    let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let server = server.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
    (Arc::new(server).into(), made.cert.pem())
}

pub(crate) struct Tcp(pub(crate) Box<dyn Socket>);

/// An HTTP request or response.
#[derive(Debug)]
pub(crate) struct Http {
    pub(crate) head: String,
    pub(crate) body: Bytes,
}

impl Http {
    pub(crate) fn status(&self) -> u16 {
        self.head[9..12].parse().unwrap()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

impl Tcp {
    pub(crate) async fn connect(runtime: &Rt, address: SocketAddr) -> Self {
        Self(runtime.connect("127.0.0.1", address.port()).await.unwrap())
    }

    pub(crate) async fn write(&mut self, data: impl AsRef<[u8]>) {
        self.0.write_all(data.as_ref()).await.unwrap();
    }

    /// Each of `headers` ends in CRLF.
    async fn write_http(&mut self, line: &str, headers: &str, body: &[u8]) {
        let head = format!("{line}\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        self.write([head.as_bytes(), body].concat()).await;
    }

    pub(crate) async fn start_post(&mut self, headers: &str, body: &[u8]) {
        self.write_http("POST /ilp HTTP/1.1\r\nHost: test", headers, body).await;
    }

    pub(crate) async fn post(&mut self, headers: &str, body: &[u8]) -> Http {
        self.start_post(headers, body).await;
        self.read_http().await
    }

    /// Reads a request, answers it, and gives it.
    pub(crate) async fn answer(&mut self, status: u16, headers: &str, body: &[u8]) -> Http {
        let request = self.read_http().await;
        self.write_http(&format!("HTTP/1.1 {status} Scripted"), headers, body).await;
        request
    }

    pub(crate) async fn read_http(&mut self) -> Http {
        self.try_read_http().await.expect("the socket has ended")
    }

    pub(crate) async fn try_read_http(&mut self) -> Option<Http> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            self.0.read_exact(&mut byte).await.ok()?;
            head.extend(byte);
        }
        let http = Http { head: String::from_utf8(head).unwrap(), body: Bytes::new() };
        let mut body = vec![0; http.header("content-length").map_or(0, |len| len.parse().unwrap())];
        self.0.read_exact(&mut body).await.ok()?;
        Some(Http { body: body.into(), ..http })
    }

    /// Waits until the other end has closed or reset the socket.
    pub(crate) async fn ended(&mut self) {
        let _ = self.0.read_to_end(&mut Vec::new()).await;
    }
}

pub(crate) struct Btp(pub(crate) WebSocketStream<Box<dyn Socket>>);

impl Btp {
    pub(crate) async fn connect(runtime: &Rt, address: SocketAddr) -> Self {
        let socket = Tcp::connect(runtime, address).await.0;
        Self(client_async(format!("ws://{address}"), socket).await.unwrap().0)
    }

    pub(crate) async fn write(&mut self, packet: Packet) {
        self.0.send(Message::Binary(packet.to_bytes())).await.unwrap();
    }

    pub(crate) async fn next(&mut self) -> Message {
        self.0.next().await.unwrap().unwrap()
    }

    pub(crate) async fn read(&mut self) -> Packet {
        loop {
            if let Message::Binary(message) = self.next().await {
                return Packet::decode(message).unwrap();
            }
        }
    }

    pub(crate) async fn read_ilp(&mut self) -> (u32, Bytes) {
        let packet = self.read().await;
        (packet.request_id, packet.entry("ilp").unwrap().clone())
    }

    pub(crate) async fn request(&mut self, id: u32, prepare: &Prepare) {
        self.write(Packet::ilp(id, Kind::Message, prepare.to_bytes())).await;
    }

    /// A round trip. After it, the link has handled everything that was written before.
    pub(crate) async fn sync(&mut self) {
        let request = Packet { request_id: u32::MAX, kind: Kind::Message, entries: Vec::new() };
        self.write(request.clone()).await;
        assert_eq!(self.read().await, Packet { kind: Kind::Response, ..request });
    }

    pub(crate) async fn ended(&mut self) {
        while let Some(Ok(_)) = self.0.next().await {}
    }
}
