//! A wallet's payout job: it quotes each payout, stores the quote as JSON and pays it later.
//! One payout goes well, one runs out of funds and is resumed, and one leaves money in doubt.

use std::{
    error::Error,
    sync::{Arc, Mutex},
    time::Duration,
};

use ilp::{
    Asset, Client, Config, CredentialOptions, Credentials, Doubt, ErrorCode, Link, Order, Prepare,
    Quote, Reject, Reply, Totals,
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
    let account = Arc::new(Mutex::new(Account { funds: TOP_UP, lose_next_fulfill: false }));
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
    let (mut sent, mut in_doubt) = (0, 0);
    for (invoice, payee, json) in stored {
        account.lock().unwrap().lose_next_fulfill = invoice == "invoice-3";
        let top_up = || account.lock().unwrap().funds += TOP_UP;
        let mut doubts = Vec::new();
        let ending =
            pay_out(&wallet, &payee, serde_json::from_str(&json)?, &mut doubts, top_up).await;
        for Doubt { amount, condition, .. } in doubts {
            println!("{invoice}: {amount} is in doubt; ask the connector about {condition}");
            in_doubt += amount;
        }
        let totals = ending?;
        println!("{invoice}: delivered {}", totals.delivered);
        sent += totals.sent;
    }

    // The lost Fulfill was a real one, so sending its money again would have paid twice.
    assert!(in_doubt > 0);
    assert_eq!(sent + in_doubt, 5500);
    assert_eq!(server.close().await.received, 5500);
    Ok(())
}

/// Pays `quote`, resuming until only money in doubt is left. `doubts` is filled on failure too.
async fn pay_out(
    wallet: &Client,
    payee: &Credentials,
    quote: Quote,
    doubts: &mut Vec<Doubt>,
    top_up: impl Fn(),
) -> Result<Totals, ilp::Error> {
    let (mut totals, mut attempts) = (Totals::default(), 1);
    loop {
        let payment = wallet.pay(payee, Order::from(quote.clone()).resume(totals));
        // Awaiting the payment itself would consume it, and each attempt knows only its own doubts.
        let ending = payment.finished().await;
        totals = payment.totals();
        doubts.extend(payment.doubts());
        match ending {
            Ok(_) => return Ok(totals),
            Err(error) if error.stream_error() == Some(&ilp::StreamError::InDoubt) => {
                return Ok(totals);
            }
            Err(error) if error.is_retryable() && attempts < MAX_ATTEMPTS => {
                println!("topping up and resuming: {error}");
                top_up();
                attempts += 1;
            }
            Err(error) => return Err(error),
        }
    }
}

struct Account {
    funds: u64,
    lose_next_fulfill: bool,
}

/// Stands in for a connector at which the wallet has a prepaid account.
struct Connector(MemoryLink, Arc<Mutex<Account>>);

impl Link for Connector {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        let Self(link, account) = self;
        let amount = prepare.amount;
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
        } else if amount > 0 && std::mem::take(&mut account.lose_next_fulfill) {
            return Err(SendError::lost("the socket broke"));
        }
        Ok(reply)
    }
}
