//! ILP over HTTP inside a web server of the application's.

use std::{io, time::Duration};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::Request,
};
use futures_util::{FutureExt, future::join, stream};
use ilp_stream_tokio::{
    Asset, Client, CredentialOptions, Link, Order,
    link::{Handover, HttpConfig, HttpLink, HttpService, LinkErrorKind},
    packet::{Bytes, MAX_INCOMING_PACKET_LEN, Reply},
    runtime,
};
use tower_service::Service;

use crate::{packets::*, pairs::TOKEN};

async fn receiver(config: HttpConfig) -> (HttpLink, HttpService) {
    HttpLink::with_service(runtime(), config.incoming_token(TOKEN)).await.unwrap()
}

fn post(token: &str, body: impl Into<Body>) -> Request<Body> {
    Request::post("/").header("authorization", format!("Bearer {token}")).body(body.into()).unwrap()
}

#[tokio::test]
async fn a_server_is_paid_through_an_axum_router() {
    let (link, service) = receiver(HttpConfig::default()).await;
    assert_eq!(link.local_addr(), None);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://:{TOKEN}@{}/ilp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route_service("/ilp", service)).into_future());

    let open = async |address: &str, link| {
        let builder = Client::builder(runtime());
        builder.account(address.parse().unwrap(), Asset::new("USD", 2)).open(link).await.unwrap()
    };
    let server = open("test.bob", link).await.server().stateless().listen().unwrap();
    let link = HttpLink::open(runtime(), HttpConfig::new(&url).unwrap()).await.unwrap();
    let bob = server.credentials(&CredentialOptions::new()).unwrap();
    open("test.alice", link).await.pay(&bob, Order::send(500)).await.unwrap();
    assert_eq!(server.close().await.received, 500);
}

#[tokio::test]
async fn bad_requests_get_a_listeners_status_and_reach_nobody() {
    let (link, mut service) = receiver(HttpConfig::default().request_timeout(Duration::ZERO)).await;
    let endless = stream::repeat_with(|| io::Result::Ok(vec![0; 1000]));
    let silent = stream::pending::<io::Result<Bytes>>();
    for (request, status) in [
        (post("wrong", prepare(1).to_bytes()), 401),
        (post(TOKEN, "no packet"), 400),
        (post(TOKEN, vec![0; MAX_INCOMING_PACKET_LEN + 1]), 413),
        (post(TOKEN, Body::from_stream(endless)), 413),
        (post(TOKEN, Body::from_stream(silent)), 408),
    ] {
        assert_eq!(service.call(request).await.unwrap().status(), status);
    }
    assert!(link.receive().now_or_never().is_none());

    let open_to_all = HttpLink::with_service(runtime(), HttpConfig::default()).await;
    assert_eq!(open_to_all.unwrap_err().kind(), LinkErrorKind::InvalidConfig);
}

#[tokio::test]
async fn a_reply_is_sent_only_once_the_web_server_takes_its_body() {
    let (link, mut service) = receiver(HttpConfig::default()).await;
    let mut call = || service.call(post(TOKEN, prepare(1).to_bytes()));
    let next = async || link.receive().await.unwrap().into_parts().1;
    let answer = || next().map(|responder| responder.respond_confirmed(fulfill(1)));

    let mut abandoned = call();
    assert!((&mut abandoned).now_or_never().is_none());
    drop(abandoned);
    assert_eq!(answer().await.await, Handover::NotSent);

    let (response, handover) = join(call(), answer()).await;
    drop(response);
    assert_eq!(handover.await, Handover::NotSent);

    let (response, handover) = join(call(), answer()).await;
    assert!(link.flush().now_or_never().is_none());
    let body = to_bytes(Body::new(response.unwrap().into_body()), usize::MAX).await;
    assert_eq!((body.unwrap(), handover.await), (fulfill(1).to_bytes(), Handover::Sent));
    link.flush().await;
}

#[tokio::test]
async fn a_service_that_outlives_its_link_leaves_nothing_in_doubt() {
    let (link, mut service) = receiver(HttpConfig::default()).await;
    link.close().await;
    let response = service.call(post(TOKEN, prepare(1).to_bytes())).await.unwrap();
    let body = to_bytes(Body::new(response.into_body()), usize::MAX).await.unwrap();
    assert!(is_t99(&Reply::decode(body).unwrap()));

    let peer = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", peer.local_addr().unwrap());
    let (link, mut service) = receiver(HttpConfig::default().callback_url(&url).unwrap()).await;
    link.close().await;
    let mut request = post(TOKEN, prepare(1).to_bytes());
    request.headers_mut().insert("request-id", 1.into());
    assert_eq!(service.call(request).await.unwrap().status(), 429);
}
