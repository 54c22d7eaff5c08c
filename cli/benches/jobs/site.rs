//! A folder, the commands that run in it, and their times.

use std::{
    fs,
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::command;

pub(crate) fn has_flag(flag: &str) -> bool {
    std::env::args().any(|argument| argument == flag)
}

/// `full` in a benchmark, and `quick` in a test.
pub(crate) fn size<T>(full: T, quick: T) -> T {
    if has_flag("--bench") { full } else { quick }
}

/// The median of each time that `round` gives.
pub(crate) fn medians<const N: usize>(
    rounds: usize,
    mut round: impl FnMut() -> [Duration; N],
) -> [Duration; N] {
    let rounds: Vec<_> = (0..size(rounds, 1)).map(|_| round()).collect();
    std::array::from_fn(|at| median(rounds.iter().map(|times| times[at]).collect()))
}

pub(crate) fn median(mut times: Vec<Duration>) -> Duration {
    let middle = times.len() / 2;
    *times.select_nth_unstable(middle).1
}

pub(crate) fn text<'a>(event: &'a Value, field: &str) -> &'a str {
    event[field].as_str().unwrap_or_else(|| panic!("no {field} in {event}"))
}

/// It lies beside the build, since the system's temporary folder may be in memory.
pub(crate) struct Site(TempDir);

impl Site {
    pub(crate) fn new() -> Self {
        Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = command();
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    /// The time of a whole process, and its last event.
    pub(crate) fn run(&self, arguments: &str) -> (Duration, Value) {
        let (time, stdout) = timed(self.command(arguments).arg("--json"));
        (time, stdout.lines().last().unwrap().parse().unwrap())
    }

    /// Starts a command that runs until a signal.
    pub(crate) fn serve(&self, arguments: &str) -> Service {
        let mut command = self.command(arguments);
        command.arg("--json").stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let mut events = BufReader::new(process.stdout.take().unwrap()).lines();
        let ready: Value = events.next().unwrap().unwrap().parse().unwrap();
        assert_eq!(ready["event"], "ready", "{ready}");
        Service { process, events, ready }
    }
}

/// The time of a whole process, which must succeed, and its stdout.
pub(crate) fn timed(command: &mut Command) -> (Duration, String) {
    let began = Instant::now();
    let output = command.output().unwrap();
    let (time, stdout) = (began.elapsed(), String::from_utf8(output.stdout).unwrap());
    let (last, log) = (stdout.lines().last(), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{last:?}\n{log}");
    (time, stdout)
}

pub(crate) struct Service {
    process: Child,
    events: Lines<BufReader<ChildStdout>>,
    pub(crate) ready: Value,
}

impl Service {
    /// The flags that pay a receiver without a query.
    pub(crate) fn destination(&self) -> String {
        format!("{} --secret {}", text(&self.ready, "address"), text(&self.ready, "secret"))
    }

    /// Stops a receiver, which must have taken so many packets.
    pub(crate) fn stop_with(mut self, packets: u64) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        let last: Value = self.events.by_ref().last().unwrap().unwrap().parse().unwrap();
        assert_eq!(last["packets"], packets, "{last}");
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
