//! `settle`: tells the journals what became of the packets in doubt that `pay` could not settle.

mod findings;
mod statement;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    fmt::Display,
    path::{Path, PathBuf},
    time::SystemTime,
};

use ilp_stream_ledger::{Error, ErrorKind, Ledger, Payment, PaymentJournal, PaymentState};
use ilp_stream_tokio::{Condition, Settlement, Timestamp, journal::Record, runtime};
use serde_json::{Value, json};

use self::findings::{Findings, Verdict};
use crate::{
    amount::{Amount, units_of},
    doubts::Doubts,
    failure::Failure,
    input,
    ledger::{LedgerArg, cannot_use, payments, text::quoted},
    output::Output,
    table::Table,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream settle --ledger payouts.db --id may-bob --received-total 11.50EUR
  ilp-stream settle --ledger payouts.db --paid paid.txt --unpaid rejected.txt
  ilp-stream settle --ledger payouts.db --id may-bob --abandon

Run the same `pay` first: it settles by itself whatever the receiver can tell.

A FILE has a condition on each line, and perhaps after it what arrived, in the receiver's base
units. Or it is an export of `ledger --csv` or `ledger --doubts --csv`. `-` is stdin. A packet
that no FILE names stays in doubt. Afterwards the same `pay` sends what was not paid.";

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
    /// What the receiver says that this payment has delivered in all, in its own asset
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true, requires = "id")]
    #[arg(conflicts_with_all = ["paid", "unpaid"])]
    received_total: Option<Amount>,
    /// Free the money that the receiver says never arrived, to be sent again. A receiver that
    /// lies is then paid twice
    #[arg(long)]
    trust_receiver: bool,
    /// End the payment for good. Its totals and doubts stay on record
    #[arg(long, requires = "id")]
    abandon: bool,
    /// It is known only so that its error can give the upgrade step.
    #[arg(long, hide = true)]
    rest_unpaid: bool,
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    if args.rest_unpaid {
        return Err(Failure::usage(NO_REST_UNPAID));
    } else if args.paid.is_some() && args.paid == args.unpaid {
        return Err(Failure::usage("give --paid and --unpaid a file each"));
    } else if args.paid == args.unpaid
        && !(args.received_total.is_some() || args.trust_receiver || args.abandon)
    {
        return Err(Failure::usage(
            "give --paid FILE, --unpaid FILE, --received-total, --trust-receiver or --abandon",
        ));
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
        (Some(_), [payment]) => settle(&ledger, payment, &findings, &args, output).await?,
        _ => settle_all(&ledger, &payments, &findings, &args, output).await?,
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
        in_doubt.extend((payment.history().totals().in_doubt > 0).then_some(payment));
    }
    Ok(in_doubt)
}

fn read(path: &Path, verdict: Verdict, findings: &mut Findings<'_>) -> Result<(), Failure> {
    let refusal = |why: &dyn Display| {
        Failure::usage(format_args!("cannot use {}, so nothing was settled: {why}", path.display()))
    };
    let table = input::open(path).and_then(Table::new).map_err(|why| refusal(&why))?;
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
    args: &Args,
    output: Output,
) -> Result<Value, Failure> {
    let (mut settled, mut left, mut failure) = (0, 0, None);
    for payment in payments {
        let records = || payment.history().open_records();
        let is_freed = |record: &Record| args.trust_receiver && record.receiver_says.is_some();
        let named =
            records().filter(|it| findings.of(it.condition).is_some() || is_freed(it)).count();
        left += records().len();
        if named > 0 {
            match settle(ledger, payment, findings, args, output).await {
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

/// Settles one payment's doubts, prints it, and gives the fields of its event.
async fn settle(
    ledger: &Ledger,
    payment: &Payment,
    findings: &Findings<'_>,
    args: &Args,
    output: Output,
) -> Result<Value, Failure> {
    let cannot_settle = |error: Error| {
        let message = format!("cannot settle {}: {error}", quoted(payment.id()));
        match error.kind() {
            ErrorKind::Invalid => Failure::usage(message),
            _ => Failure::new(message).retryable(error.is_retryable()),
        }
    };
    let total = args.received_total.as_ref().map(|total| received(total, payment)).transpose()?;
    let mut journal = ledger.existing_journal(payment.id()).await.map_err(cannot_settle)?;
    let records: Vec<_> = journal.payment().history().open_records().collect();
    let named = records.iter().filter_map(|it| Some((it.condition, findings.of(it.condition)?)));
    journal.settle(named).await.map_err(cannot_settle)?;
    if let Some(total) = total {
        journal.settle_total(total).await.map_err(cannot_settle)?;
    }
    let open_so_far = open_conditions(journal.payment());
    if args.trust_receiver {
        journal.trust_receiver().await.map_err(cannot_settle)?;
    }
    if args.abandon {
        journal.abandon().await.map_err(cannot_settle)?;
    }

    let (payment, open) = (journal.payment(), open_conditions(journal.payment()));
    let closed = records.into_iter().filter(|record| !open.contains(&record.condition));
    let (unpaid, paid): (Vec<_>, Vec<_>) = closed.partition(|Record { condition, .. }| {
        open_so_far.contains(condition) || findings.of(*condition) == Some(Settlement::Unpaid)
    });
    let ours = payment.intent().is_priced().then(|| payment.intent().asset());
    output.row("payment", quoted(payment.id()));
    let mut fields = payments::fields(payment);
    for (name, group) in [("paid", paid), ("unpaid", unpaid)] {
        let amount: u64 = group.iter().map(|record| record.amount).sum();
        output.row(name, format_args!("{} in {} packets", units_of(amount, ours), group.len()));
        fields[name] = amount.to_string().into();
        fields[format!("{name}_packets")] = group.len().into();
    }
    output.row("in doubt", units_of(payment.history().totals().in_doubt, ours));
    Doubts::of(payment).print(payment.intent().asset(), output);
    output.row("next", next_step(payment, total.is_some()));
    Ok(fields)
}

/// The total in the receiver's base units.
fn received(total: &Amount, payment: &Payment) -> Result<u64, Failure> {
    match (total, payment.history().receiver_asset()) {
        (Amount::BaseUnits(units), _) => Ok(*units),
        (_, Some(theirs)) => total.in_base_units(theirs),
        (_, None) => Err(Failure::usage("the receiver has not named its asset to this payment")
            .hint("give --received-total in its base units")),
    }
}

fn open_conditions(payment: &Payment) -> BTreeSet<Condition> {
    payment.history().open_records().map(|record| record.condition).collect()
}

fn next_step(payment: &Payment, had_total: bool) -> String {
    let records = || payment.history().open_records();
    let expiry = records().map(|it| it.expires_at.saturating_add(PaymentJournal::CLOCK_MARGIN));
    let expiry = expiry.max().filter(|&expiry| had_total && expiry > runtime().timestamp());
    match (payment.state(), expiry) {
        (PaymentState::Complete, _) => "nothing, since the payment is complete".into(),
        (PaymentState::Abandoned, _) => "nothing, since the payment is abandoned".into(),
        (PaymentState::InDoubt, _) if records().any(|it| it.receiver_says.is_some()) => {
            "--trust-receiver if you trust it, or else look these up in your connector's log".into()
        }
        (PaymentState::InDoubt, Some(expiry)) => {
            format!("get the total again after {expiry}, when these can no longer arrive")
        }
        (PaymentState::InDoubt, None) => "look these packets up in your connector's log".into(),
        _ => "the same `pay`, which sends the rest".into(),
    }
}
