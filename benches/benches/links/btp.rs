//! A payment over BTP on two threads, against the bare cores on one.

use cpu_time::{ProcessTime, ThreadTime};
use ilp_stream_benches::{
    measure::{Effort, median},
    pair::Pair,
    sockets::{self, Conditions, run_on},
};

use crate::this_program;

const THREADS: usize = 2;

/// Each runtime gets a process, since smol and async-std read their thread counts from variables.
pub(crate) fn table(effort: Effort) {
    println!(
        "\n| Runtime | Bare cores, one thread | A payment over BTP, two threads | Ratio (range) \
         | CPU a packet, both ends | Against the bare cores |\n|---|---|---|---|---|---|"
    );
    for runtime in ["tokio", "smol", "async-std"] {
        let mut command = this_program();
        command.args(["pay", runtime]).args(effort.pick(Some("--bench"), None));
        command
            .envs(["SMOL_THREADS", "ASYNC_STD_THREAD_COUNT"].map(|it| (it, THREADS.to_string())));
        assert!(command.status().expect("a process").success());
    }
}

pub(crate) fn row(effort: Effort, name: &str) {
    let tokio = (name == "tokio").then(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(THREADS).enable_all().build().expect("a runtime")
    });
    let runtime = match (&tokio, name) {
        (Some(tokio), _) => ilp_stream_tokio::runtime_on(tokio.handle().clone()),
        (None, "smol") => ilp_stream_smol::runtime(),
        (None, "async-std") => ilp_stream_async_std::runtime(),
        _ => panic!("{name} is no runtime"),
    };
    let (packets, mut pair) = (effort.pick(200_000, 300), Pair::new(0, 0));
    let round = |_| {
        // CPU time is what the cores would take with a thread to themselves.
        let start = ThreadTime::now();
        pair.pay(packets);
        let (bare, start) = (start.elapsed(), ProcessTime::now());
        let wall = run_on(&runtime, sockets::pay(runtime.clone(), packets, Conditions::default()));
        [bare, wall, start.elapsed()].map(|time| time.as_secs_f64() / packets as f64)
    };
    let rounds: Vec<_> = (0..effort.pick(9, 1)).map(round).collect();
    let [bare, wall, cpu] =
        std::array::from_fn(|column| median(rounds.iter().map(|round| round[column]).collect()));
    let mut ratios: Vec<_> = rounds.iter().map(|[bare, wall, _]| bare / wall).collect();
    ratios.sort_by(f64::total_cmp);
    println!(
        "| {name} | {:.0}k a second | {:.0}k a second | {:.2} x ({:.2} to {:.2}) | {:.0} ns | {:.2} x |",
        1e-3 / bare,
        1e-3 / wall,
        ratios[ratios.len() / 2],
        ratios[0],
        ratios[ratios.len() - 1],
        cpu * 1e9,
        cpu / bare,
    );
}
