use std::{fmt, time::Duration};

/// How many of a trace's last lines a [`Failure`] displays.
const DISPLAYED_LINES: usize = 60;

/// A broken rule, or a run that did not reach its goal in time.
/// It displays its seed, its reason and the end of its trace.
#[derive(Clone)]
pub struct Failure {
    pub(crate) seed: u64,
    pub(crate) reason: String,
    pub(crate) elapsed: Duration,
    pub(crate) trace: Vec<String>,
}

impl Failure {
    /// The seed that replays it.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// What went wrong.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The virtual time at which it did.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// What led up to it. A [`Network`](crate::Network) keeps this only if it is
    /// [`traced`](crate::Builder::traced).
    pub fn trace(&self) -> &[String] {
        &self.trace
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {} failed: {} (at {:?})", self.seed, self.reason, self.elapsed)?;
        let skipped = self.trace.len().saturating_sub(DISPLAYED_LINES);
        if skipped > 0 {
            write!(f, "\n  ({skipped} earlier lines)")?;
        }
        self.trace[skipped..].iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

/// The same as `Display`, so that `unwrap` prints a readable trace.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
