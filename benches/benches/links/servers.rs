//! The HTTP servers under test. Each has a process and one thread, as Node's has.
//!
//! A server prints its port, and then its CPU time in nanoseconds for each line that it reads. It
//! ends with its input. `conformance/js/http_server.js` does the same.

use std::{convert::Infallible, net::SocketAddr};

use bytes::Bytes;
use cpu_time::ProcessTime;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use ilp_stream_benches::{
    pair::{asset, issuer},
    stateless::Stateless,
};
use ilp_stream_tokio::{
    Client, Fulfill, Fulfillment, Server, ServerSecret,
    link::{HttpConfig, HttpLink},
    runtime,
};
use tokio::net::TcpListener;

pub(crate) const TOKEN: &str = "a-token-that-is-as-long-as-most-of-them-are";
/// That of [`issuer`].
pub(crate) const SECRET: [u8; 32] = [7; 32];

pub(crate) fn one_thread() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime")
}

pub(crate) fn serve(name: &str) {
    std::thread::spawn(|| {
        for _ in std::io::stdin().lines() {
            println!("{}", ProcessTime::now().as_duration().as_nanos());
        }
        std::process::exit(0);
    });
    let address = ([127, 0, 0, 1], 0).into();
    one_thread().block_on(async {
        let _server = match name {
            "echo" => return echo(address).await,
            "ours" => ours(address, false).await,
            "hook" => ours(address, true).await,
            _ => panic!("{name} is no server"),
        };
        std::future::pending().await
    });
}

async fn ours(address: SocketAddr, has_hook: bool) -> Server {
    let config = HttpConfig::receive_only(address).token(TOKEN);
    let link = HttpLink::open(runtime(), config).await.expect("a port");
    let port = link.local_addr().expect("a listener").port();
    let client = Client::builder(runtime()).account(issuer().account().address().clone(), asset());
    let client = client.open(link).await.expect("a client");
    let mut server = client.server().secret(ServerSecret::new(SECRET)).stateless();
    if has_hook {
        server = server.should_fulfill(|ticket| ticket.accept().map(drop));
    }
    let server = server.listen().expect("a server");
    println!("{port}");
    server
}

/// Reads each body, and answers with a constant Fulfill of our receiver's size.
async fn echo(address: SocketAddr) {
    let data = vec![0; Stateless::new().sizes.fulfill].into();
    let reply: Bytes = Fulfill { fulfillment: Fulfillment::new([0; 32]), data }.to_bytes();
    let listener = TcpListener::bind(address).await.expect("a port");
    println!("{}", listener.local_addr().expect("an address").port());
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).expect("a socket");
        let reply = reply.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let response = Response::builder().header("content-type", "application/octet-stream");
            let response = response.body(Full::new(reply.clone())).expect("a response");
            request.collect().map(|_| Ok::<_, Infallible>(response))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}
