//! `pay --ledger --id`: a payment that can be killed and run again.

use std::{env, num::NonZero, path::PathBuf, sync::Arc, time::Instant};

use ilp_stream_ledger::{
    Ledger,
    payouts::{Payee, Payout, Payouts, Watch},
};
use ilp_stream_tokio::{ReceiptKey, Totals, spsp::PaymentPointer};
use tokio::sync::mpsc;

use super::{
    STOPPING, close,
    outcome::Outcome,
    progress::{Meter, status},
    terms::{Args, Request},
};
use crate::{
    destination::check_for_receipts,
    failure::Failure,
    input,
    ledger::LedgerArg,
    output::Output,
    signals::{Signals, Stop},
};

const LEDGER_VARIABLE: &str = "ILP_STREAM_LEDGER";
/// Each may hold a socket for its SPSP query, and its packets.
const MAX_JOBS: usize = 10_000;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Journal", group = clap::ArgGroup::new("journalled").multiple(false))]
pub(super) struct JournalArgs {
    /// Journal the payment under this id. The same command then continues it, and never pays twice
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = input::payment_id)]
    #[arg(group = "journalled")]
    pub(super) id: Option<String>,
    /// In place of DEST and an amount, pay each row of this CSV file under its id. `-` is stdin
    #[arg(long, value_name = "FILE", groups = ["journalled", "goal"])]
    #[arg(conflicts_with_all = ["destination", "incoming_payment"])]
    pub(super) batch: Option<PathBuf>,
    /// A SQLite file or a postgres:// URL, from `init`. With --id or --batch, ILP_STREAM_LEDGER will do
    #[arg(long, value_name = "PATH_OR_URL", requires = "journalled")]
    ledger: Option<LedgerArg>,
    /// How many rows of --batch to pay at once, from 1 to 10000 [default: 50]
    #[arg(long, value_name = "N", value_parser = jobs, conflicts_with = "destination")]
    pub(super) jobs: Option<usize>,
    /// Check the file of --batch and show its rows, but pay nothing. It opens the link to learn our asset
    #[arg(long, conflicts_with = "destination")]
    pub(super) dry_run: bool,
    /// Send money in doubt again if the receiver says that it never arrived. A receiver that lies is
    /// then paid twice
    #[arg(long)]
    pub(super) trust_receiver: bool,
    /// The Open Payments incoming payment that this pays. Its receivedAmount settles doubts, and
    /// later runs read it without this flag
    #[arg(long, value_name = "URL", requires = "id", value_parser = input::incoming_payment)]
    incoming_payment: Option<PaymentPointer>,
}

fn jobs(text: &str) -> Result<usize, &'static str> {
    let jobs = input::trim(text).parse().ok().map(NonZero::get).filter(|&jobs| jobs <= MAX_JOBS);
    jobs.ok_or("expected a number from 1 to 10000")
}

impl JournalArgs {
    pub(super) async fn open_ledger(&self) -> Result<Ledger, Failure> {
        let variable = env::var_os(LEDGER_VARIABLE)
            .filter(|it| !input::trim(&it.to_string_lossy()).is_empty());
        let location = self.ledger.clone().or(variable.map(LedgerArg::from)).ok_or_else(|| {
            let flag = if self.id.is_some() { "--id" } else { "--batch" };
            Failure::usage(format_args!("{flag} needs a ledger to keep the journal in"))
                .hint(format_args!("give --ledger PATH_OR_URL, or set {LEDGER_VARIABLE}"))
        })?;
        location.open().await
    }
}

/// The library's form of what a flag or a row asks for.
pub(super) fn payout(
    id: String,
    to: Payee,
    request: Request,
    receipts: Option<ReceiptKey>,
    incoming_payment: Option<PaymentPointer>,
) -> Result<Payout, Failure> {
    check_for_receipts(&to, receipts.as_ref())?;
    let expected = request.terms.receiver_asset.clone();
    let payout = Payout::in_assets(id, to, move |ours, theirs| Ok(request.order(ours, theirs)?));
    let payout = expected.into_iter().fold(payout, Payout::receiver_asset);
    let payout = receipts.into_iter().fold(payout, Payout::receipts);
    Ok(incoming_payment.into_iter().fold(payout, Payout::incoming_payment))
}

pub(super) async fn pay(
    id: &str,
    terms: Args,
    journal: &JournalArgs,
    signals: &mut Signals,
    output: Output,
) -> Result<(), Failure> {
    let (to, key) = (terms.destination.parse()?, terms.receipt_key());
    let incoming_payment = journal.incoming_payment.clone();
    let (watcher, mut attempts) = mpsc::unbounded_channel();
    let payout = payout(id.into(), to, terms.request()?, key.clone(), incoming_payment)?
        .watch(move |attempt| drop(watcher.send(attempt)));
    let queries = terms.destination.queries(&terms.link)?;
    let ledger = signals.or_interrupted(journal.open_ledger()).await?;

    // A payment that is complete needs no link, so the library opens it only when it must.
    let terms = Arc::new(terms);
    let connect = move || {
        let terms = terms.clone();
        async move { terms.open().await.map_err(Failure::into_cause) }
    };
    let payouts = Payouts::connecting(&ledger, connect).attempts(1).queries(queries);
    let mut run = payouts.trust_receiver(journal.trust_receiver).run([payout]);

    let (started, mut redraw) = (Instant::now(), super::progress::redraws(output));
    let mut shown = None::<(Meter, Watch)>;
    let ending = loop {
        tokio::select! {
            biased;
            Some(attempt) = attempts.recv() => {
                if shown.take().is_none() {
                    output.row("to", &attempt.receiver);
                }
                shown = Some((Meter::for_goal(output, attempt.goal), attempt));
            }
            ending = run.next() => break ending,
            stop = signals.next() => match stop {
                Stop::AtOnce => run.terminate(),
                Stop::InOrder => {
                    run.stop();
                    shown.iter().for_each(|(meter, _)| meter.note(STOPPING));
                }
            },
            _ = redraw.tick() => if let Some((meter, it)) = &mut shown {
                meter.show(|| status(&it.payment, it.goal, &it.asset));
            }
        }
    };
    let attempt = shown.map(|(_, attempt)| attempt);
    let theirs = attempt.as_ref().and_then(|attempt| attempt.payment.receiver_asset());
    let ending = ending.ok_or_else(|| Failure::interrupted().journalled())?;
    let failure = Failure::of_payout(&ending, theirs.as_ref(), &ledger);
    let payment = ending.payment.as_ref().filter(|payment| payment.intent().is_priced());
    let (payment, failure) = match (payment, failure) {
        (_, Some(failure)) if failure.is_usage() => return Err(failure),
        (Some(payment), failure) => (payment, failure),
        (None, failure) => {
            let totals = ending.report.as_ref().map_or(Totals::default(), |it| it.totals());
            let failure = failure.unwrap_or_else(|| Failure::new(&ending));
            return Err(failure.totals(totals).field("sent_now", ending.sent_now.to_string()));
        }
    };
    if attempt.is_none() {
        output.row("to", payment.intent().destination());
    }
    let outcome = Outcome::of_payout(&ending, payment, theirs, failure, started.elapsed());
    outcome.after(signals).conclude(key.as_ref(), output)?;
    if let Some(client) = run.client() {
        close(&client, signals).await;
    }
    Ok(())
}
