//! The signals that would end the process, and that end its command in good order instead.

use std::{
    future::pending,
    io,
    time::{Duration, Instant},
};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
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
pub(crate) struct Signals {
    caught: mpsc::Receiver<Kind>,
    /// The last that [`next`](Self::next) gave.
    pub(crate) stop: Option<Stop>,
}

/// What a signal asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The first lets the work in hand end.
    InOrder,
    /// Another insists.
    AtOnce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    #[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has it"))]
    Hangup,
    Other,
}

impl Signals {
    pub(crate) fn catch() -> Result<Self, Failure> {
        let mut sources = stream::select_all(sources().map_err(cannot_catch)?);
        let (sender, caught) = mpsc::channel(BACKLOG);
        // A task of its own times each signal as it comes, however late the command looks.
        tokio::spawn(async move {
            let mut last = None::<Instant>;
            while let Some(kind) = sources.next().await {
                if last.is_none_or(|at| at.elapsed() >= ECHO_TIME) {
                    last = Some(Instant::now());
                    sender.try_send(kind).ok();
                }
            }
        });
        Ok(Self { caught, stop: None })
    }

    /// Waits for the next signal. A hangup never insists, since one closed terminal can send two:
    /// its shell's and the kernel's. Cancel safe.
    pub(crate) async fn next(&mut self) -> Stop {
        loop {
            match (self.caught.recv().await, self.stop) {
                (None, _) => pending().await,
                (Some(_), None) => return *self.stop.insert(Stop::InOrder),
                (Some(Kind::Other), _) => return *self.stop.insert(Stop::AtOnce),
                (Some(Kind::Hangup), _) => {}
            }
        }
    }

    /// Runs `work`, which must move no money, unless a signal comes first.
    pub(crate) async fn or_interrupted<T>(
        &mut self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            result = work => result,
            _ = self.next() => Err(Failure::interrupted()),
        }
    }
}

/// The signals that report a fault in the program are not among them (SIGSEGV, SIGBUS, SIGILL,
/// SIGFPE, SIGTRAP and SIGSYS), since it cannot go on after one.
#[cfg(unix)]
fn sources() -> io::Result<Vec<BoxStream<'static, Kind>>> {
    use std::io::IsTerminal;

    use libc::*;

    let source = |number: c_int, kind| {
        let mut signal = tokio::signal::unix::signal(number.into())?;
        io::Result::Ok(stream::poll_fn(move |cx| signal.poll_recv(cx)).map(move |()| kind).boxed())
    };
    let mut sources = vec![source(SIGINT, Kind::Other)?, source(SIGTERM, Kind::Other)?];
    // A hangup is about a terminal, and `nohup` leaves a command none to write to.
    let has_terminal = io::stdout().is_terminal() || io::stderr().is_terminal();
    sources.extend(Some(source(SIGHUP, Kind::Hangup)?).filter(|_| has_terminal));
    let others =
        [SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU].into_iter();
    #[cfg(target_os = "linux")]
    let others = others.chain([SIGIO, SIGPWR]).chain(SIGRTMIN()..=SIGRTMAX());
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    let others = others.chain([SIGSTKFLT]);
    // Emulators and debuggers keep some signals for themselves.
    sources.extend(others.flat_map(|number| source(number, Kind::Other)));
    Ok(sources)
}

#[cfg(windows)]
fn sources() -> io::Result<Vec<BoxStream<'static, Kind>>> {
    let (mut c, mut pause) =
        (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);
    let c = stream::poll_fn(move |cx| c.poll_recv(cx));
    let pause = stream::poll_fn(move |cx| pause.poll_recv(cx));
    Ok(vec![stream::select(c, pause).map(|()| Kind::Other).boxed()])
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
