use ilp_stream_sim::{
    Summary,
    stack::{run_seed, trace_seed},
};

fn run(seeds: std::ops::Range<u64>) -> Summary {
    seeds.map(|seed| run_seed(seed).unwrap()).collect::<Vec<_>>().iter().sum()
}

/// Keys, nonces and WebSocket masks differ in each of these runs.
#[test]
fn a_seed_replays_its_schedule_and_its_events_with_or_without_a_trace() {
    let mut digests = Vec::new();
    for seed in 0..20 {
        let (summary, mut traces) = (run_seed(seed).unwrap(), [Vec::new(), Vec::new()]);
        for trace in &mut traces {
            assert_eq!(trace_seed(seed, |line| trace.push(line.to_owned())).unwrap(), summary);
        }
        assert!(!traces[0].is_empty() && traces[0] == traces[1], "seed {seed}");
        assert!(!digests.contains(&summary.digest()));
        digests.push(summary.digest());
    }
}

#[test]
fn a_seed_runs_the_same_inside_a_tokio_task() {
    let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(tokio.block_on(async { run(0..5) }), run(0..5));
}

#[test]
#[ignore = "takes some seconds even in release"]
fn five_hundred_seeds_pass_and_meet_every_fault() {
    let summary = run(0..500);
    assert!(summary.faults().all(|(_, count)| count > 0), "{summary}");
}
