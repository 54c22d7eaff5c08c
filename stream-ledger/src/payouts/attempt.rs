//! One attempt at a payout, whose journal is open: the evidence, the payment, and the evidence again.

use std::{sync::Arc, time::Duration};

use ilp_stream_tokio::{
    self as ilp, Asset, Client, Credentials, Order, RateFloor, Report, StreamError,
    journal::{Entry, History, Journal},
    runtime,
    spsp::Query,
};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::Instant,
};

use super::{
    Cause, Job, Payee, Payout, Phase, Watch,
    gate::{self, Gate, Health, Key},
};
use crate::{Error, Failure, Payment, PaymentJournal, PaymentState, journal::Reading};

/// What an attempt has learnt that bears on the next.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) report: Option<Report>,
    pub(super) has_new_doubts: bool,
    /// Whether doubts were settled after the payment had ended, so that it could now go on.
    pub(super) has_settled: bool,
    /// How long until the incoming payment's total will decide the doubts that are left.
    pub(super) total_decides_in: Option<Duration>,
}

pub(super) struct Attempt<'a> {
    pub(super) job: &'a Job,
    pub(super) payout: &'a Payout,
    pub(super) findings: &'a mut Findings,
    pub(super) slot: &'a mut Option<OwnedSemaphorePermit>,
}

/// How a payout ends for which no attempt has anything to do.
pub(super) fn verdict(payment: &Payment, trusts_receiver: bool) -> Option<Result<(), Cause>> {
    let history = payment.history();
    let can_settle =
        payment.unanswered_until().is_some() || trusts_receiver && history.open_records().len() > 0;
    match (payment.state(), history.breach()) {
        (PaymentState::Complete, None) => Some(Ok(())),
        (PaymentState::Abandoned, _) if !can_settle => Some(Err(Cause::Abandoned)),
        (_, Some(breach)) if !can_settle => Some(Err(StreamError::BreachedEarlier(breach).into())),
        _ => None,
    }
}

impl Attempt<'_> {
    /// With `shared`, the failure of another payout to this payee, it only records that.
    pub(super) async fn run(
        mut self,
        journal: &mut PaymentJournal,
        shared: Option<Arc<Cause>>,
    ) -> Result<(), Arc<Cause>> {
        let ending = match shared {
            Some(cause) => Err(cause),
            None => self.pay(journal).await,
        };
        let Err(cause) = ending else { return Ok(()) };
        if journal.payment().state() == PaymentState::Abandoned {
            return Err(Cause::Abandoned.into());
        }
        let is_retryable = cause.is_retryable_for(Some(journal.payment()));
        let mut failure = match (&*cause, cause.stream_error()) {
            // The error's own text has totals, which a later settlement would outdate.
            (Cause::Payment(error), Some(reason)) if error.report().is_some() => {
                Failure::new(reason, is_retryable)
            }
            _ => Failure::new(&cause, is_retryable),
        };
        let reject = cause.stream_error().and_then(StreamError::reject);
        failure.code = reject.map(|reject| reject.code().as_str().into());
        if let Err(error) = journal.record_failure(failure).await {
            tracing::debug!("cannot record the failure: {error}");
        }
        Err(cause)
    }

    async fn pay(&mut self, journal: &mut PaymentJournal) -> Result<(), Arc<Cause>> {
        match &self.payout.incoming_payment {
            Some(url) => journal.set_incoming_payment(url).await,
            None => journal.forget_unread_incoming_payment().await,
        }
        .map_err(Cause::from)?;
        // An incoming payment that is complete rejects even probes, so its total comes first.
        self.weigh_evidence(journal).await?;
        if let Some(ending) = verdict(journal.payment(), false) {
            return Ok(ending?);
        }
        let (credentials, receiver) = self.resolve(journal.payment()).await?;
        let client = self.job.unless_stopped(self.connect()).await??;
        let order = self.price(journal, &client, &credentials).await?;

        let doubts: Vec<_> =
            journal.payment().history().open_records().map(|it| it.condition).collect();
        let ending = self.send(journal, (&client, &credentials, receiver), order).await;
        let history = journal.payment().history();
        self.findings.has_new_doubts = history
            .open_records()
            .any(|it| it.receiver_says.is_none() && doubts.binary_search(&it.condition).is_err());
        let in_doubt = history.totals().in_doubt;
        if in_doubt == 0 || matches!(ending, Err(Cause::Ledger(_) | Cause::Stopped)) {
            // The goal of an abandoned payment is not the one that its attempt was given.
            let is_abandoned = journal.payment().state() == PaymentState::Abandoned;
            return Ok(if is_abandoned { Err(Cause::Abandoned) } else { ending }?);
        }
        self.weigh_evidence(journal).await?;
        self.findings.has_settled = journal.payment().history().totals().in_doubt < in_doubt;
        Ok(verdict(journal.payment(), false).unwrap_or(ending)?)
    }

    /// Reads the incoming payment, if there is one, and frees what a trusted receiver has denied.
    async fn weigh_evidence(&mut self, journal: &mut PaymentJournal) -> Result<(), Cause> {
        let settings = &self.job.settings;
        self.findings.total_decides_in = None;
        if let Some(url) = journal.total_to_read() {
            let reading = self
                .ask(Key::host(&url), Reading::take((settings.queries)(Query::new(url.clone()))))
                .await?;
            let reading = reading.map_err(Cause::IncomingPayment)?;
            journal.take_in(&reading).await?;
            let last_expiry = journal.payment().unanswered_until();
            let last_expiry = last_expiry.filter(|expiry| *expiry > reading.as_of);
            self.findings.total_decides_in =
                last_expiry.map(|expiry| expiry.saturating_duration_since(reading.as_of));
        }
        if settings.trusts_receiver {
            journal.trust_receiver().await?;
        }
        Ok(())
    }

    /// The credentials, and who gave them.
    async fn resolve(&mut self, payment: &Payment) -> Result<(Credentials, String), Cause> {
        let pointer = match (&self.payout.payee, &self.payout.receipts) {
            (Payee::Pointer(pointer), _) => pointer,
            (Payee::Credentials(it), None) => return Ok((it.clone(), it.address().to_string())),
            (Payee::Credentials(_), Some(_)) => return Err(Cause::NoReceipts),
        };
        let mut query = (self.job.settings.queries)(Query::new(pointer.clone()));
        if let Some(key) = &self.payout.receipts {
            query = query.receipts(key.clone());
        }
        if payment.history().open_records().len() > 0 {
            query = query.for_doubts();
        }
        let resolved =
            self.ask(Key::host(pointer), query.send(runtime())).await?.map_err(ilp::Error::from)?;
        if self.payout.receipts.is_some() && !resolved.receipts_enabled() {
            return Err(Cause::NoReceipts);
        }
        let receiver = resolved.endpoint().to_string();
        Ok((resolved.into_credentials(), receiver))
    }

    /// Awaits a query to a host or a node, with no slot while that is slow.
    async fn ask<T>(&mut self, host: Key, query: impl Future<Output = T>) -> Result<T, Cause> {
        let (job, slot) = (self.job, &mut *self.slot);
        let asking = async {
            let turn = job.turn_at(host, slot).await;
            job.await_answer(turn, slot, query).await
        };
        job.unless_stopped(asking).await
    }

    async fn connect(&self) -> Result<Client, Arc<Cause>> {
        let settings = &self.job.settings;
        if let Some(client) = settings.client.get() {
            return Ok(client.clone());
        }
        let mut turn = gate::enter(self.job.gates.get(Key::Link, Gate::default)).await?;
        let opened = settings.client.get_or_try_init(&settings.connect).await.map_err(Arc::new);
        opened.cloned().inspect_err(|cause| *turn = Health::Down(Instant::now(), cause.clone()))
    }

    /// The order in base units, which is then the journal's intent.
    async fn price(
        &mut self,
        journal: &mut PaymentJournal,
        client: &Client,
        credentials: &Credentials,
    ) -> Result<Order, Cause> {
        if journal.payment().state() == PaymentState::Abandoned {
            // A payment with nothing to send only asks about its doubts.
            return Ok(Order::send(0));
        }
        let mut order = self.payout.order(client.asset(), journal.payment().receiver_asset())?;
        if order.is_none() {
            let theirs = self.receiver_asset(client, credentials).await?;
            order = self.payout.order(client.asset(), theirs.as_ref())?;
        }
        let (order, intent) = order.ok_or_else(|| {
            Cause::Order("the receiver did not name its asset, which the amount depends on".into())
        })?;
        journal.set_intent(&intent).await?;
        Ok(order)
    }

    async fn receiver_asset(
        &mut self,
        client: &Client,
        credentials: &Credentials,
    ) -> Result<Option<Asset>, Cause> {
        let order = Order::deliver(1).rate_floor(RateFloor::Probed);
        let inquiry = async { client.quote(credentials, order).await };
        Ok(self.ask(Key::node(credentials), inquiry).await??.receiver_asset().cloned())
    }

    async fn send(
        &mut self,
        journal: &mut PaymentJournal,
        (client, credentials, receiver): (&Client, &Credentials, String),
        order: Order,
    ) -> Result<(), Cause> {
        let (job, slot) = (self.job, &mut *self.slot);
        let turn = job.unless_stopped(job.turn_at(Key::node(credentials), slot)).await?;
        let (goal, (proxy, mut writes)) = (journal.payment().intent().goal(), Proxy::of(journal));
        let payment = Arc::new(client.pay_journalled(credentials, order, proxy));
        if let Some(watcher) = &self.payout.watcher {
            watcher(Watch {
                payment: payment.clone(),
                goal,
                asset: client.asset().clone(),
                receiver,
            });
        }
        let obeying = async {
            job.reaches(Phase::Stopping).await;
            payment.cancel();
            job.reaches(Phase::Terminating).await;
            payment.terminate();
            std::future::pending().await
        };
        let mut refusal = None;
        let writing = async {
            // No money leaves before the first write, so until then the payment is only a query.
            let mut next = job.await_answer(turn, slot, writes.recv()).await;
            while let Some((entries, reply)) = next {
                let written = journal.write(entries).await;
                refusal = written.clone().err();
                reply.send(written).ok();
                next = writes.recv().await;
            }
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            ending = payment.finished() => ending,
            never = writing => never,
            never = obeying => never,
        };
        self.findings.report = ending.as_ref().map_or_else(ilp::Error::report, Some).cloned();
        let receipt = self.findings.report.as_ref().and_then(Report::receipt).copied();
        let verified =
            receipt.zip(self.payout.receipts.as_ref()).filter(|(it, key)| key.verify(it).is_ok());
        if let Some((receipt, _)) = verified
            && let Err(error) = journal.record_receipt(receipt).await
        {
            tracing::warn!("cannot record the receipt: {error}");
        }
        let Err(error) = ending else { return Ok(()) };
        // Only the ledger knows whether its failure may pass, and a write may merely have been late.
        let fault = refusal.or_else(|| journal.fault().cloned());
        Err(match (error.stream_error(), fault) {
            (Some(StreamError::Cancelled), fault)
                if fault.as_ref().is_none_or(Error::is_retryable) =>
            {
                Cause::Stopped
            }
            (Some(StreamError::JournalFailed(why)), None) => Error::failed(why).into(),
            (Some(StreamError::Underdelivered { .. } | StreamError::UnreadableReplies), _)
            | (_, None) => error.into(),
            (_, Some(fault)) => fault.into(),
        })
    }
}

type Write = (Vec<Entry>, oneshot::Sender<Result<(), Error>>);

/// Passes a payment's writes to the attempt, which keeps the journal for what comes after.
struct Proxy {
    history: History,
    writes: mpsc::Sender<Write>,
}

impl Proxy {
    fn of(journal: &PaymentJournal) -> (Self, mpsc::Receiver<Write>) {
        let (writes, inbox) = mpsc::channel(1);
        (Self { history: journal.history(), writes }, inbox)
    }
}

impl Journal for Proxy {
    type Error = Error;

    fn history(&self) -> History {
        self.history.clone()
    }

    async fn write(&mut self, entries: Vec<Entry>) -> Result<(), Error> {
        let (reply, written) = oneshot::channel();
        self.writes.send((entries, reply)).await.ok();
        written.await.unwrap_or_else(|_| Err(Error::failed("the attempt is over")))
    }
}
