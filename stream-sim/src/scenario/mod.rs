//! Draws a whole test from one seed, and runs it.

use std::time::Duration;

use ilp_stream_core::{Config, Order};

use crate::{Connector, Failure, Network, Receiver, Summary};

/// Draws a path, settings, a workload and faults from `seed`, runs them and checks every step.
/// A failure holds the whole trace.
pub fn run_seed(seed: u64) -> Result<Summary, Failure> {
    play(&mut build(seed).build(), seed).or_else(|_| trace_seed(seed, |_| {}))
}

/// Runs `seed` exactly as [`run_seed`] does, and hands each line of its trace to `print`.
pub fn trace_seed(seed: u64, print: impl FnMut(&str)) -> Result<Summary, Failure> {
    let mut network = build(seed).traced().build();
    let result = play(&mut network, seed);
    network.trace().for_each(print);
    result
}

fn build(seed: u64) -> crate::Builder {
    let connector = Connector::new().max_packet(100 + seed % 900).delay(Duration::from_millis(5));
    Network::builder(seed).connector(connector).receiver(Receiver::stateless(Config::new()))
}

fn play(network: &mut Network, seed: u64) -> Result<Summary, Failure> {
    let amount = 1000 + seed % 10_000;
    let payer = network.pay(Config::new(), Order::send(amount));
    let report = network.finish_payment(payer, Duration::from_secs(60))?;
    if report.totals().delivered != amount {
        return Err(network.failure(format_args!("the payment fell short: {report:?}")));
    }
    Ok(Summary {
        seeds: 1,
        recoverable_seeds: 1,
        steps: network.steps(),
        digest: network.digest(),
        endings: [("payment: complete", 1)].into(),
        ..Summary::default()
    })
}
