//! `ilp-stream ledger`: totals, the export, the feed, and voiding by hand.

use std::io;

use ilp_stream_ledger::{BookingId, Cursor, ErrorKind, InvoiceStatus, Ledger};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::{
    LedgerArg, cannot_use,
    follow::{End, follow},
    listing::{Format, Listing, ReadError},
    payments, report,
};
use crate::{
    failure::Failure,
    input,
    output::{Output, reader_gone},
    signals::Signals,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A SQLite file or a postgres:// URL
    #[arg(long, value_name = "PATH_OR_URL", env = "ILP_STREAM_LEDGER", hide_env_values = true)]
    ledger: LedgerArg,
    /// Export every packet as CSV; with --json, as `packet` events. With --invoices, --payments or
    /// --doubts, export those
    #[arg(long)]
    csv: bool,
    /// List the payments of `pay --id`, with their state, totals and doubts
    #[arg(long, conflicts_with = "void")]
    payments: bool,
    /// List the packets of those payments that are in doubt
    #[arg(long, conflicts_with_all = ["void", "payments"])]
    doubts: bool,
    /// List the invoices
    #[arg(long, conflicts_with_all = ["void", "payments", "doubts", "follow"])]
    invoices: bool,
    /// List only the invoices that are open, paid, expired or cancelled
    #[arg(long, requires = "invoices", value_parser = status)]
    status: Option<InvoiceStatus>,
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
    /// End once all that had happened at the start is printed
    #[arg(long, requires = "follow")]
    until_now: bool,
    /// Leave the past out
    #[arg(long, requires = "follow", conflicts_with_all = ["after", "until_now"])]
    from_now: bool,
    /// Follow only this tag
    #[arg(long, requires = "follow")]
    tag: Option<String>,
}

/// It may still be in the quotes that it had in JSON or CSV.
fn cursor(text: &str) -> Result<Cursor, ilp_stream_ledger::Error> {
    input::trim(text).trim_matches('"').parse()
}

fn status(text: &str) -> Result<InvoiceStatus, ilp_stream_ledger::Error> {
    input::trim(text).parse()
}

fn booking(text: &str) -> Result<BookingId, &'static str> {
    input::trim(text)
        .parse()
        .map_err(|_| "expected a condition of 64 hex digits, as --csv prints it")
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let ledger = args.ledger.open().await?;
    let listing = &mut Listing::new(match (output.is_json(), args.csv) {
        (true, _) => Format::Json,
        (false, true) => Format::Csv,
        (false, false) => Format::Lines,
    });
    let reported = if !args.void.is_empty() {
        void(&ledger, &args.void, output).await
    } else if args.payments {
        payments::list(&ledger, listing).await
    } else if args.doubts {
        payments::list_doubts(&ledger, listing).await
    } else if args.invoices {
        report::invoices(&ledger, args.status, listing).await
    } else if args.follow {
        let mut signals = Signals::catch()?;
        // A cursor that is wrong from the start is wrong usage.
        match ledger.feed().after(args.after).try_next().await {
            Err(error) if error.kind() == ErrorKind::Invalid => return Err(Failure::usage(error)),
            _ => {}
        }
        tokio::select! {
            _ = signals.next() => return Ok(()),
            () = reader_gone() => return Ok(()),
            ended = follow_as_asked(&ledger, &args, listing) => ended,
        }
    } else if args.csv {
        report::packets(&ledger, listing).await
    } else {
        report::totals(&ledger, listing).await
    };
    match reported.and(listing.out.flush().await.map_err(ReadError::from)) {
        Ok(()) => Ok(()),
        Err(ReadError::Ledger(error)) if args.follow && error.kind() == ErrorKind::Invalid => {
            Err(Failure::new(format_args!("the ledger was restored or replaced: {error}")))
        }
        Err(ReadError::Ledger(error)) => Err(cannot_use(ledger.location(), &error)),
        Err(ReadError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(ReadError::Output(error)) => {
            Err(Failure::new(format_args!("cannot write the report: {error}")))
        }
    }
}

async fn follow_as_asked(
    ledger: &Ledger,
    args: &Args,
    listing: &mut Listing,
) -> Result<(), ReadError> {
    let start = if args.from_now { ledger.latest_cursor().await? } else { args.after };
    let end = if args.until_now { End::At(ledger.latest_cursor().await?) } else { End::Never };
    let feed = args.tag.iter().fold(ledger.feed().after(start), |it, tag| it.tag(input::trim(tag)));
    let followed = follow(feed, end, listing).await;
    // Here a signal can still end the wait for a stdout that is full.
    followed.and(listing.out.flush().await.map_err(ReadError::from))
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
