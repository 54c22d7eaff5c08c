//! A stream's outgoing money: the pays in their order, and the allowance behind them.

use alloc::{boxed::Box, collections::VecDeque};

use super::MAX_CALLS;
use crate::{
    Error, Report, Totals,
    report::Evidence,
    send::{Budget, Portion, Rounding},
    totals::{Fate, Movement},
};

/// Whose money a packet carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::connection) enum Source {
    Pay { serial: u64 },
    Allowance { generation: u64 },
}

struct Pay {
    serial: u64,
    budget: Budget,
    /// Once set, nothing more is sent, and the pay ends when its packets are resolved.
    error: Option<Box<Error>>,
    /// One of its packets broke the sender's trust, which fails it even if everything has left.
    is_breached: bool,
}

pub(super) struct Payer {
    /// `unsent` counts the pays alone.
    totals: Totals,
    pays: VecDeque<Pay>,
    allowance: Budget,
    /// Counts the times that the allowance was set or withdrawn. That can only revoke packets
    /// which had left by then, never those of an allowance that is added later.
    generation: u64,
    /// Of the allowance that is in flight or in doubt, what earlier generations sent.
    earlier_out: u64,
    /// Of that, what must not return to the allowance if it is rejected.
    revoked: u64,
    pub(super) evidence: Evidence,
    is_allowance_breached: bool,
    may_have_ended: bool,
}

impl Payer {
    pub(super) fn new() -> Self {
        Self {
            totals: Totals::default(),
            pays: VecDeque::new(),
            allowance: Budget::of_allowance(),
            generation: 0,
            earlier_out: 0,
            revoked: 0,
            evidence: Evidence::default(),
            is_allowance_breached: false,
            may_have_ended: false,
        }
    }

    pub(super) fn totals(&self) -> Totals {
        Totals {
            unsent: self.totals.unsent.saturating_add(self.allowance.totals().unsent),
            ..self.totals
        }
    }

    pub(super) fn has_unsent(&self) -> bool {
        self.totals.unsent > 0 || self.has_allowance()
    }

    pub(super) fn has_pays(&self) -> bool {
        !self.pays.is_empty()
    }

    pub(super) fn has_allowance(&self) -> bool {
        self.allowance.totals().unsent > 0
    }

    pub(super) fn pay(
        &mut self,
        serial: u64,
        amount: u64,
        rounding: Rounding,
    ) -> Result<(), Error> {
        if self.pays.len() >= MAX_CALLS {
            return Err(Error::TooMany("pays are waiting on this stream"));
        }
        self.promised().checked_add(amount).ok_or(Error::Overflow)?;
        self.totals.unsent += amount;
        self.pays.push_back(Pay {
            serial,
            budget: Budget::of_payment(Totals { unsent: amount, ..Totals::default() }, rounding),
            error: None,
            is_breached: false,
        });
        self.may_have_ended |= amount == 0;
        Ok(())
    }

    pub(super) fn allow(&mut self, amount: u64) {
        self.allowance.set_unsent(self.allowance.totals().unsent.saturating_add(amount));
    }

    /// Pays that are queued stay, even above `limit`.
    pub(super) fn set_limit(&mut self, limit: u64) {
        self.replace_allowance(
            limit.saturating_sub(self.promised()),
            self.promised().saturating_sub(limit),
        );
    }

    fn replace_allowance(&mut self, allowance: u64, revoked: u64) {
        self.generation += 1;
        self.allowance.set_unsent(allowance);
        self.earlier_out = self.allowance_out();
        self.revoked = revoked.min(self.earlier_out);
    }

    fn promised(&self) -> u64 {
        self.totals.committed().saturating_add(self.totals.unsent)
    }

    /// Of the allowance, what is in flight or in doubt.
    fn allowance_out(&self) -> u64 {
        let Totals { in_flight, in_doubt, .. } = self.allowance.totals();
        in_flight + in_doubt
    }

    /// Whose money is next in line.
    pub(super) fn next(&mut self) -> Option<(Source, &mut Budget)> {
        if self.totals.unsent == 0 {
            let source = Source::Allowance { generation: self.generation };
            return self.has_allowance().then_some((source, &mut self.allowance));
        }
        let has_more = |pay: &&mut Pay| pay.error.is_none() && pay.budget.totals().unsent > 0;
        self.pays
            .iter_mut()
            .find(has_more)
            .map(|pay| (Source::Pay { serial: pay.serial }, &mut pay.budget))
    }

    pub(super) fn on_sent(&mut self, source: Source, portion: Portion) {
        self.totals.in_flight += portion.amount;
        let Source::Pay { serial } = source else { return self.allowance.on_sent(portion) };
        if let Some(pay) = find(&mut self.pays, serial) {
            pay.budget.on_sent(portion);
            self.totals.unsent -= portion.amount;
        }
    }

    pub(super) fn on_resolved(&mut self, source: Source, movement: Movement) {
        self.totals.apply(movement);
        match source {
            Source::Pay { serial } => {
                // A pay that has ended with money in doubt is no longer here when that is settled.
                let Some(pay) = find(&mut self.pays, serial) else { return };
                let returned = pay.budget.on_resolved(movement);
                self.totals.unsent += if pay.error.is_none() { returned } else { 0 };
                self.may_have_ended |= pay.has_ended();
            }
            Source::Allowance { generation } => {
                let unsent = self.allowance.totals().unsent;
                let returned = self.allowance.on_resolved(movement);
                if generation < self.generation && movement.fate != Fate::InDoubt {
                    let withheld = self.revoked.min(returned);
                    self.earlier_out -= movement.amount;
                    self.revoked = (self.revoked - withheld).min(self.earlier_out);
                    self.allowance.set_unsent(unsent.saturating_add(returned - withheld));
                }
            }
        }
    }

    /// Withdraws the allowance over a breach. Returns whether that is news.
    pub(super) fn on_allowance_breach(&mut self) -> bool {
        self.withdraw_allowance() | !core::mem::replace(&mut self.is_allowance_breached, true)
    }

    /// The breach replaces any other error, since a caller might otherwise try again.
    pub(super) fn on_breach(&mut self, serial: u64, breach: &Error) {
        self.fail_pay(serial, breach);
        if let Some(pay) = find(&mut self.pays, serial) {
            (pay.error, pay.is_breached) = (Some(Box::new(breach.clone())), true);
        }
    }

    pub(super) fn fail_pay(&mut self, serial: u64, error: &Error) {
        if let Some(pay) = find(&mut self.pays, serial) {
            self.totals.unsent -= pay.fail(error);
            self.may_have_ended = true;
        }
    }

    pub(super) fn fail_pays(&mut self, error: &Error) {
        self.totals.unsent -= self.pays.iter_mut().map(|pay| pay.fail(error)).sum::<u64>();
        self.may_have_ended = true;
    }

    /// Returns whether there was any.
    pub(super) fn withdraw_allowance(&mut self) -> bool {
        let lost = self.revoked.max(self.allowance.totals().in_doubt);
        let had_any = self.has_allowance() || self.allowance_out() > lost;
        self.replace_allowance(0, self.allowance_out());
        had_any
    }

    pub(super) fn take_ended(&mut self) -> Option<(u64, Report)> {
        let index = self.may_have_ended.then(|| self.pays.iter().position(Pay::has_ended))?;
        self.may_have_ended = index.is_some();
        let Pay { serial, budget, error, is_breached } = self.pays.remove(index?)?;
        let totals = budget.totals();
        // What stopped the sending no longer matters if everything had already left.
        let error = error.filter(|_| totals.unsent > 0 || is_breached).map(|error| *error);
        let error = error.or((totals.in_doubt > 0).then_some(Error::InDoubt));
        Some((serial, Report::new(totals, error, self.evidence.clone())))
    }

    pub(super) fn trim(&mut self) {
        self.pays.shrink_to_fit();
    }
}

impl Pay {
    fn has_ended(&self) -> bool {
        let totals = self.budget.totals();
        totals.in_flight == 0 && (totals.unsent == 0 || self.error.is_some())
    }

    /// Returns what this takes out of the queue.
    fn fail(&mut self, error: &Error) -> u64 {
        if self.error.is_some() {
            return 0;
        }
        self.error = Some(Box::new(error.clone()));
        self.budget.totals().unsent
    }
}

#[inline(always)]
fn find(pays: &mut VecDeque<Pay>, serial: u64) -> Option<&mut Pay> {
    let index = match pays.front()? {
        first if first.serial == serial => 0,
        _ => pays.binary_search_by_key(&serial, |pay| pay.serial).ok()?,
    };
    pays.get_mut(index)
}

#[cfg(test)]
mod tests;
