use ilp_stream_sim::{Summary, run_seed, run_steady_path, trace_seed};

fn run(seeds: std::ops::Range<u64>) -> Summary {
    seeds.map(|seed| run_seed(seed).unwrap()).collect::<Vec<_>>().iter().sum()
}

#[test]
fn the_first_seeds_pass() {
    let summary = run(0..300);
    assert!(summary.recoverable_seeds() * 2 >= summary.seeds(), "{summary}");
}

#[test]
#[ignore = "takes some seconds even in release"]
fn planning_keeps_within_its_bounds() {
    let paths: Vec<_> = (1_000_000..1_020_000).map(|seed| run_steady_path(seed).unwrap()).collect();
    let planning = paths.iter().sum::<Summary>().planning().clone();
    assert!(planning.needless_refusals() * 1000 <= planning.paths(), "{planning}");
    assert!(planning.needless_unfilled() * 400 <= planning.charges(), "{planning}");
    assert!(planning.round_trips() < 3.8 && planning.prepares() < 27.0, "{planning}");
    assert!(planning.packets() < 4.7 && planning.loss() < 0.006, "{planning}");
}

/// A change to what seeds draw gives these other scenarios, so prefer a directed test.
#[test]
fn seeds_that_once_failed_pass() {
    for (seed, shows) in [
        (17_604, "a payment resumes although its doubt settles just as it ends"),
        (37_810, "a settlement states what arrived"),
        (71_000_046_229, "a room that is about to grow leaves a pay no dust"),
        (75_000_117_809, "money gets its turn beside frames that never run out"),
        (81_000_362_698, "a quote holds against the largest amount that a connector states"),
        (83_000_095_133, "an attempt that crashes was cheated of packets with a minimum of one"),
        (88_000_133_404, "a stream's failed bytes hold credit that another stream needs"),
        (89_000_218_910, "a pay's last packet waits while a small one may come back"),
        (1_100_000_223_172, "a long search goes on in packets that liquidity allows"),
        (1_200_000_192_623, "a delivery costs more than any amount that is known to fall short"),
        (1_200_000_081_324, "a search that starts over after a fault ends as one with no fault"),
    ] {
        run_seed(seed).expect(shows);
    }
}

#[test]
fn charges_that_are_hard_to_fill_complete() {
    for (seed, shows) in [
        (610_000_005_064, "only some sixty small packets round enough away"),
        (610_000_010_420, "the smallest packet that passes has to be searched for"),
        (620_000_005_284, "all of the first arrivals are even by chance, and the charge is odd"),
    ] {
        let summary = run_steady_path(seed).unwrap();
        let planning = summary.planning();
        assert_eq!((planning.charges(), planning.needless_unfilled()), (1, 0), "{shows}");
    }
}

#[test]
fn a_seed_replays_byte_for_byte_with_or_without_its_trace() {
    let mut digests = Vec::new();
    for seed in 0..20 {
        let mut traces = [Vec::new(), Vec::new()];
        for trace in &mut traces {
            let traced = trace_seed(seed, |line| trace.push(line.to_owned())).unwrap();
            assert_eq!(traced, run_seed(seed).unwrap());
        }
        assert!(!traces[0].is_empty() && traces[0] == traces[1]);
        let digest = run_seed(seed).unwrap().digest();
        assert!(!digests.contains(&digest));
        digests.push(digest);
    }
}

#[test]
#[ignore = "takes some seconds even in release"]
fn two_thousand_seeds_meet_every_fault_and_every_ending() {
    let summary = run(0..2000);
    assert!(summary.recoverable_seeds() * 2 >= summary.seeds(), "{summary}");
    assert!(summary.faults().chain(summary.endings()).all(|(_, count)| count > 0), "{summary}");
}
