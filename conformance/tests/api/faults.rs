//! Links and runtimes that misbehave on purpose.

use std::{
    future::{pending, poll_fn},
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard},
    task::Poll,
    time::{Duration, Instant, SystemTime},
};

use ilp_stream_tokio::{
    Link, Prepare, Reject, Reply,
    link::{Incoming, SendError, SharedLink},
    packet::AmountTooLarge,
    runtime::{BoxFuture, Listener, Runtime, Socket},
};

use crate::Rt;

pub(crate) type Sent = Result<Reply, SendError>;

/// A link whose outgoing Prepares go through a function, which may pass them on.
struct Tap<F> {
    link: SharedLink,
    send: F,
}

pub(crate) fn tap<F: Future<Output = Sent> + Send>(
    link: impl Link,
    send: impl Fn(Prepare, SharedLink) -> F + Send + Sync + 'static,
) -> SharedLink {
    SharedLink::new(Tap { link: SharedLink::new(link), send })
}

impl<F, R> Link for Tap<F>
where
    F: Fn(Prepare, SharedLink) -> R + Send + Sync + 'static,
    R: Future<Output = Sent> + Send,
{
    async fn send(&self, prepare: Prepare) -> Sent {
        (self.send)(prepare, self.link.clone()).await
    }

    fn can_receive(&self) -> bool {
        self.link.can_receive()
    }

    async fn receive(&self) -> Option<Incoming> {
        self.link.receive().await
    }

    async fn close(&self) {
        self.link.close().await;
    }
}

/// Answers F08 to any amount above `maximum`, as a connector does.
pub(crate) fn capped(link: impl Link, maximum: u64) -> SharedLink {
    tap(link, move |prepare, link| async move {
        if prepare.amount > maximum {
            return Ok(Reject::from(AmountTooLarge { received: prepare.amount, maximum }).into());
        }
        link.send(prepare).await
    })
}

/// A real runtime, with the faults of its [`Quirks`].
#[derive(Clone, Debug)]
pub(crate) struct Faulty {
    real: Rt,
    quirks: Arc<Mutex<Quirks>>,
}

#[derive(Debug, Default)]
pub(crate) struct Quirks {
    pub(crate) wall_clock_lag: Duration,
    pub(crate) wall_clock_lead: Duration,
    pub(crate) timers_fire_early_by: Duration,
    pub(crate) timers_never_fire: bool,
    /// No task is polled again, as if the process had exited.
    pub(crate) has_exited: bool,
    pub(crate) timers_armed: usize,
}

impl Faulty {
    pub(crate) fn new(real: &Rt) -> Self {
        Self { real: real.clone(), quirks: Arc::default() }
    }

    pub(crate) fn quirks(&self) -> MutexGuard<'_, Quirks> {
        self.quirks.lock().unwrap()
    }

    pub(crate) fn runtime(&self) -> Rt {
        Arc::new(self.clone())
    }
}

impl Runtime for Faulty {
    fn spawn(&self, mut task: BoxFuture<()>) {
        let this = self.clone();
        self.real.spawn(Box::pin(poll_fn(move |cx| {
            let has_exited = this.quirks().has_exited;
            if has_exited { Poll::Ready(()) } else { task.as_mut().poll(cx) }
        })));
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<()> {
        let mut quirks = self.quirks();
        quirks.timers_armed += 1;
        if quirks.timers_never_fire {
            return Box::pin(pending());
        }
        self.real.sleep_until(deadline - quirks.timers_fire_early_by)
    }

    fn now(&self) -> Instant {
        self.real.now()
    }

    fn wall_time(&self) -> SystemTime {
        let quirks = self.quirks();
        self.real.wall_time() + quirks.wall_clock_lead - quirks.wall_clock_lag
    }

    fn connect(&self, host: &str, port: u16) -> BoxFuture<io::Result<Box<dyn Socket>>> {
        self.real.connect(host, port)
    }

    fn resolve(&self, name: &str) -> BoxFuture<io::Result<Vec<IpAddr>>> {
        self.real.resolve(name)
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<io::Result<Box<dyn Listener>>> {
        self.real.listen(address)
    }
}
