//! A small shop on axum. An order gets an invoice and a payment pointer, and is delivered when the
//! feed says that it is paid. What arrived for an order that expired or was cancelled is paid back.

use std::{
    collections::HashMap,
    error::Error,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::{Path, Request, State},
    http::StatusCode,
    response::IntoResponse,
    routing::{any, put},
};
use ilp_stream_ledger::{Bookkeeper, Event, Intent, Invoice, InvoiceStatus, Ledger, Terms};
use ilp_stream_tokio::{
    Asset, Client, Order, Server,
    link::MemoryLink,
    runtime,
    spsp::{self, CredentialRequest, Refusal, SpspListener, SpspListenerConfig},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

type Fallible<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

const PRICE: u64 = 1250;
/// Short, so that this program can watch an order expire.
const TIME_TO_PAY: Duration = Duration::from_secs(10);

struct Shop {
    client: Client,
    server: Server,
    bookkeeper: Bookkeeper,
    url: String,
    /// Where each order that is still to be settled wants its refund. A real shop keeps these in
    /// its database, with the cursor of the last event that it has acted on.
    orders: Mutex<HashMap<String, String>>,
}

/// `PUT /orders/{id}`, with the customer's own pointer as the body. It answers with the order's.
async fn place_order(
    State(shop): State<Arc<Shop>>,
    Path(id): Path<String>,
    refund_to: String,
) -> Result<String, StatusCode> {
    let terms = Terms::new(PRICE, shop.client.asset().clone()).expires_in(TIME_TO_PAY);
    // A customer who asks twice gets the same invoice.
    let created = shop.bookkeeper.ledger().create_invoice(&id, &terms).await;
    let invoice = created.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let path = invoice.path().ok_or(StatusCode::BAD_REQUEST)?;
    if invoice.status == InvoiceStatus::Open {
        shop.orders.lock().unwrap().entry(id).or_insert(refund_to);
    }
    Ok(format!("{}/pay{path}", shop.url))
}

/// The order's SPSP endpoint. Its reply holds a secret, so beyond loopback it needs HTTPS.
async fn pointer(
    State(shop): State<Arc<Shop>>,
    Path(id): Path<String>,
    request: Request,
) -> impl IntoResponse {
    let issue = async move |asked: CredentialRequest| {
        let room = shop.bookkeeper.room(Some(&id), shop.client.asset()).await;
        match room.map_err(|_| Refusal::Unavailable)?.closed_because() {
            // A customer who was cut off may ask whether its last packet arrived.
            Some(reason) if !asked.is_for_doubts() => Err(reason.into()),
            _ => shop.server.credentials(&asked.options().tag(&id)).or(Err(Refusal::Unavailable)),
        }
    };
    spsp::respond_async(&request, issue).await
}

/// Delivers or refunds each order once, and says what it did.
async fn settle_orders(shop: Arc<Shop>, news: mpsc::UnboundedSender<String>) -> Fallible {
    let mut feed = shop.bookkeeper.ledger().feed();
    loop {
        let invoice = match feed.next().await {
            Ok((_cursor, Event::Invoice(invoice))) if invoice.status != InvoiceStatus::Open => {
                invoice
            }
            Ok(_) => continue,
            Err(error) if error.is_retryable() => {
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        // A void can open an invoice again, which is then paid a second time.
        let Some(refund_to) = shop.orders.lock().unwrap().remove(&invoice.tag) else { continue };
        if invoice.status == InvoiceStatus::Paid {
            news.send(format!("delivered {}", invoice.tag))?;
        } else if invoice.received > 0 {
            let refunded = refund(&shop, &invoice, &refund_to).await?;
            news.send(format!("refunded {refunded} for {}", invoice.tag))?;
        }
    }
}

/// Its journal is in the same ledger, so a refund that is started again never pays twice.
async fn refund(shop: &Shop, invoice: &Invoice, pointer: &str) -> Fallible<u64> {
    let order = Order::send(invoice.received.try_into()?);
    let (id, intent) =
        (format!("refund-{}", invoice.tag), Intent::new(pointer, order.goal(), &invoice.asset));
    let journal = shop.bookkeeper.ledger().journal(&id, &intent).await?;
    let query = spsp::Query::new(pointer.parse()?).allow_loopback();
    let to = query.send(runtime()).await?.into_credentials();
    Ok(shop.client.pay_journalled(&to, order, journal).await?.totals().sent)
}

async fn pay(from: &Client, pointer: &str, order: Order) -> Fallible<u64> {
    let query = spsp::Query::new(pointer.parse()?).allow_loopback();
    let to = query.send(runtime()).await?.into_credentials();
    Ok(from.pay(&to, order).await?.totals().delivered)
}

#[tokio::main]
async fn main() -> Fallible {
    let (near, far) = MemoryLink::pair();
    let builder = |address| Client::builder(runtime()).account(address, Asset::new("USD", 2));
    let (client, folder) = (builder("test.shop".parse()?).open(far).await?, tempfile::tempdir()?);

    let ledger = Ledger::create(folder.path().join("shop.db")).await?;
    let bookkeeper = ledger.bookkeeper().invoices_only().start().await?;
    let server = bookkeeper.attach(client.server().stateless()).listen()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let shop = Arc::new(Shop { client, server, bookkeeper, url, orders: Mutex::default() });
    let app =
        Router::new().route("/orders/{id}", put(place_order)).route("/pay/{id}", any(pointer));
    tokio::spawn(axum::serve(listener, app.with_state(shop.clone())).into_future());
    let (sender, news) = mpsc::unbounded_channel();
    tokio::spawn(settle_orders(shop.clone(), sender));

    go_shopping(builder("test.alice".parse()?).open(near).await?, &shop.url, news).await?;

    shop.server.close().await;
    Ok(shop.bookkeeper.close(tokio::time::sleep(Duration::from_secs(15))).await?)
}

/// A customer pays one order in full, and another only in part.
async fn go_shopping(
    alice: Client,
    shop: &str,
    mut news: mpsc::UnboundedReceiver<String>,
) -> Fallible {
    let wallet = alice.server().stateless().listen()?;
    let (issuer, config) = (wallet.clone(), SpspListenerConfig::new("127.0.0.1:0".parse()?));
    let issue = move |asked: &CredentialRequest| {
        issuer.credentials(&asked.options()).or(Err(Refusal::Unavailable))
    };
    let own_pointer = SpspListener::bind(runtime(), config, issue).await?;

    let teapot = order(shop, "teapot-1", own_pointer.url()).await?;
    pay(&alice, &teapot, Order::deliver(PRICE)).await?;
    assert_eq!(news.recv().await.as_deref(), Some("delivered teapot-1"));
    let again = pay(&alice, &teapot, Order::deliver(PRICE)).await.unwrap_err();
    println!("teapot-1 is delivered, and paying it again fails: {again}");

    let kettle = order(shop, "kettle-2", own_pointer.url()).await?;
    pay(&alice, &kettle, Order::deliver(500)).await?;
    assert_eq!(news.recv().await.as_deref(), Some("refunded 500 for kettle-2"));
    assert_eq!(wallet.totals().received, 500);
    println!("kettle-2 expired with 500 paid, which is refunded");
    Ok(())
}

async fn order(shop: &str, id: &str, refund_to: &str) -> Fallible<String> {
    let mut socket = TcpStream::connect(shop.trim_start_matches("http://")).await?;
    let head = format!("PUT /orders/{id} HTTP/1.0\r\nContent-Length: {}", refund_to.len());
    socket.write_all(format!("{head}\r\n\r\n{refund_to}").as_bytes()).await?;
    let mut response = String::new();
    socket.read_to_string(&mut response).await?;
    Ok(response.split_once("\r\n\r\n").ok_or("the shop gave no answer")?.1.into())
}
