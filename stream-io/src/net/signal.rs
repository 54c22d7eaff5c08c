//! Ways for the tasks of a link to wait for each other.

use std::{
    collections::BTreeSet,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use event_listener::{Event, listener};
use futures_util::future::{Either, select};
use parking_lot::Mutex;

/// Runs `check` now and after each notification of `event`, until it gives something.
pub(crate) async fn wait_for<T>(event: &Event, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        if let Some(found) = check() {
            return found;
        }
        listener!(event => notified);
        if let Some(found) = check() {
            return found;
        }
        notified.await;
    }
}

/// A flag that is set once. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Latch(Arc<(AtomicBool, Event)>);

impl Latch {
    pub(crate) fn set(&self) {
        self.0.0.store(true, Ordering::SeqCst);
        self.0.1.notify(usize::MAX);
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.0.load(Ordering::SeqCst)
    }

    pub(crate) async fn wait(&self) {
        wait_for(&self.0.1, || self.is_set().then_some(())).await;
    }

    /// Gives `future`'s output, or drops it and gives `None` once the latch is set.
    pub(crate) async fn unless_set<F: Future>(&self, future: F) -> Option<F::Output> {
        match select(pin!(self.wait()), pin!(future)).await {
            Either::Left(_) => None,
            Either::Right((output, _)) => Some(output),
        }
    }
}

/// Work under way, each piece held by a [`Job`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Jobs(Arc<(Mutex<OpenJobs>, Event)>);

#[derive(Debug, Default)]
struct OpenJobs {
    started: u64,
    open: BTreeSet<u64>,
}

impl Jobs {
    pub(crate) fn start(&self) -> Job {
        let mut jobs = self.0.0.lock();
        jobs.started += 1;
        let number = jobs.started;
        jobs.open.insert(number);
        Job { jobs: self.clone(), number }
    }

    pub(crate) fn count(&self) -> usize {
        self.0.0.lock().open.len()
    }

    /// Waits for the jobs that are open now. Later ones cannot prolong the wait.
    pub(crate) async fn finish_current(&self) {
        let (jobs, event) = &*self.0;
        let last = jobs.lock().started;
        let finished = || jobs.lock().open.first().is_none_or(|&oldest| oldest > last);
        wait_for(event, || finished().then_some(())).await;
    }
}

#[derive(Debug)]
pub(crate) struct Job {
    jobs: Jobs,
    number: u64,
}

impl Drop for Job {
    fn drop(&mut self) {
        self.jobs.0.0.lock().open.remove(&self.number);
        self.jobs.0.1.notify(usize::MAX);
    }
}
