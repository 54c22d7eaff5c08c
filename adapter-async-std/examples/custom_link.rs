//! A link of your own: one function from a Prepare to its reply.

use std::error::Error;

use ilp::{
    Asset, Client, CredentialOptions, Link, Order, Prepare, Reject, Reply,
    link::{MemoryLink, SendError},
    packet::{
        AmountTooLarge,
        ildcp::{self, Account},
    },
};
use ilp_stream_async_std as ilp;

const MAX_PACKET: u64 = 1000;

/// A tiny connector. It gives its client an address, limits packets and keeps 0.5% of each.
struct Switch {
    client: Account,
    next_hop: MemoryLink,
}

impl Link for Switch {
    async fn send(&self, mut prepare: Prepare) -> Result<Reply, SendError> {
        if ildcp::is_request(&prepare) {
            return Ok(self.client.to_fulfill().into());
        }
        if prepare.amount > MAX_PACKET {
            let details = AmountTooLarge { received: prepare.amount, maximum: MAX_PACKET };
            return Ok(Reject::from(details).into());
        }
        prepare.amount -= prepare.amount / 200;
        // An error of your own must say whether the Prepare may have left: see `SendError`.
        self.next_hop.send(prepare).await
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    async_std::task::block_on(async {
        let (usd, (next_hop, far)) = (Asset::new("USD", 2), MemoryLink::pair());
        let bob = Client::builder(ilp::runtime()).account("test.bob".parse()?, usd.clone());
        let server = bob.open(far).await?.server().stateless().listen()?;

        let switch = Switch { client: Account::new("test.alice".parse()?, usd), next_hop };
        let alice = ilp::client(switch).await?;
        let credentials = server.credentials(&CredentialOptions::new())?;
        let totals = alice.pay(&credentials, Order::send(10_000)).await?.totals();

        assert_eq!((totals.sent, server.close().await.received), (10_000, totals.delivered.into()));
        assert!((9950..10_000).contains(&totals.delivered));
        println!("{} sent {} and delivered {}", alice.address(), totals.sent, totals.delivered);
        Ok(())
    })
}
