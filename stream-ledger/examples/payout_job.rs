//! A wallet's payout job that can be killed and run again. Here it dies in the middle of a payout,
//! and a second run finishes the list without paying anything twice.

use std::{error::Error, path::Path, sync::Arc, time::Duration};

use ilp_stream_ledger::{
    Ledger,
    payouts::{Payout, Payouts},
};
use ilp_stream_sim::stack::Connector;
use ilp_stream_tokio::{CredentialOptions, Credentials, Order};
use tokio::runtime::Runtime;

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;
type Row = (&'static str, Credentials, u64);

const PAYOUTS: [(&str, u64); 3] = [("may-ana", 1200), ("may-ben", 25_000), ("may-cai", 1800)];

/// The whole job. It keeps no state of its own, so running it again is all that a restart takes.
async fn run_job(books: &Path, connector: &Connector, rows: Vec<Row>) -> Result {
    let (ledger, wallet) = (Ledger::open(books).await?, connector.client("wallet").await?);
    let payouts =
        rows.into_iter().map(|(id, to, cents)| Payout::new(id, to, Order::deliver(cents)));
    // The bank is our own, so its word that a packet never came may free that money.
    let mut run = Payouts::new(&ledger, &wallet).trust_receiver(true).run(payouts);
    while let Some(outcome) = run.next().await {
        println!("{outcome}, with {} sent in this run", outcome.sent_now);
    }
    Ok(())
}

fn main() -> Result {
    // The connector and the payees' bank outlive the job.
    let (world, folder) = (Runtime::new()?, tempfile::tempdir()?);
    let books = folder.path().join("payouts.db");
    let (connector, bank, _bookkeeper) = world.block_on(async {
        Ledger::create(&books).await?;
        let connector = Connector::builder().max_packet(500).delay(Duration::from_millis(10));
        let connector = Arc::new(connector.start(ilp_stream_tokio::runtime())?);
        let bookkeeper = Ledger::create(folder.path().join("bank.db")).await?.bookkeeper();
        let bookkeeper = bookkeeper.start().await?;
        let bank = bookkeeper.attach(connector.client("bank").await?.server().stateless());
        Result::Ok((connector, bank.listen()?, bookkeeper))
    })?;
    let row = |(id, cents)| Ok((id, bank.credentials(&CredentialOptions::new().tag(id))?, cents));
    let rows = PAYOUTS.into_iter().map(row).collect::<Result<Vec<Row>>>()?;

    // Dropping its runtime stops the job as a kill would: nothing more is written.
    let doomed = Runtime::new()?;
    let (job_books, job_connector, job_rows) = (books.clone(), connector.clone(), rows.clone());
    let job = doomed.spawn(async move { run_job(&job_books, &job_connector, job_rows).await });
    while connector.books().sent < 10_000 && !job.is_finished() {
        std::thread::sleep(Duration::from_millis(1));
    }
    drop(doomed);
    println!("the job dies, having paid {}", connector.books().sent);

    Runtime::new()?.block_on(run_job(&books, &connector, rows))?;
    let ordered: u64 = PAYOUTS.iter().map(|(_, amount)| amount).sum();
    assert_eq!(
        (connector.books().sent, connector.books().delivered),
        (ordered.into(), ordered.into())
    );
    Ok(())
}
