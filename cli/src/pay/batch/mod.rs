//! `pay --batch`: a file of payouts, checked whole and then given to the library's payout loop.

mod file;
mod preview;
mod row;
mod tally;
#[cfg(test)]
mod tests;

use std::{fmt::Display, iter, path::Path, pin::pin};

use futures_util::{StreamExt, stream};
use ilp_stream_ledger::{
    Ledger, Payment,
    payouts::{Payee, Payout, Payouts},
};
use ilp_stream_tokio::{Asset, Client, Credentials, Goal, RateFloor};
use serde_json::json;

use self::{
    file::BatchFile,
    preview::Preview,
    row::{Row, Rows, To},
    tally::Tally,
};
use super::{
    STOPPING, close,
    journal::{self, JournalArgs},
    progress::Meter,
    terms::{Args, Request},
};
use crate::{
    failure::Failure,
    ledger::{payments, text::quoted},
    output::Output,
    signals::{Signals, Stop},
    table::BadLine,
};

/// The ledger answers this many rows' lookups with one query.
const CHECKS_AT_ONCE: usize = 256;

struct Batch<'a> {
    path: &'a Path,
    file: BatchFile,
    flags: &'a Args,
    ledger: Ledger,
    client: Client,
    output: Output,
}

/// A row, with what the flags add to it.
struct Planned {
    line: u64,
    id: String,
    destination: String,
    request: Request,
    /// What it sends in our base units, unless it is a delivery.
    send: Option<u64>,
}

pub(super) async fn pay(
    path: &Path,
    flags: &Args,
    journal: &JournalArgs,
    signals: &mut Signals,
    output: Output,
) -> Result<(), Failure> {
    let queries = flags.destination.queries(&flags.link)?;
    let checking = async {
        let (ledger, source) = (journal.open_ledger().await?, path.to_owned());
        let reading = tokio::task::spawn_blocking(move || BatchFile::read(&source));
        let file = reading.await.map_err(Failure::new)?.map_err(|why| refusal(path, why))?;
        let batch = Batch { path, file, flags, ledger, client: flags.open().await?, output };
        batch.check(journal.dry_run).await?;
        Ok(batch)
    };
    let batch = signals.or_interrupted(checking).await?;
    if !journal.dry_run {
        let payouts = Payouts::new(&batch.ledger, &batch.client).queries(queries);
        let payouts = journal.jobs.into_iter().fold(payouts, Payouts::jobs);
        batch.run(payouts.trust_receiver(journal.trust_receiver), signals).await?;
    }
    close(&batch.client, signals).await;
    Ok(())
}

fn refusal(path: &Path, why: impl Display) -> Failure {
    Failure::usage(format_args!("cannot use {}, so nothing was paid: {why}", path.display()))
        .hint("`ilp-stream pay --help` has the columns of a batch file")
}

impl Batch<'_> {
    /// The file's payouts, from the first.
    fn payouts(&self) -> impl Iterator<Item = Result<(Planned, Payout), BadLine>> {
        let mut rows = self.file.rows();
        let next_row =
            move || rows.as_mut().map_err(|why| why.clone()).and_then(Rows::next_row).transpose();
        iter::from_fn(next_row).map(|row| {
            let (line, row) = row.map(|row| (row.line, row))?;
            self.plan(row).map_err(|why| BadLine::new(line, why))
        })
    }

    fn plan(&self, row: Row) -> Result<(Planned, Payout), Failure> {
        let Row { line, id, is_delivery, amount, .. } = row;
        let (mut terms, ours) = (self.flags.terms.clone(), self.client.asset());
        terms.memo = row.memo.or(terms.memo);
        terms.floor.price = row.price.or(terms.floor.price);
        let is_ours = |code: &str| code.eq_ignore_ascii_case(ours.code());
        if is_delivery {
            terms.receiver_asset = row.asset.or(terms.receiver_asset);
            if terms.floor.floor() == RateFloor::Par && !amount.code().is_some_and(is_ours) {
                return Err(Failure::usage(format_args!(
                    "a delivery of {amount} from an account in {} needs a `price`, or --price",
                    ours.code(),
                )));
            }
        } else if row.asset.as_ref().map(Asset::scale).is_some_and(|scale| scale != ours.scale()) {
            return Err(Failure::usage(format_args!("`asset`: the account is in {ours}")));
        }
        let request = Request { is_delivery, amount, terms };
        let send = request.order(ours, None)?.and_then(|order| match order.goal() {
            Goal::Send(amount) => Some(amount),
            Goal::Deliver(_) => None,
        });
        let to = match row.to {
            To::Pointer(pointer) => Payee::Pointer(pointer),
            To::Address(address, secret) => {
                let secret = secret.map_or_else(|| self.flags.destination.secret(), Ok)?;
                Payee::Credentials(Credentials::new(address, secret))
            }
        };
        let key = self.flags.receipt_key();
        let planned = Planned { line, id, destination: to.name().into(), request, send };
        let (id, request) = (planned.id.clone(), planned.request.clone());
        Ok((planned, journal::payout(id, to, request, key, row.incoming_payment)?))
    }

    /// Holds every row against the link's asset and the ledger, and changes nothing.
    async fn check(&self, shows_rows: bool) -> Result<(), Failure> {
        let checks = stream::iter(self.payouts()).map(async |next| {
            let (planned, payout) = next.map_err(|why| refusal(self.path, why))?;
            let known = payout.check(&self.ledger).await;
            match known.map_err(|cause| Failure::of_cause(&cause, &self.ledger)) {
                Ok(known) => Ok((planned, known)),
                Err(why) if why.is_usage() => {
                    Err(refusal(self.path, BadLine::new(planned.line, why)))
                }
                Err(failure) => Err(failure),
            }
        });
        let (mut checks, len) = (pin!(checks.buffered(CHECKS_AT_ONCE)), self.file.len);
        let output = self.output;
        let mut meter = (!shows_rows).then(|| Meter::new(output, len));
        let mut preview = Preview::default();
        while let Some(next) = checks.next().await {
            let (planned, known) = next?;
            let added = preview.add(&planned.request.amount, planned.send, known.as_ref());
            added.map_err(|why| refusal(self.path, BadLine::new(planned.line, why)))?;
            let checked = preview.payouts;
            match &mut meter {
                Some(meter) => meter.show(|| (checked, format!("checked {checked} of {len} rows"))),
                None => planned.show(known.as_ref(), output),
            }
        }
        if shows_rows {
            preview.show(self.client.asset(), output);
        }
        Ok(())
    }

    async fn run(&self, payouts: Payouts, signals: &mut Signals) -> Result<(), Failure> {
        // Each row has passed before, so only the disk can fail it now.
        let mut unread = None;
        let rows = self.payouts().map_while(|next| next.map_err(|it| unread = Some(it)).ok());
        let mut run = payouts.run(rows.map(|(_, payout)| payout));
        let mut tally = Tally::new(self.file.len, self.client.asset().clone());
        let mut meter = Meter::new(self.output, self.file.len);
        let mut redraw = super::progress::redraws(self.output);
        loop {
            tokio::select! {
                outcome = run.next() => match outcome {
                    Some(outcome) => tally.add(&outcome, &self.ledger, self.output),
                    None => break,
                },
                _ = redraw.tick() => meter.show(|| tally.status(run.progress())),
                stop = signals.next() => match stop {
                    Stop::AtOnce => run.terminate(),
                    Stop::InOrder => {
                        run.stop();
                        meter.note(STOPPING);
                    }
                }
            }
        }
        let progress = run.progress();
        drop((meter, run));
        let interruption = unread.map(|why| format!("cannot read the copy of the file: {why}"));
        tally.conclude(
            progress,
            interruption.or(signals.stop.map(|_| "interrupted".into())),
            self.output,
        )
    }
}

impl Planned {
    fn show(&self, known: Option<&Payment>, output: Output) {
        let Self { line, id, destination, request: Request { amount, terms, .. }, .. } = self;
        let state = known.map_or("new", payments::state);
        let goal = if self.request.is_delivery { "deliver" } else { "send" };
        let order = format_args!("{}: {goal} {amount} to {destination}", quoted(id));
        output.row(&state.replace('_', " "), order);
        output.event(
            "row",
            json!({
                "line": line,
                "id": id,
                "state": state,
                "destination": destination,
                "goal": goal,
                "order": amount.to_string(),
                "price": terms.floor.price.map(|price| format!("{price:#}")),
                "memo": terms.memo,
            }),
        );
    }
}
