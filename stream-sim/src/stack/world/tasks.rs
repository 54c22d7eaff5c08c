//! The hosts and their tasks, and the choice of which ready task runs next.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Wake, Waker},
};

use ilp_stream_io::runtime::BoxFuture;
use parking_lot::Mutex;

use crate::scenario::dice::Dice;

/// How often the choice is made again to avoid a laggard.
const REDRAWS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HostId(pub(super) usize);

impl HostId {
    pub(super) const TEST: Self = Self(0);
}

/// One run of a host, from a start to a kill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Life {
    pub(super) host: HostId,
    kills: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TaskId(pub(super) u64);

impl TaskId {
    /// The test's own future. The loop holds it, since it need not be `Send`, and nothing kills it.
    pub(super) const MAIN: Self = Self(0);
}

#[derive(Default)]
pub(super) struct HostState {
    pub(super) name: String,
    kills: u64,
    /// The polls of its tasks that are left until it is killed.
    pub(super) steps_left: Option<u64>,
    /// While it is paused, its tasks that are ready.
    held: Option<Vec<TaskId>>,
}

struct Task {
    host: HostId,
    /// `None` while it is polled.
    future: Option<BoxFuture<()>>,
    alarm: Arc<TaskWaker>,
    is_laggard: bool,
}

struct TaskWaker {
    id: TaskId,
    is_ready: AtomicBool,
    ready: Arc<Mutex<VecDeque<TaskId>>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_ready.swap(true, SeqCst) {
            self.ready.lock().push_back(self.id);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Policy {
    /// As a single-threaded runtime does.
    InOrder,
    AtRandom,
    /// Some tasks run only when little else can, which an even choice would almost never do.
    WithLaggards,
}

/// A task that is about to be polled.
pub(super) struct Turn {
    pub(super) id: TaskId,
    pub(super) host: HostId,
    /// `None` for [`TaskId::MAIN`].
    pub(super) future: Option<BoxFuture<()>>,
    pub(super) waker: Waker,
}

pub(super) struct Tasks {
    dice: Dice,
    policy: Policy,
    pub(super) hosts: Vec<HostState>,
    tasks: BTreeMap<TaskId, Task>,
    /// It has a lock of its own, so that waking never needs the world's.
    ready: Arc<Mutex<VecDeque<TaskId>>>,
    started: u64,
    /// Set when the simulation has ended, after which no task starts.
    pub(super) is_over: bool,
}

impl Tasks {
    pub(super) fn new(mut dice: Dice) -> Self {
        let mut tasks = Self {
            policy: dice.pick(&[Policy::InOrder, Policy::AtRandom, Policy::WithLaggards]),
            dice,
            hosts: Vec::new(),
            tasks: BTreeMap::new(),
            ready: Arc::default(),
            started: 0,
            is_over: false,
        };
        let test = tasks.host_named("test");
        tasks.insert(test, None);
        tasks
    }

    pub(super) fn find_host(&self, name: &str) -> Option<HostId> {
        self.hosts.iter().position(|host| host.name.eq_ignore_ascii_case(name)).map(HostId)
    }

    pub(super) fn host_named(&mut self, name: &str) -> HostId {
        self.find_host(name).unwrap_or_else(|| {
            self.hosts.push(HostState { name: name.into(), ..HostState::default() });
            HostId(self.hosts.len() - 1)
        })
    }

    pub(super) fn life_of(&self, host: HostId) -> Life {
        Life { host, kills: self.hosts[host.0].kills }
    }

    pub(super) fn is_alive(&self, life: Life) -> bool {
        !self.is_over && self.life_of(life.host) == life
    }

    /// Gives `future` back if `life` has ended.
    pub(super) fn spawn(&mut self, life: Life, future: BoxFuture<()>) -> Option<BoxFuture<()>> {
        if !self.is_alive(life) {
            return Some(future);
        }
        self.insert(life.host, Some(future));
        None
    }

    fn insert(&mut self, host: HostId, future: Option<BoxFuture<()>>) {
        let id = TaskId(self.started);
        self.started += 1;
        let alarm = Arc::new(TaskWaker { id, is_ready: false.into(), ready: self.ready.clone() });
        alarm.wake_by_ref();
        let is_laggard = self.policy == Policy::WithLaggards && self.dice.chance(30);
        self.tasks.insert(id, Task { host, future, alarm, is_laggard });
    }

    /// Takes out a task that is ready, and whose host is not paused.
    pub(super) fn next(&mut self) -> Option<Turn> {
        loop {
            let id = self.pick()?;
            let Some(task) = self.tasks.get_mut(&id) else { continue };
            if let Some(held) = &mut self.hosts[task.host.0].held {
                held.push(id);
                continue;
            }
            task.alarm.is_ready.store(false, SeqCst);
            let (future, waker) = (task.future.take(), task.alarm.clone().into());
            return Some(Turn { id, host: task.host, future, waker });
        }
    }

    fn pick(&mut self) -> Option<TaskId> {
        let mut ready = self.ready.lock();
        if self.policy == Policy::InOrder || ready.len() < 2 {
            return ready.pop_front();
        }
        let is_keen = |at: &usize| self.tasks.get(&ready[*at]).is_none_or(|task| !task.is_laggard);
        let at = (0..REDRAWS).map(|_| self.dice.index(ready.len())).find(is_keen);
        ready.swap_remove_front(at.unwrap_or(0))
    }

    /// Gives `future` back if its host was killed while it ran.
    pub(super) fn put_back(&mut self, id: TaskId, future: BoxFuture<()>) -> Option<BoxFuture<()>> {
        match self.tasks.get_mut(&id) {
            Some(task) => task.future.replace(future),
            None => Some(future),
        }
    }

    pub(super) fn finish(&mut self, id: TaskId) {
        self.tasks.remove(&id);
    }

    /// Ends the host's life, and gives its tasks, to be dropped outside the lock.
    pub(super) fn kill(&mut self, host: HostId) -> Vec<BoxFuture<()>> {
        self.resume(host);
        self.hosts[host.0].kills += 1;
        self.hosts[host.0].steps_left = None;
        let mut futures = Vec::new();
        self.tasks.retain(|&id, task| {
            let is_spared = task.host != host || id == TaskId::MAIN;
            futures.extend(task.future.take_if(|_| !is_spared));
            is_spared
        });
        futures
    }

    pub(super) fn pause(&mut self, host: HostId) {
        self.hosts[host.0].held.get_or_insert_default();
    }

    pub(super) fn resume(&mut self, host: HostId) {
        self.ready.lock().extend(mem::take(&mut self.hosts[host.0].held).into_iter().flatten());
    }

    pub(super) fn is_any_paused(&self) -> bool {
        self.hosts.iter().any(|host| host.held.is_some())
    }

    pub(super) fn wake_all(&self) {
        self.tasks.values().for_each(|task| task.alarm.wake_by_ref());
    }

    /// The host of each task that has not ended.
    pub(super) fn owners(&self) -> impl Iterator<Item = HostId> {
        self.tasks.values().map(|task| task.host)
    }
}
