//! One payout from its start to its outcome: its turns, its attempts and the pauses between them.

use std::{mem, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, MaybeDone, maybe_done},
};
use ilp_stream_tokio::{StreamError, Totals, packet::Printable, runtime};
use tokio::{
    sync::OwnedSemaphorePermit,
    task::unconstrained,
    time::{Instant, sleep},
};
use tracing::Instrument;

use super::{
    Cause, Job, Outcome, Payee, Payout, Phase,
    attempt::{Attempt, Findings, verdict},
    gate::{self, Gate, Health, Key, Turn},
};
use crate::{Payment, PaymentState, journal::Tally};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// How often evidence may call for another attempt while nothing is sent. It ends the rounds with a
/// trusted receiver that denies every packet.
const MAX_SETTLING_ROUNDS: u32 = 4;
/// A `Date` header counts whole seconds.
const DATE_STEP: Duration = Duration::from_millis(1100);
/// How long a payout that is terminated has to store how it ended.
const LAST_WRITES: Duration = Duration::from_secs(1);

pub(super) struct Task {
    job: Arc<Job>,
    payout: Payout,
    slot: Option<OwnedSemaphorePermit>,
    payee: Arc<Gate>,
    /// One payout at a time goes to an incoming payment, with its waits, and in the order of the
    /// input. Else a later one's money would pass for the doubts of an earlier one.
    incoming: Option<MaybeDone<BoxFuture<'static, Turn>>>,
    payment: Option<Payment>,
    tally: Tally,
    findings: Findings,
}

impl Task {
    pub(super) fn new(job: Arc<Job>, payout: Payout, slot: OwnedSemaphorePermit) -> Self {
        let incoming = payout.incoming_payment.as_ref().map(|url| {
            let gate = job.gates.get(Key::IncomingPayment(url.url().into()), Gate::default);
            let mut turn = maybe_done(unconstrained(gate.lock_owned()).boxed());
            // The first poll takes its place in the queue.
            (&mut turn).now_or_never();
            turn
        });
        let payee = job.gates.get(Key::Payee(payout.payee.name().into()), Gate::default);
        let (tally, findings) = Default::default();
        Self { job, payout, slot: Some(slot), payee, incoming, payment: None, tally, findings }
    }

    pub(super) async fn run(mut self) -> Outcome {
        let (job, span) =
            (self.job.clone(), tracing::debug_span!("payout", id = %Printable(&self.payout.id)));
        let error = tokio::select! {
            ending = self.pay().instrument(span.clone()) => ending.err(),
            () = job.reaches(Phase::Terminating).then(|()| sleep(LAST_WRITES)) => {
                Some(Cause::Stopped.into())
            }
        };
        let totals = self.payment.as_ref().map(|it| it.history().totals()).unwrap_or_default();
        let (Totals { sent, delivered, in_doubt, .. }, sent_now) = (totals, self.tally.sent);
        let cause = error.as_ref().map(tracing::field::display);
        tracing::debug!(parent: &span, sent, delivered, in_doubt, sent_now, cause, "the payout has ended");
        let (id, payment, report) = (self.payout.id, self.payment, self.findings.report);
        Outcome { id, payment, sent_now, report, error }
    }

    async fn pay(&mut self) -> Result<(), Arc<Cause>> {
        let (mut failures, mut rounds) = (0, 0);
        loop {
            let sent = self.tally.sent;
            let Err(cause) = self.attempt().await else { return Ok(()) };
            self.slot = None;
            if self.tally.sent > sent {
                (failures, rounds) = (0, 0);
            }
            let settings = &self.job.settings;
            let Findings { has_settled, has_new_doubts, total_decides_in, .. } = self.findings;
            let is_active =
                self.payment.as_ref().is_none_or(|it| it.state() != PaymentState::Abandoned);
            // A receiver that was away when the doubts arose may be back to answer for them.
            let may_pass = cause.is_retryable()
                || has_new_doubts && matches!(cause.stream_error(), Some(StreamError::InDoubt));
            let wait = total_decides_in.filter(|wait| *wait <= settings.max_wait);
            let pause = match wait {
                _ if !is_active => return Err(cause),
                _ if has_settled && rounds < MAX_SETTLING_ROUNDS => {
                    rounds += 1;
                    Duration::ZERO
                }
                _ if may_pass && failures + 1 < settings.attempts => {
                    failures += 1;
                    backoff(failures)
                }
                Some(wait) if rounds < MAX_SETTLING_ROUNDS => {
                    rounds += 1;
                    wait + DATE_STEP
                }
                _ => return Err(cause),
            };
            tracing::debug!("{cause}; the next attempt is in {pause:.1?}");
            self.job.unless_stopped(sleep(pause)).await.map_err(|_| cause)?;
        }
    }

    async fn attempt(&mut self) -> Result<(), Arc<Cause>> {
        let job = self.job.clone();
        self.findings = Findings { report: self.findings.report.take(), ..Findings::default() };
        self.payment = job.settings.ledger.payment(&self.payout.id).await.map_err(Cause::from)?;
        let ours = job.settings.client.get().map(|client| client.asset());
        let intent = self.payout.intent(self.payment.as_ref(), ours)?;
        let known = self.payment.as_ref().filter(|it| it.check_intent(&intent).is_ok());
        if let Some(ending) = known.and_then(|it| verdict(it, job.settings.trusts_receiver)) {
            return Ok(ending?);
        }
        let turn = job.unless_stopped(self.take_turn()).await?;
        let claiming =
            job.settings.ledger.claim(&self.payout.id, Some(&intent), self.payment.clone());
        let mut journal = claiming.await.map_err(Cause::from)?;
        self.payment = Some(journal.payment().clone());
        journal.tally = mem::take(&mut self.tally);
        let attempt = Attempt {
            job: &job,
            payout: &self.payout,
            findings: &mut self.findings,
            slot: &mut self.slot,
        };
        let ending = Box::pin(attempt.run(&mut journal, turn.as_ref().err().cloned())).await;
        (self.payment, self.tally) =
            (Some(journal.payment().clone()), mem::take(&mut journal.tally));

        let silence = ending.as_ref().err().filter(|cause| cause.is_silence());
        let health =
            silence.map_or(Health::Up, |cause| Health::Down(Instant::now(), cause.clone()));
        let turn = turn.map(|turn| turn.or_else(|| self.payee.clone().try_lock_owned().ok()));
        if let Ok(Some(mut turn)) = turn {
            *turn = health;
        }
        ending
    }

    /// Waits until the payout may start, and holds no slot while it waits for another payout. Gives
    /// the payee's turn if this attempt must have the payee to itself, or the cause for which the
    /// payout before it has just failed.
    async fn take_turn(&mut self) -> Result<Option<Turn>, Arc<Cause>> {
        if let Some(turn @ MaybeDone::Future(_)) = &mut self.incoming {
            self.slot = None;
            turn.await;
        }
        let turn = match self.payee.clone().try_lock_owned() {
            Ok(turn) => turn,
            Err(_) => {
                self.slot = None;
                gate::enter(self.payee.clone()).await?
            }
        };
        // Two senders on one secret would take each other's place at the receiver.
        let is_shared = matches!((&*turn, &self.payout.payee), (Health::Up, Payee::Pointer(_)));
        let turn = (!is_shared).then_some(turn);
        self.job.fill(&mut self.slot).await;
        Ok(turn)
    }
}

/// It is spread by a quarter either way, so that payouts which failed together part.
fn backoff(failures: u32) -> Duration {
    let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures - 1)).min(MAX_PAUSE);
    pause * (750 + (runtime().random_u64() % 500) as u32) / 1000
}
