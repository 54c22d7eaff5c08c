//! A listener pays a podcast by the second, and a verifier credits it from receipts. The stream
//! outlives a restart of the receiver and a pause longer than its idle timeout.
//!
//! Run it with `cargo run -p ilp-stream-sim --example pay_per_second`.

use std::{collections::HashMap, error::Error, task::Poll, time::Duration};

use ilp_stream_sim::{
    Connector, Event, Network, Reach, Receiver, Site,
    stream::{
        self, Config, CredentialOptions, Ratio, Receipt, ReceiptKey, StreamId, Ticket, Verdict,
        packet::Asset,
    },
};

/// For one second, in the listener's billionths of a dollar. It is worth 2.5 of the podcast's units.
const PRICE: u64 = 2500;
const VERIFIER_SEED: [u8; 32] = [7; 32];

/// Totals by receipt nonce and stream.
type Totals = HashMap<([u8; 16], StreamId), u64>;

/// The podcast's books. They must outlive its process, as a database does, for receipts to keep rising.
#[derive(Default)]
struct Books(Totals);

impl Books {
    fn book(&mut self, ticket: &Ticket) -> Verdict {
        let Some(&nonce) = ticket.receipt_nonce() else { return Verdict::Accept };
        let totals = ticket.shares().iter().map(|share| {
            let total = self.0.entry((nonce, share.stream)).or_default();
            *total += share.amount;
            (share.stream, *total)
        });
        Verdict::AcceptWithTotals(totals.collect())
    }
}

/// Credits the increase of each total, so that a receipt which is shown twice counts once.
#[derive(Default)]
struct Verifier {
    best: Totals,
    credited: u64,
}

impl Verifier {
    fn show(&mut self, receipt: &Receipt) -> Result<(), Box<dyn Error>> {
        let total = ReceiptKey::derive(&VERIFIER_SEED, receipt.nonce()).verify(receipt)?;
        let best = self.best.entry((receipt.nonce(), receipt.stream())).or_default();
        self.credited += total.saturating_sub(*best);
        *best = total.max(*best);
        Ok(())
    }
}

/// Gives what the podcast received, and what the verifier credited.
fn listen() -> Result<(u64, u64), Box<dyn Error>> {
    let rate = Ratio::new(1, 1000).ok_or("no rate")?;
    let mut network = Network::builder(1)
        .assets(Asset::new("USD", 9), Asset::new("USD", 6))
        .connector(Connector::new().rate(rate).delay(Duration::from_millis(40)))
        .receiver(Receiver::server(Config::new().receive_max(u64::MAX).approval(true)))
        .build();
    let key = ReceiptKey::derive(&VERIFIER_SEED, [1; 16]);
    let credentials = network.issue(&CredentialOptions::new().receipts(key))?;
    // The listener keeps its end however long it pauses. The podcast forgets it after a minute.
    let listener =
        network.connect_with(Config::new().idle_timeout(None), &credentials, Reach::SendOnly);
    let Poll::Ready(id) = network.connection(listener).open_stream()? else {
        return Err("the first stream always opens at once".into());
    };

    let (mut books, mut verifier) = (Books::default(), Verifier::default());
    for second in 0..400 {
        if second == 30 {
            network.restart_receiver();
        }
        if !(60..360).contains(&second) {
            // An allowance carries each half unit over to the next second, where `pay` would lose it.
            network.connection(listener).pay_up_to(id, PRICE)?;
        }
        network.run_for(Duration::from_secs(1), |network, event| {
            if let Event::Connection(end, stream::Event::Ticket(_, ticket)) = event {
                let now = network.now_at(Site::Receiver);
                let decided =
                    network.connection(end).decide(now, ticket.id(), &books.book(&ticket));
                assert_eq!(decided, Ok(()));
            }
        })?;
        network
            .connection(listener)
            .receipt(id)
            .map_or(Ok(()), |receipt| verifier.show(receipt))?;
    }
    Ok((books.0.values().sum(), verifier.credited))
}

fn main() -> Result<(), Box<dyn Error>> {
    let (received, credited) = listen()?;
    println!(
        "100 seconds brought {received} millionths of a dollar, and receipts proved {credited}"
    );
    Ok(())
}

#[test]
fn every_second_is_paid_and_credited() {
    assert_eq!(listen().unwrap(), (250, 250));
}
