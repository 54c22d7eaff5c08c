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
    assert!(planning.needless_unfilled() * 100 <= planning.charges(), "{planning}");
    assert!(planning.round_trips() < 3.8 && planning.prepares() < 27.0, "{planning}");
    assert!(planning.packets() < 4.7 && planning.loss() < 0.006, "{planning}");
}

/// A change to what seeds draw gives these other scenarios, so prefer a directed test.
#[test]
fn seeds_that_once_failed_pass() {
    let seeds = [
        63,
        177,
        297,
        595,
        2602,
        4980,
        5322,
        7044,
        10_500,
        10_737,
        14_485,
        14_897,
        15_362,
        16_147,
        17_604,
        25_508,
        28_912,
        37_810,
        88_127,
        111_739,
        112_014,
        121_477,
        7_100_005_428,
        8_300_003_510,
        8_300_039_379,
        8_300_049_782,
        22_000_013_144,
        22_000_015_871,
        22_000_018_335,
        22_000_056_502,
        22_000_070_769,
        22_000_094_565,
        23_000_042_973,
        24_000_027_239,
        25_000_014_238,
        25_000_113_187,
        26_000_075_648,
        26_000_087_589,
        26_000_111_522,
        29_000_050_082,
        29_000_470_382,
        31_000_136_444,
        31_000_209_587,
        71_000_046_229,
        71_001_042_893,
        72_001_053_326,
        73_000_046_925,
        73_000_077_251,
        74_000_198_151,
        74_001_037_598,
        75_000_117_809,
        81_000_362_698,
        81_000_423_444,
        81_001_232_747,
        83_000_095_133,
        83_000_139_512,
        83_000_148_986,
        83_000_576_499,
        84_000_107_664,
        85_001_800_529,
        87_000_152_956,
        87_000_228_986,
        88_000_133_404,
        89_000_218_910,
        90_000_007_257,
    ];
    for seed in seeds {
        run_seed(seed).unwrap();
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
