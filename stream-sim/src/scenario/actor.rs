//! One end's application on one stream. It acts only on the events that the core documents, so
//! that a missing event shows as a hang.

use std::{collections::BTreeMap, task::Poll};

use ilp_stream_core::{CallId, Connection, Error, Report, StreamId};

use super::{
    Check,
    stage::{Cue, Stage},
    tally::{Job, is_breach},
    terms::Terms,
    workload::{Role, Step, other, pattern},
};
use crate::{EndId, Site};

const CHUNK: u64 = 24_000;

pub(super) struct Actor<'a> {
    end: EndId,
    id: StreamId,
    site: Site,
    role: &'a Role,
    terms: &'a Terms,
    steps_left: usize,
    calls: BTreeMap<CallId, Step>,
    /// The sum of its pays and allowances.
    offered: u64,
    is_writing: bool,
    is_resting: bool,
    pub(super) written: u64,
    pub(super) read: u64,
    /// How reading ended.
    pub(super) eof: Option<Result<(), Error>>,
    pub(super) outcome: Option<Result<(), Error>>,
    /// Whether this end closed it, so that it may have cut the peer short.
    pub(super) has_closed: bool,
    pub(super) is_released: bool,
}

impl<'a> Actor<'a> {
    pub(super) fn start(
        stage: &mut Stage<'_>,
        (end, id): (EndId, StreamId),
        role: &'a Role,
        terms: &'a Terms,
    ) -> Check<Self> {
        let mut actor = Self {
            end,
            id,
            site: stage.network.site(end),
            role,
            terms,
            steps_left: role.steps.len(),
            calls: BTreeMap::new(),
            offered: 0,
            is_writing: false,
            is_resting: false,
            written: 0,
            read: 0,
            eof: None,
            outcome: None,
            has_closed: false,
            is_released: false,
        };
        stage.ledger.account(end).outbox.stream(id);
        for &(delay, step) in &role.steps {
            match delay.is_zero() {
                true => actor.take_step(stage, step)?,
                false => stage.cue(delay, Cue::Step(end, id, step)),
            }
        }
        Ok(actor)
    }

    pub(super) fn take_step(&mut self, stage: &mut Stage<'_>, step: Step) -> Check {
        let (end, id) = (self.end, self.id);
        self.steps_left -= 1;
        stage.network.note(format_args!("{end} on stream {id}: {step:?}"));
        let connection = stage.network.connection(end);
        let result = match step {
            Step::Pay(amount) => connection.pay(id, amount).map(Some),
            Step::Charge(amount) => connection.charge(id, amount).map(Some),
            Step::PayUpTo(amount) => connection.pay_up_to(id, amount).map(|()| None),
            Step::SendMax(total) => connection.set_send_max(id, total).map(|()| None),
            Step::ChargeUpTo(amount) => connection.charge_up_to(id, amount).map(|()| None),
            Step::ReceiveMax(total) => connection.set_receive_max(id, total).map(|()| None),
            Step::Write => {
                self.is_writing = true;
                return self.write(stage);
            }
            Step::Cancel | Step::Close | Step::Abort | Step::Release => {
                self.interrupt(connection, step);
                return Ok(());
            }
        };
        match result {
            Ok(call) => {
                self.calls.extend(call.map(|call| (call, step)));
                self.book(stage, step);
            }
            // The peer may have had all that it wanted, and closed, before the last room was made.
            Err(_)
                if matches!(step, Step::Charge(_) | Step::ChargeUpTo(_) | Step::ReceiveMax(_)) => {}
            Err(error) => {
                ensure!(!stage.must_deliver(), "delivery: {step:?} failed at {end}: {error}")
            }
        }
        Ok(())
    }

    fn book(&mut self, stage: &mut Stage<'_>, step: Step) {
        let account = stage.ledger.account(self.end);
        let (spending, takings) = (account.outbox.stream(self.id), account.inbox.stream(self.id));
        match step {
            Step::Pay(amount) | Step::PayUpTo(amount) => {
                spending.budget += amount;
                spending.roundings_left += u64::from(matches!(step, Step::Pay(_)));
                self.offered += amount;
            }
            Step::SendMax(total) => (spending.budget, self.offered) = (total, total),
            Step::Charge(amount) | Step::ChargeUpTo(amount) => {
                takings.room =
                    takings.room.saturating_add(amount).saturating_add(self.terms.overshoot);
            }
            Step::ReceiveMax(total) => takings.room = total.saturating_add(self.terms.overshoot),
            _ => {}
        }
    }

    pub(super) fn interrupt(&mut self, connection: &mut Connection, step: Step) {
        match step {
            Step::Cancel => {
                return self.calls.keys().take(1).for_each(|&call| connection.cancel(call));
            }
            Step::Abort => connection.abort_stream(self.id, "changed my mind"),
            Step::Release => {
                connection.release_stream(self.id);
                self.is_released = true;
            }
            _ => connection.close_stream(self.id),
        }
        self.has_closed = true;
    }

    pub(super) fn write(&mut self, stage: &mut Stage<'_>) -> Check {
        while self.is_writing && self.written < self.role.bytes {
            let room = (self.terms.send_buffer as u64).min(CHUNK);
            let span = self.written..self.role.bytes.min(self.written + room);
            let bytes: Vec<u8> = span.map(|at| pattern(self.id.get(), self.site, at)).collect();
            match stage.network.connection(self.end).write(self.id, &bytes) {
                Poll::Pending => break,
                Poll::Ready(Ok(len)) => self.written += len as u64,
                Poll::Ready(Err(error)) => {
                    ensure!(
                        !stage.must_deliver(),
                        "delivery: a write failed at {}: {error}",
                        self.end
                    );
                    self.is_writing = false;
                }
            }
        }
        Ok(())
    }

    pub(super) fn on_readable(&mut self, stage: &mut Stage<'_>) -> Check {
        if self.is_resting { Ok(()) } else { self.read_on(stage) }
    }

    /// Reads until there is no more, or until it is time to rest.
    pub(super) fn read_on(&mut self, stage: &mut Stage<'_>) -> Check {
        let (end, id) = (self.end, self.id);
        self.is_resting = false;
        let mut buffer = vec![0; stage.dice.within(CHUNK / 8..=CHUNK) as usize];
        while self.eof.is_none() && !self.is_released {
            let len = match stage.network.connection(end).read(id, &mut buffer) {
                Poll::Pending => break,
                Poll::Ready(Ok(len @ 1..)) => len,
                Poll::Ready(last) => {
                    self.eof = Some(last.map(|_| ()));
                    break;
                }
            };
            let expected = (self.read..).map(|at| pattern(id.get(), other(self.site), at));
            let is_intact = buffer[..len].iter().copied().eq(expected.take(len));
            ensure!(is_intact, "bytes: {end} read wrong ones on stream {id}, after {}", self.read);
            self.read += len as u64;
            if !self.role.read_pause.is_zero() && self.outcome.is_none() {
                self.is_resting = true;
                stage.cue(self.role.read_pause, Cue::Read(end, id));
                break;
            }
        }
        Ok(())
    }

    pub(super) fn on_call_ended(
        &mut self,
        stage: &mut Stage<'_>,
        call: CallId,
        report: &Report,
    ) -> Check {
        let (end, totals, error) = (self.end, report.totals(), report.error());
        let step = self.calls.remove(&call).ok_or("rule 7: a call ended twice")?;
        let (job, is_sound) = match step {
            Step::Pay(amount) => {
                let spending = stage.ledger.account(end).outbox.stream(self.id);
                spending.budget -= totals.unsent.min(spending.budget);
                let adds_up = totals.sent + totals.in_doubt + totals.unsent == amount;
                let is_known =
                    totals.sent <= spending.sent && totals.delivered <= spending.delivered;
                let is_whole = totals.sent == amount && !is_breach(error);
                (Job::Pay, adds_up && is_known && error.is_none() == is_whole)
            }
            Step::Charge(amount) => {
                let is_known = totals.received <= amount;
                (Job::Charge, is_known && (error.is_some() || totals.received == amount))
            }
            _ => return Err("rule 7: something other than a call ended".into()),
        };
        ensure!(is_sound, "rule 7: {step:?} at {end} ended with {report:?}");
        stage.tally.ending(job, error);
        match error.filter(|_| stage.must_deliver()) {
            Some(error) => Err(format!("delivery: {step:?} failed at {end}: {error} ({totals:?})")),
            None => Ok(()),
        }
    }

    pub(super) fn on_closed(&mut self, stage: &mut Stage<'_>) -> Check {
        let (end, id) = (self.end, self.id);
        ensure!(self.outcome.is_none(), "endings: stream {id} closed twice at {end}");
        ensure!(
            self.calls.is_empty(),
            "rule 7: stream {id} closed at {end} before its calls ended"
        );
        let outcome = match stage.network.connection(end).stream_outcome(id) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => {
                return Err(format!("endings: stream {id} closed at {end} with no outcome"));
            }
        };
        if !self.is_released {
            stage.tally.ending(Job::Stream, outcome.as_ref().err());
        }
        self.outcome = Some(outcome);
        self.read_on(stage)?;
        ensure!(
            self.eof.is_some() || self.is_released,
            "endings: a read hangs on closed stream {id}"
        );
        stage.network.connection(end).release_stream(id);
        Ok(())
    }

    /// Whether it has handed the core all that it means to send.
    pub(super) fn has_queued_all(&self) -> bool {
        self.steps_left == 0 && self.written == self.role.bytes
    }

    /// Whether all that it means to send has arrived, and all that it charged for.
    pub(super) fn has_sent_all(&self, stage: &mut Stage<'_>) -> bool {
        let sent = stage.ledger.account(self.end).outbox.stream(self.id).sent;
        self.steps_left == 0 && self.has_delivered(stage, sent)
    }

    pub(super) fn has_delivered(&self, stage: &Stage<'_>, sent: u64) -> bool {
        self.written == self.role.bytes
            && self.calls.is_empty()
            && sent + self.role.dust >= self.offered
            && !self.awaits_flush(stage)
    }

    pub(super) fn awaits_flush(&self, stage: &Stage<'_>) -> bool {
        stage.network.view_connection(self.end).is_some_and(|it| it.flush(self.id).is_pending())
    }

    pub(super) fn open_pay(&self) -> Option<Step> {
        self.calls.values().copied().find(|step| matches!(step, Step::Pay(_)))
    }
}
