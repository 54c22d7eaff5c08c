//! A stream's outgoing money: the pays in their order, and the allowance behind them.

use alloc::{boxed::Box, collections::VecDeque};

use super::MAX_CALLS;
use crate::{
    Error, Report, Totals,
    send::{Portion, Tail},
    totals::{Evidence, Fate, Movement},
};

/// Whose money a packet carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::connection) enum Source {
    Pay { serial: u64, rounds_down: bool },
    Allowance { generation: u64 },
}

struct Pay {
    serial: u64,
    totals: Totals,
    /// Once set, nothing more is sent, and the pay ends when its packets have landed.
    error: Option<Box<Error>>,
    /// One of its packets broke the sender's trust, which fails it even if everything has left.
    is_breached: bool,
    has_rounded_down: bool,
}

/// The money that is next in line.
#[derive(Clone, Copy)]
pub(super) struct Next {
    /// `None` for the allowance.
    pub(super) serial: Option<u64>,
    pub(super) amount: u64,
    pub(super) tail: Tail,
    pub(super) in_flight: u64,
}

#[derive(Default)]
pub(super) struct Payer {
    /// `unsent` counts the pays alone.
    totals: Totals,
    pays: VecDeque<Pay>,
    allowance: u64,
    /// Of the allowance, what is in flight or in doubt.
    allowance_out: u64,
    /// Counts the times that the allowance was set or withdrawn. That can only revoke packets
    /// which had left by then, never those of an allowance that is added later.
    generation: u64,
    /// Of `allowance_out`, what earlier generations sent.
    earlier_out: u64,
    /// Of that, what must not return to the allowance if it is rejected.
    revoked: u64,
    pub(super) evidence: Evidence,
    is_allowance_breached: bool,
    may_have_ended: bool,
}

impl Payer {
    #[inline]
    pub(super) fn totals(&self) -> Totals {
        Totals { unsent: self.totals.unsent.saturating_add(self.allowance), ..self.totals }
    }

    #[inline]
    pub(super) fn has_unsent(&self) -> bool {
        self.totals.unsent > 0 || self.allowance > 0
    }

    pub(super) fn has_pays(&self) -> bool {
        !self.pays.is_empty()
    }

    pub(super) fn has_allowance(&self) -> bool {
        self.allowance > 0
    }

    pub(super) fn pay(&mut self, serial: u64, amount: u64) -> Result<(), Error> {
        if self.pays.len() >= MAX_CALLS {
            return Err(Error::TooMany("pays are waiting on this stream"));
        }
        self.promised().checked_add(amount).ok_or(Error::Overflow)?;
        self.totals.unsent += amount;
        self.pays.push_back(Pay {
            serial,
            totals: Totals { unsent: amount, ..Totals::default() },
            error: None,
            is_breached: false,
            has_rounded_down: false,
        });
        self.may_have_ended |= amount == 0;
        Ok(())
    }

    pub(super) fn allow(&mut self, amount: u64) {
        self.allowance = self.allowance.saturating_add(amount);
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
        (self.allowance, self.earlier_out) = (allowance, self.allowance_out);
        self.revoked = revoked.min(self.earlier_out);
    }

    fn promised(&self) -> u64 {
        self.totals.committed().saturating_add(self.totals.unsent)
    }

    #[inline]
    pub(super) fn next(&self) -> Option<Next> {
        let first = (self.totals.unsent > 0)
            .then(|| self.pays.iter().find(|pay| pay.error.is_none() && pay.totals.unsent > 0));
        Some(match first.flatten() {
            Some(pay) => Next {
                serial: Some(pay.serial),
                amount: pay.totals.unsent,
                tail: if pay.has_rounded_down { Tail::Keep } else { Tail::RoundDown },
                in_flight: pay.totals.in_flight,
            },
            None if self.allowance > 0 => Next {
                serial: None,
                amount: self.allowance,
                tail: Tail::Keep,
                in_flight: self.allowance_out - self.allowance_out.min(self.totals.in_doubt),
            },
            None => return None,
        })
    }

    #[inline]
    pub(super) fn commit(&mut self, serial: Option<u64>, portion: Portion) -> Source {
        let Portion { amount, rounds_down, .. } = portion;
        self.totals.in_flight += amount;
        let Some(pay) = serial.and_then(|serial| find(&mut self.pays, serial)) else {
            self.allowance -= amount;
            self.allowance_out += amount;
            return Source::Allowance { generation: self.generation };
        };
        pay.totals.unsent -= amount;
        pay.totals.in_flight += amount;
        pay.has_rounded_down |= rounds_down;
        self.totals.unsent -= amount;
        Source::Pay { serial: pay.serial, rounds_down }
    }

    #[inline]
    pub(super) fn settle(&mut self, source: Source, movement: Movement) {
        self.totals.apply(movement);
        let returned = if movement.fate == Fate::Unpaid { movement.amount } else { 0 };
        match source {
            Source::Pay { serial, rounds_down } => {
                let Some(pay) = find(&mut self.pays, serial) else { return };
                pay.totals.apply(movement);
                pay.totals.unsent += returned;
                pay.has_rounded_down &= !(rounds_down && returned > 0);
                self.totals.unsent += if pay.error.is_none() { returned } else { 0 };
                self.may_have_ended |= pay.has_ended();
            }
            Source::Allowance { .. } if movement.fate == Fate::InDoubt => {}
            Source::Allowance { generation } => {
                self.allowance_out -= movement.amount;
                let mut withheld = 0;
                if generation < self.generation {
                    self.earlier_out -= movement.amount;
                    withheld = self.revoked.min(returned);
                    self.revoked = (self.revoked - withheld).min(self.earlier_out);
                }
                self.allow(returned - withheld);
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
        let had_any =
            self.allowance > 0 || self.allowance_out > self.revoked.max(self.totals.in_doubt);
        self.replace_allowance(0, self.allowance_out);
        had_any
    }

    #[inline]
    pub(super) fn take_ended(&mut self) -> Option<(u64, Report)> {
        let index = self.may_have_ended.then(|| self.pays.iter().position(Pay::has_ended))?;
        self.may_have_ended = index.is_some();
        let Pay { serial, totals, error, is_breached, .. } = self.pays.remove(index?)?;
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
    #[inline]
    fn has_ended(&self) -> bool {
        self.totals.in_flight == 0 && (self.totals.unsent == 0 || self.error.is_some())
    }

    /// Returns what this takes out of the queue.
    fn fail(&mut self, error: &Error) -> u64 {
        if self.error.is_some() {
            return 0;
        }
        self.error = Some(Box::new(error.clone()));
        self.totals.unsent
    }
}

#[inline]
fn find(pays: &mut VecDeque<Pay>, serial: u64) -> Option<&mut Pay> {
    let index = match pays.front()? {
        first if first.serial == serial => 0,
        _ => pays.binary_search_by_key(&serial, |pay| pay.serial).ok()?,
    };
    pays.get_mut(index)
}
