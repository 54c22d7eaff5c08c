//! Receivers, senders and databases for the tests and benchmarks of `receive`.

mod cluster;
mod connector;
pub(crate) mod old;
mod payer;
mod process;

use std::time::Duration;

pub(crate) use cluster::{Cluster, PASSWORD, free_port};
pub(crate) use connector::Connector;
pub(crate) use payer::{Payer, server_secret};
pub(crate) use process::{Books, Receiver, command};

/// Only a test that is failing waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// How often a test repeats what it does at random: `usual`, or `ILP_TEST_REPEATS`.
pub(crate) fn repeats(usual: u64) -> u64 {
    std::env::var("ILP_TEST_REPEATS").map_or(usual, |count| count.parse().unwrap())
}

/// Polls for a state of another process.
pub(crate) async fn until(what: &str, mut is_reached: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !is_reached().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.unwrap_or_else(|_| panic!("never: {what}"));
}
