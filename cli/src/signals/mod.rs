//! Ctrl-C and SIGTERM.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Failure;

/// Once this exists, those signals no longer end the process. Make it before printing `ready`.
#[derive(Debug)]
pub(crate) struct Signals {
    #[cfg(unix)]
    sources: [Signal; 2],
    #[cfg(windows)]
    sources: (tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak),
}

impl Signals {
    pub(crate) fn catch() -> Result<Self, Failure> {
        Self::register()
            .map_err(|error| Failure::new(format_args!("cannot catch signals: {error}")))
    }

    #[cfg(unix)]
    fn register() -> io::Result<Self> {
        Ok(Self { sources: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?] })
    }

    #[cfg(windows)]
    fn register() -> io::Result<Self> {
        use tokio::signal::windows::{ctrl_break, ctrl_c};
        Ok(Self { sources: (ctrl_c()?, ctrl_break()?) })
    }

    /// Waits for the next signal. Cancel safe.
    pub(crate) async fn next(&mut self) {
        #[cfg(unix)]
        let [first, second] = &mut self.sources;
        #[cfg(windows)]
        let (first, second) = &mut self.sources;
        tokio::select! {
            _ = first.recv() => {}
            _ = second.recv() => {}
        }
    }

    /// Runs `work`, which must move no money, unless a signal comes first.
    pub(crate) async fn or_interrupted<T>(
        &mut self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            result = work => result,
            () = self.next() => Err(Failure::new("interrupted")),
        }
    }
}
