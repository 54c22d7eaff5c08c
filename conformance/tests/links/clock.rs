//! A runtime with real sockets and a clock that moves only when a test says so.

use std::{
    future::poll_fn,
    io, mem,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::{Arc, Mutex},
    task::{Poll, Waker},
    time::{Duration, Instant, SystemTime},
};

use ilp_stream_tokio::runtime::{BoxFuture, Listener, Runtime, Socket};

use crate::Rt;

#[derive(Clone, Debug)]
pub(crate) struct Clock {
    real: Rt,
    time: Arc<Mutex<(Instant, Vec<Waker>)>>,
    tasks: Arc<()>,
    /// One moment by both clocks, if the wall time has stopped too.
    origin: Option<(Instant, SystemTime)>,
}

impl Clock {
    pub(crate) fn stopped(real: &Rt) -> Self {
        let time = Arc::new(Mutex::new((real.now(), Vec::new())));
        Self { real: real.clone(), time, tasks: Arc::new(()), origin: None }
    }

    pub(crate) fn stopped_wall_too(real: &Rt) -> Self {
        let clock = Self::stopped(real);
        Self { origin: Some((clock.now(), real.wall_time())), ..clock }
    }

    pub(crate) fn runtime(&self) -> Rt {
        Arc::new(self.clone())
    }

    pub(crate) fn advance(&self, by: Duration) {
        let mut time = self.time.lock().unwrap();
        time.0 += by;
        let sleepers = mem::take(&mut time.1);
        drop(time);
        sleepers.into_iter().for_each(Waker::wake);
    }

    /// Moves on by `step` whenever `future` makes no progress, until it ends.
    pub(crate) async fn run<F: Future>(&self, step: Duration, future: F) -> F::Output {
        let mut future = pin!(future);
        loop {
            match self.real.timeout(Duration::from_millis(5), &mut future).await {
                Some(output) => return output,
                None => self.advance(step),
            }
        }
    }

    /// Waits until no task and no link holds this runtime any more.
    pub(crate) async fn all_tasks_ended(&self) {
        while Arc::strong_count(&self.tasks) > 1 {
            self.real.sleep(Duration::from_millis(2)).await;
        }
    }
}

impl Runtime for Clock {
    fn spawn(&self, task: BoxFuture<()>) {
        let alive = self.tasks.clone();
        self.real.spawn(Box::pin(async move {
            task.await;
            drop(alive);
        }));
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<()> {
        let time = self.time.clone();
        Box::pin(poll_fn(move |cx| {
            let (now, sleepers) = &mut *time.lock().unwrap();
            if *now >= deadline {
                return Poll::Ready(());
            }
            sleepers.push(cx.waker().clone());
            Poll::Pending
        }))
    }

    fn now(&self) -> Instant {
        self.time.lock().unwrap().0
    }

    fn wall_time(&self) -> SystemTime {
        self.origin.map_or_else(|| self.real.wall_time(), |(at, wall)| wall + (self.now() - at))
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
