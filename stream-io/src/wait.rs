//! Waiting on state that lives behind a lock. A dropped wait leaves no waker behind.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, ready},
};

use event_listener::{Event, EventListener};

/// Repeats `attempt` each time `changed` is notified, until it is ready.
pub(crate) async fn until<T>(changed: &Event, mut attempt: impl FnMut() -> Poll<T>) -> T {
    let mut listener = None;
    std::future::poll_fn(|cx| poll_until(changed, &mut listener, cx, &mut attempt)).await
}

pub(crate) fn poll_until<T>(
    changed: &Event,
    listener: &mut Option<EventListener>,
    cx: &mut Context<'_>,
    mut attempt: impl FnMut() -> Poll<T>,
) -> Poll<T> {
    loop {
        if let Poll::Ready(value) = attempt() {
            *listener = None;
            return Poll::Ready(value);
        }
        match listener {
            // The attempt is made again, since the change may have come before the listener.
            None => *listener = Some(changed.listen()),
            Some(waiting) => {
                ready!(Pin::new(waiting).poll(cx));
                *listener = None;
            }
        }
    }
}

/// Counts work that is under way.
#[derive(Debug, Default)]
pub(crate) struct Gauge {
    count: AtomicUsize,
    emptied: Event,
}

/// Counts as one until it is dropped.
#[derive(Debug)]
pub(crate) struct Counted(Arc<Gauge>);

impl Gauge {
    pub(crate) fn enter(self: &Arc<Self>) -> Counted {
        self.count.fetch_add(1, Ordering::SeqCst);
        Counted(self.clone())
    }

    pub(crate) fn count(&self) -> usize {
        self.count.load(Ordering::SeqCst)
    }

    pub(crate) async fn emptied(&self) {
        until(&self.emptied, || if self.count() == 0 { Poll::Ready(()) } else { Poll::Pending })
            .await;
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        if self.0.count.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.0.emptied.notify(usize::MAX);
        }
    }
}
