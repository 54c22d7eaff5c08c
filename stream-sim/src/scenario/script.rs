//! Everything that a seed decides before the run starts.

use std::time::Duration;

use super::{
    conditions::Conditions,
    dice::Dice,
    route::Route,
    tally::Fault,
    terms::Terms,
    workload::{Setting, Workload},
};
use crate::{Builder, Direction, Network, Receiver};

pub(super) struct Script {
    pub(super) conditions: Conditions,
    pub(super) route: Route,
    pub(super) is_stateless: bool,
    pub(super) receiver: Terms,
    /// Each runs under credentials of its own.
    pub(super) workloads: Vec<(Terms, Workload)>,
    /// Most of the work is over after this long, so that is when interruptions come.
    pub(super) horizon: Duration,
}

impl Script {
    pub(super) fn draw(dice: &mut Dice) -> Self {
        let conditions = Conditions::draw(dice);
        let is_ample = conditions.is_recoverable || dice.chance(65);
        let route = Route::draw(dice, conditions.has(Fault::Drift), is_ample);
        let is_stateless = dice.chance(20);
        let mut receiver = Terms::draw(dice, &conditions, &route, Direction::Backward);
        if is_stateless {
            receiver.receive_max = u64::MAX;
        }
        let horizon = (route.round_trip * dice.scaled(4..=40) as u32).min(conditions.window);
        let setting = Setting { conditions: &conditions, route: &route, is_stateless, horizon };
        let count = dice.pick(&[1, 1, 1, 2, 2, 3]);
        let workloads = (0..count).map(|_| {
            let terms = Terms::draw(dice, &conditions, &route, Direction::Forward);
            let workload = Workload::draw(dice, setting, [&terms, &receiver]);
            (terms, workload)
        });
        let workloads = workloads.collect();
        Self { conditions, route, is_stateless, receiver, workloads, horizon }
    }

    pub(super) fn network(&self, seed: u64) -> Builder {
        let receiver = match (self.is_stateless, self.receiver.approval) {
            (false, _) => Receiver::server,
            (true, false) => Receiver::stateless,
            (true, true) => Receiver::stateless_with_approval,
        };
        let [client_asset, receiver_asset] = self.route.assets.clone();
        let builder = Network::builder(seed)
            .assets(client_asset, receiver_asset)
            .receiver(receiver(self.receiver.config()));
        self.route.connectors.iter().cloned().fold(builder, Builder::connector)
    }

    /// After this long without faults or progress, every timeout has had its turn.
    pub(super) fn patience(&self) -> Duration {
        let ends = self.workloads.iter().map(|(terms, _)| terms).chain([&self.receiver]);
        ends.map(|terms| (terms.stall + terms.expiry) * 2).max().unwrap_or_default()
    }

    pub(super) fn describe(&self, network: &mut Network) {
        network.note(format_args!("{:?}", self.conditions));
        network.note(format_args!("{:?}", self.route));
        network
            .note(format_args!("receiver (stateless: {}): {:?}", self.is_stateless, self.receiver));
        for (terms, workload) in &self.workloads {
            network.note(format_args!("client: {terms:?}"));
            network.note(format_args!("{workload:?}"));
        }
    }
}
