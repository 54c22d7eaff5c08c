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
mod conditions;
pub(crate) mod dice;
mod everyday;
mod incident;
mod ledger;
mod party;
mod payer;
mod rogue;
mod route;
mod run;
mod script;
mod session;
mod stage;
mod tally;
mod terms;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};

use dice::Dice;
use everyday::{Case, Runner};
use script::Script;

use crate::{Builder, Failure, Network, Summary};

/// The error is the rule that was broken.
type Check<T = ()> = Result<T, String>;

/// Draws a path, settings, a workload and faults from `seed`, runs them and checks every step.
/// It then does as [`run_steady_path`] does. A failure holds the whole trace. A panic in the core
/// is a failure too.
pub fn run_seed(seed: u64) -> Result<Summary, Failure> {
    Ok(join(run(seed, play_script)?, &run_steady_path(seed)?))
}

/// Draws a steady path and one payment from `seed`, at the default settings. The payment must
/// complete, or be refused for a true cause before money moves.
pub fn run_steady_path(seed: u64) -> Result<Summary, Failure> {
    run(seed, play_steady_path)
}

/// Runs `seed` exactly as [`run_seed`] does, and hands each line of its trace to `print`.
pub fn trace_seed(seed: u64, mut print: impl FnMut(&str)) -> Result<Summary, Failure> {
    let mut trace = |play: Play| {
        let (result, network) = play(seed, Builder::traced);
        network.trace().for_each(&mut print);
        result
    };
    Ok(join(trace(play_script)?, &trace(play_steady_path)?))
}

/// Gives the result, and the network for its trace.
type Play = fn(u64, fn(Builder) -> Builder) -> (Result<Summary, Failure>, Network);

/// Tracing is slow, so only a failure is played again with it.
fn run(seed: u64, play: Play) -> Result<Summary, Failure> {
    play(seed, |builder| builder)
        .0
        .or_else(|failure| play(seed, Builder::traced).0.and(Err(failure)))
}

/// The two halves of one seed.
fn join(mut first: Summary, second: &Summary) -> Summary {
    first.add(second);
    Summary { seeds: 1, ..first }
}

fn play_script(seed: u64, adjust: fn(Builder) -> Builder) -> (Result<Summary, Failure>, Network) {
    let mut dice = Dice::new(seed);
    let script = Script::draw(&mut dice);
    let mut network = adjust(script.network(seed)).build();
    let result = catching_panics(|| run::play(&mut network, &script, dice));
    (result.map_err(|reason| network.failure(reason)), network)
}

fn play_steady_path(
    seed: u64,
    adjust: fn(Builder) -> Builder,
) -> (Result<Summary, Failure>, Network) {
    let mut dice = Dice::new(seed).fork();
    let case = Case::draw(seed, &mut dice);
    let mut runner = Runner::new(&case, adjust);
    let result = catching_panics(|| runner.play(&case, &mut dice));
    (result.map_err(|reason| runner.network.failure(reason)), runner.network)
}

pub(crate) fn catching_panics<T>(play: impl FnOnce() -> Check<T>) -> Check<T> {
    catch_unwind(AssertUnwindSafe(play)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(format!("panic: {}", text.unwrap_or("with no message")))
    })
}
