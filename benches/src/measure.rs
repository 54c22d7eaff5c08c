//! Timing on a shared machine: thread CPU time, in interleaved rounds.

use std::time::{SystemTime, UNIX_EPOCH};

use cpu_time::ThreadTime;

/// Something that can be done for any number of packets.
pub type Workload<'a> = Box<dyn FnMut(u64) + 'a>;

/// How much to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Enough for figures.
    Full,
    /// Each workload once, to show that it runs.
    Smoke,
}

impl Effort {
    /// `cargo bench` passes `--bench`, and `cargo test` does not.
    pub fn from_args() -> Self {
        if std::env::args().any(|argument| argument == "--bench") {
            Self::Full
        } else {
            Self::Smoke
        }
    }

    /// The first for a full run, and the second otherwise.
    pub fn pick<T>(self, full: T, smoke: T) -> T {
        if self == Self::Full { full } else { smoke }
    }
}

/// The median nanoseconds a packet of each workload. Every round runs them all in turn, so that
/// a slow spell of the machine touches each alike.
pub fn interleaved(effort: Effort, workloads: &mut [(u64, Workload<'_>)]) -> Vec<f64> {
    let mut samples = vec![Vec::new(); workloads.len()];
    for _ in 0..effort.pick(31, 1) {
        for ((packets, workload), samples) in workloads.iter_mut().zip(&mut samples) {
            let packets = effort.pick(*packets, 8);
            let start = ThreadTime::now();
            workload(packets);
            samples.push(start.elapsed().as_nanos() as f64 / packets as f64);
        }
    }
    samples.into_iter().map(median).collect()
}

/// The middle value.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The first of some seeds that nothing was tuned on. `SEED` repeats an earlier run.
pub fn fresh_seed() -> u64 {
    let clock = || SystemTime::now().duration_since(UNIX_EPOCH).expect("a clock").as_secs() * 1000;
    let seed = std::env::var("SEED").map_or_else(|_| clock(), |it| it.parse().expect("a number"));
    println!("\nSeeds from {seed}:");
    seed
}

/// Starts a Markdown table.
pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
