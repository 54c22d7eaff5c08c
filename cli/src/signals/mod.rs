//! The signals that would end the process, and that end its command in good order instead.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io;

use crate::failure::Failure;

/// Once this exists, those signals no longer end the process. Make it before printing `ready`.
#[derive(Debug)]
pub(crate) struct Signals(system::Sources);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Hangup,
    Other,
}

impl Signals {
    pub(crate) fn catch() -> Result<Self, Failure> {
        system::Sources::register().map(Self).map_err(cannot_catch)
    }

    /// Waits for the next signal. Cancel safe.
    pub(crate) async fn next(&mut self) {
        self.0.next().await;
    }

    /// Waits for a signal that insists, after one that began a shutdown. A hangup does not, since
    /// one closed terminal can send two: its shell's and the kernel's. Cancel safe.
    pub(crate) async fn again(&mut self) {
        while self.0.next().await == Kind::Hangup {}
    }

    /// Runs `work`, which must move no money, unless a signal comes first.
    pub(crate) async fn or_interrupted<T>(
        &mut self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            result = work => result,
            () = self.next() => Err(Failure::interrupted()),
        }
    }
}

/// From now on a write past `ulimit -f` fails as on a full disk, and does not end the process.
/// Rust's start-up code has done the same for a write to a closed pipe.
pub(crate) fn survive_file_size_limit() -> Result<(), Failure> {
    // tokio never removes a handler, so the stream need not be kept.
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(libc::SIGXFSZ.into()).map_err(cannot_catch)?);
    Ok(())
}

fn cannot_catch(error: io::Error) -> Failure {
    Failure::new(format_args!("cannot catch signals: {error}"))
}
