//! Which of Unix's signals are caught.
//!
//! Those that report a fault in the program are not (SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP and
//! SIGSYS), since it cannot go on after one. `abort` still ends the process once a handler returns.

use std::{
    ffi::c_int,
    future::poll_fn,
    io,
    process::{Command, Stdio},
    task::Poll,
};

use libc::{
    SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGPROF, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGVTALRM,
    SIGXCPU,
};
use tokio::signal::unix::{Signal, signal};

use super::Kind;

#[derive(Debug)]
pub(super) struct Sources(Vec<(Kind, Signal)>);

impl Sources {
    pub(super) fn register() -> io::Result<Self> {
        let mut sources = Vec::new();
        // These two are caught even if ignored, as SIGINT is in every background job of a script.
        for number in [SIGINT, SIGTERM] {
            sources.push((Kind::Other, signal(number.into())?));
        }
        let harmless = harmless_signals();
        for number in other_fatal_signals().filter(|number| harmless >> (number - 1) & 1 == 0) {
            let kind = if number == SIGHUP { Kind::Hangup } else { Kind::Other };
            // Emulators and debuggers keep some signals for themselves.
            sources.extend(signal(number.into()).map(|source| (kind, source)));
        }
        Ok(Self(sources))
    }

    pub(super) async fn next(&mut self) -> Kind {
        poll_fn(|cx| {
            let mut sources = self.0.iter_mut();
            let caught =
                sources.find_map(|(kind, source)| source.poll_recv(cx).is_ready().then_some(*kind));
            caught.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

fn other_fatal_signals() -> impl Iterator<Item = c_int> {
    let signals =
        [SIGHUP, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU];
    #[cfg(target_os = "linux")]
    let signals = (signals.into_iter().chain([libc::SIGIO, libc::SIGPWR]))
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    let signals = signals.chain([libc::SIGSTKFLT]);
    signals.into_iter()
}

/// The signals that would not end this process, with signal 1 in the lowest bit: those that it was
/// started to ignore, as by `nohup`, and those that have a handler, such as a profiler's.
///
/// Asking `sigaction` takes `unsafe`, so this reads Linux's account of the process.
fn harmless_signals() -> u128 {
    let Ok(status) = std::fs::read_to_string("/proc/self/status") else {
        return u128::from(child_survives_hangup()) << (SIGHUP - 1);
    };
    (status.lines())
        .filter_map(|line| line.strip_prefix("SigIgn:").or(line.strip_prefix("SigCgt:")))
        .filter_map(|mask| u128::from_str_radix(mask.trim(), 16).ok())
        .fold(0, |all, mask| all | mask)
}

/// A child inherits what its parent ignores, which tells of `nohup` where there is no `/proc`.
fn child_survives_hangup() -> bool {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "kill -s HUP $$"]).env_clear().stdin(Stdio::null());
    shell.output().is_ok_and(|output| output.status.success())
}
