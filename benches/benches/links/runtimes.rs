//! The three runtimes, each on two threads.

use std::{process::Stdio, sync::Arc};

use ilp_stream_benches::measure::Effort;
use ilp_stream_tokio::Runtime;

use crate::this_program;

pub(crate) const NAMES: [&str; 3] = ["tokio", "smol", "async-std"];
const THREADS: usize = 2;

/// What a copy of this program prints for `runtime`. Each gets a process, since smol and async-std
/// read their thread counts from variables.
pub(crate) fn output(runtime: &str, task: &str, effort: Effort) -> String {
    let mut command = this_program();
    command.args([runtime, task]).args(effort.pick(Some("--bench"), None));
    command.envs(["SMOL_THREADS", "ASYNC_STD_THREAD_COUNT"].map(|it| (it, THREADS.to_string())));
    let output = command.stderr(Stdio::inherit()).output().expect("a process");
    assert!(output.status.success());
    String::from_utf8(output.stdout).expect("text")
}

/// A runtime, and what keeps its threads alive.
pub(crate) fn start(name: &str) -> (Arc<dyn Runtime>, Option<tokio::runtime::Runtime>) {
    match name {
        "tokio" => {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            let tokio = builder.worker_threads(THREADS).enable_all().build().expect("a runtime");
            (ilp_stream_tokio::runtime_on(tokio.handle().clone()), Some(tokio))
        }
        "smol" => (ilp_stream_smol::runtime(), None),
        "async-std" => (ilp_stream_async_std::runtime(), None),
        _ => panic!("{name} is no runtime"),
    }
}
