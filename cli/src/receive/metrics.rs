//! What the hook, the server and the ledger have done, in Prometheus's text format.

use std::time::Duration;

use ilp_stream_ledger::Outcome;
use ilp_stream_tokio::{Asset, Limit};
use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGauge, Registry, Result, TextEncoder, histogram_opts,
    opts,
};

use super::monitor::Monitor;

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

/// What the hook counts. All else is read when it is asked for.
pub(super) struct Metrics {
    packets: IntCounterVec,
    amounts: IntCounterVec,
    /// The two counters of each outcome, which would otherwise be looked up for every packet.
    counters: [(Outcome, [IntCounter; 2]); OUTCOMES.len()],
    latency: Histogram,
}

impl Metrics {
    pub(super) fn new(asset: &Asset) -> Result<Self> {
        let packets = opts!("packets_total", "Packets with money, by outcome.");
        let amounts = opts!("amount_total", "Money in base units, by outcome.");
        let amounts = amounts
            .const_label("asset", asset.code())
            .const_label("scale", asset.scale().to_string());
        let latency =
            histogram_opts!("hook_seconds", "Time to book and answer a packet.", BUCKETS.into());
        let [packets, amounts] = [packets, amounts].map(|it| IntCounterVec::new(it, &["outcome"]));
        let (packets, amounts) = (packets?, amounts?);
        let counters = OUTCOMES.map(|(outcome, name)| {
            (outcome, [&packets, &amounts].map(|it| it.with_label_values(&[name])))
        });
        Ok(Self { packets, amounts, counters, latency: Histogram::with_opts(latency)? })
    }

    pub(super) fn record(&self, outcome: Outcome, amount: u64, latency: Duration) {
        if let Some((_, [packets, amounts])) = self.counters.iter().find(|it| it.0 == outcome) {
            packets.inc();
            amounts.inc_by(amount);
        }
        self.latency.observe(latency.as_secs_f64());
    }
}

pub(super) fn exposition(Monitor { client, server, hook, .. }: &Monitor) -> Result<String> {
    let registry = Registry::new_custom(Some("ilp_stream".into()), None)?;
    registry.register(Box::new(hook.metrics.packets.clone()))?;
    registry.register(Box::new(hook.metrics.amounts.clone()))?;
    registry.register(Box::new(hook.metrics.latency.clone()))?;
    let gauge = |name: &str, help: &str, value: usize| {
        registry.register(Box::new(IntGauge::new(name, help).inspect(|it| it.set(value as i64))?))
    };
    gauge("connections", "STREAM connections.", server.connection_count())?;
    gauge("link_up", "Whether the link is logged in.", client.is_link_up().into())?;
    gauge("memory_bytes", "Bytes that count against --max-memory.", server.memory_used())?;
    let refusals =
        IntCounterVec::new(opts!("refusals_total", "What was turned away, by limit."), &["limit"])?;
    Limit::ALL
        .iter()
        .for_each(|&it| refusals.with_label_values(&[it.name()]).inc_by(server.refusals(it)));
    registry.register(Box::new(refusals))?;
    if let Some(ledger) = &hook.bookkeeper {
        gauge("ledger_up", "Whether the last write worked.", ledger.is_healthy().into())?;
        gauge("ledger_open_bookings", "Packets not yet settled.", ledger.open_bookings())?;
        gauge("ledger_pending_voids", "Voids not yet stored.", ledger.pending_voids())?;
        let commits = IntCounter::new("ledger_commits_total", "Batches committed.")?;
        commits.inc_by(ledger.commits());
        registry.register(Box::new(commits))?;
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}
