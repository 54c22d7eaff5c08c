//! Everything that a seed decides before the run starts.

use std::time::Duration;

use super::{
    dice::Dice,
    route::Route,
    tally::{Fault, Harm},
    terms::Terms,
    workload::Workload,
};
use crate::{Builder, Direction, Network, Receiver};

/// The share of seeds, in percent, that have only recoverable faults.
const RECOVERABLE_PERCENT: u64 = 56;

#[derive(Clone, Debug)]
pub(super) struct Conditions {
    /// Whether everything must be delivered.
    pub(super) is_recoverable: bool,
    /// Whether receivers may have limits that the money has to fit.
    pub(super) allows_limits: bool,
    /// Faults stop after this long.
    pub(super) window: Duration,
    /// Each with its chance in percent, at each packet or ticket.
    pub(super) faults: Vec<(Fault, u64)>,
}

impl Conditions {
    fn draw(dice: &mut Dice) -> Self {
        let is_recoverable = dice.chance(RECOVERABLE_PERCENT);
        let may_overpay = !is_recoverable || dice.chance(40);
        // A few kinds at a time find more than all at once, which would let nothing through.
        let density = dice.pick(&[0, 4, 8, 8, 15, 15, 30]);
        let mut faults = Vec::new();
        for fault in [Fault::ON_PACKETS, Fault::ON_TICKETS, Fault::TIMED].concat() {
            let is_allowed = match fault.harm() {
                Harm::Recoverable => true,
                Harm::Overpays => may_overpay,
                Harm::Fatal => !is_recoverable,
            };
            let weight = if Fault::ON_TICKETS.contains(&fault) { 3 } else { 1 };
            if is_allowed && dice.chance(density * weight) {
                faults.push((fault, dice.scaled(1..=120 / density) * weight));
            }
        }
        Self {
            is_recoverable,
            allows_limits: !is_recoverable || !may_overpay,
            window: dice.millis(500..=if is_recoverable { 20_000 } else { 90_000 }),
            faults,
        }
    }

    pub(super) fn has(&self, fault: Fault) -> bool {
        self.faults.iter().any(|&(other, _)| other == fault)
    }

    pub(super) fn has_any(&self, faults: &[Fault]) -> bool {
        faults.iter().any(|&fault| self.has(fault))
    }

    /// Whether somebody who holds the secrets lies, so that the ends may disagree.
    pub(super) fn has_rogue(&self) -> bool {
        self.has_any(&[Fault::RoguePrepare, Fault::RogueReply])
    }

    /// Whether an amount always arrives as the same amount.
    pub(super) fn has_steady_rate(&self) -> bool {
        use Fault::*;
        !self.has_rogue()
            && !self.has_any(&[
                Drift,
                RateJump,
                Skim,
                FavourProbes,
                FalseReject,
                SwapPrepare,
                FulfillShort,
            ])
    }

    /// The first of `among` that strikes now.
    pub(super) fn roll(&self, dice: &mut Dice, among: &[Fault]) -> Option<Fault> {
        let strikes =
            |&&(fault, chance): &&(Fault, u64)| among.contains(&fault) && dice.chance(chance);
        self.faults.iter().find(strikes).map(|&(fault, _)| fault)
    }
}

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
        let mut script =
            Self { conditions, route, is_stateless, receiver, workloads: Vec::new(), horizon };
        for _ in 0..dice.pick(&[1, 1, 1, 2, 2, 3]) {
            let terms = Terms::draw(dice, &script.conditions, &script.route, Direction::Forward);
            let workload = Workload::draw(dice, &script, &terms);
            script.workloads.push((terms, workload));
        }
        script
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
