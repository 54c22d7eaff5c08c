//! Clients that keep a server busy with one Prepare, and check that each reply is a Fulfill.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ilp_stream_tokio::{
    Fulfill, Link, Prepare, Reply,
    link::{HttpConfig, HttpLink, HttpVersion},
    runtime,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::servers::TOKEN;

/// The requests that are under way at any time.
pub(crate) const IN_FLIGHT: usize = 64;

/// What a spell of load came to.
pub(crate) struct Served {
    pub(crate) requests: u64,
    pub(crate) last_reply: Fulfill,
}

impl Served {
    fn sum(clients: Vec<Self>) -> Self {
        let add = |sum: Self, next: Self| Self { requests: sum.requests + next.requests, ..next };
        clients.into_iter().reduce(add).expect("a client")
    }
}

/// Repeats `request` until `time` has passed, and at least once.
async fn repeat(time: Duration, mut request: impl AsyncFnMut() -> Reply) -> Served {
    let (start, mut requests) = (Instant::now(), 0);
    loop {
        let Reply::Fulfill(last_reply) = request().await else { panic!("a Reject") };
        requests += 1;
        if start.elapsed() >= time {
            return Served { requests, last_reply };
        }
    }
}

/// A connection for each request under way. The bytes are made once and read with no HTTP library,
/// so that the load costs less than any server.
pub(crate) async fn http1(port: u16, prepare: &Prepare, time: Duration) -> Served {
    let head = format!(
        "POST /ilp HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\nauthorization: Bearer {TOKEN}\r\n\
         accept: application/octet-stream\r\ncontent-type: application/octet-stream\r\n\
         content-length: {}\r\n\r\n",
        prepare.encoded_len()
    );
    let request = [head.as_bytes(), &prepare.to_bytes()].concat();
    let client = async |_| {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).await.expect("a connection");
        socket.set_nodelay(true).expect("a socket");
        let mut input = Vec::with_capacity(1024);
        repeat(time, async || {
            socket.write_all(&request).await.expect("a write");
            input.clear();
            loop {
                assert_ne!(socket.read_buf(&mut input).await.expect("a read"), 0);
                if let Some(reply) = reply_in(&input) {
                    return reply;
                }
            }
        })
        .await
    };
    Served::sum(join_all((0..IN_FLIGHT).map(client)).await)
}

/// `None` until the response is whole, which its packet's own length tells.
fn reply_in(response: &[u8]) -> Option<Reply> {
    let head_len = response.windows(4).position(|bytes| bytes == b"\r\n\r\n")? + 4;
    assert!(response.starts_with(b"HTTP/1.1 200 "), "{}", response.escape_ascii());
    Reply::decode(response[head_len..].to_vec().into()).ok()
}

/// One connection, from our own link.
pub(crate) async fn http2(port: u16, prepare: &Prepare, time: Duration) -> Served {
    let config = HttpConfig::new(&format!("http://127.0.0.1:{port}/ilp")).expect("a URL");
    let config = config.token(TOKEN).http_version(HttpVersion::Http2);
    let link = HttpLink::open(runtime(), config).await.expect("a link");
    let client = |_| repeat(time, async || link.send(prepare.clone()).await.expect("a reply"));
    Served::sum(join_all((0..IN_FLIGHT).map(client)).await)
}
