use std::{
    fmt, mem,
    sync::Arc,
    task::{Poll, Waker},
};

use event_listener::Event;
use ilp_stream_core::{
    self as core, Config, Credentials, Doubt, Now, Order, PaymentEvent, PrepareId, Quote, Report,
    Settlement, Stats, Totals,
};
use ilpv4_packet::{Address, Asset};
use parking_lot::Mutex;

use crate::{
    Error,
    driver::{self, Driven, Status, Turn, log_id},
    goodbyes::Goodbye,
    journal::{Journalled, Slot, Writer},
    node::Node,
    runtime::BoxFuture,
    wait,
};

/// A one-shot payment under way. Await it for its report.
///
/// Dropping it cancels the payment and loses the totals. To stop early and keep them,
/// [`cancel`](Self::cancel) it and then await it.
///
/// ```
/// # use ilp_stream_io::{Asset, Client, CredentialOptions, link::MemoryLink};
/// # smol::block_on(async {
/// # let (near, far) = MemoryLink::pair();
/// # let builder = |address| Client::builder(ilp_stream_smol::runtime()).account(address, Asset::new("USD", 2));
/// # let alice = builder("test.alice".parse()?).open(near).await?;
/// # let bob = builder("test.bob".parse()?).open(far).await?;
/// # use ilp_stream_io::Order;
/// # let server = bob.server().stateless().listen()?;
/// # let credentials = server.credentials(&CredentialOptions::new())?;
/// let payment = alice.pay(&credentials, Order::send(1000));
/// while let Some(totals) = payment.progress().await {
///     println!("sent {}, with a round trip of {:?}", totals.sent, payment.stats().round_trip());
/// }
/// assert_eq!(payment.await?.totals().sent, 1000);
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
#[must_use = "dropping a payment cancels it"]
pub struct Payment(Arc<Shared>);

pub(crate) enum Mode {
    Quote,
    Pay,
    PayJournalled(Box<Writer>),
}

struct Shared {
    node: Arc<Node>,
    receiver: Address,
    span: tracing::Span,
    state: Mutex<State>,
    changed: Event,
}

struct State {
    core: core::Payment,
    driver: Option<Waker>,
    journal: Slot,
    has_progressed: bool,
    /// Nobody hears of the end before this, since the program may then exit.
    is_end_logged: bool,
    stage: Stage,
}

enum Stage {
    Running,
    /// The report is final, and only the goodbye is left.
    SayingGoodbye {
        _guard: Goodbye,
    },
    Ended,
}

impl Stage {
    fn has_report(&self) -> bool {
        !matches!(self, Self::Running)
    }
}

impl State {
    fn can_report(&self) -> bool {
        self.is_end_logged && !self.journal.is_closing
    }
}

impl Payment {
    pub(crate) fn start(
        node: &Arc<Node>,
        config: &Config,
        credentials: &Credentials,
        order: Order,
        mode: Mode,
    ) -> Self {
        let span = tracing::info_span!("payment", id = %log_id(credentials.address()));
        span.in_scope(|| tracing::debug!(goal = ?order.goal(), "started"));
        let core = core::Payment::new(
            node.now(),
            config.clone(),
            credentials,
            node.account.asset().clone(),
            order,
            node.runtime.sender_rng(),
        );
        let (core, writer) = match mode {
            Mode::Quote => (core.quote_only(), None),
            Mode::Pay => (core, None),
            Mode::PayJournalled(writer) => (core.journalled(), Some(writer)),
        };
        let journal = Slot::new(writer);
        let state = Mutex::new(State {
            core,
            driver: None,
            journal,
            has_progressed: false,
            is_end_logged: false,
            stage: Stage::Running,
        });
        let (node, receiver) = (node.clone(), credentials.address().clone());
        let shared = Arc::new(Shared { node, receiver, span, state, changed: Event::new() });
        driver::spawn_sender(shared.clone(), config, &shared.receiver, shared.span.clone());
        Self(shared)
    }

    /// Waits until no money is in flight and no more will leave. The error has the totals too.
    /// The goodbye to the receiver goes on in the background, and
    /// [`Client::close`](crate::Client::close) waits for it. Cancel safe: the payment goes on.
    ///
    /// # Errors
    ///
    /// [`Error::Incomplete`] if the payment ended short: for the reasons of
    /// [`Client::quote`](crate::Client::quote), or with
    /// [`Underdelivered`](crate::StreamError::Underdelivered),
    /// [`InDoubt`](crate::StreamError::InDoubt) or [`Cancelled`](crate::StreamError::Cancelled),
    /// say. Money may have moved, so see [`Error::totals`] before paying again.
    pub async fn finished(&self) -> Result<Report, Error> {
        let report = wait::until(&self.0.changed, || {
            let state = self.0.state.lock();
            if state.can_report() { Poll::Ready(state.core.report()) } else { Poll::Pending }
        });
        Error::unless_complete(report.await)
    }

    /// Waits until the payment is quoted or its totals change, and gives the latest totals.
    /// `None` means that it has ended. Cancel safe.
    ///
    /// Packets do not wait for this call, so totals that are stored from it can lag behind what
    /// has left. Resuming from them after a crash can pay that much twice, which a
    /// [journal](crate::Client::pay_journalled) prevents.
    pub async fn progress(&self) -> Option<Totals> {
        wait::until(&self.0.changed, || {
            let mut state = self.0.state.lock();
            match mem::take(&mut state.has_progressed) {
                true => Poll::Ready(Some(state.core.totals())),
                false if state.can_report() => Poll::Ready(None),
                false => Poll::Pending,
            }
        })
        .await
    }

    /// The results of [`progress`](Self::progress), as a futures `Stream`.
    pub fn updates(&self) -> impl futures_util::Stream<Item = Totals> + Send + Unpin + '_ {
        wait::repeat(|| self.progress())
    }

    /// Stops sending. The payment ends once the packets in flight are answered or have expired.
    pub fn cancel(&self) {
        self.0.command(core::Payment::cancel);
    }

    /// Ends the payment this instant, for a program that must exit. The packets in flight become
    /// [doubts](Self::doubts), and the receiver is not told.
    pub fn terminate(&self) {
        self.0.command(|payment, now| payment.terminate(now, core::Error::Cancelled));
    }

    /// The money so far. A late reply can still settle money in doubt after the end.
    pub fn totals(&self) -> Totals {
        self.0.state.lock().core.totals()
    }

    /// How sending is going, which explains a slow payment.
    pub fn stats(&self) -> Stats {
        self.0.state.lock().core.stats()
    }

    /// The terms, once the path has been probed.
    pub fn quote(&self) -> Option<Quote> {
        self.0.state.lock().core.quote().cloned()
    }

    /// The receiver's asset, once it is known.
    pub fn receiver_asset(&self) -> Option<Asset> {
        self.0.state.lock().core.receiver_asset().cloned()
    }

    /// The number of Prepares that await a reply.
    pub fn packets_in_flight(&self) -> usize {
        self.0.state.lock().core.packets_in_flight()
    }

    /// The Prepares whose money is in doubt.
    pub fn doubts(&self) -> Vec<Doubt> {
        self.0.state.lock().core.doubts().collect()
    }

    /// Settles money in doubt from what the application has learnt elsewhere. A journal is told in
    /// the background, so settle in the journal itself if the next attempt is to start at once.
    ///
    /// # Errors
    ///
    /// [`NotInDoubt`](crate::StreamError::NotInDoubt) if `id` names no Prepare whose money is in
    /// doubt, and [`NotExpired`](crate::StreamError::NotExpired) if a journal's open record is
    /// called unpaid too early.
    pub fn settle(&self, id: PrepareId, settlement: Settlement) -> Result<(), Error> {
        Ok(self.0.command(|payment, now| payment.settle(now, id, settlement))?)
    }
}

impl IntoFuture for Payment {
    type Output = Result<Report, Error>;
    type IntoFuture = BoxFuture<Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.finished().await })
    }
}

impl Drop for Payment {
    fn drop(&mut self) {
        self.0.state.lock().journal.is_abandoned = true;
        self.cancel();
    }
}

impl fmt::Debug for Payment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payment").field("totals", &self.totals()).finish_non_exhaustive()
    }
}

impl Shared {
    fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State, Now) -> T) -> T {
        let now = self.node.now();
        let mut state = self.state.lock();
        let result = change(&mut state, now);
        let (mut has_news, mut goodbye) = (false, None);
        let had_report = state.stage.has_report();
        while let Some(event) = state.core.poll_event() {
            has_news = true;
            match event {
                PaymentEvent::Ended(_) => {
                    goodbye = Some(mem::replace(&mut state.stage, Stage::Ended))
                }
                _ => state.has_progressed = true,
            }
        }
        let State { core, journal, stage, .. } = &mut *state;
        if core.is_final() && !stage.has_report() {
            *stage = Stage::SayingGoodbye { _guard: self.node.goodbyes.begin(&self.receiver) };
            has_news = true;
        }
        let has_doubts = core.totals().in_doubt > 0;
        let step = journal.next_step(|| core.poll_journal(now), stage.has_report(), has_doubts);
        let report = (stage.has_report() && !had_report).then(|| core.report());
        drop(state);
        if let Some(report) = report {
            let (totals, error) = (report.totals(), report.error().map(tracing::field::display));
            self.span.in_scope(|| tracing::debug!(?totals, error, "ended"));
            self.state.lock().is_end_logged = true;
        }
        // This wakes the next sender to the same receiver, so it must not happen under the lock.
        drop(goodbye);
        step.into_iter().for_each(|step| step.take(&self.node.runtime, self));
        if has_news {
            self.changed.notify(usize::MAX);
        }
        result
    }

    fn command<T>(self: &Arc<Self>, command: impl FnOnce(&mut core::Payment, Now) -> T) -> T {
        let (result, driver) =
            self.update(|state, now| (command(&mut state.core, now), state.driver.take()));
        driver.into_iter().for_each(Waker::wake);
        result
    }
}

impl Driven for Shared {
    fn node(&self) -> &Node {
        &self.node
    }

    fn take_turn(self: &Arc<Self>, turn: &mut Turn, waker: &Waker) -> Status {
        self.update(|state, now| {
            turn.run(&mut state.core, now);
            state.driver.get_or_insert_with(|| waker.clone()).clone_from(waker);
        });
        let state = self.state.lock();
        Status::of(matches!(state.stage, Stage::Ended), state.core.totals())
    }

    fn abandon(self: &Arc<Self>) {
        // With no task, no reply can be taken in.
        self.update(|state, now| state.core.terminate(now, core::Error::Cancelled));
    }
}

impl Journalled for Shared {
    fn on_written(self: &Arc<Self>, result: Result<Box<Writer>, &str>) {
        let driver = self.update(|state, now| {
            state.core.handle_journal(now, result.map(|it| state.journal.writer = Some(it)));
            state.driver.take()
        });
        driver.into_iter().for_each(Waker::wake);
    }

    fn on_closed(&self) {
        self.state.lock().journal.is_closing = false;
        self.changed.notify(usize::MAX);
    }
}
