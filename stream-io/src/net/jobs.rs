//! Work that a link finishes before it flushes or closes.

use std::{collections::BTreeSet, sync::Arc};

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
        self.jobs.0.0.lock().open.remove(&self.number);
        self.jobs.0.1.notify(usize::MAX);
    }
}
