//! `settle`: what the receiver's books say of a journalled payment's doubts.

mod statement;
mod text;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use ilp_stream_ledger::{Payment, PaymentState};
use ilp_stream_tokio::{Settlement, Timestamp, journal::Record, packet::Printable, runtime};

use self::statement::Statement;
use crate::{
    amount::units_of,
    doubts::Doubts,
    failure::Failure,
    input,
    ledger::{LedgerArg, cannot_use, payments},
    output::Output,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream ledger --ledger shop.db --csv > arrived.csv        (at the receiver)
  ilp-stream settle --ledger payouts.db --id may-bob --paid arrived.csv --rest-unpaid

Then run the same `pay` again, which sends what was not paid.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A SQLite file or a postgres:// URL
    #[arg(long, value_name = "PATH_OR_URL", env = "ILP_STREAM_LEDGER", hide_env_values = true)]
    ledger: LedgerArg,
    /// The id that `pay` was given
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = input::payment_id)]
    id: String,
    /// A list of conditions, or a table with a `condition` column, such as the receiver's
    /// `ledger --csv`. Its `amount` and `status` columns then count too. `-` is stdin
    #[arg(long, value_name = "FILE")]
    paid: PathBuf,
    /// Take every doubt that FILE does not name as unpaid. FILE must be complete, and from after
    /// the packets expired, or their money is sent twice
    #[arg(long)]
    rest_unpaid: bool,
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let refusal = |why: String| {
        let path = args.paid.display();
        Failure::usage(format_args!("cannot use {path}, so nothing was settled: {why}"))
    };
    let text = read(&args.paid).map_err(refusal)?;
    let ledger = args.ledger.open().await?;
    let cannot_use = |error| cannot_use(ledger.location(), &error);
    let mut journal = ledger.existing_journal(&args.id).await.map_err(cannot_use)?;
    let history = journal.payment().history().clone();
    let statement = Statement::read(&text, &history).map_err(refusal)?;

    // The ledger refuses those that have yet to expire, and says how long that will take.
    let left_out = history.open_records().filter(|it| statement.of(it.condition).is_none());
    let last_expiry =
        left_out.map(|it| it.expires_at).max().filter(|&at| at <= runtime().timestamp());
    if args.rest_unpaid && last_expiry.is_some_and(|at| was_saved_before(&args.paid, at)) {
        return Err(refusal("it was saved before the packets that it leaves out had expired, so they may have arrived since".into())
        .hint("get the file from the receiver again"));
    }
    let rest = args.rest_unpaid.then_some(Settlement::Unpaid);
    let settled: Vec<_> = history
        .open_records()
        .filter_map(|record| Some((record, statement.of(record.condition).or(rest)?)))
        .collect();
    let settlements = settled.iter().map(|(record, settlement)| (record.condition, *settlement));
    journal.settle(settlements).await.map_err(|error| {
        Failure::new(format_args!("cannot settle \"{}\": {error}", Printable(&args.id)))
            .retryable(error.is_retryable())
    })?;

    let (unpaid, paid): (Vec<_>, Vec<_>) =
        settled.into_iter().partition(|(_, it)| *it == Settlement::Unpaid);
    report(journal.payment(), [("paid", &paid), ("unpaid", &unpaid)], output);
    Ok(())
}

fn read(path: &Path) -> Result<String, String> {
    if path == Path::new("-") {
        return text::read(io::stdin());
    }
    text::read(File::open(path).map_err(|error| error.to_string())?)
}

fn was_saved_before(path: &Path, time: Timestamp) -> bool {
    let since_1970 = Duration::from_millis(time.unix_millis().try_into().unwrap_or(0));
    let saved = path.metadata().ok().filter(|it| it.is_file()).and_then(|it| it.modified().ok());
    saved.is_some_and(|saved| saved < SystemTime::UNIX_EPOCH + since_1970)
}

fn report(payment: &Payment, groups: [(&str, &[(Record, Settlement)]); 2], output: Output) {
    let (ours, mut fields) = (payment.intent().asset(), payments::fields(payment));
    for (name, group) in groups {
        let amount: u64 = group.iter().map(|(record, _)| record.amount).sum();
        output
            .row(name, format_args!("{} in {} packets", units_of(amount, Some(ours)), group.len()));
        fields[name] = amount.to_string().into();
        fields[format!("{name}_packets")] = group.len().into();
    }
    output.row("in doubt", units_of(payment.history().totals().in_doubt, Some(ours)));
    Doubts::of(payment).print(ours, output);
    output.note(match payment.state() {
        PaymentState::Complete => "note: the payment is complete",
        PaymentState::InDoubt => {
            "note: the file does not name these packets; if it has all that arrived, add --rest-unpaid"
        }
        _ => "note: run the same `pay` again to send the rest",
    });
    output.event("done", fields);
}
