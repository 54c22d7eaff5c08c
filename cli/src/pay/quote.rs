//! `quote`: what `pay` would do.

use std::time::Instant;

use ilp_stream_tokio::{Asset, Goal, Quote, RateFloor, StreamError};
use serde_json::{Value, json};

use super::{TermsArgs, milliseconds, terms::Prepared};
use crate::{
    amount::{real_rate, units_of},
    failure::Failure,
    link,
    output::Output,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream quote '$wallet.example/bob' --send 12.50USD
  ilp-stream quote '$wallet.example/bob' --deliver 10EUR --price 0.92 --json";

pub(crate) async fn run(args: TermsArgs, output: Output) -> Result<(), Failure> {
    let key = args.receipt_key();
    let Prepared { client, receiver, order } = args.prepare(key.as_ref()).await?;
    let started = Instant::now();
    let mut quote = client.quote(&receiver.credentials, order.clone()).await;
    let refusal = quote.as_ref().err().and_then(|error| error.stream_error());
    // A quote is how one learns the rate, so it cannot insist on being told one.
    let needs_floor = matches!(refusal, Some(StreamError::FloorNeeded { .. }));
    if needs_floor {
        quote = client.quote(&receiver.credentials, order.rate_floor(RateFloor::Probed)).await;
    }
    let quote = quote?;

    output.row("to", &receiver.name);
    print_terms(&quote, output);
    if needs_floor {
        let first = if quote.receiver_asset().is_some() { "--price" } else { "--receiver-asset" };
        output.note(format_args!(
            "note: this floor is the path's own rate less the slippage; \
             `pay` needs {first}, --min-rate or --any-rate",
        ));
    }
    let mut fields = fields(&quote);
    fields["needs_floor"] = needs_floor.into();
    fields["ms"] = milliseconds(started.elapsed()).into();
    output.event("done", fields);
    link::close(&client).await;
    Ok(())
}

fn print_terms(quote: &Quote, output: Output) {
    let (ours, theirs) = (quote.sender_asset(), quote.receiver_asset());
    let (send_bound, deliver_bound) = match quote.goal() {
        Goal::Send(_) => ("", "at least "),
        Goal::Deliver(_) => ("at most ", ""),
    };
    output.row("send", format_args!("{send_bound}{}", units_of(quote.max_send(), Some(ours))));
    let delivery = units_of(quote.min_delivery(), theirs);
    output.row("deliver", format_args!("{deliver_bound}{delivery}"));
    output.row("rate", real_rate(quote.low_rate(), ours, theirs));
    output.row("floor", real_rate(quote.rate_floor(), ours, theirs));
    if let Some(limit) = quote.max_packet() {
        output.row("packets", format_args!("at most {} each", units_of(limit, Some(ours))));
    }
}

fn fields(quote: &Quote) -> Value {
    json!({
        "sent": "0",
        "delivered": "0",
        "assumed": "0",
        "in_doubt": "0",
        "max_send": quote.max_send().to_string(),
        "min_delivery": quote.min_delivery().to_string(),
        "min_send": quote.min_send().to_string(),
        "max_packet": quote.max_packet().map(|limit| limit.to_string()),
        "low_rate": format!("{:#}", quote.low_rate()),
        "high_rate": format!("{:#}", quote.high_rate()),
        "rate_floor": format!("{:#}", quote.rate_floor()),
        "asset": quote.receiver_asset().map(Asset::code),
        "scale": quote.receiver_asset().map(Asset::scale),
        "sent_asset": quote.sender_asset().code(),
        "sent_scale": quote.sender_asset().scale(),
    })
}
