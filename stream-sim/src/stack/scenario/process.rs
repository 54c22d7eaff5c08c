//! A program on a host of its own, which is started again whenever it has been killed.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::future::{Either, select};
use ilp_stream_io::Runtime;

use super::stage::{Climate, Incident, Stage};
use crate::stack::Host;

/// The time that a program's tasks get to end after it has let go of everything.
const WIND_DOWN_TIME: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Connector,
    Receiver,
    Payer,
}

/// How a program ends when it is not killed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// It has dropped its handles, and its tasks must now end by themselves.
    Returned,
    /// The process exits at once.
    Exited,
    /// It exits at once, and is started again.
    Restarting,
}

/// What one run of a program has.
#[derive(Clone)]
pub(super) struct Life {
    pub(super) stage: Arc<Stage>,
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) is_restart: bool,
    host: Host,
    role: Role,
}

impl Life {
    /// Now and then has the process killed within its next few steps, for a moment that a kill at a
    /// random step would seldom hit.
    pub(super) fn aim_kill(&self) {
        let steps = self.stage.world.roll(|dice| dice.chance(30).then(|| dice.within(1..=30)));
        let may_kill = self.role.kill_odds(self.stage.climate).is_some() && !self.stage.is_calm();
        steps.filter(|_| may_kill).into_iter().for_each(|steps| self.host.kill_after(steps));
    }
}

pub(super) struct Process {
    stage: Arc<Stage>,
    host: Host,
    role: Role,
}

impl Process {
    pub(super) fn new(stage: &Arc<Stage>, host: &str, role: Role) -> Self {
        Self { stage: stage.clone(), host: stage.world.host(host), role }
    }

    /// Runs `program` until it has ended for good. Until the calm it may be killed at any step.
    pub(super) async fn supervise<F>(self, program: impl Fn(Life) -> F)
    where
        F: Future<Output = Ending> + Send + 'static,
    {
        let (stage, mut is_restart) = (&self.stage, false);
        loop {
            self.plan_kill();
            let (runtime, host, role) = (self.host.runtime(), self.host.clone(), self.role);
            let life = Life { stage: stage.clone(), runtime, is_restart, host, role };
            let (program, host) = (program(life), self.host.clone());
            let running = self.host.spawn(async move {
                let ending = program.await;
                host.kill_after(u64::MAX);
                if ending != Ending::Returned {
                    note!("exits");
                    host.exit();
                }
                ending
            });
            let ending = match select(pin!(running), pin!(stage.until_calm())).await {
                Either::Left((ending, _)) => ending,
                Either::Right(((), running)) => {
                    self.host.kill_after(u64::MAX);
                    running.await
                }
            };
            match ending {
                Some(Ending::Returned) => return self.wind_down().await,
                Some(Ending::Exited) => return,
                Some(Ending::Restarting) => stage.count(Incident::ReceiverClosed),
                None => stage.count(self.role.kill()),
            }
            stage.sleep(stage.world.roll(|dice| dice.millis(1..=10_000))).await;
            is_restart = true;
        }
    }

    fn plan_kill(&self) {
        let Some((percent, most_steps)) = self.role.kill_odds(self.stage.climate) else { return };
        let steps = self.stage.world.roll(|dice| {
            dice.chance(percent)
                .then(|| dice.scaled(most_steps / 50..=most_steps) - dice.within(0..=9))
        });
        if let Some(steps) = steps.filter(|_| !self.stage.is_calm()) {
            self.host.kill_after(steps);
        }
    }

    async fn wind_down(&self) {
        let (mut waited, mut pause) = (Duration::ZERO, Duration::from_millis(100));
        while self.host.task_count() > 0 {
            let (host, count) = (&self.host, self.host.task_count());
            check!(self.stage, waited < WIND_DOWN_TIME, "task left: {host:?} still has {count}");
            self.stage.sleep(pause).await;
            (waited, pause) = (waited + pause, pause * 2);
        }
    }
}

impl Role {
    /// The chance in percent that a run is killed, and the most steps that it then takes.
    fn kill_odds(self, climate: Climate) -> Option<(u64, u64)> {
        match (climate, self) {
            (Climate::Rough, Self::Connector) => Some((15, 2000)),
            (Climate::Rough, _) | (Climate::Gentle, Self::Payer) => Some((30, 500)),
            _ => None,
        }
    }

    fn kill(self) -> Incident {
        match self {
            Self::Connector => Incident::ConnectorKilled,
            Self::Receiver => Incident::ReceiverKilled,
            Self::Payer => Incident::PayerKilled,
        }
    }
}
