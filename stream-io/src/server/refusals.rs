//! The log of what a server turns away at its limits.
//!
//! The first refusal starts a task, which logs it and then sums up each interval's, until one
//! passes with none. So a flood costs a few lines, and no refusal goes unmentioned.

use std::{sync::Arc, time::Duration};

use ilp_stream_core::Limit;
use parking_lot::Mutex;

use crate::{Runtime, wait::Latch};

const INTERVAL: Duration = Duration::from_secs(10);

/// The refusals since the server started, in the order of [`Limit::ALL`].
pub(super) type Counts = [u64; Limit::ALL.len()];

#[derive(Default)]
pub(super) struct RefusalLog {
    state: Mutex<State>,
    closed: Latch,
}

#[derive(Default)]
struct State {
    seen: Counts,
    logged: Counts,
    has_task: bool,
}

impl RefusalLog {
    pub(super) fn update(self: &Arc<Self>, counts: Counts, runtime: &Arc<dyn Runtime>) {
        let mut state = self.state.lock();
        // Threads can come here in another order than they read the counts in.
        state.seen.iter_mut().zip(counts).for_each(|(seen, count)| *seen = count.max(*seen));
        if state.has_task || state.seen == state.logged {
            return;
        }
        state.has_task = true;
        drop(state);
        let (log, clock) = (self.clone(), runtime.clone());
        runtime.spawn(Box::pin(async move {
            while log.write() && log.closed.unless_set(clock.sleep(INTERVAL)).await.is_some() {}
        }));
    }

    /// Logs what is left, since the program may be about to exit, and ends the task.
    pub(super) fn close(&self) {
        self.closed.set();
        self.write();
    }

    /// Logs the refusals that are new, and says whether there were any.
    fn write(&self) -> bool {
        let mut state = self.state.lock();
        let seen = state.seen;
        let logged = std::mem::replace(&mut state.logged, seen);
        state.has_task = seen != logged;
        drop(state);
        for ((&limit, seen), logged) in Limit::ALL.iter().zip(seen).zip(logged) {
            let (name, count) = (limit.name(), seen - logged);
            match limit {
                _ if count == 0 => {}
                // Senders find the room that a charge has made by running into it.
                Limit::ReceiveMax => tracing::info!(limit = name, count, "refused at a limit"),
                _ => tracing::warn!(limit = name, count, "refused at a limit"),
            }
        }
        seen != logged
    }
}
