//! A runtime may be dropped at any moment, and that ends every task.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant, SystemTime},
};

use futures_util::{
    FutureExt,
    future::{AbortHandle, Abortable, join_all},
};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Error, Link, Order, Server,
    link::HttpVersion,
    runtime::{BoxFuture, Listener, Runtime, Socket},
};

use crate::{
    Rt,
    ends::{Ends, credentials, money},
    pairs::Form,
};

on_every_runtime!(every_task_ends_whichever_spawn_is_the_last);

/// Far more than the few tasks that a shutdown starts.
const MAX_LATE_SPAWNS: usize = 1000;

/// Shuts down as tokio does, which the global executors of smol and async-std cannot: it drops its
/// tasks, and from then on `spawn` drops each new one before it returns.
#[derive(Clone, Debug)]
struct Mortal {
    real: Rt,
    life: Arc<Mutex<Life>>,
    /// Each task has a clone.
    tasks: Arc<()>,
}

#[derive(Debug)]
struct Life {
    spawns_left: usize,
    late_spawns: usize,
    aborts: Vec<AbortHandle>,
}

impl Runtime for Mortal {
    fn spawn(&self, task: BoxFuture<()>) {
        let mut life = self.life.lock().unwrap();
        if life.spawns_left == 0 {
            life.late_spawns += 1;
            let (aborts, late_spawns) = (std::mem::take(&mut life.aborts), life.late_spawns);
            drop(life);
            aborts.iter().for_each(AbortHandle::abort);
            // This breaks a loop that would keep one of the executor's threads for ever.
            return assert!(late_spawns < MAX_LATE_SPAWNS);
        }
        let (abort, registration) = AbortHandle::new_pair();
        life.spawns_left -= 1;
        life.aborts.push(abort);
        drop(life);
        let alive = self.tasks.clone();
        self.real.spawn(Box::pin(async move {
            let _ = Abortable::new(task, registration).await;
            drop(alive);
        }));
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<()> {
        self.real.sleep_until(deadline)
    }

    fn now(&self) -> Instant {
        self.real.now()
    }

    fn wall_time(&self) -> SystemTime {
        self.real.wall_time()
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

/// Payments and streams, each on new credentials, until they fail.
async fn load(ends: &Ends, server: &Server) {
    let sender = async |number: usize| -> Result<(), Error> {
        loop {
            let to = credentials(server);
            if number.is_multiple_of(2) {
                ends.alice.pay(&to, Order::send(100)).await?;
            } else {
                ends.alice.open_connection(&to).await?.open_stream().await?.pay(100).await?;
            }
        }
    };
    join_all((0..4).map(&sender)).await;
}

async fn every_task_ends_whichever_spawn_is_the_last(runtime: Rt) {
    let http = |callbacks, version| Form::Http { tls: false, callbacks, version };
    let http = [
        http(false, HttpVersion::Auto),
        http(true, HttpVersion::Auto),
        http(false, HttpVersion::Http2),
    ];
    for form in [Form::Memory, Form::Btp { tls: false }].into_iter().chain(http) {
        for (is_stateless, spawns) in (0..40).map(|run| (run % 2 == 1, run / 2)) {
            let life = Life { spawns_left: usize::MAX, late_spawns: 0, aborts: Vec::new() };
            let life = Arc::new(Mutex::new(life));
            let mortal =
                Arc::new(Mortal { real: runtime.clone(), life: life.clone(), tasks: Arc::new(()) });
            let on_mortal: Rt = mortal.clone();
            let ends = Ends::over(&on_mortal, form.pair(&on_mortal).await).await;
            let server = ends.open_server().should_fulfill(|ticket| ticket.accept().map(drop));
            let server = if is_stateless { server.stateless() } else { server }.listen().unwrap();

            life.lock().unwrap().spawns_left = spawns;
            // Whoever waits from outside the runtime is told, and can still close everything.
            load(&ends, &server).await;
            server.close().await;
            ends.alice.close().await;
            drop((server, ends));
            while Arc::strong_count(&mortal.tasks) > 1 {
                runtime.sleep(Duration::from_millis(1)).await;
            }
            assert!(life.lock().unwrap().late_spawns < MAX_LATE_SPAWNS, "it spawns for ever");
        }
    }
}

#[test]
fn a_tokio_runtime_can_be_dropped_while_new_connections_pour_in() {
    let (dropped, drops) = mpsc::channel();
    std::thread::spawn(move || {
        for connections in 1..=20 {
            let mut tokio = tokio::runtime::Builder::new_multi_thread();
            let tokio = tokio.worker_threads(2).enable_all().build().unwrap();
            let _server = tokio.block_on(async {
                let runtime = ilp_stream_tokio::runtime();
                let (near, far) = Form::Memory.pair(&runtime).await;
                let bob = crate::ends::client(&runtime, "test.bob", far).await;
                let server = bob.server().listen().unwrap();
                let flood = (0..200).map(|_| money(&runtime, &credentials(&server), 1, 0));
                let flood: Vec<_> = flood.collect();
                tokio::spawn(
                    async move { join_all(flood.into_iter().map(|it| near.send(it))).await },
                );
                while server.connection_count() < connections {
                    std::thread::yield_now();
                }
                server
            });
            drop(tokio);
        }
        dropped.send(())
    });
    drops.recv_timeout(Duration::from_secs(90)).expect("a runtime did not stop");
}
