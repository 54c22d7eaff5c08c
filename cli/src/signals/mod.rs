//! The signals that would end the process, and that end its command in good order instead.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::{
    future::pending,
    io,
    time::{Duration, Instant},
};

use tokio::sync::mpsc;

use crate::failure::Failure;

/// Signals that come this soon after one are a part of it. GNU `timeout` signals its child and then
/// the child's group, and a wrapper passes on a Ctrl-C that the terminal has sent to both.
const ECHO_TIME: Duration = Duration::from_millis(250);
/// The most signals that wait for the command to look. Two are all that it can act on.
const BACKLOG: usize = 16;

/// Once this exists, those signals no longer end the process. Make it before printing `ready`.
#[derive(Debug)]
pub(crate) struct Signals(mpsc::Receiver<Kind>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Hangup,
    Other,
}

impl Signals {
    pub(crate) fn catch() -> Result<Self, Failure> {
        let mut sources = system::Sources::register().map_err(cannot_catch)?;
        let (sender, receiver) = mpsc::channel(BACKLOG);
        // A task of its own times each signal as it comes, however late the command looks.
        tokio::spawn(async move {
            let mut last = None::<Instant>;
            loop {
                let kind = sources.next().await;
                if last.is_none_or(|at| at.elapsed() >= ECHO_TIME) {
                    last = Some(Instant::now());
                    sender.try_send(kind).ok();
                }
            }
        });
        Ok(Self(receiver))
    }

    async fn next_kind(&mut self) -> Kind {
        match self.0.recv().await {
            Some(kind) => kind,
            None => pending().await,
        }
    }

    /// Waits for the next signal. Cancel safe.
    pub(crate) async fn next(&mut self) {
        self.next_kind().await;
    }

    /// Waits for a signal that insists, after one that began a shutdown. A hangup does not, since
    /// one closed terminal can send two: its shell's and the kernel's. Cancel safe.
    pub(crate) async fn again(&mut self) {
        while self.next_kind().await == Kind::Hangup {}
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
