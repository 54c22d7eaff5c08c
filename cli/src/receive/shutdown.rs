//! Serves until a signal, then stops in the order that loses no Fulfill and no void.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::maybe_done;
use ilp_stream_ledger::{BookingId, Unsettled};
use ilp_stream_tokio::{Client, spsp::SpspListener};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Args, Monitor, Printer, streams::Reader};
use crate::{amount::real_units, failure::Failure, output::Output, signals::Signals};

/// The time to count the bytes that closed streams still hold.
const DRAIN_TIME: Duration = Duration::from_secs(2);

pub(super) async fn serve_and_stop(
    monitor: &Monitor,
    started: Result<(Option<SpspListener>, Printer), Failure>,
    args: &Args,
    signals: &mut Signals,
    output: Output,
) -> Result<(), Failure> {
    let bytes = Arc::default();
    let reader = Reader::new(args.echo, args.max_memory, Arc::clone(&bytes));
    let mut serving = pin!(maybe_done(tokio::spawn(reader.serve(monitor.server.clone()))));
    let (spsp, printer, ending) = match started {
        Err(failure) => (None, None, Err(failure)),
        Ok((spsp, printer)) => tokio::select! {
            _ = signals.next() => (spsp, Some(printer), Ok(())),
            () = &mut serving => (spsp, Some(printer), Err(why_it_ended(&monitor.client))),
        },
    };

    monitor.is_stopping.store(true, Relaxed);
    drop(spsp);
    monitor.server.close().await;
    let mut settled = Ok(());
    if let Some(bookkeeper) = &monitor.hook.bookkeeper {
        let give_up = async {
            tokio::select! {
                () = sleep(args.books.void_timeout) => {}
                _ = signals.next() => {}
            }
        };
        settled = bookkeeper.close(give_up).await;
    }
    let drained = async {
        (&mut serving).await;
        let mut readers = serving.take_output().and_then(Result::ok).unwrap_or_default();
        while readers.join_next().await.is_some() {}
    };
    timeout(DRAIN_TIME, drained).await.ok();

    let (received, packets) = monitor.hook.arrivals.total();
    let bytes = bytes.load(Relaxed);
    let money = real_units(received, monitor.client.asset());
    let fields = json!({ "received": received.to_string(), "packets": packets, "bytes": bytes });
    let ending = settled.map_err(|unsettled| explain(&unsettled, output)).and(ending);
    let stopped = ending.is_ok().then(|| fields.clone());
    let last_words = move || {
        output.row("received", format_args!("{money} in {packets} packets, and {bytes} bytes"));
        stopped.into_iter().for_each(|fields| output.event("stopped", fields));
    };
    match printer {
        Some(printer) => printer.finish(last_words).await,
        None => last_words(),
    }
    ending.map_err(|failure| failure.fields(fields))
}

/// Why the server stopped with no signal.
fn why_it_ended(client: &Client) -> Failure {
    let Some(new) = client.new_account() else {
        return Failure::new("the link has closed for good");
    };
    Failure::new(format_args!(
        "the connector changed this account from {} in {} to {} in {} at a new login",
        client.address(),
        client.asset(),
        new.address(),
        new.asset()
    ))
    .hint("start again and give senders new credentials; a fixed --token may keep the address")
}

fn explain(unsettled: &Unsettled, output: Output) -> Failure {
    let conditions: Vec<_> = unsettled.bookings().iter().map(BookingId::to_string).collect();
    for condition in &conditions {
        output.note(format_args!("unsettled: {condition}"));
    }
    Failure::new(unsettled)
        .hint("when it is back, give the unsettled ones to `ilp-stream ledger --void`")
        .field("unsettled", Value::from(conditions))
        .in_doubt()
}
