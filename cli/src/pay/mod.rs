//! `pay`: one payment, watched to its end.

mod journal;
mod outcome;
mod progress;
pub(crate) mod quote;
mod terms;

use std::time::{Duration, Instant};

use ilp_stream_tokio::{Asset, Client, Goal, Payment, ReceiptKey, Totals, rng};

pub(crate) use self::terms::Args as TermsArgs;
use self::{
    journal::{Attempt, JournalArgs},
    outcome::Outcome,
    progress::Progress,
};
use crate::{failure::Failure, link, output::Output, signals::Signals};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream pay '$wallet.example/bob' --send 12.50USD
  ilp-stream pay '$wallet.example/bob' --deliver 10EUR --price 0.92 --receipts
  ilp-stream pay '$wallet.example/bob' --send 12.50USD --ledger payouts.db --id may-bob
  ILP_STREAM_SECRET=... ilp-stream pay test.net.bob.x7Qk --send 1250 --json

Ctrl-C stops sending and waits for the packets in flight. A second one exits at once.";

const REDRAW_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, clap::Args)]
#[group(skip)]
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
    let terms = if no_probe { terms.without_probes(output)? } else { terms };
    let mut signals = Signals::catch()?;
    let mut attempt = signals.or_interrupted(journal.begin(&terms)).await?;
    let paid = pay(&terms, attempt.as_mut(), &mut signals, output).await;
    paid.map_err(
        |failure| if attempt.is_some() { failure.journalled() } else { failure.unjournalled() },
    )
}

async fn pay(
    terms: &TermsArgs,
    mut attempt: Option<&mut Attempt>,
    signals: &mut Signals,
    output: Output,
) -> Result<(), Failure> {
    let key = terms.receipts.then(|| ReceiptKey::generate(&mut rng()));
    if let Some(payment) = attempt.as_ref().and_then(|attempt| attempt.fully_sent()) {
        output.row("to", payment.intent().destination());
        output.note("note: earlier runs have sent all of it, so this one sends nothing");
        return conclude(Outcome::of_journal(payment, None), key.as_ref(), output);
    }
    let preparing = async {
        let prepared = terms.prepare(key.as_ref()).await?;
        match &mut attempt {
            Some(attempt) => Ok((Some(attempt.take_journal(terms, &prepared).await?), prepared)),
            None => Ok::<_, Failure>((None, prepared)),
        }
    };
    let (journal, prepared) = match signals.or_interrupted(preparing).await {
        Ok(ready) => ready,
        Err(failure) => {
            return match attempt.as_ref().and_then(|attempt| attempt.earlier()) {
                Some(payment) if !failure.is_usage() => {
                    conclude(Outcome::of_journal(payment, Some(failure)), None, output)
                }
                _ => Err(failure.totals(Totals::default())),
            };
        }
    };
    output.row("to", &prepared.receiver.name);

    let (client, credentials) = (&prepared.client, &prepared.receiver.credentials);
    let payment = match journal {
        Some(journal) => client.pay_journalled(credentials, prepared.order, journal),
        None => client.pay(credentials, prepared.order),
    };
    let outcome = watch(payment, prepared.goal, client.asset(), signals, output).await;
    conclude(outcome, key.as_ref(), output)?;
    close(client, signals).await;
    Ok(())
}

/// Prints how the payment ended, and fails unless it is complete.
fn conclude(mut outcome: Outcome, key: Option<&ReceiptKey>, output: Output) -> Result<(), Failure> {
    let mut fields = outcome.summarize(output);
    if let Some(key) = key {
        outcome.add_receipt(key, &mut fields, output);
    }
    outcome.check(&fields)?;
    output.event("done", fields);
    Ok(())
}

/// The totals are out, so a signal now only cuts the goodbye short.
async fn close(client: &Client, signals: &mut Signals) {
    tokio::select! {
        () = link::close(client) => {}
        () = signals.next() => {}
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
    let mut progress = Progress::new(output, goal, ours.clone());
    let mut redraw = tokio::time::interval(REDRAW_INTERVAL);
    let mut is_stopping = false;
    let was_cut_short = loop {
        let signal =
            async { if is_stopping { signals.again().await } else { signals.next().await } };
        tokio::select! {
            _ = payment.finished() => break false,
            _ = redraw.tick() => progress.show(&payment),
            () = signal => {
                if std::mem::replace(&mut is_stopping, true) {
                    payment.terminate();
                    break true;
                }
                payment.cancel();
                progress.note("stopping: waiting for the packets in flight; Ctrl-C again exits now");
            }
        }
    };
    drop(progress);
    let mut outcome = Outcome::of(&payment, goal, ours, started.elapsed()).await;
    if was_cut_short {
        outcome.reword("interrupted again, without waiting for the last replies");
    }
    outcome
}

pub(crate) fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
