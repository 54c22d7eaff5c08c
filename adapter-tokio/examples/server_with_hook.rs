//! A server that books each packet before it is fulfilled, and refuses money it does not expect.

use std::{
    collections::HashMap,
    error::Error,
    sync::{Arc, Mutex},
};

use ilp::{
    Asset, Client, Config, CredentialOptions, Order, Ticket,
    link::{HttpConfig, HttpLink},
};
use ilp_stream_tokio as ilp;

/// What each open invoice has been paid. A real ledger would be a database.
type Invoices = Arc<Mutex<HashMap<String, u64>>>;

async fn book(invoices: Invoices, ticket: Ticket) {
    let (invoice, amount) = (ticket.tag().unwrap_or_default().to_owned(), ticket.amount());
    let is_booked =
        invoices.lock().unwrap().get_mut(&invoice).map(|paid| *paid += amount).is_some();
    if !is_booked {
        return ticket.refuse("no such invoice");
    }
    // If the Fulfill is known not to have left, the sender keeps the money.
    if ticket.accept().await.is_err_and(|error| error.is_void()) {
        invoices.lock().unwrap().entry(invoice).and_modify(|paid| *paid -= amount);
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let builder = |address| Client::builder(ilp::runtime()).account(address, Asset::new("USD", 2));
    let config = HttpConfig::receive_only("127.0.0.1:0".parse()?).token("open-sesame");
    let link = HttpLink::open(ilp::runtime(), config).await?;
    let url = format!("http://{}", link.local_addr().ok_or("the link does not listen")?);

    let invoices = Invoices::new(Mutex::new(HashMap::from([("invoice-7".to_owned(), 0)])));
    let ledger = invoices.clone();
    let server = builder("test.shop".parse()?)
        .config(Config::new().receive_max(u64::MAX))
        .open(link)
        .await?
        .server()
        .should_fulfill(move |ticket| book(ledger.clone(), ticket))
        .listen()?;

    let link = HttpLink::open(ilp::runtime(), HttpConfig::new(&url)?.token("open-sesame")).await?;
    let customer = builder("test.customer".parse()?).open(link).await?;
    let credentials = |invoice| server.credentials(&CredentialOptions::new().tag(invoice));
    customer.pay(&credentials("invoice-7")?, Order::deliver(1250)).await?;
    let refusal = customer.pay(&credentials("invoice-8")?, Order::deliver(99)).await.unwrap_err();
    assert!(refusal.to_string().contains("no such invoice"));

    // This waits for the hooks that are running, and for their Fulfills to be written.
    assert_eq!(server.close().await.received, 1250);
    assert_eq!(invoices.lock().unwrap()["invoice-7"], 1250);
    println!("invoice-7 is paid; invoice-8 was {refusal}");
    Ok(())
}
