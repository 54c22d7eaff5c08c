//! A payment over BTP on two threads, against the bare cores on one.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use cpu_time::{ProcessTime, ThreadTime};
use ilp_stream_benches::{
    measure::{Effort, median},
    pair::Pair,
    sockets::{self, Conditions, run_on},
};

use crate::runtimes;

pub(crate) fn table(effort: Effort) {
    println!(
        "\n| Runtime | Bare cores, one thread | A payment over BTP, two threads | Ratio (range) \
         | CPU a packet, both ends | Against the bare cores | Between cores |\n\
         |---|---|---|---|---|---|---|"
    );
    for runtime in runtimes::NAMES {
        print!("{}", runtimes::output(runtime, "pay", effort));
    }
}

pub(crate) fn row(effort: Effort, name: &str) {
    let (runtime, _threads) = runtimes::start(name);
    let (packets, mut pair) = (effort.pick(200_000, 300), Pair::new(0, 0));
    let round = |_| {
        // CPU time is what the cores would take with a thread to themselves.
        let start = ThreadTime::now();
        pair.pay(packets);
        let (bare, start) = (start.elapsed(), ProcessTime::now());
        let wall = run_on(&runtime, sockets::pay(runtime.clone(), packets, Conditions::default()));
        let [bare, wall, cpu] =
            [bare, wall, start.elapsed()].map(|time| time.as_secs_f64() / packets as f64);
        [bare, wall, cpu, between_cores(Duration::from_millis(effort.pick(10, 0)))]
    };
    let rounds: Vec<_> = (0..effort.pick(9, 1)).map(round).collect();
    let [bare, wall, cpu, hop] =
        std::array::from_fn(|column| median(rounds.iter().map(|round| round[column]).collect()));
    let mut ratios: Vec<_> = rounds.iter().map(|[bare, wall, ..]| bare / wall).collect();
    ratios.sort_by(f64::total_cmp);
    println!(
        "| {name} | {:.0}k a second | {:.0}k a second | {:.2} x ({:.2} to {:.2}) | {:.0} ns | {:.2} x \
         | {:.0} ns |",
        1e-3 / bare,
        1e-3 / wall,
        ratios[ratios.len() / 2],
        ratios[0],
        ratios[ratios.len() - 1],
        cpu * 1e9,
        cpu / bare,
        hop * 1e9,
    );
}

/// The seconds that a word takes from one thread to another. A host moves virtual CPUs between
/// cores that share a cache and cores that do not, and the payment's rate follows that.
fn between_cores(time: Duration) -> f64 {
    let (hops, start) = (AtomicU64::new(0), Instant::now());
    let play = |side| {
        while start.elapsed() < time {
            for _ in 0..1000 {
                let count = hops.load(Relaxed);
                if count % 2 == side {
                    hops.store(count + 1, Relaxed);
                }
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| play(1));
        play(0);
    });
    start.elapsed().as_secs_f64() / hops.into_inner().max(1) as f64
}
