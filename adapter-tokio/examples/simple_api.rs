//! The simple API: one call gives a stream, over the link that the environment names.
//!
//! `customer` is the program to copy. The rest is a shop for it to talk to, which starts it again
//! as a child process with that environment.

use std::{env, error::Error};

use ilp::link::{BtpListener, BtpListenerConfig};
use ilp_stream_tokio as ilp;

async fn customer(address: &str, secret: &str) -> Result<(), Box<dyn Error>> {
    let stream = ilp::connect(address.parse()?, secret.parse()?).await?;
    stream.pay(1000).await?;
    stream.pay_up_to(2000)?;
    stream.charge(4000).await?;
    stream.charge_up_to(2000)?;
    stream.write_all(&[0; 128]).await?;
    stream.flush().await?;
    let mut buffer = [0; 16];
    let len = stream.read(&mut buffer).await?;
    assert_eq!(&buffer[..len], b"thanks");

    let totals = stream.connection().close().await?;
    println!("the customer sent {} and received {}", totals.sent, totals.received);
    Ok(())
}

async fn shop() -> Result<(), Box<dyn Error>> {
    let config = BtpListenerConfig::new("127.0.0.1:0".parse()?).token("open-sesame");
    let listener = BtpListener::bind(ilp::runtime(), config).await?;
    let (address, asset) = ("test.shop".parse::<ilp::Address>()?, ilp::Asset::new("USD", 2));
    let secret = ilp::ServerSecret::generate(&mut ilp::rng());
    let account = ilp::packet::ildcp::Account::new(address.clone(), asset.clone());
    let credentials =
        ilp::Issuer::new(account, &secret).issue(&Default::default(), &mut ilp::rng())?;

    let mut child = tokio::process::Command::new(env::current_exe()?)
        .env_clear()
        .env("ILP_STREAM_LINK", format!("btp+ws://{}", listener.local_addr()))
        .env("ILP_STREAM_TOKEN", "open-sesame")
        // A connector would tell the customer these two.
        .env("ILP_STREAM_ADDRESS", "test.customer")
        .env("ILP_STREAM_ASSET", "USD:2")
        .env("SHOP_ADDRESS", credentials.address().as_str())
        .env("SHOP_SECRET", credentials.secret().to_base64())
        .kill_on_drop(true)
        .spawn()?;

    let (link, _) = listener.accept().await?;
    let builder = ilp::Client::builder(ilp::runtime()).account(address, asset);
    let server = builder.open(link).await?.server().secret(secret).listen()?;
    let connection = server.accept().await.ok_or("the link closed")?;
    let stream = connection.accept_stream().await.ok_or("the connection closed")?;
    stream.charge(3000).await?;
    stream.pay(4000).await?;
    assert_eq!(stream.read(&mut [0; 256]).await?, 128);
    stream.write_all(b"thanks").await?;

    assert_eq!(connection.closed().await?.balance(), -1000);
    assert!(child.wait().await?.success());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    match (env::var("SHOP_ADDRESS"), env::var("SHOP_SECRET")) {
        (Ok(address), Ok(secret)) => customer(&address, &secret).await,
        _ => shop().await,
    }
}
