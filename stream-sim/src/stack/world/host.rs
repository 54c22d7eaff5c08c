//! A simulated machine, and the `Runtime` that its programs get.

use std::{
    fmt,
    future::ready,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use futures_channel::oneshot;
use futures_util::FutureExt;
use ilp_stream_io::runtime::{BoxFuture, Listener, Runtime, Socket};

use super::{
    World,
    sleep::Sleep,
    socket,
    tasks::{HostId, Life},
    weather::Fault,
};

/// The wall time at the start, since 1970: the first of January 2030.
const START: Duration = Duration::from_secs(1_893_456_000);

/// A machine in a [`World`], with its own tasks, address and ports. Clones refer to the same one.
///
/// Other hosts reach it by its name, as in `btp+ws://connector:7768`, if it listens on `0.0.0.0`.
/// Its sockets lead nowhere but to the hosts of its world.
#[derive(Clone)]
pub struct Host {
    world: World,
    id: HostId,
}

impl Host {
    pub(super) fn new(world: World, id: HostId) -> Self {
        Self { world, id }
    }

    /// The runtime for its programs, until the next kill. Call this again to start anew.
    pub fn runtime(&self) -> Arc<dyn Runtime> {
        let life = self.world.with(|state| state.tasks.life_of(self.id));
        Arc::new(HostRuntime { world: self.world.clone(), life })
    }

    /// Starts `program` on it, at once. The future gives its output, or `None` if the host was
    /// killed first, and may be dropped.
    pub fn spawn<F>(&self, program: F) -> impl Future<Output = Option<F::Output>> + use<F>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (sender, output) = oneshot::channel();
        self.runtime().spawn(Box::pin(program.map(|output| drop(sender.send(output)))));
        output.map(Result::ok)
    }

    /// Does what `kill -9` does: none of its tasks runs again, and its sockets close. While faults
    /// strike it may lose power instead, and then its peers hear nothing.
    ///
    /// The tasks are dropped, but what their destructors spawn or write goes nowhere. Whatever the
    /// test itself holds survives, as a disk would.
    pub fn kill(&self) {
        self.stop(true);
    }

    /// Kills it once its tasks have been polled `steps` more times, which can be at any `await`.
    /// This takes the place of an earlier call, so `u64::MAX` calls the kill off.
    pub fn kill_after(&self, steps: u64) {
        match steps {
            0 => self.kill(),
            _ => self.world.with(|state| state.tasks.hosts[self.id.0].steps_left = Some(steps)),
        }
    }

    /// Ends its process as returning from `main` does.
    pub(in crate::stack) fn exit(&self) {
        self.stop(false);
    }

    pub(in crate::stack) fn task_count(&self) -> usize {
        self.world.with(|state| state.tasks.owners().filter(|&host| host == self.id).count())
    }

    fn stop(&self, is_killed: bool) {
        let tasks = self.world.with(|state| {
            if is_killed {
                note!("FAULT {} is killed", state.tasks.hosts[self.id.0].name);
            }
            let has_lost_power = is_killed && state.weather.strikes(Fault::PowerLoss);
            state.tcp.close_host(&mut state.agenda, self.id, !has_lost_power);
            state.tasks.kill(self.id)
        });
        drop(tasks);
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.world.with(|state| state.tasks.hosts[self.id.0].name.clone());
        f.debug_tuple("Host").field(&name).finish()
    }
}

#[derive(Debug)]
struct HostRuntime {
    world: World,
    life: Life,
}

impl Runtime for HostRuntime {
    fn spawn(&self, task: BoxFuture<()>) {
        drop(self.world.with(|state| state.tasks.spawn(self.life, task)));
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<()> {
        let until = deadline.saturating_duration_since(self.world.0.origin);
        Box::pin(Sleep::new(self.world.clone(), until))
    }

    fn now(&self) -> Instant {
        self.world.0.origin + self.world.elapsed()
    }

    fn wall_time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + START + self.world.elapsed()
    }

    fn random_u64(&self) -> u64 {
        self.world.random(0..=u64::MAX)
    }

    fn connect(&self, host: &str, port: u16) -> BoxFuture<io::Result<Box<dyn Socket>>> {
        Box::pin(socket::connect(self.world.clone(), self.life, host.to_owned(), port))
    }

    fn resolve(&self, name: &str) -> BoxFuture<io::Result<Vec<IpAddr>>> {
        Box::pin(ready(socket::addresses_of(&self.world, self.life, name)))
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<io::Result<Box<dyn Listener>>> {
        Box::pin(ready(socket::listen(&self.world, self.life, address)))
    }
}
