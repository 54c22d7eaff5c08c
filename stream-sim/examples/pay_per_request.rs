//! A service that charges by the request, from a prepaid balance, across a connector's spread.
//!
//! Run it with `cargo run -p ilp-stream-sim --features stack --example pay_per_request`.

use std::{error::Error, sync::Arc, time::Duration};

use ilp_stream_sim::stack::{
    Connector, Simulation, World,
    io::{CredentialOptions, Ratio, Server},
};

const PRICE: u64 = 1000;
const REQUESTS: u8 = 10;

/// Answers each request, which is one byte here, once it is paid for.
async fn serve(server: Server) -> Result<u64, Box<dyn Error + Send + Sync>> {
    let connection = server.accept().await.ok_or("the server has closed")?;
    let stream = connection.accept_stream().await.ok_or("the customer has left")?;
    let mut request = [0];
    while stream.read(&mut request).await? > 0 {
        stream.debit(PRICE).timeout(Duration::from_secs(10)).await?;
        stream.write_all(&request).await?;
    }
    Ok(stream.prepaid())
}

async fn shop(world: World) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (runtime, spread) = (world.runtime(), Ratio::new(995, 1000).ok_or("no ratio")?);
    let connector = Connector::builder().rate(spread).delay(Duration::from_millis(50));
    let connector = Arc::new(connector.start(runtime.clone())?);
    let server = connector.client("service").await?.server().listen()?;
    let credentials = server.credentials(&CredentialOptions::new())?;
    let service = world.host("service").spawn(serve(server.clone()));

    let connection = connector.client("customer").await?.open_connection(&credentials).await?;
    let stream = connection.open_stream().await?;
    stream.pay_up_to(20 * PRICE)?; // The service can take no more than this.
    for request in 0..REQUESTS {
        let began = runtime.now();
        stream.write_all(&[request]).await?;
        stream.read(&mut [0]).await?;
        println!("request {request} took {:?}", runtime.now().saturating_duration_since(began));
    }
    let sent = connection.close().await?.sent;
    let left = service.await.ok_or("the service was killed")??;
    println!("the customer sent {sent}, and {left} of what arrived is left unspent");
    assert_eq!(connector.books().delivered, u128::from(u64::from(REQUESTS) * PRICE + left));
    Ok(())
}

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    Simulation::new(1).run(shop)?
}
