//! The faults that a seed may meet, and what must hold in spite of them.

use std::time::Duration;

use super::{
    dice::Dice,
    tally::{Fault, Harm},
};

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
    pub(super) fn draw(dice: &mut Dice) -> Self {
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
