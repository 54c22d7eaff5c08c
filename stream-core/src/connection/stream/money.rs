//! Both directions of a stream's money, and when the next packet may leave.

use alloc::boxed::Box;

use super::{
    payee::{Charge, Payee},
    payer::{Payer, Source},
};
use crate::{
    CallId, Error, Event, Instant, Report, StreamId, Totals,
    config::Settings,
    connection::shared::Shared,
    refusal::Refusal,
    report::Evidence,
    send::{Obstacle, Path, Portion, Rounding, Terms, receiver_room},
    totals::{Fate, Movement},
    wire::Frame,
};

/// The receiver has no room for the next packet.
#[derive(Clone, Copy)]
struct Blocked {
    since: Instant,
    /// Whether the receiver has stated its limit since it was told, so that it is current.
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
enum Stage {
    Untold,
    Told,
    Confirmed,
    /// The limit is confirmed, and the application knows that its allowance cannot fill the room.
    Reported,
}

pub(in crate::connection) struct Money {
    id: StreamId,
    payer: Payer,
    payee: Payee,
    blocked: Option<Blocked>,
    /// Planning found nothing to send, and will not until a reply or a call changes something.
    awaits_change: bool,
    unreported_in: u64,
    unreported_out: u64,
}

impl Money {
    pub(super) fn new(id: StreamId, config: &Settings) -> Self {
        Self {
            id,
            payer: Payer::new(),
            payee: Payee::new(config),
            blocked: None,
            awaits_change: false,
            unreported_in: 0,
            unreported_out: 0,
        }
    }

    pub(in crate::connection) fn totals(&self) -> Totals {
        Totals { received: self.payee.received, ..self.payer.totals() }
    }

    pub(in crate::connection) fn evidence(&self) -> &Evidence {
        &self.payer.evidence
    }

    pub(in crate::connection) fn pay(
        &mut self,
        serial: u64,
        amount: u64,
        rounding: Rounding,
    ) -> Result<(), Error> {
        if !self.payer.has_pays() {
            self.blocked = None;
        }
        self.awaits_change = false;
        self.payer.pay(serial, amount, rounding)
    }

    pub(in crate::connection) fn pay_up_to(&mut self, amount: u64) {
        self.awaits_change = false;
        self.payer.allow(amount);
    }

    pub(in crate::connection) fn set_send_max(&mut self, total: u64) {
        self.awaits_change = false;
        self.payer.set_limit(total);
    }

    pub(in crate::connection) fn charge(&mut self, serial: u64, amount: u64) -> Result<(), Error> {
        self.payee.charge(serial, amount)
    }

    pub(in crate::connection) fn debit(&mut self, serial: u64, amount: u64) -> Result<(), Error> {
        self.payee.debit(serial, amount)
    }

    pub(in crate::connection) fn prepaid(&self) -> u64 {
        self.payee.prepaid
    }

    pub(in crate::connection) fn charge_up_to(&mut self, amount: u64) {
        self.payee.make_room(amount);
    }

    pub(in crate::connection) fn set_receive_max(&mut self, total: u64) -> Result<(), Error> {
        self.payee.set_limit(total)
    }

    pub(in crate::connection) fn set_overshoot(&mut self, amount: u64) {
        self.payee.overshoot = amount;
    }

    pub(in crate::connection) fn cancel(&mut self, serial: u64, why: Error, shared: &mut Shared) {
        self.awaits_change = false;
        self.payer.fail_pay(serial, &why);
        if let Some(charge) = self.payee.withdraw(serial) {
            self.end_charge(&charge, Some(why), shared);
        }
    }

    pub(in crate::connection) fn wants_to_send(&self) -> bool {
        !self.awaits_change && self.payer.has_unsent()
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.blocked.is_some() && self.payer.has_unsent()
    }

    /// Whether a close need wait no longer. An allowance gets only the room that is there.
    pub(super) fn is_drained(&self, can_send: bool) -> bool {
        !self.payer.has_pays()
            && self.totals().in_flight == 0
            && (!self.payer.has_allowance() || self.awaits_change || !can_send)
    }

    /// Takes the next packet's money out of the queue. `None` is no packet for now.
    pub(in crate::connection) fn take_portion(
        &mut self,
        now: Instant,
        path: &mut Path,
        terms: Terms,
        shared: &mut Shared,
    ) -> Option<(Portion, Source)> {
        let Totals { delivered, in_flight, .. } = self.payer.totals();
        let room = receiver_room(&self.payer.evidence, delivered, in_flight, terms);
        let (source, budget) = self.payer.next()?;
        let planned = match u64::MAX - shared.totals.committed() {
            0 => Err(Obstacle::Impossible(Error::Overflow)),
            most => budget.next_portion(path, terms, most, room),
        };
        // Filling the room could leave a rest that no packet carries, so the receiver is asked first
        // whether more is coming.
        let is_confirmed = self.blocked.is_some_and(|blocked| blocked.stage >= Stage::Confirmed);
        let may_strand =
            room.is_some() && planned.as_ref().is_ok_and(|&it| budget.may_strand(path, terms, it));
        match if may_strand && !is_confirmed { Err(Obstacle::NoRoom) } else { planned } {
            Ok(portion) => {
                // The answer holds for retries too. To ask before each would keep restarting the
                // stall clock.
                self.blocked.take_if(|_| !may_strand);
                shared.totals.in_flight += portion.amount;
                self.payer.on_sent(source, portion);
                return Some((portion, source));
            }
            Err(Obstacle::Probing | Obstacle::Drifting { .. }) => {}
            Err(Obstacle::AwaitingReplies) => self.awaits_change = true,
            // What is in flight may come back, and change the picture.
            Err(_) if in_flight > 0 => self.awaits_change = true,
            Err(Obstacle::NoRoom) => {
                self.on_no_room(now, source, room.map_or(0, |it| it.most), shared)
            }
            Err(Obstacle::Impossible(error)) => match source {
                Source::Pay { serial } => self.payer.fail_pay(serial, &error),
                // An allowance that is too small waits to be raised.
                _ if matches!(error, Error::AmountTooSmall { .. }) => self.awaits_change = true,
                _ => self.fail_sending(&error, shared),
            },
        }
        None
    }

    fn on_no_room(&mut self, now: Instant, source: Source, room: u64, shared: &mut Shared) {
        let blocked = self.blocked.get_or_insert(Blocked { since: now, stage: Stage::Untold });
        match source {
            // No amount fills this gap, so waiting for the receiver to be satisfied is futile.
            Source::Pay { serial } if room > 0 && blocked.stage >= Stage::Confirmed => {
                self.payer.fail_pay(serial, &Error::ReceiverLimit { room, nearest: None })
            }
            Source::Allowance { .. } if room > 0 && blocked.stage == Stage::Confirmed => {
                (blocked.stage, self.awaits_change) = (Stage::Reported, true);
                shared.emit(Event::RoomUnfillable(self.id, room));
            }
            _ => self.awaits_change = true,
        }
    }

    pub(super) fn on_poll(&mut self, now: Instant, config: &Settings) {
        if self.payer.has_pays()
            && self.totals().in_flight == 0
            && self.blocked.is_some_and(|blocked| blocked.since + config.stall_timeout <= now)
        {
            let room = self.payer.evidence.room(self.totals().delivered).unwrap_or(0);
            self.payer.fail_pays(&Error::ReceiverLimit { room, nearest: None });
            self.awaits_change = false;
        }
    }

    pub(super) fn owes_blocked_frame(&self) -> bool {
        self.blocked.is_some_and(|blocked| blocked.stage == Stage::Untold)
            && self.payer.has_unsent()
    }

    pub(super) fn blocked_frame(&mut self) -> Option<Frame<'static>> {
        let totals = self.totals();
        let blocked = self.blocked.as_mut().filter(|_| totals.unsent > 0)?;
        if blocked.stage == Stage::Untold {
            blocked.stage = Stage::Told;
        }
        Some(Frame::StreamMoneyBlocked {
            stream: self.id,
            send_max: totals.committed().saturating_add(totals.unsent),
            total_sent: totals.sent,
        })
    }

    pub(in crate::connection) fn limit_frame(&self) -> Frame<'static> {
        Frame::StreamMaxMoney {
            stream: self.id,
            receive_max: self.payee.advertised(),
            total_received: self.payee.received,
        }
    }

    pub(in crate::connection) fn has_limit(&self) -> bool {
        self.payee.advertised() > 0
    }

    pub(in crate::connection) fn evidence_mut(&mut self) -> &mut Evidence {
        &mut self.payer.evidence
    }

    pub(in crate::connection) fn awaits_limit(&self) -> bool {
        self.blocked.is_some()
    }

    pub(super) fn on_peer_forgot(&mut self) {
        self.payer.evidence.forget();
        (self.blocked, self.awaits_change) = (None, false);
    }

    /// Returns whether the peer's limit rose.
    pub(super) fn on_frame(
        &mut self,
        now: Instant,
        frame: &Frame<'_>,
        config: &Settings,
        shared: &mut Shared,
    ) -> bool {
        if let Frame::StreamMoneyBlocked { .. } = frame {
            self.payee.on_peer_blocked(now);
            if let Some(room) = self.payee.unfillable_room(now, config.stall_timeout) {
                self.fail_charges(&Error::Unfillable { room }, shared);
            }
            return false;
        }
        let rose = self.payer.evidence.note(frame);
        self.on_limit_stated(rose)
    }

    /// Looks in a reply for a statement of the receiver's room.
    pub(in crate::connection) fn on_offer(&mut self, frames: &[Frame<'_>], next_sequence: u64) {
        let evidence = &mut self.payer.evidence;
        let before = evidence.due();
        if evidence.note_offer(frames, next_sequence) {
            let rose = before.is_some() && evidence.due() > before;
            self.on_limit_stated(rose);
        }
    }

    fn on_limit_stated(&mut self, rose: bool) -> bool {
        match &mut self.blocked {
            Some(_) if rose => self.blocked = None,
            Some(blocked) if blocked.stage == Stage::Told => blocked.stage = Stage::Confirmed,
            _ if !rose => return false,
            _ => {}
        }
        self.awaits_change = false;
        rose
    }

    pub(in crate::connection) fn on_resolved(
        &mut self,
        source: Source,
        movement: Movement,
        breach: Option<&Error>,
        shared: &mut Shared,
    ) {
        self.awaits_change = false;
        self.blocked.take_if(|_| movement.fate != Fate::Unpaid && !movement.was_in_doubt);
        self.payer.on_resolved(source, movement);
        // Whoever owned the packet must hear of a breach, even with nothing left to send.
        match (breach, source) {
            (Some(breach), Source::Pay { serial }) => self.payer.on_breach(serial, breach),
            (Some(breach), Source::Allowance { .. }) if self.payer.on_allowance_breach() => {
                shared.emit(Event::AllowanceFailed(self.id, Box::new(breach.clone())));
            }
            _ => {}
        }
        if let Fate::Paid { .. } = movement.fate {
            self.unreported_out += movement.amount;
        }
    }

    pub(in crate::connection) fn fail_sending(&mut self, error: &Error, shared: &mut Shared) {
        self.blocked = None;
        self.payer.fail_pays(error);
        if self.payer.withdraw_allowance() {
            shared.emit(Event::AllowanceFailed(self.id, Box::new(error.clone())));
        }
    }

    /// The allowance stays, so that the totals show what was never sent.
    pub(super) fn stop_sending(&mut self, error: &Error) {
        self.blocked = None;
        self.payer.fail_pays(error);
    }

    pub(in crate::connection) fn room(&self) -> u64 {
        self.payee.room()
    }

    pub(in crate::connection) fn refuse(&mut self, amount: u64) -> Refusal {
        self.payee.refuse(amount)
    }

    pub(in crate::connection) fn hold(&mut self, amount: u64) {
        self.payee.hold(amount);
    }

    pub(in crate::connection) fn release(&mut self, amount: u64) {
        self.payee.release(amount);
    }

    pub(in crate::connection) fn credit(&mut self, amount: u64) {
        self.payee.credit(amount);
        self.unreported_in += amount;
    }

    pub(super) fn has_events(&self) -> bool {
        self.unreported_in > 0 || self.unreported_out > 0
    }

    pub(super) fn take_event(&mut self) -> Option<Event> {
        if self.unreported_in > 0 {
            return Some(Event::MoneyReceived(self.id, core::mem::take(&mut self.unreported_in)));
        }
        (self.unreported_out > 0)
            .then(|| Event::MoneySent(self.id, core::mem::take(&mut self.unreported_out)))
    }

    pub(super) fn end_calls(&mut self, shared: &mut Shared) {
        while let Some((serial, report)) = self.payer.take_ended() {
            shared.emit(Event::CallEnded(CallId { stream: self.id, serial }, Box::new(report)));
        }
        while let Some(charge) = self.payee.take_paid() {
            self.end_charge(&charge, None, shared);
        }
    }

    pub(super) fn fail_charges(&mut self, error: &Error, shared: &mut Shared) {
        while let Some(charge) = self.payee.take_any() {
            self.end_charge(&charge, Some(error.clone()), shared);
        }
    }

    fn end_charge(&self, charge: &Charge, error: Option<Error>, shared: &mut Shared) {
        let report = Report::new(
            Totals { received: charge.received, ..Totals::default() },
            error,
            Evidence::default(),
        );
        shared.emit(Event::CallEnded(
            CallId { stream: self.id, serial: charge.serial },
            Box::new(report),
        ));
    }

    pub(super) fn trim(&mut self) {
        self.payer.trim();
        self.payee.trim();
    }
}

#[cfg(test)]
mod tests;
