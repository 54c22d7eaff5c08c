//! Waiting on state that lives behind a lock. A dropped wait leaves no waker behind.

use std::{
    future::poll_fn,
    mem,
    ops::Deref,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    task::{Context, Poll, Waker, ready},
};

use event_listener::{Event, EventListener, listener};
use futures_util::{Stream, StreamExt, stream};

/// Repeats `attempt` each time `changed` is notified, until it is ready.
pub(crate) async fn until<T>(changed: &Event, mut attempt: impl FnMut() -> Poll<T>) -> T {
    loop {
        if let Poll::Ready(value) = attempt() {
            return value;
        }
        listener!(changed => notified);
        // The change may have come before the listener.
        if let Poll::Ready(value) = attempt() {
            return value;
        }
        notified.await;
    }
}

pub(crate) fn ready_if(is_ready: bool) -> Poll<()> {
    if is_ready { Poll::Ready(()) } else { Poll::Pending }
}

/// As [`until`], for a `poll` method, whose owner keeps the listener.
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

/// What `next` gives, up to its first `None`.
pub(crate) fn repeat<T, F: Future<Output = Option<T>>>(
    next: impl Fn() -> F,
) -> impl Stream<Item = T> + Unpin {
    Box::pin(stream::unfold(next, |next| async { Some((next().await?, next)) }).fuse())
}

/// Lets other tasks run.
pub(crate) async fn yield_once() {
    let mut yielded = false;
    poll_fn(|cx| {
        if mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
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

    /// Busy tasks poll this at every turn, so it takes the event's lock only for a new waker.
    pub(crate) async fn wait(&self) {
        let mut waiting = pin!(until(&self.0.1, || ready_if(self.is_set())));
        let mut known = None::<Waker>;
        poll_fn(|cx| {
            if known.as_ref().is_some_and(|known| known.will_wake(cx.waker())) {
                return ready_if(self.is_set());
            }
            known = Some(cx.waker().clone());
            waiting.as_mut().poll(cx)
        })
        .await;
    }

    /// Gives `future`'s output, or drops it and gives `None` once the latch is set. Many tasks may
    /// share the event, so it is left alone unless `future` has to wait.
    pub(crate) async fn unless_set<F: Future>(&self, future: F) -> Option<F::Output> {
        let (mut future, mut set) = (pin!(future), pin!(self.wait()));
        poll_fn(|cx| {
            if self.is_set() {
                return Poll::Ready(None);
            }
            match future.as_mut().poll(cx) {
                Poll::Ready(output) => Poll::Ready(Some(output)),
                Poll::Pending => set.as_mut().poll(cx).map(|()| None),
            }
        })
        .await
    }
}

/// Counts work that is under way, with no lock.
#[derive(Debug, Default)]
pub(crate) struct Gauge {
    count: AtomicUsize,
    /// Whether anyone has ever waited. Until then the event, which has a lock, is left alone.
    is_watched: AtomicBool,
    emptied: Event,
}

/// Counts as one until it is dropped.
#[derive(Debug)]
pub(crate) struct Counted<G: Deref<Target = Gauge> = Arc<Gauge>>(G);

impl<G: Deref<Target = Gauge>> Counted<G> {
    pub(crate) fn on(gauge: G) -> Self {
        gauge.count.fetch_add(1, Ordering::SeqCst);
        Self(gauge)
    }
}

impl Gauge {
    pub(crate) fn enter(self: &Arc<Self>) -> Counted {
        Counted::on(self.clone())
    }

    pub(crate) fn count(&self) -> usize {
        self.count.load(Ordering::SeqCst)
    }

    pub(crate) async fn emptied(&self) {
        self.is_watched.store(true, Ordering::SeqCst);
        until(&self.emptied, || ready_if(self.count() == 0)).await;
    }
}

impl<G: Deref<Target = Gauge>> Drop for Counted<G> {
    fn drop(&mut self) {
        if self.0.count.fetch_sub(1, Ordering::SeqCst) == 1
            && self.0.is_watched.load(Ordering::SeqCst)
        {
            self.0.emptied.notify(usize::MAX);
        }
    }
}
