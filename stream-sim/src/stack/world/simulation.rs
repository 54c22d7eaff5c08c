//! The loop that polls tasks, moves the clock on, and notices hangs, spins and leftovers.

use std::{
    collections::BTreeSet,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use futures_util::FutureExt;
use sha2::{Digest as _, Sha256};

use super::{
    Host, State, World,
    agenda::Alarm,
    tasks::{HostId, TaskId, Turn},
    weather::Fault,
};
use crate::{Digest, Failure, Summary, scenario::catching_panics, stack::trace};

/// The polls without a moment's rest that count as a spin.
const MAX_BUSY_STEPS: u64 = 1_000_000;
/// After this many of them polls take no time, so that no spin can end by waiting out a timer.
const MAX_TIMED_STEPS: u64 = 1000;
const LONGEST_POLL: Duration = Duration::from_micros(500);
const PAUSE_MILLIS: std::ops::RangeInclusive<u64> = 10..=4000;
/// The time that tasks get to end after the test has. A connector can hold a packet for three minutes.
const WIND_DOWN_TIME: Duration = Duration::from_secs(600);
/// A longer time limit is cut to this, which keeps every `Instant` in range.
const LONGEST_RUN: Duration = Duration::from_secs(100 * 365 * 86_400);

/// One seeded run of an async test, on this thread and in virtual time.
///
/// The clock jumps to the next timer whenever no task is ready. The seed picks which ready task
/// runs next and what the sockets do, so it replays the same run, as long as the program takes its
/// tasks, clocks, sockets and choices from its [`Runtime`](ilp_stream_io::Runtime) alone. Keys and
/// nonces still come from the operating system, and do not change the run.
///
/// The order of a `HashMap` or of `select!` does change it, and so can TLS, whose signatures vary
/// in length.
#[derive(Clone, Debug)]
#[must_use]
pub struct Simulation {
    seed: u64,
    time_limit: Duration,
    is_traced: bool,
    seeks_lost_wakeups: bool,
}

impl Simulation {
    /// The run of `seed`, which names it only within one version of this crate.
    pub fn new(seed: u64) -> Self {
        let time_limit = Duration::from_secs(3600);
        Self { seed, time_limit, is_traced: false, seeks_lost_wakeups: false }
    }

    /// The virtual time after which the test counts as hung. Default: an hour.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit: time_limit.min(LONGEST_RUN), ..self }
    }

    /// Keeps a line for each fault, kill, packet and [note](World::note), for the [`Failure`].
    pub fn traced(self) -> Self {
        Self { is_traced: true, ..self }
    }

    /// Now and then wakes every task while none is ready, and fails if that moves a byte or ends a
    /// task. Timers hide most lost wakeups from any other check.
    pub(in crate::stack) fn seeking_lost_wakeups(self) -> Self {
        Self { seeks_lost_wakeups: true, ..self }
    }

    /// Runs `test` and gives its output, once the tasks that it left behind have ended too.
    ///
    /// # Errors
    ///
    /// If the test or a task panics, the test outlasts the time limit, tasks run a million times
    /// without waiting, or one is left ten virtual minutes after the test. [Kill](Host::kill) the
    /// hosts of programs that are meant to run for ever.
    pub fn run<T>(self, test: impl AsyncFnOnce(World) -> T) -> Result<T, Failure> {
        let (result, trace) = self.play(test);
        result.map(|(output, _)| output).map_err(|failure| Failure { trace, ..failure })
    }

    /// Gives a summary of the steps too, and the trace apart from the failure.
    pub(in crate::stack) fn play<T>(
        &self,
        test: impl AsyncFnOnce(World) -> T,
    ) -> (Result<(T, Summary), Failure>, Vec<String>) {
        trace::record(self.is_traced, || {
            let world = World::new(self.seed);
            let mut executor = Executor::new(self, &world);
            let result =
                catching_panics(|| unconstrained(|| executor.run(pin!(test(world.clone())))));
            trace::enter(world.elapsed(), "the end");
            let ended = catching_panics(|| executor.drop_tasks());
            match result.and_then(|output| ended.map(|()| output)) {
                Ok(output) => Ok((output, executor.summary())),
                Err(reason) => {
                    let elapsed = world.elapsed();
                    Err(Failure { seed: self.seed, reason, elapsed, trace: Vec::new() })
                }
            }
        })
    }
}

/// The error is the check that failed.
type Check<T = ()> = Result<T, String>;

/// The search for a wakeup that is lost at one instant. No time passes and no host is paused or
/// killed during it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Probe {
    Off,
    /// Every task was woken just before the instant. Some work, such as trying an old packet limit
    /// again, rightly waits for the next poll and has no timer.
    CatchingUp,
    /// The instant itself.
    Watching,
    /// Every task was woken again, when this many bytes had moved. None may find anything to do.
    Checking(u64),
}

struct Executor<'a> {
    settings: &'a Simulation,
    world: &'a World,
    deadline: Duration,
    steps: u64,
    /// The steps since no task was ready.
    busy_steps: u64,
    probe: Probe,
    schedule: Sha256,
}

impl<'a> Executor<'a> {
    fn new(settings: &'a Simulation, world: &'a World) -> Self {
        let (deadline, schedule) = (settings.time_limit, Sha256::new());
        Self { settings, world, deadline, steps: 0, busy_steps: 0, probe: Probe::Off, schedule }
    }

    fn run<T>(&mut self, mut test: Pin<&mut impl Future<Output = T>>) -> Check<T> {
        let (world, mut output) = (self.world, None);
        loop {
            let Some(Turn { id, host, mut future, waker }) = world.with(|it| self.next_turn(it))?
            else {
                match output {
                    Some(output) if world.with(|it| it.tasks.owners().next().is_none()) => {
                        return Ok(output);
                    }
                    _ => world.with(|state| self.rest(state, output.is_some()))?,
                }
                continue;
            };
            let cx = &mut Context::from_waker(&waker);
            let poll = match &mut future {
                Some(future) => future.as_mut().poll(cx),
                None => test.as_mut().poll(cx).map(|value| output = Some(value)),
            };
            let future = future.filter(|_| poll.is_pending());
            let (orphan, is_doomed) = world.with(|state| {
                let orphan = future.and_then(|future| state.tasks.put_back(id, future));
                (orphan, self.end_turn(state, id, host, poll))
            });
            drop(orphan);
            if is_doomed {
                Host::new(world.clone(), host).kill();
            }
        }
    }

    fn next_turn(&mut self, state: &mut State) -> Check<Option<Turn>> {
        if let Some(reason) = state.failure.take() {
            return Err(reason);
        }
        let Some(turn) = state.tasks.next() else { return Ok(None) };
        let now = state.agenda.now();
        trace::enter(now, &state.tasks.hosts[turn.host.0].name);
        (self.steps, self.busy_steps) = (self.steps + 1, self.busy_steps + 1);
        for number in [turn.id.0, now.as_micros() as u64, state.tcp.bytes_moved] {
            self.schedule.update(number.to_le_bytes());
        }
        Ok(Some(turn))
    }

    /// Says whether the host is now to be killed.
    fn end_turn(&mut self, state: &mut State, id: TaskId, host: HostId, poll: Poll<()>) -> bool {
        if poll.is_ready() {
            state.tasks.finish(id);
            if id == TaskId::MAIN {
                self.deadline = state.agenda.now() + WIND_DOWN_TIME;
            }
        }
        let name = &state.tasks.hosts[host.0].name;
        if self.busy_steps > MAX_BUSY_STEPS {
            state.failure.get_or_insert(format!("spin: the tasks of {name} never wait"));
        }
        if let Probe::Checking(bytes_moved) = self.probe
            && (poll.is_ready() || bytes_moved != state.tcp.bytes_moved)
        {
            let reason = format!("lost wakeup: {name} had work to do, and no task was ready");
            state.failure.get_or_insert(reason);
        }
        if self.probe != Probe::Off {
            return false;
        }
        if host != HostId::TEST && state.weather.strikes(Fault::Pause) {
            let until = state.agenda.now() + state.weather.dice.millis(PAUSE_MILLIS);
            state.tasks.pause(host);
            state.agenda.set(until, Alarm::Resume(host));
        }
        if self.busy_steps < MAX_TIMED_STEPS && state.weather.strikes(Fault::SlowPoll) {
            let until = state.agenda.now() + state.weather.dice.up_to(LONGEST_POLL);
            advance(state, until);
        }
        let steps_left = &mut state.tasks.hosts[host.0].steps_left;
        *steps_left = steps_left.map(|steps| steps.saturating_sub(1));
        *steps_left == Some(0)
    }

    /// No task is ready, so time passes.
    fn rest(&mut self, state: &mut State, has_test_ended: bool) -> Check {
        if state.agenda.next_at().is_some_and(|at| at <= state.agenda.now()) {
            advance(state, Duration::ZERO);
            return Ok(());
        }
        if self.probe == Probe::Watching {
            self.probe = Probe::Checking(state.tcp.bytes_moved);
            state.tasks.wake_all();
            return Ok(());
        }
        self.busy_steps = 0;
        match state.agenda.next_at() {
            Some(at) if at <= self.deadline => self.pass_time(state, at),
            _ if has_test_ended => {
                let hosts = state.tasks.owners().map(|host| &*state.tasks.hosts[host.0].name);
                let hosts = Vec::from_iter(hosts.collect::<BTreeSet<_>>()).join(", ");
                return Err(format!("task left: the test has ended, and tasks remain on {hosts}"));
            }
            Some(_) => return Err(format!("hang: the test did not end in {:?}", self.deadline)),
            None => return Err("hang: the test waits, and nothing is left to wake it".into()),
        }
        Ok(())
    }

    fn pass_time(&mut self, state: &mut State, until: Duration) {
        let just_before = until.saturating_sub(Duration::from_nanos(1));
        let may_probe = self.settings.seeks_lost_wakeups && !state.tasks.is_any_paused();
        if self.probe == Probe::CatchingUp {
            let is_caught_up = state.agenda.now() == just_before;
            self.probe = if is_caught_up { Probe::Watching } else { Probe::Off };
            advance(state, until);
        } else if may_probe && state.weather.strikes(Fault::SpuriousWake) {
            self.probe = Probe::CatchingUp;
            advance(state, just_before);
            state.tasks.wake_all();
        } else {
            self.probe = Probe::Off;
            advance(state, until);
        }
    }

    /// Tasks hold the world, which holds them, so any that are left must be let go.
    fn drop_tasks(&self) -> Check {
        let host_count = self.world.with(|state| {
            state.tasks.is_over = true;
            state.tasks.hosts.len()
        });
        (0..host_count).for_each(|host| Host::new(self.world.clone(), HostId(host)).exit());
        Ok(())
    }

    fn summary(self) -> Summary {
        let digest = Digest(self.schedule.finalize().into());
        Summary { seeds: 1, steps: self.steps, digest, ..Summary::default() }
    }
}

/// A whole simulation is one poll to a tokio task that calls it. Once that task's budget was spent,
/// tokio's semaphores and channels would never be ready again.
fn unconstrained<T>(run: impl FnOnce() -> T) -> T {
    let run = tokio::task::unconstrained(async { run() });
    run.now_or_never().expect("it awaits nothing")
}

fn advance(state: &mut State, to: Duration) {
    state.agenda.advance_to(to);
    while let Some(alarm) = state.agenda.pop_due() {
        match alarm {
            Alarm::Sleep(waker) => state.agenda.woken.push(waker),
            Alarm::Readable(end) => state.agenda.woken.extend(state.tcp.take_reader(end)),
            Alarm::Writable(end) => state.agenda.woken.extend(state.tcp.take_writer(end)),
            Alarm::Resume(host) => state.tasks.resume(host),
        }
    }
}
