//! `pay`: one payment, or a file of them, watched to its end.

mod batch;
mod journal;
mod outcome;
mod progress;
pub(crate) mod quote;
mod terms;

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use ilp_stream_tokio::{Asset, Client, Goal, Payment, Totals};

pub(crate) use self::terms::Args as TermsArgs;
use self::{journal::JournalArgs, outcome::Outcome, progress::Meter, terms::Prepared};
use crate::{
    failure::Failure,
    link,
    output::Output,
    signals::{Signals, Stop},
    threads::spawning_on,
};

const USAGE: &str = "\
ilp-stream pay [OPTIONS] <--send <AMOUNT>|--deliver <AMOUNT>> <DEST>
       ilp-stream pay [OPTIONS] --batch <FILE> --ledger <PATH_OR_URL>";

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream pay '$wallet.example/bob' --send 12.50USD
  ilp-stream pay '$wallet.example/bob' --deliver 10EUR --price 0.92 --receipts
  ilp-stream pay '$wallet.example/bob' --send 12.50USD --ledger payouts.db --id may-bob
  ilp-stream pay --batch payouts.csv --ledger payouts.db
  ILP_STREAM_SECRET=... ilp-stream pay test.net.bob.x7Qk --send 1250 --json

A batch FILE is CSV with the columns id, to, and send or deliver, and if wanted asset, price, memo,
secret and incoming_payment. With no header a row is id,to,send, as in
may-bob,$wallet.example/bob,12.50USD. Kill the command at any time, and run it again.

Ctrl-C stops sending and waits for the packets in flight. A second one exits at once.";

const STOPPING: &str = "stopping: waiting for the packets in flight; Ctrl-C again exits now";

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(override_usage = USAGE)]
pub(crate) struct Args {
    #[command(flatten)]
    terms: TermsArgs,
    /// Send at once, and probe only if the path refuses. Needs --min-rate or --any-rate. With
    /// --receiver-asset it probes all the same, since only an answer shows the asset
    #[arg(long, conflicts_with = "deliver")]
    no_probe: bool,
    #[command(flatten)]
    journal: JournalArgs,
}

pub(crate) async fn run(
    Args { terms, no_probe, journal }: Args,
    output: Output,
) -> Result<(), Failure> {
    let mut terms = if no_probe { terms.without_probes(output)? } else { terms };
    terms.trusts_receiver = journal.trust_receiver;
    let mut signals = Signals::catch()?;
    match (&journal.id, &journal.batch) {
        (Some(id), _) => {
            let threads = terms.link.threads().await?;
            spawning_on(threads, pin!(journal::pay(id, terms, &journal, &mut signals, output)))
                .await
        }
        (_, Some(file)) => batch::pay(file, &terms, &journal, &mut signals, output).await,
        _ => pay(&terms, &mut signals, output).await.map_err(Failure::unjournalled),
    }
}

async fn pay(terms: &TermsArgs, signals: &mut Signals, output: Output) -> Result<(), Failure> {
    let key = terms.receipt_key();
    let prepared = signals.or_interrupted(terms.prepare(key.as_ref())).await;
    let Prepared { client, receiver, order } =
        prepared.map_err(|failure| failure.totals(Totals::default()))?;
    output.row("to", &receiver.name);
    let (goal, payment) = (order.goal(), client.pay(&receiver.credentials, order));
    let outcome = watch(payment, goal, client.asset(), signals, output).await;
    outcome.conclude(key.as_ref(), output)?;
    close(&client, signals).await;
    Ok(())
}

/// The totals are out, so a signal now only cuts the goodbye short.
async fn close(client: &Client, signals: &mut Signals) {
    tokio::select! {
        () = link::close(client) => {}
        _ = signals.next() => {}
    }
}

/// Shows a payment's progress, until it ends or a second signal comes.
pub(crate) async fn watch(
    payment: Payment,
    goal: Goal,
    ours: &Asset,
    signals: &mut Signals,
    output: Output,
) -> Outcome {
    let started = Instant::now();
    let (mut meter, mut redraw) = (Meter::for_goal(output, goal), progress::redraws(output));
    loop {
        tokio::select! {
            _ = payment.finished() => break,
            _ = redraw.tick() => meter.show(|| progress::status(&payment, goal, ours)),
            stop = signals.next() => match stop {
                Stop::AtOnce => break payment.terminate(),
                Stop::InOrder => {
                    payment.cancel();
                    meter.note(STOPPING);
                }
            }
        }
    }
    drop(meter);
    Outcome::of(&payment, goal, ours, started.elapsed()).await.after(signals)
}

pub(crate) fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
