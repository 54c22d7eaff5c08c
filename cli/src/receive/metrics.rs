//! What the hook, the server and the ledger have done, in Prometheus's text format.

use std::{
    fmt::{self, Write},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use ilp_stream_ledger::{Bookkeeper, Outcome};
use ilp_stream_tokio::{Asset, Limit, Server};

/// What can become of a packet with money that passed STREAM's own checks.
const OUTCOMES: [(Outcome, &str); 9] = [
    (Outcome::Fulfilled, "fulfilled"),
    (Outcome::Unconfirmed, "unconfirmed"),
    (Outcome::Void, "void"),
    (Outcome::Replay, "replay"),
    (Outcome::Lapsed, "lapsed"),
    (Outcome::Busy, "busy"),
    (Outcome::Unavailable, "unavailable"),
    (Outcome::Declined, "declined"),
    (Outcome::Deferred, "deferred"),
];

const BUCKETS: [f64; 13] =
    [0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];

#[derive(Default)]
pub(super) struct Metrics(Mutex<Counts>);

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    packets: [u64; OUTCOMES.len()],
    amounts: [u128; OUTCOMES.len()],
    latencies: [u64; BUCKETS.len() + 1],
    latency_sum: Duration,
}

impl Metrics {
    pub(super) fn record(&self, outcome: Outcome, amount: u64, latency: Duration) {
        let bucket = BUCKETS.partition_point(|&bound| bound < latency.as_secs_f64());
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(at) = OUTCOMES.iter().position(|(known, _)| *known == outcome) {
            counts.packets[at] += 1;
            counts.amounts[at] += u128::from(amount);
        }
        counts.latencies[bucket] += 1;
        counts.latency_sum = counts.latency_sum.saturating_add(latency);
    }

    pub(super) fn counts(&self) -> Counts {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Counts {
    /// The money and the packets whose bookings stand.
    pub(super) fn received(&self) -> (u128, u64) {
        let standing = || (0..OUTCOMES.len()).filter(|&at| OUTCOMES[at].0.is_received());
        (standing().map(|at| self.amounts[at]).sum(), standing().map(|at| self.packets[at]).sum())
    }

    pub(super) fn write(&self, out: &mut String, asset: &Asset) -> fmt::Result {
        describe(out, "packets_total", "counter", "Packets with money, by outcome.")?;
        for ((_, outcome), count) in OUTCOMES.iter().zip(self.packets) {
            writeln!(out, r#"ilp_stream_packets_total{{outcome="{outcome}"}} {count}"#)?;
        }
        let code = asset.code().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let unit = format!(r#"asset="{code}",scale="{}""#, asset.scale());
        describe(out, "amount_total", "counter", "Money in base units, by outcome.")?;
        for ((_, outcome), amount) in OUTCOMES.iter().zip(self.amounts) {
            writeln!(out, r#"ilp_stream_amount_total{{outcome="{outcome}",{unit}}} {amount}"#)?;
        }
        describe(out, "hook_seconds", "histogram", "Time to book and answer a packet.")?;
        let mut count = 0;
        let bounds = BUCKETS.iter().map(f64::to_string).chain(["+Inf".into()]);
        for (bound, within) in bounds.zip(self.latencies) {
            count += within;
            writeln!(out, r#"ilp_stream_hook_seconds_bucket{{le="{bound}"}} {count}"#)?;
        }
        writeln!(out, "ilp_stream_hook_seconds_sum {}", self.latency_sum.as_secs_f64())?;
        writeln!(out, "ilp_stream_hook_seconds_count {count}")
    }
}

pub(super) fn write_limits(out: &mut String, server: &Server) -> fmt::Result {
    let memory = server.memory_used() as u64;
    write_one(out, "memory_bytes", "gauge", "Bytes that count against --max-memory.", memory)?;
    describe(out, "refusals_total", "counter", "What was turned away, by limit.")?;
    Limit::ALL.iter().try_for_each(|&limit| {
        let (name, count) = (limit.name(), server.refusals(limit));
        writeln!(out, r#"ilp_stream_refusals_total{{limit="{name}"}} {count}"#)
    })
}

pub(super) fn write_ledger(out: &mut String, ledger: &Bookkeeper) -> fmt::Result {
    let (open, voids) = (ledger.open_bookings() as u64, ledger.pending_voids() as u64);
    let is_up = ledger.is_healthy().into();
    write_one(out, "ledger_up", "gauge", "Whether the last write worked.", is_up)?;
    write_one(out, "ledger_commits_total", "counter", "Batches committed.", ledger.commits())?;
    write_one(out, "ledger_open_bookings", "gauge", "Packets not yet settled.", open)?;
    write_one(out, "ledger_pending_voids", "gauge", "Voids not yet stored.", voids)
}

pub(super) fn write_one(
    out: &mut String,
    name: &str,
    kind: &str,
    help: &str,
    value: u64,
) -> fmt::Result {
    describe(out, name, kind, help)?;
    writeln!(out, "ilp_stream_{name} {value}")
}

fn describe(out: &mut String, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(out, "# HELP ilp_stream_{name} {help}\n# TYPE ilp_stream_{name} {kind}")
}
