//! `sim`: seeded simulations of the STREAM core, or of the whole stack.

use std::{
    num::NonZero,
    panic::{self, AssertUnwindSafe},
    pin::pin,
    thread,
    time::Instant,
};

use futures_util::{StreamExt, stream};
use ilp_stream_sim::{Summary, run_seed, stack, trace_seed};
use serde_json::{Map, Value, json};
use tokio::{sync::Semaphore, task::spawn_blocking};

use crate::{failure::Failure, output::Output, pay::milliseconds};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream sim --seeds 2000
  ilp-stream sim --seeds 100000 --first 2000 --json
  ilp-stream sim --seed 1234 | less
  ilp-stream sim --stack --seeds 500";

/// The seeds whose results are held at once, to be added up in order.
const HELD_SEEDS: usize = 2048;
/// How much of a failed seed's trace is shown among many seeds.
const SHOWN_LINES: usize = 40;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Replay this seed, and print its trace
    #[arg(long, value_name = "N", required_unless_present = "seeds")]
    #[arg(conflicts_with_all = ["seeds", "first", "threads"])]
    seed: Option<u64>,
    /// Run this many seeds, and count their faults and endings
    #[arg(long, value_name = "N")]
    seeds: Option<NonZero<u64>>,
    /// Simulate the async layer and the BTP and HTTP links too, on hosts that get killed
    #[arg(long)]
    stack: bool,
    /// The first of those seeds
    #[arg(long, value_name = "N", default_value_t = 0)]
    first: u64,
    /// The threads to use, which do not change the result [default: one a core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

/// A seed that broke a rule or panicked.
struct Broken {
    seed: u64,
    reason: String,
    last_lines: Vec<String>,
}

pub(crate) async fn run(args: &Args, output: Output) -> Result<(), Failure> {
    let started = Instant::now();
    let summary = match args.seed {
        Some(seed) => replay(seed, args, output)?,
        None => run_many(args, output).await?,
    };
    summary.to_string().lines().for_each(|line| output.line(line));
    let counts = |counts: &mut dyn Iterator<Item = (&str, u64)>| -> Map<String, Value> {
        counts.map(|(name, count)| (name.into(), count.into())).collect()
    };
    let fields = json!({
        "seeds": summary.seeds(),
        "recoverable_seeds": summary.recoverable_seeds(),
        "steps": summary.steps(),
        "digest": summary.digest().to_string(),
        "faults": counts(&mut summary.faults()),
        "endings": counts(&mut summary.endings()),
        "ms": milliseconds(started.elapsed()),
    });
    output.event("done", fields);
    Ok(())
}

fn replay(seed: u64, args: &Args, output: Output) -> Result<Summary, Failure> {
    let print = |line: &str| {
        output.line(line);
        output.event("trace", json!({ "line": line }));
    };
    let trace = if args.stack { stack::trace_seed } else { trace_seed };
    guarded(seed, || trace(seed, print)).map_err(|broken| broken.failure())
}

async fn run_many(args: &Args, output: Output) -> Result<Summary, Failure> {
    let end = args.first.checked_add(args.seeds.map_or(0, NonZero::get));
    let end = end.ok_or_else(|| Failure::usage("--first and --seeds add up to over 64 bits"))?;
    let cores = || thread::available_parallelism().map_or(1, NonZero::get);
    let threads = args.threads.map_or_else(cores, usize::from);
    let run = if args.stack { stack::run_seed } else { run_seed };
    let command = if args.stack { "ilp-stream sim --stack" } else { "ilp-stream sim" };
    let (mut all, count) = (Summary::default(), end - args.first);
    let turns = Semaphore::new(threads);
    let results = stream::iter(args.first..end).map(async |seed| {
        let _turn = turns.acquire().await;
        spawn_blocking(move || guarded(seed, || run(seed))).await.map_err(Failure::new)
    });
    // They come in the order of their seeds, so the lowest failure is the first.
    let mut results = pin!(results.buffered(HELD_SEEDS));
    while let Some(result) = results.next().await {
        all.add(&result?.map_err(|broken| {
            broken.last_lines.iter().for_each(|line| output.note(line));
            broken.failure().hint(format_args!("replay it with `{command} --seed {}`", broken.seed))
        })?);
        if all.seeds() % HELD_SEEDS as u64 == 0 && all.seeds() < count {
            output.note(format_args!("{} of {count} seeds passed", all.seeds()));
        }
    }
    Ok(all)
}

/// A panic is a finding too, and needs its seed.
fn guarded(
    seed: u64,
    run: impl FnOnce() -> Result<Summary, ilp_stream_sim::Failure>,
) -> Result<Summary, Broken> {
    let panicked = |_| Broken { seed, reason: "it panicked".into(), last_lines: Vec::new() };
    panic::catch_unwind(AssertUnwindSafe(run)).map_err(panicked)?.map_err(|failure| {
        let last_lines =
            failure.trace()[failure.trace().len().saturating_sub(SHOWN_LINES)..].into();
        Broken { seed, reason: failure.reason().into(), last_lines }
    })
}

impl Broken {
    fn failure(&self) -> Failure {
        Failure::new(format_args!("seed {} failed: {}", self.seed, self.reason))
            .field("seed", self.seed.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_names_its_seed() {
        let broken = guarded(41, || panic!("a planted bug")).err().unwrap();
        assert_eq!(broken.failure().message(), "seed 41 failed: it panicked");
    }
}
