//! Runs the fuzz targets on stable Rust: over the corpus, and over seeded random scripts.

use std::{fs, panic, path::Path};

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

fn replay(target: &str, check: fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../corpus").join(target);
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty(), "{target} has no corpus");
    let fails = |path: &&_| panic::catch_unwind(|| check(&fs::read(path).unwrap())).is_err();
    let failures: Vec<&std::path::PathBuf> = files.iter().filter(fails).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

macro_rules! corpus {
    ($($target:ident)*) => {
        mod corpus {
            $(
                #[test]
                fn $target() {
                    super::replay(stringify!($target), ilp_stream_checks::$target);
                }
            )*
        }
    };
}

corpus!(ilp_packet btp stream_packet credentials text spsp connection payment);

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(29), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_connection_keeps_the_rules_under_any_calls(script in vec(any::<u8>(), 0..800)) {
        ilp_stream_checks::connection(&script);
    }

    #[test]
    fn a_payment_keeps_the_rules_under_any_calls(script in vec(any::<u8>(), 0..400)) {
        ilp_stream_checks::payment(&script);
    }
}
