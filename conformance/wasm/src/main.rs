//! Runs the first simulator seeds under `js/wasm.js`, and reports what `ilp-stream sim` prints for them.

use std::{hint::black_box, panic};

use ilp_stream_sim::{Summary, run_seed};

const SEEDS: u64 = 200;

fn main() {
    panic::set_hook(Box::new(|panic| report(&panic.to_string())));
    let mut all = Summary::default();
    for seed in 0..SEEDS {
        all.add(&run_seed(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}")));
    }
    report(&all.to_string());
}

/// `wasm32-unknown-unknown` has no stdout, and to import or export a function takes `unsafe`. So the
/// text is left in memory for the host to find, between marks that exist only at run time.
fn report(text: &str) {
    let mark = black_box("<report>").to_uppercase();
    black_box([&mark, text, &mark].concat().leak());
}
