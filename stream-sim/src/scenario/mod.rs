//! Draws a whole test from one seed, and runs it.

/// Fails the enclosing check. Its reason starts with the name of the rule.
macro_rules! ensure {
    ($holds:expr, $($reason:tt)*) => {
        match $holds {
            true => {}
            false => return Err(format!($($reason)*)),
        }
    };
}

mod actor;
mod chaos;
mod dice;
mod incident;
mod ledger;
mod party;
mod payer;
mod rogue;
mod route;
mod run;
mod script;
mod stage;
mod tally;
mod terms;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};

use dice::Dice;
use script::Script;

use crate::{Builder, Failure, Network, Summary};

/// The error is the rule that was broken.
type Check<T = ()> = Result<T, String>;

/// Draws a path, settings, a workload and faults from `seed`, runs them and checks every step.
/// A failure holds the whole trace. A panic in the core is a failure too.
pub fn run_seed(seed: u64) -> Result<Summary, Failure> {
    play(seed, |builder| builder).0.or_else(|failure| trace_seed(seed, |_| {}).and(Err(failure)))
}

/// Runs `seed` exactly as [`run_seed`] does, and hands each line of its trace to `print`.
pub fn trace_seed(seed: u64, print: impl FnMut(&str)) -> Result<Summary, Failure> {
    let (result, network) = play(seed, Builder::traced);
    network.trace().for_each(print);
    result
}

fn play(seed: u64, adjust: fn(Builder) -> Builder) -> (Result<Summary, Failure>, Network) {
    let mut dice = Dice::new(seed);
    let script = Script::draw(&mut dice);
    let mut network = adjust(script.network(seed)).build();
    let played = catch_unwind(AssertUnwindSafe(|| run::play(&mut network, &script, dice)));
    let result = played.unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(format!("panic: {}", text.unwrap_or("with no message")))
    });
    (result.map_err(|reason| network.failure(reason)), network)
}
