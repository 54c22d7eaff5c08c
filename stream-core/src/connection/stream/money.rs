//! Both directions of a stream's money, and when the next packet may leave.

use alloc::boxed::Box;

use super::{
    payee::{Charge, Payee},
    payer::{Next, Payer, Source},
};
use crate::{
    CallId, Error, Event, Instant, Ratio, Report, StreamId, Totals,
    config::Settings,
    connection::shared::Shared,
    receive::Refusal,
    send::{Obstacle, Path, Portion, RateBounds, Want},
    totals::{Evidence, Fate, Movement},
    wire::Frame,
};

/// The receiver has no room for the next packet.
#[derive(Clone, Copy)]
struct Starved {
    since: Instant,
    /// Whether the receiver has stated its limit since it was told, so that it is current.
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Untold,
    Told,
    Confirmed,
}

pub(in crate::connection) struct Money {
    id: StreamId,
    payer: Payer,
    payee: Payee,
    starved: Option<Starved>,
    /// Nothing can be sent until something changes.
    parked: bool,
    unreported_in: u64,
    unreported_out: u64,
}

impl Money {
    pub(super) fn new(id: StreamId, config: &Settings) -> Self {
        Self {
            id,
            payer: Payer::default(),
            payee: Payee::new(config),
            starved: None,
            parked: false,
            unreported_in: 0,
            unreported_out: 0,
        }
    }

    #[inline]
    pub(in crate::connection) fn totals(&self) -> Totals {
        Totals { received: self.payee.received, ..self.payer.totals() }
    }

    pub(in crate::connection) fn evidence(&self) -> &Evidence {
        &self.payer.evidence
    }

    pub(in crate::connection) fn pay(&mut self, serial: u64, amount: u64) -> Result<(), Error> {
        if !self.payer.has_pays() {
            self.starved = None;
        }
        self.parked = false;
        self.payer.pay(serial, amount)
    }

    pub(in crate::connection) fn pay_up_to(&mut self, amount: u64) {
        self.parked = false;
        self.payer.allow(amount);
    }

    pub(in crate::connection) fn set_send_max(&mut self, total: u64) {
        self.parked = false;
        self.payer.set_limit(total);
    }

    pub(in crate::connection) fn charge(&mut self, serial: u64, amount: u64) -> Result<(), Error> {
        self.payee.charge(serial, amount)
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

    pub(in crate::connection) fn cancel(&mut self, serial: u64, shared: &mut Shared) {
        self.parked = false;
        self.payer.fail_pay(serial, &Error::Cancelled);
        if let Some(charge) = self.payee.withdraw(serial) {
            self.end_charge(&charge, Some(Error::Cancelled), shared);
        }
    }

    #[inline]
    pub(in crate::connection) fn wants_to_send(&self) -> bool {
        !self.parked && self.payer.has_unsent()
    }

    #[inline]
    pub(super) fn is_starved(&self) -> bool {
        self.starved.is_some() && self.payer.has_unsent()
    }

    /// Whether a close need wait no longer. An allowance gets only the room that is there.
    pub(super) fn is_drained(&self, can_send: bool) -> bool {
        !self.payer.has_pays()
            && self.totals().in_flight == 0
            && (!self.payer.has_allowance() || self.parked || !can_send)
    }

    /// Takes the next packet's money out of the queue. `Ok(None)` is no packet for now.
    #[inline]
    pub(in crate::connection) fn take_portion(
        &mut self,
        now: Instant,
        path: &mut Path,
        rate: RateBounds,
        floor: Ratio,
        shared: &mut Shared,
    ) -> Option<(Portion, Source)> {
        let next = self.payer.next()?;
        let Totals { delivered, in_flight, .. } = self.payer.totals();
        let room = self
            .payer
            .evidence
            .room(delivered)
            .map(|room| room.saturating_sub(rate.low.mul_floor(in_flight)));
        let want = Want {
            amount: next.amount.min(u64::MAX - shared.totals.committed()),
            tail: next.tail,
            room,
        };
        let planned = if want.amount == 0 {
            Err(Obstacle::Impossible(Error::Overflow))
        } else {
            path.plan(rate, floor, want)
        };
        match planned {
            // A packet is not surely the last while others might come back unpaid.
            Ok(portion) if portion.rounds_down && next.in_flight > 0 => self.parked = true,
            Ok(portion) => {
                self.starved = None;
                shared.totals.in_flight += portion.amount;
                return Some((portion, self.payer.commit(next.serial, portion)));
            }
            Err(Obstacle::Probing) => {}
            Err(_) if in_flight > 0 => self.parked = true,
            Err(Obstacle::NoRoom) => self.starve(now, next, room.unwrap_or(0)),
            Err(Obstacle::Impossible(error)) => match next.serial {
                Some(serial) => self.payer.fail_pay(serial, &error),
                None if matches!(error, Error::AmountTooSmall { .. }) => self.parked = true,
                None => self.fail_sending(&error, shared),
            },
        }
        None
    }

    fn starve(&mut self, now: Instant, next: Next, room: u64) {
        let starved = self.starved.get_or_insert(Starved { since: now, stage: Stage::Untold });
        match next.serial {
            // No amount fills this gap, so waiting for the receiver to be satisfied is futile.
            Some(serial) if room > 0 && starved.stage == Stage::Confirmed => {
                self.payer.fail_pay(serial, &Error::ReceiverLimit { room })
            }
            _ => self.parked = true,
        }
    }

    pub(super) fn on_poll(&mut self, now: Instant, config: &Settings) {
        if self.payer.has_pays()
            && self.starved.is_some_and(|starved| starved.since + config.stall_timeout <= now)
        {
            let room = self.payer.evidence.room(self.totals().delivered).unwrap_or(0);
            self.payer.fail_pays(&Error::ReceiverLimit { room });
            self.parked = false;
        }
    }

    #[inline]
    pub(super) fn owes_blocked_frame(&self) -> bool {
        self.starved.is_some_and(|starved| starved.stage == Stage::Untold)
            && self.payer.has_unsent()
    }

    pub(super) fn blocked_frame(&mut self) -> Option<Frame<'static>> {
        let totals = self.totals();
        let starved = self.starved.as_mut().filter(|_| totals.unsent > 0)?;
        if starved.stage == Stage::Untold {
            starved.stage = Stage::Told;
        }
        Some(Frame::StreamMoneyBlocked {
            stream: self.id,
            send_max: totals.committed().saturating_add(totals.unsent),
            total_sent: totals.sent,
        })
    }

    #[inline]
    pub(in crate::connection) fn limit_frame(&self) -> Frame<'static> {
        Frame::StreamMaxMoney {
            stream: self.id,
            receive_max: self.payee.advertised(),
            total_received: self.payee.received,
        }
    }

    #[inline]
    pub(in crate::connection) fn has_limit(&self) -> bool {
        self.payee.advertised() > 0
    }

    /// Returns whether the peer's limit rose.
    #[inline]
    pub(super) fn on_frame(&mut self, frame: &Frame<'_>) -> bool {
        if let Frame::StreamMoneyBlocked { .. } = frame {
            self.payee.on_peer_blocked();
            return false;
        }
        let rose = self.payer.evidence.note(frame);
        match &mut self.starved {
            Some(_) if rose => self.starved = None,
            Some(starved) if starved.stage == Stage::Told => starved.stage = Stage::Confirmed,
            _ if !rose => return false,
            _ => {}
        }
        self.parked = false;
        rose
    }

    #[inline]
    pub(in crate::connection) fn settle(
        &mut self,
        source: Source,
        movement: Movement,
        breach: Option<&Error>,
        shared: &mut Shared,
    ) {
        self.parked = false;
        self.payer.settle(source, movement);
        // Whoever owned the packet must hear of a breach, even with nothing left to send.
        match (breach, source) {
            (Some(breach), Source::Pay { serial, .. }) => self.payer.on_breach(serial, breach),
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
        self.starved = None;
        self.payer.fail_pays(error);
        if self.payer.withdraw_allowance() {
            shared.emit(Event::AllowanceFailed(self.id, Box::new(error.clone())));
        }
    }

    /// The allowance stays, so that the totals show what was never sent.
    pub(super) fn stop_sending(&mut self, error: &Error) {
        self.starved = None;
        self.payer.fail_pays(error);
    }

    #[inline]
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

    #[inline]
    pub(in crate::connection) fn credit(&mut self, amount: u64) {
        self.payee.credit(amount);
        self.unreported_in += amount;
    }

    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.unreported_in > 0 || self.unreported_out > 0
    }

    #[inline]
    pub(super) fn take_news(&mut self) -> Option<Event> {
        if self.unreported_in > 0 {
            return Some(Event::MoneyReceived(self.id, core::mem::take(&mut self.unreported_in)));
        }
        (self.unreported_out > 0)
            .then(|| Event::MoneySent(self.id, core::mem::take(&mut self.unreported_out)))
    }

    #[inline]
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
