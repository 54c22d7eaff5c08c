//! An SPSP endpoint mounted in axum, and a sender that pays what it finds there.

use std::error::Error;

use axum::{
    Router,
    extract::{Path, Request, State},
    response::IntoResponse,
    routing::any,
};
use ilp::{Asset, Client, Order, Server, link::MemoryLink, spsp};
use ilp_stream_tokio as ilp;

async fn wallet(
    State(server): State<Server>,
    Path(user): Path<String>,
    request: Request,
) -> impl IntoResponse {
    spsp::respond(&request, |asked| match user.as_str() {
        "bob" => {
            server.credentials(&asked.options().tag(&user)).or(Err(spsp::Refusal::Unavailable))
        }
        _ => Err(spsp::Refusal::UnknownReceiver),
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (near, far) = MemoryLink::pair();
    let builder = |address| Client::builder(ilp::runtime()).account(address, Asset::new("USD", 2));
    let server = builder("test.wallet".parse()?).open(far).await?.server().stateless().listen()?;

    // The reply holds a secret, so anywhere but on loopback this must be served over HTTPS.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/users", listener.local_addr()?);
    let app = Router::new().route("/users/{user}", any(wallet)).with_state(server.clone());
    tokio::spawn(axum::serve(listener, app).into_future());

    let alice = builder("test.alice".parse()?).open(near).await?;
    // A query goes only to public addresses unless it is told otherwise, and this server is local.
    let query = |pointer| spsp::Query::new(pointer).allow_loopback();
    let bob = query(format!("{url}/bob").parse()?).send(ilp::runtime()).await?.into_credentials();
    let report = alice.pay(&bob, Order::send(500)).await?;
    assert_eq!(server.issuer().tag(bob.address()).as_deref(), Some("bob"));
    assert!(query(format!("{url}/eve").parse()?).send(ilp::runtime()).await.is_err());

    assert_eq!(server.close().await.received, 500);
    println!("delivered {} to {url}/bob", report.totals().delivered);
    Ok(())
}
