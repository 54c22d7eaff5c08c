//! A shop with a web server and a database of its own, which `.ci/packages` builds outside the
//! checkout. One axum router serves its orders from sqlx, SPSP, and ILP over HTTP into a ledger.

use std::{error::Error, sync::Arc};

use axum::{
    Router,
    extract::{Path, Request, State},
    http::StatusCode,
    response::IntoResponse,
    routing::{any, get},
};
use ilp_stream_ledger::{Ledger, Terms};
use ilp_stream_tokio::{
    Asset, Client, Order, Server,
    link::{HttpConfig, HttpLink},
    runtime,
    spsp::{self, CredentialRequest, Query, Refusal},
};
use sqlx::{PgPool, postgres::PgConnectOptions};
use tokio::net::TcpListener;

struct Shop {
    orders: PgPool,
    server: Server,
}

async fn order(State(shop): State<Arc<Shop>>, Path(id): Path<String>) -> impl IntoResponse {
    let item = sqlx::query_scalar::<_, String>("SELECT item FROM orders WHERE id = $1").bind(id);
    item.fetch_one(&shop.orders).await.map_err(|_| StatusCode::NOT_FOUND)
}

async fn pointer(
    State(shop): State<Arc<Shop>>,
    Path(id): Path<String>,
    request: Request,
) -> impl IntoResponse {
    let issue = async move |asked: CredentialRequest| {
        shop.server.credentials(&asked.options().tag(&id)).or(Err(Refusal::Unavailable))
    };
    spsp::respond_async(&request, issue).await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let usd = Asset::new("USD", 2);
    let client = |address| Client::builder(runtime()).account(address, usd.clone());
    let ledger = Ledger::create("books.db").await?;
    ledger.create_invoice("order-1", &Terms::new(1250, usd.clone())).await?;
    let bookkeeper = ledger.bookkeeper().start().await?;
    let config = HttpConfig::default().incoming_token("customers-token");
    let (link, ilp) = HttpLink::with_service(runtime(), config).await?;
    let shop = client("test.shop".parse()?).open(link).await?;
    let server = bookkeeper.attach(shop.server().stateless()).listen()?;

    // The pool connects only when an order is looked up, and this run looks up none.
    let orders = PgPool::connect_lazy_with(PgConnectOptions::new());
    let router = Router::new()
        .route("/orders/{id}", get(order))
        .route("/pay/{id}", any(pointer))
        .route_service("/ilp", ilp)
        .with_state(Arc::new(Shop { orders, server: server.clone() }));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router).into_future());

    let config = HttpConfig::new(&format!("{url}/ilp"))?.token("customers-token");
    let link = HttpLink::open(runtime(), config).await?;
    let customer = client("test.customer".parse()?).open(link).await?;
    let query = Query::new(format!("{url}/pay/order-1").parse()?).allow_loopback();
    let credentials = query.send(runtime()).await?.into_credentials();
    customer.pay(&credentials, Order::deliver(1250)).await?;

    server.close().await;
    let invoice = ledger.invoice("order-1").await?.ok_or("the invoice has gone")?;
    assert_eq!((invoice.received, invoice.due()), (1250, 0));
    println!("order-1 is {}", invoice.status);
    Ok(())
}
