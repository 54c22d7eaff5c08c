//! Logs go to stderr.

use std::io::{self, IsTerminal};

use tracing::Metadata;
use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

/// These log whole messages or query parameters, with the login token among them. They use the
/// `log` crate, which reaches us only if another crate in the build turns on the bridge.
const LEAKY_TARGETS: [&str; 3] = ["tungstenite", "async_tungstenite", "tokio_postgres"];

pub(crate) fn start(verbosity: u8) {
    let level = ["warn", "info", "debug", "trace"][usize::from(verbosity).min(3)];
    let filter = EnvFilter::try_from_env("ILP_STREAM_LOG");
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(filter.unwrap_or_else(|_| EnvFilter::new(level)))
        .with(filter_fn(is_safe))
        .with(lines)
        .init();
}

fn is_safe(metadata: &Metadata<'_>) -> bool {
    !LEAKY_TARGETS.iter().any(|target| metadata.target().starts_with(target))
}
