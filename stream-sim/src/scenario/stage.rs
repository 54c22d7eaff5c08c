//! What every application in a run shares: the network, the books and the timers.

use std::{rc::Rc, time::Duration};

use ilp_stream_core::{Settlement, StreamId, Ticket, TicketId, Verdict};

use super::{
    Check,
    chaos::Signals,
    dice::Dice,
    ledger::Ledger,
    script::Script,
    tally::{Fault, Tally},
    workload::Step,
};
use crate::{EndId, MoneyId, Network, PacketNumber};

/// What a timer stands for.
#[derive(Clone, Debug)]
pub(super) enum Cue {
    Step(EndId, StreamId, Step),
    Read(EndId, StreamId),
    Decide(Approval, Verdict),
    /// The next attempt at the payment of this session.
    Resume(usize),
    Strike(Fault),
    Reconnect,
    Heal,
    CheckProgress,
}

/// Money that awaits a verdict.
#[derive(Clone, Copy, Debug)]
pub(super) enum Approval {
    Held(EndId, TicketId, PacketNumber),
    Stateless(MoneyId),
}

pub(super) struct Stage<'a> {
    pub(super) network: &'a mut Network,
    pub(super) script: &'a Script,
    pub(super) dice: Dice,
    pub(super) ledger: Ledger,
    pub(super) tally: Tally,
    pub(super) signals: Rc<Signals>,
    pub(super) cues: Vec<Cue>,
}

impl Stage<'_> {
    pub(super) fn cue(&mut self, delay: Duration, cue: Cue) {
        self.network.set_timer(delay, self.cues.len() as u64);
        self.cues.push(cue);
    }

    pub(super) fn must_deliver(&self) -> bool {
        self.script.conditions.is_recoverable
    }

    pub(super) fn faults_have_stopped(&self) -> bool {
        self.network.elapsed() >= self.script.conditions.window
    }

    /// The `should_fulfill` hook.
    pub(super) fn consider(&mut self, approval: Approval, ticket: &Ticket) -> Check {
        let shared: u64 = ticket.shares().iter().map(|share| share.amount).sum();
        ensure!(shared == ticket.amount(), "rule 4: a ticket's shares do not add up: {ticket:?}");
        let fault = self.script.conditions.roll(&mut self.dice, Fault::ON_TICKETS);
        let fault = fault.filter(|_| !self.faults_have_stopped());
        fault.into_iter().for_each(|fault| self.tally.fault(fault));
        let left = ticket.deadline().saturating_duration_since(self.network.now().instant());
        let usual = self.dice.up_to(self.script.route.round_trip.min(Duration::from_millis(50)));
        let (delay, verdict) = match fault {
            Some(Fault::SlowHook) => (self.dice.up_to(left), Verdict::Accept),
            Some(Fault::LateHook) => {
                (left + self.dice.pick(&[Duration::ZERO, usual, left]), Verdict::Accept)
            }
            Some(Fault::DeferringHook) => (usual, Verdict::Defer),
            Some(Fault::RefusingHook) => (usual, Verdict::Refuse("no, thank you".into())),
            _ => (usual, Verdict::Accept),
        };
        self.cue(delay, Cue::Decide(approval, verdict));
        Ok(())
    }

    pub(super) fn decide(&mut self, approval: Approval, verdict: &Verdict) -> Check {
        match approval {
            Approval::Stateless(money) if self.network.decide_money(money, verdict) => {
                ensure!(verdict.is_accept(), "tickets: {verdict:?} gave a Fulfill");
                self.ledger.account(EndId::RECEIVER).inbox.accept(money.0)
            }
            Approval::Held(end, ticket, packet) if self.ledger.account(end).is_alive => {
                let now = self.network.now_at(self.network.site(end));
                match self.network.connection(end).decide(now, ticket, verdict) {
                    Ok(()) if verdict.is_accept() => self.ledger.account(end).inbox.accept(packet),
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// What an application would learn of a Prepare from the receiver's books.
    pub(super) fn look_up(&self, packet: PacketNumber) -> Settlement {
        self.ledger.paid_unseen(packet).map_or(Settlement::Unpaid, Settlement::Delivered)
    }

    pub(super) fn crash(&mut self, end: EndId) {
        self.network.crash(end);
        self.ledger.account(end).is_alive = false;
    }
}
