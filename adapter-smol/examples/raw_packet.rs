//! One raw Prepare over BTP, with no STREAM inside it.

use std::{error::Error, time::Duration};

use ilp::{
    Asset, Client, Fulfill, Fulfillment, Link, Prepare,
    link::{BtpListener, BtpListenerConfig, LinkConfig},
};
use ilp_stream_smol as ilp;

/// Whoever knows this can claim the money.
const PREIMAGE: Fulfillment = Fulfillment::new([7; 32]);

async fn send(url: &str) -> Result<(), Box<dyn Error>> {
    let link = LinkConfig::new(url)?.token("open-sesame").open(ilp::runtime()).await?;
    let builder =
        Client::builder(ilp::runtime()).account("test.alice".parse()?, Asset::new("USD", 2));
    let client = builder.open(link).await?;

    let prepare = Prepare {
        destination: "test.bob".parse()?,
        amount: 100,
        condition: ilp::condition_of(&PREIMAGE),
        expires_at: ilp::runtime().timestamp().saturating_add(Duration::from_secs(30)),
        data: "ping".into(),
    };
    // `ilp::send_packet` does the same on the link that the environment names.
    let Fulfill { fulfillment, data } = client.send_packet(prepare).await?;
    assert_eq!((fulfillment, &data[..]), (PREIMAGE, &b"pong"[..]));
    println!("the packet was fulfilled, with {data:?}");
    Ok(())
}

async fn answer(listener: BtpListener) {
    let Ok((link, _)) = listener.accept().await else { return };
    while let Some(incoming) = link.receive().await {
        let (_prepare, responder) = incoming.into_parts();
        responder.respond(Fulfill { fulfillment: PREIMAGE, data: "pong".into() }.into());
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    smol::block_on(async {
        let config = BtpListenerConfig::new("127.0.0.1:0".parse()?).token("open-sesame");
        let listener = BtpListener::bind(ilp::runtime(), config).await?;
        let url = format!("btp+ws://{}", listener.local_addr());
        let _peer = smol::spawn(answer(listener));
        send(&url).await
    })
}
