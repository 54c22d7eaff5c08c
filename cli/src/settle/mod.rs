//! `settle`: tells the journals what became of the packets that are in doubt.

mod findings;
mod statement;
#[cfg(test)]
mod tests;

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use ilp_stream_ledger::{Error, Ledger, Payment, PaymentState};
use ilp_stream_tokio::{Settlement, Timestamp, runtime};
use serde_json::{Value, json};

use self::findings::{Findings, Verdict};
use crate::{
    amount::units_of,
    doubts::Doubts,
    failure::Failure,
    input,
    ledger::{LedgerArg, cannot_use, payments, text::quoted},
    output::Output,
    table::Table,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream ledger --ledger shop.db --csv > arrived.csv        (at the receiver)
  ilp-stream settle --ledger payouts.db --paid arrived.csv
  ilp-stream settle --ledger payouts.db --id may-bob --unpaid rejected.txt

A FILE has a condition on each line, and perhaps after it what arrived, in the receiver's base
units. Or it is an export of `ledger --csv` or `ledger --doubts --csv`. `-` is stdin. A doubt that
no FILE names stays one. Afterwards the same `pay` sends what was not paid.";

const NO_REST_UNPAID: &str = "--rest-unpaid is gone, since what a file leaves out may have been \
    paid; look up what `ledger --doubts` lists, and name what was not paid with --unpaid FILE";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A SQLite file or a postgres:// URL
    #[arg(long, value_name = "PATH_OR_URL", env = "ILP_STREAM_LEDGER", hide_env_values = true)]
    ledger: LedgerArg,
    /// Settle only the payment that `pay` was given this id for [default: every payment]
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = input::payment_id)]
    id: Option<String>,
    /// The packets that were paid
    #[arg(long, value_name = "FILE")]
    paid: Option<PathBuf>,
    /// The packets that expired unpaid. Their money is sent again
    #[arg(long, value_name = "FILE")]
    unpaid: Option<PathBuf>,
    /// It is known only so that its error can give the upgrade step.
    #[arg(long, hide = true)]
    rest_unpaid: bool,
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    if args.rest_unpaid {
        return Err(Failure::usage(NO_REST_UNPAID));
    } else if args.paid == args.unpaid {
        return Err(Failure::usage("give --paid FILE or --unpaid FILE, or a file for each"));
    }
    let ledger = args.ledger.open().await?;
    let payments = payments_to_settle(&ledger, args.id.as_deref()).await?;
    let mut findings = Findings::new(payments.iter().map(Payment::history));
    if let Some(path) = &args.paid {
        read(path, Verdict::Paid, &mut findings)?;
    }
    if let Some(path) = &args.unpaid {
        read(path, Verdict::Unpaid(saved_at(path)), &mut findings)?;
    }
    let done = match (&args.id, &payments[..]) {
        (Some(_), [payment]) => settle(&ledger, payment, &findings, output).await?,
        _ => settle_all(&ledger, &payments, &findings, output).await?,
    };
    output.event("done", done);
    Ok(())
}

/// The payment `id`, or else all that are in doubt.
async fn payments_to_settle(ledger: &Ledger, id: Option<&str>) -> Result<Vec<Payment>, Failure> {
    let cannot_use = |error| cannot_use(ledger.location(), &error);
    if let Some(id) = id {
        let payment = ledger.payment(id).await.map_err(cannot_use)?.ok_or_else(|| {
            Failure::usage(format_args!("the ledger has no payment with the id {}", quoted(id)))
        })?;
        return Ok(vec![payment]);
    }
    let (mut all, mut in_doubt) = (ledger.payments().await.map_err(cannot_use)?, Vec::new());
    while let Some(payment) = all.next().await.map_err(cannot_use)? {
        in_doubt.extend((payment.state() == PaymentState::InDoubt).then_some(payment));
    }
    Ok(in_doubt)
}

fn read(path: &Path, verdict: Verdict, findings: &mut Findings<'_>) -> Result<(), Failure> {
    let refusal = |why: &dyn Display| {
        Failure::usage(format_args!("cannot use {}, so nothing was settled: {why}", path.display()))
    };
    let file: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(|why| refusal(&why))?),
    };
    let table = Table::new(file).map_err(|why| refusal(&why))?;
    statement::read(table, |claim| findings.add(&claim, verdict))
        .map_err(|why| refusal(&why).hint("`ilp-stream settle --help` has the forms of a file"))
}

/// A file knows nothing of what happened after it was saved. A pipe is taken to be from now.
fn saved_at(path: &Path) -> Timestamp {
    let saved = path.metadata().ok().filter(|it| it.is_file()).and_then(|it| it.modified().ok());
    let since_1970 = saved.and_then(|saved| saved.duration_since(SystemTime::UNIX_EPOCH).ok());
    let now = runtime().timestamp();
    since_1970.map_or(now, |it| Timestamp::from_unix_millis(0).saturating_add(it).min(now))
}

/// A payment that cannot be settled, such as one that is running, holds up no other.
async fn settle_all(
    ledger: &Ledger,
    payments: &[Payment],
    findings: &Findings<'_>,
    output: Output,
) -> Result<Value, Failure> {
    let (mut settled, mut left, mut failure) = (0, 0, None);
    for payment in payments {
        let records = || payment.history().open_records();
        let named = records().filter_map(|it| findings.of(it.condition)).count();
        left += records().len();
        if named > 0 {
            match settle(ledger, payment, findings, output).await {
                Ok(fields) => {
                    (settled, left) = (settled + 1, left - named);
                    output.event("payment", fields);
                }
                Err(next) => failure = failure.or(Some(next)),
            }
        }
    }
    output.row("in all", format_args!("{settled} payments changed; {left} packets stay in doubt"));
    let counts = json!({ "payments": settled, "doubts": left });
    failure.map_or(Ok(counts.clone()), |failure| Err(failure.fields(counts)))
}

/// Settles one payment's doubts, all or none, prints it, and gives the fields of its event.
async fn settle(
    ledger: &Ledger,
    payment: &Payment,
    findings: &Findings<'_>,
    output: Output,
) -> Result<Value, Failure> {
    let cannot_settle = |error: Error| {
        Failure::new(format_args!("cannot settle {}: {error}", quoted(payment.id())))
            .retryable(error.is_retryable())
    };
    let mut journal = ledger.existing_journal(payment.id()).await.map_err(cannot_settle)?;
    let records = journal.payment().history().open_records();
    let settled: Vec<_> = records.filter_map(|it| Some((it, findings.of(it.condition)?))).collect();
    let settlements = settled.iter().map(|(record, settlement)| (record.condition, *settlement));
    journal.settle(settlements).await.map_err(cannot_settle)?;

    let (payment, ours) = (journal.payment(), payment.intent().asset());
    output.row("payment", quoted(payment.id()));
    let mut fields = payments::fields(payment);
    let (unpaid, paid): (Vec<_>, Vec<_>) =
        settled.into_iter().partition(|(_, it)| *it == Settlement::Unpaid);
    for (name, group) in [("paid", paid), ("unpaid", unpaid)] {
        let amount: u64 = group.iter().map(|(record, _)| record.amount).sum();
        output
            .row(name, format_args!("{} in {} packets", units_of(amount, Some(ours)), group.len()));
        fields[name] = amount.to_string().into();
        fields[format!("{name}_packets")] = group.len().into();
    }
    output.row("in doubt", units_of(payment.history().totals().in_doubt, Some(ours)));
    Doubts::of(payment).print(ours, output);
    let next = match payment.state() {
        PaymentState::Complete => "nothing, since the payment is complete",
        PaymentState::InDoubt => "look these packets up in your connector's log",
        _ => "the same `pay`, which sends the rest",
    };
    output.row("next", next);
    Ok(fields)
}
