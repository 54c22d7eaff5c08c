//! Work that a link finishes before it flushes or closes.

use std::{collections::BTreeSet, mem, sync::Arc};

use event_listener::Event;
use parking_lot::Mutex;

use crate::wait::{ready_if, until};

/// Work under way, each piece held by a [`Job`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Jobs(Arc<(Mutex<OpenJobs>, Event)>);

#[derive(Debug, Default)]
struct OpenJobs {
    started: u64,
    open: BTreeSet<u64>,
    /// Whether anyone has found jobs open since the last notification.
    is_awaited: bool,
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
        let finished = || {
            let mut jobs = jobs.lock();
            let is_finished = jobs.open.first().is_none_or(|&oldest| oldest > last);
            jobs.is_awaited |= !is_finished;
            is_finished
        };
        until(event, || ready_if(finished())).await;
    }
}

#[derive(Debug)]
pub(crate) struct Job {
    jobs: Jobs,
    number: u64,
}

impl Drop for Job {
    fn drop(&mut self) {
        let mut jobs = self.jobs.0.0.lock();
        jobs.open.remove(&self.number);
        let is_awaited = mem::take(&mut jobs.is_awaited);
        drop(jobs);
        if is_awaited {
            self.jobs.0.1.notify(usize::MAX);
        }
    }
}
