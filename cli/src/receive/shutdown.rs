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
                    (Err(why_it_ended(&self.client)), Some(readers))
                }
            },
        };

        self.monitor.is_stopping.store(true, Relaxed);
        drop(self.listeners.spsp);
        let totals = self.server.close().await;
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

        let (received, packets) = match self.has_hook {
            true => self.monitor.metrics.counts().received(),
            false => (totals.received, totals.packets),
        };
        let bytes = bytes.load(Relaxed);
        let money = real_units(received, self.server.issuer().account().asset());
        output.row("received", format_args!("{money} in {packets} packets, and {bytes} bytes"));
        let fields =
            json!({ "received": received.to_string(), "packets": packets, "bytes": bytes });
        match settled.map_err(|unsettled| explain(&unsettled, output)).and(ending) {
            Ok(()) => output.event("stopped", fields),
            Err(failure) => {
                let fields = fields.as_object().into_iter().flatten();
                return Err(
                    fields.fold(failure, |all, (name, value)| all.field(name, value.clone()))
                );
            }
        }
        Ok(())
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
