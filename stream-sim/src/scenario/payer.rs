//! A wallet: it quotes, pays, and resumes until the payment is complete.

use ilp_stream_core::{
    Credentials, Error, Goal, Order, PaymentEvent, Quote, ReceiptKey, Report, StreamId, Totals,
};

use super::{
    Check,
    stage::{Cue, Stage},
    tally::{Fault, Job, is_breach},
    terms::Terms,
    workload::{Purchase, pattern},
};
use crate::{Direction, EndId, Site};

const STREAM: StreamId = StreamId::new(1);
/// How often a payment is resumed after errors that faults may cause for good.
const HOPEFUL_ATTEMPTS: u32 = 3;

pub(super) struct Payer<'a> {
    session: usize,
    purchase: &'a Purchase,
    terms: &'a Terms,
    credentials: Credentials,
    receipts: Option<ReceiptKey>,
    /// The attempt that is under way.
    pub(super) current: Option<EndId>,
    is_quoting: bool,
    quote: Option<Quote>,
    /// What the attempts before the current one came to.
    earlier: Totals,
    /// Whether an earlier attempt had cause to stop for good, and crashed before it could say so.
    was_cheated: bool,
    failures: u32,
    pub(super) is_done: bool,
}

impl<'a> Payer<'a> {
    pub(super) fn new(
        session: usize,
        (terms, purchase): (&'a Terms, &'a Purchase),
        credentials: Credentials,
        receipts: Option<ReceiptKey>,
    ) -> Self {
        Self {
            session,
            purchase,
            terms,
            credentials,
            receipts,
            current: None,
            is_quoting: purchase.is_quoted_first,
            quote: None,
            earlier: Totals::default(),
            was_cheated: false,
            failures: 0,
            is_done: false,
        }
    }

    pub(super) fn attempt(&mut self, stage: &mut Stage<'_>) {
        if self.is_done {
            return;
        }
        let memo: Vec<u8> =
            (0..self.purchase.memo_len).map(|at| pattern(1, Site::Clients, at)).collect();
        let order = self.quote.clone().map_or(self.purchase.goal.into(), Order::from);
        let order = order.resume(self.earlier).application_data(memo);
        let order = if self.purchase.skips_probes { order.no_probe() } else { order };
        let end = match self.is_quoting {
            true => stage.network.quote_with(self.terms.config(), &self.credentials, order),
            false => stage.network.pay_with(self.terms.config(), &self.credentials, order),
        };
        stage.ledger.progress += 1;
        stage.signals.resumers.borrow_mut().push(end);
        stage.ledger.open(end, self.terms).outbox.resume(STREAM, self.earlier);
        self.current = Some(end);
    }

    /// Sets the budget. It runs before each audit, since money can leave with the quote.
    pub(super) fn adopt_quote(&mut self, stage: &mut Stage<'_>) {
        let Some(end) = self.current.filter(|_| !self.is_quoting) else { return };
        let fresh = stage.network.view_payment(end).and_then(|payment| payment.quote());
        let spending = stage.ledger.account(end).outbox.stream(STREAM);
        if let Some(quote) = fresh.map(|fresh| self.quote.as_ref().unwrap_or(fresh))
            && spending.budget == 0
        {
            (spending.budget, spending.roundings_left) = (quote.max_send(), 1);
        }
    }

    pub(super) fn on_event(
        &mut self,
        stage: &mut Stage<'_>,
        end: EndId,
        event: PaymentEvent,
    ) -> Check {
        ensure!(self.current == Some(end), "rule 7: {end} spoke after its end: {event:?}");
        match event {
            PaymentEvent::Quoted(quote) => {
                self.check_quote(stage, &quote)?;
                self.quote.get_or_insert(*quote);
                Ok(())
            }
            PaymentEvent::Ended(report) => self.on_end(stage, end, &report),
            _ => Ok(()),
        }
    }

    fn check_quote(&self, stage: &Stage<'_>, quote: &Quote) -> Check {
        let route = &stage.script.route;
        let keeps_terms =
            self.quote.as_ref().is_none_or(|first| first.rate_floor() == quote.rate_floor());
        ensure!(
            quote.goal() == self.purchase.goal && keeps_terms,
            "quotes: the terms changed to {quote:?}"
        );
        if stage.script.conditions.has_steady_rate() {
            let rate = route.rate(Direction::Forward);
            // Where several connectors round, what arrives can be more than a unit short.
            let is_below_high = rate < quote.high_rate() || route.rates.len() > 1;
            ensure!(
                quote.low_rate() <= rate && is_below_high,
                "quotes: the rate is {rate}, outside {quote:?}"
            );
        }
        Ok(())
    }

    fn on_end(&mut self, stage: &mut Stage<'_>, end: EndId, report: &Report) -> Check {
        let (totals, error) = (report.totals(), report.error());
        let spending = *stage.ledger.account(end).outbox.stream(STREAM);
        ensure!(
            (totals.sent, totals.delivered, totals.in_doubt, totals.in_flight)
                == (spending.sent, spending.delivered, spending.unsettled, 0),
            "rule 7: {end} ended with wrong totals: {report:?}"
        );
        if !stage.script.conditions.has_rogue() {
            let key = self.receipts.as_ref();
            let proven =
                report.receipt().zip(key).and_then(|(receipt, key)| key.verify(receipt).ok());
            ensure!(
                proven == spending.best_receipt,
                "receipts: {end} did not keep the best: {report:?}"
            );
        }
        ensure!(
            is_breach(error) || !stage.ledger.account(end).outbox.must_stop,
            "rule 9: {end} had cause to stop, and ended with {report:?}"
        );
        stage.tally.ending(if self.is_quoting { Job::Quote } else { Job::Payment }, error);
        self.current = None;
        match error {
            None if self.is_quoting => {
                ensure!(self.quote.is_some(), "quotes: {end} ended without one");
                self.is_quoting = false;
            }
            None => {
                self.is_done = true;
                return self.check_promises(stage, totals);
            }
            // `NoReply` is a doubt that a late reply settled once the payment had stopped for it.
            Some(Error::Cancelled | Error::InDoubt | Error::NoReply) => {}
            Some(error) => {
                ensure!(!stage.must_deliver(), "delivery: {end} failed: {error} ({totals:?})");
                self.check_refusal(stage, error, totals)?;
                self.failures += 1;
                self.is_done |= self.failures >= HOPEFUL_ATTEMPTS || !error.is_retryable();
            }
        }
        self.settle_and_resume(stage, end, true)
    }

    /// Over an unchanging path, a payment that cannot be completed is known in advance.
    fn check_refusal(&self, stage: &Stage<'_>, error: &Error, totals: Totals) -> Check {
        let is_foreseeable = stage.script.conditions.faults.is_empty();
        let is_impossible = matches!(
            error,
            Error::RateTooLow { .. }
                | Error::AmountTooSmall { .. }
                | Error::PacketLimitTooLow { .. }
                | Error::LostToRounding { .. }
                | Error::BudgetSpent
        );
        ensure!(
            !(is_foreseeable && is_impossible) || totals.sent == self.earlier.sent,
            "rule 10: money moved before the payment was refused: {error} ({totals:?})"
        );
        Ok(())
    }

    fn check_promises(&self, stage: &Stage<'_>, totals: Totals) -> Check {
        let quote = self.quote.as_ref().ok_or("quotes: a payment completed without one")?;
        // What a crashed attempt was cheated of is only in the totals that it was resumed from.
        // No packet's minimum is 0, even with no floor.
        let Totals { sent, delivered, .. } = self.earlier;
        let owed = quote.rate_floor().mul_ceil(sent).max(sent.min(1));
        let cheated = if self.was_cheated { owed.saturating_sub(delivered) } else { 0 };
        let is_kept = totals.sent <= quote.max_send()
            && totals.delivered.saturating_add(cheated) >= quote.min_delivery();
        ensure!(is_kept && totals.in_doubt == 0, "quotes: {totals:?} breaks {quote:?}");
        match self.purchase.goal {
            Goal::Send(amount) => {
                ensure!(totals.sent == amount, "quotes: {totals:?} is not {amount} sent")
            }
            Goal::Deliver(amount) if stage.script.conditions.has_steady_rate() => {
                let (excess, worth) = (totals.delivered - amount, stage.script.route.unit_worth());
                ensure!(
                    excess < worth,
                    "quotes: {excess} too much was delivered, and a unit is worth {worth}"
                );
            }
            Goal::Deliver(_) => {}
        }
        Ok(())
    }

    pub(super) fn give_up(&mut self, stage: &mut Stage<'_>) {
        let now = stage.network.now();
        self.current.into_iter().for_each(|end| stage.network.payment(end).cancel(now));
        self.is_done = true;
    }

    pub(super) fn interrupt(&mut self, stage: &mut Stage<'_>, fault: Fault) -> Check {
        let Some(end) = self.current else { return Ok(()) };
        stage.tally.fault(fault);
        if fault == Fault::CancelPayment {
            let now = stage.network.now();
            stage.network.payment(end).cancel(now);
            return Ok(());
        }
        stage.crash(end);
        self.current = None;
        self.settle_and_resume(stage, end, false)
    }

    /// Looks up the money in doubt, and goes on from the totals that result.
    fn settle_and_resume(&mut self, stage: &mut Stage<'_>, end: EndId, is_alive: bool) -> Check {
        for (id, packet) in stage.ledger.account(end).outbox.unsettled() {
            let (settlement, now) = (stage.look_up(packet), stage.network.now());
            stage.ledger.account(end).outbox.settle(id, settlement);
            if is_alive {
                let settled = stage.network.payment(end).settle(now, id, settlement);
                settled.map_err(|error| format!("rule 3: {packet} cannot be settled: {error}"))?;
            }
        }
        let spending = stage.ledger.account(end).outbox.total;
        self.was_cheated |= stage.ledger.account(end).outbox.must_stop;
        (self.earlier.sent, self.earlier.delivered) = (spending.sent, spending.delivered);
        self.earlier.assumed = spending.assumed;
        if !self.is_done {
            let delay = stage.dice.up_to(stage.script.horizon);
            stage.cue(delay, Cue::Resume(self.session));
        }
        Ok(())
    }
}
