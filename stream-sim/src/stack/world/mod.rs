//! The seeded runtime.
//!
//! All state is behind one lock, in [`State`]. No task is polled, woken or dropped under it.
//! `simulation` is the loop that polls `tasks` and moves the `agenda` on. `host` and `socket` are
//! the handles that programs get, `tcp` is what lies between sockets, and `weather` picks faults.

mod agenda;
mod host;
mod simulation;
mod sleep;
mod socket;
mod tasks;
mod tcp;
mod weather;

use std::{
    fmt, mem,
    ops::RangeInclusive,
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use agenda::Agenda;
pub use host::Host;
use ilp_stream_io::Runtime;
use parking_lot::Mutex;
pub use simulation::Simulation;
use tasks::{HostId, Tasks};
use tcp::Tcp;
pub(super) use weather::Severity;
use weather::Weather;

use crate::scenario::dice::Dice;

/// The hosts, the network and the clock of one [`Simulation`]. Clones refer to the same one.
#[derive(Clone)]
pub struct World(Arc<Shared>);

struct Shared {
    /// The real moment that stands for the start, since an `Instant` cannot be made up.
    origin: Instant,
    state: Mutex<State>,
}

struct State {
    /// For the choices of programs, so that those do not shift the schedule's or the weather's.
    dice: Dice,
    agenda: Agenda,
    tasks: Tasks,
    tcp: Tcp,
    weather: Weather,
    /// The first check that failed.
    failure: Option<String>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let state = State {
            agenda: Agenda::default(),
            tasks: Tasks::new(dice.fork()),
            tcp: Tcp::default(),
            weather: Weather::draw(dice.fork()),
            dice,
            failure: None,
        };
        Self(Arc::new(Shared { origin: Instant::now(), state: Mutex::new(state) }))
    }

    /// The machine called `name`, which is made on first use. Others reach it by that name.
    pub fn host(&self, name: &str) -> Host {
        Host::new(self.clone(), self.with(|state| state.tasks.host_named(name)))
    }

    /// The runtime of the host `test`, for the test's own timers and tasks.
    pub fn runtime(&self) -> Arc<dyn Runtime> {
        Host::new(self.clone(), HostId::TEST).runtime()
    }

    /// Lets the seed's faults strike: delays, short reads and writes, full buffers, resets,
    /// silences, refused connections and paused hosts. Those that break or hold up a socket strike
    /// eight times at most, so a program that keeps trying gets through in the end.
    pub fn start_faults(&self) {
        self.set_severity(Severity::Harsh);
    }

    /// No new fault strikes. A socket that has fallen silent stays so.
    pub fn stop_faults(&self) {
        self.set_severity(Severity::Still);
    }

    /// A number that follows the seed, for the test's own choices.
    pub fn random(&self, range: RangeInclusive<u64>) -> u64 {
        self.with(|state| state.dice.within(range))
    }

    /// The virtual time since the start.
    pub fn elapsed(&self) -> Duration {
        self.with(|state| state.agenda.now())
    }

    /// Adds a line to the trace, if one is [kept](Simulation::traced).
    pub fn note(&self, text: impl fmt::Display) {
        note!("{text}");
    }

    pub(super) fn set_severity(&self, severity: Severity) {
        self.with(|state| state.weather.severity = severity);
    }

    /// Gives new sockets room for `len` bytes at least, whatever the seed drew.
    pub(super) fn widen_buffers(&self, len: usize) {
        self.with(|state| state.weather.widen_buffers(len));
    }

    pub(super) fn roll<T>(&self, roll: impl FnOnce(&mut Dice) -> T) -> T {
        self.with(|state| roll(&mut state.dice))
    }

    /// How often each kind of the runtime's faults has struck.
    pub(super) fn fault_counts(&self) -> Vec<(&'static str, u64)> {
        self.with(|state| state.weather.counts().collect())
    }

    /// Ends the simulation after this step.
    pub(super) fn fail(&self, reason: String) {
        note!("FAILED: {reason}");
        self.with(|state| _ = state.failure.get_or_insert(reason));
    }

    fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.state.lock();
        let output = change(&mut state);
        let woken = mem::take(&mut state.agenda.woken);
        drop(state);
        woken.into_iter().for_each(Waker::wake);
        output
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("elapsed", &self.elapsed()).finish_non_exhaustive()
    }
}
