//! The HTTP/2 streams that a server's connections may have open, all together.
//!
//! A stream takes memory before its token has been read, and a connection's limit is fixed when it
//! starts. So each connection gets a share of what is left, and a client that is given few streams
//! opens more connections, which have a limit of their own.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::net::http2_io::MAX_STREAMS;

/// The streams that are shared out.
const SHARED_STREAMS: usize = 4096;
/// A new connection gets one in this many of those that are left.
const SHARE: usize = 8;
/// What it gets however few are left.
const MIN_STREAMS: usize = 2;

/// Counts the streams that have been given out.
#[derive(Default)]
pub(super) struct Allowances(AtomicUsize);

/// One connection's limit, which is given back on drop.
pub(super) struct Allowance<'a> {
    given: &'a AtomicUsize,
    pub(super) streams: usize,
}

impl Allowances {
    pub(super) fn take(&self) -> Allowance<'_> {
        let share =
            |given| (SHARED_STREAMS.saturating_sub(given) / SHARE).clamp(MIN_STREAMS, MAX_STREAMS);
        let (Ok(before) | Err(before)) =
            self.0.fetch_update(Relaxed, Relaxed, |given| Some(given + share(given)));
        Allowance { given: &self.0, streams: share(before) }
    }
}

impl Drop for Allowance<'_> {
    fn drop(&mut self) {
        self.given.fetch_sub(self.streams, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_shrink_within_the_whole_and_come_back() {
        let allowances = Allowances::default();
        let taken: Vec<_> = (0..1000).map(|_| allowances.take()).collect();
        let shares: Vec<_> = taken.iter().map(|allowance| allowance.streams).collect();
        assert_eq!([shares[8], shares[9], shares[999]], [MAX_STREAMS, 224, MIN_STREAMS]);
        assert!(shares.iter().sum::<usize>() <= SHARED_STREAMS + 1000 * MIN_STREAMS);
        drop(taken);
        assert_eq!(allowances.take().streams, MAX_STREAMS);
    }
}
