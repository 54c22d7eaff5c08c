//! `pay`: one payment, watched to its end.

mod progress;
pub(crate) mod quote;
mod terms;

use std::time::{Duration, Instant};

use base64::{Engine, engine::general_purpose::STANDARD};
use ilp_stream_tokio::{
    Asset, Client, Credentials, Error, Goal, Order, Ratio, Receipt, ReceiptKey, StreamError,
    Totals, rng,
};
use serde_json::{Value, json};

pub(crate) use self::terms::Args;
use self::{progress::Progress, terms::Prepared};
use crate::{
    amount::{real_rate, real_units, units_of},
    failure::Failure,
    link,
    output::Output,
    signals::Signals,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream pay '$wallet.example/bob' --send 12.50USD
  ilp-stream pay '$wallet.example/bob' --deliver 10EUR --price 0.92 --receipts
  ILP_STREAM_SECRET=... ilp-stream pay test.net.bob.x7Qk --send 1250 --json

Ctrl-C stops sending and waits for the packets in flight. A second one exits at once.";

const REDRAW_INTERVAL: Duration = Duration::from_millis(50);

/// How a payment stood when we stopped watching it.
pub(crate) struct Outcome {
    pub(crate) totals: Totals,
    sender_asset: Asset,
    receiver_asset: Option<Asset>,
    receipt: Option<Receipt>,
    receiver_total: Option<u64>,
    elapsed: Duration,
    failure: Option<Failure>,
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let key = args.receipts.then(|| ReceiptKey::generate(&mut rng()));
    let mut signals = Signals::catch()?;
    let prepared = signals.or_interrupted(args.prepare(key.as_ref())).await;
    let Prepared { client, receiver, goal, order } =
        prepared.map_err(|failure| failure.totals(Totals::default()))?;
    output.row("to", &receiver.name);

    let mut outcome =
        watch(&client, &receiver.credentials, goal, order, &mut signals, output).await;
    let mut fields = outcome.summarize(output);
    if let Some(key) = &key {
        let receipt = verified(key, &outcome, output);
        fields["receipt"] = receipt.map(|receipt| STANDARD.encode(receipt.as_bytes())).into();
        fields["receipt_total"] = receipt.map(|receipt| receipt.total().to_string()).into();
    }
    outcome.check(&fields)?;
    output.event("done", fields);
    // The totals are out, so a signal now only cuts the goodbye short.
    tokio::select! {
        () = link::close(&client) => {}
        () = signals.next() => {}
    }
    Ok(())
}

/// Makes the payment and shows its progress, until it ends or a second signal comes.
pub(crate) async fn watch(
    client: &Client,
    credentials: &Credentials,
    goal: Goal,
    order: Order,
    signals: &mut Signals,
    output: Output,
) -> Outcome {
    let started = Instant::now();
    let payment = client.pay(credentials, order);
    let mut progress = Progress::new(output, goal, client.asset().clone());
    let mut redraw = tokio::time::interval(REDRAW_INTERVAL);
    let mut is_stopping = false;
    let ending = loop {
        let signal =
            async { if is_stopping { signals.again().await } else { signals.next().await } };
        tokio::select! {
            ending = payment.finished() => break Some(ending),
            _ = redraw.tick() => progress.show(&payment),
            () = signal => {
                if std::mem::replace(&mut is_stopping, true) {
                    break None;
                }
                payment.cancel();
                progress.note("stopping: waiting for the packets in flight; Ctrl-C again exits now");
            }
        }
    };
    drop(progress);
    let report = match &ending {
        Some(Ok(report)) => Some(report),
        Some(Err(Error::Incomplete(report))) => Some(&**report),
        _ => None,
    };
    Outcome {
        totals: report.map_or_else(|| payment.totals(), |report| report.totals()),
        sender_asset: client.asset().clone(),
        receiver_asset: payment.receiver_asset(),
        receipt: report.and_then(|report| report.receipt().copied()),
        receiver_total: report.and_then(|report| report.receiver_total()),
        elapsed: started.elapsed(),
        failure: match ending {
            Some(Ok(_)) => None,
            Some(Err(error)) => {
                Some(explain(error, goal, client.asset(), payment.receiver_asset()))
            }
            None => Some(
                Failure::interrupted()
                    .reworded("interrupted again, without waiting for the last replies".into()),
            ),
        },
    }
}

/// The library speaks of base units, and people of whole ones.
fn explain(error: Error, goal: Goal, ours: &Asset, theirs: Option<Asset>) -> Failure {
    let rate = |rate: &Ratio| real_rate(*rate, ours, theirs.as_ref());
    let in_goal_units = |amount| match goal {
        Goal::Send(_) => units_of(amount, Some(ours)),
        Goal::Deliver(_) => units_of(amount, theirs.as_ref()),
    };
    let nearest = error.stream_error().and_then(StreamError::nearest_amount);
    let nearest = nearest.map_or(String::new(), |it| {
        format!("; the nearest amount that works is {}", in_goal_units(it))
    });
    let message = match error.stream_error() {
        Some(StreamError::Cancelled) => return Failure::interrupted(),
        Some(StreamError::RateTooLow { rate: seen, floor, .. }) => {
            format!("the path's rate of {} is below the floor of {}", rate(seen), rate(floor))
        }
        Some(StreamError::ReceiverLimit { room, .. }) => {
            let room = units_of(*room, theirs.as_ref());
            format!("the receiver's limit leaves room for only {room} more{nearest}")
        }
        Some(StreamError::LostToRounding { amount, .. }) => {
            format!(
                "{} would lose too much to rounding on this path{nearest}",
                in_goal_units(*amount)
            )
        }
        Some(StreamError::PacketLimitTooLow { max_packet, .. }) => format!(
            "the path takes at most {} a packet, and the amount cannot be split into such packets \
             without losing too much to rounding{nearest}",
            real_units(*max_packet, ours),
        ),
        Some(StreamError::AmountTooSmall { amount, minimum, .. }) => format!(
            "{} is too small to deliver at this rate; the least that can be sent is {}",
            real_units(*amount, ours),
            real_units(*minimum, ours),
        ),
        Some(StreamError::Underdelivered { sent, delivered, minimum, .. }) => format!(
            "the receiver took a packet of {} that delivered only {}, below its minimum of {}",
            real_units(*sent, ours),
            units_of(*delivered, theirs.as_ref()),
            units_of(*minimum, theirs.as_ref()),
        ),
        _ => return error.into(),
    };
    Failure::from(error).reworded(message)
}

impl Outcome {
    /// Prints the totals, and gives them as the fields of an event.
    pub(crate) fn summarize(&self, output: Output) -> Value {
        let Totals { sent, delivered, assumed, in_doubt, in_flight, .. } = self.totals;
        let in_doubt = in_doubt.saturating_add(in_flight);
        let (ours, theirs) = (&self.sender_asset, self.receiver_asset.as_ref());
        output.row("sent", units_of(sent, Some(ours)));
        output.row("delivered", units_of(delivered, theirs));
        if assumed > 0 {
            let assumed = units_of(assumed, theirs);
            output.row("assumed", format_args!("{assumed} of that, where replies were unreadable"));
        }
        if in_doubt > 0 {
            output.row("in doubt", units_of(in_doubt, Some(ours)));
            if let Some(total) = self.receiver_total {
                output.row(
                    "evidence",
                    format_args!("the receiver reported {}", units_of(total, theirs)),
                );
            }
        }
        if let Some(rate) = Ratio::new(delivered, sent) {
            output.row("rate", real_rate(rate, ours, theirs));
        }
        output.row("time", format_args!("{:.2} s", self.elapsed.as_secs_f64()));
        json!({
            "sent": sent.to_string(),
            "delivered": delivered.to_string(),
            "assumed": assumed.to_string(),
            "in_doubt": in_doubt.to_string(),
            "asset": theirs.map(Asset::code),
            "scale": theirs.map(Asset::scale),
            "sent_asset": ours.code(),
            "sent_scale": ours.scale(),
            "receiver_total": self.receiver_total.map(|total| total.to_string()),
            "ms": milliseconds(self.elapsed),
        })
    }

    /// Fails, with the totals and `fields`, unless the payment is complete.
    pub(crate) fn check(&mut self, fields: &Value) -> Result<(), Failure> {
        let Some(failure) = self.failure.take() else { return Ok(()) };
        Err(failure.fields(fields.clone()).totals(self.totals))
    }
}

/// A bad receipt does not fail the command, since the money has moved all the same.
fn verified(key: &ReceiptKey, outcome: &Outcome, output: Output) -> Option<Receipt> {
    let Some(receipt) = outcome.receipt else {
        if outcome.totals.sent > 0 {
            output.note("warning: the receiver sent no receipt");
        }
        return None;
    };
    let verdict = key.verify(&receipt);
    let total = verdict.map_err(|why| output.note(format_args!("warning: bad receipt: {why}")));
    let total = units_of(total.ok()?, outcome.receiver_asset.as_ref());
    output.row("receipt", format_args!("verified for {total}"));
    output.row("", STANDARD.encode(receipt.as_bytes()));
    Some(receipt)
}

pub(crate) fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
