//! Draws a whole deployment from one seed, and runs it.
//!
//! The `script` has a connector, `payee`s and `payer`s, each a `process` on a host of its own, with
//! its `access` to the connector. They share the `stage`, which holds the connector's books and the
//! checks. `wallet`, `journalled` and `streamer` are the kinds of payer. A `witness` watches each link,
//! a `ledger` is a payee's books, and a `pointer` gives fresh credentials.

/// Fails the simulation unless the condition holds. The reason starts with the name of the check.
macro_rules! check {
    ($stage:expr, $holds:expr, $($reason:tt)*) => {
        if !$holds {
            $stage.world.fail(format!($($reason)*));
        }
    };
}

mod access;
mod job;
mod journalled;
mod ledger;
mod payee;
mod payer;
mod pointer;
mod process;
mod script;
mod stage;
mod streamer;
mod streams;
mod transport;
mod wallet;
mod witness;

use std::sync::Arc;

use futures_util::future::{join, join_all, join3};
use process::{Ending, Process, Role};
use script::Script;
use stage::Climate;

use super::{Simulation, World, world::Severity};
use crate::{Failure, Summary};

/// Draws a connector, receivers, payers, their links and their faults from `seed`, runs them on a
/// [`Simulation`] and checks them against the connector's books. A failure holds the whole trace.
///
/// The summary's steps are polls, and its digest is of the schedule.
pub fn run_seed(seed: u64) -> Result<Summary, Failure> {
    // Tracing is slow, so only a failure is played again with it.
    play(Simulation::new(seed)).0.or_else(|failure| trace_seed(seed, |_| {}).and(Err(failure)))
}

/// Runs `seed` exactly as [`run_seed`] does, and hands each line of its trace to `print`.
pub fn trace_seed(seed: u64, mut print: impl FnMut(&str)) -> Result<Summary, Failure> {
    let (result, trace) = play(Simulation::new(seed).traced());
    trace.iter().for_each(|line| print(line));
    result.map_err(|failure| Failure { trace, ..failure })
}

fn play(simulation: Simulation) -> (Result<Summary, Failure>, Vec<String>) {
    let (result, trace) = simulation.seeking_lost_wakeups().play(perform);
    let join = |(counts, run): (Summary, Summary)| Summary {
        recoverable_seeds: counts.recoverable_seeds,
        faults: counts.faults,
        endings: counts.endings,
        ..run
    };
    (result.map(join), trace)
}

async fn perform(world: World) -> Summary {
    let script = Script::draw(&world);
    let stage = &script.stage;
    let payers = script.payers.iter().map(|payer| payer.supervise(stage));
    let payees = script.payees.iter().flat_map(|payee| payee.supervise(stage));
    let clients = async {
        let paying = async {
            join_all(payers).await;
            stage.payers_done.set();
        };
        join(paying, join_all(payees)).await;
        stage.clients_done.set();
    };
    join3(run_faults(&script), run_connector(&script), clients).await;
    script.payers.iter().for_each(|payer| payer.audit(stage));
    script.payees.iter().for_each(|payee| payee.audit(stage));
    stage.audit_unpaid();
    stage.summary()
}

async fn run_faults(Script { stage, connector_faults, .. }: &Script) {
    let is_rough = stage.climate == Climate::Rough;
    stage.world.set_severity(if is_rough { Severity::Harsh } else { Severity::Mild });
    connector_faults.iter().for_each(|&(fault, share)| stage.connector.set_fault(fault, share));
    stage.until_calm().await;
    note!("the faults end");
    stage.world.set_severity(Severity::Mild);
    connector_faults.iter().for_each(|&(fault, _)| stage.connector.set_fault(fault, 0.into()));
}

async fn run_connector(script: &Script) {
    let accesses: Arc<[_]> = script.accesses().cloned().collect();
    let process = Process::new(&script.stage, access::CONNECTOR_HOST, Role::Connector);
    let running = process.supervise(|life| {
        let accesses = accesses.clone();
        async move {
            let connector = life.stage.connector.restarted_on(life.runtime.clone());
            access::open_connector(&connector, &accesses).await;
            life.stage.clients_done.wait().await;
            Ending::Returned
        }
    });
    running.await;
}
