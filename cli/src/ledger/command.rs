//! `ilp-stream ledger`: totals, the export, the feed, and voiding by hand.

use std::io;

use ilp_stream_ledger::{BookingId, Cursor, Ledger};
use serde_json::json;

use super::{
    LedgerArg, cannot_use,
    follow::{Format, follow},
    payments,
    report::{self, ReadError},
};
use crate::{failure::Failure, input, output::Output, signals::Signals};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A SQLite file or a postgres:// URL
    #[arg(long, value_name = "PATH_OR_URL", env = "ILP_STREAM_LEDGER", hide_env_values = true)]
    ledger: LedgerArg,
    /// Export every packet as CSV; with --json, as `packet` events. With --payments or --doubts,
    /// export those
    #[arg(long)]
    csv: bool,
    /// List the payments of `pay --id`, with their state, totals and doubts
    #[arg(long, conflicts_with = "void")]
    payments: bool,
    /// List the packets of those payments that are in doubt
    #[arg(long, conflicts_with_all = ["void", "payments"])]
    doubts: bool,
    /// Mark these packets void, once you know that they were never paid
    #[arg(long, value_name = "CONDITION", num_args = 1.., value_delimiter = ',')]
    #[arg(conflicts_with = "csv", value_parser = booking)]
    void: Vec<BookingId>,
    /// Print what has happened, and then what happens, until a signal comes
    #[arg(long, conflicts_with_all = ["void", "payments", "doubts"])]
    follow: bool,
    /// Follow from after the event with this cursor
    #[arg(long, value_name = "CURSOR", requires = "follow", value_parser = cursor)]
    after: Option<Cursor>,
    /// Follow only this tag
    #[arg(long, requires = "follow")]
    tag: Option<String>,
}

/// It may still be in the quotes that it had in JSON or CSV.
fn cursor(text: &str) -> Result<Cursor, ilp_stream_ledger::Error> {
    input::trim(text).trim_matches('"').parse()
}

fn booking(text: &str) -> Result<BookingId, &'static str> {
    input::trim(text)
        .parse()
        .map_err(|_| "expected a condition of 64 hex digits, as --csv prints it")
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let ledger = args.ledger.open().await?;
    let format = match (output.is_json(), args.csv) {
        (true, _) => Format::Json,
        (false, true) => Format::Csv,
        (false, false) => Format::Lines,
    };
    let reported = if !args.void.is_empty() {
        void(&ledger, &args.void, output).await
    } else if args.payments {
        payments::list(&ledger, format).await
    } else if args.doubts {
        payments::list_doubts(&ledger, format).await
    } else if args.follow {
        follow_until_signal(&ledger, &args, format, Signals::catch()?).await
    } else if args.csv {
        report::packets(&ledger, output).await
    } else {
        report::totals(&ledger, output).await
    };
    match reported {
        Ok(()) => Ok(()),
        Err(ReadError::Ledger(error)) => Err(cannot_use(ledger.location(), &error)),
        Err(ReadError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(ReadError::Output(error)) => {
            Err(Failure::new(format_args!("cannot write the report: {error}")))
        }
    }
}

async fn follow_until_signal(
    ledger: &Ledger,
    args: &Args,
    format: Format,
    mut signals: Signals,
) -> Result<(), ReadError> {
    let feed = args
        .tag
        .iter()
        .fold(ledger.feed().after(args.after), |feed, tag| feed.tag(input::trim(tag)));
    tokio::select! {
        () = signals.next() => Ok(()),
        ended = follow(feed, format) => ended,
    }
}

async fn void(ledger: &Ledger, given: &[BookingId], output: Output) -> Result<(), ReadError> {
    let marked = ledger.void(given).await?;
    output.line(format_args!("marked {} of {} packets void", marked.len(), given.len()));
    let passed_over = given.iter().filter(|booking| !marked.contains(&booking.condition()));
    let passed_over: Vec<_> = passed_over.map(BookingId::to_string).collect();
    for name in &passed_over {
        output.note(format_args!("warning: {name} is not in this ledger, or was void already"));
    }
    let fields =
        json!({ "voided": marked.len(), "given": given.len(), "passed_over": passed_over });
    output.event("done", fields);
    Ok(())
}
