//! A wallet's payout job: it quotes each payout, stores the quote as JSON and pays it later.
//! One payout goes well, one runs out of funds and is resumed, and one has a doubt to settle.

use std::{
    error::Error,
    sync::{Arc, Mutex},
    time::Duration,
};

use ilp::{
    Asset, Client, Condition, Config, CredentialOptions, Credentials, ErrorCode, Link, Order,
    Prepare, Quote, Reject, Reply, Settlement, Totals,
    link::{MemoryLink, SendError},
    packet::AmountTooLarge,
};
use ilp_stream_tokio as ilp;

const PAYOUTS: [(&str, u64); 3] = [("invoice-1", 1200), ("invoice-2", 2500), ("invoice-3", 1800)];
const TOP_UP: u64 = 3000;
const MAX_PACKET: u64 = 500;
const MAX_ATTEMPTS: u32 = 5;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (near, far) = MemoryLink::pair();
    let account = Arc::new(Mutex::new(Account { funds: TOP_UP, ..Account::default() }));
    let builder = |address| Client::builder(ilp::runtime()).account(address, Asset::new("USD", 2));
    let server = builder("test.bank".parse()?).open(far).await?.server().stateless().listen()?;
    let wallet = builder("test.wallet".parse()?).open(Connector(near, account.clone())).await?;

    // A quote holds no secret and names no receiver, so the credentials are kept beside it.
    let mut stored = Vec::new();
    for (invoice, amount) in PAYOUTS {
        let payee = server.credentials(&CredentialOptions::new().tag(invoice))?;
        let quote = wallet.quote(&payee, Order::deliver(amount)).await?;
        stored.push((invoice, payee, serde_json::to_string(&quote)?));
    }

    let wallet = wallet.with_config(Config::new().stall_timeout(Duration::from_millis(500)));
    let mut sent = 0;
    for (invoice, payee, json) in stored {
        account.lock().unwrap().lose_next_fulfill = invoice == "invoice-3";
        let totals = pay_out(&wallet, &payee, serde_json::from_str(&json)?, &account).await?;
        println!("{invoice}: delivered {}", totals.delivered);
        sent += totals.sent;
    }

    // The lost Fulfill was a real one, so sending its money again would have paid twice.
    assert!(!account.lock().unwrap().lose_next_fulfill);
    assert_eq!((sent, server.close().await.received), (5500, 5500));
    Ok(())
}

/// Pays `quote`, settling doubts from the connector's books and resuming until it is complete.
async fn pay_out(
    wallet: &Client,
    payee: &Credentials,
    quote: Quote,
    account: &Mutex<Account>,
) -> Result<Totals, ilp::Error> {
    let (mut totals, mut attempts) = (Totals::default(), 1);
    loop {
        let payment = wallet.pay(payee, Order::from(quote.clone()).resume(totals));
        let Err(error) = payment.finished().await else { return Ok(payment.totals()) };
        if attempts == MAX_ATTEMPTS || !(error.is_retryable() || error.is_in_doubt()) {
            return Err(error);
        }
        println!("topping up and resuming: {error}");
        let mut account = account.lock().unwrap();
        for doubt in payment.doubts() {
            let settlement = match account.paid.contains(&doubt.condition) {
                // This connector's rate is 1. `Settlement::Paid` is for when what arrived is unknown.
                true => Settlement::Delivered(doubt.amount),
                false => Settlement::Unpaid,
            };
            payment.settle(doubt.id, settlement)?;
        }
        account.funds += TOP_UP;
        (totals, attempts) = (payment.totals(), attempts + 1);
    }
}

#[derive(Default)]
struct Account {
    funds: u64,
    paid: Vec<Condition>,
    lose_next_fulfill: bool,
}

/// Stands in for a connector at which the wallet has a prepaid account.
struct Connector(MemoryLink, Arc<Mutex<Account>>);

impl Link for Connector {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        let Self(link, account) = self;
        let Prepare { amount, condition, .. } = prepare;
        if amount > MAX_PACKET {
            return Ok(
                Reject::from(AmountTooLarge { received: amount, maximum: MAX_PACKET }).into()
            );
        }
        {
            let mut account = account.lock().unwrap();
            if amount > account.funds {
                return Ok(Reject::new(ErrorCode::T04_INSUFFICIENT_LIQUIDITY, "no funds").into());
            }
            account.funds -= amount;
        }
        let reply = link.send(prepare).await?;
        let mut account = account.lock().unwrap();
        if let Reply::Reject(_) = reply {
            account.funds += amount;
        } else if amount > 0 {
            account.paid.push(condition);
            if std::mem::take(&mut account.lose_next_fulfill) {
                return Err(SendError::lost("the socket broke"));
            }
        }
        Ok(reply)
    }
}
