//! Serves until a signal, then stops in the order that loses no Fulfill and no void.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use ilp_stream_ledger::{BookingId, Unsettled};
use ilp_stream_tokio::Client;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Args, Receiver, streams::Reader};
use crate::{amount::real_units, failure::Failure, output::Output, signals::Signals};

/// The time to count the bytes that closed streams still hold.
const DRAIN_TIME: Duration = Duration::from_secs(2);

impl Receiver {
    pub(super) async fn serve_and_stop(
        self,
        started: Result<(), Failure>,
        args: &Args,
        signals: &mut Signals,
        output: Output,
    ) -> Result<(), Failure> {
        let bytes = Arc::default();
        let reader = Reader::new(args.echo, args.max_memory, Arc::clone(&bytes));
        let mut serving = tokio::spawn(reader.serve(self.server.clone()));
        let (ending, readers) = match started {
            Err(failure) => (Err(failure), None),
            Ok(()) => tokio::select! {
                () = signals.next() => (Ok(()), None),
                readers = &mut serving => {
                    (Err(why_it_ended(&self.monitor.client)), Some(readers))
                }
            },
        };

        self.monitor.is_stopping.store(true, Relaxed);
        drop(self.listeners.spsp);
        self.server.close().await;
        let mut settled = Ok(());
        if let Some(bookkeeper) = &self.monitor.bookkeeper {
            let give_up = async {
                tokio::select! {
                    () = sleep(args.books.void_timeout) => {}
                    () = signals.again() => {}
                }
            };
            settled = bookkeeper.close(give_up).await;
        }
        let drained = async {
            let readers = match readers {
                Some(readers) => readers,
                None => serving.await,
            };
            let mut readers = readers.unwrap_or_default();
            while readers.join_next().await.is_some() {}
        };
        timeout(DRAIN_TIME, drained).await.ok();

        let (received, packets) = self.monitor.metrics.counts().received();
        let bytes = bytes.load(Relaxed);
        let money = real_units(received, self.server.issuer().account().asset());
        let fields =
            json!({ "received": received.to_string(), "packets": packets, "bytes": bytes });
        let ending = settled.map_err(|unsettled| explain(&unsettled, output)).and(ending);
        let stopped = ending.is_ok().then(|| fields.clone());
        let last_words = move || {
            output.row("received", format_args!("{money} in {packets} packets, and {bytes} bytes"));
            stopped.into_iter().for_each(|fields| output.event("stopped", fields));
        };
        match self.printer {
            Some(printer) => printer.finish(last_words).await,
            None => last_words(),
        }
        ending.map_err(|failure| failure.fields(fields))
    }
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
