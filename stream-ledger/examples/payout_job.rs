//! A wallet's payout job that can be killed and run again. Here it dies in the middle of its second
//! payout, and a second run finishes the list without paying anything twice.

use std::{error::Error, path::Path, sync::Arc, time::Duration};

use ilp_stream_ledger::{Intent, Ledger, PaymentJournal};
use ilp_stream_sim::stack::Connector;
use ilp_stream_tokio::{
    self as ilp, Client, Config, CredentialOptions, Credentials, Order, Settlement,
};
use tokio::{runtime::Runtime, time::sleep};

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const PAYOUTS: [(&str, u64); 3] = [("may-ana", 1200), ("may-ben", 25_000), ("may-cai", 1800)];
/// No crash leaves more than this in doubt.
const MAX_IN_FLIGHT: u64 = 2000;
const PACKET_EXPIRY: Duration = Duration::from_secs(3);

/// The whole job. It keeps no state of its own, so running it again is all that a restart takes.
async fn run_job(books: &Path, connector: &Connector, payees: &[Credentials]) -> Result {
    let ledger = Ledger::open(books).await?;
    let config = Config::new().max_amount_in_flight(MAX_IN_FLIGHT).packet_expiry(PACKET_EXPIRY);
    let wallet =
        Client::builder(ilp::runtime()).config(config).open(connector.link("wallet")).await?;
    for ((id, amount), payee) in PAYOUTS.into_iter().zip(payees) {
        let order = Order::deliver(amount);
        let intent = Intent::new(payee.address().as_str(), order.goal(), wallet.asset());
        let mut journal = ledger.journal(id, &intent).await?;
        settle_doubts(&mut journal, connector).await?;
        let totals = wallet.pay_journalled(payee, order, journal).await?.totals();
        println!("{id}: {} delivered", totals.delivered);
    }
    Ok(())
}

/// Looks up what a crash has left open in the connector's books, once none of it can be paid any more.
async fn settle_doubts(journal: &mut PaymentJournal, connector: &Connector) -> Result {
    let records: Vec<_> = journal.payment().history().open_records().collect();
    let Some(last_expiry) = records.iter().map(|record| record.expires_at).max() else {
        return Ok(());
    };
    println!("{}: settling {} packets in doubt", journal.payment().id(), records.len());
    sleep(
        last_expiry.saturating_duration_since(ilp::runtime().timestamp()) + Duration::from_secs(1),
    )
    .await;
    // This connector runs in our own process, so our clock is its clock.
    let connector_time = ilp::runtime().timestamp();
    let settlements = records.iter().map(|record| match connector.transfer(record.condition) {
        Some(paid) => (record.condition, Settlement::Delivered(paid.delivered)),
        None => (record.condition, Settlement::Unpaid),
    });
    Ok(journal.settle_as_of(connector_time, settlements).await?)
}

fn main() -> Result {
    // The connector and the payees' bank outlive the job.
    let world = Runtime::new()?;
    let (connector, bank) = world.block_on(async {
        let connector = Connector::builder().max_packet(500).delay(Duration::from_millis(10));
        let connector = Arc::new(connector.start(ilp::runtime())?);
        let bank = connector.client("bank").await?.server().stateless().listen()?;
        Result::Ok((connector, bank))
    })?;
    let payees = PAYOUTS.map(|(id, _)| bank.credentials(&CredentialOptions::new().tag(id)));
    let payees = payees.into_iter().collect::<std::result::Result<Vec<_>, _>>()?;
    let folder = tempfile::tempdir()?;
    let books = folder.path().join("payouts.db");
    world.block_on(Ledger::create(&books))?;

    // Dropping its runtime stops the job as a kill would: nothing more is written.
    let doomed = Runtime::new()?;
    let (job_books, job_connector, job_payees) = (books.clone(), connector.clone(), payees.clone());
    let job = doomed.spawn(async move { run_job(&job_books, &job_connector, &job_payees).await });
    while connector.books().sent < 10_000 && !job.is_finished() {
        std::thread::sleep(Duration::from_millis(1));
    }
    drop(doomed);
    println!("the job dies, having paid {}", connector.books().sent);

    Runtime::new()?.block_on(run_job(&books, &connector, &payees))?;
    let ordered: u64 = PAYOUTS.iter().map(|(_, amount)| amount).sum();
    assert_eq!(
        (connector.books().sent, connector.books().delivered),
        (ordered.into(), ordered.into())
    );
    Ok(())
}
